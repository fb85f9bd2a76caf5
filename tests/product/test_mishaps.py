"""Whatever befalls a project, a run leaves its plain models equal to their SQL, and its history whole.

STRATA_LIVES and STRATA_SEED set the size and the seed of a longer run; add -s to see the counts.
"""

import os
import random
from collections import Counter

import pytest
from mishaps import Life
from places import Place

from strata_adapters.changes import inventory
from strata_adapters.planning import freezing
from strata_adapters.state.state_tables import StateTables

LIVES = int(os.environ.get("STRATA_LIVES", "2"))
SEED = int(os.environ.get("STRATA_SEED", "1"))
STEPS = 6

pytestmark = pytest.mark.slow


def test_nothing_is_lost_and_nothing_wrong_is_fresh(new_place):
    counts = Counter()
    for number in range(LIVES):
        try:
            Life(new_place(), random.Random(f"{SEED} {number}"), counts).live(STEPS)
        except AssertionError as error:
            error.add_note(f"in life {number} of seed {SEED}")
            raise
    print(dict(counts))
    assert all(counts[each] for each in ("built", "refreshed", "edits", "failures", "kills"))


@pytest.mark.parametrize(
    ("holder", "name", "broken"),
    [
        pytest.param(inventory, "with_views", lambda graph, _: graph, id="views are not seen through"),
        pytest.param(inventory, "_columns_to_hash", lambda *_: (), id="tables are only counted"),
        pytest.param(freezing, "_kept", lambda *_: [], id="partitions thaw"),
        pytest.param(StateTables, "_add", lambda self, rows: self._marks[rows.name], id="deletions are forgotten"),
    ],
)
def test_a_fault_is_caught(monkeypatch, tmp_path_factory, holder, name, broken):
    monkeypatch.setattr(holder, name, broken)
    monkeypatch.setattr(Life, "_kill", Life._run_later)
    with pytest.raises(AssertionError, match="differs"):
        for number in range(20):
            Life(Place("duckdb", tmp_path_factory.mktemp("place")), random.Random(number)).live(STEPS)
