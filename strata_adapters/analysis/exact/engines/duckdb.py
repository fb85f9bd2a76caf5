"""DuckDB, whose meanings the entries have. Its readings also serve to take apart what other engines lack."""

from __future__ import annotations

from strata_adapters.analysis.exact.engines.engine import Engine, same
from strata_adapters.analysis.exact.entries import CALENDAR_PARTS, CLOCK_PARTS, ENTRIES, SHIFTS, SIGNS, WEEK_PARTS

# What `trim` removes: Unicode's space separators.
_SPACES = " \xa0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
_PARTS = {part: part for part in (*CALENDAR_PARTS, *CLOCK_PARTS, *WEEK_PARTS, "dayofweek", "epoch")}
_PARTS |= {"dow": "dayofweek", "doy": "dayofyear"}
_MONTHS = "(year($time2) - year($time)) * {} + {part}($time2) - {part}($time)"
_UNITS = ("year", "month", "day", *CLOCK_PARTS)
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_ELAPSED = "(epoch_us(${0}) - epoch_us(${0}2))"
# Between instants DuckDB counts the days of the calendar, so only a span that is shorter than any day is elapsed time.
_SPANS = [("ts", "$count", unit, seconds) for unit, seconds in (_SECONDS | {"day": 86400}).items()]
_SPANS += [("tz", "$hours" if unit == "hour" else "$minutes", unit, seconds) for unit, seconds in _SECONDS.items()]
_SYNONYMS = {"len": "length", "char_length": "length", "ucase": "upper", "lcase": "lower", "ceiling": "ceil"}
_SYNONYMS |= {"log": "log10", "dayofmonth": "day", "weekofyear": "week", "mean": "avg", "any_value": "min"}
_SYNONYMS |= {"stddev": "stddev_samp", "variance": "var_samp", "countif": "count_if"}
_SYNONYMS |= {"substr": "substring", "pow": "power", "instr": "strpos", "ifnull": "coalesce", "datediff": "date_diff"}
_SYNONYMS |= {"datetrunc": "date_trunc", "datepart": "date_part", "max_by": "arg_max", "min_by": "arg_min"}

