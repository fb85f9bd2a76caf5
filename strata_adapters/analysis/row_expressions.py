"""Expressions whose value depends on one row alone, and when one is a function of others.

Columns are resolved to *cells*: the position of a FROM item, and the position of a column in it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from sqlglot import exp

from strata_adapters.tables import TEMPORAL, DataType

TypeOf = Callable[[exp.Expr], DataType | None]

# What is not listed may be an aggregate, or vary, so no key is traced through it.
_ROW_NODES = frozenset(
    """
    Paren Literal Null Boolean Var Identifier DataType DataTypeParam Interval Cast TryCast Case If Coalesce Nullif
    Add Sub Mul Div IntDiv Mod Neg Abs Floor Ceil Round Sign Greatest Least BitwiseAnd BitwiseRightShift
    And Or Not Is EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ Between In Like ILike
    Concat ConcatWs DPipe Lower Upper Trim Substring Left Right Length Pad Replace SplitPart MD5 RegexpExtract
    RegexpReplace JSONExtractScalar JSONPath JSONPathRoot JSONPathKey JSONPathSubscript
    Date TsOrDsToDate TsOrDsToTimestamp DateTrunc TimestampTrunc DatetimeTrunc DateBin LastDay DateFromParts DateAdd
    DateSub TsOrDsAdd DateDiff Extract Year Quarter Month Week WeekOfYear Day DayOfMonth DayOfWeek DayOfWeekIso
    DayOfYear Hour Minute TimeToStr StrToDate StrToTime UnixToTime TimeToUnix AtTimeZone ConvertTimezone
    """.split()  # noqa: SIM905
)
_ROW_FUNCTIONS = frozenset({"date_part", "datepart", "hash", "isoyear", "yearweek", "timezone"})

_NESTED_UNITS = ("second", "minute", "hour", "day", "month", "quarter", "year")
_PART_UNITS = {unit: unit for unit in _NESTED_UNITS[1:]} | dict.fromkeys(("week", "dow", "doy", "isodow"), "day")
_PART_NODES = {exp.Year: "year", exp.Quarter: "quarter", exp.Month: "month", exp.Day: "day", exp.Hour: "hour"}
_CALENDAR_FORMAT = re.compile(r"(?:%[Ymd]|[-/_. ])+")


def cell(item: int, position: int) -> exp.Column:
    return exp.column(str(position), table=str(item))


def cells(expression: exp.Expr) -> set[tuple[int, int]]:
    return {(int(column.table), int(column.name)) for column in expression.find_all(exp.Column)}


def items_in(expression: exp.Expr) -> set[int]:
    return {item for item, _ in cells(expression)}


def rebuild(node: exp.Expr, swap: Callable[[exp.Expr], exp.Expr | None]) -> exp.Expr | None:
    """A copy of a row expression, with each outermost node for which `swap` has a value replaced by that value.

    None if a column is left without one, or if this is not a row expression. Brackets are dropped, so that equal
    trees compare equal; `to_sql` puts them back.
    """
    while isinstance(node, exp.Paren):
        node = node.this
    if (value := swap(node)) is not None:
        return value.copy()
    listed = (
        node.name.lower() in _ROW_FUNCTIONS if isinstance(node, exp.Anonymous) else type(node).__name__ in _ROW_NODES
    )
    if not listed or node.args.get("field") or isinstance(node, exp.Identifier):
        return None
    arguments: dict[str, object] = {}
    for name, argument in node.args.items():
        given = argument if isinstance(argument, list) else [argument]
        rebuilt = [rebuild(each, swap) if isinstance(each, exp.Expr) else each for each in given]
        if any(new is None and old is not None for new, old in zip(rebuilt, given, strict=True)):
            return None
        arguments[name] = rebuilt if isinstance(argument, list) else rebuilt[0]
    copy = type(node)(**arguments)
    if isinstance(copy, exp.Coalesce):
        # Nested in pairs, as a chain of FULL JOIN … USING gives it.
        paired: exp.Expr = copy.this
        for fallback in copy.expressions:
            paired = exp.Coalesce(this=paired, expressions=[fallback])
        return paired
    return copy


def with_cells(expression: exp.Expr, value_of: Callable[[int, int], exp.Expr | None]) -> exp.Expr | None:
    """The expression with each cell replaced; None if one has no value."""
    return rebuild(
        expression, lambda node: value_of(int(node.table), int(node.name)) if isinstance(node, exp.Column) else None
    )


def to_sql(expression: exp.Expr, dialect: str) -> str:
    return str(bracketed(expression).sql(dialect, comments=False))


def bracketed(expression: exp.Expr) -> exp.Expr:
    """A copy with every operator in brackets."""
    root = exp.Paren(this=expression.copy())
    for node in reversed(list(root.this.dfs())):
        is_operator = isinstance(node, exp.Binary | exp.Unary | exp.Predicate | exp.AtTimeZone)
        if is_operator and not isinstance(node, exp.Paren):
            brackets = exp.Paren()
            node.replace(brackets)
            brackets.set("this", node)
    inner: exp.Expr = root.this.pop()
    return inner


def rewrite(
    expression: exp.Expr, equal: Sequence[tuple[exp.Expr, exp.Expr]], type_of: TypeOf, keep: Callable[[int], bool]
) -> exp.Expr | None:
    """The expression in terms of the second of each `equal` pair, and of the FROM items that `keep` accepts.

    With `cast(ts as date)` equal to `ds`, `year(ts)` becomes `year(cast(ds as timestamp))`: a year is a function of
    a day. `hour(ts)` gives None.
    """

    def swap(node: exp.Expr) -> exp.Expr | None:
        if isinstance(node, exp.Column) and keep(int(node.table)):
            return node
        for known, other in equal:
            if node == known:
                return other
        return _from_finer(node, equal, type_of)

    return rebuild(expression, swap)


def is_function_of(expression: exp.Expr, terms: Sequence[exp.Expr], type_of: TypeOf) -> bool:
    """Whether rows that SQL finds equal in all the terms have the same value of the expression."""
    used = cells(expression)
    exact = [term for term in terms if cells(term) & used and (found := type_of(term)) and found.is_exact]
    return rewrite(expression, [(term, term) for term in exact], type_of, lambda _: False) is not None


def truncation(node: exp.Expr) -> tuple[exp.Expr, str] | None:
    """For a chain of truncations in time, what is truncated and the coarsest unit."""
    if isinstance(node, exp.DateTrunc | exp.TimestampTrunc | exp.DatetimeTrunc):
        unit = node.text("unit").lower()
    elif isinstance(node, exp.Date | exp.TsOrDsToDate) or (isinstance(node, exp.Cast) and node.to.is_type("date")):
        unit = "day"
    else:
        return None
    if node.args.get("zone") or node.args.get("format") or node.expressions or not node.this:
        return None
    inner = truncation(node.this)
    if inner is None or not (determines(inner[1], unit) or determines(unit, inner[1])):
        return (node.this, unit) if unit in (*_NESTED_UNITS, "week") else None
    return inner[0], unit if determines(inner[1], unit) else inner[1]


def determines(finer: str, coarser: str) -> bool:
    """A day determines its week and its month. A week determines nothing, since it can straddle a month."""
    coarser = "day" if coarser == "week" else coarser
    return {finer, coarser} <= set(_NESTED_UNITS) and _NESTED_UNITS.index(finer) <= _NESTED_UNITS.index(coarser)


def _unit_read(node: exp.Expr) -> tuple[exp.Expr, str] | None:
    """The instant that a node reads, and the finest unit of it that matters."""
    if isinstance(node, exp.Extract) and node.name.lower() in _PART_UNITS:
        return node.expression, _PART_UNITS[node.name.lower()]
    if isinstance(node, exp.TimeToStr) and _CALENDAR_FORMAT.fullmatch(node.text("format")) and not node.text("zone"):
        return node.this, "day" if "%d" in node.text("format") else "month"
    for part, unit in _PART_NODES.items():
        if isinstance(node, part):
            return node.this, unit
    return truncation(node)


def _from_finer(node: exp.Expr, equal: Sequence[tuple[exp.Expr, exp.Expr]], type_of: TypeOf) -> exp.Expr | None:
    read = _unit_read(node)
    if read is None:
        return None
    instant, unit = read
    for known, other in equal:
        finer = truncation(known)
        if finer and finer[0] == instant and determines(finer[1], unit):
            instant_type = type_of(instant)
            if instant_type and instant_type.kind in TEMPORAL:
                stand_in = typed(other, instant_type)
                return rebuild(node, lambda inner: stand_in if inner == instant else None)  # noqa: B023
    return None


def typed(value: exp.Expr, data_type: DataType) -> exp.Cast:
    """A cast to a warehouse's own type, whose name is passed through as it is."""
    return exp.Cast(this=value.copy(), to=exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=data_type.native))
