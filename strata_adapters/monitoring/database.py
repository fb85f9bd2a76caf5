"""The history's SQLite file. It is apart from the warehouse, so that a check needs no right to write there."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from strata_adapters.errors import StrataError

#: Raise it with each change to the tables, and add the step from the version before to `_STEPS`.
FORMAT_VERSION = 2
_BUSY_SECONDS = 30
# `site` names a warehouse. Instants are seconds since 1970: `at` by the command's clock, `recorded` by the machine's.
_STEPS = (
    """
    CREATE TABLE commands (id INTEGER PRIMARY KEY, site, kind, at, recorded, seconds, counts, error);
    CREATE INDEX commands_site ON commands (site, kind, id);
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, site, model, at, recorded, action, seconds, rows,
        partitions, partition_keys, reasons, error
    );
    CREATE INDEX runs_model ON runs (site, model, id);
    CREATE INDEX runs_recorded ON runs (recorded);
    CREATE TABLE spans (id INTEGER PRIMARY KEY, site, model, at, recorded, state, expired, expires_at);
    CREATE INDEX spans_model ON spans (site, model, id);
    CREATE INDEX spans_recorded ON spans (recorded);
    CREATE TABLE latest (
        site, model, at, recorded, state, expired, expires_at, age, threshold, PRIMARY KEY (site, model)
    ) WITHOUT ROWID;
    CREATE TABLE alerted (site, alert, model, state, PRIMARY KEY (site, alert, model)) WITHOUT ROWID;
    CREATE TABLE outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, site, alert, recorded, body, claimed_until);
    """,
    "ALTER TABLE runs ADD COLUMN keys DEFAULT 'null';",
)


@contextmanager
def open_history(file: Path, *, writes: bool) -> Iterator[sqlite3.Connection]:
    """One transaction. To a reader, a file that does not exist is an empty history."""
    try:
        if writes and not file.parent.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            if file.parent.name == ".strata":
                (file.parent / ".gitignore").write_text("*\n")
        place = file if writes or file.exists() else ":memory:"
        with closing(sqlite3.connect(place, _BUSY_SECONDS, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            behind = _version(connection, file) < FORMAT_VERSION
            connection.execute("BEGIN IMMEDIATE" if writes or behind else "BEGIN")
            if behind:
                for statement in "".join(_STEPS[_version(connection, file) :]).split(";"):
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            yield connection
            connection.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        hint = "Name another file under [history] in strata.toml. Deleting it loses only the history."
        raise StrataError(f"the history {file} cannot be used: {error}", hint=hint) from None


def _version(connection: sqlite3.Connection, file: Path) -> int:
    version = int(connection.execute("PRAGMA user_version").fetchone()[0])
    if version > FORMAT_VERSION:
        hint = f"Upgrade Strata: this release reads formats up to {FORMAT_VERSION}."
        raise StrataError(f"the history {file} has format {version}, from a later Strata", hint=hint)
    return version
