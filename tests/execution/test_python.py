"""Python models among the others: when they run, what they are given, and what the commands make of them."""

import re
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
from branches import env, ran, rows
from python_models import lean_processes  # noqa: F401

from strata_adapters.commands.watch import Watch
from strata_adapters.server.project import Choice, WatchedProject
from support import states

MODELS = """
    model m { python: "m.py" inputs [s, rate] %s }
    model below { sql { select sum(v) as v from m } }
"""
INDEPENDENT = "partition_by [ds] independent_partitions: true"
CODE = """
import pyarrow.compute as pc
with open("calls", "a") as calls:
    calls.write("imported ")

def model(inputs):
    s = inputs["s"]
    with open("calls", "a") as calls:
        calls.write(f"{s.num_rows} ")
    return {"ds": s["ds"], "v": pc.multiply(s["a"], inputs["rate"]["r"][0])}
"""
EXPECTED = "select ds, a * r from s, rate"


def start(place, clauses="", code=CODE):
    place.sql(f"create table s as {rows(0, 299)}")
    place.sql("create table rate as select 2 as r")
    place.write(MODELS % clauses)
    place.write(code, "m.py")


def calls(place):
    """The sizes of `s` that the code has been given since the last look."""
    file = place.folder / "calls"
    words = file.read_text().split() if file.exists() else []
    file.unlink(missing_ok=True)
    assert words[::2] == ["imported"] * len(words[1::2])
    return list(map(int, words[1::2]))


def test_independent_partitions_are_given_only_when_they_change(place):
    start(place, INDEPENDENT)
    assert (ran(place.project), calls(place)) == ({"m": "built", "below": "built"}, [300])
    place.sql("update s set a = -1 where a = 0")
    assert place.project.plan()["m"].partitions == [["2025-01-01"]]
    assert (place.run()["m"].partitions, calls(place)) == ([["2025-01-01"]], [10])
    place.sql("delete from s where ds = date '2025-01-02'")
    assert (place.run()["m"].partitions, calls(place)) == ([["2025-01-02"]], [])
    place.assert_equals("m", EXPECTED)
    place.sql("update rate set r = 3")
    result = place.run()["m"]
    assert (result.action, calls(place)) == ("built", [290])
    assert "it has no column ds" in result.notes[0]
    place.assert_equals("m", EXPECTED)
    place.sql("update s set a = a")
    assert (ran(place.project)["m"], calls(place)) == ("skipped", [])


@pytest.mark.parametrize(("clauses", "given"), [(INDEPENDENT, 10), ("partition_by [ds]", 300)])
def test_a_backfill_replaces_only_its_partition(duck, clauses, given):
    start(duck, clauses)
    ran(duck.project)
    duck.sql("update s set a = -1 where a < 2")
    assert duck.strata("run", "--select", "m", "--partition", "ds=2025-01-02").code == 0
    assert calls(duck) == [300, given]
    assert duck.sql("select cast(ds as text) from m where v < 0") == [("2025-01-02",)]


def test_a_key_may_be_an_expression(duck):
    code = "def model(inputs):\n    return inputs['s'].append_column('v', [[len(inputs['s'])] * len(inputs['s'])])"
    start(duck, "partition_by [date_trunc('month', ds)] independent_partitions: true", code)
    ran(duck.project)
    duck.sql("insert into s values ('2025-02-03', 1), ('2025-02-04', 2)")
    assert duck.run()["m"].partitions == [["2025-02-01"]]
    assert duck.sql("select v, count(*) from m group by v order by v") == [(2, 2), (300, 300)]


