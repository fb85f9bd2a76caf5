"""BigQuery, by the reference of GoogleSQL: https://github.com/google/zetasql/tree/master/docs"""

from __future__ import annotations

from strata_adapters.analysis.exact.engines.engine import (
    COMMON,
    COMMON_READINGS,
    WHOLE_PARTS,
    Engine,
    as_duckdb,
    double,
    same,
    with_types,
    without,
)
from strata_adapters.analysis.exact.entries import (
    CALENDAR_PARTS,
    CALENDAR_UNITS,
    CLOCK_PARTS,
    INTEGERS,
    SHIFTS,
    TRUNCATIONS,
)

_UNITS = {unit: unit.upper() for unit in (*CALENDAR_UNITS, *CLOCK_PARTS)} | {"week": "ISOWEEK"}
_PARTS = {"week": "ISOWEEK", "isoyear": "ISOYEAR", "dayofyear": "DAYOFYEAR"}
_TYPES = {"$day": "DATE", "$ts": "DATETIME", "$tz": "TIMESTAMP"}


def _shifted(time: str, sign: str, amount: str, unit: str) -> str:
    step = f"_{'ADD' if sign == '+' else 'SUB'}({{}}, INTERVAL {amount} {unit.upper()})"
    if time == "$tz" and unit not in CLOCK_PARTS:  # TIMESTAMP_ADD takes a day for 24 hours, and knows no months
        return f"CAST(DATETIME{step.format('CAST($tz AS TIMESTAMP)')} AS TIMESTAMPTZ)"
    return _TYPES[time] + step.format(time)


