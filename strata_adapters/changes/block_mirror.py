"""A mirror that notes the block of the source in which each row is stored, and compares only blocks that changed."""

from __future__ import annotations

from strata_adapters.changes.mirror import MANY_ROWS, Mirror, Original
from strata_adapters.changes.row_changes import HASH, WEIGHT, difference, hashed
from strata_adapters.receipts import Fingerprint
from strata_adapters.state.logs import Link, Logs
from strata_adapters.state.scratch import Scratch
from strata_adapters.state.seals import resealed
from strata_adapters.warehouse import Blocks, Warehouse

_BLOCK = "strata_block"


class BlockMirror(Mirror):
    """Its link's `hashes` are the warehouse's seal of it, unless the blocks' sums are those of hashes.

    If it `is_read` by models, all of it is checked for edits. Otherwise only the blocks that are compared matter.
    """

    def __init__(
        self, warehouse: Warehouse, logs: Logs, scratch: Scratch, source: Original, blocks: Blocks, *, is_read: bool
    ) -> None:
        super().__init__(warehouse, logs, scratch, source)
        self._blocks = blocks
        self._is_read = is_read
        self._sums = self._dialect.relation(scratch.table(blocks.sums(self._hash)))
        [(rows, total)] = warehouse.execute(f"SELECT SUM(strata_rows) AS n, SUM(strata_sum) AS h FROM {self._sums}")
        self._count, self._sum = int(rows or 0), int(total or 0)

    def total(self, mirror: Link) -> Fingerprint | None:
        return super().total(mirror) if self._blocks.sums_hashes else None

    def _copy(self) -> Link:
        table, count = self._logs.store("mirror", self._blocks.rows(self._listed, self._sums))
        relation = self._logs.relation(table)
        hashes = self._sum if self._blocks.sums_hashes else self._warehouse.seals([relation]).get(relation, 0)
        mirror = Link(self._source.name, self._new_cursor(), "", table, count, str(hashes))
        self._warehouse.create_table(self._logs.relation(mirror.blocks), f"SELECT * FROM {self._sums}")
        self._warehouse.index(relation, [[self._dialect.quote(_BLOCK)]])
        self._logs.add(mirror)
        return mirror

    def _is_whole(self, mirror: Link) -> bool:
        if self._blocks.sums_hashes:
            return not self._is_read or self._has_its_total(mirror)
        relation = self._logs.relation(mirror.table)
        return self._warehouse.seals([relation]).get(relation) == int(mirror.hashes)

    def _has_its_total(self, mirror: Link) -> bool:
        total = self.total(mirror)
        return total is None or total == self._totals(self._table(mirror.table), self._hash)

    def _compare(self, mirror: Link) -> Link | None:
        differing = self._scratch_table(
            f"SELECT {_BLOCK}, MAX(strata_rows) AS strata_rows"
            f" FROM (SELECT * FROM {self._sums} UNION ALL SELECT * FROM {self._table(mirror.blocks)}) AS strata_q"
            " GROUP BY 1 HAVING COUNT(*) <> 2 OR MIN(strata_rows) <> MAX(strata_rows)"
            " OR MIN(strata_sum) <> MAX(strata_sum)"
        )
        _, compared = self._totals(differing, "strata_rows")
        if not compared:
            return self._kept_in_use(mirror) if self._is_present((mirror.rows, int(mirror.hashes))) else None
        if compared >= max(MANY_ROWS, mirror.rows // 2):
            is_lost = self._is_outrun(mirror, compared) or not self._has_its_total(mirror)
            return None if is_lost else self._replace(mirror)
        old = f"SELECT {self._listed}, {_BLOCK} FROM {self._table(mirror.table)} WHERE {_among(differing)}"
        new = self._blocks.rows(self._listed, differing)
        sides = [f"SELECT strata_i.*, {self._hash} AS {HASH} FROM ({side}) AS strata_i" for side in (new, old)]
        moves = self._scratch_table(difference(self._dialect, sides[0], sides[1], self._source.columns, _BLOCK))
        return self._move(mirror, differing, moves) if self._is_present(self._after(mirror, moves)) else None

    def _is_present(self, total: Fingerprint) -> bool:
        """Whether the source has this fingerprint, as far as its blocks tell."""
        return total[0] == self._count and (total[1] == self._sum or not self._blocks.sums_hashes)

    def _move(self, mirror: Link, differing: str, moves: str) -> Link:
        """`moves` has the rows that came to a block or left one. Those that did both are no change."""
        warehouse, relation, noted = self._warehouse, *map(self._logs.relation, (mirror.table, mirror.blocks))
        came, went = (f"SELECT * FROM {moves} WHERE {WEIGHT} = {weight}" for weight in (1, -1))

        def write() -> None:
            is_listed = f"({_BLOCK}, {self._hash}) IN (SELECT {_BLOCK}, {HASH} FROM {moves})"
            warehouse.delete_rows(relation, f"{_among(moves)} AND CASE WHEN {_among(moves)} THEN {is_listed} END")
            warehouse.add_rows(relation, f"SELECT {self._listed}, {_BLOCK} FROM ({came}) AS strata_q")

        seal = resealed(warehouse, relation, None if self._blocks.sums_hashes else mirror.hashes, _among(moves), write)
        warehouse.delete_rows(noted, _among(differing))
        warehouse.add_rows(noted, f"SELECT * FROM {self._sums} WHERE {_among(differing)}")
        table, rows = self._logs.store("change", difference(self._dialect, came, went, self._source.columns))
        cursor = self._new_cursor() if rows else mirror.start
        moved = Link(mirror.subject, cursor, "", mirror.table, self._count, seal or str(self._sum))
        self._logs.move(mirror, moved)
        if rows:
            self._logs.add(Link(mirror.subject, mirror.start, cursor, table, rows))
        else:
            warehouse.drop_table(self._logs.relation(table))
        return moved

    def _kept(self, mirror: Link) -> str:
        return hashed(self._dialect, self._table(mirror.table), self._source.columns)

    def _scratch_table(self, select: str) -> str:
        return self._dialect.relation(self._scratch.table(select))


def _among(table: str) -> str:
    return f"{_BLOCK} IN (SELECT {_BLOCK} FROM {table})"
