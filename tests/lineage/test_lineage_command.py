"""`strata lineage` on projects, on a warehouse's views, and on lakes."""

import json
import re
from pathlib import Path

import pytest
import sqlalchemy as sa
from catalog.lakes import strata
from flights import copy_example

from strata_adapters import connect
from strata_adapters.analysis.views import Underneath, tables_read
from strata_adapters.catalog.index import schema
from strata_adapters.commands.connection import open_lake
from strata_adapters.tables import Relation

DIAMOND = """
source raw { path: "raw.csv" tier: silver provenance { counterparty: "acme" } }
source other { path: "raw.csv.gz" tier: bronze provenance { counterparty: "bolt" } }
model base { from raw }
model l { sql { select a as x from base } }
model r { sql { select base.b + other.b as y from base, other } }
model top { sql { select x + y as z from l, r } }
model best { from top tier: gold }
"""


def edges(document):
    names = [".".join(filter(None, [n["name"].removeprefix("main.default."), n["column"]])) for n in document["nodes"]]
    return {f"{names[edge['from']]} > {names[edge['to']]}" for edge in document["edges"]}


def labels(document):
    return {n["name"]: (n["tier"], [p["counterparty"] for p in n["provenance"]]) for n in document["nodes"]}


@pytest.fixture
def diamond(box):
    box.write("a,b\n1,2\n", "raw.csv"), box.write(DIAMOND)
    return box


@pytest.mark.slow
def test_a_column_of_the_example_is_traced_to_its_source(tmp_path):
    folder = str(copy_example(tmp_path))
    found = strata("lineage", "carrier_monthly", "--column", "delayed", "--project", folder, "--json").json
    assert edges(found) == {
        "flights.dep_delay > departures.dep_delay",
        "departures.dep_delay > carrier_daily.delayed",
        "carrier_daily.delayed > carrier_monthly.delayed",
    }
    assert found["nodes"][-1]["table"] == "data/flights/*.parquet"
    assert "Did you mean 'wind_speed'?" in strata("lineage", "weather", folder, "--column", "windspeed").err


def test_a_diamond_is_expanded_once_before_anything_is_built(diamond):
    tree = diamond.strata("lineage top --upstream").out
    assert re.sub(r"  \[.*\]", "", tree).splitlines() == [
        *("top", "upstream:", "├─ l", "│  └─ base", "│     └─ raw"),
        *("└─ r", "   ├─ base  (see above)", "   └─ other"),
    ]
    assert not diamond.database.exists()


def test_labels_come_from_the_declarations(diamond):
    found = labels(diamond.strata("lineage TOP --json").json)
    assert found["l"] == ("silver", ["acme"])
    assert (found["top"], found["best"]) == (("bronze", ["acme", "bolt"]), ("gold", ["acme", "bolt"]))


def test_a_column_downstream(diamond):
    assert edges(diamond.strata("lineage raw --column B --downstream --format json").json) == {
        *("raw.b > base.b", "base.b > r.y", "r.y > top.z", "top.z > best.z")
    }


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("bsae", "Did you mean 'base'?"),
        ("top --column zz", "Did you mean 'z'?"),
        ("a.b.c.d'(", "there is no model"),
        ("top --upstream --downstream", "not allowed with"),
        ("top --json --format mermaid", "contradict"),
    ],
)
def test_mistakes(diamond, words, said):
    done = diamond.strata(f"lineage {words}")
    assert done.code == 2 and said in done.err


def test_names_stay_text(box):
    name = 'x"]; click n0 <b>`%%{init}\n\x1b[2J'.replace('"', '""')
    box.sql(f'create table "{name}" (a int); create view v as from "{name}"')
    words = ("lineage", "v", "--warehouse", str(box.database))
    tree, chart = strata(*words).out, strata(*words, "--format", "mermaid").out.splitlines()
    assert "\x1b" not in tree and len(tree.splitlines()) == 4
    assert len(chart) == 4 and chart[3] == "  n1 --> n0"
    assert re.fullmatch(r'  n1\["main\.x([\w ]|#\d+;)+<br>table"\]', chart[2])


@pytest.mark.parametrize(
    "kind", ["duckdb", pytest.param("postgres", marks=[pytest.mark.slow, pytest.mark.xdist_group("catalog-postgres")])]
)
def test_views_are_expanded_in_both_directions(box, kind, request):
    url = str(box.database) if kind == "duckdb" else f"postgresql://{request.getfixturevalue('server')}/postgres"
    box.write("model m { sql { select total from s.outer_ } }")
    with connect(url) as warehouse:
        home = warehouse.schema
        for statement in (
            *("create schema s", "create table t (a int, b int)", "create view s.inner_ (p, q) as select * from t"),
            "create view s.outer_ as with w as (select * from s.inner_) select q + 1 as total from w",
        ):
            warehouse.execute(statement)
        view, table = Relation("outer_", "s"), Relation("t", home)
        assert tables_read(warehouse, [view, table]) == dict.fromkeys([view, table], Underneath({table}, set()))
        assert list(warehouse.view_definitions([view, table])) == [view]
    assert box.strata("run", "--warehouse", url).code == 0
    with connect(url) as warehouse:
        warehouse.execute("create view report as select total as shown from m")
    assert edges(box.strata("lineage m --column total --json", "--warehouse", url).json) == {
        *(f"{home}.t.b > s.inner_.q", "s.inner_.q > s.outer_.total", "s.outer_.total > m.total"),
        f"m.total > {home}.report.shown",
    }


