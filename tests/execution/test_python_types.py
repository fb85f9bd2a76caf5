"""Values on their way to a Python model and back."""

from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from branches import ran
from python_models import lean_processes  # noqa: F401

from strata_adapters.errors import ModelError
from strata_adapters.execution.python import transport
from strata_adapters.execution.python.messages import RESULT
from strata_adapters.execution.python.returning import write_result

PASSES_ON = "def model(inputs):\n    print(inputs['s'].schema.types)\n    return inputs['s']"
VALUES = {
    "bigint": ["-9223372036854775808", "9007199254740993", "0"],
    "decimal(38,10)": ["9999999999999999999999999999.9999999999", "-0.0000000001", "1"],
    "double precision": ["NaN", "-Infinity", "0", "-0", "5e-324", "0.1"],
    "text": ["", "NULL", " \\N\t''é😀\n"],
    "boolean": ["true", "false"],
    "date": ["0001-01-01", "9999-12-31"],
    "timestamp": ["2025-03-30 02:30:00.000001"],
    "timestamptz": ["2025-10-26 00:30:00.999999+00", "2025-10-26 01:30:00.999999+00"],
}
NAMES = ["select", "a b", 'q""uote', "é.%s", "c0", "filename", "1", "Zoned Time"]


def passing_on(place, select):
    place.sql(f"create table s as {select}")
    place.write('model m { python: "m.py" inputs [s] }')
    place.write(PASSES_ON, "m.py")


def texts(place, table, names):
    listed = ", ".join(f'cast("{name}" as text) as t{number}' for number, name in enumerate(names))
    return place.select(f"select {listed} from {table}")


def test_values_and_names_survive_the_trip(place, monkeypatch):
    def row(number):
        values = (f"'{each[number]}'" if number < len(each) else "null" for each in VALUES.values())
        return ", ".join(f'cast({v} as {kind}) as "{n}"' for v, kind, n in zip(values, VALUES, NAMES, strict=True))

    monkeypatch.setattr(transport, "_VALUES_PER_PAGE", 3 * len(NAMES))
    place.write(place.settings + 'timezone = "Europe/Oslo"', "strata.toml")
    passing_on(place, " union all ".join(f"select {row(number)}" for number in range(7)))
    done = place.strata("run")
    assert done.code == 0 and "tz=Europe/Oslo" in done.err, done.out
    assert texts(place, "m", NAMES) == texts(place, "s", NAMES)
    place.sql("delete from s")
    assert place.strata("run").err == done.err
    assert texts(place, "m", NAMES) == []


def test_duckdbs_own_types_are_kept_or_become_text(duck):
    values = ["[1, null]", "{'a': [1.5], 'b c': 'x'}", "map {'k': 1}", "'\\x00'::blob", "time '01:02:03.000004'"]
    values += [
        "interval '1 month 1 microsecond'",
        "uuid()",
        "'[1]'::json",
        "5::hugeint",
        "hash(1)",
        "[1::hugeint << 99]",
    ]
    names = [f"v{number}" for number in range(len(values))]
    passing_on(duck, "select " + ", ".join(f"{value} as {name}" for value, name in zip(values, names, strict=True)))
    duck.write('contract c { v7: json } model m -> contract c { python: "m.py" inputs [s] }')
    ran(duck.project)
    assert texts(duck, "m", names) == texts(duck, "s", names)
    assert duck.sql("select v0[1], v1.a[1], v2['k'], typeof(v7) from m") == [(1, Decimal("1.5"), 1, "JSON")]
    duck.sql("update s set v8 = 1::hugeint << 70")
    assert "s cannot be given to Python" in duck.run()["m"].error


@pytest.mark.slow
@pytest.mark.xdist_group("places on postgres")
def test_postgresqls_own_types_are_exact_or_refused(postgres):
    passing_on(postgres, "select n, array[1] as l, date '2025-01-01' as d from (values (1.125), (1e20)) v(n)")
    ran(postgres.project)
    assert postgres.select("select n, l from m") == [(Decimal("1.125"), "{1}"), (Decimal("1e20"), "{1}")]
    postgres.write("def model(inputs):\n    return {'l': [[1]]}", "m.py")
    assert "cannot be loaded into postgres" in postgres.run()["m"].error
    for change, words in (("d = '0044-03-15 BC'", "before the year 1"), ("n = 1e-40", "more than 38 digits")):
        postgres.sql(f"update s set {change}")
        assert words in postgres.run()["m"].error


def test_a_result_with_no_values_keeps_its_types(box):
    box.write('contract c { n: int64 } model m -> contract c { python: "m.py" }')
    for result, count in (("[{'n': None, 'd': 1.5}]", 1), ("[{'n': 1, 'd': None}]", 1), ("[]", 0)):
        box.write(f"def model(inputs):\n    return {result}", "m.py")
        assert box.run()["m"].rows == count
        assert [row[1] for row in box.sql("describe m")] == ["BIGINT", "DOUBLE"]


class Stream:
    """What a Polars frame is to Arrow."""

    def __arrow_c_stream__(self, requested_schema=None):
        texts = pa.array(["a"], pa.string_view())
        return pa.table({"k": texts, "c": pa.DictionaryArray.from_arrays([0], texts)}).__arrow_c_stream__(
            requested_schema
        )


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (pd.DataFrame({"k": ["a", "a"], "v": [1, 2]}).groupby("k").sum(), {"k": ["a"], "v": [3]}),
        (pd.DataFrame({"k": pd.Categorical(["a", "b"])}, index=[7, 3]), {"k": ["a", "b"]}),
        (Stream(), {"k": ["a"], "c": ["a"]}),
        ([{"a": 1}, {"b": 2}], {"a": [1, None], "b": [None, 2]}),
        (iter([{"a": [None], "b": [1]}, {"b": [0.5], "a": ["x"]}]), {"a": [None, "x"], "b": [1.0, 0.5]}),
        ({"n": pa.array([2**64 - 1], pa.uint64())}, {"n": [2**64 - 1]}),
        ({"t": pa.array([1000], pa.timestamp("ns"))}, {"t": [datetime.fromisoformat("1970-01-01 00:00:00.000001")]}),
    ],
)
def test_whatever_arrow_takes_can_be_returned(tmp_path, result, expected):
    names = write_result(result, tmp_path).names
    assert pq.read_table(tmp_path / RESULT).rename_columns(names).to_pydict() == expected


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (None, "gave None, not rows"),
        ({}, "has no columns"),
        ({"a": "text"}, "a list of values for each column"),
        ({"a": [1, "x"]}, "Arrow cannot take"),
        (pa.table([[1], [2]], ["a", "a"]), "two columns named 'a'"),
        ({"t": pa.array([1], pa.timestamp("ns"))}, "cannot be stored exactly"),
        ({"t": pa.array([1], pa.duration("s"))}, "which cannot be stored"),
        (iter([{"a": [2**53 + 1]}, {"a": [0.5]}]), "cannot be stored exactly"),
        (iter([{"a": [1]}, {"a": ["x"]}]), "types that do not agree"),
        (iter([{"a": [1]}, {"b": [1]}]), "only some batches"),
    ],
)
def test_what_would_not_arrive_exactly_is_refused(tmp_path, result, words):
    with pytest.raises(ModelError, match=words):
        write_result(result, tmp_path)
