"""Finding plugins, and using one directly."""

import sys

import pytest

from strata_adapters import Dialect, ProjectError, Warehouse, WarehouseError, connect, get_dialect
from strata_adapters.cli import main
from support import Finished

OUTSIDE_DIALECT = """
from strata_adapters import Dialect, hookimpl

class Acme(Dialect):
    name = "acme"
    sqlglot_name = "postgres"
    supports_partitioning = True

    def partition_clause(self, columns):
        return f"SPLIT INTO {len(columns)}"

@hookimpl
def strata_dialects():
    return [Acme()]
"""


@pytest.fixture
def install_acme(tmp_path_factory, monkeypatch):
    def install(code):
        site = tmp_path_factory.mktemp("site")
        about = site / "strata_acme-1.0.dist-info"
        about.mkdir()
        (about / "METADATA").write_text("Metadata-Version: 2.1\nName: strata-acme\nVersion: 1.0\n")
        (about / "entry_points.txt").write_text("[strata]\nacme = strata_acme\n")
        (site / "strata_acme.py").write_text(code)
        monkeypatch.syspath_prepend(site)

    yield install
    sys.modules.pop("strata_acme", None)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import acme_driver", "No module named 'acme_driver'"),
        ("raise SystemExit(3)", "SystemExit"),
        ("STRATA_API = 99", "upgrade strata-adapters"),
    ],
)
def test_a_broken_plugin_is_named_and_stops_no_other(box, install_acme, capsys, code, cause):
    install_acme(code)
    listed = Finished(main(["plugins", "--json"]), *capsys.readouterr())
    errors = {plugin["name"]: plugin["error"] for plugin in listed.json["plugins"]}
    assert (listed.code, errors["duckdb"]) == (0, None)
    assert cause in errors["acme"]
    box.write("model m { sql { select 1 as x } }")
    assert box.run().ok
    done = box.strata("run", "--warehouse", "acme://somewhere")
    assert done.code == 2
    assert "the plugin 'acme' failed to load" in done.err and cause in done.err


def test_a_dialect_from_outside_is_enough_to_compile(box, install_acme):
    install_acme(OUTSIDE_DIALECT)
    box.write("model m { from raw partition_by [ds] }")
    assert "SPLIT INTO 1" in box.strata("compile", "--dialect", "acme").out


def test_get_dialect():
    dialect = get_dialect("DuckDB")
    assert isinstance(dialect, Dialect)
    assert (dialect.supports_partitioning, dialect.partition_clause(["ds"])) == (False, "")
    with pytest.raises(ProjectError, match=r"(?s)strata-duckbd.*Did you mean 'duckdb'"):
        get_dialect("duckbd")


def test_materialize_replaces_a_table_or_leaves_it_whole(box):
    with connect(box.database) as warehouse:
        assert isinstance(warehouse, Warehouse)
        warehouse.materialize("My Table", "select 1 as x")
        warehouse.materialize("My Table", "select * from (values (2), (1)) as t(ds);", partition_by=["ds"])
        with pytest.raises(WarehouseError):
            warehouse.materialize("My Table", "select 'one'::int as ds")
    assert box.sql('SELECT * FROM "My Table"') == [(1,), (2,)]


def test_a_column_name_with_a_space_is_one_key():
    assert get_dialect("snowflake").partition_clause(["the day"]) == 'CLUSTER BY ("the day")'
