"""BigQuery's rules, and its SQL on DuckDB."""

from __future__ import annotations

from collections.abc import Sequence

from sqlglot import exp

from strata_adapters import WarehouseError
from strata_adapters.tables import Column, Kind, find_column
from strata_conformance.profile import Profile, RuleBroken

_HOURS_AND_LONGER = ("HOUR", "DAY", "MONTH", "YEAR")
_TRUNCATIONS = {
    exp.DateTrunc: (Kind.DATE, ("MONTH", "YEAR")),
    exp.DatetimeTrunc: (Kind.TIMESTAMP, _HOURS_AND_LONGER),
    exp.TimestampTrunc: (Kind.TIMESTAMPTZ, _HOURS_AND_LONGER),
}
_MOST_CLUSTERING_COLUMNS = 4
_MOST_RANGES = 10_000


class BigQueryProfile(Profile):
    sends_through = "send"
    # A transaction takes no DDL at all: https://docs.cloud.google.com/bigquery/docs/transactions
    ddl_commits = True
    setup = ("CREATE MACRO farm_hash(text) AS CAST('0x' || substring(md5(text), 1, 15) AS BIGINT)",)

    # https://docs.cloud.google.com/bigquery/quotas
    longest_statement = 1_024_000

    def __init__(self) -> None:
        self._layouts: dict[tuple[str, str], list[str]] = {}

    def check_layout(self, create: exp.Create, columns: Sequence[Column]) -> None:
        """https://docs.cloud.google.com/bigquery/docs/reference/standard-sql/data-definition-language"""
        partitioning, clustering = _layout(create)
        if len(partitioning) > 1:
            raise RuleBroken("BigQuery partitions on one key")
        if partitioning and not _can_partition(partitioning[0], columns):
            raise RuleBroken(f"BigQuery cannot partition on {partitioning[0].sql('bigquery')}")
        # https://docs.cloud.google.com/bigquery/docs/clustered-tables
        if len(clustering) > _MOST_CLUSTERING_COLUMNS or len(set(clustering)) < len(clustering):
            raise RuleBroken("BigQuery clusters on at most four columns, each once")
        for key in clustering:
            if _kind(key, columns) in (None, Kind.FLOAT, Kind.JSON, Kind.OTHER):
                raise RuleBroken(f"BigQuery cannot cluster on {key.sql('bigquery')}")
        # https://github.com/malloydata/malloy/issues/1089
        if (partitioning or clustering) and create.expression and create.expression.args.get("order"):
            raise RuleBroken("a partitioned or clustered table cannot be made from a query with ORDER BY")

    def rewrite(self, statement: exp.Expr) -> list[exp.Expr]:
        if isinstance(statement, exp.Delete | exp.Update) and not statement.args.get("where"):
            raise RuleBroken(f"{statement.key.upper()} needs a WHERE")
        if isinstance(statement, exp.Set) and statement.sql("bigquery").startswith("SET @@time_zone = "):
            return [exp.Command(this="SET TimeZone =", expression=statement.expressions[0].this.right.sql())]
        self._follow_layouts(statement)
        statement = statement.copy()
        for node in reversed(list(statement.dfs())):
            if (local := _local(node)) is not node:
                node.replace(local)
        return [statement]

    def _follow_layouts(self, statement: exp.Expr) -> None:
        """A table cannot be replaced by one laid out otherwise: https://github.com/airbytehq/airbyte/issues/26215"""
        table = statement.find(exp.Table)
        if table is None or statement.args.get("kind") != "TABLE":
            return
        at = (table.db, table.name)
        if isinstance(statement, exp.Create):
            layout = [", ".join(key.sql("bigquery") for key in keys) for keys in _layout(statement)]
            if self._layouts.setdefault(at, layout) != layout and statement.args.get("replace"):
                raise WarehouseError("Cannot replace a table with a different partitioning spec.")
        elif isinstance(statement, exp.Drop):
            self._layouts.pop(at, None)
        elif (rename := statement.find(exp.AlterRename)) and at in self._layouts:
            self._layouts[table.db, rename.this.name] = self._layouts.pop(at)


def _layout(create: exp.Create) -> tuple[list[exp.Expr], list[exp.Expr]]:
    properties = create.args.get("properties") or exp.Properties()
    partitioning = properties.find(exp.PartitionedByProperty)
    clustering = properties.find(exp.Cluster, exp.ClusterProperty)
    keys = [partitioning.this] if partitioning else []
    if keys and isinstance(keys[0], exp.Schema | exp.Tuple):
        keys = keys[0].expressions
    return keys, [
        key.this if isinstance(key, exp.Ordered) else key for key in clustering.expressions
    ] if clustering else []


def _kind(node: exp.Expr, columns: Sequence[Column]) -> Kind | None:
    """None unless the node is a column of the table."""
    column = find_column(columns, node.name) if isinstance(node, exp.Column | exp.Identifier) else None
    return column.type.kind if column else None


def _can_partition(key: exp.Expr, columns: Sequence[Column]) -> bool:
    if isinstance(key, exp.DateTrunc | exp.DatetimeTrunc | exp.TimestampTrunc):
        kind, units = _TRUNCATIONS[type(key)]
        return _kind(key.this, columns) is kind and key.text("unit").upper() in units and not key.args.get("zone")
    if isinstance(key, exp.Date):
        return _kind(key.this, columns) in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ) and not key.args.get("zone")
    if isinstance(key, exp.RangeBucket) and isinstance(key.expression, exp.GenerateSeries):
        start, end, step = (int(key.expression.text(name) or 1) for name in ("start", "end", "step"))
        return _kind(key.this, columns) is Kind.INTEGER and 0 < (end - start) / step <= _MOST_RANGES
    return _kind(key, columns) is Kind.DATE


def _narrowed(total: exp.Expr) -> exp.Expr:
    """A sum has the type of what it adds, where DuckDB would widen it."""
    if isinstance(total.this if isinstance(total, exp.Window) else total, exp.CountIf):
        return exp.cast(total, "bigint")
    greatest = total.transform(lambda node: exp.Max(this=node.this.copy()) if isinstance(node, exp.Sum) else node)
    return exp.func("cast_to_type", total, greatest)


def _local(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.Table) and node.db.startswith("_"):
        raise RuleBroken(f"{node.db} is a hidden dataset: https://docs.cloud.google.com/bigquery/docs/datasets")
    is_sum = isinstance(node.this if isinstance(node, exp.Window) else node, exp.Sum | exp.CountIf)
    if is_sum and not (isinstance(node.parent, exp.Window) and node.arg_key == "this"):
        return _narrowed(node)
    if isinstance(node, exp.Extract) and node.name.upper() not in ("DATE", "TIME", "DATETIME"):
        return exp.cast(node, "bigint")  # DuckDB takes a part of a constant NULL for a float
    if isinstance(node, exp.FarmFingerprint):
        return exp.func("farm_hash", *node.expressions)
    if isinstance(node, exp.DataType) and node.this in (exp.DType.DECIMAL, exp.DType.BIGDECIMAL):
        if node.expressions and isinstance(node.parent, exp.Cast):
            raise RuleBroken("a cast takes no precision or scale")
        return exp.DataType.build("decimal(38,9)")
    return node
