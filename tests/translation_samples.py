"""Awkward values, and SQL over them for each entry and each reading."""

import re
from itertools import product

from strata_adapters.analysis.exact.engines.engine import HOLE, OVER
from strata_adapters.tables import Column, DataType, Kind

_INTEGERS = ["7", "-7", "0", "2", "-2", "1", "13", "-1", "3", "100", "-30", None]
_FLOATS = [
    "2.5",
    "-2.5",
    "0.49999999999999994",
    "2.675",
    "1.005",
    "0.125",
    "-0.375",
    "3.5",
    "0",
    "1234.565",
    "-1e-7",
    None,
]
_DECIMALS = ["2.500", "-2.500", "0.005", "2.675", "-0.499", "0.000", "3.500", "1234.565", "-7.000", "0.100", None]
_TEXTS = [
    "abcde",
    "",
    " a b\xa0",
    "Straße",
    "ÉCOLE İ",
    "a_c%",
    "a\\c",
    "B",
    "a",
    "a ",
    "😀x,y,,z",
    "12 ab34\n",
    "it's",
    None,
]
_DATES = [
    "2025-01-31",
    "2024-02-29",
    "2024-12-30",
    "2021-01-03",
    "1969-12-31",
    "2025-03-09",
    "2025-11-02",
    "2025-04-30",
    None,
]
# Among them an hour that New York skips, and one that it has twice.
_TIMES = [
    "2025-01-31 23:30:10.75",
    "2024-02-29 00:00:00",
    "2025-03-09 02:30:00",
    "2025-11-02 01:30:00",
    "2021-01-03 12:00:59.999999",
]
_TIMES += ["1969-12-31 23:59:59.5", "2025-03-08 12:00:00", "2024-12-30 00:05:00.000001", None]
_INSTANTS = [
    "2025-01-01 03:30:10.75",
    "2025-03-08 17:00:00",
    "2025-11-02 05:30:00",
    "2025-11-02 06:30:00",
    "2024-03-01 02:00:00",
]
_INSTANTS += ["1969-12-31 23:59:59.5", "2025-11-01 16:00:00", None]
_DOCUMENTS = [
    '{"k": "v\\"é", "o": {"k": 1}}',
    '{"k": 1.50}',
    '{"k": true}',
    '{"k": null}',
    "{}",
    '{"k": -30}',
    "[1]",
    None,
]

