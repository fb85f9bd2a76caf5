import pytest
from checking import failures, grants_when_refused

from strata_adapters import connect

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("fakesnow")]


def test_all_passes_and_no_scratch_schema_is_left(fakesnow_url, tmp_path):
    assert failures(fakesnow_url, tmp_path) == {}
    with connect(fakesnow_url) as warehouse:
        assert "STRATA_CHECK" not in str(warehouse.execute("SELECT SCHEMA_NAME FROM INFORMATION_SCHEMA.SCHEMATA"))


@pytest.mark.parametrize(
    ("words", "granted"),
    [
        ("Insufficient privileges to operate on schema", 'USAGE, CREATE TABLE ON SCHEMA "DB"."MODELS"'),
        ("No active warehouse selected in the current session.", "USAGE ON WAREHOUSE <warehouse>"),
    ],
)
def test_the_grant_for_a_table_that_cannot_be_made(fakesnow_url, words, granted):
    assert f"GRANT {granted} TO ROLE " in grants_when_refused(fakesnow_url, r"^CREATE .*TABLE", words)["create a table"]
