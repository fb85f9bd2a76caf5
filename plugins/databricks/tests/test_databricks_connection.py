"""The real connector, against a mock of Databricks' Thrift endpoint on loopback."""

import datetime
import ipaddress
import json
import os
import ssl
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from databricks.sql.auth.retry import DatabricksRetryPolicy
from databricks.sql.thrift_api.TCLIService import TCLIService
from databricks.sql.thrift_api.TCLIService import ttypes as t
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TTransport import TMemoryBuffer

from strata_adapters import ProjectError, WarehouseError, connect, drivers
from strata_adapters.errors import ConnectionFailed, Refusal
from strata_adapters.tables import Column, DataType, Kind, Relation, TableInfo
from strata_adapters.warehouse import Loan, Settings, Staged
from strata_databricks.databricks import session

TOKEN = "dapi-right-0123456789"
OK = t.TStatus(t.TStatusCode.SUCCESS_STATUS)
DROP = object()


class Service:
    """Answers each statement with the next of `answers`: rows of text, an error's message, or DROP."""

    def __init__(self):
        self.answers, self.statements, self.sessions, self.paths = [], [], [], []
        self.dropping, self.unavailable = False, 0

    def OpenSession(self, request):
        self.sessions.append(request.configuration)
        return t.TOpenSessionResp(
            status=OK,
            serverProtocolVersion=t.TProtocolVersion.SPARK_CLI_SERVICE_PROTOCOL_V7,
            sessionHandle=t.TSessionHandle(t.THandleIdentifier(b"s" * 16, b"s" * 16)),
            initialNamespace=request.initialNamespace,
            canUseMultipleCatalogs=True,
        )

    def CloseSession(self, request):
        return t.TCloseSessionResp(OK)

    def ExecuteStatement(self, request):
        self.statements.append(request.statement)
        answer = self.answers.pop(0) if self.answers else []
        self.dropping = answer is DROP
        if not isinstance(answer, list):
            return t.TExecuteStatementResp(t.TStatus(t.TStatusCode.ERROR_STATUS, errorMessage=str(answer)))
        columns = list(zip(*answer, strict=True)) or [()]
        text = t.TTypeDesc([t.TTypeEntry(t.TPrimitiveTypeEntry(t.TTypeId.STRING_TYPE))])
        schema = t.TTableSchema([t.TColumnDesc(f"c{number}", text, number) for number in range(len(columns))])
        rows = t.TRowSet(0, [], [t.TColumn(stringVal=t.TStringColumn(list(each), b"\0" * 8)) for each in columns])
        results = t.TSparkDirectResults(
            t.TGetOperationStatusResp(OK, t.TOperationState.FINISHED_STATE),
            t.TGetResultSetMetadataResp(OK, schema, resultFormat=t.TSparkRowSetType.COLUMN_BASED_SET),
            t.TFetchResultsResp(OK, False, rows),
            t.TCloseOperationResp(OK),
        )
        handle = t.TOperationHandle(t.THandleIdentifier(b"o" * 16, b"o" * 16), t.TOperationType.EXECUTE_STATEMENT, True)
        return t.TExecuteStatementResp(OK, handle, results)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        service, body = self.server.service, self.rfile.read(int(self.headers["Content-Length"]))
        service.paths.append(self.path)
        if self.path == "/oidc/v1/token" and self.headers["Authorization"] == "Basic cm9ib3Q6cmlnaHQtc2VjcmV0":
            self.reply(200, json.dumps({"access_token": TOKEN, "expires_in": 3600}).encode())
        elif self.headers["Authorization"] != f"Bearer {TOKEN}":
            self.reply(401, b"")
        elif service.unavailable:
            service.unavailable -= 1
            self.reply(503, b"")
        else:
            out = TMemoryBuffer()
            TCLIService.Processor(service).process(TBinaryProtocol(TMemoryBuffer(body)), TBinaryProtocol(out))
            dropping, service.dropping = service.dropping, False
            if not dropping:
                self.reply(200, out.getvalue())

    def reply(self, code, body):
        self.send_response(code)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def write_certificate(file):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=mock"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(private + certificate.public_bytes(pem))


