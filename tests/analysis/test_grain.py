"""Each shape gets a grain to which just the expected inputs have a path."""

import pytest
from key_shapes import KEY_SHAPES

TABLE = "create table {} (a int, b int, v int, s text)"


def explain(box, sql, clauses=""):
    box.write(f"model m {{ {clauses} sql {{ {sql} }} }}")
    return box.project.explain("m")


@pytest.mark.parametrize("shape", KEY_SHAPES.values(), ids=KEY_SHAPES)
def test_the_inputs_that_have_a_path(box, shape):
    box.sql(f"{TABLE.format('x')}; {TABLE.format('y')}")
    found = explain(box, shape.sql.format(x="x", y="y"))
    assert "".join(sorted(path.input[-1] for path in found.paths if not path.why)) == shape.routed


@pytest.mark.parametrize(
    ("sql", "clauses", "grain"),
    [
        ("select s, a as order_id, v from x", "", ("order_id",)),
        ("select a, b, v from x", "primary_key [b]", ("b",)),
        ("select a, s, max(v) as v from x group by all", "", ("a", "s")),
        ("select u, max(v) as v from x group by u", "", ("u",)),
        ("select count(*) as n, sum(v) as v from x", "", ()),
        ("select count(*) as n, sum(f) as f from x", "", None),
        ("select count(distinct a) as n from x", "", None),
        ("select f, max(v) as v from x group by f", "", None),
        ("select a, now() as seen from x", "", ("a",)),
        ("select a, random() as r from x", "", None),
    ],
)
def test_the_grain(box, sql, clauses, grain):
    box.sql("create table x (a int, b int, v int, s text, u uuid, f double)")
    assert explain(box, sql, clauses).grain == grain


def test_columns_that_differ_only_in_case_are_not_confused(postgres):
    sql = 'select t."k" as id, max(t.v) as v from t group by t."k"'
    postgres.sql('create table t as select 1 as "K", 2 as "k", 3 as v union all select 5, 2, 4')
    postgres.write(f"model m {{ sql {{ {sql} }} }}\nmodel p {{ partition_by [id] sql {{ {sql} }} }}")
    for change in ("select 1", 'update t set v = 9 where "K" = 1'):
        postgres.sql(change)
        assert postgres.run(partial="always").ok
        postgres.assert_equals("m", sql), postgres.assert_equals("p", sql)


def test_a_uuid_is_not_matched_with_text(box):
    box.sql("create table x (u uuid); create table y (t text, v int)")
    found = explain(box, "select x.u, y.v from x left join y on y.t = x.u")
    assert [bool(path.why) for path in found.paths] == [False, True]


def test_explain_shows_the_paths_and_the_sql_that_prevents_one(box):
    box.sql(f"{TABLE.format('x')}; {TABLE.format('y')}; {TABLE.format('z')}")
    explain(box, "select x.a, max(y.v) - (select max(v) from z) as v from x left join y on y.a = x.b group by x.a")
    text = box.strata("explain", "m").out
    assert "Grain: a" in text and 'on "a" = its "b", which holds' in text and "changes from a mirror" in text
    assert "the subquery (SELECT MAX(v) FROM" in text and "broadcast" not in text and "reads a, b" in text
