"""What is said of an engine, and what any engine that follows standard SQL does."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from strata_adapters.analysis.exact.entries import (
    CALENDAR_PARTS,
    CLOCK_PARTS,
    INTEGERS,
    LOGIC,
    SHIFTS,
    TRUNCATIONS,
    WINDOWS,
)

HOLE = re.compile(r"\$(\*?[a-z]+\d?)")
#: Marks where an aggregate's OVER clause goes, unless that is the end.
OVER = "$over"


@dataclass(frozen=True, eq=False)
class Engine:
    """`spellings` gives, for each entry that the engine has, SQL of its own that means the same.

    `readings` gives the meaning of further SQL of its own, as an expression over entries. `formats` has its code for
    each of `strftime`'s. `traits` names the clauses that it has, and its habits.
    """

    dialect: str
    spellings: Mapping[str, str]
    readings: Mapping[str, str]
    traits: frozenset[str]
    formats: Mapping[str, str] = field(default_factory=dict)
    #: Its names for a float of four bytes.
    singles: tuple[str, ...] = ("REAL", "FLOAT4")
    #: What makes text sort by code point.
    binary_collation: str = ""
    decimal_constant: str = "{}"
    regex_end: str = "$"
    is_reference: bool = False

    def values_column(self, place: int) -> str:
        return (
            f"col{place}"
            if self.is_reference
            else f"col{place + 1}"
            if self.dialect in ("spark", "databricks")
            else f"column{place + 1}"
        )


def same(*entries: str) -> dict[str, str]:
    """Entries that are spelt as in DuckDB."""
    return {
        entry: re.sub(r"'[^']*'|\$\*?\w+|(\w+)", lambda found: (found[1] or "").upper() or found[0], entry)
        for entry in entries
    }


def as_duckdb(*patterns: str) -> dict[str, str]:
    """Readings of SQL that means what it means to DuckDB."""
    return {pattern: pattern for pattern in patterns}


def with_types(spellings: Mapping[str, str], **names: str) -> dict[str, str]:
    """With the engine's own name for each type that is cast to."""
    return {
        entry: re.sub(r"(?<= AS )\w+", lambda found: names.get(found[0], found[0]), sql)
        for entry, sql in spellings.items()
    }


def without(spellings: Mapping[str, str], entries: Iterable[str]) -> dict[str, str]:
    left_out = set(entries)
    return {entry: sql for entry, sql in spellings.items() if entry not in left_out}


def double(hole: str) -> str:
    return f"CAST({hole} AS DOUBLE)"


def half_away(value: str) -> str:
    """A float, rounded with halves away from zero, whichever way the engine's ROUND takes them."""
    return f"CASE WHEN ABS({value} - ROUND({value})) = 0.5 THEN {value} + SIGN({value}) / 2 ELSE ROUND({value}) END"


def half_even(value: str) -> str:
    """The same, with halves to even."""
    return f"CASE WHEN ABS({value} - ROUND({value})) = 0.5 THEN 2 * ROUND({value} / 2) ELSE ROUND({value}) END"


def _to_digits() -> str:
    """DuckDB rounds a float's exact value, so 2.675 gives 2.67, although 2.675 * 100 gives 267.5.

    Where the product is such a half, its error decides. That is found exactly by cutting the float in two (Dekker).
    """
    power, spread = "1e$digits", "$float * 134217729"
    scaled, high = f"$float * {power}", f"({spread} - ({spread} - $float))"
    error = f"{high} * {power} - {scaled} + ($float - {high}) * {power}"
    return (
        f"CASE WHEN NOT ABS({scaled}) < 4.5e15 THEN $float"
        f" WHEN ABS({scaled} - ROUND({scaled})) <> 0.5 THEN ROUND({scaled}) / {power}"
        f" WHEN ({error}) * $float < 0 THEN ({scaled} - SIGN($float) / 2) / {power}"
        f" ELSE ({scaled} + SIGN($float) / 2) / {power} END"
    )


#: A float as a whole number of a decimal's last digit.
IN_LAST_DIGITS = half_away("($float * 1e$scale)")


def logarithms(to_base_ten: str) -> dict[str, str]:
    """For an engine in which those of zero and of negative numbers are no floats."""
    zero, negative = double("'-Infinity'"), double("'NaN'")
    start = f"CASE WHEN $number = 0 THEN {zero} WHEN $number < 0 THEN {negative}"
    return {
        f"{name}($number)": f"{start} ELSE {own}({double('$number')}) END"
        for name, own in (("ln", "LN"), ("log10", to_base_ten))
    }


