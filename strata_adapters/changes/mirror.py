"""A copy of the columns that models read of a source. Comparing the source with it tells which rows changed."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import replace

from strata_adapters.changes.row_changes import HASH, WEIGHT, difference, hashed
from strata_adapters.dialect import listed_columns
from strata_adapters.receipts import Fingerprint, digest
from strata_adapters.state.logs import Link, Logs
from strata_adapters.state.scratch import Scratch
from strata_adapters.tables import Column
from strata_adapters.warehouse import Warehouse

_ROWS_PER_BLOCK, _MOST_BLOCKS = 32, 1 << 18
_DAY = 86_400


class Mirror:
    def __init__(self, warehouse: Warehouse, logs: Logs, name: str, columns: Sequence[Column]) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._logs = logs
        self._name = name
        self._columns = columns
        # Each cursor starts with it, so that a mirror of other columns is known for one.
        self._shape = digest([warehouse.hash_version, [[each.name, str(each.type)] for each in columns]])[:8]

    def catch_up(self, source: str) -> Link:
        """Make it equal to this table expression, as of one snapshot, and log the difference."""
        rows = hashed(self._dialect, source, self._columns)
        place = self._logs.relation(f"mirror_{digest([self._warehouse.schema, self._name])}")
        with Scratch.open(self._warehouse, place) as scratch:
            links = self._logs.links(self._name)
            mirrors = [link for link in links if not link.end]
            if len(mirrors) == 1 and mirrors[0].start.startswith(self._shape) and self._is_whole(mirrors[0]):
                is_atomic = self._logs.is_atomic
                return self._compare(mirrors[0], rows, scratch) if is_atomic else self._replace(mirrors[0], rows)
            self._logs.discard(links)
            return self._copy(rows)

    def _copy(self, rows: str) -> Link:
        table, _ = self._logs.store("mirror", rows)
        count, hashes = self._totals(table)
        self._logs.add(mirror := Link(self._name, self._new_cursor(), "", table, count, str(hashes)))
        return mirror

    def _replace(self, old: Link, rows: str) -> Link:
        """Without transactions a mirror is never altered, so that no kill or other run can leave it half done."""
        [(count, hashes)] = self._warehouse.execute(f"SELECT COUNT(*) AS n, SUM({HASH}) AS h FROM ({rows}) AS strata_q")
        if (int(count), int(hashes or 0)) == (old.rows, int(old.hashes)) and old.written_at > time.time() - _DAY:
            return old
        new = self._copy(rows)
        sides = [f"SELECT * FROM {self._dialect.relation(self._logs.relation(each.table))}" for each in (new, old)]
        stored = self._logs.store("change", difference(self._dialect, sides[0], sides[1], self._columns))
        self._logs.add(Link(self._name, old.start, new.start, *stored))
        self._logs.discard([old])
        return new

    def _is_whole(self, mirror: Link) -> bool:
        """Someone may have purged a person's rows from it by hand, which would hide that the source lost them."""
        return self._totals(mirror.table) == (mirror.rows, int(mirror.hashes))

    def _totals(self, table: str, where: str = "1 = 1") -> Fingerprint:
        stored = self._dialect.relation(self._logs.relation(table))
        [(rows, hashes)] = self._warehouse.execute(
            f"SELECT COUNT(*) AS n, SUM({HASH}) AS h FROM {stored} WHERE {where}"
        )
        return int(rows), int(hashes or 0)

    def _compare(self, mirror: Link, rows: str, scratch: Scratch) -> Link:
        """Rows fall into blocks by their hash. Only the blocks whose count or sum differs are compared row by row."""
        dialect, relation = self._dialect, self._logs.relation(mirror.table)
        kept = f"SELECT * FROM {dialect.relation(relation)}"
        block = dialect.remainder(HASH, min(mirror.rows // _ROWS_PER_BLOCK + 1, _MOST_BLOCKS))
        sides = (f"SELECT {HASH}, {w} AS {WEIGHT} FROM ({side}) AS strata_s" for w, side in ((1, rows), (-1, kept)))
        sums = [f"SUM(CASE WHEN {WEIGHT} = {weight} THEN {HASH} ELSE 0 END)" for weight in (1, -1)]
        blocks = scratch.table(
            f"SELECT {block} AS strata_block FROM ({' UNION ALL '.join(sides)}) AS strata_b"
            f" GROUP BY 1 HAVING SUM({WEIGHT}) <> 0 OR {' <> '.join(sums)}"
        )
        if not self._warehouse.count_rows([blocks])[blocks]:
            if mirror.written_at < time.time() - _DAY:  # so that it is seen to be in use
                self._logs.move(mirror, replace(mirror, written_at=int(time.time())))
            return mirror
        differs = f"{block} IN (SELECT strata_block FROM {dialect.relation(blocks)})"
        new, old = (f"SELECT * FROM ({side}) AS strata_q WHERE {differs}" for side in (rows, kept))
        stored = self._logs.store("change", difference(dialect, new, old, self._columns))
        link, change = Link(self._name, mirror.start, self._new_cursor(), *stored), self._logs.relation(stored[0])
        came, went = (self._totals(link.table, f"{WEIGHT} = {weight}") for weight in (1, -1))
        count, hashes = mirror.rows + came[0] - went[0], int(mirror.hashes) + came[1] - went[1]
        moved = Link(self._name, link.end, "", mirror.table, count, str(hashes))
        self._logs.move(mirror, moved)
        self._logs.add(link)
        self._warehouse.delete_rows(relation, f"{HASH} IN (SELECT {HASH} FROM {dialect.relation(change)})")
        names = f"{listed_columns(dialect, self._columns)}, {HASH}"
        self._warehouse.add_rows(relation, f"SELECT {names} FROM {dialect.relation(change)} WHERE {WEIGHT} = 1")
        return moved

    def _new_cursor(self) -> str:
        return self._shape + os.urandom(8).hex()
