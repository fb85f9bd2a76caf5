"""dbt's environment, with the server and the cloud plugins too. Import `programs` to use it in a module."""

from contextlib import closing

import pytest
from dbt.conftest import ADAPTERS, OURS, ROOT, Programs

from support import tool_environment

_CLOUDS = [f"--editable={ROOT}/plugins/{name}" for name in ("bigquery", "redshift", "snowflake")]
_OURS = [each + "[serve]" * each.endswith(str(ROOT)) for each in (*OURS, *_CLOUDS)]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tool_environment("dbt-extras", "--no-sources", "dbt-core<1.12", *ADAPTERS, *_OURS).parent
    with closing(Programs(folder, tmp_path_factory.mktemp("dbt"))) as started:
        yield started
