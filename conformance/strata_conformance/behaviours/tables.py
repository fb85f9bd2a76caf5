"""Contracts, other people's tables, and the commands that only look."""

from __future__ import annotations

from strata_conformance.behaviours.registry import DAILY, RAW, behaviour, start
from strata_conformance.lab import Lab


@behaviour
def a_contract_knows_every_type_and_widens_a_sum(lab: Lab) -> None:
    columns = "i int64, f float64, d decimal, s string, b bool, ds date, ts timestamp, tz timestamptz"
    lab.table(
        "raw", columns, (1, 0.5, "1.25", "é", True, "2025-01-01", "2025-01-01 01:02:03", "2025-01-01 01:02:03+02:00")
    )
    contract = columns.replace(" decimal", " decimal(18,2)").replace(", ", " not null, ")
    promised = ", ".join(pair.replace(" ", ": ", 1) for pair in contract.split(", "))
    lab.model("m", "select sum(i) as i, f, d, s, b, ds, ts, tz from $raw group by f, d, s, b, ds, ts, tz", "", promised)
    assert lab.refresh().action == "built"


@behaviour
def a_broken_contract_leaves_the_old_version(lab: Lab) -> None:
    start(lab)
    before = lab.rows("m")
    lab.model("m", DAILY, "partition_by [ds]", "ds: date not null")
    assert "ds is NULL" in (lab.attempt()[lab.name("m")].error or "")
    assert lab.rows("m") == before


@behaviour
def a_primary_key_holds_across_partitions(lab: Lab) -> None:
    start(lab, "select * from $raw", "partition_by [ds] primary_key [id]")
    lab.insert("raw", (5, "2025-04-01", "a", 1))
    assert "= 5 (2 rows)" in (lab.attempt()[lab.name("m")].error or "")


@behaviour
def a_table_that_strata_did_not_build_is_not_overwritten(lab: Lab) -> None:
    lab.table("m", "mine int64", (1,))
    lab.model("m", "select 2 as other")
    assert "--full-refresh" in (lab.attempt()[lab.name("m")].error or "")
    assert lab.rows("m") == lab.expected("mine int64", (1,))
    assert lab.refresh(full_refresh=True).action == "built"


@behaviour
def an_emptied_or_dropped_table_is_rebuilt(lab: Lab) -> None:
    start(lab)
    lab.warehouse.execute(f"DELETE FROM {lab.quoted('m')} WHERE 1 = 1")
    assert [reason.code for reason in lab.refresh().reasons] == ["target_changed"]
    lab.warehouse.drop_table(lab.relation("m"))
    assert [reason.code for reason in lab.refresh().reasons] == ["never_built"]


@behaviour
def an_update_of_a_models_table_is_undone(lab: Lab) -> None:
    start(lab)
    events = lab.dialect.quote(lab.dialect.fold("events"))
    lab.warehouse.execute(f"UPDATE {lab.quoted('m')} SET {events} = 3 WHERE {events} = 2")
    assert lab.refresh().reasons[0].code == "target_changed"
    assert lab.status().state == "fresh"


@behaviour
def a_model_that_is_read_through_a_view_comes_first(lab: Lab) -> None:
    lab.declare("below", "")
    start(lab)
    lab.view("theirs", over="m")
    lab.model("below", "select * from $theirs")
    lab.run()
    lab.insert("raw", (6, "2025-04-01", "a", 6))
    lab.run(threads=1)
    assert lab.rows("below") == lab.rebuilt("m")


@behaviour
def a_dependent_view_survives_a_rebuild(lab: Lab) -> None:
    start(lab)
    lab.view("theirs", over="m")
    lab.insert("raw", (6, "2025-04-01", "a", 6))
    lab.run(full_refresh=True)
    assert lab.rows("theirs") == lab.rebuilt("m")


@behaviour
def plan_and_status_tell_and_write_nothing(lab: Lab) -> None:
    start(lab)
    before = lab.rows("m")
    lab.insert("raw", (6, "2025-02-01", "a", 6))
    assert lab.project.plan()[lab.name("m")].partitions == [["2025-02-01"]]
    assert [reason.code for reason in lab.status().reasons] == ["input_changed"]
    assert lab.rows("m") == before


@behaviour
def verify_names_an_edited_partition_and_tolerates_float_sums(lab: Lab) -> None:
    start(lab, "select ds, count(*) as events, sum(cast(n as double) / 7) as share from $raw group by ds")
    assert lab.project.verify()[lab.name("m")].result == "equal"
    events = lab.dialect.quote(lab.dialect.fold("events"))
    lab.warehouse.execute(f"UPDATE {lab.quoted('m')} SET {events} = 3 WHERE {events} = 2")
    assert lab.project.verify()[lab.name("m")].partitions == [["2025-01-31"]]


@behaviour
def materialize_makes_and_replaces_a_partitioned_table(lab: Lab) -> None:
    lab.table("raw", RAW, (1, "2025-01-01", "a", 1), (2, None, "b", 2))
    lab.table("m", "old int64", (1,))
    lab.warehouse.materialize(lab.name("m"), f"SELECT * FROM {lab.quoted('raw')}", partition_by=["ds"])
    assert lab.rows("m") == lab.rows("raw")
