"""The `strata` command, with DuckDB told to log each statement that it gets. The first argument is the log's file."""

import sys
from typing import Any

import duckdb

from strata_adapters.cli import main

_connect = duckdb.connect


def _connect_logging(*arguments: Any, **options: Any) -> duckdb.DuckDBPyConnection:
    connection = _connect(*arguments, **options)
    connection.execute("CALL enable_logging('QueryLog', storage_path = ?, storage_buffer_size = 0)", [sys.argv[1]])
    return connection


if __name__ == "__main__":
    duckdb.connect = _connect_logging
    sys.exit(main(sys.argv[2:]))
