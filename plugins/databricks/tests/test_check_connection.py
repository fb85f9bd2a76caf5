import pytest
from checking import failures, grants_when_refused

from strata_adapters.warehouse import Settings
from strata_conformance import Generated
from strata_conformance.profiles.databricks import DatabricksProfile
from strata_databricks.databricks.warehouse import DatabricksWarehouse


@pytest.mark.slow
@pytest.mark.xdist_group("spark")
def test_all_passes_on_spark(url_in_memory, tmp_path):
    assert failures(url_in_memory, tmp_path) == {}


def test_the_grants_of_unity_catalog():
    subject = Generated(DatabricksWarehouse, "databricks://example.invalid/main/models", DatabricksProfile())
    grants = grants_when_refused(subject.connect(Settings("")), "^CREATE (OR REPLACE )?TABLE", "PERMISSION_DENIED")
    assert [line.partition(" TO ")[0] for line in grants["create a table"].splitlines()] == [
        "GRANT USE CATALOG ON CATALOG `main`",
        "GRANT USE SCHEMA, CREATE TABLE ON SCHEMA `main`.`models`",
    ]
