"""The real connector, against a mock on loopback."""

import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from strata_adapters import ProjectError, WarehouseError, connect
from strata_adapters.errors import ConnectionFailed
from support import tool_environment

PASSWORD = "hunter2-secret"
DROP = object()
EXPIRED = {"success": False, "code": "390111", "message": "Session no longer exists.", "data": {}}
REFUSED = {"success": False, "code": "002003", "message": "Not allowed.", "data": {"sqlState": "42S02"}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = json.loads(gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body or "{}")
        answer = {
            "success": True,
            "data": {"token": "t", "masterToken": "m", "sessionId": 1, "rowtype": [], "rowset": [], "total": 0},
        }
        if "login-request" in self.path:
            self.server.logins.append(request["data"])
            if request["data"].get("PASSWORD", PASSWORD) != PASSWORD:
                answer = {"success": False, "code": "390100", "message": "Incorrect username or password.", "data": {}}
        elif sql := request.get("sqlText"):
            self.server.statements.append((len(self.server.logins), sql))
            answer = self.server.answers.get((len(self.server.logins), sql), answer)
        if answer is not DROP:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *words):
        pass


@pytest.fixture(autouse=True)
def no_login_of_the_developer(monkeypatch):
    for name in os.environ.keys() - {"SNOWFLAKE_DISABLE_PLATFORM_DETECTION"}:
        if name.startswith("SNOWFLAKE_"):
            monkeypatch.delenv(name)


