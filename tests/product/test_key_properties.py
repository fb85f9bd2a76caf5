"""Whatever the SQL and the changes, a refresh by key equals a rebuild.

For a longer run, set STRATA_KEY_SEQUENCES, and STRATA_KEY_FIRST or STRATA_SEED for other sequences. Pick the warehouse
with -k "rebuild and duckdb", add -s to see the counts, and give --basetemp a folder in memory.
"""

import os
import random
import shutil
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from key_sequences import KeySequence
from places import Place

from strata_adapters import connect
from strata_adapters.analysis import routing
from strata_adapters.changes.row_changes import WEIGHT
from strata_adapters.execution.key_sets import KeyWork
from strata_adapters.execution.materializations import keyed_table

SEQUENCES = int(os.environ.get("STRATA_KEY_SEQUENCES", "0"))
FIRST = int(os.environ.get("STRATA_KEY_FIRST", "0"))
SEED = int(os.environ.get("STRATA_SEED", "1"))
KILLED_ONE_IN = 100

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("functions_surveyed_once")]


def test_every_table_equals_a_rebuild(new_place):
    counts, place, wrong = Counter(), new_place(), []
    holder = connect(place.url)
    count = SEQUENCES or (4 if place.kind == "lake" else 30)
    # Off the main thread, DuckDB's statements need no thread each.
    with ThreadPoolExecutor(1) as aside:
        for number in range(FIRST, FIRST + count):
            pick, is_killed = random.Random(f"{SEED} {number}"), (number + 1) % KILLED_ONE_IN == 0
            # While it is held open, DuckDB is not closed and checkpointed after each sequence.
            if is_killed:
                holder.close()
            elif place.kind == "duckdb":
                holder.execute("select 1")
            if error := aside.submit(KeySequence(place, pick, counts, is_killed=is_killed).play).exception():
                print(f"sequence {number} of seed {SEED}:", *traceback.format_exception(error), flush=True)
                wrong.append(number)
            counts["sequences"] += 1
            if counts["sequences"] % 500 == 0:
                print(dict(counts), "wrong:", wrong, flush=True)
            if error or place.kind == "lake":
                holder.close()
                shutil.rmtree(place.folder)
                place = new_place()
                holder = connect(place.url)
    holder.close()
    print(dict(counts), "wrong:", wrong)
    assert not wrong
    assert counts["by key"] >= count


def test_a_run_killed_in_a_refresh_by_key_leaves_nothing_wrong(place):
    counts = Counter()
    KeySequence(place, random.Random(SEED), counts, ["group", "left"], is_killed=True).play()
    assert counts["SIGKILLs"]


def without_old_images(monkeypatch):
    real = keyed_table.keys_reached

    def broken(work, grain, types, tables, changes):
        new = {name: replace(c, table=f"(SELECT * FROM {c.table} WHERE {WEIGHT} = 1)") for name, c in changes.items()}
        return real(work, grain, types, tables, new)

    monkeypatch.setattr(keyed_table, "keys_reached", broken)


def with_a_hop_left_out(monkeypatch):
    monkeypatch.setattr(routing, "_shortened", lambda hop: replace(hop, via=hop.via[0].route.via))


def without_null_keys(monkeypatch):
    real = KeyWork.key_set
    monkeypatch.setattr(KeyWork, "key_set", lambda *a: replace(keys := real(*a), has_nulls=[False] * len(keys.types)))


def with_padding_ignored(monkeypatch):
    monkeypatch.setattr(routing, "survives_padding", lambda *_, **__: True)


@pytest.mark.parametrize(
    ("fault", "shapes"),
    [
        (without_old_images, ["group", "left"]),
        (with_a_hop_left_out, ["scalar", "two hops"]),
        (without_null_keys, ["group", "window"]),
        (with_padding_ignored, ["a default after padding"]),
    ],
)
def test_a_fault_is_caught(monkeypatch, tmp_path_factory, fault, shapes):
    fault(monkeypatch)
    with pytest.raises(AssertionError, match="differs from a rebuild"):
        for number in range(100):
            place = Place("duckdb", tmp_path_factory.mktemp("place"))
            KeySequence(place, random.Random(number), Counter(), shapes).play()