_READINGS = {
    **{f"{synonym}($*value)": f"{name}($*value)" for synonym, name in _SYNONYMS.items()},
    **{f"{pick}($any, $any2, $*any3)": f"{pick}({pick}($any, $any2), $*any3)" for pick in ("greatest", "least")},
    "coalesce($any)": "$any",
    # Numbers
    "round($integer)": "$integer",
    "round($integer, $digits)": "$integer",
    "mod($exact, $exact2)": "$exact % $exact2",
    "log2($number)": "ln($number) / ln(2)",
    "sum($real)": "sum(cast($real as double))",
    "avg($real)": "avg(cast($real as double))",
    "median($binary)": "quantile_cont($binary, 0.5)",
    "percentile_cont($fraction) within group (order by $binary)": "quantile_cont($binary, $fraction)",
    "min($bool)": "bool_and($bool)",
    "max($bool)": "bool_or($bool)",
    "pi()": "3.141592653589793e0",
    "cast($integer as hugeint)": "cast($integer as decimal(38, 0))",
    "count()": "count(*)",
    "count_if($bool)": "sum(cast($bool as integer))",
    "sum($bool)": "sum(cast($bool as integer))",
    # Text
    "$text || $value": "$text || cast($value as varchar)",
    "$value || $text": "cast($value as varchar) || $text",
    "concat($string)": "$string",
    "concat($text)": "coalesce($text, '')",
    "concat($value)": "coalesce(cast($value as varchar), '')",
    "concat($value, $*value2)": "concat($value) || concat($*value2)",
    **{f"{side}trim($text)": f"{side}trim($text, '{_SPACES}')" for side in ("", "l", "r")},
    "position($text2 in $text)": "strpos($text, $text2)",
    "contains($text, $text2)": "strpos($text, $text2) > 0",
    "starts_with($text, $text2)": "strpos($text, $text2) = 1",
    "ends_with($text, $text2)": "right($text, length($text2)) = $text2",
    "$text ilike $text2": "lower($text) like lower($text2)",
    "concat_ws($string, $*shown)": "concat_ws($string, $*shown)",
    "string_agg($text)": "string_agg($text, ',')",
    "string_agg($shown)": "string_agg($shown, ',')",
    "string_agg($shown, $string)": "string_agg($shown, $string)",
    "string_agg($shown, $string order by $order)": "string_agg($shown, $string order by $order)",
    "string_agg(distinct $text, $string)": "string_agg(distinct $text, $string order by $text)",
    # Time
    **{f"extract({part} from $time)": f"{name}($time)" for part, name in _PARTS.items()},
    **{f"date_part('{part}', $time)": f"{name}($time)" for part, name in _PARTS.items()},
    **{
        f"{start}$ts - $ts2)": f"{_ELAPSED.format('ts')} / 1000000"
        for start in ("epoch(", "extract(epoch from ", "date_part('epoch', ")
    },
    **{
        f"{start}$ts - $ts2)": f"{_ELAPSED.format('ts')} // 86400000000"
        for start in ("extract(day from ", "date_part('day', ")
    },
    **{
        f"${kind} - ${kind}2 {sign} interval ({amount}) {unit}": f"{_ELAPSED.format(kind)} {sign}"
        f" cast({amount} as bigint) * {seconds}000000"
        for kind, amount, unit, seconds in _SPANS
        for sign in SIGNS
    },
    "epoch($time)": "epoch_us($time) / 1000000",
    "dayofweek($time)": "isodow($time) % 7",
    "dayname($time)": "strftime($time, '%A')",
    "monthname($time)": "strftime($time, '%B')",
    **{f"date({kind})": f"cast({kind} as date)" for kind in ("$time", "$text")},
    "date_trunc('hour', $tz)": "cast(date_trunc('hour', cast($tz as timestamp)) as timestamptz)",
    **{f"interval ($integer) {unit} + $time": f"$time + interval ($integer) {unit}" for unit in _UNITS},
    **{f"date_add($time, interval ($integer) {unit})": f"$time + interval ($integer) {unit}" for unit in _UNITS},
    "$integer + $date": "$date + $integer",
    **{f"{time} at time zone $zone": f"timezone($zone, {time})" for time in ("$tz", "$ts")},
    "strptime($text, '%Y-%m-%d %H:%M:%S')": "cast($text as timestamp)",
    "date_diff('year', $local, $local2)": "year($local2) - year($local)",
    **{
        f"date_diff('{part}', $local, $local2)": _MONTHS.format(each, part=part).replace("$time", "$local")
        for part, each in (("quarter", 4), ("month", 12))
    },
    "date_diff('day', $local, $local2)": "cast($local2 as date) - cast($local as date)",
    "date_diff('week', $date, $date2)": "($date2 - $date) // 7",
    **{
        f"date_diff('{unit}', $time, $time2)": f"date_diff('{unit}', cast($time as date), cast($time2 as date))"
        for unit in CALENDAR_PARTS
    },
    **{
        f"date_diff('{unit}', ${kind}, ${kind}2)": f"(epoch_us(date_trunc('{unit}', ${kind}2))"
        f" - epoch_us(date_trunc('{unit}', ${kind}))) // {seconds}000000"
        for unit, seconds in _SECONDS.items()
        for kind in ("ts", "tz")
    },
    "unnest(range($integer))": "unnest(generate_series(0, $integer - 1))",
    "unnest(range($integer, $integer2))": "unnest(generate_series($integer, $integer2 - 1))",
    **{
        f"unnest(range($date, $date2, interval 1 {unit}))": "unnest(generate_series($date, $date2 - 1,"
        f" interval 1 {unit}))"
        for unit in ("day", "month")
    },
}

DUCKDB = Engine(
    "duckdb",
    spellings={
        **same(*ENTRIES),
        **{
            entry: f"{time} {sign} INTERVAL '$count' {unit.upper()}"
            for entry, (time, sign, amount, unit) in SHIFTS.items()
            if amount == "$count"
        },
        **{f"$date {sign} $integer": f"$date {sign} CAST($integer AS INTEGER)" for sign in "+-"},
    },
    readings=_READINGS,
    traits=frozenset(
        {
            *("rows", "range", "range distances", "rollup", "recursive", "except all", "values", "qualify"),
            *("null order in windows", "timestamp midnights", "float exponents"),
        }
    ),
    formats={f"%{code}": f"%{code}" for code in "YymdjbBaAHIMSpf"} | {"T": "T", "Z": "Z"},
    singles=("REAL", "FLOAT4", "FLOAT"),
    is_reference=True,
)
