"""The benchmarks' harness, at a tiny size and with no peer. No time is asserted."""

import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

# The benchmarks are no installed package.
sys.path.append(str(Path(__file__).parents[2]))

from benchmarks import shop
from benchmarks.comparison import workloads
from benchmarks.comparison.contenders import ByHand, Strata
from benchmarks.comparison.race import Repeats, race, restore
from benchmarks.engine import Engine
from benchmarks.environments import Environment
from benchmarks.figures import Part
from benchmarks.output import manual, tables


class Forgetful(ByHand):
    label = "Forgetful"

    def statements(self, job):
        """Leaves the late rows out of the last model, whose number of rows they do not change."""
        statements = super().statements(job)
        return statements[:-2] if job.scenario is workloads.Scenario.LATE else statements


def test_a_wrong_result_is_marked_and_right_ones_are_not(tmp_path):
    here = Environment(Path(sys.executable).parent)
    workload = workloads.deep(rows=1000, days=5)
    contenders = [ByHand(here), Strata(here), Forgetful(here)]
    rows = race(workload, contenders, Engine(here.python, tmp_path), Repeats(times=1, under=0))
    assert {label: [figure["right"] for figure in row.values()] for label, row in rows.items()} == {
        "By hand": [True, True, True],
        "Strata": [True, True, True],
        "Forgetful": [True, True, False],
    }

    page = Path(shutil.copy(Path(__file__).parents[2] / "docs/performance.md", tmp_path))
    manual.update(tmp_path, "deep", Part(workload=workload.description, setting="Here", rows=rows))
    before, table, after = page.read_text().replace("<!-- /deep -->", "<!-- deep -->").split("<!-- deep -->")
    assert before.startswith("# Performance") and "<!-- partitioning -->" in after
    assert [line.split(" | ")[0] for line in table.splitlines() if "**wrong**" in line] == ["| Forgetful"]
    assert (
        sum(text.endswith("wrong") for text in ElementTree.parse(tmp_path / "performance.svg").getroot().itertext())
        == 1
    )


def test_the_shop_marks_a_table_that_differs_from_the_rebuild(tmp_path, monkeypatch):
    real, strata_runs = shop.run, []

    def idle_in_the_second_hour(command, folder):
        if command[1] == "run":
            strata_runs.append(command)
            command = command if len(strata_runs) != 3 else [command[0], "--help"]
        return real(command, folder)

    monkeypatch.setattr(shop, "run", idle_in_the_second_hour)
    rows = shop.trade(2000, Environment(Path(sys.executable).parent), tmp_path)
    assert [figure["right"] for figure in rows["Strata"].values()] == [True, True, False, True]
    assert tables.markdown(Part(workload="A shop", setting="Here", rows=rows)).count(tables.TIMES) == 3


def test_a_repeat_finds_the_very_files_that_the_first_run_found(tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    database = home / "database"
    database.write_text("before")
    saved = shutil.copytree(home, tmp_path / "saved")
    with database.open() as held:  # so that no new file can be given its number
        written = database.stat().st_mtime_ns
        database.write_text("after the run")
        (home / "logs").mkdir()
        (home / "logs/today").touch()
        restore(saved, home)
        assert (held.read(), database.stat().st_mtime_ns) == ("before", written)
    assert list(home.iterdir()) == [database]
