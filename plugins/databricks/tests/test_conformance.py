import pytest

from strata_adapters.warehouse import Settings
from strata_conformance import ConformanceSuite, Generated, Live
from strata_conformance.profiles.databricks import DatabricksProfile
from strata_databricks.databricks.warehouse import DatabricksWarehouse

GAPS = {"an_idle_run_takes_no_more_statements_for_more_models": "each table takes its own statements, as on Databricks"}


@pytest.mark.sampled(every=3)
class TestGenerated(ConformanceSuite):
    @pytest.fixture
    def subject(self):
        return Generated(DatabricksWarehouse, "databricks://example.invalid/main/models", DatabricksProfile())


def test_a_clustered_table_stays_so_when_its_keys_come_to_suit_partitions():
    subject = Generated(DatabricksWarehouse, "databricks://example.invalid/main/models", DatabricksProfile())
    with subject.connect(Settings("")) as warehouse:
        for n, keys in enumerate((["ds", "region"], ["ds"])):
            warehouse.materialize("m", f"SELECT DATE '2025-01-01' AS ds, 'eu' AS region, {n} AS n", keys)
        assert warehouse.execute("SELECT n FROM models.m") == [(1,)]


@pytest.mark.slow
@pytest.mark.sampled(every=4)
@pytest.mark.xdist_group("spark")
class TestLive(ConformanceSuite):
    @pytest.fixture
    def subject(self, url_in_memory):
        return Live(url_in_memory, service="Spark 3.5, Iceberg", real=True, gaps=GAPS)
