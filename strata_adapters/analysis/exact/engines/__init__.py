"""How each engine stands to the entries. Any two of them make a pair."""

from __future__ import annotations

from dataclasses import replace

from strata_adapters.analysis.exact.engines.bigquery import BIGQUERY
from strata_adapters.analysis.exact.engines.duckdb import DUCKDB
from strata_adapters.analysis.exact.engines.engine import STANDARD, Engine
from strata_adapters.analysis.exact.engines.postgres import POSTGRES
from strata_adapters.analysis.exact.engines.redshift import REDSHIFT
from strata_adapters.analysis.exact.engines.snowflake import SNOWFLAKE
from strata_adapters.analysis.exact.engines.spark import DATABRICKS, SPARK
from strata_adapters.analysis.exact.entries import ENTRIES
from strata_adapters.dialect import Dialect
from strata_adapters.errors import ProjectError, did_you_mean

ENGINES = {each.dialect: each for each in (DUCKDB, POSTGRES, SPARK, DATABRICKS, REDSHIFT, SNOWFLAKE, BIGQUERY)}


def source_engine(name: str) -> Engine:
    """That of a project's dialect."""
    return ENGINES.get(name, STANDARD)


def engine_of(dialect: Dialect) -> Engine:
    """That of a warehouse, with what its plugin adds or takes away."""
    engine = DUCKDB if dialect.sqlglot_name == DUCKDB.dialect else ENGINES.get(dialect.name, STANDARD)
    if unknown := sorted(dialect.spellings.keys() - ENTRIES.keys()):
        raise ProjectError(
            f"the dialect {dialect.name} spells '{unknown[0]}', which is no entry",
            hint=did_you_mean(unknown[0], ENTRIES),
        )
    spellings = {entry: spelling for entry, spelling in {**engine.spellings, **dialect.spellings}.items() if spelling}
    return replace(engine, spellings=spellings) if dialect.spellings else engine