def test_rows_outside_the_given_partitions_are_refused(duck):
    moved = "import datetime\ndef model(inputs):\n    s = inputs['s'].to_pylist()\n"
    moved += "    return [{'ds': datetime.date(2025, 1, 9) if r['a'] < 0 else r['ds'], 'v': 1} for r in s]"
    start(duck, INDEPENDENT, moved)
    ran(duck.project)
    duck.sql("update s set a = -1 where a = 0")
    assert "given none: '2025-01-09'" in duck.run()["m"].error
    duck.sql("delete from s where ds = '2025-01-09'")
    assert "given none: '2025-01-09'" in duck.run(full_refresh=True)["m"].error
    assert duck.sql("select count(*) from m") == [(300,)]


def test_only_a_build_imports_the_file(duck):
    start(duck, INDEPENDENT)
    looks = [("plan",), ("status",), ("compile",), ("compile", "--warehouse", duck.url), ("explain", "m")]
    looks += [("lineage", "below"), ("report", "-o", "report.html")]
    for words in looks:
        done = duck.command(*words)
        assert done.err == "" and (done.code == 0 or words == ("status",)), words
    assert "not known until its Python code has run" in duck.command("explain", "below").err
    assert [each.detail for each in duck.project.verify().models] == ["it has not been built"] * 2
    assert calls(duck) == []

    ran(duck.project)
    assert calls(duck) == [300]
    assert [each.result for each in duck.project.verify().models] == ["unchecked", "equal"]
    duck.write(CODE + "\n# edited", "m.py")
    for words in [*looks, ("explain", "below"), ("verify",)]:
        assert duck.command(*words).err == "", words
    assert [edge.kind for edge in duck.project.explain("m").edges] == ["aligned", "broadcast"]
    assert duck.project.explain("m").to_json()["merge_strategy"] == "replace"
    assert duck.command("explain", "m").out.startswith("m  a Python model, partition_by [ds]\n")
    assert (duck.project.plan()["m"].action, duck.project.plan()["m"].columns) == ("built", None)
    assert "m.v" in duck.command("lineage", "below", "--column", "v").out
    assert "pc.multiply" in (duck.folder / "report.html").read_text()
    assert calls(duck) == []


def test_contracts_and_checks_hold(duck):
    start(duck)
    model = 'contract c { v: %s } model m -> contract c { python: "m.py" inputs [s, rate] check "%s" }'
    below = "\nmodel below { sql { select v from m } }"
    duck.write(model % ("string", "v >= 0") + below)
    assert duck.command("explain", "below").code == 0
    assert "cast it in the code" in duck.run()["m"].error
    duck.write(model % ("decimal(30,2)", "v > 0"))
    assert "v > 0" in duck.run()["m"].error and not duck.has("m")
    duck.write(model % ("decimal(30,2)", "v >= 0"))
    ran(duck.project)
    assert duck.sql("select distinct typeof(v) from m") == [("DECIMAL(30,2)",)]


def test_modules_that_it_imports_are_its_code(box):
    box.write('model m { python: "calendar.py" }', "models/m.strata")
    box.write('[folders.models]\nmaterialized = "view"', "strata.toml")
    box.write("from lib import outer\ndef model(inputs):\n    return [{'n': outer.n()}]", "models/calendar.py")
    box.write("def n():\n    import calendar\n    from .inner import N\n    return N + calendar.MONDAY", "lib/outer.py")
    box.write("N = 1", "lib/inner.py")
    served = WatchedProject(Choice(str(box.folder)))

    def load():
        project = box.project
        return project.graph(), ["m"], partial(project.run)

    runs = iter(Watch(box.folder, load, timedelta(seconds=20), glance=timedelta(milliseconds=10)))
    assert next(runs)[0]["m"].action == "built"
    box.write("N = 2", "models/unused.py")
    assert states(served.current().project.status()) == {"m": "fresh"}
    box.write("N = 22", "lib/inner.py")
    assert states(served.current().project.status()) == {"m": "stale"}
    assert (next(runs)[0]["m"].action, box.rows("m")) == ("built", [("22",)])
    box.write("def model(inputs):\n    return [{'n': __import__('unused').N}]", "models/calendar.py")
    assert "would not notice an edit of unused" in served.current().project.run()["m"].error
    assert not list(box.folder.rglob("__pycache__"))


