"""Random projects, and random sequences of changes and runs, each checked against plain DuckDB."""

import re
import tempfile
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock
from zoneinfo import ZoneInfo

from hypothesis import strategies as st
from shapes import ALL, SHAPES

from strata_adapters import WarehouseError, load_project
from strata_adapters.changes import buckets
from strata_adapters.commands import configured
from strata_adapters.warehouse import Settings
from strata_duckdb.warehouse import DuckDBWarehouse
from support import Sandbox

ZONES = ["UTC", "America/New_York", "Asia/Kolkata"]
# Around the ends of a week, a month and a year, and the night on which New York changes its clocks.
DAYS = ["2024-12-31", "2025-01-01", "2025-01-31", "2025-02-01", "2025-02-02", "2025-03-09"]
KEYS = [*["ds"] * 6, "ds, g", "g", "date_trunc('month', ds)", "year(ds), month(ds)", "to_date(ts)", "n % 2", "x", ""]
SOURCES = {
    "events": f"(select {ALL} from events)",
    "zoned": "(select moment::timestamp as ts, moment::date as ds, g, n, x from events)",
    "visits": "visits",
}
TYPES = ["timestamp", "date", "varchar", "bigint", "double", "timestamptz", "bigint"]
NAMES = [*ALL.split(", "), "moment", "unread"]

# 121 days after 2025-01-31, and so where the shapes' filters on current_date cut through the days.
START = datetime(2025, 6, 1, 17, tzinfo=UTC)
HOLDERS = ["f0", "f1", "visits", "f2"]


@dataclass(frozen=True)
class Story:
    zone: str
    models: list
    data: dict
    steps: list
    batch_size: int | None
    #: Whether the last model has a column with the time of its run.
    audited: bool


def random_row(pick):
    def instant():
        return f"{pick.choice(DAYS)} {pick.choice(['00:00', '03:30', '23:59:59.5'])}"

    return (
        pick.choice([instant(), instant(), instant(), None]),
        pick.choice([*DAYS, None]),
        pick.choice(["a", "b", "", "it's|,", None]),
        pick.choice([1, 0, 2, 3, None]),
        pick.choice([0.25, 0.0, -1.5, "nan", None]),
        f"{instant()}+00",
        pick.randrange(2),
    )


def random_change(pick):
    holder, at = pick.choice(HOLDERS), pick.randrange(12)
    return pick.choice(
        [
            ("add", holder, random_row(pick)),
            ("update", holder, at, pick.choice([1, 1, *range(len(NAMES))]), random_row(pick)),
            (pick.choice(["delete", "delete", "duplicate", "empty", "touch"]), holder, at),
            (pick.choice(["move", "rename"]), holder, at, pick.choice(HOLDERS)),
        ]
    )


def random_run(pick):
    partial = (pick.choice(["select", "fail", "expire", "later", "later"]), pick.randrange(12))
    return pick.choice([("all",), ("all",), ("all",), partial, partial, ("backfill", pick.choice([*DAYS, None]))])


def random_query(pick, shapes, inputs, depth):
    def nests():
        return depth and pick.random() < 0.2

    def operand():
        return f"({random_query(pick, shapes, inputs, depth - 1)})" if nests() else pick.choice(inputs)

    shape = pick.choice(shapes)
    return shape.sql.format(a=operand(), b=shape.b and operand())


def random_story(pick, shapes):
    models = []
    for number in range(pick.randint(1, 3)):
        inputs = [*(f"m{earlier}" for earlier in range(number)), *SOURCES.values()]
        models.append((f"m{number}", pick.choice(KEYS), random_query(pick, shapes, inputs, 1)))
    data = {holder: [random_row(pick) for _ in range(pick.randint(3, 5))] for holder in HOLDERS[:3]}
    edits = ([random_change(pick) for _ in range(pick.randint(1, 3))] for _ in range(pick.randint(1, 2)))
    steps = [(each, random_run(pick)) for each in edits]
    return Story(pick.choice(ZONES), models, data, steps, pick.choice([*[None] * 9, 2]), pick.random() < 0.1)


def stories(named):
    """Uniform draws: Hypothesis's own favour the first shapes and repeat, so rare shapes would go untried."""
    shapes = [shape for name, shape in SHAPES.items() if re.search(named, name)]
    return st.randoms(use_true_random=True).map(lambda pick: random_story(pick, shapes))


class KeptOpen(DuckDBWarehouse):
    """One in-memory database for many runs, which can be told to fail the publish of a model."""

    failing = None

    def close(self):
        pass

    def replace_table(self, staged):
        return self._unless_failing(staged, super().replace_table(staged))

    def replace_rows(self, staged, where):
        self._unless_failing(staged, super().replace_rows(staged, where))

    def _unless_failing(self, staged, result):
        if staged.target.name == self.failing:
            raise WarehouseError("failing on purpose")
        return result


