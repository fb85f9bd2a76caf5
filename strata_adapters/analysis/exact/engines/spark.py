"""Spark in ANSI mode, held against the real engine by the differential test; and Databricks, which is built on it."""

from __future__ import annotations

from dataclasses import replace

from strata_adapters.analysis.exact.engines.engine import (
    COMMON,
    COMMON_READINGS,
    OVER,
    SPACE_TRIMS,
    WHOLE_PARTS,
    Engine,
    as_duckdb,
    double,
    infinite_quotient,
    logarithms,
    same,
    shifts,
    with_types,
)
from strata_adapters.analysis.exact.entries import CALENDAR_PARTS, CALENDAR_UNITS, INTEGERS, SHIFTS

# FLOOR gives an integer, which cannot hold every float.
_CUT = "({0} - {0} % 1)"
_PARTS = {"week": "WEEK", "isoyear": "YEAROFWEEK", "isodow": "DOW_ISO", "dayofyear": "DOY"}
_MICROSECONDS = {"hour": 3_600_000_000, "minute": 60_000_000, "second": 1_000_000}
_SECONDS = "EXTRACT(SECOND FROM $ts)"
# DATE_TRUNC would take a timestamp without a zone through the session's zone, in which some do not exist.
_REST = {"hour": f"MINUTE($ts), {_SECONDS}", "minute": f"0, {_SECONDS}", "second": f"0, {_SECONDS} % 1"}
_ZONED = "CAST($ts AS TIMESTAMPTZ)"
_HOUR_LATER = f"{_ZONED} + INTERVAL '1' HOUR"
_JOINED = f"CASE WHEN COUNT($text){OVER} > 0 THEN ARRAY_JOIN({{}}, $string) END"


def _shifted(time: str, sign: str, amount: str, unit: str) -> str:
    if time == "$tz" and unit in _MICROSECONDS:  # Spark takes 24 hours for a day of the calendar
        return f"TIMESTAMP_MICROS(UNIX_MICROS($tz) {sign} CAST({amount} AS BIGINT) * {_MICROSECONDS[unit]})"
    span = f"INTERVAL '$count' {unit.upper()}" if amount == "$count" else f"$integer * INTERVAL '1' {unit.upper()}"
    return (
        f"CAST($day AS TIMESTAMP) {sign} {span}" if time == "$day" and amount != "$count" else f"{time} {sign} {span}"
    )


