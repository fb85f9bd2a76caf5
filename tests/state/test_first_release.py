"""What the first release stored opens whole, and is carried on from without a rebuild.

The release itself writes that state, since a dump would lose what receipts rest on: the identities of tables and files,
and a lake's absolute paths. Its code is in an archive, so that a checkout needs no history. Bash makes that with:

    git archive b8c0170 strata_adapters plugins/{duckdb,postgres,iceberg}/'strata_*' \\
        ':!strata_adapters/'{server,dashboard,orchestration,testing} | xz -9 > tests/state/first_release.tar.xz
"""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from places import Place

from support import Sandbox, actions

pytestmark = pytest.mark.slow

ON_POSTGRES = pytest.param("postgres", marks=pytest.mark.xdist_group("places on postgres"))
COMMIT = "b8c01703b98ddaa5ae1c8e98d90cebe0ac1615e9"
NOW = "2025-04-10T12:00:00Z"
DAYS = [f"2025-04-0{day}" for day in range(1, 7)]
FROZEN_DAY = "2025-01-01"
SALES = "select ds, count(*) as n, max(amount) as largest from {} group by ds"
PROJECT = f"""
source events {{ path: "events/*.csv" }}
source orders {{ table: "raw_orders" }}
model visits {{
  partition_by [ds] frozen_after 30d
  sql {{ select ds, max(seconds) as longest from events group by ds }}
}}
model sales {{ partition_by [ds] freshness 1d check "largest > 0" sql {{ {SALES.format("orders")} }} }}
model best {{ sql {{ select max(largest) as largest from sales }} }}
model customers {{ from raw_changes merge_strategy: upsert unique_key [id] cdc_column: version cdc_delete: "op = 'D'" }}
"""
MODELS = {"visits", "sales", "best", "customers"}
SEND_SQL = """
import sys
from strata_adapters import connect
with connect(sys.argv[1]) as warehouse:
    warehouse.create_schemas()
    for statement in sys.argv[2:]:
        warehouse.execute(statement)
"""


@pytest.fixture(scope="module")
def release_environment(tmp_path_factory):
    """Variables under which this Python imports the first release."""
    home = tmp_path_factory.mktemp("release")
    with tarfile.open(Path(__file__).with_name("first_release.tar.xz")) as archive:
        assert archive.pax_headers["comment"] == COMMIT
        archive.extractall(home, filter="data")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [home, *home.glob("plugins/*")]))}
    for package in ("strata_adapters", "strata_duckdb", "strata_postgres", "strata_iceberg"):
        asking = [sys.executable, "-P", "-c", f"import importlib.util as u; print(u.find_spec('{package}').origin)"]
        assert Path(subprocess.check_output(asking, env=environment, text=True)).is_relative_to(home)
    return environment


