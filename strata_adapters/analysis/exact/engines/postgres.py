"""PostgreSQL. The differential test holds every line against the real engine."""

from __future__ import annotations

from strata_adapters.analysis.exact.engines.engine import (
    COMMON,
    COMMON_READINGS,
    IN_LAST_DIGITS,
    OVER,
    SPACE_TRIMS,
    Engine,
    as_duckdb,
    double,
    infinite_quotient,
    logarithms,
    same,
    shifts,
    with_types,
)
from strata_adapters.analysis.exact.entries import CALENDAR_PARTS, CALENDAR_UNITS, INTEGERS, SHIFTS, SIGNS

_C, _ICU, _DEFAULT = ' COLLATE "C"', ' COLLATE "und-x-icu"', ' COLLATE "default"'
_PARTS = {"week": "WEEK", "isoyear": "ISOYEAR", "isodow": "ISODOW", "dayofyear": "DOY"}
_MEMBER = "CAST($document AS JSONB) -> $key"
_MEMBER_TEXT = "CAST($document AS JSONB) ->> $key"
_DIGITS = "cast(printf('%.15g', $float) as decimal(38, 15))"
# A negative start counts from the end.
_START = "CASE WHEN $integer < 0 THEN LENGTH($text) + $integer + 1 ELSE $integer END"

