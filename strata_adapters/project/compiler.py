"""Compiles a project's SQL for one warehouse, through the cache."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from strata_adapters.analysis.query import Foreign, Query
from strata_adapters.dialect import Dialect
from strata_adapters.keys import bare_column
from strata_adapters.language.declarations import Text
from strata_adapters.project.cache import Cache, file_stamp
from strata_adapters.project.settings_file import located

# Known without sqlglot, which a run with nothing new to parse does not import.
BACKTICK_DIALECTS = frozenset({"bigquery", "databricks", "doris", "hive", "mysql", "spark", "spark2", "starrocks"})
BACKSLASH_DIALECTS = BACKTICK_DIALECTS | {"clickhouse", "redshift", "snowflake"}


def dialect_identity(dialect: Dialect) -> list[object]:
    """Changes when the plugin may write SQL in another way."""
    plugin_file = getattr(sys.modules.get(type(dialect).__module__), "__file__", None)
    return [dialect.name, file_stamp(Path(plugin_file)) if plugin_file else None, dict(dialect.spellings)]


@dataclass(frozen=True)
class Compiler:
    """`written_in` is the project's dialect, and `functions` those that it declares to exist on the warehouse."""

    written_in: str
    dialect: Dialect
    functions: frozenset[str]
    cache: Cache

    @cached_property
    def identity(self) -> list[object]:
        """All that can alter a compilation, beside the text."""
        return [self.written_in, *dialect_identity(self.dialect), sorted(self.functions)]

    def check_dialect(self) -> None:
        """Refuse a project's dialect that sqlglot does not know."""

        def compute() -> bool:
            from strata_adapters.analysis.parsing import check_dialect

            with located("strata.toml: dialect"):
                check_dialect(self.written_in)
            return True

        self.cache.get(["dialect", self.written_in], bool, compute)

    def query(self, sql: str, origin: Text, *, expression: bool = False, secret: bool = False) -> Query:
        """Compile a SELECT, or an expression. `sql` is what `origin` rendered to."""

        def compute() -> Query:
            from strata_adapters.analysis.translation import translate

            given = Foreign(sql, self.written_in, tuple(sorted(self.functions)), expression, secret)
            return translate(given, origin, self.dialect)

        return self.cache.get(["query", self.identity, sql, expression], Query, compute, secret=secret)

    def key(self, text: Text) -> str:
        """A `partition_by` entry as `PartitionKey.expression` holds it, in one spelling whatever its layout."""
        if name := bare_column(text.value):
            return name if name.isidentifier() else text.value

        def compute() -> str:
            from strata_adapters.analysis.translation import translate_key

            return translate_key(text, self.written_in, self.dialect, self.functions)

        return self.cache.get(["key", self.identity, text.value], str, compute)
