"""A failure at any moment leaves a whole table, and no false belief about it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count

import pytest

from strata_adapters import PartitionKey, Warehouse
from strata_adapters.drivers import is_read
from strata_adapters.errors import ConnectionFailed
from strata_adapters.receipts import Receipt
from strata_adapters.state.interface import KeepsState, Publication, State
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Row
from strata_conformance.behaviours.registry import RAW, behaviour, behaviours, start
from strata_conformance.lab import Lab


def _dying(lab: Lab, short: str, at: int) -> Callable[[Warehouse], None]:
    """Fail from the `at`-th statement that publishes. Only a rollback, and a lease's end, get through."""

    def sabotage(warehouse: Warehouse) -> None:
        execute, seen = warehouse.execute, [0]

        def step(sql: str) -> None:
            text = sql.lower()
            publishes = text.startswith("commit") or lab.name(short) in text
            seen[0] += seen[0] < at and publishes and not is_read(sql) and "leases" not in text
            if seen[0] >= at and "leases" not in text and not text.startswith("rollback"):
                raise ConnectionFailed("the connection was lost on purpose")

        def failing(sql: str) -> list[Row]:
            step(sql)
            return execute(sql)

        warehouse.execute = failing  # type: ignore[method-assign]
        if isinstance(warehouse, KeepsState):
            _before_publish(warehouse, lambda: step("COMMIT"))

    return sabotage


def _before_publish(warehouse: KeepsState, step: Callable[[], None]) -> None:
    """Such a warehouse publishes without a statement."""
    open_state = warehouse.open_state

    def opening() -> State:
        state = open_state()
        publish = state.publish

        def publishing(publication: Publication) -> Receipt:
            step()
            return publish(publication)

        state.publish = publishing  # type: ignore[method-assign]
        return state

    warehouse.open_state = opening  # type: ignore[method-assign]


def _survives(lab: Lab, short: str, at: int, full_refresh: bool = False) -> bool:
    lab.intercept = _dying(lab, short, at)
    try:
        lab.run(short, full_refresh=full_refresh)
    except ConnectionFailed:
        return False
    finally:
        lab.intercept = None
    return True


@behaviours(a_partial_refresh_is_atomic=(False,), a_whole_rebuild_is_atomic=(True,))
def _cut_off(lab: Lab, full_refresh: bool) -> None:
    start(lab)
    old = lab.rows("m")
    for at in count(1):
        lab.update("raw", {"n": 100}, id=1)
        if _survives(lab, "m", at, full_refresh=full_refresh):
            assert at > 1, "no statement was seen to publish"
            return
        assert lab.rows("m") in (old, lab.rebuilt("m")), f"torn at statement {at}"
        # With the source as it was, a receipt that lags behind its table would call the table fresh.
        lab.update("raw", {"n": 1}, id=1)
        lab.refresh()


@behaviour
def a_first_build_that_is_cut_off_is_taken_up_again(lab: Lab) -> None:
    lab.table("raw", RAW, (1, "2025-01-01", "a", 1))
    for at in count(1):
        lab.model(short := f"m{at}", "select * from $raw")
        if _survives(lab, short, at):
            assert at > 1, "no statement was seen to publish"
            return
        lab.run(short)
        assert lab.rows(short) == lab.rebuilt(short)


@behaviour
def rows_and_remembered_deletions_change_together(lab: Lab) -> None:
    columns = "id int64, version int64, gone bool"
    lab.table("raw", columns, (0, 1, False))
    lab.model(
        "m", "select * from $raw", 'merge_strategy: upsert unique_key [id] cdc_column: version cdc_delete: "gone"'
    )
    lab.run()
    for at in count(1):
        # The row tells whether the merge landed, and so whether the deletion beside it counts.
        lab.insert("raw", (at, 1, False), (-at, 5, True))
        survived = _survives(lab, "m", at)
        landed = bool(lab.rows("m") & lab.expected(columns, (at, 1, False)))
        lab.update("raw", {"version": 4, "gone": False}, id=-at)
        lab.run()
        assert bool(lab.rows("m") & lab.expected(columns, (-at, 4, False))) != landed, f"torn at statement {at}"
        if survived:
            return


@behaviour
def failing_sql_keeps_the_table_blocks_descendants_and_leaves_no_staging_table(lab: Lab) -> None:
    made: list[Relation] = []

    def watch(warehouse: Warehouse) -> None:
        create_table = warehouse.create_table

        def noting(relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
            made.append(relation)
            create_table(relation, select, keys)

        warehouse.create_table = noting  # type: ignore[method-assign]

    lab.intercept = watch
    start(lab)
    before = lab.rows("m")
    lab.model("m", "select no_such_column from $raw")
    lab.model("child", "select * from $m")
    lab.model("unsound", "select * from $raw", "primary_key [n, g]")
    report = lab.attempt()
    assert [report[lab.name(short)].action for short in ("m", "child", "unsound")] == ["failed", "blocked", "failed"]
    assert lab.rows("m") == before
    assert made
    assert not lab.warehouse.tables(made)


@behaviour
def two_runs_cannot_work_on_one_model(lab: Lab) -> None:
    lab.model("m", "select 1 as n")
    lab.model("other", "select 2 as n")
    with lab.warehouse.lock([lab.relation("m")]):
        with pytest.raises(ConnectionFailed):
            lab.run("m")
        lab.run("other")
    assert lab.refresh().action == "built"


@behaviour
def models_build_in_parallel(lab: Lab) -> None:
    for number in range(3):
        lab.model(f"side{number}", f"select ds, n + {number} as n from $raw", "partition_by [ds]")
    start(lab)
    lab.insert("raw", (6, "2025-02-01", "a", 6))
    assert lab.refresh(threads=4).partitions == [["2025-02-01"]]
