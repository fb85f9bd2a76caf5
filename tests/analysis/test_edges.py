"""Which edge each SQL shape gets, and the words that explain it."""

import re
from pathlib import Path

import pytest
from shapes import SHAPES, kind_of

TABLES = "create table {} (ts timestamp, ds date, g varchar, n bigint, x double)"


@pytest.fixture
def edges(box):
    box.sql(";".join(map(TABLES.format, "ab")))

    def explain(sql, keys="ds"):
        box.write(f"model m {{ partition_by [{keys}] sql {{ {sql} }} }}")
        return {edge.input.removeprefix("main."): edge for edge in box.project.explain("m").edges}

    return explain


@pytest.mark.parametrize("name", SHAPES)
def test_shape(edges, name):
    shape = SHAPES[name]
    found = edges(shape.sql.format(a="a", b="b"))
    expected = {"a": shape.a, "b": shape.b, "current_date": shape.today}
    assert {table: kind_of(edge) for table, edge in found.items()} == {k: v for k, v in expected.items() if v}
    assert all(edge.why for edge in found.values() if edge.kind == "broadcast")


def test_the_manuals_shapes_have_the_edges_that_it_shows(box, edges):
    box.sql("create table orders (id int, ds date, ts timestamp, customer_id int, amount bigint)")
    box.sql("create table customers (customer_id int, ds date, city text)")
    page = (Path(__file__).parents[2] / "docs/sql-shapes.md").read_text()
    rows = re.findall(r"^\| [^`|]+ \| `(select .*)` \|(.*)\|(.*)\|$", page, re.MULTILINE)
    assert len(rows) == 15
    for sql, *shown in rows:
        found = edges(sql)
        kinds = [kind_of(found[table]) if table in found else "" for table in ("orders", "customers")]
        assert kinds == [each.strip() for each in shown], sql


@pytest.mark.parametrize(
    ("name", "table", "words"),
    [
        ("limit", "a", "LIMIT"),
        ("rollup", "a", "ROLLUP (ds, g)"),
        ("window across partitions", "a", "OVER (PARTITION BY g)"),
        ("join on the key or", "b", "JOIN main.b AS r ON l.ds = r.ds OR"),
        ("in subquery", "b", "subquery"),
        ("dimension after a choice of rows", "b", "may choose among equal rows"),
    ],
)
def test_a_broadcast_edge_names_the_construct(edges, name, table, words):
    assert words in edges(SHAPES[name].sql.format(a="a", b="b"))[table].why


def test_keys_are_judged_one_by_one(edges):
    found = edges("select a.ds, b.g, count(*) as n from a join b on a.n = b.n group by all", "ds, g")
    assert (found["a"].keys, found["b"].keys) == (('"ds"', None), (None, '"g"'))


def test_each_branch_of_a_union_can_have_its_own_constant(edges):
    found = edges("select 'web' as channel, ds from a union all select 'app', ds from b", "channel, ds")
    assert (found["a"].keys, found["b"].keys) == (("'web'", '"ds"'), ("'app'", '"ds"'))


@pytest.mark.parametrize(
    ("sql", "keys"),
    [
        ("select * from a", "x"),
        ("select ds from a union all select ts from b", "ds"),
        ("select * from a using sample 2 rows (reservoir, 1)", "ds"),
        ("select g collate nocase as g, count(*) as n from a group by 1", "g"),
        ("select ds, random() as r from a", "ds"),
    ],
)
def test_what_cannot_be_proved_is_broadcast(edges, sql, keys):
    assert edges(sql, keys)["a"].kind == "broadcast"


@pytest.mark.parametrize(
    ("sql", "columns"),
    [
        ("select ds, sum(n) as total from a group by ds", "ds n"),
        ("with c as (select * from a) select ds, count(*) as total from c group by ds", "ds"),
        ("select * exclude (x, g) from a", "ts ds n"),
        ("select a.ds, b.g from a join b using (n)", "ds n"),
        ("select ds from (select distinct * from a)", "ts ds g n x"),
        ("select ds, t::varchar as whole from a t", "ts ds g n x"),
        ("select ds from (select * from b union all select * from a)", "ts ds g n x"),
        ("select ds from a natural join b", "ts ds g n x"),
        ("select q as ds from a t(p, q)", "ts ds g n x"),
        ("select ds, #4 as fourth from a", "ts ds g n x"),
        ("select ds, min(columns('n|x')) from a group by ds", "ts ds g n x"),
        ("select ds, upper(g -> 'a') as field from a", "ds g"),
    ],
)
def test_columns_read(edges, sql, columns):
    assert list(edges(sql)["a"].columns) == columns.split()
