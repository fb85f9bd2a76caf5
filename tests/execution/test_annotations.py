"""A model's grants, and the descriptions of its columns."""

import pytest
from branches import env, ran
from places import Place


def comments(place):
    if place.kind == "duckdb":
        return place.select(
            "select column_name, comment from duckdb_columns() where table_name = 'm' and comment <> ''"
        )
    described = "select attname::text, col_description(attrelid, attnum) as d from pg_attribute"
    return place.select(f"select * from ({described} where attrelid = 'm'::regclass) q where d is not null")


@pytest.mark.parametrize("kind", ["table", "view"])
@pytest.mark.parametrize(
    "name", ["duck", pytest.param("postgres", marks=[pytest.mark.slow, pytest.mark.xdist_group("places on postgres")])]
)
def test_descriptions_become_comments(request, name, kind):
    place = request.getfixturevalue(name)

    def run(columns, select="1 as a, 2 as b"):
        place.write(f"model m {{ materialized: {kind} grants [] columns {{ {columns} }} sql {{ select {select} }} }}")
        return place.run()["m"]

    run("""a: "it's \\ 100%", B: "other" """)
    assert comments(place) == [("a", "it's \\ 100%"), ("b", "other")]
    assert run('a: "new"').action == "skipped"
    assert comments(place) == [("a", "new")]
    assert run('a: "new"', "'x' as c, 1.5 as a").action == "built"
    assert comments(place) == [("a", "new")]
    assert "a description names the column 'z'" in run('z: "none"').error


@pytest.mark.slow
@pytest.mark.xdist_group("places on postgres")
def test_grants_follow_the_project_on_postgres(postgres):
    def readers(table="m"):
        roles = "unnest(array['pg_monitor', 'pg_checkpoint', 'pg_signal_backend']) as r"
        return [
            r for (r,) in postgres.select(f"select r from {roles} where has_table_privilege(r, '{table}', 'select')")
        ]

    def run(grants):
        postgres.write(f"model m {{ {grants} sql {{ select 1 as a }} }}")
        return postgres.run()["m"]

    run("grants [pg_monitor]")
    postgres.sql("grant select on m to pg_signal_backend")
    assert "nobody" in run("grants [pg_checkpoint, nobody]").error
    assert run("grants [pg_monitor]").action == "skipped"
    assert readers() == ["pg_monitor", "pg_signal_backend"]
    postgres.write("model m { grants [pg_checkpoint] sql { select 2 as a } }")
    ran(env(postgres))
    assert readers("public__pr.m") == []
    assert env(postgres).promote().ok
    assert readers() == ["pg_checkpoint", "pg_signal_backend"]
    run("")
    assert readers() == ["pg_signal_backend"]


@pytest.mark.slow
def test_grants_on_a_lake_make_viewers(tmp_path):
    lake = Place("lake", tmp_path)
    lake.write("model m { sql { select 1 as a } }")
    ran(lake.project)
    for words in (["add-principal", "reader"], ["add-principal", "writer"]):
        assert lake.command("catalog", *words).code == 0

    def roles(grants):
        lake.write(f"model m {{ {grants} sql {{ select 1 as a }} }}")
        ran(lake.project)
        with lake.project.access() as access:
            return sorted((each.principal, each.role) for each in access.grants("m"))

    with lake.project.access() as access:
        access.grant("writer", "editor", "m")
    assert roles("grants [reader, writer]") == [("reader", "viewer"), ("writer", "editor")]
    assert roles("") == [("writer", "editor")]
