"""A throwaway project on DuckDB, PostgreSQL or a lake, with one way to send SQL to each."""

import contextlib
import io

from strata_adapters import connect
from strata_adapters.cli import main
from support import Finished, Sandbox


class Place(Sandbox):
    def __init__(self, kind, folder, url=None):
        super().__init__(folder)
        self.kind = kind
        self.url = url or (f"iceberg://{folder}/lake" if kind == "lake" else f"duckdb://{self.database}")
        self.settings = f'warehouse = "{self.url}"\ndialect = "{"postgres" if url else "duckdb"}"\n'
        self.write(self.settings, "strata.toml")
        with connect(self.url) as warehouse:
            warehouse.create_schemas()
            self.schema, self.catalog = warehouse.schema, warehouse.database()

    def sql(self, *statements):
        with connect(self.url) as warehouse:
            return [[tuple(row) for row in warehouse.execute(each)] for each in statements][-1]

    def has(self, table):
        with connect(self.url) as warehouse:
            return bool(warehouse.tables([warehouse.model_relation(table)]))

    def command(self, *words):
        """For the commands that take no project's folder first."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.chdir(self.folder), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            return Finished(main(list(words)), out.getvalue(), err.getvalue())

    def select(self, query):
        return sorted(self.sql(query), key=repr)

    def assert_equals(self, model, query):
        assert self.select(f"select * from {model}") == self.select(query), f"{model} differs from a rebuild"
