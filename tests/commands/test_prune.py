"""`strata prune`."""

from branches import env, ran

BEFORE = """
    model plain { from s }
    model seen { materialized: view schema: "staging" from plain }
    model history { from s merge_strategy: upsert unique_key [id] cdc_column: id cdc_delete: "false" }
    model archive { from s }
    model replaced { from s }
"""


def test_it_drops_only_what_the_project_left(place):
    place.sql("create table s as select 1 as id")
    place.write(BEFORE)
    assert "needs the project to have a name" in place.command("prune").err
    place.write(f'name = "other"\n{place.settings}', "strata.toml")
    place.write("model theirs { from s }")
    ran(place.project)
    place.write(f'name = "shop"\n{place.settings}', "strata.toml")
    place.write(BEFORE)
    ran(place.project)
    ran(env(place), full_refresh=True)
    place.sql("drop table replaced", "create table replaced as select 1 as id")
    place.write('source old { table: "archive" } model new { from old }')

    listed = place.command("prune", "--json").json["models"]
    left = [f"{place.schema}.history", f"{place.schema}.plain", "staging.seen"]
    assert [(each["name"], each["dropped"]) for each in listed] == [(name, False) for name in left]
    done = place.command("prune", "--apply")
    assert (done.code, "add --allow-removal" in done.out, place.has("history"), place.has("plain")) == (
        1,
        True,
        True,
        False,
    )
    assert place.command("prune", "--apply", "--allow-removal").code == 0
    assert place.command("prune").out == "Nothing is left over.\n"
    assert [name for name in ("s", "theirs", "archive", "replaced", "history") if not place.has(name)] == ["history"]
    place.write(BEFORE)
    assert ran(place.project, "history", "+seen") == dict.fromkeys(("history", "plain", "seen"), "built")


def test_one_file_of_a_project_is_not_enough(duck):
    duck.write(f'name = "shop"\n{duck.settings}', "strata.toml")
    duck.write("model a { sql { select 1 as n } }")
    duck.write("model b { sql { select 1 as n } }", "more/b.strata")
    ran(duck.project)
    assert "needs all of the project" in duck.command("prune", "project.strata", "--apply").err
