"""What is checked before a model is published."""

import pytest

from support import actions


def test_every_type_holds_narrow_numbers_widen_and_extra_columns_pass(box):
    box.write("""
        contract c { a: int64 not null, b: float64, c: decimal(12,2), d: string, e: bool, f: date,
                     g: timestamp, h: timestamptz, i: json }
        model m -> contract c { sql {
          select 1 as a, 1::float as b, 1.5 as c, 'x' as d, true as e, date '2025-01-01' as f,
                 timestamp '2025-01-01' as g, timestamptz '2025-01-01' as h, '{}'::json as i, 1 as extra
        } }""")
    assert box.run().ok
    types = [row[1] for row in box.sql("DESCRIBE m")]
    assert (types[:3], types[-1]) == (["BIGINT", "DOUBLE", "DECIMAL(12,2)"], "INTEGER")


@pytest.mark.parametrize(
    ("clauses", "select", "message"),
    [
        ("", "1 as id, 2 as totl", "Did you mean 'totl'?"),
        ("", "1 as id, 2.5 as total", "the contract says total is int64"),
        ("", "1 as id, '2' as total", "the contract says total is int64"),
        ("", "1 as id, null::int as total", "total is NULL in 1 of the rows"),
        ("", "1 as id, 99999999999999999999::hugeint as total", "out of range"),
        ("primary_key [id]", "7 as id, 2 as total from range(2)", "id = 7 (2 rows)"),
        ("primary_key [id]", "null::int as id, 2 as total", "id is NULL"),
        ("partition_by [totals]", "1 as id, 3 as total", "Did you mean 'total'?"),
        ("freshness_column: ts", "1 as id, 3 as total", "freshness_column names the column 'ts'"),
        ("freshness_column: id", "1 as id, 3 as total", "not a date or a timestamp"),
    ],
)
def test_a_result_that_fails_a_check_leaves_the_previous_version(box, clauses, select, message):
    def declare(clauses, select):
        box.write(f"""contract c {{ id: int64, total: int64 not null }}
                      model m -> contract c {{ {clauses} sql {{ select {select} }} }}""")

    declare("", "1 as id, 2 as total")
    box.run()
    declare(clauses, select)
    done = box.strata("run")
    assert done.code == 1
    assert message in done.out
    assert "project.strata:" in done.out
    assert box.rows("m") == [("1", "2")]
    assert box.sql("SHOW TABLES") == [("m",)]
    declare("", "1 as id, 2 as total")
    assert actions(box.run()) == {"m": "skipped"}


def test_a_primary_key_holds_across_partitions_that_a_refresh_leaves_alone(box):
    box.sql("CREATE TABLE raw AS SELECT range AS id, range AS part FROM range(5)")
    box.write("model m { from raw partition_by [part] primary_key [id] }")
    box.run()
    box.sql("INSERT INTO raw VALUES (1, 9)")
    assert "primary_key has duplicates: id = 1" in box.run()["m"].error
    assert len(box.rows("m")) == 5
