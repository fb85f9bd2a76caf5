"""dbt's environment, with the server and the cloud plugins too. Import `programs` to use it in a module."""

import runpy
from contextlib import closing
from pathlib import Path

import pytest

from support import tool_environment

_USUAL = runpy.run_path(str(Path(__file__).parent / "dbt/conftest.py"))
ROOT, QUIET = _USUAL["ROOT"], _USUAL["QUIET"]
_CLOUDS = [f"--editable={ROOT}/plugins/{name}" for name in ("bigquery", "redshift", "snowflake")]
_OURS = [each + "[serve]" * each.endswith(str(ROOT)) for each in (*_USUAL["OURS"], *_CLOUDS)]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tool_environment("dbt-extras", "--no-sources", "dbt-core<1.12", *_USUAL["ADAPTERS"], *_OURS).parent
    with closing(_USUAL["Programs"](folder, tmp_path_factory.mktemp("dbt"))) as started:
        yield started
