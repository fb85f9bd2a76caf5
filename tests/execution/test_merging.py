"""`append` and `upsert`."""

import pytest

CDC = "merge_strategy: upsert unique_key [id] cdc_column: version cdc_delete: \"op = 'D'\""


@pytest.fixture
def merge(box):
    """Replace the source's rows (id, day of January, version, op), and run."""

    def run(clauses, *rows, **options):
        box.write(f"model m {{ from raw {clauses} }}")
        box.sql("create or replace table raw (id int, ds date, version int, op varchar)")
        for key, day, version, op in rows:
            values = [key, day and f"'2025-01-{day:02}'", version, f"'{op}'"]
            box.sql(f"insert into raw values ({', '.join('null' if v is None else str(v) for v in values)})")
        return box.project.run(**options)["m"]

    return run


def held(box):
    return box.sql("select id, day(ds), version, op from m order by all")


@pytest.mark.parametrize("layout", ["", "partition_by [ds]"])
def test_upsert_keeps_history_takes_the_latest_and_deletes(box, merge, layout):
    clauses = f"{CDC} {layout}"
    merge(clauses, (1, 1, 1, "I"), (1, 1, 2, "U"), (2, 1, 1, "I"), (3, 2, 1, "I"), (4, 2, 1, "I"), (4, 2, 2, "D"))
    assert held(box) == [(1, 1, 2, "U"), (2, 1, 1, "I"), (3, 2, 1, "I")]
    assert merge(clauses, (1, 1, 1, "old"), (2, 1, 5, "D"), (5, None, 1, "I")).action == "refreshed"
    assert held(box) == [(1, 1, 2, "U"), (3, 2, 1, "I"), (5, None, 1, "I")]


def test_an_older_version_that_arrives_after_a_delete_does_not_bring_the_row_back(box, merge):
    merge(CDC, (1, 1, 1, "I"), (2, 1, 5, "D"))
    merge(CDC, (1, 1, 5, "D"), (3, 1, 5, "D"))
    merge(CDC, (1, 1, 4, "U"), (2, 1, 4, "U"), (3, 1, 4, "U"))
    assert held(box) == []
    merge(CDC, (1, 1, 6, "I"))
    assert held(box) == [(1, 1, 6, "I")]


def test_an_upsert_that_moves_a_row_changes_both_partitions_here_and_downstream(box, merge):
    box.write("model days { partition_by [ds] sql { select ds, count(*) as n from m group by ds } }", "days.strata")
    clauses = "partition_by [ds] merge_strategy: upsert unique_key [id]"
    merge(clauses, (1, 1, 1, "I"), (2, 3, 1, "I"))
    assert merge(clauses, (1, 2, 1, "I"), (2, 3, 1, "I"), select="m").partitions == [["2025-01-01"], ["2025-01-02"]]
    assert box.run()["days"].partitions == [["2025-01-01"], ["2025-01-02"]]
    assert {model.name: model.result for model in box.project.verify().models} == {"m": "unchecked", "days": "equal"}


@pytest.mark.parametrize(
    "clauses",
    [
        CDC,
        "merge_strategy: upsert unique_key [id]",
        "merge_strategy: append unique_key [id]",
        "merge_strategy: append watermark: ds",
    ],
)
def test_running_twice_changes_nothing_and_expiry_only_merges(box, merge, clauses):
    merge(clauses, (1, 1, 1, "I"))
    merge(clauses, (2, 2, None, "I"))
    assert box.run()["m"].action == "skipped"
    assert box.run(freshness="0h")["m"].action == "verified"
    assert held(box) == [(1, 1, 1, "I"), (2, 2, None, "I")]


def test_append_by_key_never_updates(box, merge):
    merge("merge_strategy: append unique_key [id]", (1, 1, 1, "I"))
    merge("merge_strategy: append unique_key [id]", (1, 1, 2, "U"), (2, 1, 1, "I"))
    assert held(box) == [(1, 1, 1, "I"), (2, 1, 1, "I")]


def test_append_by_watermark_takes_ties_and_copies_and_reports_what_is_too_late(box, merge):
    clauses = "partition_by [ds] merge_strategy: append watermark: ds allowed_lateness: 3d"
    first = (1, 10, 1, "I")
    merge(clauses, first)
    result = merge(clauses, first, first, (2, 7, 1, "I"), (3, 6, 1, "I"), (4, None, 1, "I"))
    assert held(box) == [first, first, (2, 7, 1, "I"), (4, None, 1, "I")]
    assert result.late_rows == 1
    assert "1 late row" in box.strata("run").out
    assert "1 late row" in box.strata("status").out
    backfill = box.run(partitions="ds=2025-01-06")["m"]
    assert (backfill.partitions, backfill.late_rows, backfill.rows) == ([["2025-01-06"]], 0, 5)


@pytest.mark.parametrize(
    ("clauses", "rows", "words"),
    [
        ("merge_strategy: upsert unique_key [id]", [(7, 1, 1, "I"), (7, 2, 1, "I")], "id = 7 (2 rows)"),
        ("merge_strategy: append unique_key [id, op]", [(7, 1, 1, "I"), (7, 1, 1, "I")], "id = 7, op = I (2 rows)"),
        (CDC, [(7, 1, 1, "I"), (7, 2, 1, "I")], "tie on cdc_column"),
        (CDC, [(None, 1, 1, "I")], "id is NULL in 1 of the rows"),
    ],
)
def test_keys_that_no_rule_settles_fail_and_are_named(box, merge, clauses, rows, words):
    merge(clauses, (1, 1, 1, "I"))
    assert words in merge(clauses, *rows).error
    assert held(box) == [(1, 1, 1, "I")]


def test_a_change_delivered_twice_is_no_tie(box, merge):
    assert merge(CDC, (1, 1, 1, "I"), (1, 1, 1, "I")).rows == 1


@pytest.mark.parametrize("redefined", [f"{CDC} partition_by [ds]", ""])
def test_only_a_full_refresh_discards_merged_rows(box, merge, redefined):
    merge(CDC, (1, 1, 1, "I"))
    assert "--full-refresh" in merge(redefined, (2, 1, 1, "I")).error
    assert held(box) == [(1, 1, 1, "I")]
    merge(redefined, (2, 1, 1, "I"), full_refresh=True)
    assert held(box) == [(2, 1, 1, "I")]


def test_a_new_source_column_does_not_discard_merged_rows(box, merge):
    merge(CDC, (1, 1, 1, "I"))
    merge(CDC, (2, 1, 1, "I"))
    box.sql("alter table raw add column extra int default 7")
    assert box.run().ok
    assert box.sql("select id, extra from m order by id") == [(1, None), (2, 7)]


def test_rows_deleted_by_someone_else_are_merged_again_and_the_rest_is_kept(box, merge):
    merge(CDC, (1, 1, 1, "I"))
    merge(CDC, (2, 1, 1, "I"))
    box.sql("delete from m where id = 2")
    box.run()
    assert held(box) == [(1, 1, 1, "I"), (2, 1, 1, "I")]
    assert box.run()["m"].action == "skipped"