_SPELLINGS = {
    **COMMON,
    **same("$bool is true", "$bool is false", "$same is distinct from $same2", "$same is not distinct from $same2"),
    **same(*(f"{pick}(${kind}, ${kind}2)" for kind in ("ordered", "text") for pick in ("greatest", "least"))),
    # Numbers
    **infinite_quotient(),
    "$integer // $integer2": "$integer DIV $integer2",
    "round($float)": "ROUND($float)",
    "trunc($dec)": _CUT.format("$dec"),
    "trunc($float)": "CASE WHEN ABS($float) < 1e16 THEN $float - $float % 1 ELSE $float END",
    **{
        f"{name}($binary)": f"CASE WHEN ABS($binary) < 1e16 THEN {double(f'{name.upper()}($binary)')} ELSE $binary END"
        for name in ("floor", "ceil")
    },
    # Spark gives NULL for the logarithm of what is not positive.
    **logarithms("LOG10"),
    "random()": "RAND()",
    **{f"cast($float as {name})": f"CAST(RINT($float) AS {name.upper()})" for name in INTEGERS},
    # Text
    "upper($text)": "UPPER(REPLACE($text, 'ß', 'ẞ'))",
    "lower($text)": "LOWER(TRANSLATE($text, 'İΣ', 'i\u03c3'))",
    **same("concat_ws($string, $*text)", "split_part($text, $string, $position)"),
    "strpos($text, $text2)": "INSTR($text, $text2)",
    "substring($text, $integer)": "SUBSTRING($text, $integer)",
    "left($text, $integer)": "LEFT($text, CASE WHEN $integer < 0 THEN LENGTH($text) + $integer ELSE $integer END)",
    "right($text, $integer)": "CASE WHEN $integer < 0 THEN SUBSTRING($text, 1 - $integer)"
    " ELSE RIGHT($text, $integer) END",
    **{
        f"{side}trim($text, $string)": f"TRIM({word} $string FROM $text)"
        for side, word in (("", "BOTH"), ("l", "LEADING"), ("r", "TRAILING"))
    },
    "$text like $text2": r"$text LIKE REPLACE($text2, '\\', '\\\\')",
    "regexp_matches($text, $regex)": "$text RLIKE $regex",
    "regexp_replace($text, $span, $replacement, 'g')": "REGEXP_REPLACE($text, $span, $replacement)",
    "regexp_extract($text, $span)": "REGEXP_EXTRACT($text, $span, 0)",
    **same(
        "regexp_extract($text, $capture, 1)",
        "cast($fixed as varchar)",
        "cast($bool as varchar)",
        "cast($ts as varchar)",
    ),
    # Time. Of an hour that comes twice, Spark takes the first.
    "cast($ts as timestamptz)": f"CASE WHEN CAST({_HOUR_LATER} AS TIMESTAMP) = $ts THEN {_HOUR_LATER}"
    f" ELSE {_ZONED} END",
    **{
        f"{part}({time})": f"CAST(EXTRACT({own} FROM {time}) AS BIGINT)"
        for part, own in _PARTS.items()
        for time in ("$local", "$tz")
    },
    **{f"second({time})": f"CAST(SECOND({time}) AS BIGINT)" for time in ("$ts", "$tz")},
    **{f"date_trunc('{unit}', $day)": f"TRUNC($day, '{unit}')" for unit in CALENDAR_UNITS[:-1]},
    **{
        f"date_trunc('{unit}', $ts)": f"CAST(TRUNC(CAST($ts AS DATE), '{unit}') AS TIMESTAMP)"
        for unit in CALENDAR_UNITS[:-1]
    },
    "date_trunc('day', $day)": "$day",
    "date_trunc('day', $ts)": "CAST(CAST($ts AS DATE) AS TIMESTAMP)",
    **{f"date_trunc('{unit}', $ts)": f"$ts - MAKE_DT_INTERVAL(0, 0, {rest})" for unit, rest in _REST.items()},
    **{entry: _shifted(*parts) for entry, parts in SHIFTS.items()},
    **{f"$date {sign} $integer": f"$date {sign} CAST($integer AS INTEGER)" for sign in "+-"},
    "$date - $date2": "DATEDIFF($date, $date2)",
    **same("make_date($integer, $integer2, $integer3)"),
    "last_day($local)": "LAST_DAY(CAST($local AS DATE))",
    "epoch_us($ts)": f"CAST((UNIX_DATE(CAST($ts AS DATE)) * 86400L + HOUR($ts) * 3600 + MINUTE($ts) * 60"
    f" + {_SECONDS}) * 1000000 AS BIGINT)",
    "epoch_us($tz)": "UNIX_MICROS($tz)",
    "to_timestamp($integer)": "TIMESTAMP_SECONDS($integer)",
    "strftime($local, $dayformat)": "DATE_FORMAT(CAST($local AS DATE), $dayformat)",
    "strftime($tz, $format)": "DATE_FORMAT($tz, $format)",
    "strptime($text, $wholeday)": "TO_DATE($text, $wholeday)",
    "unnest(generate_series($integer, $integer2))": "EXPLODE(CASE WHEN $integer <= $integer2"
    " THEN SEQUENCE(CAST($integer AS BIGINT), $integer2) END)",
    "unnest(generate_series($date, $date2, interval 1 day))": "EXPLODE(CAST(CASE WHEN $date <= $date2"
    " THEN SEQUENCE($date, $date2) END AS ARRAY<TIMESTAMP_NTZ>))",
    # Aggregates
    **same("bool_and($bool)", "bool_or($bool)"),
    "quantile_cont($binary, $fraction)": "PERCENTILE($binary, $fraction)",
    **{
        f"arg_{pick}($value, $ordered)": f"{pick.upper()}_BY($value, CASE WHEN $value IS NOT NULL THEN $ordered END)"
        for pick in ("min", "max")
    },
    "string_agg($text, $string)": _JOINED.format(f"COLLECT_LIST($text){OVER}"),
    "string_agg(distinct $text, $string order by $text)": _JOINED.format(f"ARRAY_SORT(COLLECT_SET($text){OVER})"),
    **{f"{end}_value($value ignore nulls)": f"{end.upper()}_VALUE($value) IGNORE NULLS" for end in ("first", "last")},
}

