"""The tables and files that a query reads."""

from __future__ import annotations

from sqlglot import exp

from strata_adapters.analysis.query import Reference, slot
from strata_adapters.dialect import Dialect

_FILE_READERS = frozenset(
    {
        *("read_parquet", "parquet_scan", "read_csv", "read_csv_auto", "read_text", "read_blob"),
        *("read_json", "read_json_auto", "read_json_objects", "read_ndjson", "read_ndjson_auto"),
    }
)
_FILE_ENDINGS = (".parquet", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".gz", ".zst")
_VIRTUAL_COLUMNS = frozenset({"filename", "file_row_number", "file_index"})


def reference_to(table: exp.Table, dialect: Dialect) -> Reference | None:
    """What a table node that is no CTE reads; None if that cannot be observed."""
    if any(table.args.get(clause) for clause in ("when", "version", "system_time", "changes")):
        return None
    if not isinstance(table.this, exp.Identifier):
        return _files_in_call(table, table.this, dialect) if isinstance(table.this, exp.Func) else None
    if not table.db and table.this.quoted and table.name.lower().endswith(_FILE_ENDINGS):
        ending = table.name.lower().removesuffix(".gz").removesuffix(".zst").rpartition(".")[2]
        reader = "read_parquet" if ending == "parquet" else "read_json" if "json" in ending else "read_csv"
        return _files_in_call(table, exp.Anonymous(this=reader, expressions=[exp.Literal.string(table.name)]), dialect)
    parts = [part for part in table.parts if isinstance(part, exp.Identifier)]
    return Reference(tuple(part.name for part in parts), tuple(stored_name(part, dialect) for part in parts))


def stored_name(name: exp.Identifier, dialect: Dialect) -> str:
    """How the warehouse spells a name. Quotes keep capitals; around a lower-case name they only guard a keyword."""
    return name.name if name.quoted and not name.name.islower() else dialect.fold(name.name)


def function_name(call: exp.Func) -> str:
    return (call.name if isinstance(call, exp.Anonymous) else call.sql_name()).lower()


def _files_in_call(table: exp.Table, call: exp.Func, dialect: Dialect) -> Reference | None:
    name = function_name(call)
    arguments = call.expressions if isinstance(call, exp.Anonymous) else list(call.iter_expressions())
    if name not in _FILE_READERS or not arguments:
        return None
    paths = arguments[0].expressions if isinstance(arguments[0], exp.Array) else arguments[:1]
    if not paths or not all(path.is_string and "://" not in path.name for path in paths):
        return None
    patterns = tuple(path.name for path in paths)
    virtual = any(column.name.lower() in _VIRTUAL_COLUMNS for column in table.root().find_all(exp.Column))
    if name in ("read_parquet", "parquet_scan") and len(arguments) == len(paths) == 1 and not virtual:
        return Reference(patterns=patterns)
    kept = exp.Anonymous(this=name, expressions=[exp.Var(this=slot(0)), *(each.copy() for each in arguments[1:])])
    return Reference(patterns=patterns, call=tuple(kept.sql(dialect.sqlglot_name).split(slot(0))))
