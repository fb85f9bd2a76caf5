"""Refresh by key as users meet it: what a run says, what it costs, and what it leaves in the warehouse."""

import time

import pytest

from strata_adapters import ProjectError
from strata_adapters.planning import by_key

ORDERS = """create table orders as select cast(i as int) as id, cast(i % 40 as int) as buyer, cast(i % 7 as int) as v,
date '2025-01-01' + cast(i % 30 as int) as ds, 'n' || i as note from generate_series(0, 299) t(i)"""
PER_BUYER = "select buyer, count(*) as n, max(v) as top, max(note) as note from orders group by buyer"
BELOW = "select buyer, top * 2 as twice, note from m"
MOVE = "update orders set buyer = 8 where id = 7"


def start(place, sql=PER_BUYER, clauses="", more="", partial="always"):
    place.sql(ORDERS)
    place.write(f'partial = "{partial}"\n{place.settings}', "strata.toml")
    place.write(f"model m {{ {clauses} sql {{ {sql} }} }}\nmodel below {{ sql {{ {BELOW} }} }}\n{more}")
    assert place.run().ok


def changed(place, *statements, select=(), **options):
    place.sql(*statements)
    report = place.run(*select, **options)
    assert report.ok, [model.error for model in report.models]
    return report


def copies(place):
    listed = "select table_name from information_schema.tables where table_schema = '_strata'"
    return sorted(name for (name,) in place.sql(listed) if name.startswith(("mirror_", "change_")))


def kinds_of_copies(place):
    return [name.partition("_")[0] for name in copies(place)]


def test_a_run_says_which_keys_it_replaced_and_the_models_below_follow(place):
    start(place)
    place.sql(MOVE)
    assert place.strata("plan", "--json").model("m")["keys"] == {"columns": ["buyer"], "count": None}
    done = place.strata("run", "--json")
    assert [done.model("m")[key] for key in ("action", "partitions")] == ["refreshed", []]
    assert done.model("m")["keys"] == {"columns": ["buyer"], "count": 2}
    place.sql("update orders set v = 9 where id = 3")
    assert "1 key of buyer" in place.strata("run").out
    place.assert_equals("m", PER_BUYER), place.assert_equals("below", BELOW)
    assert {model.state for model in place.project.status().models} == {"fresh"}


def test_a_change_that_makes_no_difference_stops_there(duck):
    start(duck)
    report = changed(duck, "update orders set v = 1 where id = 0")
    assert (report["m"].action, report["m"].keys, report["below"].keys) == ("verified", None, None)


def test_a_model_that_was_left_out_catches_up(duck):
    start(duck)
    for number in range(3):
        changed(duck, f"update orders set v = 10 where id = {number}", select=["m"])
    assert kinds_of_copies(duck) == ["change"] * 3 + ["mirror"]
    assert duck.run()["below"].keys.count >= 3
    duck.assert_equals("below", BELOW)
    assert kinds_of_copies(duck) == ["mirror"]


def test_after_seven_days_no_copy_waits_any_longer(duck, monkeypatch):
    start(duck, more="model other { sql { select 1 as one } }")
    changed(duck, "delete from orders where buyer = 3", select=["m"])
    later = time.time() + 8 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    duck.run("other")
    assert copies(duck) == []
    assert duck.run()["below"].action == "built"
    duck.assert_equals("below", BELOW)


@pytest.mark.parametrize(
    "undo",
    [
        lambda place: place.run(partial="never"),
        lambda place: (place.write("model other { sql { select 1 as one } }"), place.run()),
    ],
    ids=["turned off", "no longer read"],
)
def test_a_mirror_that_nothing_uses_is_dropped(duck, undo):
    start(duck)
    assert kinds_of_copies(duck) == ["mirror"]
    undo(duck)
    assert copies(duck) == []


def test_a_source_can_forbid_its_mirror(duck):
    start(duck, more='source orders { table: "main.orders"  mirror: false }')
    result = changed(duck, MOVE)["m"]
    assert result.action == "built" and "mirror: false" in result.notes[0]
    assert copies(duck) == []


def test_a_mirror_has_only_the_columns_that_are_read(duck):
    start(duck)
    columns = [name for name, *_ in duck.sql(f"describe _strata.{copies(duck)[0]}")]
    assert columns == ["buyer", "note", "v", "strata_block"]


@pytest.mark.parametrize("damage", ["drop table _strata.{}", "delete from _strata.{} where buyer = 9"])
def test_a_damaged_mirror_costs_only_time(duck, damage):
    start(duck)
    changed(duck, damage.format(copies(duck)[0]), MOVE)
    duck.assert_equals("m", PER_BUYER)
    changed(duck, "update orders set v = 20 where id = 9")
    assert changed(duck, "update orders set v = 21 where id = 9")["m"].keys.count == 1
    duck.assert_equals("m", PER_BUYER), duck.assert_equals("below", BELOW)
    assert {model.state for model in duck.project.status().models} == {"fresh"}


