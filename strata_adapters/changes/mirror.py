"""A copy of the columns that models read of a source. Comparing the source with it tells which rows changed."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from strata_adapters.changes.fingerprints import row_hash
from strata_adapters.changes.row_changes import HASH, WEIGHT, difference, hashed
from strata_adapters.dialect import listed_columns
from strata_adapters.receipts import Fingerprint, digest
from strata_adapters.state.logs import Link, Logs
from strata_adapters.state.scratch import Scratch
from strata_adapters.tables import Column, typed_names
from strata_adapters.warehouse import Warehouse

#: Before so many rows are compared one by one, a sample tells whether that is of any use.
MANY_ROWS = 250_000
_ROWS_PER_BUCKET, _MOST_BUCKETS, _SAMPLED_ROWS = 32, 1 << 18, 2_000
_DAY = 86_400


@dataclass(frozen=True)
class Original:
    """The source `name`, as a table expression. `is_of_use` says whether a change of so many rows, of so many, is."""

    name: str
    table: str
    columns: Sequence[Column]
    is_of_use: Callable[[int, int], bool]


class Mirror:
    """In plain SQL. It lasts for one `scratch`, and so for one transaction where there are any."""

    def __init__(self, warehouse: Warehouse, logs: Logs, scratch: Scratch, source: Original) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._logs = logs
        self._scratch = scratch
        self._source = source
        self._rows = hashed(self._dialect, source.table, source.columns)
        self._listed = listed_columns(self._dialect, source.columns)
        self._hash = row_hash(self._dialect, source.columns)
        # Each cursor starts with it, so that a mirror of another kind, or of other columns, is known for one.
        self._shape = digest([type(self).__name__, warehouse.hash_version, typed_names(source.columns)])[:8]
        #: Whether it was made anew because too much had changed.
        self.was_outrun = False

    def catch_up(self) -> Link:
        """Make it equal to the source, as of one snapshot, and log the difference."""
        links = self._logs.links(self._source.name)
        mirrors = [link for link in links if not link.end]
        is_usable = len(mirrors) == 1 and mirrors[0].start.startswith(self._shape) and self._is_whole(mirrors[0])
        if is_usable and (moved := self._compare(mirrors[0])):
            return moved
        self._logs.discard(links)
        return self._copy()

    def total(self, mirror: Link) -> Fingerprint | None:
        """The fingerprint of its rows, if that is known without a scan."""
        return mirror.rows, int(mirror.hashes)

    def _copy(self) -> Link:
        table, count = self._logs.store("mirror", self._rows)
        _, hashes = self._totals(self._table(table), HASH)
        self._logs.add(mirror := Link(self._source.name, self._new_cursor(), "", table, count, str(hashes)))
        return mirror

    def _is_whole(self, mirror: Link) -> bool:
        """Someone may have purged or blanked a person's rows by hand, which would hide what the source did to them."""
        intact = f"CASE WHEN {HASH} = {self._hash} THEN {HASH} ELSE 0 END"
        return self._totals(self._table(mirror.table), intact) == self.total(mirror)

    def _compare(self, mirror: Link) -> Link | None:
        """None if it has to be made anew, with no log of the difference."""
        if not self._logs.is_atomic:
            # A mirror is then never altered, so that no kill or other run can leave it half done.
            is_current = self._totals(f"({self._rows})", HASH) == self.total(mirror)
            return mirror if is_current and mirror.written_at > time.time() - _DAY else self._replace(mirror)
        changed, share = self._difference(self._rows, self._kept(mirror), mirror.rows)
        if not share:
            return self._kept_in_use(mirror)
        if self._is_outrun(mirror, int(share * mirror.rows)):
            return None
        link = Link(self._source.name, mirror.start, self._new_cursor(), *self._logs.store("change", changed))
        change, relation = self._table(link.table), self._logs.relation(mirror.table)
        count, hashes = self._after(mirror, change)
        self._logs.move(mirror, moved := Link(self._source.name, link.end, "", mirror.table, count, str(hashes)))
        self._logs.add(link)
        self._warehouse.delete_rows(relation, f"{HASH} IN (SELECT {HASH} FROM {change})")
        self._warehouse.add_rows(relation, f"SELECT {self._listed}, {HASH} FROM {change} WHERE {WEIGHT} = 1")
        return moved

    def _replace(self, old: Link) -> Link:
        new = self._copy()
        changed, _ = self._difference(self._kept(new), self._kept(old), old.rows)
        self._logs.add(Link(self._source.name, old.start, new.start, *self._logs.store("change", changed)))
        self._logs.discard([old])
        return new

    def _difference(self, new: str, old: str, rows: int) -> tuple[str, float]:
        """Rows fall into buckets by their hash. A query that compares those whose sums differ, and their share."""
        count = min(rows // _ROWS_PER_BUCKET + 1, _MOST_BUCKETS)
        bucket = self._dialect.remainder(HASH, count)
        sides = (f"SELECT {HASH}, {w} AS {WEIGHT} FROM ({side}) AS strata_s" for w, side in ((1, new), (-1, old)))
        sums = [f"SUM(CASE WHEN {WEIGHT} = {weight} THEN {HASH} ELSE 0 END)" for weight in (1, -1)]
        buckets = self._scratch.table(
            f"SELECT {bucket} AS strata_bucket FROM ({' UNION ALL '.join(sides)}) AS strata_b"
            f" GROUP BY 1 HAVING SUM({WEIGHT}) <> 0 OR {' <> '.join(sums)}"
        )
        differs = f"{bucket} IN (SELECT strata_bucket FROM {self._dialect.relation(buckets)})"
        new, old = (f"SELECT * FROM ({side}) AS strata_q WHERE {differs}" for side in (new, old))
        share = self._warehouse.count_rows([buckets])[buckets] / count
        return difference(self._dialect, new, old, self._source.columns), share

    def _is_outrun(self, mirror: Link, compared: int) -> bool:
        """Whether so much changed that no model would use the log. Rows that only moved are no change."""
        if compared < max(MANY_ROWS, mirror.rows // 2):
            return False
        one_in = mirror.rows // _SAMPLED_ROWS + 1
        sampled = f"{self._dialect.remainder(HASH, one_in)} = 0"
        sides = (
            f"SELECT {HASH}, {weight} AS {WEIGHT} FROM ({side}) AS strata_s WHERE {sampled}"
            for weight, side in ((1, self._rows), (-1, self._kept(mirror)))
        )
        netted = f"(SELECT SUM({WEIGHT}) AS net FROM ({' UNION ALL '.join(sides)}) AS strata_b GROUP BY {HASH})"
        _, changed = self._totals(netted, "ABS(net)")
        self.was_outrun = not self._source.is_of_use(changed * one_in, mirror.rows)
        return self.was_outrun

    def _kept_in_use(self, mirror: Link) -> Link:
        if mirror.written_at < time.time() - _DAY:
            self._logs.move(mirror, replace(mirror, written_at=int(time.time())))
        return mirror

    def _after(self, mirror: Link, change: str) -> Fingerprint:
        came, went = (self._totals(change, HASH, f"{WEIGHT} = {weight}") for weight in (1, -1))
        return mirror.rows + came[0] - went[0], int(mirror.hashes) + came[1] - went[1]

    def _totals(self, table: str, summed: str, where: str = "1 = 1") -> Fingerprint:
        select = f"SELECT COUNT(*) AS n, SUM({summed}) AS h FROM {table} AS strata_t WHERE {where}"
        [(rows, total)] = self._warehouse.execute(select)
        return int(rows), int(total or 0)

    def _kept(self, mirror: Link) -> str:
        """A query of its columns and HASH."""
        return f"SELECT * FROM {self._table(mirror.table)}"

    def _table(self, name: str) -> str:
        return self._dialect.relation(self._logs.relation(name))

    def _new_cursor(self) -> str:
        return self._shape + os.urandom(8).hex()
