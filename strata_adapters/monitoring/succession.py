"""Gives a dbt target the history that was kept under its URL, when Strata still made one from the profile."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from sqlite3 import Connection

#: The start of a dbt target's id. Those made from URLs are bare digests.
DBT_TARGET = "dbt "
_TABLES = ("commands", "runs", "spans", "latest", "alerted")
_OTHERS = f"site NOT LIKE '{DBT_TARGET}%'"


def predecessor(db: Connection, warehouse_id: str, worked_on: Iterable[tuple[str, datetime]]) -> str | None:
    """The one warehouse that has the most of these models at these times, unless this one has states already."""
    if db.execute("SELECT 1 FROM latest WHERE site = ?", [warehouse_id]).fetchone():
        return None
    asking = " UNION ".join(f"SELECT site, model, at FROM {table} WHERE {_OTHERS}" for table in ("runs", "spans"))
    seen = db.execute(asking).fetchall()
    times = {(model, at.timestamp()) for model, at in worked_on} if seen else set()
    counts = Counter(site for site, model, at in seen if (model, at) in times)
    best = [site for site, count in counts.items() if count == max(counts.values())]
    return best[0] if len(best) == 1 else None


def inherit(db: Connection, warehouse_id: str, old_id: str) -> None:
    """It copies, since two targets in one DuckDB file had one URL. An alert that waits goes to the first of them."""
    for table in _TABLES:
        columns = [name for _, name, *_ in db.execute(f"PRAGMA table_info({table})")]
        listed = ", ".join(name for name in columns if name not in ("id", "site"))
        rows = f"SELECT ?, {listed} FROM {table} WHERE site = ?{' ORDER BY id' * ('id' in columns)}"
        db.execute(f"INSERT OR IGNORE INTO {table} (site, {listed}) {rows}", (warehouse_id, old_id))
    db.execute("UPDATE outbox SET site = ? WHERE site = ?", (warehouse_id, old_id))
