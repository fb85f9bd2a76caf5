import os
import re
from contextlib import closing
from dataclasses import replace

import pytest

from strata_adapters import Warehouse, WarehouseError, connect
from strata_adapters.warehouse import Settings
from strata_bigquery import BigQueryWarehouse
from strata_bigquery.service import Service, _refusal
from strata_conformance import ConformanceSuite, Generated, Live
from strata_conformance.lab import Lab
from strata_conformance.profiles.bigquery import BigQueryProfile
from support import Sandbox


class NoApi:
    def has_dataset(self, name):
        return False

    def grants(self, relation):
        return []

    def table(self, relation):
        return None

    def default_partition_expiry(self, relation):
        return None

    def statistics(self, select):
        return {}


class SqlOnly(BigQueryWarehouse):
    """Datasets, grants and load jobs are not SQL, so only the emulator sees them."""

    load = Warehouse.load

    def __init__(self, settings):
        super().__init__(settings)
        self.service = NoApi()


@pytest.mark.sampled(every=3)
class TestGenerated(ConformanceSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def subject(cls):
        return Generated(SqlOnly, "bigquery://project/models", BigQueryProfile())


@pytest.mark.slow
@pytest.mark.sampled(every=8)
@pytest.mark.xdist_group("bqemulator")
class TestLive(ConformanceSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def subject(cls, request):
        if real := os.environ.get("STRATA_TEST_BIGQUERY_URL"):
            return Live(real, service="BigQuery", real=True)
        gaps = {"hostile_names": "the emulator refuses table names with spaces or accents, which BigQuery allows"}
        return Live(request.getfixturevalue("emulator_url"), service="bqemulator 1.4.0", real=False, gaps=gaps)


def days(count):
    return (
        f"SELECT DATE(DATE_ADD(DATE '2000-01-01', INTERVAL n DAY)) AS ds FROM UNNEST(GENERATE_ARRAY(1, {count})) AS n"
    )


def watched(refuse="nothing"):
    """A warehouse at level 1, and its statements. It refuses those that match."""
    warehouse, sent = Generated(SqlOnly, "bigquery://p/models", BigQueryProfile()).connect(Settings("")), []
    send = warehouse.send

    def watching(sql):
        sent.append(sql)
        if re.search(refuse, sql):
            raise WarehouseError("refused on purpose")
        return send(sql)

    warehouse.send = watching
    return warehouse, sent


def tables(warehouse):
    return warehouse.execute("SELECT table_name FROM duckdb_tables()")


def test_more_days_than_a_job_can_write_go_into_months_and_the_new_layout_is_swapped_in():
    warehouse, sent = watched()
    warehouse.materialize("m", days(10), ["ds"])
    warehouse.materialize("m", days(4001), ["ds"])
    assert any("_new` PARTITION BY DATE_TRUNC(`ds`, MONTH) CLUSTER BY `ds` AS" in sql for sql in sent)
    assert warehouse.execute("SELECT COUNT(*) FROM models.m") == [(4001,)]
    assert tables(warehouse) == [("m",)]


def test_a_swap_that_fails_puts_the_old_table_back():
    warehouse, _ = watched(refuse="_new` RENAME")
    warehouse.materialize("m", days(10), ["ds"])
    with pytest.raises(WarehouseError, match="on purpose"):
        warehouse.materialize("m", days(20))
    assert warehouse.execute("SELECT COUNT(*) FROM models.m") == [(10,)]
    assert tables(warehouse) == [("m",)]


def test_rows_reach_a_new_table_only_once_the_datasets_expiry_is_lifted_from_it(monkeypatch):
    monkeypatch.setattr(NoApi, "default_partition_expiry", lambda *_: 86_400_000)
    monkeypatch.setattr(BigQueryProfile, "not_run", {"expiry": r"ALTER TABLE \S+ SET OPTIONS"})
    warehouse, sent = watched()
    for select in (days(10), f"SELECT *, 1 AS n FROM ({days(20)})"):
        sent.clear()
        warehouse.materialize("m", select, ["ds"])
        [made] = [at for at, sql in enumerate(sent) if "PARTITION BY" in sql]
        assert sent[made].endswith("WHERE FALSE")
        assert sent[made + 1].endswith("_new` SET OPTIONS (partition_expiration_days = NULL)")
    assert warehouse.execute("SELECT COUNT(*) FROM models.m") == [(20,)]
    assert tables(warehouse) == [("m",)]


@pytest.fixture
def lab(tmp_path):
    with closing(Lab(Generated(SqlOnly, "bigquery://p/models", BigQueryProfile()), tmp_path)) as lab:
        yield lab


def many_partitions(lab):
    """Its ledger has over a million characters."""
    lab.warehouse.materialize(lab.name("raw"), f"SELECT ds, REPEAT('x', 150) AS region FROM ({days(3500)})")
    lab.model("m", "select ds, region from $raw", "partition_by [ds, region]")


def test_a_ledger_longer_than_a_statement_is_written_in_parts(lab):
    many_partitions(lab)
    assert lab.run()[lab.name("m")].action == "built"
    assert lab.warehouse.execute("SELECT SUM(LENGTH(body)) FROM strata_state.receipts")[0][0] > 1_100_000
    lab.warehouse.execute(f"DELETE FROM {lab.quoted('raw')} WHERE ds = DATE '2000-01-05'")
    assert len(lab.run()[lab.name("m")].partitions) == 1


def test_a_ledger_that_was_cut_off_is_never_read_nor_mixed_with_the_next(lab):
    def lose_the_publish(warehouse):
        send = warehouse.send
        warehouse.send = lambda sql: send("SELECT missing" if sql.startswith("BEGIN") else sql)

    many_partitions(lab)
    lab.run()
    lab.warehouse.execute(f"DELETE FROM {lab.quoted('raw')} WHERE ds = DATE '2000-01-05'")
    lab.intercept = lose_the_publish
    assert not lab.attempt().ok
    lab.intercept = None
    lab.warehouse.execute(f"DELETE FROM {lab.quoted('raw')} WHERE ds < DATE '2000-02-01'")
    assert len(lab.run()[lab.name("m")].partitions) == 30
    assert lab.run()[lab.name("m")].action == "skipped"
    assert lab.warehouse.execute("SELECT COUNT(DISTINCT revision) FROM strata_state.receipts") == [(1,)]


def test_a_source_that_needs_a_partition_filter_is_followed_by_its_marker(lab):
    marker = "1"

    def with_a_required_filter(warehouse):
        send, tables, raw = warehouse.send, warehouse.tables, lab.relation("raw")

        def guarded(sql):
            if lab.quoted("raw") in sql and "2000-01-03" not in sql:
                raise _refusal("Cannot query over table 'raw' without a filter over column(s) 'ds' that can be used")
            return send(sql)

        warehouse.send = guarded
        warehouse.tables = lambda asked: {
            at: replace(table, marker=marker) if at == raw else table for at, table in tables(asked).items()
        }

    lab.warehouse.materialize(lab.name("raw"), days(5))
    lab.model("m", "select ds from $raw where ds > date '2000-01-03'", "partition_by [ds]")
    lab.intercept = with_a_required_filter
    assert [lab.run()[lab.name("m")].action for _ in range(2)] == ["built", "skipped"]
    for marker, count in (("2", 6), (None, 7), (None, 8)):  # noqa: B007  (with no marker, it may always have changed)
        lab.warehouse.materialize(lab.name("raw"), days(count))
        assert lab.run()[lab.name("m")].rows == count - 2


@pytest.mark.slow
@pytest.mark.xdist_group("bqemulator")
def test_plan_shows_the_bytes_of_a_dry_run(tmp_path, emulator_url, monkeypatch):
    asked = []
    monkeypatch.setattr(
        Service, "statistics", lambda _, sql: asked.append(sql) or {"query": {"totalBytesProcessed": "2500000"}}
    )
    box = Sandbox(tmp_path)
    box.write("model priced { sql { select 41 as n } }")
    assert "a whole build reads 2.5 MB" in box.strata("plan", "--warehouse", emulator_url).out
    assert box.strata("plan", "--json", "--warehouse", emulator_url).json["models"][0]["whole_build_bytes"] == 2_500_000
    assert "41" in asked[0]


@pytest.mark.slow
@pytest.mark.xdist_group("bqemulator")
def test_an_idle_run_reads_no_table_that_has_a_marker(tmp_path, emulator_url):
    sent = []

    def watch(warehouse):
        send = warehouse.send
        warehouse.send = lambda sql: sent.append(sql) or send(sql)

    with closing(Lab(Live(emulator_url, service="", real=False), tmp_path)) as lab:
        lab.table("raw", "ds date, n int64", ("2025-03-15", 1))
        lab.declare("source", f'source dated {{ table: "{lab.relation("raw")}" freshness 2d freshness_column: ds }}')
        lab.model("m", "select ds, n from dated", "partition_by [ds] freshness 2d freshness_column: ds")
        lab.run()
        lab.intercept = watch
        idle = lab.run()[lab.name("m")]
        assert (idle.action, idle.age_seconds is None) == ("skipped", False)
        assert sent
        assert not [sql for sql in sent if "`models`." in sql]
        lab.update("raw", {"ds": "2025-01-01"}, n=1)
        assert lab.run()[lab.name("m")].late


@pytest.mark.slow
@pytest.mark.xdist_group("bqemulator")
def test_a_rebuild_keeps_the_table_unless_its_columns_change_and_then_puts_grants_back(emulator_url):
    grants = [{"role": "roles/bigquery.dataViewer", "members": ["user:reader@example.com"]}]
    with connect(emulator_url) as warehouse:
        table, identities = warehouse.model_relation("granted"), []
        for select in ("SELECT 1 AS a", "SELECT 2 AS a", "SELECT 3 AS b"):
            warehouse.materialize("granted", select)
            if not identities:
                warehouse.service.set_grants(table, grants)
            identities.append(warehouse.tables([table])[table].identity)
        assert identities[0] == identities[1] != identities[2]
        assert warehouse.service.grants(table) == grants


@pytest.mark.slow
@pytest.mark.xdist_group("bqemulator")
def test_a_script_that_fails_changes_nothing(emulator_url):
    with connect(emulator_url) as warehouse:
        warehouse.materialize("kept", "SELECT 1 AS a")
        with pytest.raises(WarehouseError), warehouse.transaction():
            warehouse.execute("DELETE FROM `models`.`kept` WHERE TRUE")
            warehouse.execute("INSERT INTO `models`.`kept` (missing) VALUES (2)")
        assert warehouse.execute("SELECT a FROM `models`.`kept`") == [(1,)]
