"""Redshift, by its developer guide: https://docs.aws.amazon.com/redshift/latest/dg/c_SQL_functions.html"""

from __future__ import annotations

from strata_adapters.analysis.exact.engines.engine import (
    COMMON,
    COMMON_READINGS,
    SPACE_TRIMS,
    WHOLE_PARTS,
    Engine,
    as_duckdb,
    double,
    infinite_quotient,
    same,
    shifts,
    with_types,
    without,
)
from strata_adapters.analysis.exact.engines.postgres import FORMATS
from strata_adapters.analysis.exact.entries import CALENDAR_PARTS, CALENDAR_UNITS, CLOCK_PARTS, SHIFTS, TRUNCATIONS

_LOCAL = "CAST($tz AS TIMESTAMP)"


def _shifted(time: str, sign: str, amount: str, unit: str) -> str:
    if amount == "$count" and time != "$tz":
        return (
            f"{time} {sign} INTERVAL '$count {unit}'"
            if unit not in ("year", "month")
            else f"DATEADD({unit}, {sign}($count), {time})"
        )
    if time != "$tz":
        return f"DATEADD({unit}, {sign}{amount}, {time})"
    # DATEADD takes no time zone.
    if unit in CLOCK_PARTS:
        return (
            f"TIMEZONE('UTC', DATEADD({unit}, {sign}{amount}, TIMEZONE('UTC', $tz)))"
            if amount != "$count"
            else f"$tz {sign} INTERVAL '$count {unit}'"
        )
    return f"CAST(DATEADD({unit}, {sign}{amount}, {_LOCAL}) AS TIMESTAMPTZ)"


_SPELLINGS = {
    # LAG has no default.
    **without(COMMON, (f"{name}($any, $size, $any2)" for name in ("lag", "lead"))),
    **same(*(f"{pick}(${kind}, ${kind}2)" for kind in ("ordered", "text") for pick in ("greatest", "least"))),
    **infinite_quotient(),
    "$integer // $integer2": "$integer / $integer2",
    "log10($number)": f"LOG({double('$number')})",
    **same("random()", "split_part($text, $string, $position)", "strpos($text, $text2)", "cast($fixed as varchar)"),
    "trim($text, $string)": "BTRIM($text, $string)",
    "$text like $text2": r"$text LIKE REPLACE($text2, '\\', '\\\\')",
    "regexp_matches($text, $regex)": "$text ~ $regex",
    # It replaces every match, and has no way to replace the first.
    "regexp_replace($text, $span, $replacement, 'g')": "REGEXP_REPLACE($text, $span, $replacement)",
    **{
        f"{part}({time})": f"CAST(EXTRACT({own} FROM {time}) AS BIGINT)"
        for part, own in (("week", "WEEK"), ("dayofyear", "DOY"))
        for time in ("$local", "$tz")
    },
    **{f"isodow({time})": f"(CAST(EXTRACT(DOW FROM {time}) AS BIGINT) + 6) % 7 + 1" for time in ("$local", "$tz")},
    **{f"second({time})": f"CAST(FLOOR(EXTRACT(SECOND FROM {time})) AS BIGINT)" for time in ("$ts", "$tz")},
    **{f"date_trunc('{unit}', $day)": f"DATE_TRUNC('{unit}', CAST($day AS TIMESTAMP))" for unit in CALENDAR_UNITS},
    **{
        f"date_trunc('{unit}', $tz)": f"CAST(DATE_TRUNC('{unit}', {_LOCAL}) AS TIMESTAMPTZ)"
        for time, unit in TRUNCATIONS.values()
        if time == "$tz"
    },
    **{entry: _shifted(*parts) for entry, parts in SHIFTS.items()},
    **same("$date - $date2", "last_day($local)", "bool_and($bool)", "bool_or($bool)", "timezone($zone, $tz)"),
    "epoch_us($ts)": "DATEDIFF(microsecond, CAST('1970-01-01' AS TIMESTAMP), $ts)",
    "epoch_us($tz)": "DATEDIFF(microsecond, CAST('1970-01-01' AS TIMESTAMP), TIMEZONE('UTC', $tz))",
    "strftime($local, $dayformat)": "TO_CHAR(CAST($local AS TIMESTAMP), $dayformat)",
    **{f"strftime({time}, $format)": f"TO_CHAR({time}, $format)" for time in ("$ts", "$tz")},
    "strptime($text, $wholeday)": "CAST(TO_DATE($text, $wholeday) AS TIMESTAMP)",
    "quantile_cont($binary, $fraction)": f"PERCENTILE_CONT($fraction) WITHIN GROUP (ORDER BY {double('$binary')})",
    "string_agg($text, $string)": "LISTAGG($text, $string)",
    "string_agg($text, $string order by $order)": "LISTAGG($text, $string) WITHIN GROUP (ORDER BY $order)",
    **same("first_value($value ignore nulls)", "last_value($value ignore nulls)"),
}
_READINGS = {
    **COMMON_READINGS,
    **WHOLE_PARTS,
    **SPACE_TRIMS,
    **shifts(keeps_dates=False),
    **as_duckdb("greatest($any, $*any2)", "least($any, $*any2)", "len($text)", "$text ilike $plain", "date($time)"),
    "avg($integer)": "cast(sum($integer) // nullif(count($integer), 0) as bigint)",
    "nvl($any, $*any2)": "coalesce($any, $*any2)",
    "concat($text, $text2)": "$text || $text2",
    **{f"date_trunc('{unit}', $date)": f"date_trunc('{unit}', $date)" for unit in CALENDAR_UNITS},
    **{
        f"datediff({unit}, $local, $local2)": f"date_diff('{unit}', $local, $local2)"
        for unit in (*CALENDAR_PARTS, *CLOCK_PARTS)
    },
    **{
        f"dateadd({unit}, $integer, $local)": f"$local + interval ($integer) {unit}"
        for unit in ("year", "month", "day", *CLOCK_PARTS)
    },
    "to_char($date, $dayformat)": "strftime($date, $dayformat)",
}

REDSHIFT = Engine(
    "redshift",
    # A bare VARCHAR holds 256 bytes.
    spellings=with_types(_SPELLINGS, DOUBLE="DOUBLE PRECISION", VARCHAR="VARCHAR(65535)"),
    readings=_READINGS,
    traits=frozenset({"rows", "rollup", "null order in windows", "timestamp midnights", "bare units"}),
    formats=FORMATS,
)
