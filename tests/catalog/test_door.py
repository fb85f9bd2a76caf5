"""Writers that race, are killed, or lose their catalog."""

from itertools import count

import pytest

from strata_adapters.commands.connection import open_lake

pytestmark = pytest.mark.slow


def append(file, *options):
    return ["catalog", "import", file, "t", "--mode", "append", *options]


def outcomes(lake):
    return {each["operation"]: each["outcome"] for each in lake.ok("reconcile")["operations"]}


def assert_agreement(lake, namespaces=("main.default",)):
    """No intent is open, and the Index has exactly the tables that the catalog has."""
    assert outcomes(lake) == {}
    with open_lake(lake.url, read_only=True) as opened:
        for namespace in namespaces:
            stored = {f"{namespace}.{name}" for name in opened.store.names(tuple(namespace.split(".")))}
            assert stored == {str(opened.show(entry.id).place) for entry in opened.ls(namespace)}


def test_eight_writers_lose_and_double_nothing(lake):
    lake.ok("create", "table", "t", "--column", "n:BIGINT", "--primary-key", "n")
    files = [lake.write(f"n\n{2 * n}\n{2 * n + 1}\n", f"{n}.csv").name for n in range(16)]
    results = lake.race(*([append(file) for file in files[writer::8]] for writer in range(8)))
    assert [done.err for script in results for done in script if done.code] == []
    assert lake.rows("from t order by n") == [[n] for n in range(32)]
    assert lake.rows("select count(distinct __row_index), count(distinct __row_id) from t") == [[32, 32]]
    assert len({each["operation"] for each in lake.history("t") if each["added_rows"]}) == 16
    assert_agreement(lake)


def test_racers_with_one_operation_id_write_once(lake):
    lake.load("t", "n\n1\n")
    results = [done for [done] in lake.race(*[[append("rows.csv", "--operation-id", "same", "--json")]] * 3)]
    assert [done.json["repeated"] for done in results if done.code == 0].count(False) == 1
    assert all("same" in done.err for done in results if done.code)
    assert lake.rows("select count(*) from t") == [[2]]


def test_a_key_is_checked_again_after_a_lost_race(lake):
    lake.load("t", "n\n1\n", "--primary-key", "n")
    lake.write("n\n2\n", "two.csv")
    assert sorted(done.code != 0 for [done] in lake.race(*[[append("two.csv")]] * 3)) == [False, True, True]
    assert lake.rows("from t order by n") == [[1], [2]]


def test_sales_and_sales_at_once_give_one_object_and_one_error(lake):
    """The lake is new, so they also race to make the Index."""
    scripts = [[["catalog", "create", "table", name, "--sql", "select 1 as n"]] for name in ("Sales", "sales")]
    winner, loser = sorted((done for [done] in lake.race(*scripts)), key=lambda done: done.code)
    assert (winner.code, loser.code) == (0, 2) and "already" in loser.err and "sales" in loser.err.lower()
    assert [name.lower() for name in lake.ls("main.default")] == ["main.default.sales"]
    assert_agreement(lake)


def test_an_append_killed_at_each_step_is_settled(lake):
    lake.load("t", "n\n0\n")
    seen = set()
    for step in count(1):
        words = append(lake.write(f"n\n{step}\n", "step.csv").name, "--operation-id", f"op-{step}")
        if not lake.killed_at(step, *words):
            break
        outcome = outcomes(lake).get(f"op-{step}")
        landed = f"op-{step}" in [each["operation"] for each in lake.history("t")]
        assert outcome in (["done"] if landed else ["aborted", None])
        seen.add(outcome)
        assert_agreement(lake)
        assert lake.answer(*words)["repeated"] is landed
    assert seen == {None, "aborted", "done"}
    assert lake.rows("from t order by n") == [[n] for n in range(step + 1)]
    lake.ok("vacuum", "--older-than", "0h")
    assert len(lake.data_files()) == lake.show("t")["files"]


def test_a_first_import_killed_at_each_step_leaves_all_or_nothing(lake):
    lake.load("t", "n\n1\n")
    for step in count(1):
        words = ["catalog", "import", "rows.csv", f"t{step}", "--operation-id", f"op-{step}"]
        if not lake.killed_at(step, *words):
            break
        done = outcomes(lake).get(f"op-{step}") == "done"
        assert (f"main.default.t{step}" in lake.ls("main.default")) is done
        assert_agreement(lake)
        assert lake.answer(*words)["object"]["name"] == f"t{step}" and lake.rows(f"from t{step}") == [[1]]
    assert step > 4


@pytest.mark.parametrize("verb", ["move", "drop"])
def test_a_move_or_a_drop_killed_at_each_step_is_settled(lake, verb):
    lake.ok("create", "schema", "main.raw")
    for step in count(1):
        table = lake.table(f"t{step}")
        if not lake.killed_at(step, "catalog", verb, f"t{step}", *["main.raw"] * (verb == "move")):
            break
        outcomes(lake)
        assert_agreement(lake, ["main.default", "main.raw"])
        left = [name for name in lake.ls("main.default") + lake.ls("main.raw") if name.endswith(table["name"])]
        assert [lake.rows(f"from {name}") for name in left] in ([[[[1]]]] if verb == "move" else [[], [[[1]]]])
    assert step > 2


def test_a_model_killed_at_each_step_is_whole_and_catches_up(local):
    local.write('source s { path: "s.csv" } model m { from s partition_by [k] }')
    local.write("k,n\na,0\nb,0\n", "s.csv")
    assert local.strata("run").code == 0
    for step in count(1):
        local.write(f"k,n\na,0\nb,{step}\n", "s.csv")
        if not local.killed_at(step, "run"):
            break
        assert local.rows("select n from m order by k") in ([[0], [step - 1]], [[0], [step]])
        assert local.strata("run").code == 0 and local.rows("select n from m order by k") == [[0], [step]]
        assert_agreement(local)
    assert step > 3


def test_reconciliation_leaves_a_living_writer_alone(lake):
    lake.load("t", "n\n1\n")
    with lake.paused_before_commit(*append("rows.csv", "--operation-id", "slow")):
        assert outcomes(lake) == {"slow": "running"}
    assert lake.rows("from t") == [[1], [1]]
    assert_agreement(lake)


def test_a_rollback_killed_at_each_step_is_settled(lake):
    lake.load("t", "n\n0\n")
    first = lake.history("t")[0]["id"]
    for step in count(1):
        lake.load("t", "n\n1\n", "--mode", "replace")
        if not lake.killed_at(step, "catalog", "rollback", "t", first, "--operation-id", f"op-{step}"):
            break
        done = outcomes(lake).get(f"op-{step}") == "done"
        assert lake.rows("from t") == [[0 if done else 1]]
        assert_agreement(lake)
    assert step > 3
