import os

import pytest

from strata_conformance import ConformanceSuite, Generated, Live
from strata_conformance.profiles.snowflake import SnowflakeProfile
from strata_snowflake import SnowflakeWarehouse


@pytest.mark.sampled(every=3)
class TestGenerated(ConformanceSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def subject(cls):
        return Generated(SnowflakeWarehouse, "snowflake://me@local/db/models?host=127.0.0.1", SnowflakeProfile())


@pytest.mark.slow
@pytest.mark.sampled(every=5)
@pytest.mark.xdist_group("fakesnow")
class TestLive(ConformanceSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def subject(cls, request):
        if real := os.environ.get("STRATA_TEST_SNOWFLAKE_URL"):
            return Live(real, service="Snowflake", real=True)
        replaced = {"HASH": r"\bHASH\(", "COLLATE": r"\bCOLLATE\b", "TO_CHAR of floats": "EE'"}
        replaced |= {"SYSTEM$ functions": r"SYSTEM\$", "GET_DDL": r"\bGET_DDL\("}
        return Live(request.getfixturevalue("fakesnow_url"), service="fakesnow 0.12.1", real=False, replaced=replaced)
