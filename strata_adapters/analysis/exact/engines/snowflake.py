"""Snowflake, by its reference: https://docs.snowflake.com/en/sql-reference/functions-all"""

from __future__ import annotations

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
    same,
    shifts,
    with_types,
)
from strata_adapters.analysis.exact.entries import CALENDAR_PARTS, CALENDAR_UNITS, CLOCK_PARTS, SHIFTS

_PARTS = {"week": "WEEKISO", "isoyear": "YEAROFWEEKISO", "isodow": "DAYOFWEEKISO", "dayofyear": "DAYOFYEAR"}
# LISTAGG gives '' for no values.
_JOINED = f"CASE WHEN COUNT($text){OVER} > 0 THEN LISTAGG({{}}$text, $string){{}}{OVER} END"
_SIX_PLACES = "round(cast(printf('%.15g', {}) as decimal(38, 15)), 6)"

_SPELLINGS = {
    **COMMON,
    **same("$same is distinct from $same2", "$same is not distinct from $same2"),
    **infinite_quotient("inf"),
    "$integer // $integer2": "CAST(($integer - $integer % $integer2) / $integer2 AS BIGINT)",
    "log10($number)": f"LOG(10, {double('$number')})",
    **same("split_part($text, $string, $position)", "$text like $text2", "cast($fixed as varchar)"),
    "strpos($text, $text2)": "POSITION($text2 IN $text)",
    # REGEXP_LIKE must match the whole text.
    "regexp_matches($text, $regex)": "REGEXP_COUNT($text, $regex) > 0",
    "regexp_replace($text, $span, $replacement)": "REGEXP_REPLACE($text, $span, $replacement, 1, 1)",
    "regexp_replace($text, $span, $replacement, 'g')": "REGEXP_REPLACE($text, $span, $replacement)",
    **{f"{part}({time})": f"{own}({time})" for part, own in _PARTS.items() for time in ("$local", "$tz")},
    **{
        entry: f"{time} {sign} INTERVAL '$count {unit}'"
        if amount == "$count"
        else f"DATEADD({unit}, {sign}$integer, {time})"
        for entry, (time, sign, amount, unit) in SHIFTS.items()
    },
    **same("$date - $date2", "last_day($local)"),
    "make_date($integer, $integer2, $integer3)": "DATE_FROM_PARTS($integer, $integer2, $integer3)",
    **{f"epoch_us({time})": f"DATE_PART(EPOCH_MICROSECOND, {time})" for time in ("$ts", "$tz")},
    "to_timestamp($integer)": "TO_TIMESTAMP_LTZ($integer, 0)",
    "timezone($zone, $tz)": "CAST(CONVERT_TIMEZONE($zone, $tz) AS TIMESTAMP)",
    "strftime($local, $dayformat)": "TO_CHAR($local, $dayformat)",
    **{f"strftime({time}, $format)": f"TO_CHAR({time}, $format)" for time in ("$ts", "$tz")},
    "strptime($text, $wholeday)": "TO_DATE($text, $wholeday)",
    "quantile_cont($binary, $fraction)": f"PERCENTILE_CONT($fraction) WITHIN GROUP (ORDER BY {double('$binary')})",
    **{
        f"arg_{pick}($value, $ordered)": f"{pick.upper()}_BY($value, CASE WHEN $value IS NOT NULL THEN $ordered END)"
        for pick in ("min", "max")
    },
    "string_agg($text, $string)": _JOINED.format("", ""),
    "string_agg($text, $string order by $order)": _JOINED.format("", " WITHIN GROUP (ORDER BY $order)"),
    "string_agg(distinct $text, $string order by $text)": _JOINED.format("DISTINCT ", " WITHIN GROUP (ORDER BY $text)"),
    **{f"{end}_value($value ignore nulls)": f"{end.upper()}_VALUE($value) IGNORE NULLS" for end in ("first", "last")},
}
# TIMESTAMP_TZ keeps an offset of its own. Only TIMESTAMP_LTZ follows the session's zone.
_IN_ZONE = {
    entry: sql.replace("$tz", "CAST($tz AS TIMESTAMPTZ)")
    for entry, sql in _SPELLINGS.items()
    if entry != "cast($tz as timestamptz)"
}

_READINGS = {
    **COMMON_READINGS,
    **WHOLE_PARTS,
    **SPACE_TRIMS,
    **shifts(keeps_dates=True),
    **as_duckdb(*(f"{part}($time)" for part in (*CALENDAR_PARTS, *CLOCK_PARTS)), "ifnull($any, $any2)", "len($text)"),
    **as_duckdb("$text ilike $plain", "contains($text, $text2)", "date($time)", "cast($tz as date)", "round($float)"),
    **as_duckdb("$text || $printable", "$printable || $text", "count_if($bool)"),
    # A quotient of whole numbers has six decimals.
    "$integer / $integer2": _SIX_PLACES.format("$integer / $integer2"),
    "avg($integer)": _SIX_PLACES.format("avg($integer)"),
    "nvl($any, $any2)": "coalesce($any, $any2)",
    "zeroifnull($number)": "coalesce($number, 0)",
    "concat($text, $text2)": "$text || $text2",
    "concat($text, $text2, $text3)": "$text || $text2 || $text3",
    "to_date($time)": "cast($time as date)",
    **{f"date_trunc('{unit}', $date)": f"cast(date_trunc('{unit}', $date) as date)" for unit in CALENDAR_UNITS},
    **as_duckdb(*(f"date_trunc('{unit}', $tz)" for unit in (*CALENDAR_UNITS, "minute", "second"))),
    **{
        f"datediff({unit}, $time, $time2)": f"date_diff('{unit}', $time, $time2)"
        for unit in (*CALENDAR_PARTS, *CLOCK_PARTS)
    },
    **{
        f"dateadd({unit}, $integer, $date)": f"cast($date + interval ($integer) {unit} as date)"
        for unit in ("year", "month", "day")
    },
    **{
        f"dateadd({unit}, $integer, $time)": f"$time + interval ($integer) {unit}"
        for unit in ("year", "month", "day", *CLOCK_PARTS)
    },
}
_FORMATS = {"%Y": "YYYY", "%y": "YY", "%m": "MM", "%d": "DD", "%b": "MON", "%B": "MMMM", "%a": "DY", "%H": "HH24"}

SNOWFLAKE = Engine(
    "snowflake",
    spellings=with_types(_SPELLINGS | _IN_ZONE, TIMESTAMP="TIMESTAMP_NTZ", TIMESTAMPTZ="TIMESTAMP_LTZ"),
    readings=_READINGS,
    traits=frozenset(
        {"rows", "range", "rollup", "recursive", "qualify", "null order in windows", "whole frames", "bare units"}
    ),
    formats=_FORMATS | {"%I": "HH12", "%M": "MI", "%S": "SS", "%p": "AM", "%f": "FF6", "T": '"T"', "Z": '"Z"'},
    singles=(),
)