def test_rows_purged_from_every_copy_by_hand_still_leave_the_models(duck):
    start(duck)
    changed(duck, "delete from orders where buyer = 3", select=["m"])
    purged = [f"delete from _strata.{name} where buyer in (3, 4)" for name in copies(duck)]
    changed(duck, *purged, "delete from orders where buyer = 4")
    duck.assert_equals("m", PER_BUYER), duck.assert_equals("below", BELOW)
    assert duck.sql("select count(*) from below") == [(38,)]


def test_values_that_sql_finds_equal_are_changes_too(duck):
    duck.sql("create table t (id int, name text collate nocase); insert into t values (1, 'ann')")
    duck.write("model m { from t }")
    duck.run(partial="always")
    assert changed(duck, "update t set name = 'Ann'", partial="always")["m"].keys.count == 1
    assert duck.rows("m") == [("1", "Ann")]


def test_added_files_need_no_mirror(duck, monkeypatch):
    monkeypatch.setattr(by_key, "COSTLY_ROWS", 0), monkeypatch.setattr(by_key, "COSTLY_SECONDS", 0)
    duck.parquet("e/1.parquet", "select i % 100 as id, i as v from range(300) t(i)")
    duck.write('source e { path: "e/*.parquet" }\nmodel m { sql { select id, max(v) as v from e group by id } }')
    duck.run()
    duck.parquet("e/2.parquet", "select 7::bigint as id, 999::bigint as v")
    assert duck.run()["m"].keys.count == 1
    assert copies(duck) == [] and duck.sql("select v from m where id = 7") == [(999,)]


def test_by_default_a_cheap_model_is_built_whole_and_nothing_is_copied(duck):
    start(duck, partial="auto")
    for number in range(2):
        assert changed(duck, f"update orders set v = 10 where id = {number}")["m"].action == "built"
    assert copies(duck) == []


def test_by_default_a_costly_model_goes_by_key_once_its_source_has_changed(duck, monkeypatch):
    monkeypatch.setattr(by_key, "COSTLY_ROWS", 0), monkeypatch.setattr(by_key, "COSTLY_SECONDS", 0)
    start(duck, partial="auto")
    assert copies(duck) == []
    assert changed(duck, "update orders set v = 10 where id = 1")["m"].action == "built"
    assert changed(duck, MOVE)["m"].keys.count == 2
    result = changed(duck, "update orders set v = v + 1")["m"]
    assert result.action == "built" and "much of" in result.notes[0]
    duck.assert_equals("m", PER_BUYER), duck.assert_equals("below", BELOW)


def test_a_quick_model_follows_one_that_goes_by_key(duck, monkeypatch):
    monkeypatch.setattr(by_key, "COSTLY_ROWS", 0), monkeypatch.setattr(by_key, "COSTLY_SECONDS", 60)
    start(duck, partial="auto")
    changed(duck, "update orders set v = 10 where id = 1", select=["m"], partial="always")
    assert duck.run("below")["below"].action == "built"
    changed(duck, "update orders set v = 11 where id = 1", select=["m"], partial="always")
    assert duck.run("below")["below"].action == "refreshed"
    duck.assert_equals("below", BELOW)


def test_copies_that_do_not_pay_are_given_up_for_a_while(duck, monkeypatch):
    monkeypatch.setattr(by_key, "COSTLY_ROWS", 0), monkeypatch.setattr(by_key, "COSTLY_SECONDS", 0)
    start(duck, partial="auto")
    mirrored = []
    for _ in range(11):
        assert changed(duck, "update orders set v = v + 1")["m"].action == "built"
        mirrored.append("mirror" in kinds_of_copies(duck))
    assert mirrored == [True] * 3 + [False] * 7 + [True]


def test_a_partitioned_model_goes_by_key_only_where_many_partitions_are_reached(duck):
    sql = "select buyer, ds, max(v) as top, max(note) as note from orders group by buyer, ds"
    start(duck, sql, "partition_by [ds]")
    few = changed(duck, "update orders set v = 10 where id = 29")["m"]
    assert (few.keys, few.partitions) == (None, [["2025-01-30"]])
    many = changed(duck, "update orders set v = 11 where id < 20")["m"]
    assert (many.keys.count, len(many.partitions)) == (20, 20)
    duck.assert_equals("m", sql), duck.assert_equals("below", BELOW)


