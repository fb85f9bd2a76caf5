"""Fingerprints of an input by join key. Keys are hashed into buckets, so that a ledger stays small."""

from __future__ import annotations

from collections.abc import Sequence

from strata_adapters.changes.fingerprints import Probe, fingerprint
from strata_adapters.changes.predicates import Term
from strata_adapters.dialect import Dialect
from strata_adapters.receipts import Fingerprint, InputRecord, Segment
from strata_adapters.tables import DataType, Kind
from strata_adapters.warehouse import Warehouse

#: The most fingerprints in a record. An input with fewer rows gets so many buckets that keys seldom share one.
MOST_STORED = 1 << 13
_FINE = 1 << 24
_INTEGER, _TEXT = DataType(Kind.INTEGER), DataType(Kind.STRING)


def bucket_sql(dialect: Dialect, join_keys: Sequence[Term], count: int) -> str:
    """Hashed as text, which is the same on both sides of a join even where the width of an integer is not."""
    hashed = dialect.row_hash([(dialect.to_text(key.sql, key.type), _TEXT) for key in join_keys])
    return dialect.cast(f"ABS({dialect.remainder(hashed, count)})", _INTEGER)


def bucket_term(dialect: Dialect, probe: Probe, count: int) -> Term:
    return Term(bucket_sql(dialect, [key for key in probe.keys if key], count), _INTEGER)


def scan_buckets(warehouse: Warehouse, table: str, probe: Probe, version: str | None) -> dict[str, Segment]:
    """One segment, named by its number of buckets."""
    [(rows,)] = warehouse.execute(f"SELECT COUNT(*) AS n FROM {table} AS strata_i")
    count = _FINE if rows <= MOST_STORED else MOST_STORED
    bucket = bucket_term(warehouse.dialect, probe, count)
    return {str(count): Segment(version, dict(fingerprint(warehouse, table, [bucket], probe.columns).items()))}


def changed_buckets(before: InputRecord, after: InputRecord) -> tuple[int, list[int]]:
    """A number of buckets that both records fit, and those of them that differ."""
    count = min(int(name) for record in (before, after) for name in record.segments)
    old, new = _folded(before, count), _folded(after, count)
    return count, sorted(bucket for bucket in {*old, *new} if old.get(bucket) != new.get(bucket))


def _folded(record: InputRecord, count: int) -> dict[int, Fingerprint]:
    """Fingerprints add up, and the smaller count divides the larger."""
    folded: dict[int, Fingerprint] = {}
    for (text,), (rows, hashes) in record.totals().items():
        earlier = folded.get(bucket := int(str(text)) % count, (0, 0))
        folded[bucket] = (earlier[0] + rows, earlier[1] + hashes)
    return folded
