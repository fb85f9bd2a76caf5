"""Databricks SQL on Delta tables, imitated on DuckDB."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar

from sqlglot import exp

from strata_adapters import WarehouseError
from strata_adapters.tables import Column, Kind, find_column
from strata_conformance.profile import Profile, RuleBroken

# https://docs.databricks.com/delta/clustering
_MOST_CLUSTERING_COLUMNS = 4
_COLUMNS_WITH_STATISTICS = 32
_UNCLUSTERED_KINDS = (Kind.BOOL, Kind.JSON, Kind.OTHER)
# https://docs.databricks.com/aws/en/tables/features/column-mapping.md
_NEED_COLUMN_MAPPING = set(" ,;{}()\n\t=")


class DatabricksProfile(Profile):
    setup = (
        # As the real one does, it skips NULLs.
        "CREATE MACRO xxhash64(parts) AS"
        " CAST(md5_number(CAST(to_json(list_filter(parts, lambda p: p IS NOT NULL)) AS VARCHAR)) >> 65 AS BIGINT)",
        "CREATE MACRO bround(x) AS round_even(x, 0)",
        "CREATE MACRO timestamp_micros(n) AS make_timestamptz(n)",
    )

    not_run: ClassVar[Mapping[str, str]] = {
        "schemas": r"SHOW SCHEMAS$",
        "policies": r"DESCRIBE TABLE EXTENDED ",
        "tags": r"SELECT tag_name FROM \S+\.information_schema\.",
    }

    def __init__(self) -> None:
        self._clustered: set[str] = set()

    def check_layout(self, create: exp.Create, columns: Sequence[Column]) -> None:
        properties = create.args["properties"].expressions if create.args.get("properties") else []
        partitioned = [
            key for p in properties if isinstance(p, exp.PartitionedByProperty) for key in p.this.expressions
        ]
        clustered = [key for p in properties if isinstance(p, exp.ClusterProperty) for key in p.expressions]
        if partitioned and clustered:
            raise RuleBroken("a table is partitioned or clustered, not both")
        if any(column.type.kind in (Kind.STRING, Kind.JSON, Kind.OTHER) for column in _named(partitioned, columns)):
            raise RuleBroken("a partition column cannot be nested, and would turn an empty string into NULL")
        if partitioned and len(partitioned) == len(columns):
            raise RuleBroken("not every column can be a partition column")
        if len(clustered) > _MOST_CLUSTERING_COLUMNS:
            raise RuleBroken(f"more than {_MOST_CLUSTERING_COLUMNS} clustering columns")
        for column in _named(clustered, columns):
            if column.type.kind in _UNCLUSTERED_KINDS or columns.index(column) >= _COLUMNS_WITH_STATISTICS:
                raise RuleBroken(f"{column.name} has no statistics to cluster by")
        # https://github.com/delta-io/delta/pull/2448
        if partitioned and create.args.get("replace") and create.this.sql() in self._clustered:
            raise WarehouseError("[DELTA_CLUSTERING_REPLACE_TABLE_WITH_PARTITIONED_TABLE] Replacing is not allowed.")
        if clustered:
            self._clustered.add(create.this.sql())
        mapped = any(each.name == "delta.columnMapping.mode" for each in properties)
        if not mapped and any(_NEED_COLUMN_MAPPING & set(column.name) for column in columns):
            raise RuleBroken("such a column name needs column mapping")

    def parseable(self, sql: str) -> str:
        """https://docs.databricks.com/aws/en/sql/language-manual/delta-clone"""
        return sql.partition(" TBLPROPERTIES ")[0] if " SHALLOW CLONE " in sql else sql

    def rewrite(self, statement: exp.Expr) -> list[exp.Expr]:
        if isinstance(statement, exp.Transaction | exp.Commit | exp.Rollback):
            raise RuleBroken("ordinary Delta tables have no transactions")
        if any(
            when.args.get("condition") and when.args["condition"].find(exp.Query)
            for when in statement.find_all(exp.When)
        ):
            raise RuleBroken("the conditions of MERGE take no subquery")
        statement = statement.copy()
        if isinstance(statement, exp.Alter) and statement.kind == "VIEW":
            statement = exp.Create(this=statement.this, kind="VIEW", replace=True, expression=statement.actions[0])
        for node in reversed(list(statement.find_all(exp.Anonymous, exp.TimeToStr))):
            _imitate(node)
        if isinstance(statement, exp.Insert) and statement.args.get("where"):
            return _replace_where(statement)
        return [statement]


def _named(keys: Sequence[exp.Expr], columns: Sequence[Column]) -> list[Column]:
    found = []
    for key in keys:
        column = find_column(columns, key.name) if isinstance(key, exp.Identifier | exp.Column) else None
        if column is None or column in found:
            raise RuleBroken(f"a layout takes the table's columns, each once, and not {key.sql()}")
        found.append(column)
    return found


def _imitate(call: exp.Expr) -> None:
    if isinstance(call, exp.Anonymous) and call.name.lower() == "xxhash64":
        call.set("expressions", [exp.Array(expressions=[exp.cast(part, "text") for part in call.expressions])])
    if isinstance(call, exp.TimeToStr) and call.text("format").endswith("%fxxxxx"):
        # sqlglot puts a conversion round the value, which would drop its zone.
        call.replace(exp.Cast(this=call.this.this, to=exp.DataType.build("text")))


def _replace_where(insert: exp.Insert) -> list[exp.Expr]:
    """https://docs.databricks.com/aws/en/delta/selective-overwrite"""
    where = insert.args["where"].pop()
    if where.find(exp.Query):
        raise RuleBroken("REPLACE WHERE takes no subquery")
    outside = exp.NullSafeNEQ(this=exp.paren(where), expression=exp.true())
    refusal = exp.Anonymous(this="error", expressions=[exp.Literal.string("a row does not match REPLACE WHERE")])
    check = exp.select(refusal).from_(insert.expression.subquery("q")).where(outside)
    return [check, exp.delete(insert.this.copy(), where=where), insert]