@pytest.fixture
def mock():
    """`statements` and the keys of `answers` are pairs of a session's number and SQL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.logins, server.statements, server.answers = [], [], {}
        server.where = f"/db/models?host=127.0.0.1&port={server.server_port}&protocol=http&attempts=1"
        server.url = f"snowflake://me:{PASSWORD}@local{server.where}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_session_has_the_zone_and_a_tag(mock):
    with connect(mock.url + "&query_tag=nightly", timezone="Asia/Tokyo") as warehouse:
        assert not mock.logins
        warehouse.execute("SELECT 1")
    assert mock.logins[0]["SESSION_PARAMETERS"].items() >= {"TIMEZONE": "Asia/Tokyo", "QUERY_TAG": "nightly"}.items()


def test_variables_fill_the_gaps_of_the_url(mock, monkeypatch):
    for name, value in {"ACCOUNT": "local", "USER": "other", "PASSWORD": PASSWORD}.items():
        monkeypatch.setenv(f"SNOWFLAKE_{name}", value)
    with connect(f"snowflake://me@{mock.where}") as warehouse:
        warehouse.execute("SELECT 1")
    assert [mock.logins[0][name] for name in ("ACCOUNT_NAME", "LOGIN_NAME", "PASSWORD")] == ["local", "me", PASSWORD]


def test_a_key_pair_signs_in_and_a_wrong_passphrase_says_so(mock, tmp_path):
    key = rsa.generate_private_key(65537, 2048)
    locked = serialization.BestAvailableEncryption(b"open-sesame")
    (tmp_path / "key.p8").write_bytes(
        key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked)
    )
    url = f"snowflake://me@local{mock.where}&private_key_file=key.p8&private_key_file_pwd="
    with connect(url + "open-sesame", folder=tmp_path) as warehouse:
        warehouse.execute("SELECT 1")
    assert mock.logins[0]["AUTHENTICATOR"] == "SNOWFLAKE_JWT"
    with pytest.raises(ConnectionFailed, match="cannot connect") as failure:
        connect(url + "open-barley", folder=tmp_path).execute("SELECT 1")
    assert "open-barley" not in str(failure.value)


def test_a_saved_connection_is_used_and_the_driver_waits_for_it(mock, tmp_path):
    file = tmp_path / "connections.toml"
    file.write_text(f'[work]\naccount = "local"\nuser = "saved"\npassword = "{PASSWORD}"\n')
    file.chmod(0o600)
    script = (
        "import sys, strata_adapters\n"
        "with strata_adapters.connect(sys.argv[1]) as warehouse:\n"
        "    assert 'snowflake.connector' not in sys.modules\n"
        "    warehouse.execute('SELECT 1')"
    )
    url = f"snowflake://{mock.where}&connection_name=work"
    subprocess.run([sys.executable, "-c", script, url], env=os.environ | {"SNOWFLAKE_HOME": str(tmp_path)}, check=True)
    assert mock.logins[0]["LOGIN_NAME"] == "saved"


def test_a_wrong_password_is_one_message_and_one_attempt(mock):
    with pytest.raises(ConnectionFailed, match="Incorrect username or password") as failure:
        connect(mock.url.replace(PASSWORD, "wrong-word")).execute("SELECT 1")
    assert "wrong-word" not in str(failure.value)
    assert len(mock.logins) == 1


def test_a_missing_driver_says_how_to_install_it(mock, monkeypatch):
    monkeypatch.setitem(sys.modules, "snowflake.connector", None)
    with pytest.raises(ProjectError, match="pip install 'snowflake-connector-python'"):
        connect(mock.url).execute("SELECT 1")


def test_a_dropped_connection_is_one_message_and_a_write_is_not_repeated(mock):
    mock.answers[1, "DELETE FROM t"] = DROP
    with connect(mock.url) as warehouse, pytest.raises(ConnectionFailed, match="was lost") as failure:
        warehouse.execute("DELETE FROM t")
    assert PASSWORD not in str(failure.value)
    assert len(mock.logins) == 1


@pytest.mark.slow
def test_the_fifth_connector_gives_up_after_its_attempts(mock):
    """Left to itself it would send the statement for ever."""
    ours = [f"--editable={Path(__file__).parents[number]}" for number in (3, 1)]
    python = tool_environment("snowflake5", "snowflake-connector-python==5.*", *ours)
    mock.answers[1, "DELETE FROM t"] = DROP
    script = "import sys, strata_adapters; strata_adapters.connect(sys.argv[1]).execute('DELETE FROM t')"
    url = mock.url.replace("attempts=1", "attempts=2")
    done = subprocess.run([python, "-c", script, url], capture_output=True, text=True, timeout=120)
    assert "the connection to Snowflake was lost" in done.stderr
    assert "Warning" not in done.stderr
    assert mock.statements.count((1, "DELETE FROM t")) == 2


def test_a_read_is_repeated_in_a_new_session_but_not_in_a_transaction(mock):
    mock.answers = {(1, "SELECT 1"): EXPIRED, (2, "SELECT 2"): EXPIRED}
    with connect(mock.url) as warehouse:
        warehouse.execute("SELECT 1")
        with pytest.raises(ConnectionFailed), warehouse.transaction():
            warehouse.execute("SELECT 2")
    assert mock.statements == [(1, "SELECT 1"), (2, "SELECT 1"), (2, "BEGIN TRANSACTION"), (2, "SELECT 2")]


def test_a_session_that_cannot_roll_back_is_never_used_again(mock):
    mock.answers = {(1, "INSERT"): REFUSED, (1, "ROLLBACK"): REFUSED}
    with connect(mock.url) as warehouse:
        with pytest.raises(WarehouseError, match="Not allowed"), warehouse.transaction():
            warehouse.execute("INSERT")
        warehouse.execute("DROP TABLE stage")
    assert mock.statements[-2:] == [(1, "ROLLBACK"), (2, "DROP TABLE stage")]


def test_a_read_only_connection_sends_no_write(mock):
    with pytest.raises(WarehouseError, match="read-only"):
        connect(mock.url, read_only=True).execute("CREATE SCHEMA s")
    assert not mock.statements


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("snowflake://me@local", "no database"),
        ("snowflake:///db?connection_name=work", "no schema"),
        ("snowflake://me@local/db?warehose=w", "Did you mean 'warehouse'"),
        ("snowflake://me@local/db?port=x", "whole number"),
        ("snowflake://me:top/secret@local/db", "Percent-encode"),
    ],
)
def test_a_bad_url_says_what_is_wrong(url, said):
    with pytest.raises(ProjectError, match=said) as failure:
        connect(url)
    assert "secret" not in str(failure.value)
