"""Earlier versions of a table, and columns that other writers change."""

import pytest
from pyiceberg.types import DoubleType, LongType


@pytest.fixture
def grown(local):
    local.load("t", "n\n1\n")
    local.load("t", "n\n2\n", "--mode", "append")
    local.load("t", "word,n\nx,3\n", "--mode", "replace")
    return local, [snapshot["id"] for snapshot in local.history("t")]


def test_a_query_and_a_view_read_the_snapshot_that_they_name(grown):
    lake, (first, second, _) = grown
    assert lake.rows(f"from t at (version => {second}) except from t at (version => '{first}')") == [[2]]
    assert lake.rows(f"select x.k, t.n from t as x(k) at (version => {first}), t") == [[1, 3]]
    lake.ok("create", "view", "past", "--sql", f"from t at (version => {first})")
    lake.write("model m { from past }")
    lake.answer("run")
    assert lake.rows("from m") == [[1]]


def test_a_moment_names_what_was_current_then(grown):
    lake, (first, *_) = grown
    [name] = lake.pyiceberg().list_tables("main.default")
    second = lake.pyiceberg().load_table(name).history()[1].timestamp_ms
    lake.ok("rollback", "t", first)
    assert lake.rows(f"select sum(n) from t at (timestamp => to_timestamp({second / 1000}))") == [[3]]
    assert lake.rows("from t at (timestamp => now() + interval 1 minute)") == [[1]]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("from t at (version => 7)", "has no snapshot"),
        ("from t at (version => null)", "has no snapshot"),
        ("from t at (timestamp => '2001-01-01')", "has no snapshot"),
        ("from t at (version => (select max(n) from t))", "names no version"),
        ("from v at (version => 7)", "no earlier versions"),
        ("with c as (from t) from c at (version => 7)", "no earlier versions"),
    ],
)
def test_a_version_that_cannot_be_read_is_refused(local, query, words):
    local.table("t")
    local.ok("create", "view", "v", "--sql", "from t")
    done = local.strata("query", query)
    assert done.code != 0 and words in done.err


CHANGES = {
    "added again": [lambda s: s.delete_column("b"), lambda s: s.add_column("b", LongType())],
    "member added again": [lambda s: s.delete_column("p.y"), lambda s: s.add_column(("p", "y"), LongType())],
    "traded names": [
        lambda s, pair=pair: s.rename_column(*pair) for pair in (("a", "spare"), ("b", "a"), ("spare", "b"))
    ],
    "promoted": [lambda s: s.update_column("f", DoubleType())],
}


@pytest.mark.parametrize(("changed", "change"), [*(("t", change) for change in CHANGES), ("m", "added again")])
def test_a_change_of_columns_without_a_snapshot_is_seen(local, changed, change):
    lake = local.with_parameter("names=plain")
    row = "0.1::float as f, {'x': range, 'y': range} as p, range as a, range + 5 as b"
    lake.table("t", f"select range % 2 as k, {row} from range(4)")
    lake.write("model m { from t partition_by [k] }")
    lake.answer("run")
    for step in CHANGES[change]:
        step(lake.pyiceberg().load_table(f"main.default.{changed}").update_schema()).commit()
    assert lake.answer("status")["models"][0]["state"] == "stale"
    lake.answer("run")
    assert lake.rows("from m order by all") == lake.rows("from t order by all")
    assert lake.answer("status")["models"][0]["state"] == "fresh"
