"""Whatever the SQL and the changes, a refresh by key equals a rebuild.

STRATA_KEY_SEQUENCES and STRATA_SEED set the size and the seed of a longer run; add -s to see the counts.
"""

import os
import random
from collections import Counter
from dataclasses import replace

import pytest
from key_sequences import KeySequence
from places import Place

from strata_adapters.analysis import routing
from strata_adapters.changes.row_changes import WEIGHT
from strata_adapters.execution.key_sets import KeyWork
from strata_adapters.execution.materializations import keyed_table

SEQUENCES = int(os.environ.get("STRATA_KEY_SEQUENCES", "15"))
SEED = int(os.environ.get("STRATA_SEED", "1"))

pytestmark = pytest.mark.slow


def test_every_table_equals_a_rebuild(new_place):
    counts, place = Counter(), new_place()
    for number in range(SEQUENCES // 8 + 1 if place.kind == "lake" else SEQUENCES):
        place = new_place() if number % 10 == 9 else place
        try:
            KeySequence(place, random.Random(f"{SEED} {number}"), counts).play()
        except AssertionError as error:
            error.add_note(f"in sequence {number} of seed {SEED}")
            raise
    print(dict(counts))
    assert counts["by key"] > (0 if place.kind == "lake" else SEQUENCES)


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
        for number in range(40):
            place = Place("duckdb", tmp_path_factory.mktemp("place"))
            KeySequence(place, random.Random(number), Counter(), shapes).play()
