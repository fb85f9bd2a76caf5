"""What `strata serve` says before it serves."""

import pytest
from catalog.lakes import strata

from strata_adapters.cli import serve_command


@pytest.mark.parametrize("on_loopback", [True, False])
def test_it_prints_a_token_and_warns_off_loopback(tmp_path, monkeypatch, on_loopback):
    monkeypatch.setattr("strata_adapters.server.listening.run", lambda app, listener: None)
    if not on_loopback:
        monkeypatch.setattr("strata_adapters.server.listening.is_loopback", lambda listener: False)
    done = strata("serve", str(tmp_path), "--port", "0", "--warehouse", f"iceberg://{tmp_path}/lake")
    assert done.code == 0 and "http://127.0.0.1:" in done.out and "\nstrata_" in done.out
    assert ("no TLS" in done.err) is not on_loopback


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(serve_command, "find_spec", lambda name: name != "uvicorn")
    done = strata("serve")
    assert done.code == 2 and "needs uvicorn" in done.err and "'.[serve]'" in done.err


def test_with_no_project_and_no_lake_there_is_nothing_to_serve(tmp_path):
    done = strata("serve", str(tmp_path), "--port", "0", "--warehouse", str(tmp_path / "w.duckdb"))
    assert done.code == 2 and "no project" in done.err


@pytest.mark.parametrize(
    ("name", "owns", "told"),
    [
        ("ann", False, "\nstrata_"),
        ("ann", True, "strata catalog add-token ann"),
        ("owner", False, "No principal owns the workspace"),
    ],
)
def test_with_principals_it_still_says_how_to_sign_in(box, monkeypatch, name, owns, told):
    monkeypatch.setattr("strata_adapters.server.listening.run", lambda app, listener: None)
    monkeypatch.chdir(box.folder)
    box.write("model one { sql { select 1 as n } }")
    assert strata("catalog", "add-principal", name).code == 0
    assert not owns or strata("catalog", "grant", name, "owner").code == 0
    assert told in strata("serve", "--port", "0").out
    assert "\nstrata_" not in strata("serve", "--port", "0").out