def test_a_joined_input_of_a_partitioned_model_is_not_scanned_by_join_key_again(place, monkeypatch):
    monkeypatch.setattr(by_key, "COSTLY_ROWS", 0), monkeypatch.setattr(by_key, "COSTLY_SECONDS", 0)
    sql = "select o.id, o.buyer, o.ds, i.w as top, o.note from orders o join items i on i.id = o.id"
    place.sql("create table items as select cast(i as int) as id, 0 as w from generate_series(0, 299) t(i)")
    start(place, sql, "partition_by [ds]", partial="auto")
    changed(place, "update items set w = 1 where id < 12")
    if place.kind != "lake":
        monkeypatch.delattr("strata_adapters.changes.inputs.scan_buckets")
    assert changed(place, "update items set w = 2 where id < 12")["m"].keys.count == 12
    monkeypatch.undo()
    assert changed(place, "update items set w = 3 where id = 1")["m"].partitions == [["2025-01-02"]]
    place.assert_equals("m", sql)
    assert place.run()["m"].action == "skipped"


def test_frozen_rows_stay_out_of_a_refresh_by_key(duck):
    sql = "select buyer, ds, max(v) over (partition by buyer) as top, note from orders"
    duck.sql(ORDERS), duck.write(f"model m {{ partition_by [ds] frozen_after 10d sql {{ {sql} }} }}")
    options = {"now": "2025-01-31", "partial": "always", "strict": True}
    duck.run(**options)
    frozen = duck.select("select * from m where ds < '2025-01-21'")
    result = changed(duck, "update orders set v = 10 where id = 5", **options)["m"]
    assert (result.keys.count, result.partitions) == (1, [["2025-01-26"]])
    assert duck.select("select * from m where ds < '2025-01-21'") == frozen
    assert duck.project.verify(now="2025-01-31")["m"].result == "unchecked"
    assert duck.run(**options)["m"].action == "skipped"


def test_uniqueness_is_checked_over_kept_and_new_rows(duck):
    start(
        duck,
        "select buyer, id, rank() over (partition by buyer order by id) as top, note from orders",
        "primary_key [id]",
    )
    before = duck.rows("m")
    duck.sql("update orders set id = 1 where id = 2")
    assert "primary_key has duplicates" in duck.run()["m"].error and duck.rows("m") == before


@pytest.mark.parametrize("layout", ["", "partition_by [ds]"])
@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("unique [ds, note]", "update orders set note = 'n31' where id = 1"),
        ("buyer references m.id", "delete from orders where id = 39"),
        ("sql { select 1 as one from this having count(*) < 300 }", "delete from orders where id = 39"),
    ],
)
def test_a_check_sees_kept_and_new_rows_together(duck, layout, check, change):
    start(duck, "select id, buyer, ds, v as top, note from orders", f"{layout} check {check}")
    before = duck.rows("m")
    duck.sql(change, "update orders set v = 9 where id between 100 and 120")
    assert [result.rows > 0 for result in duck.run()["m"].checks] == [True] and duck.rows("m") == before


def test_most_partitions_are_not_removed_by_key(duck):
    start(duck, "select buyer, ds, max(v) over (partition by buyer) as top, note from orders", "partition_by [ds]")
    duck.sql("delete from orders where ds > '2025-01-05'")
    assert "would remove 25" in duck.run()["m"].error


@pytest.mark.parametrize(
    ("change", "action"),
    [
        ("update orders set v = v + 5 where id < 3", "refreshed"),
        ("delete from orders where id > 0", "built"),
        ("update orders set v = null", "built"),
    ],
)
def test_a_total_is_kept_from_the_change_unless_it_could_be_null(duck, change, action):
    sql = "select count(*) as n, count(v) as known, sum(v) as total from orders"
    duck.sql(ORDERS), duck.write(f"model m {{ sql {{ {sql} }} }}")
    duck.run(partial="always")
    assert changed(duck, change, partial="always")["m"].action == action
    duck.assert_equals("m", sql)


MEANS = """select o.buyer % 2 as side, avg(o.v) as mean, round(avg(o.v * r.rate), 3) "Worth",
sum(o.v) filter (where o.v > 5) / count(*) as share, -- a comment, with a comma
coalesce(sum(o.v), -1) total from orders o join rates r on r.id = o.buyer group by 1 order by total"""


def start_means(place):
    place.sql(
        ORDERS,
        "create table rates as select i::int as id, (i % 3)::int as rate from generate_series(0, 39) t(i)",
    )
    place.write(f'partial = "always"\n{place.settings}', "strata.toml")
    place.write(f"model m {{ sql {{ {MEANS} }} }}")
    assert place.run().ok


