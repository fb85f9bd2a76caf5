"""Naming, listing, locking and dropping environments."""

import pytest
from branches import EDIT, chain, env, in_production, ran, table

from strata_adapters import connect
from strata_adapters.environments.schemas import Environment


@pytest.mark.parametrize(
    "name", ["", "a b", "fix/bug-1", 'a"; drop', "a__b", "_a", "é", "\N{KELVIN SIGN}", "x" * 41, "Prod"]
)
def test_a_bad_name_is_refused(duck, name):
    in_production(duck)
    for words in (["run", f"--env={name}"], ["promote", name], ["env", "drop", name]):
        done = duck.command(*words)
        assert (done.code, "cannot name an environment" in done.err) == (2, True)


def test_an_unknown_environment_is_named(place):
    in_production(place)
    assert place.command("run", "--env", "Review").code == 0
    commands = [[each] for each in ("status", "verify", "diff")] + [["explain", "base"], ["query", "select 1 as a"]]
    for words in ([*each, "--env", "reviw"] for each in commands):
        assert "no environment named 'reviw'\nDid you mean 'review'?" in place.command(*words).err
    assert [place.command(*words, "reviw").code for words in (["promote"], ["env", "drop"])] == [2, 2]
    assert [each["name"] for each in place.command("env", "list", "--json").json["environments"]] == ["review"]


def test_a_drop_leaves_only_production(place):
    in_production(place, chain(daily="partition_by [ds]"))
    with connect(place.url) as warehouse:
        before = sorted(warehouse.schema_names())
    place.write(chain(EDIT, daily="partition_by [ds]"))
    ran(env(place), partial="always")
    ran(env(place, "pr_2"))
    assert place.command("env", "drop", "pr").code == 0
    assert place.command("env", "list").out == f"pr_2  {place.schema}__pr_2: 2 tables, 1 view\n"
    assert place.command("env", "drop", "pr_2").code == 0
    with connect(place.url) as warehouse:
        assert sorted(warehouse.schema_names()) == before
    assert place.select("select * from other") == [(300,)]
    assert ran(env(place))["base"] == "built"


def test_other_peoples_tables_are_never_touched(place):
    in_production(place)
    place.sql(f"create schema {place.schema}__mine", f"create table {table(place, 'base', 'mine')} as select 1 as a")
    assert "is no environment, and already holds base" in place.command("run", "--env", "mine").err
    assert place.command("env", "drop", "mine").code == 2
    ran(env(place))
    for kind in ("table", "view"):
        place.sql(f"create {kind} {table(place, 'notes')} as select 1 as a")
        assert "notes was not made by Strata" in place.command("env", "drop", "pr").err
        place.sql(f"select * from {table(place, 'other')}", f"drop {kind} {table(place, 'notes')}")


def test_one_command_at_a_time_changes_an_environment(place):
    in_production(place)
    ran(env(place))
    with connect(place.url) as warehouse, Environment(warehouse, "pr").locked():
        for words in (["run", "--env", "pr"], ["promote", "pr"], ["env", "drop", "pr"]):
            done = place.command(*words)
            assert (done.code, "the environment pr is in use" in done.err) == (1, True)
        assert ran(env(place, "other")) and ran(place.project, full_refresh=True)


def test_an_environment_of_a_later_release_is_left_alone(duck):
    in_production(duck)
    ran(env(duck))
    duck.sql("alter table _strata_main__pr.environment rename format_1 to format_2")
    assert "a later Strata" in duck.command("run", "--env", "pr").err
