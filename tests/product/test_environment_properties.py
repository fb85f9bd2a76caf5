"""However edits, runs, promotions and kills interleave, a fresh table equals its SQL, and production is left alone.

For a longer run, set STRATA_ENVIRONMENT_SEQUENCES, and STRATA_SEED for other sequences. Add -s to see the counts.
"""

import os
import random
from collections import Counter

import pytest
from environment_sequences import EnvironmentSequence
from places import Place

from strata_adapters.environments import pipeline
from strata_adapters.planning.facts import TableFacts

SEQUENCES = int(os.environ.get("STRATA_ENVIRONMENT_SEQUENCES", "0"))
SEED = int(os.environ.get("STRATA_SEED", "1"))

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("functions_surveyed_once")]


def play(new_place, count):
    counts = Counter()
    for number in range(count):
        place = new_place()
        if not SEQUENCES and place.kind != "duckdb" and number:
            break
        print(f"sequence {number} of seed {SEED}")
        EnvironmentSequence(place, random.Random(f"{SEED} {number}"), counts).play()
    print(dict(counts))
    return counts


def test_every_fresh_table_equals_its_sql(new_place):
    counts = play(new_place, SEQUENCES or 2)
    assert counts["reused"] and counts["built"] and counts["checked"]


@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [(pipeline, "is_reusable", lambda *_: True), (TableFacts, "has_rows_of", lambda own, other: bool(other.intact))],
)
def test_a_deliberate_fault_is_found(tmp_path_factory, monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError):
        play(lambda: Place("duckdb", tmp_path_factory.mktemp("place")), 20)