def test_an_environment_reuses_it_and_promotion_does_not_run_it(duck):
    start(duck, INDEPENDENT)
    ran(duck.project)
    assert (ran(env(duck))["m"], calls(duck)) == ("reused", [300])
    duck.write(CODE.replace("pc.multiply", "pc.add"), "m.py")
    assert (ran(env(duck))["m"], calls(duck)) == ("built", [300])
    assert duck.command("diff", "--env", "pr", "--json").json["models"][0]["name"] == "m"
    assert duck.command("promote", "pr").code == 0
    assert (set(ran(duck.project).values()), calls(duck)) == ({"skipped"}, [])
    duck.assert_equals("m", "select ds, a + r from s, rate")


def test_strata_test_runs_it(box):
    box.write(MODELS % INDEPENDENT)
    box.write(CODE.replace('{"ds"', '{"l": [[1, None]] * len(s), "ds"'), "m.py")
    steps = [
        'given = "s"\nrows = [{ ds = 2025-01-01, a = 1, tags = ["x"] }]',
        'given = "rate"\nrows = [{ r = 2 }]',
        "run = true",
        'given = "s"\nappend = true\nrows = [{ ds = 2025-01-02, a = 5 }]',
        "run = true",
        'expect = "m"\nrebuilt = [2025-01-02]\nrows = [{ v = 2 }, { v = 10 }]',
    ]
    box.write("".join(f"[[steps]]\n{step}\n" for step in steps), "tests/m.toml")
    done = box.strata("test")
    assert (done.code, calls(box)) == (0, [1, 1]), done.out + done.err


def test_the_manuals_examples_build(box):
    page = (Path(__file__).parents[2] / "docs/python-models.md").read_text()
    assert box.strata("init").code == 0
    for model, code in zip(
        *(re.findall(f"```{kind}\n(.*?)```", page, re.S) for kind in ("strata", "python")), strict=True
    ):
        box.write(model, f"{model.split()[1]}.strata")
        box.write(code, f"{model.split()[1]}.py")
    assert {"shares": "built", "large_orders": "built"}.items() <= ran(box.project).items()
    assert box.sql("select round(sum(share), 6) from shares") == [(1,)]


@pytest.mark.parametrize(
    ("clauses", "code", "words"),
    [
        ("materialized: view", "", "cannot be a view"),
        ("merge_strategy: upsert unique_key [a]", "", "merge_strategy does not go with python"),
        ("partition_by [ds] frozen_after 3d", "", "frozen_after does not go with python"),
        ("partition_by [ds] batch_size 3", "", "batch_size does not go with python"),
        ("independent_partitions: true", "", "needs partition_by"),
        ("sql { select 1 }", "", "has both 'python' and 'sql'"),
        ("inputs [s, S]", "", "listed twice"),
        ("inputs [m]", "x = 1", "project.strata:1:34: the models form a cycle"),
        ("} model n { from s inputs [s]", "", "only for a model with a python clause"),
        ("} model n { python: 'n.sql'", "", "the name of a .py file"),
        ("} model n { python: 'mm.py'", "x = 1", "Did you mean 'm.py'?"),
        ("", " ", "is empty"),
        ("", "\ndef model(inputs)\n    pass", "m.py:2:18: this is not valid Python"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(box, clauses, code, words):
    box.write(f'model m {{ python: "m.py" {clauses} }}')
    box.write(code, "m.py")
    done = box.strata("plan")
    assert done.code == 2 and words in done.err, done.err


@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        ("inputs [nope]", "project.strata:1:34: 'nope' is not a model"),
        ("partition_by [ds]", "must be known before the Python code runs"),
    ],
)
def test_what_the_inputs_lack_is_reported(box, clauses, words):
    box.write(f'model m {{ python: "m.py" {clauses} }}')
    box.write("x = 1", "m.py")
    assert words in box.run()["m"].error