_READINGS = {
    **COMMON_READINGS,
    **WHOLE_PARTS,
    **SPACE_TRIMS,
    **{f"$date {sign} interval $count day": f"$date {sign} $count" for sign in "+-"},
    **shifts(keeps_dates=True),
    # A multiple of a day is an interval of seconds, which makes an instant of a date.
    **{f"$day {sign} $integer * interval '1' day": f"cast($day {sign} $integer as timestamptz)" for sign in "+-"},
    **as_duckdb("$integer / $integer2", "avg($integer)", "power($number, $number2)", "ifnull($any, $any2)"),
    **as_duckdb("stddev($binary)", "stddev_samp($binary)", "stddev_pop($binary)"),
    **as_duckdb(*(f"{part}($time)" for part in (*CALENDAR_PARTS, "hour", "minute")), "$date + $int", "$date - $int"),
    **as_duckdb("greatest($any, $*any2)", "least($any, $*any2)", "date($time)", "median($binary)"),
    **{
        f"{own}($float)": f"cast({name}($float) as bigint)"
        for own, name in (("floor", "floor"), ("ceil", "ceil"), ("ceiling", "ceil"))
    },
    **{f"cast(${kind} as {name})": f"cast(trunc(${kind}) as {name})" for kind in ("dec", "float") for name in INTEGERS},
    "ln($binary)": "ln(nullif(greatest(coalesce($binary, 0), 0), 0))",
    "upper($text)": "upper(replace($text, 'ß', 'SS'))",
    "lower($text)": "lower(replace($text, 'İ', 'i\u0307'))",
    "nvl($any, $any2)": "coalesce($any, $any2)",
    "count_if($bool)": "coalesce(count_if($bool), 0)",
    "concat($text, $text2)": "$text || $text2",
    "concat($text, $text2, $text3)": "$text || $text2 || $text3",
    "to_date($time)": "cast($time as date)",
    "date_add($date, $int)": "$date + $int",
    "date_sub($date, $int)": "$date - $int",
    **{f"trunc($date, '{unit}')": f"cast(date_trunc('{unit}', $date) as date)" for unit in CALENDAR_UNITS[:-1]},
    **{f"date_trunc('{unit}', $date)": f"date_trunc('{unit}', cast($date as timestamptz))" for unit in CALENDAR_UNITS},
    "date_format($date, $dayformat)": "strftime($date, $dayformat)",
}
_FORMATS = {"%Y": "yyyy", "%y": "yy", "%m": "MM", "%d": "dd", "%j": "DDD", "%b": "MMM", "%B": "MMMM", "%a": "EEE"}
_FORMATS |= {"%A": "EEEE", "%H": "HH", "%I": "hh", "%M": "mm", "%S": "ss", "%p": "a", "%f": "SSSSSS"}

SPARK = Engine(
    "spark",
    spellings=with_types(_SPELLINGS, VARCHAR="STRING", TIMESTAMP="TIMESTAMP_NTZ", TIMESTAMPTZ="TIMESTAMP"),
    readings=_READINGS,
    traits=frozenset(
        {
            *("rows", "range", "range distances", "dates as numbers", "rollup", "except all", "values"),
            *("null order in windows", "float exponents"),
        }
    ),
    formats=_FORMATS | {"T": "'T'", "Z": "'Z'"},
    singles=("REAL", "FLOAT"),
    regex_end=r"\z",
)
DATABRICKS = replace(SPARK, dialect="databricks")
