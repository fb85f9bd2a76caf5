"""Random lives of one project, on any warehouse: changes, meddling, failures, kills, rollbacks and a wandering clock.

Plain models are compared with their SQL. The merging and the frozen one are compared with what Python works out.
"""

import signal
import subprocess
import sys
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

FIRST_DAY = date(2025, 1, 1)
DAYS = 8
DEFINITIONS = {
    "duckdb": "create or replace macro scaled(x) as x * {}",
    "postgres": "create or replace function scaled(x int) returns int language sql immutable as 'select x * {}'",
}
PROJECT = """
model down {{ partition_by [ds] {threshold} sql {{ {down} }} }}
model up {{ from raw partition_by [ds] }}
model kept {{ from raw partition_by [ds] frozen_after {span}d {batches} check "n >= 0" }}
model merged {{
  from changes {layout} merge_strategy: upsert unique_key [id] cdc_column: t cdc_delete: "gone" check "n >= 0"
}}
"""


def merge(state, offered):
    """A state is the rows, and the time of each deletion, by key."""
    rows, deleted = dict(state[0]), dict(state[1])
    for key, at, gone, n in offered:
        if key in rows and at < rows[key][1]:
            continue
        if gone:
            rows.pop(key, None)
            deleted[key] = max(at, deleted.get(key, at))
        elif at > deleted.get(key, -1):
            rows[key] = (key, at, gone, n)
    return frozenset(rows.items()), frozenset(deleted.items())


