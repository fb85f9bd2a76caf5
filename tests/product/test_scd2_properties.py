"""`scd2` equals a plain Python reference over random histories, whatever fails or is killed on the way.

For a longer run, set STRATA_SCD2_SEQUENCES, and STRATA_SEED for other sequences.
"""

import os
import random
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from pathlib import Path

import pytest
from dying import doomed

from strata_adapters import StrataError, load_project
from strata_adapters.errors import ConnectionFailed, WarehouseError
from strata_adapters.execution.materializations.scd2 import Scd2

SEQUENCES = int(os.environ.get("STRATA_SCD2_SEQUENCES", "0"))
SEED = int(os.environ.get("STRATA_SEED", "1"))
START = datetime(2025, 1, 1)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("functions_surveyed_once")]


class Reference:
    """It keeps every event, and works all the versions out anew. A row is (id, t, a, b, gone); None ends a version."""

    def __init__(self, has_cdc, tracks, closes, deletes):
        self.has_cdc, self.tracks, self.closes, self.deletes = has_cdc, tracks, closes, deletes
        self.events, self.offered = defaultdict(dict), defaultdict(dict)

    @property
    def clauses(self):
        chosen = ("cdc_column: t", "track [a]", "on_missing: keep", 'cdc_delete: "gone"')
        return " ".join(
            c for c, on in zip(chosen, (self.has_cdc, self.tracks, not self.closes, self.deletes), strict=True) if on
        )

    def take(self, rows, now):
        for row in rows:
            at, value = row[1] if self.has_cdc else now, None if self.deletes and row[4] else row
            self.events[row[0]][at] = self.offered[row[0]][at] = value
        for key, events in self.events.items() if self.closes else ():
            wanted = self.offered[key][max(self.offered[key])] if key in {row[0] for row in rows} else None
            if events[max(events)] != wanted:
                events[now] = wanted

    def versions(self):
        found = []
        for events in self.events.values():
            runs = groupby(sorted(events.items()), lambda each: each[1] and (each[1][2:3] if self.tracks else each[1]))
            spans = [(run[0][0], run[-1][1]) for run in (list(run) for _, run in runs)]
            found += [(*row, start, end) for (start, row), (end, _) in pairwise([*spans, (None, None)]) if row]
        return Counter(found)


def random_batch(pick, reference, before, step):
    """Mostly the rows of the batch before. Events lie on even hours, around the clock and long before it."""
    rows = {(row[0], row[1] if reference.has_cdc else 0): row for row in before if pick.random() < 0.8}
    for _ in range(pick.randint(1, 4)):
        key, at = pick.randrange(5), START + timedelta(hours=2 * pick.randint(0, 3 * step + 2))
        rows[key, at if reference.has_cdc else 0] = (
            key,
            at,
            pick.choice([None, 1, 2]),
            pick.randrange(2),
            pick.random() < 0.2,
        )
    return list(rows.values())


def offer(place, rows):
    values = ", ".join(f"({k}, timestamp '{t}', cast({a or 'null'} as int), {b}, {gone})" for k, t, a, b, gone in rows)
    place.sql("delete from s", f"insert into s select * from (values {values}) v")


def mishap(place, pick, now, counts):
    writes, chance = pick.randint(1, 3 if place.kind == "lake" else 25), pick.random()
    if chance < 0.03:
        words = [Path(__file__).parents[1] / "dying.py", place.folder, place.url, now, "h", str(writes)]
        counts["killed"] += subprocess.run([sys.executable, *words], capture_output=True).returncode < 0
    elif chance < 0.3:
        error = pick.choice([ConnectionFailed, WarehouseError])

        def die():
            counts["failures"] += 1
            raise error("on purpose")

        with suppress(StrataError):
            load_project(place.folder, warehouse=doomed(place.url, writes, die)).run(now=now)


def play(place, pick, counts):
    reference, rows = Reference(*(pick.random() < share for share in (0.65, 0.5, 0.6, 0.4))), []
    layout = pick.choice(["", "", "partition_by [b]"])
    place.write(f'partial = "{pick.choice(["auto", "always", "always"])}"\n{place.settings}', "strata.toml")
    place.write(f"model h {{ from s merge_strategy: scd2 unique_key [id] {reference.clauses} {layout} }}")
    place.sql("create table s as select 0 as id, timestamp '2025-01-01' as t, 0 as a, 0 as b, true as gone")
    for step in range(6):
        now, rows = START + timedelta(hours=6 * step + 5), random_batch(pick, reference, rows, step)
        offer(place, rows + rows[:1] * reference.has_cdc)
        mishap(place, pick, now.isoformat(), counts)
        result = place.run(now=now.isoformat())["h"]
        assert result.ok, result.error
        counts[result.action.value] += 1
        reference.take(rows, now)
        found = place.sql("select id, t, a, b, gone, cast(valid_from as timestamp), cast(valid_to as timestamp) from h")
        assert Counter(found) == reference.versions(), (reference.clauses, step)


def test_it_equals_the_reference(new_place):
    counts, place = Counter(), new_place()
    for number in range(SEQUENCES or {"duckdb": 8, "postgres": 3, "lake": 1}[place.kind]):
        print(f"sequence {number} of seed {SEED}")
        play(new_place() if number else place, random.Random(f"{SEED} {number}"), counts)
    print(dict(counts))
    assert counts["refreshed"]


def test_forgetting_the_events_that_opened_no_version_is_found(duck, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(Scd2, "_keeps_events", False)
    with pytest.raises(AssertionError):
        for number in range(40):
            play(type(duck)("duckdb", tmp_path_factory.mktemp("place")), random.Random(f"{SEED} {number}"), Counter())