def test_a_view_without_a_definition_says_so(box, monkeypatch):
    box.sql("create view v as select 1 as n")
    monkeypatch.setattr("strata_duckdb.warehouse.DuckDBWarehouse.views_sql", "select * from nowhere")
    assert "does not give its definition" in strata("lineage", "v", "--warehouse", str(box.database)).out
    with connect(box.database) as warehouse:
        view = Relation("v", "main")
        assert tables_read(warehouse, [view])[view] == Underneath(set(), {view})


@pytest.mark.slow
def test_a_chain_of_2000_models(box):
    box.write(
        "model m0 { sql { select 1 as n } }\n" + "".join(f"model m{n + 1} {{ from m{n} }}\n" for n in range(2000))
    )
    lines = box.strata("lineage m2000 --column n").out.splitlines()
    assert "m0.n" in lines[-2] and sum("└─" in line for line in lines) == 2000
    assert max(map(len, lines)) < 120


def test_a_lake_remembers_through_renames_and_without_the_project(lake):
    lake.load("raw", "a,b\n1,2\n", "--counterparty", "acme", "--tier", "silver")
    lake.write("b\n3\n", "more.csv")
    lake.ok("import", "more.csv", "raw", "--mode", "append")
    lake.table("made", "select b + 424242 as c from raw")
    lake.ok("create", "view", "v", "--sql", "select c as d from made")
    model = lake.write("model m { sql { select d * 2 as e from v } }", "models.strata")
    lake.answer("run")
    model.unlink()
    lake.ok("rename", "raw", "landed")
    found = lake.answer("lineage", "m", "--column", "e")
    assert edges(found) == {
        *("rows.csv.b > landed.b", "more.csv.b > landed.b", "landed.b > made.c", "made.c > v.d", "v.d > m.e")
    }
    assert [node["kind"] for node in found["nodes"]] == ["model", "view", "table", "table", "file", "file"]
    assert labels(found)["main.default.m"] == ("silver", ["acme"])
    lake.ok("drop", "landed")
    assert edges(lake.answer("lineage", "made", "--upstream")) == {"(dropped) > made"}


def test_a_failed_analysis_does_not_fail_the_write_and_no_sql_is_stored(local, monkeypatch):
    local.table("t", "select 1 as a, 2 as b")
    with monkeypatch.context() as patched:
        patched.setattr("strata_adapters.analysis.column_lineage.trace_query", lambda *_: 1 / 0)
        local.table("u", "select a + 424242 as c from t")
    found = local.answer("lineage", "u", "--column", "c")
    assert edges(found) == {"t.* > u.c"} and found["nodes"][0]["approximate"]
    with open_lake(local.url) as lake:
        documents = [row.document for row in lake.door.scope.rows(schema.lineage, sa.select(schema.lineage))]
    assert [each["version"] for each in documents] == [1, 1] and "424242" not in json.dumps(documents)


def test_a_principal_sees_one_stub_for_all_that_is_hidden(local):
    local.table("secret_a", "select 1 as secret_n"), local.table("secret_b", "select 1 as secret_m")
    local.table("open", "select secret_n + secret_m as n from secret_a, secret_b")
    local.ok("create", "view", "secret_v", "--sql", "from open")
    local.write('source secret_f { path: "secret.csv" } model secret_model { sql { from open, secret_f } }')
    ann = local.holding(local.ok("add-principal", "ann")["token"])
    local.ok("grant", "ann", "viewer", "open")
    assert edges(ann.answer("lineage", "open", "--project", ".")) == {"hidden > open", "open > hidden"}
    assert "secret" not in json.dumps(ann.answer("lineage", "open", "--column", "n"))
    missing = ann.strata("lineage", "secret_c").err
    assert "Did you mean" not in missing
    for name in ("secret_a", "secret_model", "secret_f"):
        assert ann.strata("lineage", name).err == missing.replace("secret_c", name)
    assert ("lineage", "secret_a") in {(e["action"], e["subject"]) for e in local.ok("audit")["events"]}


def test_the_manuals_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "lineage.md").read_text()
    assert strata("init").code == 0
    done = [strata(*line.split()) for line in re.findall(r"^strata (.*)", page, re.MULTILINE)]
    assert [each.code for each in done] == [0] * 5 and f"```text\n{done[1].out}```" in page
