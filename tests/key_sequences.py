"""One random project under `partial = "always"`, through random changes and mishaps. Its warehouse is the oracle."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from key_shapes import KEY_SHAPES

from strata_adapters import connect, load_project
from strata_adapters.commands.connection import open_warehouse
from strata_adapters.errors import ConnectionFailed, WarehouseError

SOURCES, MODELS = ("p", "q", "r"), ("m0", "m1")
ROUNDS, KEYS = (1, 2, 2, 3), 12
#: Each join can multiply the rows, and some dozens of them fill the memory.
MOST_READS = 7
INPUT = re.compile(rf"(?:from|join|,) ({'|'.join(SOURCES + MODELS)}) \w")


class KeySequence:
    """`shapes` names those that are drawn. Where `is_killed`, each round's mishap is a real SIGKILL."""

    def __init__(self, place, pick, counts, shapes=tuple(KEY_SHAPES), is_killed=False):
        self._place, self._pick, self._counts, self._shapes = place, pick, counts, shapes
        self._models = {}
        mishaps = [None] * 8 + [self._run_some, self._fail, self._disconnect, self._write_meanwhile]
        self._mishaps = [self._kill] if is_killed else mishaps

    def play(self):
        with connect(self._place.url) as self._warehouse:
            self._clear()
            self._declare()
            self._run()
            for _ in range(self._pick.choice(ROUNDS)):
                for _ in range(self._pick.randint(1, 3)):
                    self._warehouse.execute(self._change())
                if mishap := self._pick.choice(self._mishaps):
                    mishap()
                    self._warehouse.execute(self._change())
                self._run()

    def _clear(self):
        """A lake must be new."""
        shutil.rmtree(self._place.folder / ".strata", ignore_errors=True)
        if self._place.kind != "lake":
            tables = (f"drop table if exists {name}" for name in (*SOURCES, *MODELS))
            self._warehouse.execute("; ".join(["drop schema if exists _strata cascade", *tables]))
        if self._place.kind == "duckdb":
            self._warehouse.execute("set threads = 1")

    def _declare(self):
        clauses = []
        for name in MODELS:
            self._models[name] = self._drawn()
            clause = self._pick.choice([""] * 5 + ["partition_by [b]"])
            clauses.append(f"model {name} {{ {clause} sql {{ {self._models[name]} }} }}")
        self._place.write("\n".join(clauses))
        self._sources = [name for name in SOURCES if name in INPUT.findall(" ".join(clauses))]
        for name in self._sources:
            self._warehouse.execute(f"create table {name} as {self._rows(14)}")

    def _drawn(self):
        """Each model reads the one before it."""
        while True:
            self._unread = list(self._models)[-1:]
            sql = self._nested(self._pick.choice([1, 1, 2, 2, 3]))
            if self._reads(sql) <= (MOST_READS if self._models else MOST_READS - 3):
                return sql

    def _reads(self, sql):
        return sum(self._reads(self._models[name]) if name in MODELS else 1 for name in INPUT.findall(sql))

    def _nested(self, depth):
        sql = KEY_SHAPES[self._pick.choice(self._shapes)].sql
        slots = [slot for slot in "xy" if f"{{{slot}}}" in sql]
        self._pick.shuffle(slots)
        deep = {slots.pop(): f"({self._nested(depth - 1)})"} if depth > 1 else {}
        return sql.format(**deep, **{slot: self._input() for slot in slots})

    def _input(self):
        return self._unread.pop() if self._unread else self._pick.choice([*SOURCES, *self._models])

    def _value(self, column):
        pick = self._pick
        if pick.random() < 0.12:
            return f"cast(null as {'text' if column == 's' else 'int'})"
        return (
            f"'{pick.choice('kKmn')}'"
            if column == "s"
            else str(pick.randrange(*((-1, 4) if column == "v" else (KEYS,))))
        )

    def _rows(self, count):
        rows = ", ".join(f"({', '.join(map(self._value, 'abvs'))})" for _ in range(count))
        return f"select * from (values {rows}) t(a, b, v, s)"

    def _change(self):
        pick = self._pick
        table, column, key = pick.choice(self._sources), pick.choice("abvs"), pick.choice("ab")
        where = pick.choice([f"{key} = {pick.randrange(KEYS)}"] * 4 + [f"{key} is null"])
        return pick.choice(
            [f"update {table} set {column} = {self._value(column)} where {where}"] * 3
            + [f"delete from {table} where {where}", f"insert into {table} select * from {table} where {where}"]
            + [f"insert into {table} {self._rows(pick.randint(1, 2))}"] * 2
        )

    def _run(self):
        report = self._try()
        assert report.ok, [model.error for model in report.models]
        self._counts.update("by key" if model.keys else model.action.value for model in report.models)
        self._counts["refused"] += sum("refused" in note for model in report.models for note in model.notes)
        for name, sql in self._models.items():
            found, wanted = (Counter(map(tuple, self._warehouse.execute(q))) for q in (f"select * from {name}", sql))
            assert found == wanted, f"{name} differs from a rebuild: {sql}"

    def _try(self, *select, **options):
        project = load_project(self._place.folder, **options)
        return project.run(select, partial="always", allow_removal=True, threads=1)

    def _run_some(self):
        assert self._try(self._pick.choice(list(self._models))).ok

    def _fail(self):
        def fail():
            raise WarehouseError("on purpose")

        self._interrupted(fail, "failures")

    def _disconnect(self):
        """As under a kill, no later statement has any effect."""

        def die():
            raise ConnectionFailed("on purpose")

        self._interrupted(die, "lost connections", for_good=True)

    def _kill(self):
        place, script = self._place, Path(__file__).with_name("dying_by_key.py")
        words = [str(self._pick.randint(1, 16)), "run", place.folder, "--partial", "always", "--allow-removal"]
        if place.kind == "duckdb":
            self._warehouse.close()  # it lets in one process at a time
        scratch = os.environ | {"TMPDIR": str(place.folder)}
        done = subprocess.run([sys.executable, script, *words], capture_output=True, env=scratch)
        assert done.returncode in (0, -signal.SIGKILL), done
        self._counts["SIGKILLs"] += done.returncode != 0

    def _write_meanwhile(self):
        """On PostgreSQL alone can another process commit in mid-run."""
        if self._place.kind == "postgres":
            self._interrupted(lambda: self._warehouse.execute(self._change()), "writers")

    def _interrupted(self, interruption, name, for_good=False):
        left = [self._pick.randint(8, 80)]

        def opened(settings):
            warehouse = open_warehouse(replace(settings, url=self._place.url))
            execute = warehouse.execute

            def counting(sql):
                left[0] -= 1
                if left[0] == 0 or (left[0] < 0 and for_good):
                    interruption()
                return execute(sql)

            warehouse.execute = counting
            return warehouse

        try:
            self._try(warehouse=opened)
        except (ConnectionFailed, WarehouseError) as error:
            assert error.message == "on purpose"
        self._counts[name] += left[0] <= 0
