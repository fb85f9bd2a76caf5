"""A table's rows in runs of `rowid`. If a checkpoint renumbers them, more blocks differ, which only costs time."""

from __future__ import annotations

from strata_adapters.tables import Relation
from strata_adapters.warehouse import Blocks
from strata_duckdb.dialect import DIALECT

_BLOCK = "(rowid >> 6)"


class RowIdBlocks(Blocks):
    sums_hashes = True

    def __init__(self, relation: Relation) -> None:
        self._table = DIALECT.relation(relation)

    def sums(self, row_hash: str) -> str:
        sums = f"count(*) AS strata_rows, sum({row_hash}) AS strata_sum"
        return f"SELECT {_BLOCK} AS strata_block, {sums} FROM {self._table} GROUP BY 1"

    def rows(self, listed: str, among: str) -> str:
        wanted = f"{_BLOCK} IN (SELECT strata_block FROM {among})"
        return f"SELECT {listed}, {_BLOCK} AS strata_block FROM {self._table} WHERE {wanted}"
