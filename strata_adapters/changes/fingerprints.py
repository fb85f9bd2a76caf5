"""Row counts and hash sums, computed in the warehouse."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from strata_adapters.changes.predicates import Term, Terms
from strata_adapters.dialect import Dialect
from strata_adapters.partitioning import Partition, Slice
from strata_adapters.receipts import Fingerprint, PartitionRecord, content_of, digest
from strata_adapters.tables import Column, DataType, Kind, Relation, typed_names
from strata_adapters.warehouse import Warehouse


@dataclass(frozen=True)
class Probe:
    """How an input is fingerprinted for one model: over these columns, by these keys or by their hash."""

    columns: tuple[Column, ...]
    keys: Terms
    hash_version: str
    by_bucket: bool = False

    @property
    def name(self) -> str:
        columns = typed_names(self.columns)
        return digest(
            [self.hash_version, columns, [key and key.sql for key in self.keys], *["buckets"] * self.by_bucket]
        )

    def slice_of(self, values: Partition) -> Slice:
        """From the values of the keys that it has. Each of the others is left open."""
        remaining = iter(values)
        return tuple(next(remaining) if key else ... for key in self.keys)


def fingerprint(
    warehouse: Warehouse, table: str, groups: Sequence[Term], columns: Sequence[Column], where: str | None = None
) -> dict[Partition, Fingerprint]:
    """The fingerprint of each group that has rows, by the text of its values."""
    dialect = warehouse.dialect
    inner = [f"{term.sql} AS g{number}" for number, term in enumerate(groups)]
    hashed = row_hash(dialect, columns)
    texts = [f"{dialect.to_text(f'g{number}', term.type)} AS t{number}" for number, term in enumerate(groups)]
    select = (
        f"SELECT {', '.join([*texts, 'COUNT(*) AS n', 'SUM(h) AS total'])}"
        f" FROM (SELECT {', '.join([*inner, f'{hashed} AS h'])}"
        f" FROM {table} AS strata_i{f' WHERE {where}' if where else ''})"
        f" AS strata_q{' GROUP BY ' if groups else ''}{', '.join(f'g{number}' for number in range(len(groups)))}"
    )
    return {tuple(key): (int(rows), int(total)) for *key, rows, total in warehouse.execute(select) if rows}


def measure_tables(
    warehouse: Warehouse, tables: Mapping[Relation, Sequence[Column]]
) -> dict[Relation, tuple[int, str]]:
    """The number of rows and the content of each table, as a receipt holds them."""
    dialect, relations, found = warehouse.dialect, list(tables), {}
    for start in range(0, len(relations), size := warehouse.tables_per_statement):
        selects = (
            f"SELECT {number} AS t, COUNT(*) AS n, SUM(h) AS total"
            f" FROM (SELECT {row_hash(dialect, tables[at])} AS h FROM {dialect.relation(at)} AS strata_i) AS strata_q"
            for number, at in enumerate(relations[start : start + size], start)
        )
        for number, rows, total in warehouse.execute(" UNION ALL ".join(selects)):
            found[relations[int(number)]] = (int(rows), content_of(warehouse.hash_version, int(total or 0)))
    return found


def row_hash(dialect: Dialect, columns: Sequence[Column]) -> str:
    return dialect.row_hash([(dialect.quote(column.name), column.type) for column in columns]) if columns else "0"


def list_partitions(
    warehouse: Warehouse, table: str, keys: Sequence[Term], hashed: Sequence[Column], version: str
) -> dict[Partition, PartitionRecord]:
    """A table's partitions, with the sum of their rows' hashes over the `hashed` columns, if there are any."""
    groups = partition_groups(warehouse.dialect, keys)
    return {
        partition: PartitionRecord(rows, version, str(total) if hashed else None)
        for partition, (rows, total) in fingerprint(warehouse, table, groups, hashed).items()
    }


def partition_groups(dialect: Dialect, keys: Sequence[Term]) -> list[Term]:
    """Terms by which rows are grouped together only if their partitions have the same name."""
    return [k if k.type.is_exact else Term(dialect.to_text(k.sql, k.type), DataType(Kind.STRING)) for k in keys]