class Player:
    """Plays stories, and counts what the runs after a change did."""

    def __init__(self):
        self.counts = Counter()
        self._warehouses = {zone: KeptOpen(Settings("duckdb://:memory:", zone)) for zone in ZONES}
        for warehouse in self._warehouses.values():
            warehouse.execute("SET threads = 1")

    def close(self):
        for warehouse in self._warehouses.values():
            DuckDBWarehouse.close(warehouse)

    def play(self, story):
        self._story, self._warehouse = story, self._warehouses[story.zone]
        self._data = {holder: list(held) for holder, held in story.data.items()}
        self._now = START
        self._warehouse.execute("; ".join(f"DROP TABLE IF EXISTS {t}" for t in ("m0", "m1", "m2", "_strata.receipts")))
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.object(configured, "open_warehouse", lambda *_, **__: self._warehouse),
            # So few that keys share buckets, and that inputs cross from fine buckets to coarse ones.
            mock.patch.object(buckets, "MOST_STORED", 8),
        ):
            self._box = Sandbox(Path(folder))
            self._start()
            for edits, run in story.steps:
                for holder in {holder for edit in edits for holder in self._change(*edit)}:
                    self._save(holder)
                self._count(self._run(*run))
            if story.steps[-1][1] != ("all",):
                self._count(self._run("all"))
        self.counts["sequences"] += 1

    def _count(self, report):
        for model in report.models:
            self.counts[model.action.value] += 1
            # A refresh that falls back on a whole build is right, and so would hide a fault.
            self.counts["fell back"] += any("could not be found" in note or "failed on" in note for note in model.notes)

    def _start(self):
        declared = ['source events { path: "data/*.parquet" }']
        for name, keys, sql in self._story.models:
            batches = f"batch_size {self._story.batch_size}" if keys and self._story.batch_size else ""
            sql = f"select *, now() as loaded_at from ({sql}) q" if self._is_audited(name) else sql
            declared.append(f"model {name} {{ partition_by [{keys}] freshness 1d {batches} sql {{ {sql} }} }}")
        self._box.write("\n".join(declared))
        self._box.write(f'timezone = "{self._story.zone}"', "strata.toml")
        (self._box.folder / "data").mkdir()
        for holder in self._data:
            self._save(holder)
        self._project = load_project(self._box.folder)
        self._run("all")

    def _is_audited(self, name):
        return self._story.audited and name == self._story.models[-1][0]

    def _change(self, kind, holder, *arguments):
        """Apply one change, and return the files or tables that it touched."""
        held = self._data.setdefault(holder, [])
        at = arguments[0] % len(held) if held and kind != "add" else None
        if kind == "add":
            held.append(arguments[0])
        elif kind == "empty":
            held.clear()
        elif kind == "rename":
            self._data[holder], self._data[arguments[1]] = self._data.get(arguments[1], []), held
            return [holder, arguments[1]]
        elif at is not None and kind == "update":
            _, column, source = arguments
            held[at] = (*held[at][:column], source[column], *held[at][column + 1 :])
        elif at is not None and kind == "duplicate":
            held.append(held[at])
        elif at is not None and kind in ("delete", "move"):
            row = held.pop(at)
            if kind == "move":
                self._data.setdefault(arguments[1], []).append(row)
                return [holder, arguments[1]]
        return [holder]

    def _save(self, holder):
        held, literal = self._data[holder], self._warehouse.dialect.literal
        listed = ", ".join(
            f"({', '.join('NULL' if value is None else literal(str(value)) for value in row)})"
            for row in held or [[None] * len(NAMES)]
        )
        typed = ", ".join(f"{name}::{kind} as {name}" for name, kind in zip(NAMES, TYPES, strict=True))
        select = f"select {typed} from (values {listed}) t({', '.join(NAMES)}) where {bool(held)}"
        file = self._box.folder / "data" / f"{holder}.parquet"
        if holder == "visits":
            self._warehouse.execute(f"create or replace table visits as select {ALL} from ({select})")
        elif held or holder == "f0":
            self._warehouse.execute(f"copy ({select}) to {literal(str(file))}")
            self._box.touch(file)
        else:
            file.unlink(missing_ok=True)

    def _run(self, kind, argument=0):
        models = self._story.models
        chosen = models[argument % len(models)][0] if isinstance(argument, int) else None
        self._warehouse.failing = chosen if kind == "fail" else None
        self._now += timedelta(hours={"expire": 25, "later": 12}.get(kind, 0))
        backfill = kind == "backfill" and any(keys.startswith("ds") for _, keys, _ in models)
        report = self._project.run(
            [chosen] if kind == "select" else [],
            partitions=[f"ds={argument or 'NULL'}"] if backfill else [],
            allow_removal=True,
            now=self._now,
            threads=1,
        )
        for result in report.models:
            assert not result.error or "on purpose" in result.error, result.error
            if result.ok and not backfill:
                self._check(result.name)
            elif result.action == "refreshed":
                self._check(
                    result.name, f"where ds is not distinct from {f'''date '{argument}' ''' if argument else 'NULL'}"
                )
        return report

    def _check(self, name, where=""):
        """The table equals its SQL over its direct inputs; after a whole run, by induction, a rebuild from scratch."""
        sql = next(sql for model, _, sql in self._story.models if model == name)
        sql = sql.replace("current_date", f"date '{self._now.astimezone(ZoneInfo(self._story.zone)).date()}'")
        table = f"(select * exclude (loaded_at) from {name})" if self._is_audited(name) else name
        events = f"with events as (from read_parquet('{self._box.folder}/data/*.parquet'))"
        both = self._warehouse.execute(
            f"{events} select 1, q::varchar from ({sql}) q {where}"
            f" union all select 2, q::varchar from {table} q {where}"
        )
        expected, found = (sorted(row.replace("-nan", "nan") for side, row in both if side == n) for n in (1, 2))
        assert found == expected, f"{name} differs from a rebuild"