class FirstRelease(Sandbox):
    """A project that today's code has not touched."""

    def __init__(self, kind, folder, url, environment):
        super().__init__(folder)
        self._kind, self._server, self._environment = kind, url, environment
        self.url = url or (f"iceberg://{folder}/lake" if kind == "lake" else f"duckdb://{self.database}")
        self.write(f'warehouse = "{self.url}"\ndialect = "{"postgres" if url else "duckdb"}"\n', "strata.toml")

    def _python(self, *words):
        command = [sys.executable, "-P", *words]
        done = subprocess.run(command, cwd=self.folder, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def sql(self, *statements):
        self._python("-c", SEND_SQL, self.url, *statements)

    def answer(self, *words):
        return json.loads(self._python("-m", "strata_adapters", *words, "--json"))

    def upgrade(self):
        return Place(self._kind, self.folder, self._server)


def deliver(*rows):
    return ["delete from raw_changes", f"insert into raw_changes values {', '.join(map(str, rows))}"]


def write_events(project, day, *seconds):
    return project.write("ds,seconds\n" + "".join(f"{day},{each}\n" for each in seconds), f"events/{day}.csv")


@pytest.fixture(params=["duckdb", ON_POSTGRES, "lake"])
def old(request, tmp_path, release_environment):
    """After two runs. Only the warehouse still knows of the frozen day, of customer 1, and that 2 was deleted."""
    url = request.getfixturevalue("new_postgres_database")() if request.param == "postgres" else None
    old = FirstRelease(request.param, tmp_path, url, release_environment)
    old.write(PROJECT)
    frozen, *_ = [write_events(old, day, 10, 20) for day in (FROZEN_DAY, *DAYS)]
    orders = ", ".join(f"({n}, date '{day}', {n})" for n, day in enumerate(DAYS, 1))
    old.sql(
        f"create table raw_orders as select * from (values {orders}) as t(id, ds, amount)",
        "create table raw_changes as select * from (values (1, 1, 'I'), (2, 1, 'I')) as t(id, version, op)",
    )
    assert {model["action"] for model in old.answer("run", "--now", NOW)["models"]} == {"built"}
    frozen.unlink()
    old.sql(*deliver((2, 5, "D"), (3, 1, "I")))
    old.answer("run", "--now", NOW)
    return old


def assert_tables(place, longest, customers):
    """`longest` is by day, where it is not 20."""
    visits = {str(day): seconds for day, seconds in place.select("select ds, longest from visits")}
    assert visits == dict.fromkeys([FROZEN_DAY, *DAYS], 20) | longest
    assert place.select("select id, version, op from customers") == [(key, 1, "I") for key in customers]
    place.assert_equals("sales", SALES.format("raw_orders"))
    place.assert_equals("best", "select max(amount) from raw_orders")
    verified = {model.name: model.result for model in place.project.verify(now=NOW).models}
    assert verified == {"visits": "unchecked", "sales": "equal", "best": "equal", "customers": "unchecked"}


def assert_a_change_refreshes_only_its_partition(place):
    write_events(place, DAYS[1], 10, 99)
    place.sql("update raw_orders set amount = 50 where id = 3", *deliver((2, 4, "U"), (4, 1, "I")))
    report = place.run(now=NOW)
    assert actions(report) == {"visits": "refreshed", "sales": "refreshed", "best": "built", "customers": "refreshed"}
    assert (report["visits"].partitions, report["sales"].partitions) == ([[DAYS[1]]], [[DAYS[2]]])
    assert_tables(place, longest={DAYS[1]: 99}, customers=[1, 3, 4])


def without_keys(answer):
    """The first release refreshed nothing by key, and its history had no place for that."""
    for model in answer.get("models", ()):
        assert all(run.pop("keys") is None for run in model["runs"])
    return answer


def test_nothing_is_rebuilt_or_forgotten_and_later_changes_are_refreshed_in_part(old):
    history = old.answer("history", "--now", NOW)
    place = old.upgrade()
    assert [len(history[part]) for part in ("models", "commands")] == [4, 2]
    assert without_keys(place.command("history", "--now", NOW, "--json").json) == history

    done = actions(place.run(now=NOW))
    assert set(done) == MODELS and set(done.values()) <= {"skipped", "verified"}
    assert_tables(place, longest={}, customers=[1, 3])

    assert_a_change_refreshes_only_its_partition(place)
    assert [run.action for run in place.project.history(now=NOW)["sales"].runs] == ["built", "refreshed"]

    place.sql("update raw_orders set amount = -1 where id = 1")
    assert "largest > 0" in place.run(now=NOW)["sales"].error
    assert place.select("select min(largest) from sales") == [(1,)]


def test_a_change_that_precedes_the_first_run_is_refreshed_in_part(old):
    assert_a_change_refreshes_only_its_partition(old.upgrade())


@pytest.mark.xdist_group("places on postgres")
def test_only_a_model_whose_translation_was_wrong_is_rebuilt(tmp_path, new_postgres_database, release_environment):
    old = FirstRelease("postgres", tmp_path, new_postgres_database(), release_environment)
    old.write(f'warehouse = "{old.url}"', "strata.toml")
    old.write("""model start { sql { select substring(word, -2, 2) as part from words } }
    model plain { sql { select word, count(*) as n from words where word <> 'x' group by word } }""")
    old.sql("create table words as select 'hello'::text as word")
    old.answer("run")
    place = old.upgrade()
    place.write(f'warehouse = "{old.url}"', "strata.toml")
    assert place.select("select part from start") == [("",)]
    assert place.project.status()["start"].reasons[0].detail == "the translation of its SQL changed"
    done = actions(place.run())
    assert done["start"] == "built" and done["plain"] in ("skipped", "verified")
    assert place.select("select part from start") == [("lo",)]
    assert set(actions(place.run()).values()) == {"skipped"}


@pytest.mark.parametrize("old", ["lake"], indirect=True)
def test_a_lakes_index_opens_whole(old, monkeypatch):
    old.write("id,name\n1,Ada\n", "people.csv")
    provenance = ["--tier", "bronze", "--counterparty", "acme", "--transfer-id", "t-17"]
    old.answer("catalog", "import", "people.csv", "people", *provenance)
    importing = ["catalog", "import", "people.csv", "people", "--mode", "append", "--operation-id", "load-1"]
    old.answer(*importing)
    old.answer("catalog", "create", "view", "names", "--sql", "select name from people")
    token = old.answer("catalog", "add-principal", "ann")["token"]
    old.answer("catalog", "grant", "ann", "viewer", "people")
    questions = [
        "catalog audit --last 100",
        "catalog ls main.default",
        "catalog show people",
        "catalog principals",
        "catalog grants people",
        f"history sales --now {NOW}",
        "lineage best",
    ]
    answers = {question: old.answer(*question.split()) for question in questions}

    place = old.upgrade()
    assert {each: without_keys(place.command(*each.split(), "--json").json) for each in questions} == answers
    assert place.command(*importing).code == 0
    assert place.select("select name from names") == [("Ada",)] * 2, "the import was repeated"
    monkeypatch.setenv("STRATA_TOKEN", token)
    assert place.command("query", "select name from people", "--json").json["rows"] == [["Ada"]] * 2
    assert place.command("query", "select * from raw_orders").code != 0