_SPELLINGS = {
    **COMMON,
    **same("$bool is true", "$bool is false", "$same is distinct from $same2", "$same is not distinct from $same2"),
    **same("greatest($ordered, $ordered2)", "least($ordered, $ordered2)", "random()"),
    # Numbers. A sum of integers may be a NUMERIC.
    **infinite_quotient(),
    "$integer // $integer2": "CAST(DIV($integer, $integer2) AS BIGINT)",
    **logarithms("LOG"),
    "sqrt($number)": f"CASE WHEN $number < 0 THEN {double(repr('NaN'))} ELSE SQRT({double('$number')}) END",
    **same(*(f"cast(${kind} as {name})" for kind in ("dec", "float") for name in INTEGERS)),
    # A cast to NUMERIC keeps 15 digits, and TO_CHAR as many as it is asked for.
    "round($float, $digits)": "CASE WHEN ABS($float) < 1e16"
    f" THEN CAST(ROUND(CAST(TO_CHAR($float, '9.{'9' * 30}EEEE') AS NUMERIC), $digits) AS DOUBLE) ELSE $float END",
    "cast($float as decimal($precision, $scale))": f"CAST(CAST({IN_LAST_DIGITS} AS BIGINT) * 1e-$scale AS"
    f" DECIMAL($precision, $scale))",
    _DIGITS: "CAST($float AS NUMERIC)",
    # Text. The database's own collation may sort by language, and may know only the case of ASCII.
    **{f"$text {sign} $text2": f"$text{_C} {sign} $text2{_C}" for sign in SIGNS},
    "$text between $text2 and $text3": f"$text{_C} BETWEEN ($text2{_C}) AND ($text3{_C})",
    **{f"{pick}($text, $text2)": f"{pick.upper()}($text{_C}, $text2{_C}){_DEFAULT}" for pick in ("greatest", "least")},
    **{f"{pick}($text)": f"{pick.upper()}($text{_C}){OVER}{_DEFAULT}" for pick in ("min", "max")},
    "upper($text)": f"UPPER(REPLACE($text, 'ß', 'ẞ'){_ICU}){_DEFAULT}",
    "lower($text)": f"LOWER(TRANSLATE($text, 'İΣ', 'i\u03c3'){_ICU}){_DEFAULT}",
    **same("concat_ws($string, $*text)", "split_part($text, $string, $position)", "strpos($text, $text2)"),
    "substring($text, $integer)": f"SUBSTRING($text, CAST({_START} AS INTEGER))",
    "substring($text, $integer, $integer2)": f"SUBSTRING($text, CAST({_START} + CASE WHEN $integer2 < 0"
    f" THEN $integer2 ELSE 0 END AS INTEGER), CAST(ABS($integer2) AS INTEGER))",
    **{f"{side}($text, $integer)": f"{side.upper()}($text, CAST($integer AS INTEGER))" for side in ("left", "right")},
    "trim($text, $string)": "BTRIM($text, $string)",
    "$text like $text2": "$text LIKE $text2 ESCAPE ''",
    "regexp_matches($text, $regex)": "$text ~ $regex",
    **same("regexp_replace($text, $span, $replacement)", "regexp_replace($text, $span, $replacement, 'g')"),
    **{
        f"regexp_extract($text, {pattern}{group})": f"COALESCE((REGEXP_MATCH($text, {pattern}))[1], LEFT($text, 0))"
        for pattern, group in (("$span", ""), ("$capture", ", 1"))
    },
    "json_extract($document, $key)": _MEMBER,
    # JSONB keeps a number's last zeros, and loses the order of an object's keys. The failing cast says so.
    "json_extract_string($document, $key)": f"CASE WHEN JSONB_TYPEOF({_MEMBER}) = 'number'"
    f" THEN REGEXP_REPLACE({_MEMBER_TEXT}, '([.][0-9]+?)0+$', E'\\\\1')"
    f" WHEN JSONB_TYPEOF({_MEMBER}) IN ('object', 'array')"
    f" THEN CAST(CAST('the text of a JSON ' || JSONB_TYPEOF({_MEMBER}) || ' cannot be translated' AS INTEGER) AS TEXT)"
    f" ELSE {_MEMBER_TEXT} END",
    **same("cast($fixed as varchar)", "cast($bool as varchar)", "cast($ts as varchar)"),
    # Time
    **{
        f"{part}({time})": f"CAST(EXTRACT({own} FROM {time}) AS BIGINT)"
        for part, own in _PARTS.items()
        for time in ("$local", "$tz")
    },
    **{f"second({time})": f"CAST(FLOOR(EXTRACT(SECOND FROM {time})) AS BIGINT)" for time in ("$ts", "$tz")},
    **{f"date_trunc('{unit}', $day)": f"DATE_TRUNC('{unit}', CAST($day AS TIMESTAMP))" for unit in CALENDAR_UNITS},
    **{
        entry: f"{time} {sign} "
        + (f"INTERVAL '$count {unit}'" if amount == "$count" else f"$integer * INTERVAL '1 {unit}'")
        for entry, (time, sign, amount, unit) in SHIFTS.items()
    },
    **{f"$date {sign} $integer": f"$date {sign} CAST($integer AS INTEGER)" for sign in "+-"},
    **same("$date - $date2", "to_timestamp($integer)", "timezone($zone, $tz)", "timezone($zone, $ts)"),
    "to_timestamp($float)": "TO_TIMESTAMP(0) + ROUND($float * 1000000) * INTERVAL '1 microsecond'",
    "epoch_ms($integer)": "CAST('1970-01-01' AS TIMESTAMP) + DIV($integer, 86400000) * INTERVAL '1 day'"
    " + ($integer % 86400000) * INTERVAL '1 millisecond'",
    "last_day($local)": "CAST(DATE_TRUNC('month', CAST($local AS TIMESTAMP)) + INTERVAL '1 month' AS DATE) - 1",
    "make_date($integer, $integer2, $integer3)": "MAKE_DATE(CAST($integer AS INTEGER), CAST($integer2 AS INTEGER),"
    " CAST($integer3 AS INTEGER))",
    **{f"epoch_us({time})": f"CAST(EXTRACT(EPOCH FROM {time}) * 1000000 AS BIGINT)" for time in ("$ts", "$tz")},
    "strftime($local, $dayformat)": "TO_CHAR(CAST($local AS TIMESTAMP), $dayformat)",
    **{f"strftime({time}, $format)": f"TO_CHAR({time}, $format)" for time in ("$ts", "$tz")},
    "strptime($text, $wholeday)": "CAST(TO_DATE($text, $wholeday) AS TIMESTAMP)",
    "unnest(generate_series($integer, $integer2))": "GENERATE_SERIES(CAST($integer AS BIGINT),"
    " CAST($integer2 AS BIGINT))",
    **{
        f"unnest(generate_series($date, $date2, interval 1 {unit}))": "GENERATE_SERIES(CAST($date AS TIMESTAMP),"
        f" CAST($date2 AS TIMESTAMP), INTERVAL '1 {unit}')"
        for unit in ("day", "month")
    },
    # Aggregates
    "avg($dec)": f"CAST(AVG($dec){OVER} AS DOUBLE)",
    **same(
        "bool_and($bool)", "bool_or($bool)", "string_agg($text, $string)", "string_agg($text, $string order by $order)"
    ),
    "string_agg(distinct $text, $string order by $text)": f"STRING_AGG(DISTINCT $text{_C}, $string ORDER BY"
    f" $text{_C}){OVER}{_DEFAULT}",
    "quantile_cont($binary, $fraction)": "PERCENTILE_CONT($fraction) WITHIN GROUP (ORDER BY $binary)",
    **{
        f"arg_{pick}($value, $ordered)": f"(ARRAY_AGG($value ORDER BY $ordered{direction})"
        f" FILTER (WHERE $value IS NOT NULL AND $ordered IS NOT NULL){OVER})[1]"
        for pick, direction in (("min", ""), ("max", " DESC"))
    },
}
_NUMERIC_PARTS = {part: part for part in (*CALENDAR_PARTS, "hour", "minute", "week", "isoyear", "isodow")}
_NUMERIC_PARTS |= {"dow": "dayofweek", "doy": "dayofyear"}

