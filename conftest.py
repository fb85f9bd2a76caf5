"""Settings for every test of the workspace."""

import gc
import os
import subprocess
from datetime import date

import pytest

os.environ.pop("STRATA_WAREHOUSE", None)
for name in [name for name in os.environ if name.startswith("OPENLINEAGE_")]:
    del os.environ[name]
os.environ["STRATA_DEBUG"] = "1"
# Each of these SDKs would otherwise look for a cloud metadata service, or send telemetry.
os.environ |= dict.fromkeys(
    ["NO_GCE_CHECK", "AWS_EC2_METADATA_DISABLED", "SNOWFLAKE_DISABLE_PLATFORM_DETECTION"], "true"
)


def pytest_addoption(parser):
    parser.addoption("--sample", action="store_true", help="run only a share of the slowest conformance suites")


def pytest_configure(config):
    if config.getoption("--sample"):
        # In the environment, so that every worker takes the same sample.
        os.environ.setdefault("STRATA_SAMPLE", str(sample_number(config.rootpath)))


def pytest_report_header(config):
    return [f"STRATA_SAMPLE={os.environ['STRATA_SAMPLE']}"] if config.getoption("--sample") else []


def sample_number(folder):
    """From the commit's hash, which a shallow clone has too. A copy without git goes by the date."""
    try:
        commit = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return date.today().toordinal()
    return int(commit[:8], 16)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--sample"):
        left_out = {item for item in items if not in_sample(item, int(os.environ["STRATA_SAMPLE"]))}
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]


def in_sample(item, number):
    """Behaviours are listed by topic, so an even stride meets each topic."""
    marker = item.get_closest_marker("sampled")
    if marker is None or item.originalname != "test_behaviour":
        return True
    return (item.callspec.indices["behaviour"] + number) % marker.kwargs["every"] == 0


def pytest_collection_finish():
    """Or the garbage collector would keep going through every library that any test imports."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI", "").lower() == "true":
        report.outcome, report.longrepr = "failed", f"a skipped test fails in CI: {report.longrepr}"
    return report
