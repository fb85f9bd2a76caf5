"""A change as a table: the rows that came, with the weight 1, and those that went, with the weight -1."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from strata_adapters.changes.fingerprints import fingerprint, row_hash
from strata_adapters.changes.predicates import Term
from strata_adapters.dialect import Dialect, listed_columns
from strata_adapters.errors import WarehouseError
from strata_adapters.partitioning import Partition
from strata_adapters.receipts import Fingerprint
from strata_adapters.tables import Column, DataType, Kind
from strata_adapters.warehouse import Warehouse

WEIGHT, HASH, NET = "strata_weight", "strata_hash", "strata_net"
_BUCKETS, _MOST_LISTED = 100_003, 10_000


@dataclass(frozen=True)
class RowChange:
    """`table` is an expression with the `listed` columns and WEIGHT. A row that came and went may be in it twice."""

    table: str
    listed: str
    rows: int

    def of_weight(self, weight: int) -> str:
        return f"(SELECT {self.listed} FROM {self.table} AS strata_c WHERE {WEIGHT} = {weight})"

    def fingerprints(
        self, warehouse: Warehouse, groups: Sequence[Term], columns: Sequence[Column]
    ) -> dict[Partition, Fingerprint]:
        """What it adds to the fingerprint of each group that it touches."""
        weighed = [Term(WEIGHT, DataType(Kind.INTEGER)), *groups]
        found: dict[Partition, Fingerprint] = {}
        by_weight = fingerprint(warehouse, self.table, weighed, columns) if self.rows else {}
        if sum(rows for rows, _ in by_weight.values()) != self.rows:
            raise WarehouseError("a table of changed rows no longer has the rows that were put in it")
        for key, (rows, hashes) in by_weight.items():
            weight, before = int(str(key[0])), found.get(key[1:], (0, 0))
            found[key[1:]] = (before[0] + weight * rows, before[1] + weight * hashes)
        return found


def hashed(dialect: Dialect, table: str, columns: Sequence[Column]) -> str:
    return f"SELECT {listed_columns(dialect, columns)}, {row_hash(dialect, columns)} AS {HASH} FROM {table} AS strata_i"


def likely_to_differ(warehouse: Warehouse, new: str, old: str, columns: Sequence[Column]) -> tuple[str, str]:
    """Two table expressions, without most of the rows that they share. Rows fall into buckets by their hash."""
    dialect = warehouse.dialect
    sums = (f"SUM(CASE WHEN {WEIGHT} = {weight} THEN {HASH} ELSE 0 END)" for weight in (1, -1))
    found = warehouse.execute(
        f"SELECT {dialect.remainder(HASH, _BUCKETS)} AS b FROM ({_weighed(dialect, new, old, columns)}) AS strata_b"
        f" GROUP BY 1 HAVING SUM({WEIGHT}) <> 0 OR {' <> '.join(sums)} LIMIT {_MOST_LISTED + 1}"
    )
    if len(found) > _MOST_LISTED:
        return new, old
    listed = ", ".join(str(int(bucket)) for (bucket,) in found)
    where = f"{dialect.remainder(row_hash(dialect, columns), _BUCKETS)} IN ({listed})" if found else "1 = 0"
    return f"(SELECT * FROM {new} AS strata_i WHERE {where})", f"(SELECT * FROM {old} AS strata_i WHERE {where})"


def surplus(dialect: Dialect, new: str, old: str, columns: Sequence[Column]) -> str:
    """Of two table expressions: the HASH of each row whose number differs, and as NET how many more `new` has."""
    both = _weighed(dialect, new, old, columns)
    return f"SELECT {HASH}, SUM({WEIGHT}) AS {NET} FROM ({both}) AS strata_b GROUP BY {HASH} HAVING SUM({WEIGHT}) <> 0"


def _weighed(dialect: Dialect, new: str, old: str, columns: Sequence[Column]) -> str:
    return " UNION ALL ".join(
        f"SELECT {row_hash(dialect, columns)} AS {HASH}, {weight} AS {WEIGHT} FROM {side} AS strata_i"
        for weight, side in ((1, new), (-1, old))
    )


def difference(dialect: Dialect, new: str, old: str, columns: Sequence[Column], *within: str) -> str:
    """Of two queries that have the columns and HASH: all copies, on both sides, of each row whose number differs.

    Hashes tell apart what SQL finds equal, such as 1.0 and 1.00, or `ann` and `Ann` under a collation. Rows are
    counted apart for each value of the further columns `within`.
    """
    keys = ", ".join([HASH, *within])
    names = f"{listed_columns(dialect, columns)}, {keys}"
    both = " UNION ALL ".join(
        f"SELECT {names}, {weight} AS {WEIGHT} FROM ({side}) AS strata_s" for weight, side in ((1, new), (-1, old))
    )
    netted = f"SELECT strata_b.*, SUM({WEIGHT}) OVER (PARTITION BY {keys}) AS {NET} FROM ({both}) AS strata_b"
    return f"SELECT {names}, {WEIGHT} FROM ({netted}) AS strata_n WHERE {NET} <> 0"
