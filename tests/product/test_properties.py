"""After any sequence of changes and runs, every table equals a rebuild.

STRATA_SEQUENCES and STRATA_SEED set the size and the seed of a longer run; add -s to see the counts.
"""

import os
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from sequences import Player, stories

from strata_adapters.analysis import bands, joins, relations, tracing, windows
from strata_adapters.analysis.edges import Reach
from strata_adapters.changes import spreading

SEQUENCES = int(os.environ.get("STRATA_SEQUENCES", "150"))
SEQUENCES_TO_CATCH_A_FAULT = 300
SEED = int(os.environ.get("STRATA_SEED", "1"))

pytestmark = pytest.mark.slow


def play(sequences, shapes=""):
    player = Player()

    @seed(SEED)
    @settings(
        max_examples=sequences,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(stories(shapes))
    def every_table_equals_a_rebuild(story):
        player.play(story)

    try:
        every_table_equals_a_rebuild()
    finally:
        player.close()
    return player.counts


def test_partial_equals_full():
    counts = play(SEQUENCES)
    print(dict(counts))
    assert counts["sequences"] >= SEQUENCES
    assert counts["refreshed"] > (counts["refreshed"] + counts["built"]) / 4, "too few refreshes were partial"
    assert counts["fell back"] == 0


def a_day_short(real):
    def shortened(*arguments, **options):
        reach = real(*arguments, **options)
        return replace(reach, low=reach.low + 1) if reach.low < reach.high else reach

    return shortened


def one_key_overlooked(real):
    return lambda *records: (real(*records)[0], real(*records)[1][1:])


def taken_for_inner(real):
    return lambda key, number, side, *rest: real(key, number, "", *rest)


@pytest.mark.parametrize(
    ("module", "name", "broken", "shapes"),
    [
        pytest.param(tracing, "window_reach", lambda _: lambda *_: Reach(), "window", id="windows are ignored"),
        pytest.param(windows, "reach_of", a_day_short, "rolling|centred", id="a window's reach is a day too short"),
        pytest.param(bands, "reach_of", a_day_short, "on a range", id="a join's reach is a day too short"),
        pytest.param(spreading, "changed_buckets", one_key_overlooked, "dimension", id="a join key is overlooked"),
        pytest.param(relations, "_SELECT_CLAUSES", lambda real: real | {"limit"}, "limit", id="LIMIT is ignored"),
        pytest.param(joins, "_split", taken_for_inner, "side", id="outer joins are taken for inner"),
    ],
)
def test_a_broken_analysis_is_caught(monkeypatch, module, name, broken, shapes):
    """Only the shapes that it bears on are played, so that it is caught soon."""
    monkeypatch.setattr(module, name, broken(getattr(module, name)))
    with pytest.raises(AssertionError, match="differs from a rebuild"):
        play(SEQUENCES_TO_CATCH_A_FAULT, shapes)
