"""Macros, defaults for a folder, and selection by tag and by path."""

from datetime import timedelta

import pytest

from strata_adapters import ProjectError

DEFAULTS = """
[folders.models]
tags = ["all"]
freshness = "2h"
grants = ["bi"]
[folders."models/staging/"]
materialized = "view"
schema = "staging"
"""


@pytest.fixture
def project(box):
    box.write(DEFAULTS, "strata.toml")
    box.write(
        "model a { sql { select 1 as n } } model b { from a partition_by [n] tags [Hourly] }", "models/staging/s.strata"
    )
    box.write("model c { from b freshness 1h grants [] }", "models/my marts/c.strata")
    box.write("model d { sql { select 1 as n } }")
    return box


def test_a_models_own_clause_wins_and_then_the_nearest_folder(project):
    found = {
        name: (str(each.relation), each.is_view, each.freshness.thresholds, each.declared.grants)
        for name, each in project.project.graph().models.items()
    }
    assert found == {
        "a": ("staging.a", True, (), ("bi",)),
        "b": ("staging.b", False, (timedelta(hours=2),), ("bi",)),
        "c": ("main.c", False, (timedelta(hours=1),), ()),
        "d": ("main.d", False, (), None),
    }


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (["--select", "tag:all"], "abc"),
        (["--select", "+tag:hourly", "d"], "abd"),
        (["--select", "path:models/staging"], "ab"),
        (["--select", "path:./models\\my marts/"], "c"),
        (["--select", "path:models/staging/s.strata+", "--exclude", "tag:hourly"], "ac"),
        (["--exclude", "b+"], "ad"),
        (["--select", "a", "--exclude", "*"], ""),
    ],
)
def test_selectors(project, words, names):
    for command in ("plan", "status", "compile"):
        assert sorted(each["name"] for each in project.strata(command, *words, "--json").json["models"]) == list(names)


@pytest.mark.parametrize(
    ("settings", "selector", "message"),
    [
        (DEFAULTS, "tag:hourl", "no model has the tag 'hourl'\nDid you mean 'Hourly'?"),
        (DEFAULTS, "path:model/staging", "Did you mean 'models/staging'?"),
        ('[folders."models/stagin"]', "a", "folders.models/stagin: the project has no such folder"),
        ('[folders.models]\nmaterialized = "ephemeral"', "a", 'must be "table" or "view"'),
        ('[folders.models]\nshema = "x"', "a", "Did you mean 'schema'?"),
        ('[folders.models]\nfreshness = "soon"', "a", "folders.models: "),
    ],
)
def test_mistakes_are_named(project, settings, selector, message):
    project.write(settings, "strata.toml")
    done = project.strata("plan", "--select", selector)
    assert (done.code, message in done.err) == (2, True), done.err


MACROS = """{# {% macro cents(x) %} #}
{% set factor = 100 %}
{% macro cents(column, digits=0) -%} round({{ scaled(column) }}, {{ digits }}) {%- endmacro %}
{% macro scaled(column) %}{{ column }} * {{ factor }} * {{ var('rate', 1) }}{% endmacro %}
{% macro wrapped() %}({{ caller() }}){% endmacro %}
{% macro broken() %}
  {{ nothing }}{% endmacro %}
{% macro endless() %}{{ again() }}{% endmacro %}
"""


@pytest.fixture
def macros(box):
    (box.folder / "macros/more").mkdir(parents=True)
    (box.folder / "macros/numbers.sql").write_bytes(MACROS.replace("\n", "\r\n").encode("utf-16"))
    box.write("{% macro again() %}{{ endless() }}{% endmacro %}{% macro twice() %}{% endmacro %}", "macros/more/a.sql")
    box.write("{% macro twice() %}{% endmacro %}{% macro unparsed() %}{% if %}", "macros/more/b.SQL")
    return box


def test_any_model_can_call_a_macro(macros):
    macros.write(
        "model m { sql { select {{ cents('1.234', digits=1) }} as a, {% call wrapped() %}2{% endcall %} as b } }"
    )
    assert macros.run().ok and macros.rows("m") == [("123.4", "2")]
    macros.write(MACROS.replace("= 100", "= 10"), "macros/numbers.sql")
    assert macros.run()["m"].action == "built" and macros.rows("m") == [("12.3", "2")]


@pytest.mark.parametrize(
    ("call", "place", "message"),
    [
        ("broken()", "numbers.sql:7:6", "'nothing' is undefined"),
        ("unparsed()", "b.SQL:1", "Jinja: Expected an expression"),
        ("twice()", "b.SQL:1:10", "also defined at"),
        ("cent('a')", "project.strata:1", "Did you mean 'cents'?"),
        ("cents(1, 2, 3)", "project.strata:1", "takes not more than 2"),
        ("cents", "project.strata:1", "named, and not called"),
        ("endless()", ".sql", "nests too deep"),
    ],
)
def test_a_mistake_is_shown_where_it_is(macros, call, place, message):
    macros.write(f"model m {{ sql {{ select {{{{ {call} }}}} as a }} }}")
    with pytest.raises(ProjectError) as raised:
        macros.run()
    assert place in str(raised.value.position) and message in str(raised.value)
