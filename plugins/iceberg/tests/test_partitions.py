from datetime import date

import pytest
from lakes import local_lake

from strata_adapters.keys import guess_key, key_sql
from strata_adapters.project.plugins import get_dialect
from strata_adapters.store import Change
from strata_adapters.tables import Relation
from strata_iceberg import data_files

# Around 1970, where numbers turn negative, and a night on which New York's clocks went back.
ROWS = """
SELECT i, ts, timezone('UTC', ts) AS tz, ts::DATE AS d, ['né', 'néon', 'no', 'NO', NULL][i % 5 + 1] AS s
FROM (
  SELECT i, TIMESTAMP '1969-12-31 22:30:00' + to_hours(i) AS ts FROM range(4) t(i)
  UNION ALL SELECT i + 4, TIMESTAMP '2024-11-03 03:30:00' + to_hours(i) FROM range(4) t(i)
  UNION ALL VALUES (8, TIMESTAMP '2024-11-04 04:30:00'), (9, TIMESTAMP '2024-12-01'), (10, NULL)
)
"""


def partitions(lake, table, keys):
    """The files that do hold each partition."""
    dialect = lake.store.dialect
    texts = ", ".join(dialect.to_text(key_sql(key, dialect), key.type) for key in keys)
    rows = lake.store.engine.execute(f"SELECT {texts}, list(f) FROM ({table.scan(file_column='f').sql}) GROUP BY ALL")
    return {tuple(values): set(files) for *values, files in rows}


@pytest.mark.parametrize(
    ("expressions", "timezone", "layout"),
    [
        (["d", "s"], "UTC", "d, s"),
        (["to_date(ts)"], "America/New_York", "day(ts)"),
        (["cast(tz as date)"], "UTC", "day(tz)"),
        (["to_date(tz)", "s"], "America/New_York", "s"),
        (["date_trunc('hour', tz)"], "America/New_York", ""),
        (["date_trunc('hour', tz)"], "UTC", "hour(tz)"),
        (["date_trunc('month', d)"], "UTC", "month(d)"),
        (["date_trunc('month', tz)"], "Etc/UTC", "month(tz)"),
        (["year(ts)"], "UTC", "year(ts)"),
        (["date_trunc('year', ts)", "to_date(ts)"], "UTC", "day(ts)"),
        (["date_trunc('week', ts)"], "UTC", ""),
        (["substring(s, 1, 2)", "left(s, 1)"], "UTC", "truncate(2, s), truncate(1, s)"),
        (["substring(s, 2, 1)"], "UTC", ""),
        (["i % 3", "upper(s)"], "UTC", ""),
        (["strftime(ts, '%Y-%m')"], "UTC", ""),
    ],
)
def test_each_partition_has_its_own_file_and_is_found(tmp_path, expressions, timezone, layout):
    lake = local_lake(tmp_path, timezone=timezone)
    table, keys = lake.make(ROWS, *expressions), lake.keys(ROWS, *expressions)
    table = lake.store.commit(table, Change(ROWS, removed=table.files()))
    assert table.layout == layout
    assert lake.store.dialect.partition_clause(keys) == (layout and f"PARTITIONED BY ({layout})")
    held = partitions(lake, table, keys)
    assert len(table.files()) == len(held)
    assert {part: set(table.files_holding(keys, [part])) for part in held} == held
    assert set(table.files_holding(keys, [(...,) * len(keys)])) == set(table.files())
    assert not table.files_holding(keys, [])

    plain = lake.plain_table(table)
    for task in plain.scan().plan_files():
        name = task.file.file_path.removeprefix(f"{table.location}/")
        for row in lake.rows(table, [name]):
            values = dict(zip(range(1, 6), row, strict=True))
            expected = [
                f.transform.transform(plain.schema().find_type(f.source_id))(values[f.source_id])
                for f in plain.spec().fields
            ]
            expected = [(each - date(1970, 1, 1)).days if isinstance(each, date) else each for each in expected]
            assert [task.file.partition[n] for n in range(len(expected))] == expected


@pytest.mark.parametrize("timezone", ["UTC", "America/New_York", "Pacific/Kiritimati"])
def test_no_file_is_missed_under_other_keys_or_another_zone(tmp_path, timezone):
    writer = local_lake(tmp_path, timezone="Asia/Kolkata")
    places = [writer.make(ROWS, key).place for key in ["i", "to_date(tz)", "date_trunc('month', ts)", "left(s, 2)"]]
    lake = local_lake(tmp_path, timezone=timezone)
    units = [f"date_trunc('{unit}', {name})" for unit in ("hour", "week", "quarter") for name in ("ts", "tz")]
    expressions = ["i", "s", "d", "ts", "tz", "to_date(tz)", "year(tz)", "year(d)", "left(s, 1)", "left(s, 3)", *units]
    tables = [lake.store.load(place) for place in places]
    for key in lake.keys(ROWS, *expressions):
        for table in tables:
            for part, files in partitions(lake, table, [key]).items():
                found = set(table.files_holding([key], [part]))
                assert files <= found, (key.expression, part)
                assert table is not tables[0] or len(found) < len(table.files()), "the bounds ruled out no file"


def test_another_spelling_of_a_value_finds_its_file(local):
    table, keys = local.make(ROWS, "date_trunc('week', ts)"), local.keys(ROWS, "date_trunc('week', ts)")
    assert [row[0] for row in local.rows(table, table.files_holding(keys, [("2024-11-04",)]))] == [8]
    assert set(table.files_holding(keys, [("no date",)])) == set(table.files())


def test_too_many_partitions_share_files_with_their_neighbours(local, monkeypatch):
    monkeypatch.setattr(data_files, "MOST_FILES", 10)
    rows = "SELECT i % 2 AS side, i * 7919 % 1000 AS id FROM range(1000) t(i)"
    table = local.make(rows, "side", "id")
    assert (table.layout, table.count()) == ("side", 1000)
    assert 5 < len(table.files()) <= 12
    [file] = table.files_holding(local.keys(rows, "side", "id"), [("0", "500")])
    assert (0, 500) in local.rows(table, [file])


def test_a_layout_follows_its_columns_when_no_keys_are_given(local):
    table = local.make(ROWS, "s", "to_date(ts)", "i % 2")
    table = local.store.commit(table, Change("SELECT now() AS ts, unnest([1, 2, 3]) AS i", replaces_all=True))
    assert (table.layout, len(table.files()), len(local.plain_rows(table))) == ("day(ts)", 2, 3)


def test_the_dialect():
    dialect = get_dialect("iceberg")
    assert dialect.partition_clause(["to_date(ts)", "region", "order"]) == 'PARTITIONED BY (day(ts), region, "order")'
    assert "no Iceberg transform fits id % 7" in dialect.layout([guess_key("id % 7")]).why
    assert dialect.relation(Relation("t", "a.b", "main")) == '"lake:main.a%2Eb"."t"'
    assert dialect.relation(Relation("t", "strata_scratch_1")) == '"strata_scratch_1"."t"'
    assert dialect.relation(Relation("t")) == '"t"'
