"""What in a query can change its result while its inputs stay the same."""

from __future__ import annotations

import re

from sqlglot import exp

from strata_adapters.analysis.query import NOW, TODAY

_NOW_NAMES = frozenset({"now", "get_current_timestamp", "transaction_timestamp", "getdate"})
_VOLATILE_NODES: tuple[str, ...] = (
    "Current",
    "Rand",
    "Uuid",
    "Localtime",
    "Utc",
    "Systimestamp",
    "NextValueFor",
    "Seq",
    "Uniform",
)
_VOLATILE_NODES += ("Normal", "Zipf", "Shuffle", "SessionUser", "AI", "Predict")
_STEADY_NODES = (exp.Normalize,)
_GENERATORS = re.compile(
    r"generate_series|generate_subscripts|range|unnest|repeat|json_tree|regexp_matches|regexp_split_to_table"
    r"|string_to_table|jsonb_path_query|jsonb?_(?:(?:each|array_elements)(?:_text)?|object_keys|to_record(?:set)?)"
)
# These show how rows are stored, which no fingerprint covers.
_PSEUDO_COLUMNS = frozenset(
    {"rowid", "ctid", "xmin", "tableoid", "_partitiontime", "_partitiondate", "_table_suffix", "_file_name"}
)
_POSTGRES_PSEUDO_COLUMNS = frozenset({"xmax", "cmin", "cmax"})
# As a date or a timestamp, alone or in a range or an array, these words read the clock.
_CLOCK_TEXT = re.compile(r"(?:^|[,{\[(])[\W\d]*(?:now|today|tomorrow|yesterday)\b", re.IGNORECASE)
_NO_CLOCK_TEXT = frozenset({"duckdb", "bigquery", "snowflake"})


def clock_slot(node: exp.Expr) -> str | None:
    """NOW or TODAY, if the run's clock stands in for this node."""
    if isinstance(node, exp.CurrentDate) and not node.this:
        return TODAY
    if isinstance(node, exp.CurrentTimestamp | exp.Localtimestamp):
        return NOW
    is_now = isinstance(node, exp.Anonymous) and node.name.lower() in _NOW_NAMES and not node.expressions
    return NOW if is_now and not isinstance(node.parent, exp.Dot) else None


def volatile_cause(node: exp.Expr, dialect: str) -> str | None:
    """Why this node makes its query volatile, if it does."""
    if clock := clock_slot(node):
        return "it reads the clock" if clock == NOW else None
    if isinstance(node, exp.Func) and type(node).__name__.startswith(_VOLATILE_NODES):
        return None if isinstance(node, _STEADY_NODES) else f"it calls {node.sql(dialect)}"
    if isinstance(node, exp.Anonymous) and node.name.lower() == "age" and len(node.expressions) == 1:
        return "it reads the clock through age()"
    if isinstance(node, exp.Parameter | exp.SessionParameter):
        return f"it reads the session's {node.sql(dialect)}"
    if isinstance(node, exp.TableSample) and not node.args.get("seed"):
        return "it takes a random sample"
    if isinstance(node, exp.Table) and node.args.get("only"):
        return f"it reads ONLY {node.name}, whose own rows cannot be told from its children's"
    name = node.name.lower() if isinstance(node, exp.Column) else ""
    if name in _PSEUDO_COLUMNS or (dialect == "postgres" and name in _POSTGRES_PSEUDO_COLUMNS):
        return f"it reads the storage's own column {node.name}"
    return None


def clock_texts(nodes: list[exp.Expr], dialect: str) -> list[exp.Expr]:
    """The strings, such as 'today', that this warehouse reads from the clock if it takes them for a time."""
    strings = (node for node in nodes if node.is_string or isinstance(node, exp.RawString | exp.ByteString))
    return [] if dialect in _NO_CLOCK_TEXT else [node for node in strings if _CLOCK_TEXT.search(node.name)]


def is_typed_at_once(text: exp.Expr, nodes: list[exp.Expr], dialect: str) -> bool:
    """Whether the string is taken for a time while the query is parsed, or else never."""
    if dialect != "postgres":
        return False
    casts = (node.to for node in nodes if isinstance(node, exp.Cast))
    converts = any(node.key in ("date", "timestamp") for node in nodes) or any(
        not to.is_type(*exp.DataType.TEXT_TYPES, *exp.DataType.NUMERIC_TYPES) for to in casts
    )
    return isinstance(text.parent, exp.Predicate) or not converts


def generates_rows(call: exp.Expr) -> bool:
    """Whether a function in FROM makes rows from its arguments alone."""
    if isinstance(call, exp.Anonymous):
        return _GENERATORS.fullmatch(call.name.lower()) is not None
    return isinstance(call, exp.GenerateSeries | exp.Unnest | exp.Explode | exp.Repeat)