@pytest.fixture
def service(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("DATABRICKS_") or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(drivers, "_PAUSES", (0, 0, 0))
    # The connector would pause for a minute after each 503.
    monkeypatch.setattr(DatabricksRetryPolicy, "sleep_for_retry", lambda *_: True)
    write_certificate(pem := tmp_path / "mock.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.service = service = Service()
        service.place = f"127.0.0.1:{server.server_port}/main/models?http_path=/sql/1.0/warehouses/w&ca_file={pem}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield service
        server.shutdown()


@pytest.fixture
def warehouse(service):
    with connect(f"databricks://token:{TOKEN}@{service.place}", timezone="Asia/Tokyo") as warehouse:
        yield warehouse


def failure(url, error=ConnectionFailed):
    with pytest.raises(error) as raised, connect(url) as warehouse:
        warehouse.execute("SELECT 1")
    return raised.value


def test_a_session_has_the_zone_ansi_mode_and_a_tag_and_sends_no_telemetry(service, warehouse):
    service.answers = [[("a", "b")]]
    assert warehouse.execute("SELECT '100%', ':x', '?'") == [("a", "b")]
    warehouse.close()
    assert service.statements == ["SELECT '100%', ':x', '?'"]
    expected = {"TIMEZONE": "Asia/Tokyo", "ANSI_MODE": "true", "QUERY_TAGS": "application:strata"}
    assert expected.items() <= service.sessions[0].items()
    assert set(service.paths) == {"/sql/1.0/warehouses/w"}


@pytest.mark.parametrize("variables", [{"TOKEN": TOKEN}, {"CLIENT_ID": "robot", "CLIENT_SECRET": "right-secret"}])
def test_credentials_come_from_the_environment(service, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(f"DATABRICKS_{name}", value)
    with connect(f"databricks://{service.place}") as warehouse:
        warehouse.execute("SELECT 1")
    assert service.statements == ["SELECT 1"]


def test_a_loan_is_used_as_it_is_and_left_open(service, warehouse):
    """The handle of dbt-databricks keeps the connector's connection as this one does."""
    handle = SimpleNamespace(_conn=warehouse._session._connections.current())
    loan = Loan(lambda: handle, lambda: None, "main", "models", SimpleNamespace(host="127.0.0.1"))
    service.answers = [[("Asia/Tokyo",)], [("ANSI_MODE", "false"), ("STATEMENT_TIMEOUT", "9")], [("me",)]]
    with type(warehouse)(Settings("databricks://", loan=loan, state_schema="_strata_models")) as borrower:
        assert (borrower.schema, borrower.default_timezone()) == ("models", "Asia/Tokyo")
        assert borrower.session_settings() == [("ANSI_MODE", "false"), ("me",)]
        borrower.create_schemas()
    assert service.statements[4:] == ["CREATE SCHEMA IF NOT EXISTS `_strata_models`"]
    assert (len(service.sessions), handle._conn.open) == (1, True)


def test_a_wrong_token_is_one_message_without_it(service, capfd):
    error = failure(f"databricks://token:dapi-wrong-token@{service.place}")
    assert error.message == "cannot connect to Databricks at 127.0.0.1: the credentials were refused (HTTP 401)"
    assert len(service.paths) == 1
    assert capfd.readouterr() == ("", "")


def test_a_wrong_client_secret_is_one_message_without_it(service):
    error = failure(f"databricks://{service.place}&client_id=robot&client_secret=wrong-secret")
    assert error.message == "Databricks gave no token to the service principal robot: HTTP Error 401: Unauthorized"


def test_no_credentials_open_no_browser(service):
    assert "DATABRICKS_TOKEN" in failure(f"databricks://{service.place}", ProjectError).hint


def test_a_misspelt_option_is_refused(service):
    assert failure(f"databricks://{service.place}&httppath=x", ProjectError).hint == "Did you mean 'http_path'?"


def test_a_missing_driver_says_what_to_install(service, monkeypatch):
    monkeypatch.setitem(sys.modules, "databricks.sql", None)
    error = failure(f"databricks://token:{TOKEN}@{service.place}", ProjectError)
    assert error.hint == "Install it: pip install 'databricks-sql-connector'"


def test_a_write_whose_answer_is_lost_is_reported_and_not_repeated(service, warehouse):
    service.answers = [DROP]
    with pytest.raises(ConnectionFailed, match=r"the connection to Databricks at 127\.0\.0\.1 was lost") as raised:
        warehouse.execute("INSERT INTO t VALUES (1)")
    assert TOKEN not in raised.value.message
    assert len(service.statements) == 1


def test_a_read_whose_answer_is_lost_is_repeated(service, warehouse):
    service.answers = [DROP, [("1",)]]
    assert warehouse.execute("SELECT 1") == [("1",)]


def test_compute_that_is_starting_is_waited_for(service, monkeypatch):
    monkeypatch.setattr(session, "_START_PAUSE", 0)
    half_up = "requirement failed: Session handle: SessionHandle [1] has not been initialized or had already closed."
    service.unavailable, service.answers = 8, [*[half_up] * 6, [("1",)], half_up]
    with connect(f"databricks://token:{TOKEN}@{service.place}&attempts=1") as warehouse:
        assert warehouse.execute("SELECT 1") == [("1",)]
        with pytest.raises(ConnectionFailed):
            warehouse.execute("INSERT INTO t VALUES (1)")
    assert service.statements.count("INSERT INTO t VALUES (1)") == 1


def test_the_wait_for_compute_has_an_end(service, monkeypatch):
    monkeypatch.setattr(session, "_START_SECONDS", 0)
    service.unavailable = 99
    assert "cannot connect" in failure(f"databricks://token:{TOKEN}@{service.place}&attempts=1").message


def test_a_schema_that_exists_is_not_made(service, warehouse):
    service.answers = [[("models",), ("_strata",)]] * 2
    warehouse.create_schemas()
    assert set(service.statements) == {"SHOW SCHEMAS"}


@pytest.mark.parametrize(
    ("answers", "lost"),
    [([[("# Column Masks", "")], []], "row filter or column masks"), ([[("Type", "MANAGED")], [("pii",)]], "tags")],
)
def test_a_table_keeps_its_masks_and_tags_or_is_not_replaced(service, warehouse, answers, lost):
    columns = [(Column(name, DataType(Kind.DATE)),) for name in ("old", "new")]
    staged = Staged(
        Relation("stage", "s"), Relation("t", "s"), columns[0], (), TableInfo(columns[0], identity="a"), True
    )
    assert warehouse.replace_table(staged) == "a"
    assert service.statements.pop().startswith("INSERT INTO `s`.`t` REPLACE WHERE TRUE")
    service.answers = answers
    with pytest.raises(Refusal, match=f"would lose its {lost}"):
        warehouse.replace_table(replace(staged, columns=columns[1]))
    assert all(sql.startswith(("DESCRIBE", "SELECT")) for sql in service.statements)


def test_only_a_commit_that_lost_a_race_is_repeated(service, warehouse):
    stack = "org.apache.spark.SparkException: [DIVIDE_BY_ZERO] Division by zero.\n\tat org.apache.spark.X.y(X.scala:1)"
    service.answers = ["[DELTA_CONCURRENT_APPEND] Files were added by a concurrent update.", stack]
    with pytest.raises(WarehouseError) as raised:
        warehouse.execute("DELETE FROM t")
    assert (raised.value.message, len(service.statements)) == ("[DIVIDE_BY_ZERO] Division by zero.", 2)


@pytest.mark.parametrize(
    ("details", "marker"),
    [
        ({"Type": "MANAGED", "Provider": "delta"}, "the-id/7"),
        ({"Type": "MANAGED", "Provider": "delta", "Row Filter": "f ON (ts)"}, None),
        ({"Type": "EXTERNAL", "Provider": "parquet"}, None),
        ({"Type": "MATERIALIZED_VIEW", "Provider": "delta"}, None),
    ],
)
def test_only_a_plain_delta_table_has_a_marker(service, warehouse, details, marker):
    columns, properties = [("ts", "timestamp")], ("Table Properties", "[a=b,strata.identity=abc,z=1]")
    service.answers = ["[TABLE_OR_VIEW_NOT_FOUND] No.", [*columns, *details.items(), properties], columns]
    service.answers += [[("delta", "the-id")], [("7", "today")]]
    [(relation, info)] = warehouse.tables([Relation("absent", "s"), Relation("t", "s")]).items()
    assert (relation.name, info.identity, info.marker) == ("t", "abc", marker)
    assert info.columns[0].type.kind is Kind.TIMESTAMPTZ
