"""The constructs that can be translated, each with the kind of its result. An entry means what it means to DuckDB.

`$name` is a hole for an argument: `values.HOLES` says which kinds it takes, and `constants.py` which constants. A
digit tells two holes of one sort apart, and `$*name` takes one or more arguments. The result `common` is the widest
kind among the arguments. Of several entries that fit, the first applies.
"""

from __future__ import annotations

CALENDAR_PARTS = ("year", "quarter", "month", "day")
CLOCK_PARTS = ("hour", "minute", "second")
WEEK_PARTS = ("week", "isoyear", "isodow", "dayofyear")
CALENDAR_UNITS = ("year", "quarter", "month", "week", "day")
#: Each way to move a time by an interval: the time, the sign, the amount and the unit.
SHIFTS = {
    f"{time} {sign} interval ({amount}) {unit}": (time, sign, amount, unit)
    for amount in ("$count", "$integer")
    for unit in ("year", "month", "day", *CLOCK_PARTS)
    for time in ("$day", "$ts", "$tz")[unit in CLOCK_PARTS :]
    for sign in "+-"
}
#: Engines differ on the start of an hour that comes twice, so that is put together from other entries.
TRUNCATIONS = {
    f"date_trunc('{unit}', {time})": (time, unit)
    for unit in (*CALENDAR_UNITS, *CLOCK_PARTS)
    for time in ("$day", "$ts", "$tz")[unit in CLOCK_PARTS :]
    if (time, unit) != ("$tz", "hour")
}
SIGNS = ("<", "<=", ">", ">=")
INTEGERS = {"smallint": "int", "integer": "int", "bigint": "bigint"}
_MOVED = {"$day": "midnight", "$ts": "ts", "$tz": "tz"}