#: Each kind's type and values. A table has three columns of each, which run through the values at different speeds.
KINDS = {
    "i": (DataType(Kind.INTEGER, "INTEGER", 10), _INTEGERS),
    "n": (DataType(Kind.INTEGER, "BIGINT", 19), _INTEGERS),
    "m": (DataType(Kind.DECIMAL, "", 12, 3), _DECIMALS),
    "x": (DataType(Kind.FLOAT), _FLOATS),
    "r": (DataType(Kind.FLOAT, "REAL"), ["2.5", "-0.125", "0", None]),
    "s": (DataType(Kind.STRING), _TEXTS),
    "b": (DataType(Kind.BOOL), ["true", "false", None]),
    "d": (DataType(Kind.DATE), _DATES),
    "t": (DataType(Kind.TIMESTAMP), _TIMES),
    "z": (DataType(Kind.TIMESTAMPTZ), [each and f"{each}+00:00" for each in _INSTANTS]),
}
_SINGLE = {
    "doc": (DataType(Kind.STRING), _DOCUMENTS),
    "u": (DataType(Kind.STRING), ["0a0b0c0d-0000-4000-8000-00000000ffff", None]),
    "pattern": (DataType(Kind.STRING), ["a%", "_", "a\\c", "%\\%", "%a_c%", "", None]),
    "numeral": (DataType(Kind.STRING), ["12", "-7", " 3 ", "007", None]),
    "fraction": (DataType(Kind.STRING), ["2.675", "-0.005", "1e2", "12", None]),
    "day_text": (DataType(Kind.STRING), _DATES),
    "time_text": (DataType(Kind.STRING), [*_TIMES[:2], "2025-01-01", "2025-06-01T10:00:00", None]),
    "wide": (DataType(Kind.FLOAT), ["1e300", "-1e19", "NaN", "Infinity", "4503599627370497", "1e15", None]),
}
ROWS = 56
COLUMNS = {
    "id": (KINDS["i"][0], [str(row) for row in range(ROWS)]),
    "g": (KINDS["i"][0], [str(row % 19) for row in range(ROWS)]),
}
for _name, (_type, _values) in KINDS.items():
    for _number, _speed in (("", 0), ("2", 1), ("3", 3)):
        _places = (row + _speed * (row // len(_values) + row // 5) for row in range(ROWS))
        COLUMNS[_name + _number] = (_type, [_values[place % len(_values)] for place in _places])
COLUMNS |= {name: (kind, (values * ROWS)[:ROWS]) for name, (kind, values) in _SINGLE.items()}


def table_sql(dialect):
    rows = zip(*(values for _, values in COLUMNS.values()), strict=True)
    listed = ", ".join(
        f"({', '.join('NULL' if each is None else dialect.literal(each) for each in row)})" for row in rows
    )
    casts = ", ".join(f"{dialect.cast(name, kind)} AS {name}" for name, (kind, _) in COLUMNS.items())
    return f"SELECT {casts} FROM (VALUES {listed}) AS v ({', '.join(COLUMNS)})"


def columns():
    """`u` stands for a UUID, which Spark lacks."""
    return [Column(name, DataType(Kind.OTHER, "UUID") if name == "u" else kind) for name, (kind, _) in COLUMNS.items()]


_COLUMNS_OF = {
    "int": "i",
    "bigint": "n",
    "integer": "in",
    "dec": "m",
    "fixed": "m",
    "exact": "im",
    "float": "x",
    "real": "r",
}
_COLUMNS_OF |= {"number": "imx", "binary": "ix", "measure": "imxr", "text": "s", "bool": "b", "date": "d", "day": "d"}
_COLUMNS_OF |= {"ts": "t", "tz": "z", "local": "dt", "time": "dtz", "printable": "simd", "value": "sim"}
_COLUMNS_OF |= {"any": "sim", "same": "smd", "ordered": "imxt", "shown": "imd"}
_CONSTANTS = {
    "count": ["1", "-13", "24"],
    "hours": ["1", "19"],
    "minutes": ["0", "60"],
    "size": ["0", "2"],
    "position": ["1", "3"],
    "digits": ["0", "2"],
    "precision": ["12"],
    "scale": ["2"],
    "fraction": ["0.25"],
    "divisor": ["2", "-0.3"],
    "string": ["','", "'a '"],
    "plain": ["'a_c%'", "'%B%'"],
    "escape": ["'!'"],
    "regex": [r"'^a.*e$'", r"'\d\d$|^(b|S)\w+'", r"'[^a-z\s]'", "'a|[x-z]+'"],
    "span": [r"'\d+'", "'^a.'", r"'.$'", "'[ab]'"],
    "capture": [r"'a(.*)$'", "'b([0-9]+)'", "'a([^&c]+)'"],
    "replacement": ["'<>'", "''"],
    "key": ["'k'"],
    "zone": ["'Asia/Kolkata'", "'America/Los_Angeles'"],
    "document": ["doc"],
    "order": ["s2 desc, id"],
    "ratio": ["(m / 8)"],
    "label": ["u"],
}
_FORMATS = {"dayformat": "%Y-%m-%d %y/%j %b %B %a %A", "format": "%Y%m%dT%H:%M:%S.%f %I %p", "wholeday": "%Y-%m-%d"}
#: Where most values would fail on every engine, these take the place of some holes.
_NARROWED = {
    r"as (smallint|integer|bigint)\)": {"text": ["numeral"]},
    r"as (double|decimal)": {"text": ["fraction"]},
    r"as date\)|wholeday|^date\(": {"text": ["day_text"]},
    r"as timestamp|%H": {"text": ["time_text"]},
    r"%|//|mod\(|integer / ": {"exact2": ["nullif(i2, 0)", "nullif(m2, 0)"], "integer2": ["nullif(n2, 0)"]},
    r"\$(exact|ratio|float|number) / \$(exact|ratio|float|number)": {
        "exact2": ["nullif(i2, 0)", "nullif(m2, 0)"],
        "exact": ["nullif(m2, 0)"],
        "ratio": ["(nullif(m, 0) / 8)"],
        "ratio2": ["(nullif(m2, 0) / 8)"],
        "float": ["nullif(x, 0)"],
    },
    r"^\$float / ": {"number": ["nullif(i, 0)"]},
    r"^(sqrt|ln|log\d*|power)\(": {"binary": ["(abs(x) + 1)"]},
    r"^power\(": {"number": ["(abs(i) + 1)", "(abs(m) + 0.5)"]},
    r"^power": {"number2": ["2", "-0.5"], "binary2": ["2"]},
    r"^exp\(": {"number": ["i"], "binary": ["i"]},
    r"^make_date": {
        f"{hole}{at}": [value]
        for hole in ("int", "integer")
        for at, value in (("", "2024"), ("2", "2"), ("3", "id % 29 + 1"))
    },
    r"i?like \$text2": {"text2": ["pattern"]},
    r"escape": {"string": ["'a!_c!%'"]},
    r"like \$string$": {"string": [r"'a\_c\%'"]},
    r"\$date [+-] \$integer|\$integer \+": {"integer": ["i"]},
    r"generate_series\(\$date": {"date2": ["d + cast(i as integer)"]},
    r"^(epoch_ms|to_timestamp)": {"integer": ["i", "n * 1234567891"], "float": ["x", "(x + 1740000000)"]},
    r"^unnest\(range\(\$date": {"date2": ["d + i", "date '2025-04-30'"]},
    r"^concat_ws": {"*shown": ["i, s, d", "s2, m, b, t"]},
    r"^pow\(": {"*value": ["i, 2"]},
    r"^strptime.*%H": {"text": ["'2025-03-09 02:30:07'"]},
    r"^(round|trunc|floor|ceil)\(\$(float|binary)": {"float": ["x", "wide"], "binary": ["i", "x", "wide"]},
    r"^round\(cast\(printf": {"float": ["(m / 8)"]},
    r"^cast\(cast\(\$float as bigint|^cast\((floor|ceil)": {"float": ["x"]},
    r"^extract\((hour|minute)": {"time": ["t", "z"]},
    r"\* interval": {"integer": ["i", "-13"]},
    r"^arg_|_by\(": {"ordered": ["id"]},
}


def samples_of(pattern, formats, meaning=""):
    """Expressions of the pattern's shape, with each kind of argument that it takes."""
    holes = list(dict.fromkeys(HOLE.findall(pattern.replace(OVER, ""))))
    choices = {hole: _choices(hole, formats) for hole in holes}
    for mark, narrowed in _NARROWED.items():
        choices |= {
            hole: narrowed[hole]
            for hole in holes
            if hole in narrowed and (re.search(mark, pattern) or re.search(mark, meaning))
        }
    is_mixed = sum(hole.rstrip("23") in ("number", "exact") for hole in holes) > 1
    longest = max(map(len, choices.values()), default=1)
    picks = (
        product(*choices.values())
        if is_mixed
        else ([each[at % len(each)] for each in choices.values()] for at in range(longest))
    )
    for pick in picks:
        filling = dict(zip(holes, pick, strict=True))
        sample = HOLE.sub(lambda hole, filling=filling: filling[hole[1]], pattern.replace(OVER, ""))
        yield f"{sample} BETWEEN 0 AND 1" if sample.lower() in ("random()", "rand()") else sample


def _choices(hole, formats):
    sort, number = re.fullmatch(r"\*?([a-z]+)(\d?)", hole).groups()
    if sort in _FORMATS:
        spelt = re.sub("%.|T", lambda code: formats.get(code[0], ""), _FORMATS[sort])
        return ["'" + spelt.replace("'", "\\'") + "'"]
    if hole.startswith("*"):
        return [f"{column}2, {column}3" for column in _COLUMNS_OF[sort]]
    return _CONSTANTS.get(sort) or [column + number for column in _COLUMNS_OF[sort]]
