"""How names resolve, which models a run takes, and in what order."""

import threading

import pytest

from strata_adapters import ProjectError
from strata_duckdb.warehouse import DuckDBWarehouse
from support import actions, codes

CHAIN = "model c { from b } model b { from a } model a { sql { select 1 as x } } model other { sql { select 2 as x } }"


def mistake(box):
    with pytest.raises(ProjectError) as raised:
        box.run()
    return str(raised.value)


def test_a_cycle_names_its_models_and_files(box):
    box.write("model a { from b }", "one.strata")
    box.write("model b { from a }", "deep/two.strata")
    message = mistake(box)
    assert all(word in message for word in ("cycle", "one.strata", "two.strata"))


def test_a_duplicate_name_names_both_files(box):
    box.write("model a { from t }", "one.strata")
    box.write('source A { table: "t" }', "two.strata")
    message = mistake(box)
    assert "one.strata" in message and "two.strata" in message


def test_a_cte_wins_over_a_model_but_not_over_ref(box):
    box.write("""model a { sql { select 1 as x } }
                 model bare { sql { with a as (select 2 as x) select * from a } }
                 model named { sql { with a as (select 2 as x) select * from {{ ref('a') }} } }""")
    box.run()
    assert (box.rows("bare"), box.rows("named")) == ([("2",)], [("1",)])


@pytest.mark.parametrize(
    ("sql", "column", "meant"), [("select amount from ordrs", 36, "orders"), ("select amont from orders", 24, "amount")]
)
def test_a_misspelt_model_or_column_gets_its_place_and_a_suggestion(box, sql, column, meant):
    box.write(f"model orders {{ sql {{ select 1 as amount }} }}\nmodel m {{ sql {{ {sql} }} }}")
    error = box.run()["m"].error
    assert f"project.strata:2:{column}" in error
    assert sql in error
    assert f"Did you mean '{meant}'?" in error


@pytest.mark.parametrize(
    ("selectors", "chosen"),
    [
        (["b"], "b"),
        (["+b"], "a b"),
        (["b+"], "b c"),
        (["+B+"], "a b c"),
        (["1+c"], "b c"),
        (["a", "oth*"], "a other"),
        (["a,c"], "a c"),
    ],
)
def test_selectors(box, selectors, chosen):
    box.write(CHAIN)
    box.run()
    assert sorted(actions(box.run(*selectors, full_refresh=True))) == chosen.split()


def test_a_model_that_was_not_selected_catches_up_later(box):
    box.write(CHAIN)
    box.run()
    box.write(CHAIN.replace("select 1", "select 5"))
    box.run("a")
    assert box.rows("c") == [("1",)]
    assert codes(box.run()["b"]) == ["input_changed"]
    assert box.rows("c") == [("5",)]


def test_a_failure_blocks_its_descendants_and_nothing_else(box):
    box.write(CHAIN.replace("select 1", "select 'one'::int"))
    assert actions(box.run()) == {"a": "failed", "b": "blocked", "c": "blocked", "other": "built"}
    box.write(CHAIN)
    assert actions(box.run()) == {"a": "built", "b": "built", "c": "built", "other": "skipped"}


def test_independent_models_build_at_the_same_time(box, monkeypatch):
    both_building = threading.Barrier(2, timeout=60)
    execute = DuckDBWarehouse.execute
    met = set()

    def meet(self, sql):
        if sql.lstrip().upper().startswith("CREATE") and "4242" in sql:
            both_building.wait()
            met.add(threading.get_ident())
        return execute(self, sql)

    monkeypatch.setattr(DuckDBWarehouse, "execute", meet)
    box.write("model a { sql { select 4242 as x } } model b { sql { select 4242 as y } }")
    assert box.run(threads=2).ok
    assert len(met) == 2


def test_sql_in_another_dialect_is_translated_or_refused(box):
    box.write('dialect = "snowflake"', "strata.toml")
    box.write("model m { sql { select iff(1 < 2, 'yes', 'no') as x } }")
    box.run()
    assert box.rows("m") == [("yes",)]
    box.write("model m { sql { select home_made(1) as x } }")
    assert "home_made() cannot be translated" in mistake(box)


def test_an_unknown_dialect_is_shown_where_it_is_set(box):
    box.write('# settings\ndialect = "snowflak"', "strata.toml")
    box.write(CHAIN)
    message = mistake(box)
    assert "strata.toml: dialect:" in message and "Did you mean 'snowflake'?" in message
