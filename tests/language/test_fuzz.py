"""No text gets a traceback or a hang out of the parsers: it is read, or refused with a ProjectError.

STRATA_SEED and STRATA_FUZZ_SECONDS set the seed and the length of a longer run, in which a slow input is a finding too.
Add -s to see the counts.
"""

import os
import signal
import time
import traceback
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count, takewhile
from random import Random
from zoneinfo import ZoneInfo

import pytest
from fuzzing import Writer

from strata_adapters.errors import ProjectError
from strata_adapters.language.declarations import Text
from strata_adapters.language.freshness import Cutoff, parse_thresholds
from strata_adapters.language.schedule import Deadline
from strata_adapters.project.cache import Cache
from strata_adapters.project.compiler import BACKSLASH_DIALECTS, Compiler
from strata_adapters.project.config import load_config
from strata_adapters.project.discovery import locate, read_declarations
from strata_adapters.project.linking import Linker
from strata_duckdb.dialect import DIALECT

SEED = int(os.environ.get("STRATA_SEED", "1"))
SECONDS = float(os.environ.get("STRATA_FUZZ_SECONDS", "0"))
SLOW_CPU_SECONDS = 10
DIALECTS = ["duckdb"] * 6 + ["postgres", "bigquery", "snowflake", "databricks", "redshift"]


def link(text, folder, dialect):
    (folder / "a.strata").write_text(text, encoding="utf-8")
    declarations = read_declarations(locate(folder / "a.strata"), dialect in BACKSLASH_DIALECTS)
    compiler = Compiler(dialect, DIALECT, frozenset(), Cache(None))
    Linker(declarations, compiler, "main", "UTC", {"n": 3, "regions": ["eu", "it's"]}).link(folder)


def read_freshness(text, folder, dialect):
    compiler = Compiler(dialect, DIALECT, frozenset(), Cache(None))
    for each in parse_thresholds(text):
        if isinstance(each, Cutoff):
            compiler.query(each.sql, Text(each.sql, "--freshness", each.sql, 0), expression=True)


def read_schedule(text, folder, dialect):
    before_the_clock_jumps = datetime(2025, 3, 30, 0, 30, tzinfo=UTC)
    assert Deadline.parse(text).after(before_the_clock_jumps, ZoneInfo("Europe/Paris")) > before_the_clock_jumps


def read_settings(text, folder, dialect):
    (folder / "strata.toml").write_text(text, encoding="utf-8")
    config = load_config(folder)
    for name in config.targets or [None]:
        config.target(name).url()
    for alert in config.monitoring.alerts:
        assert alert.key and alert.name
        alert.url() if alert.is_webhook else alert.command()


class TooSlow(BaseException):
    """Not an Exception, so that nothing on the way takes it for a mistake in the text."""


@contextmanager
def cpu_limit(seconds):
    def stop(*_):
        raise TooSlow(f"more than {seconds} s of CPU time")

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def fuzz(write, read, folder, cases, seconds=0):
    """How many texts were read and refused, and the shortest input for each place that something else came from."""
    end = time.monotonic() + seconds
    outcomes, findings = Counter(), {}
    for case in takewhile(lambda _: time.monotonic() < end, count()) if seconds else range(cases):
        random = Random(f"{SEED}/{case}")
        text, dialect = write(Writer(random, longest=200_000 if seconds else 2_000)), random.choice(DIALECTS)
        try:
            with cpu_limit(SLOW_CPU_SECONDS if seconds else 0):
                read(text, folder, dialect)
            outcomes["read"] += 1
        except ProjectError as error:
            assert str(error)
            outcomes["refused"] += 1
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = (type(error), frames[-1].filename, frames[-1].lineno)
            if place not in findings or len(text) < findings[place][0]:
                kept = folder / f"seed-{SEED}-case-{case}.txt"
                kept.write_text(text, encoding="utf-8")
                trace = "".join(traceback.format_list(frames[-4:]))
                findings[place] = len(text), f"{kept}, as {dialect}:\n{text[:2000]!r}\n{trace}{error!r:.300}"
    return outcomes, [report for _, report in findings.values()]


@pytest.mark.parametrize(
    ("write", "read", "cases", "share"),
    [
        (Writer.project, link, 500, 0.75),
        (Writer.freshness, read_freshness, 300, 0.1),
        (Writer.schedule, read_schedule, 300, 0.05),
        (Writer.settings, read_settings, 200, 0.1),
    ],
    ids=["project", "freshness", "schedule", "settings"],
)
def test_any_text_is_read_or_refused(tmp_path, write, read, cases, share):
    outcomes, findings = fuzz(write, read, tmp_path, cases, SECONDS * share)
    print(f"\n{write.__name__}, seed {SEED}: {dict(outcomes)}")
    if findings:
        pytest.fail("\n\n".join(findings), pytrace=False)
    assert min(outcomes["read"], outcomes["refused"]) > outcomes.total() / 20


def test_a_crash_is_found_and_shown_with_its_input(tmp_path, monkeypatch):
    monkeypatch.setattr("strata_adapters.language.freshness._UNIT_SECONDS", {"m": 60, "h": 3600, "d": 86400})
    _, [finding] = fuzz(Writer.freshness, read_freshness, tmp_path, 100)
    assert "KeyError('w')" in finding and "w" in finding.splitlines()[1].lower()


def test_a_hang_is_found(tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "SLOW_CPU_SECONDS", 0.01)
    _, findings = fuzz(Writer.schedule, lambda *_: [None for _ in count() if False], tmp_path, 0, seconds=0.2)
    assert "TooSlow" in findings[0]