_SPELLINGS = {
    # LIKE has no ESCAPE.
    **without(COMMON, ["$text like $string escape $escape"]),
    **same("$bool is true", "$bool is false", "$same is distinct from $same2", "$same is not distinct from $same2"),
    "$number / $number2": f"IEEE_DIVIDE({double('$number')}, {double('$number2')})",
    "$exact % $exact2": "MOD($exact, $exact2)",
    "$integer // $integer2": "DIV($integer, $integer2)",
    **same("round($float)", "strpos($text, $text2)", "last_day($local)"),
    # A cast takes no precision or scale, so it would not round.
    **{
        f"cast({kind} as decimal($precision, $scale))": f"ROUND(CAST({kind} AS BIGNUMERIC), $scale)"
        for kind in ("$exact", "$text")
    },
    "cast($float as decimal($precision, $scale))": "ROUND(CAST(ROUND($float * 1e$scale) / 1e$scale AS BIGNUMERIC),"
    " $scale)",
    "log10($number)": f"LOG10({double('$number')})",
    "random()": "RAND()",
    "md5($text)": "TO_HEX(MD5($text))",
    "upper($text)": "UPPER(REPLACE($text, 'ß', 'ẞ'))",
    "lower($text)": "LOWER(TRANSLATE($text, 'İΣ', 'i\u03c3'))",
    "concat_ws($string, $*text)": "ARRAY_TO_STRING([$*text], $string)",
    "split_part($text, $string, $position)": "COALESCE(SPLIT($text, $string)[SAFE_ORDINAL($position)], LEFT($text, 0))",
    "$text like $text2": r"$text LIKE REPLACE($text2, '\\', '\\\\')",
    "regexp_matches($text, $regex)": "REGEXP_CONTAINS($text, $regex)",
    "regexp_replace($text, $span, $replacement, 'g')": "REGEXP_REPLACE($text, $span, $replacement)",
    "regexp_extract($text, $span)": "COALESCE(REGEXP_EXTRACT($text, $span), LEFT($text, 0))",
    "regexp_extract($text, $capture, 1)": "COALESCE(REGEXP_EXTRACT($text, $capture), LEFT($text, 0))",
    **{f"{part}({time})": f"EXTRACT({own} FROM {time})" for part, own in _PARTS.items() for time in ("$local", "$tz")},
    **{f"isodow({time})": f"MOD(EXTRACT(DAYOFWEEK FROM {time}) + 5, 7) + 1" for time in ("$local", "$tz")},
    **{entry: f"{_TYPES[time]}_TRUNC({time}, {_UNITS[unit]})" for entry, (time, unit) in TRUNCATIONS.items()},
    **{entry: _shifted(*parts) for entry, parts in SHIFTS.items()},
    "$date - $date2": "DATE_DIFF($date, $date2, DAY)",
    "make_date($integer, $integer2, $integer3)": "DATE($integer, $integer2, $integer3)",
    "epoch_us($ts)": "UNIX_MICROS(TIMESTAMP($ts, 'UTC'))",
    "epoch_us($tz)": "UNIX_MICROS($tz)",
    "to_timestamp($integer)": "TIMESTAMP_SECONDS($integer)",
    "timezone($zone, $tz)": "DATETIME($tz, $zone)",
    "strftime($local, $dayformat)": "FORMAT_DATE($dayformat, CAST($local AS DATE))",
    "strftime($ts, $format)": "FORMAT_DATETIME($format, $ts)",
    "strftime($tz, $format)": "FORMAT_TIMESTAMP($format, $tz)",
    "strptime($text, $wholeday)": "PARSE_DATE($wholeday, $text)",
    "bool_and($bool)": "LOGICAL_AND($bool)",
    "bool_or($bool)": "LOGICAL_OR($bool)",
    **same("string_agg($text, $string)", "string_agg($text, $string order by $order)"),
    **same("string_agg(distinct $text, $string order by $text)"),
    **same("first_value($value ignore nulls)", "last_value($value ignore nulls)"),
}
_READINGS = {
    **COMMON_READINGS,
    **WHOLE_PARTS,
    **as_duckdb(
        "$integer / $integer2", "avg($integer)", "ifnull($any, $any2)", "date($time)", "starts_with($text, $text2)"
    ),
    **as_duckdb("floor($integer)", "ceil($integer)", "round($float, $digits)"),
    "round($integer)": "cast($integer as double)",
    "round($integer, $digits)": "cast($integer as double)",
    "cast($float as int64)": "cast(round($float) as bigint)",
    "safe_divide($binary, $binary2)": "$binary / nullif($binary2, 0)",
    "countif($bool)": "coalesce(count_if($bool), 0)",
    "concat($text, $text2)": "$text || $text2",
    "concat($text, $text2, $text3)": "$text || $text2 || $text3",
    **{f"date_trunc($date, {_UNITS[unit]})": f"cast(date_trunc('{unit}', $date) as date)" for unit in CALENDAR_UNITS},
    **{f"date_diff($date, $date2, {unit})": f"date_diff('{unit}', $date2, $date)" for unit in CALENDAR_PARTS},
    **{
        f"date_{name}($date, interval $integer {unit})": f"cast($date {sign} interval ($integer) {unit} as date)"
        for name, sign in (("add", "+"), ("sub", "-"))
        for unit in ("year", "month", "day")
    },
    "format_date($dayformat, $date)": "strftime($date, $dayformat)",
    "parse_date($wholeday, $text)": "cast(strptime($text, $wholeday) as date)",
}
_NAMES = {"DOUBLE": "FLOAT64", "VARCHAR": "STRING", "TIMESTAMP": "DATETIME", "TIMESTAMPTZ": "TIMESTAMP"}

BIGQUERY = Engine(
    "bigquery",
    spellings=with_types(_SPELLINGS, **_NAMES, **{name.upper(): "INT64" for name in INTEGERS}),
    readings=_READINGS,
    traits=frozenset(
        {
            *("rows", "range", "rollup", "recursive", "qualify", "says distinct"),
            *("bare units", "aliases first", "float fractions", "float exponents"),
        }
    ),
    formats={f"%{code}": f"%{code}" for code in "YymdjbBaAHIMSp"} | {"T": "T", "Z": "Z"},
    singles=(),
    # Without it, a number with a point is a float.
    decimal_constant="CAST('{}' AS NUMERIC)",
)
