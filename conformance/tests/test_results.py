"""The table of results, and CI's sample."""

import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from strata_conformance import ConformanceSuite, Generated, Live
from strata_conformance.behaviours import BEHAVIOURS
from strata_conformance.profiles.snowflake import SnowflakeProfile
from strata_conformance.pytest_plugin import _Table
from strata_snowflake import SnowflakeWarehouse

ROOT = Path(__file__).parents[2]


def table_after(subject, folder, monkeypatch, **behaviours):
    table = _Table(folder / "table.md")
    for name, behaviour in behaviours.items():
        monkeypatch.setitem(BEHAVIOURS, name, behaviour)
        noted, outcome = {}, "passed"
        try:
            ConformanceSuite().test_behaviour(subject, name, folder, noted.__setitem__)
        except AssertionError:
            outcome = "failed"
        table.pytest_runtest_logreport(
            pytest.TestReport(name, ("", 0, ""), {}, outcome, None, "call", user_properties=noted.items())
        )
    table.pytest_sessionfinish()
    return (folder / "table.md").read_text()


def sends(sql):
    return lambda lab: lab.warehouse.execute(sql)


def test_level_1_passes_only_what_used_none_of_its_stand_ins(tmp_path, monkeypatch):
    subject = Generated(SnowflakeWarehouse, "snowflake://me@local/db/models?host=127.0.0.1", SnowflakeProfile())
    whole = BEHAVIOURS["null_is_a_partition"]
    text = table_after(
        subject, tmp_path, monkeypatch, whole=whole, plain=sends("SELECT 1"), hashes=sends("SELECT HASH(1)")
    )
    assert "| Passed | Not checked | Gaps | Failed |" in text and "| no | 1 | 2 | 0 | 0 |" in text
    assert all(part in text for part in ("`describe` (1)", "`tables` (1)", "`snowflake_hash` (2)"))


def test_a_behaviour_that_meets_replaced_sql_is_not_checked_and_can_still_fail(tmp_path, monkeypatch):
    def wrong(lab):
        assert lab.warehouse.execute("SELECT md5('a')") == []

    subject = Live(str(tmp_path / "w.duckdb"), service="a stand-in", real=False, replaced={"MD5": r"md5\("})
    text = table_after(subject, tmp_path, monkeypatch, a=sends("SELECT md5('a')"), b=sends("SELECT 1"), c=wrong)
    assert "| no | 1 | 1 | 0 | 1 |" in text and "- duckdb on a stand-in: `MD5` (1)" in text


def test_the_sample_follows_the_commit_and_every_behaviour_gets_its_turn(tmp_path, monkeypatch):
    settings = runpy.run_path(str(ROOT / "conftest.py"))
    for name in ("AUTHOR", "COMMITTER"):  # so that the hashes are the same each time
        for part, value in {"NAME": "a", "EMAIL": "a@example.invalid", "DATE": "2025-01-01T00:00:00Z"}.items():
            monkeypatch.setenv(f"GIT_{name}_{part}", value)
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)

    def item(index):
        marker, callspec = pytest.mark.sampled(every=5).mark, SimpleNamespace(indices={"behaviour": index})
        return SimpleNamespace(get_closest_marker=lambda _: marker, originalname="test_behaviour", callspec=callspec)

    played = set()
    for commit in range(20):
        subprocess.run(["git", "commit", "-q", "--allow-empty", "-m", str(commit)], cwd=tmp_path, check=True)
        number = settings["sample_number"](tmp_path)
        sample = {index for index in range(90) if settings["in_sample"](item(index), number)}
        assert len(sample) == 18
        played |= sample
    assert played == set(range(90))
