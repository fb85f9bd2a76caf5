"""`strata test`, and `strata_adapters.testing`."""

import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest
from flights import EXAMPLE

from strata_adapters import ProjectError
from strata_adapters.testing import Scenario
from support import Sandbox, actions, states

MODELS = """
source orders { path: "orders.csv"  freshness 2h }
contract day { ds: date not null, total: decimal(18,2) }
model daily -> contract day {
  partition_by [ds]  freshness 6h  primary_key [ds]
  sql { select ds, cast(sum(amount) as decimal(18,2)) as total from orders group by ds }
}
model named { sql { select d.ds, n.label from daily as d join raw.names as n using (ds) } }
"""
START = """[[steps]]
given = "orders"
rows = [{ ds = 2025-01-01, amount = 1.5 }, { ds = 2025-01-02, amount = 2 }]
[[steps]]
run = true
"""
EXPECT = '[[steps]]\nexpect = "daily"\n'
ROWS = [{"ds": date(2025, 1, 1), "amount": 1}, {"ds": date(2025, 1, 2), "amount": 2}]


@pytest.fixture
def shop(box, monkeypatch):
    monkeypatch.chdir(box.folder)
    box.write(MODELS)
    return box


def outcome(box, text, *words):
    box.write(text, "tests/t.toml")
    return box.strata("test", *words)


def test_the_example_s_test_passes():
    assert Sandbox(EXAMPLE).strata("test").out.endswith("1 passed, 0 failed\n")


def test_rows_states_and_partitions_follow_the_inputs_and_the_clock(shop):
    with Scenario(shop.folder) as scenario:
        scenario.given("orders", ROWS)
        assert actions(scenario.run()) == {"daily": "built"}
        assert scenario.rows("daily")[0] == {"ds": date(2025, 1, 1), "total": Decimal("1.00")}
        scenario.stale("orders")
        assert states(scenario.status()) == {"daily": "late"}
        scenario.given("orders", ROWS[1:], append=True)
        assert states(scenario.status()) == {"daily": "stale"}
        assert scenario.run()["daily"].partitions == [["2025-01-02"]]
        assert scenario.partitions("daily") == [["2025-01-01"], ["2025-01-02"]]
        for span, state in (("2h", "fresh"), ("1m", "late"), ("4h", "stale")):
            scenario.advance(span)
            assert states(scenario.status()) == {"daily": state}
        scenario.given("orders", [])
        assert scenario.run().ok and scenario.rows("daily") == []


def test_a_model_and_a_plain_table_can_be_given_and_text_stays_text(shop):
    with Scenario(shop.folder) as scenario:
        scenario.given("daily", [{"ds": "2025-01-01"}])
        with pytest.raises(ProjectError, match=r"no rows were given for raw\.names"):
            scenario.run("named")
        scenario.given(
            "raw.names", [{"ds": "2025-01-01", "label": "'); --\\", 'a"b': [{"x": 1}]}], types={"ds": "date"}
        )
        assert actions(scenario.run()) == {"named": "built"}
        assert scenario.rows("named") == [{"ds": date(2025, 1, 1), "label": "'); --\\"}]


def test_the_project_s_dialect_is_translated(box):
    box.write('dialect = "bigquery"', "strata.toml")
    box.write("model m { sql { select safe_divide(a, b) as r, current_date() as d from `p.d.t` } }")
    with Scenario(box.folder, now="2030-05-06") as scenario:
        scenario.given("p.d.t", [{"a": 1, "b": 0}, {"a": "1", "b": 2}], types={"a": "int64"})
        assert scenario.run().ok
        assert scenario.rows("m") == [{"r": 0.5, "d": date(2030, 5, 6)}, {"r": None, "d": date(2030, 5, 6)}]


def test_nothing_of_the_project_is_touched(shop, monkeypatch):
    monkeypatch.setenv("STRATA_WAREHOUSE", "real.duckdb")
    monkeypatch.setenv("OPENLINEAGE_URL", "events.json")
    settings = (
        "warehouse = \"{{ env_var('UNSET') }}\"\n[metrics]\nfile = 'm.prom'\n[[alerts]]\ncommand = ['touch', 'x']"
    )
    shop.write(settings, "strata.toml"), shop.write("ds,amount\n2020-01-01,9\n", "orders.csv")
    shop.write("model peek { sql { select * from read_csv('orders' || '.csv') } }", "peek.strata")
    shop.write(
        START + '[[steps]]\nexpect = "peek"\nerror = "disabled"\n' + EXPECT + "rebuilt = [2025-01-01, '2025-01-02']",
        "tests/t.toml",
    )
    before = set(shop.folder.rglob("*"))
    done = shop.strata("test")
    assert (done.code, set(shop.folder.rglob("*"))) == (0, before), done.out + done.err


