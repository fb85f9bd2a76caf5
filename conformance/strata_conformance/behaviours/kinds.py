"""Views, history by version, and tables that evolve."""

from __future__ import annotations

from strata_conformance.behaviours.registry import DAILY, RAW, behaviour, start
from strata_conformance.lab import Lab


@behaviour
def a_view_passes_changes_on_and_follows_its_table(lab: Lab) -> None:
    start(lab, "select * from $raw", "")
    lab.model("seen", "select * from $m", "materialized: view")
    lab.model("below", DAILY.replace("$raw", "$seen"), "partition_by [ds]")
    assert lab.refresh("seen").action == "built"
    lab.update("raw", {"n": 30}, id=3)
    assert lab.refresh("below").partitions == [["2025-02-01"]]
    lab.model("m", "select ds, id as n from $raw")
    assert lab.refresh("seen").action == "built"
    assert lab.refresh("seen").action == "skipped"


@behaviour
def scd2_closes_and_opens_versions_by_the_clock(lab: Lab) -> None:
    lab.table("raw", "id int64, g string", (1, "a"), (2, None))
    lab.model("m", "select id, g from $raw", "merge_strategy: scd2 unique_key [id]")
    first, second = "2025-03-01 00:00:00+00:00", "2025-03-02 00:00:00+00:00"
    lab.run(now=first)
    lab.table("raw", "id int64, g string", (2, "b"))
    lab.run(now=second)
    versions = ((1, "a", first, second), (2, None, first, second), (2, "b", second, None))
    assert lab.rows("m") == lab.expected("id int64, g string, a timestamptz, b timestamptz", *versions)


@behaviour
def scd2_puts_a_late_version_in_its_place(lab: Lab) -> None:
    lab.table("raw", RAW, (1, "2025-01-01", "a", 0), (1, "2025-01-05", "a", 0))
    lab.model("m", "select id, ds, g from $raw", "merge_strategy: scd2 unique_key [id] cdc_column: ds track [g]")
    lab.run()
    lab.table("raw", RAW, (1, "2025-01-03", "b", 0))
    lab.run()
    days = ("2025-01-01", "2025-01-03", "2025-01-05", None)
    versions = ((1, days[at], g, days[at], days[at + 1]) for at, g in enumerate("aba"))
    assert lab.rows("m") == lab.expected("id int64, ds date, g string, a date, b date", *versions)


@behaviour
def a_merged_table_gets_new_columns_and_wider_types(lab: Lab) -> None:
    lab.table("raw", "id int64, n int64, g string", (1, 1, "a"))
    lab.model("m", "select * from $raw", "merge_strategy: upsert unique_key [id]")
    lab.run()
    lab.table("raw", "ds date, n float64, id int64", ("2025-01-01", 2.5, 2))
    lab.run()
    lab.table("raw", "id int64, n int64", (1, 3))
    lab.run()
    rows = ((1, 3, "a", None), (2, 2.5, None, "2025-01-01"))
    assert lab.rows("m") == lab.expected("id int64, n float64, g string, ds date", *rows)


@behaviour
def a_renamed_model_keeps_its_merged_rows(lab: Lab) -> None:
    merging = "merge_strategy: upsert unique_key [id]"
    start(lab, "select id from $raw", merging)
    before = lab.rows("m")
    lab.table("raw", RAW, (6, None, None, 6))
    lab.declare("m", "")
    lab.model("new", "select id from $raw", f"{merging} renamed_from: $m")
    lab.run()
    assert lab.rows("new") == before + lab.expected("id int64", (6,))


_PASSES_ON = """
def model(inputs):
    [rows] = inputs.values()
    return rows.append_column("given", [[rows.num_rows] * rows.num_rows])
"""


@behaviour
def a_python_model_gets_and_gives_exact_values_of_changed_partitions(lab: Lab) -> None:
    columns = "id int64, ds date, g string, d decimal, f float64, b bool, t timestamp, z timestamptz"
    first = (2**53 + 1, "2025-01-01", "it's é", "-0.05", 0.1, "true", "2025-01-01 01:02:03.000004")
    rows = [(*first, "2025-01-01 23:00:00+00:00"), (2, "2025-01-02", "", *[None] * 5), (3, *[None] * 7)]
    lab.table("raw", columns, *rows)
    (lab.folder / "m.py").write_text(_PASSES_ON)
    lab.declare("m", 'model $m { python: "m.py" inputs [$raw] partition_by [ds] independent_partitions: true }')
    if lab.warehouse.how_to_load:
        assert "cannot be loaded" in (lab.attempt()[lab.name("m")].error or "")
        return
    lab.run()
    assert lab.rows("m") == lab.expected(f"{columns}, given int64", *((*row, 3) for row in rows))
    lab.update("raw", {"id": 4}, id=2)
    assert lab.refresh().partitions == [["2025-01-02"]]
    assert lab.rows("m") == lab.expected(f"{columns}, given int64", (*rows[0], 3), (4, *rows[1][1:], 1), (*rows[2], 3))
    assert lab.refresh().action == "skipped"
