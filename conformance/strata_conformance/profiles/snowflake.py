"""Snowflake's rules, and its SQL on DuckDB."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp, parse_one

from strata_adapters.tables import Column, Kind
from strata_conformance.profile import Profile, RuleBroken

_SEMI_STRUCTURED = ("VARIANT", "OBJECT", "ARRAY", "GEOGRAPHY")
_LONGEST_NAME = 255


class SnowflakeProfile(Profile):
    sends_through = "send"
    # https://docs.snowflake.com/en/sql-reference/transactions
    ddl_commits = True
    setup = (
        "CREATE MACRO snowflake_hash(v) AS CAST('0x' || substring(md5(CAST(to_json(v) AS TEXT)), 1, 15) AS BIGINT)",
    )

    def __init__(self) -> None:
        self._columns: dict[str, Sequence[Column]] = {}

    def check_layout(self, create: exp.Create, columns: Sequence[Column]) -> None:
        """https://docs.snowflake.com/en/sql-reference/sql/create-table

        https://docs.snowflake.com/en/user-guide/tables-clustering-keys
        """
        properties = create.args.get("properties") or exp.Properties()
        if properties.find(exp.PartitionedByProperty):
            raise RuleBroken("Snowflake's tables take no PARTITION BY")
        if properties.find(exp.CopyGrantsProperty) and not create.args.get("replace"):
            raise RuleBroken("COPY GRANTS needs OR REPLACE")
        clustering = properties.find(exp.Cluster, exp.ClusterProperty)
        # https://github.com/dbt-labs/dbt-core/issues/634
        if clustering and create.expression and not isinstance(create.this, exp.Schema):
            raise RuleBroken("CLUSTER BY beside a query needs a list of columns")
        # https://docs.snowflake.com/user-guide/data-cdp-storage-costs
        if "STAGE_" in create.this.name.upper() and not properties.find(exp.TransientProperty):
            raise RuleBroken("a staging table that is not transient is billed for eight days after it is dropped")
        self._columns[create.this.sql()] = columns
        self._check_clustering(clustering.expressions if clustering else (), columns)

    def _check_clustering(self, keys: Sequence[exp.Expr], columns: Sequence[Column]) -> None:
        by_name = {column.name: column for column in columns}
        for key in keys:
            if key.find(exp.AggFunc, exp.Window, exp.Query, exp.CurrentDate, exp.CurrentTimestamp, exp.Rand):
                raise RuleBroken(f"the clustering key {key.sql()} does not depend on one row alone")
            for read in key.find_all(exp.Column):
                column = by_name.get(read.name if read.this.quoted else read.name.upper())
                if column is None:
                    raise RuleBroken(f"the clustering key reads {read.sql()}, which the table lacks")
                nested = column.type.kind is Kind.JSON or column.type.native.startswith(_SEMI_STRUCTURED)
                if nested and read is key:
                    raise RuleBroken(f"Snowflake cannot cluster on {column.name}, which is {column.type}")

    def rewrite(self, statement: exp.Expr) -> list[exp.Expr]:
        if isinstance(statement, exp.Put | exp.Copy):
            return [_loading(statement)]
        if isinstance(statement, exp.Alter) and (clustering := statement.find(exp.Cluster, exp.ClusterProperty)):
            self._check_clustering(clustering.expressions, self._columns[statement.this.sql()])
            return []
        statement = statement.copy()
        for node in reversed(list(statement.dfs())):
            if (local := _local(node)) is not node:
                node.replace(local)
        return [statement]


def _local(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Identifier):
        # https://docs.snowflake.com/en/sql-reference/identifiers-syntax
        if len(node.name) > _LONGEST_NAME:
            raise RuleBroken(f"a name has more than {_LONGEST_NAME} characters")
        return node if node.quoted else exp.to_identifier(node.name.upper())
    if isinstance(node, exp.Anonymous) and node.name.upper() == "HASH":
        return exp.func("snowflake_hash", exp.Anonymous(this="row", expressions=node.expressions))
    if isinstance(node, exp.Anonymous) and node.name.upper() == "GET_DDL":
        return exp.Literal.string("")
    if isinstance(node, exp.ToChar) and node.text("format").endswith("EE"):
        return exp.cast(node.this, "text")
    if isinstance(node, exp.Collate) and node.text("expression") == "utf8":
        value: exp.Expr = node.this
        return value
    if isinstance(node, exp.JSONFormat):
        return exp.cast(node.this, "text")
    if isinstance(node, exp.DataType) and node.this is exp.DType.VARIANT:
        return exp.DataType.build("json")
    return node


def _loading(statement: exp.Put | exp.Copy) -> exp.Expr:
    """One table stands for every stage."""
    if isinstance(statement, exp.Put):
        path = exp.Literal.string(statement.name.removeprefix("file://")).sql("duckdb")
        return parse_one(
            "CREATE OR REPLACE TABLE snowflake_stage AS SELECT * FROM"
            f" read_csv({path}, header = false, all_varchar = true, delim = ',', allow_quoted_nulls = false)",
            read="duckdb",
        )
    return exp.insert("SELECT * FROM snowflake_stage", statement.this)