@pytest.mark.parametrize(
    ("expected", "said"),
    [
        ('rows = [{ ds = "2025-01-02", total = 2 }, { ds = 2025-01-01, total = "1.50" }]', None),
        ("rows = [{ total = 1.5 }, { total = 2.001 }]", "1 of 2 match)\n- { total = 2.001 }\n+ { total = 2 }"),
        ("rows = [{ total = 1.5 }, { total = 2 }, { total = 2 }]", "- { total = 2 }"),
        ("rows = [{ total = 1.5 }, { ds = 2025-01-02, total = 2 }]", "- { total = 1.5, ds = NULL }"),
        ("rows = []", "+ { ds = 2025-01-01, total = 1.5 }"),
        ("rows = [{ totl = 2 }]", "Did you mean 'total'?"),
        ('state = "stale"', "it is fresh, not stale"),
        ('action = "skipped"', "it was built, not skipped"),
        ("partitions = [[2025-01-02], 2025-01-01]", None),
        ("partitions = [2025-01-01]", "[2025-01-01, 2025-01-02], not [2025-01-01]"),
        ("rebuilt = []", "it rebuilt the partitions"),
        ('error = "built"', "it did not fail"),
    ],
)
def test_each_expectation_can_hold_and_fail(shop, expected, said):
    done = outcome(shop, START + EXPECT + expected, "--json")
    failures = done.json["tests"][0]["failures"]
    assert (done.code, [each["line"] for each in failures]) == ((1, [8]) if said else (0, []))
    assert not said or said in failures[0]["message"]


def test_a_model_that_fails_unexpectedly_fails_the_test(shop):
    done = outcome(shop, START.replace("ds = 2025-01-01, ", "") + EXPECT + 'state = "missing"')
    assert done.code == 1 and "tests/t.toml:5: daily: it failed" in done.out and "not null" in done.out


@pytest.mark.parametrize(
    ("step", "line", "said"),
    [
        ('expct = "daily"', 7, "Did you mean 'expect'?"),
        ('expect = "daly"\nstate = "fresh"', 7, "Did you mean 'daily'?"),
        ('expect = "daily"\nstate = "frsh"', 8, "Did you mean 'fresh'?"),
        ('expect = "daily"', 7, "expects nothing"),
        ('expect = "named"\naction = "built"', 8, "did not take named"),
        ('advance = "soon"', 7, "not a span"),
        ('advance = "1h"\nrun = true', 8, "one thing"),
        ('stale = "raw.names"', 7, "never stale"),
        ('given = "order"\nrows = []', 7, "Did you mean 'orders'?"),
        ('given = "orders"\nrows = [1]', 8, "list of tables"),
        ('given = "orders"\nrows = [{ a = 1 }, { a = "x" }]', 7, "mixes text"),
        ('given = "orders"\nrows = [{ a = 1.5 }]\ntypes = { a = "int64" }', 7, "rounded"),
        ('given = "orders"\nrows = []\ntypes = { a = "int); drop" }', 7, "not a type"),
        ('given = "daily"\nrows = [{ ds = "never" }]', 7, "do not fit daily"),
        ('given = "daily"\nrows = [{ total = 1 }]', 7, "not null"),
        ("run = 3", 7, "must be"),
        ("run = = 3", 7, "not valid TOML"),
    ],
)
def test_a_mistake_has_its_file_and_line(shop, step, line, said):
    done = outcome(shop, f'{START}[[steps]]\n{step}\n{EXPECT}state = "fresh"')
    assert done.code == 2 and f"tests/t.toml:{line}:" in done.err and said in done.err


def test_tests_are_found_and_selected(shop):
    assert shop.strata("test").code == 2
    shop.write(START + EXPECT + 'state = "fresh"', "models/good.test.toml"), shop.write("x = 1", "other.toml")
    assert outcome(shop, START + EXPECT + 'state = "late"').out.endswith("1 passed, 1 failed\n")
    assert [shop.strata("test", "--select", word).code for word in ("good", "+named", "named")] == [0, 1, 2]
    assert Sandbox(shop.folder / "models/good.test.toml").strata("test").code == 0


@pytest.mark.slow
def test_the_manual_s_examples_pass_in_a_starter_project(box):
    page = (EXAMPLE.parent.parent / "docs/testing.md").read_text()
    assert box.strata("init").code == 0
    box.write(page.split("```toml\n")[1].split("```")[0], "tests/sales.toml")
    box.write(page.split("```python\n")[1].split("```")[0], "tests/test_sales.py")
    assert box.strata("test").code == 0
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=box.folder, capture_output=True, text=True)
    assert "1 passed" in done.stdout, done.stdout