def test_averages_and_ratios_follow_changes_on_both_sides_of_a_join(place):
    start_means(place)
    for statements in (
        ["update orders set v = 9 where id = 7"],
        ["update orders set buyer = 3 where id < 5", "update rates set rate = 8 where id in (3, 4)"],
        ["delete from orders where id = 9", "delete from rates where id = 9"],
        ["update orders set v = null where buyer % 2 = 0"],
        ["delete from rates where id % 2 = 1"],
    ):
        result = changed(place, *statements)["m"]
        assert result.keys is not None, result.notes
        place.assert_equals("m", MEANS)


def test_hidden_sums_follow_a_change_that_the_table_does_not_show(duck):
    sql = "select floor(avg(v)) as mean from orders"
    duck.sql(ORDERS), duck.write(f"model m {{ sql {{ {sql} }} }}")
    duck.run(partial="always")
    actions = [
        changed(duck, f"update orders set v = v - 100 where id = {n}", partial="always")["m"].action for n in range(4)
    ]
    assert actions == ["verified", "verified", "refreshed", "verified"]
    duck.assert_equals("m", sql)
    hidden = "select count(*) from information_schema.tables where table_name like 'sums%'"
    assert duck.sql(hidden) == [(1,)]
    changed(duck, "delete from orders where id = 9", partial="never")
    assert duck.sql(hidden) == [(0,)]


def test_an_average_of_decimals_keeps_its_last_digit(place):
    sql = "select avg(v) from t"
    place.sql("create table t as select i as id, (i / 7.0)::decimal(9, 2) as v from generate_series(1, 900) r(i)")
    place.write(f"model m {{ sql {{ {sql} }} }}")
    place.run(partial="always")
    for number in range(3):
        result = changed(place, f"update t set v = v + 0.07 where id % 7 = {number}", partial="always")["m"]
        assert result.action == ("refreshed" if place.kind == "postgres" else "built")
        place.assert_equals("m", sql)


@pytest.mark.parametrize("layout", ["", "partition_by [ds]"])
def test_a_merge_reads_only_the_keys_that_changed(place, layout):
    clauses = f"merge_strategy: upsert unique_key [id] cdc_column: v cdc_delete: \"note = 'gone'\" {layout}"
    start(place, "select id, buyer, v, v as top, note, ds from orders", clauses)
    result = changed(
        place,
        "insert into orders select id, 99, v + 1, ds + 1, note from orders where id = 1",
        "insert into orders select id, 99, v - 1, ds, note from orders where id = 2",
        "insert into orders select id, 99, v + 1, ds, 'gone' from orders where id = 3",
        "delete from orders where id = 4",
    )
    assert (result["m"].keys.count, result["m"].notes, result["below"].keys is None) == (2, (), False)
    assert place.select("select id, buyer from m where id between 1 and 4") == [(1, 99), (2, 2), (4, 4)]
    assert changed(place, "delete from orders where note = 'gone'")["m"].action == "verified"
    place.assert_equals("below", BELOW)


def test_a_merge_writes_only_its_keys(postgres):
    postgres.sql(ORDERS), postgres.write("model m { from orders merge_strategy: upsert unique_key [id] }")
    assert postgres.run().ok
    assert changed(postgres, MOVE)["m"].keys.count == 1
    assert postgres.sql("select id from m where age(xmin) = (select min(age(xmin)) from m)") == [(7,)]
    assert postgres.run()["m"].action == "skipped"


def test_copies_are_private_and_none_is_made_under_a_policy(postgres):
    postgres.sql("alter default privileges grant select on tables to public")
    start(postgres)
    changed(postgres, "update orders set v = 10 where id = 1", select=["m"])
    granted = """select table_name from information_schema.table_privileges
    where grantee = 'PUBLIC' and table_schema = '_strata'"""
    assert kinds_of_copies(postgres) == ["change", "mirror"] and postgres.sql(granted) == [("receipts",)]
    result = changed(postgres, "alter table orders enable row level security", MOVE)["m"]
    assert result.action == "built" and "policy" in result.notes[0]
    assert copies(postgres) == []


def test_a_query_that_leans_on_a_primary_key_still_builds(postgres):
    sql = "select o.id as buyer, o.v as top, o.note from orders o group by o.id"
    postgres.sql(ORDERS, "alter table orders add primary key (id)")
    postgres.write(f"model m {{ sql {{ {sql} }} }}")
    postgres.run(partial="always")
    changed(postgres, "update orders set v = 10 where id = 1", partial="always")
    postgres.assert_equals("m", sql)


def test_never_builds_a_partitioned_model_whole(duck):
    start(duck, "select buyer, ds, v as top, note from orders", "partition_by [ds]", partial="never")
    assert changed(duck, MOVE)["m"].action == "built"
    with pytest.raises(ProjectError, match="--strict"):
        duck.run(strict=True)
    with pytest.raises(ProjectError, match="auto, always, never"):
        duck.run(partial="sometimes")
