"""The benchmarks' harness, at a tiny size and with no peer. No time is asserted."""

import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

# The benchmarks are no installed package.
sys.path.append(str(Path(__file__).parents[2]))

import pytest

from benchmarks import history, shop
from benchmarks.branching import tools
from benchmarks.branching import workload as branching
from benchmarks.branching.trial import Trial
from benchmarks.comparison import workloads
from benchmarks.comparison.contenders import DATABASE, ByHand, Strata
from benchmarks.comparison.race import Repeats, race, restore
from benchmarks.engine import Engine
from benchmarks.environments import Environment
from benchmarks.figures import Part
from benchmarks.output import manual, tables
from benchmarks.processes import BenchmarkError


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


class Hasty(tools.Tool):
    """Builds only the edited model, and promotes nothing."""

    label = package = "Hasty"

    def files(self, models):
        builds = [f"CREATE TABLE {name} AS {sql}" for name, sql in models.items()]
        edit = f"CREATE TABLE {tools.BRANCH_SCHEMA}.order_lines AS {models['order_lines']}"
        scripts = {"set_up": builds, "build": [f"CREATE SCHEMA {tools.BRANCH_SCHEMA}", edit], "promote": []}
        return {name: json.dumps(statements) for name, statements in scripts.items()}

    def set_up(self):
        return [self._script("set_up")]

    def build(self):
        return self._script("build")

    def promote(self):
        return self._script("promote")

    def _script(self, name):
        return [self.environment.python, "-P", Path(shop.__file__).with_name("bare_duckdb.py"), DATABASE, name]


class Rebuilding(tools.Strata):
    def promote(self):
        return self.set_up()[0]


def branch(scratch, kinds, edits):
    here = Environment(Path(sys.executable).parent)
    models = dict(list(branching.production().items())[:2])
    trial = Trial(Engine(here.python, scratch), shop.open_shop(100, here, scratch / "sources"), models)
    return trial.race([kind(here) for kind in kinds], {edit: branching.edited(models, edit) for edit in edits}, 1)


@pytest.mark.slow
def test_a_branch_counts_what_each_tool_built_and_marks_wrong_tables(tmp_path):
    rows = branch(tmp_path, [tools.Strata, Hasty], branching.EDITS)
    assert {label: [(each["right"], each.get("built")) for each in row.values()] for label, row in rows.items()} == {
        "Strata": [(True, 1), (True, None), (True, None), (True, 2), (True, None), (True, None)],
        "Hasty": [(True, 1), (True, None), (False, 1), (False, None)],
    }
    page = Path(shutil.copy(Path(__file__).parents[2] / "docs/performance.md", tmp_path))
    manual.update(tmp_path, "branch", Part(workload="A branch", setting="Here", rows=rows))
    table = page.read_text().split("<!-- branch -->")[1].split("<!-- /branch -->")[0]
    # Strata is compared only with a peer that was right.
    assert (table.count(tables.TIMES), table.count("**wrong**"), table.count("1 built")) == (2, 2, 3)


@pytest.mark.slow
def test_a_promotion_that_evaluates_sql_stops_the_benchmark(tmp_path):
    with pytest.raises(BenchmarkError, match=r"promotion sent the SQL of order_lines$"):
        branch(tmp_path, [Rebuilding], ["No row changes"])


@pytest.mark.slow
def test_scd2_is_right_only_if_the_peer_keeps_the_same_history(tmp_path):
    idle = tmp_path / "bin/dbt"
    idle.parent.mkdir()
    table = (
        "create table if not exists history as select *, updated_at as dbt_valid_from, null::timestamp as dbt_valid_to"
    )
    idle.write_text(f"#!{sys.executable}\nimport duckdb\nduckdb.connect({DATABASE!r}).sql('{table} from customers')")
    idle.chmod(0o755)
    rows = history.race(50, 1, Environment(Path(sys.executable).parent), Environment(idle.parent), tmp_path)
    assert [figure["right"] for figure in rows["Strata"].values()] == [True, False, False]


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
