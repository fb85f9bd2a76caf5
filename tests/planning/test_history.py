"""A source that keeps only recent days must not erase what was built from the older ones."""

import pytest

from support import codes

NOW = "2025-04-10T12:00:00Z"
MODEL = "model daily {{ partition_by [ds] {clause} sql {{ select ds, {value} from raw }} }}"


def declare(box, clause="frozen_after 30d", value="n"):
    box.write(MODEL.format(clause=clause, value=value))


@pytest.fixture
def built(box):
    box.sql("create table raw as select date '2025-01-01' + range::int as ds, 1 as n from range(100)")
    declare(box)
    assert box.run(now=NOW)["daily"].rows == 100
    return box


@pytest.mark.parametrize("options", [{}, {"full_refresh": True}])
def test_mass_removal_stops_and_names_both_ways_out(built, options):
    declare(built, clause="")
    built.run()
    built.sql("delete from raw where ds < '2025-03-12'")
    error = built.run(**options)["daily"].error
    assert all(words in error for words in ("70 of the table's 100", "frozen_after", "--allow-removal"))
    assert len(built.rows("daily")) == 100
    assert built.run(allow_removal=True)["daily"].rows == 30


def test_removing_half_or_only_ten_is_allowed(built):
    declare(built, clause="")
    built.run()
    for left in (50, 25, 15, 5):
        built.sql(f"delete from raw where ds >= date '2025-01-01' + {left}")
        assert built.run()["daily"].rows == left


def test_frozen_partitions_outlive_their_source(built):
    built.sql("delete from raw where ds < '2025-03-12'; update raw set n = 2 where ds = '2025-03-12'")
    result = built.run(now=NOW)["daily"]
    assert (result.partitions, result.rows) == ([["2025-03-12"]], 100)
    assert "70 frozen partitions" in result.notes[0]
    assert built.run(now=NOW)["daily"].action == "skipped"
    assert built.project.verify(now=NOW)["daily"].result == "unchecked"
    built.sql("update daily set n = 9 where ds = '2025-04-01'")
    assert built.project.verify(now=NOW)["daily"].partitions == [["2025-04-01"]]


def test_frozen_partitions_outlive_new_sql_and_a_full_refresh(built):
    declare(built, value="n + 1 as n, 'new' as extra")
    assert codes(built.run(now=NOW)["daily"]) == ["definition_changed"]
    summary = "select n, extra, count(*) from daily group by all order by all"
    assert built.sql(summary) == [(1, None, 70), (2, "new", 30)]
    built.run(now=NOW, full_refresh=True)
    assert built.sql(summary) == [(1, None, 70), (2, "new", 30)]
    built.run(now=NOW, full_refresh=True, allow_removal=True)
    assert built.sql(summary) == [(2, "new", 100)]


def test_frozen_values_are_never_narrowed(built):
    declare(built, value="n > 0 as n")
    assert "n was INTEGER and is now BOOLEAN" in built.run(now=NOW)["daily"].error


def purge(box):
    box.sql("delete from raw where ds < '2025-01-06'")


@pytest.mark.parametrize(
    ("clause", "now"),
    [("frozen_after 30d", "2025-01-02"), ("frozen_after 300d", NOW), ("frozen_after 1d", "2025-01-02")],
)
@pytest.mark.parametrize("options", [{}, {"full_refresh": True}])
def test_what_was_frozen_stays_under_another_clock_or_span(built, clause, now, options):
    purge(built)
    declare(built, clause)
    assert [built.run(now=now, **options)["daily"].rows for _ in range(2)] == [100, 100]
    assert built.project.verify(now=now).ok


def test_a_run_with_nothing_to_do_freezes_too(built):
    assert built.run(now="2025-04-20")["daily"].action == "skipped"
    built.sql("delete from raw where ds < '2025-03-20'")
    assert built.run(now=NOW)["daily"].rows == 100


def test_a_backfill_that_may_remove_leaves_the_rest_frozen(built):
    purge(built)
    assert built.run(now=NOW, partitions="ds=2025-01-01", allow_removal=True)["daily"].rows == 99
    assert built.run(now="2025-01-02")["daily"].rows == 99


def test_a_clock_in_the_future_freezes_nothing_for_good(box):
    box.sql("create table raw as select current_date as ds, 1 as n")
    declare(box)
    box.run()
    box.sql("update raw set n = 2")
    assert box.run(now="2999-01-01")["daily"].action == "skipped"
    box.run()
    assert box.sql("select n from daily") == [(2,)]


@pytest.mark.parametrize(
    "model",
    [
        "partition_by [ds] from raw",
        "partition_by [ds] batch_size 7 from raw",
        "from raw",
        "partition_by [ds] merge_strategy: append unique_key [ds] from raw",
        "merge_strategy: upsert unique_key [ds] from raw",
        "partition_by [to_date(ds + 200)] frozen_after 30d from raw",
    ],
)
def test_no_other_definition_discards_frozen_rows_unasked(built, model):
    purge(built)
    built.write(f"model daily {{ {model} }}")
    for options in ({}, {"full_refresh": True}):
        assert "discard 5 rows" in built.run(now=NOW, **options)["daily"].error
    assert len(built.rows("daily")) == 100
    assert built.run(now=NOW, allow_removal=True)["daily"].rows == 95


def test_frozen_after_can_go_while_the_source_has_all_the_frozen_rows(built):
    built.sql("update raw set n = 2 where ds = '2025-04-01'; insert into raw values ('2025-01-01', 3)")
    declare(built, clause="")
    assert built.run(now=NOW)["daily"].rows == 101


@pytest.mark.parametrize("start", ["batches", "backfill"])
def test_a_first_build_that_stops_halfway_still_takes_every_partition(box, start):
    box.sql("create table raw as select date '2025-01-01' + range::int as ds, (range <> 20)::int as n from range(100)")
    declare(box, 'frozen_after 30d check "n > 0"' + " batch_size 9" * (start == "batches"))
    box.run(now=NOW, partitions=["ds=2025-01-01..2025-01-18"] if start == "backfill" else [])
    assert len(box.rows("daily")) == 18
    purge(box)
    box.sql("update raw set n = 1")
    assert box.run(now=NOW)["daily"].rows == 100
    box.sql("delete from raw where ds < '2025-03-01'")
    assert box.run(now=NOW)["daily"].rows == 100


def test_a_rebuild_of_frozen_partitions_that_stops_twice_is_finished(built):
    declare(built, 'frozen_after 30d batch_size 9 check "n > 0"', value="n * 2 as n")
    built.sql("update raw set n = 0 where ds in ('2025-01-20', '2025-02-20')")
    assert not built.run(now=NOW, full_refresh=True, allow_removal=True).ok
    for day in ("2025-01-20", "2025-02-20"):
        built.sql(f"update raw set n = 1 where ds = '{day}'")
        built.run(now=NOW)
    assert built.sql("select n, count(*) from daily group by n") == [(2, 100)]


def test_frozen_after_needs_a_date_key_even_for_a_first_build(box):
    box.write("model m { partition_by [n] frozen_after 3d sql { select 1 as n } }")
    assert "a date or a timestamp" in box.run()["m"].error


def test_a_retyped_key_is_no_mass_removal(built):
    declare(built, clause="")
    built.run()
    built.write("model daily { partition_by [ds] sql { select ds::timestamp as ds, n from raw } }")
    assert built.run()["daily"].rows == 100