class Life:
    def __init__(self, place, pick, counts=None):
        self.counts = Counter() if counts is None else counts
        self._place, self._pick = place, pick
        self._today, self._span = FIRST_DAY + timedelta(days=5), 2
        #: The latest day that has been frozen, once the frozen model has been built whole.
        self._edge = None
        #: What the merging model may be: a kill can leave two states that have the same rows.
        self._merged = {(frozenset(), frozenset())}
        self._snapshots = {}
        self._offered = []
        self._options = {
            "threshold": pick.choice(["", "freshness 9w"]),
            "batches": pick.choice(["", "batch_size 2"]),
            "layout": pick.choice(["", "partition_by [n]"]),
        }
        self._down = "select ds, n from up"

    def live(self, steps):
        place, pick = self._place, self._pick
        rows = " union all ".join(f"select date '{self._day(day)}' as ds, {day} as n" for day in range(DAYS))
        place.sql(f"create table raw as {rows}", "create table changes as select 0 as id, 0 as t, true as gone, 0 as n")
        self._offer()
        self._redefine()
        self._declare()
        assert place.run("up").ok
        place.sql("create view once as select * from up", "create view twice as select * from once")
        read = pick.choice(["up", f"{place.catalog}.{place.schema}.up", "once", "twice"])
        value = pick.choice(["n", "scaled(n)" if place.kind in DEFINITIONS else "n"])
        self._down = f"select ds, cast(sum({value}) as int) as n from {read} group by ds"
        self._declare()
        happenings = [self._change, self._change, self._purge, self._offer, self._offer, self._meddle, self._redefine]
        for _ in range(steps):
            for happening in pick.sample([*happenings, self._roll_back], 3):
                happening()
            pick.choice([self._run, self._run, self._run_later, self._fail, self._kill, self._kill])()
        self._run()

    def _day(self, number=None):
        return FIRST_DAY + timedelta(days=self._pick.randrange(DAYS) if number is None else number)

    def _declare(self):
        self._place.write(PROJECT.format(down=self._down, span=self._span, **self._options))

    def _change(self):
        day, n = self._day(), self._pick.randrange(9)
        statements = [f"insert into raw values (date '{day}', {n})", f"update raw set n = {n} where ds = '{day}'"]
        self._place.sql(self._pick.choice(statements))

    def _purge(self):
        self._place.sql(f"delete from raw where ds = '{self._day()}'")

    def _offer(self, n=None):
        pick = self._pick
        self._offered = [
            (key, pick.randrange(6), pick.random() < 0.4, pick.randrange(3)) for key in pick.sample(range(3), 2)
        ]
        self._offered += [] if n is None else [(9, 0, False, n)]
        self._place.sql("delete from changes", f"insert into changes values {', '.join(map(str, self._offered))}")

    def _meddle(self):
        if self._rows(model := self._pick.choice(["up", "down"])):
            self._place.sql(f"update {model} set n = n + 1 where ds >= '{self._day()}'")
            self.counts["edits"] += 1

    def _redefine(self):
        if definition := DEFINITIONS.get(self._place.kind):
            self._place.sql(definition.format(self._pick.randrange(9)))

    def _roll_back(self):
        if len(self._snapshots) > 1:
            snapshot, self._merged = self._pick.choice(list(self._snapshots.items()))
            done = self._place.command("catalog", "rollback", "merged", str(snapshot))
            assert done.code == 0, done.err
            self.counts["rollbacks"] += 1

    def _run_later(self):
        if self._edge:
            self._today, self._span = self._day(), self._pick.choice([1, 2, 5])
            self._declare()
        self._run()

    def _run(self):
        place, kept = self._place, self._rows("kept")
        report = place.run(now=str(self._today), threads=1)
        assert report.ok, [model.error for model in report.models]
        self.counts.update(model.action.value for model in report.models)
        place.assert_equals("up", "select * from raw")
        place.assert_equals("down", self._down)
        self._check_merged({merge(state, self._offered) for state in self._merged})
        edge = max(self._today - timedelta(days=self._span), self._edge or date.min) if kept else date.min
        frozen = {ds for ds, _ in kept if ds < edge}
        # An unfinished first build still takes the old days that it lacks.
        live = [row for row in self._rows("raw") if row[0] >= edge or (self._edge is None and row[0] not in frozen)]
        assert self._rows("kept") == sorted([*(row for row in kept if row[0] in frozen), *live], key=repr), (
            "kept differs"
        )
        self._edge = max(edge, self._today - timedelta(days=self._span))
        if place.kind == "lake":
            [latest, *_] = place.command("history", "merged", "--json").json["snapshots"]
            self._snapshots[latest["id"]] = self._merged

    def _fail(self):
        """A bad row on the last day stops the frozen model after its earlier batches."""
        self._offer(n=-1)
        self._place.sql(f"insert into raw values (date '{self._day(DAYS)}', -1)")
        before = self._rows("kept")
        report = self._place.run("kept", "merged", now=str(self._today), threads=1)
        assert [model.action for model in report.models] == ["failed", "failed"]
        self._place.sql("delete from raw where n < 0", "delete from changes where n < 0")
        self._offered.pop()
        self._check_merged(self._merged)
        self._check_nothing_frozen_moved(before)
        self.counts["failures"] += 1

    def _kill(self):
        place, model, before = self._place, self._pick.choice(["merged", "merged", "kept"]), self._rows("kept")
        # A lake's only writes are its commits.
        writes = self._pick.randint(1, 3) if place.kind == "lake" else self._pick.randint(2, 16)
        arguments = [place.folder, place.url, str(self._today), model, str(writes)]
        done = subprocess.run([sys.executable, Path(__file__).with_name("dying.py"), *arguments], capture_output=True)
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        self.counts["kills"] += done.returncode != 0
        merged = {merge(state, self._offered) for state in self._merged} if model == "merged" else set()
        self._check_merged(self._merged | merged)
        self._check_nothing_frozen_moved(before)
        # A first build that is killed after its last publish has ended all the same.
        if self._edge is None and place.project.status("kept", now=str(self._today))["kept"].state == "fresh":
            self._edge = self._today - timedelta(days=self._span)

    def _check_merged(self, possible):
        found = self._rows("merged")
        self._merged = {state for state in possible if sorted(dict(state[0]).values(), key=repr) == found}
        assert self._merged, "merged differs"

    def _check_nothing_frozen_moved(self, before):
        edge = self._edge or self._today - timedelta(days=self._span)
        frozen = {ds for ds, _ in before if ds < edge}
        now = [row for row in self._rows("kept") if row[0] in frozen]
        assert now == [row for row in before if row[0] in frozen], "kept differs"

    def _rows(self, table):
        return self._place.select(f"select * from {table}") if self._place.has(table) else []