def infinite_quotient(infinity: str = "Infinity") -> dict[str, str]:
    """For an engine in which division by zero fails."""
    top, bottom = double("$number"), f"NULLIF({double('$number2')}, 0)"
    return {
        "$number / $number2": f"CASE WHEN $number2 = 0 THEN {top} * {double(repr(infinity))} ELSE {top} / {bottom} END"
    }


_SQL92 = {
    **without(
        same(*LOGIC),
        (entry for entry in LOGIC if entry.startswith(("greatest", "least", "$bool is")) or "distinct" in entry),
    ),
    "$bool is true": "COALESCE($bool, FALSE)",
    "$bool is false": "COALESCE(NOT $bool, FALSE)",
    "$same is distinct from $same2": "COALESCE($same <> $same2, ($same IS NULL) <> ($same2 IS NULL))",
    "$same is not distinct from $same2": "COALESCE($same = $same2, ($same IS NULL) AND ($same2 IS NULL))",
    **{
        f"{pick}(${kind}, ${kind}2)": f"CASE WHEN ${kind} {sign} ${kind}2 OR ${kind}2 IS NULL THEN ${kind}"
        f" ELSE ${kind}2 END"
        for kind in ("ordered", "text")
        for pick, sign in (("greatest", ">"), ("least", "<"))
    },
    **same("$number + $number2", "$number - $number2", "$number * $number2", "-$measure", "abs($measure)"),
    **same("$exact % $exact2", "round($dec)", "round($dec, $digits)", "floor($dec)", "ceil($dec)"),
    **{
        f"$number / {divisor}": f"{double('$number')} / {double(divisor.replace('nullif', 'NULLIF'))}"
        for divisor in ("$divisor", "nullif($number2, 0)", "$number2")
    },
    **{f"{name}($binary)": f"{name.upper()}({double('$binary')})" for name in ("floor", "ceil")},
    **{f"{name}($number)": f"{name.upper()}({double('$number')})" for name in ("sqrt", "exp", "ln")},
    "power($number, $number2)": f"POWER({double('$number')}, {double('$number2')})",
    **same("$text || $text2", "upper($text)", "lower($text)", "length($text)", "replace($text, $string, $text2)"),
    **same("substring($text, $position)", "substring($text, $position, $size)"),
    **same("$text like $plain", "$text like $string escape $escape"),
    **same(*(f"{side}trim($text, $string)" for side in ("", "l", "r"))),
    **same(*(f"cast(${kind} as {name})" for kind in ("integer", "text") for name in INTEGERS)),
    **{f"cast($dec as {name})": f"CAST(ROUND($dec) AS {name.upper()})" for name in INTEGERS},
    **{
        f"cast($bool as {name})": f"CAST(CASE WHEN $bool THEN 1 WHEN NOT $bool THEN 0 END AS {name.upper()})"
        for name in INTEGERS
    },
    **same("cast($measure as double)", "cast($text as double)"),
    **same("cast($exact as decimal($precision, $scale))", "cast($text as decimal($precision, $scale))"),
    **same(*(f"cast(${kind} as varchar)" for kind in ("text", "label", "integer", "date"))),
    "cast($bool as varchar)": "CASE WHEN $bool THEN 'true' WHEN NOT $bool THEN 'false' END",
    "cast($bool as boolean)": "$bool",
    "cast($integer as boolean)": "$integer <> 0",
    **same(*(f"cast(${kind} as {name})" for kind in ("local", "tz", "text") for name in ("date", "timestamp"))),
    **same(*(f"cast(${kind} as timestamptz)" for kind in ("day", "ts", "tz", "text"))),
    **same("count(*)", "count($value)", "count(distinct $same)", "sum($integer)", "sum($number)", "avg($float)"),
    **same(
        "grouping($value)",
        "sum(distinct $integer)",
        "sum(distinct $dec)",
        "min($ordered)",
        "max($ordered)",
        "min($text)",
        "max($text)",
    ),
    # Some engines cut the average of integers, and most round that of decimals.
    **{
        f"avg({kind})": f"CAST(SUM({kind}){OVER} AS DOUBLE) / NULLIF(COUNT({kind}){OVER}, 0)"
        for kind in ("$integer", "$dec")
    },
    **{
        f"bool_{name}($bool)": f"{pick}(CASE WHEN $bool THEN 1 WHEN NOT $bool THEN 0 END){OVER} = 1"
        for name, pick in (("and", "MIN"), ("or", "MAX"))
    },
    **same(*(entry for entry in WINDOWS if "ignore" not in entry)),
}
#: What the engines that Strata knows have in common. Each lists how it differs.
COMMON = {
    **_SQL92,
    **{
        f"{part}({time})": f"CAST(EXTRACT({part.upper()} FROM {time}) AS BIGINT)"
        for part in CALENDAR_PARTS
        for time in ("$local", "$tz")
    },
    **{
        f"{part}({time})": f"CAST(EXTRACT({part.upper()} FROM {time}) AS BIGINT)"
        for part in CLOCK_PARTS
        for time in ("$ts", "$tz")
    },
    **same("left($text, $position)", "right($text, $position)", "md5($text)"),
    **same("lpad($text, $position, $string)", "rpad($text, $position, $string)", "trunc($dec)", "trunc($float)"),
    **same("$date + $integer", "$date - $integer", *TRUNCATIONS),
    **{
        f"{name}($number)": f"{name.upper()}({double('$number')})"
        for name in ("stddev_samp", "stddev_pop", "var_samp", "var_pop")
    },
    "round($float)": half_away("$float"),
    "round($float, $digits)": _to_digits(),
    **{f"cast($float as {name})": f"CAST({half_even('$float')} AS {name.upper()})" for name in INTEGERS},
    "cast($float as decimal($precision, $scale))": f"CAST({IN_LAST_DIGITS} / 1e$scale AS DECIMAL($precision, $scale))",
    "sign($number)": "CAST(SIGN($number) AS INTEGER)",
}
#: What means the same in every dialect, and is not the spelling of an entry.
COMMON_READINGS = {
    **as_duckdb("round($integer)", "round($integer, $digits)", "cast($dec as integer)", "cast($dec as bigint)"),
    **as_duckdb("avg($float)", "sqrt($binary)", "exp($binary)", "ln($binary)", "floor($float)", "ceil($float)"),
    **as_duckdb(
        "$same is distinct from $same2", "$same is not distinct from $same2", "$bool is true", "$bool is false"
    ),
    **as_duckdb("$float / $number", "$number / $float", "upper($text)", "lower($text)", "length($text)"),
    **as_duckdb("min($text)", "max($text)", "$text between $text2 and $text3", "coalesce($any)"),
    **as_duckdb(*(f"$text {sign} $text2" for sign in ("<", "<=", ">", ">="))),
    "date_trunc('hour', $tz)": "date_trunc('minute', $tz) - interval (minute($tz)) minute",
    "char_length($text)": "length($text)",
    "position($text2 in $text)": "strpos($text, $text2)",
    "mod($exact, $exact2)": "$exact % $exact2",
    "ceiling($dec)": "ceil($dec)",
    "ceiling($float)": "ceil($float)",
    "substr($text, $position)": "substring($text, $position)",
    "substr($text, $position, $size)": "substring($text, $position, $size)",
}
#: Readings for an engine whose `trim` takes only spaces, and whose date parts are whole numbers.
SPACE_TRIMS = {f"{side}trim($text)": f"{side}trim($text, ' ')" for side in ("", "l", "r")}
WHOLE_PARTS = {f"extract({part} from $time)": f"{part}($time)" for part in (*CALENDAR_PARTS, "hour", "minute")}


def shifts(*, keeps_dates: bool, zoned: bool = False) -> dict[str, str]:
    """Readings of a time plus an interval, which is a multiple of one unit however it was written."""
    return {
        f"{time} {sign} $integer * interval '1' {unit}": (
            f"cast({entry} as date)" if keeps_dates and time == "$day" else entry
        )
        for entry, (time, sign, amount, unit) in SHIFTS.items()
        if amount == "$integer" and (zoned or time != "$tz")
    }


#: For a dialect of which nothing more is known. It is written through sqlglot, and `Dialect.adapt`.
STANDARD = Engine(
    "duckdb",
    spellings={
        **_SQL92,
        **{entry: sql for entry, sql in COMMON.items() if "EXTRACT" in sql and "SECOND" not in sql},
        **{
            entry: f"{time} {sign} INTERVAL '$count' {unit.upper()}"
            for entry, (time, sign, amount, unit) in SHIFTS.items()
            if amount == "$count"
        },
    },
    readings={**WHOLE_PARTS, **SPACE_TRIMS, **as_duckdb("avg($float)", "$float / $number", "$number / $float")},
    traits=frozenset({"rows", "range", "rollup", "recursive", "null order in windows", "float exponents"}),
)