_READINGS = {
    # A decimal quotient is rounded as a decimal.
    **{
        pattern: pattern.replace("$ratio", _DIGITS.replace("$float", "$ratio"))
        for pattern in (
            *("round($ratio)", "floor($ratio)", "ceil($ratio)", "trunc($ratio)"),
            *(f"cast($ratio as {name})" for name in INTEGERS),
        )
    },
    "round($float, $digits)": f"round({_DIGITS}, $digits)",
    "cast($float as decimal($precision, $scale))": f"cast({_DIGITS} as decimal($precision, $scale))",
    "cast($float as decimal)": "$float -> ratio",
    "cast($integer as decimal)": "cast($integer as decimal(19, 0))",
    "cast($dec as decimal)": "$dec",
    "$integer / $integer2": "$integer // $integer2",
    "$exact / $exact2": "$exact / $exact2 -> ratio",
    **{
        f"${one} / ${other}": f"${one} / ${other} -> ratio"
        for one, other in (("ratio", "exact"), ("exact", "ratio"), ("ratio", "ratio2"))
    },
    "avg($exact)": "avg($exact) -> ratio",
    "avg($ratio)": "avg($ratio) -> ratio",
    "sum($int)": "cast(sum($int) as bigint)",
    "sum($bigint)": "cast(sum($bigint) as decimal(38, 0))",
    "sum(distinct $int)": "cast(sum(distinct $int) as bigint)",
    "sum(distinct $bigint)": "cast(sum(distinct $bigint) as decimal(38, 0))",
    **{f"{name}($exact)": f"{name}($exact) -> ratio" for name in ("stddev", "stddev_samp", "stddev_pop", "variance")},
    **as_duckdb("stddev($float)", "stddev_samp($float)", "stddev_pop($float)", "variance($float)"),
    **COMMON_READINGS,
    "round($integer)": "cast($integer as double)",
    "round($integer, $digits)": "cast($integer as decimal(19, 0))",
    "round($float)": "cast(cast($float as bigint) as double)",
    **as_duckdb("floor($integer)", "ceil($integer)", "power($binary, $binary2)", "log($binary)"),
    **as_duckdb("greatest($any, $*any2)", "least($any, $*any2)", "cast($bool as integer)"),
    **SPACE_TRIMS,
    "btrim($text)": "trim($text, ' ')",
    "upper($text)": "replace(upper($text), 'ẞ', 'ß')",
    **as_duckdb(
        "$text like $plain", "trim($text, $string)", "$text || $printable", "$printable || $text", "concat($*printable)"
    ),
    "$text like $string": r"$text like $string escape '\'",
    **as_duckdb("$text ilike $plain", "left($text, $int)", "right($text, $int)", "starts_with($text, $text2)"),
    **as_duckdb("string_agg(distinct $text, $string)", "string_agg(distinct $text, $string order by $text)"),
    **{
        f"extract({part} from $time)": f"cast({name}($time) as decimal(18, 0))" for part, name in _NUMERIC_PARTS.items()
    },
    **{f"date_part('{part}', $time)": f"cast({name}($time) as double)" for part, name in _NUMERIC_PARTS.items()},
    "extract(epoch from $time)": "cast(epoch_us($time) as decimal(19, 0)) * 0.000001",
    **{
        f"extract(epoch from ${kind} - ${kind}2)": f"cast(epoch_us(${kind})"
        f" - epoch_us(${kind}2) as decimal(19, 0)) * 0.000001"
        for kind in ("ts", "tz")
    },
    **{f"date_trunc('{unit}', $date)": f"date_trunc('{unit}', cast($date as timestamptz))" for unit in CALENDAR_UNITS},
    **shifts(keeps_dates=False, zoned=True),
    **as_duckdb(
        "$date + $int",
        "$date - $int",
        "date($time)",
        "$tz at time zone $zone",
        "make_date($int, $int2, $int3)",
    ),
    "generate_series($int, $int2)": "unnest(generate_series($int, $int2)) -> int",
    "to_char($date, $dayformat)": "strftime($date, $dayformat)",
    "to_date($text, $wholeday)": "cast(strptime($text, $wholeday) as date)",
}
_FORMATS = {"%Y": "YYYY", "%y": "YY", "%m": "MM", "%d": "DD", "%j": "DDD", "%b": "Mon", "%a": "Dy", "%H": "HH24"}
#: Those that Redshift has too.
FORMATS = _FORMATS | {"%I": "HH12", "%M": "MI", "%S": "SS", "%p": "AM", "%f": "US", "T": '"T"', "Z": '"Z"'}

POSTGRES = Engine(
    "postgres",
    spellings=with_types(_SPELLINGS, DOUBLE="DOUBLE PRECISION", VARCHAR="TEXT"),
    readings=_READINGS,
    traits=frozenset(
        {
            *("rows", "range", "range distances", "rollup", "recursive", "except all", "values"),
            *("null order in windows", "timestamp midnights"),
        }
    ),
    formats=FORMATS | {"%B": "FMMonth", "%A": "FMDay"},
    binary_collation=_C,
)