LOGIC = {
    **dict.fromkeys(["not $bool", "$value is null", "$bool is true", "$bool is false"], "bool"),
    **dict.fromkeys(["$same = $same2", "$same <> $same2", "$same in ($*same2)"], "bool"),
    **dict.fromkeys(["$same is distinct from $same2", "$same is not distinct from $same2"], "bool"),
    **{f"${kind} {sign} ${kind}2": "bool" for kind in ("ordered", "text") for sign in SIGNS},
    **{f"${kind} between ${kind}2 and ${kind}3": "bool" for kind in ("ordered", "text")},
    **{f"{pick}(${kind}, ${kind}2)": "common" for kind in ("ordered", "text") for pick in ("greatest", "least")},
    "coalesce($any, $*any2)": "common",
    "nullif($same, $same2)": "$same",
}
ARITHMETIC = {
    **{f"$number {sign} $number2": "common" for sign in "+-*"},
    **dict.fromkeys(["-$measure", "abs($measure)", "$exact % $exact2", "$integer // $integer2"], "common"),
    **dict.fromkeys(["$number / $divisor", "$number / nullif($number2, 0)", "$number / $number2"], "float"),
    **dict.fromkeys(["round($dec)", "round($dec, $digits)", "floor($dec)", "ceil($dec)", "trunc($dec)"], "dec"),
    **dict.fromkeys(["round($float)", "round($float, $digits)", "trunc($float)"], "float"),
    **dict.fromkeys(["floor($binary)", "ceil($binary)", "power($number, $number2)", "random()"], "float"),
    **{f"{name}($number)": "float" for name in ("sqrt", "exp", "ln", "log10")},
    "sign($number)": "int",
}
TEXT = {
    **dict.fromkeys(["$text || $text2", "concat_ws($string, $*text)", "upper($text)", "lower($text)"], "text"),
    **dict.fromkeys(["substring($text, $position)", "substring($text, $position, $size)"], "text"),
    **dict.fromkeys(["substring($text, $integer)", "substring($text, $integer, $integer2)"], "text"),
    **{f"{side}($text, {size})": "text" for size in ("$position", "$integer") for side in ("left", "right")},
    **{f"{side}trim($text, $string)": "text" for side in ("", "l", "r")},
    **{f"{side}pad($text, $position, $string)": "text" for side in "lr"},
    **dict.fromkeys(["replace($text, $string, $text2)", "split_part($text, $string, $position)", "md5($text)"], "text"),
    **dict.fromkeys(["length($text)", "strpos($text, $text2)"], "int"),
    **dict.fromkeys(["$text like $plain", "$text like $text2", "$text like $string escape $escape"], "bool"),
    "regexp_matches($text, $regex)": "bool",
    "regexp_replace($text, $span, $replacement)": "text",
    "regexp_replace($text, $span, $replacement, 'g')": "text",
    "regexp_extract($text, $span)": "text",
    "regexp_extract($text, $capture, 1)": "text",
    "json_extract($document, $key)": "json",
    "json_extract_string($document, $key)": "text",
}
TIME = {
    **{f"{part}({time})": "int" for part in (*CALENDAR_PARTS, *WEEK_PARTS) for time in ("$local", "$tz")},
    **{f"{part}({time})": "int" for part in CLOCK_PARTS for time in ("$ts", "$tz")},
    **{entry: _MOVED[time] for entry, (time, _) in TRUNCATIONS.items()},
    **{entry: _MOVED[time] for entry, (time, *_) in SHIFTS.items()},
    **dict.fromkeys(["$date + $integer", "$date - $integer", "last_day($local)"], "date"),
    "make_date($integer, $integer2, $integer3)": "date",
    "$date - $date2": "int",
    **dict.fromkeys(["epoch_us($ts)", "epoch_us($tz)"], "bigint"),
    **dict.fromkeys(["to_timestamp($integer)", "to_timestamp($float)", "timezone($zone, $ts)"], "tz"),
    **dict.fromkeys(["epoch_ms($integer)", "timezone($zone, $tz)"], "ts"),
    **dict.fromkeys(["strftime($local, $dayformat)", "strftime($ts, $format)", "strftime($tz, $format)"], "text"),
    "strptime($text, $wholeday)": "midnight",
}
CASTS = {
    **{
        f"cast(${kind} as {name})": result
        for kind in ("integer", "dec", "float", "bool", "text")
        for name, result in INTEGERS.items()
    },
    **{f"cast(${kind} as double)": "float" for kind in ("measure", "text")},
    **{f"cast(${kind} as decimal($precision, $scale))": "fixed" for kind in ("exact", "float", "text")},
    **{f"cast(${kind} as varchar)": "text" for kind in ("text", "label", "integer", "fixed", "bool", "date", "ts")},
    **{f"cast(${kind} as boolean)": "bool" for kind in ("bool", "integer")},
    **{f"cast(${kind} as date)": "date" for kind in ("local", "tz", "text")},
    **{f"cast(${kind} as timestamp)": "ts" for kind in ("local", "tz", "text")},
    **{f"cast(${kind} as timestamptz)": "tz" for kind in ("day", "ts", "tz", "text")},
    # A float's first 15 digits: what a decimal quotient would have been.
    "cast(printf('%.15g', $float) as decimal(38, 15))": "dec",
}
SERIES = {
    "unnest(generate_series($integer, $integer2))": "bigint",
    **{f"unnest(generate_series($date, $date2, interval 1 {unit}))": "ts" for unit in ("day", "month")},
}
#: Each skips the rows in which its first argument is NULL, which is how FILTER is written.
AGGREGATES = {
    **dict.fromkeys(["count(*)", "count($value)", "count(distinct $same)"], "bigint"),
    **dict.fromkeys(["sum($integer)", "sum(distinct $integer)"], "bigint"),
    **dict.fromkeys(["sum($number)", "sum(distinct $dec)"], "common"),
    **dict.fromkeys(["avg($integer)", "avg($dec)", "avg($float)"], "float"),
    **{f"{pick}(${kind})": f"${kind}" for kind in ("ordered", "text") for pick in ("min", "max")},
    **{f"{name}($number)": "float" for name in ("stddev_samp", "stddev_pop", "var_samp", "var_pop")},
    **dict.fromkeys(["bool_and($bool)", "bool_or($bool)"], "bool"),
    **dict.fromkeys(["arg_min($value, $ordered)", "arg_max($value, $ordered)"], "$value"),
    "quantile_cont($binary, $fraction)": "float",
    "string_agg($text, $string)": "text",
    "string_agg($text, $string order by $order)": "text",
    "string_agg(distinct $text, $string order by $text)": "text",
    "grouping($value)": "int",
}
WINDOWS = {
    **dict.fromkeys(["row_number()", "rank()", "dense_rank()"], "bigint"),
    **dict.fromkeys(["percent_rank()", "cume_dist()"], "float"),
    "ntile($position)": "int",
    **{f"{name}($any{more})": "common" for name in ("lag", "lead") for more in ("", ", $size", ", $size, $any2")},
    **{f"{name}_value($value{nulls})": "$value" for name in ("first", "last") for nulls in ("", " ignore nulls")},
}
ENTRIES = LOGIC | ARITHMETIC | TEXT | TIME | CASTS | SERIES | AGGREGATES | WINDOWS
