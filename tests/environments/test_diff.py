"""What `diff` and `plan` say of an edit."""

import pytest
from branches import EDIT, chain, env, in_production, ran, rows

TOP = "model top { sql { select max(v) as best from daily } } model big { sql { select a from base where v > 9 } }"


def diff_of(place, before, after, setup=None):
    place.sql(f"create table s as {setup or rows(0, 9)}")
    place.write(f"model m {{ {before} }}")
    ran(place.project)
    place.write(f"model m {{ {after} }}")
    ran(env(place))
    return env(place).diff()


def test_it_counts_rows_and_columns_and_names_what_reads_them(place):
    in_production(place, chain(more=TOP))
    place.write(chain(EDIT, more=TOP))
    ran(env(place))
    done = place.command("diff", "--env", "pr", "--json")
    assert (done.code, [each["name"] for each in done.json["models"]], done.json["equal"]) == (0, ["base", "daily"], 3)
    base = done.model("base")
    assert [base[each] for each in ("added", "removed", "changed", "key", "causes")] == [0, 0, 3, ["a"], ["edit"]]
    assert (base["changed_columns"], base["columns"]) == ({"v": 3}, {"added": [], "removed": [], "retyped": []})
    assert sorted(base["read_by"]["v"]) == ["big", "daily.v", "top.best"]
    assert [(row["before"]["v"], row["after"]["v"]) for row in base["sample"]] == [(v, "-1") for v in "012"]
    assert [done.model("daily")[each] for each in ("changed", "key", "causes")] == [3, ["ds"], ["edit"]]
    assert "~ a = 0: v 0 -> -1" in place.command("diff", "--env", "pr", "--select", "base").out


@pytest.mark.parametrize(
    ("before", "after", "counts"),
    [
        ("sql { select a % 2 as b from s }", "sql { select a % 3 as b from s }", (3, 3, 0)),
        ("sql { select count(*) as n from s }", "sql { select count(*) + 1 as n from s }", (0, 0, 1)),
        (
            "sql { select nullif(a % 3, 0) as g, count(*) as n from s where a % 3 < 2 group by 1 }",
            "sql { select nullif(a % 3, 0) as g, count(*) + 1 as n from s where a % 3 <> 1 group by 1 }",
            (1, 1, 1),
        ),
        ("sql { select 1 as a, a as b from s }", "primary_key [a] sql { select a, a as b from s }", (9, 9, 0)),
        ("sql { select a from s }", "sql { select a as b from s where a < 4 }", (4, 10, 0)),
    ],
)
def test_rows_are_paired_only_by_a_key_that_is_unique_on_both_sides(place, before, after, counts):
    found = diff_of(place, before, after)["m"]
    assert (found.added, found.removed, found.changed) == counts


def test_columns_that_come_go_and_change_their_type(place):
    before = "primary_key [a] sql { select a, ds, a as b, a as c from s }"
    after = (
        "primary_key [a] sql { select cast(a as bigint) as a, cast(a as decimal(9, 1)) as b, a as c, 1 as d from s }"
    )
    found = diff_of(place, before, after)["m"].to_json()
    assert found["columns"] == {"added": ["d"], "removed": ["ds"], "retyped": ["a", "b"]}
    assert found["changed_columns"] == {"b": 10}


def test_it_tells_the_edit_from_stale_data(place):
    in_production(place)
    place.sql(f"insert into s {rows(300, 300)}")
    place.write(chain(EDIT))
    ran(env(place))
    causes = {model.name: model.causes for model in env(place).diff().models}
    both = ("edit", "production_stale")
    assert causes == {"base": both, "daily": both, "other": ("production_stale",)}

    place.write(chain())
    ran(place.project)
    place.write(chain(EDIT))
    place.sql(f"insert into s {rows(301, 301)}")
    assert {model.name: model.causes for model in env(place).diff().models} == {"base": ("edit",), "daily": ("edit",)}
    place.write(chain())
    ran(place.project)
    assert env(place).diff()["other"].causes == ("environment_stale",)


def test_it_warns_of_an_edit_that_was_not_built(duck):
    in_production(duck)
    ran(env(duck))
    duck.write(chain(EDIT))
    assert "warning: base has not been built as the project now has it" in duck.command("diff", "--env", "pr").out


def test_markdown_keeps_text_as_text_and_shows_rows_only_if_asked(duck):
    odd = "<b>|[x](y) @all #1 https://example.invalid"
    diff_of(
        duck,
        "primary_key [a] sql { select a, 'x' as \"v|*\" from s }",
        f"primary_key [a] sql {{ select a, '{odd}' as \"v|*\" from s }}",
    )
    plain, sampled = (
        duck.command("diff", "--env", "pr", "--format", "markdown", *more).out for more in ([], ["--sample"])
    )
    assert "| m | 0 | 0 | 10 | the edit |" in plain and "column v&#124;&#42; changed in 10 rows" in plain
    assert "example" not in plain and "example" in sampled
    assert not any(markup in sampled for markup in ("<b>", "[x]", "@all", " #1", "://"))


def test_a_plan_shows_an_edits_columns_and_their_readers(place):
    in_production(place, chain(more=TOP))
    place.write(chain("cast(a as bigint)", more=TOP).replace("select a, ds,", "select a, 1 as extra,"))
    for words in ([], ["--env", "pr"]):
        base = place.command("plan", "--json", *words).model("base")
        assert base["columns"] == {"added": ["extra"], "removed": ["ds"], "retyped": ["v"]}
        assert (base["read_by"]["ds"], sorted(base["read_by"]["v"])) == (["daily.ds"], ["big", "daily.v", "top.best"])
    assert "column ds removed; read by daily.ds" in place.command("plan").out
    assert place.project.environments() == []
