"""What `strata query` says and does about the models that it reads, on DuckDB, PostgreSQL and a lake."""

import pytest
from postgres_server import IN_URL, postgres_server

from strata_adapters import StrataError, connect, load_project

MODELS = """
source orders { path: "orders.csv" }
model base { from orders }
model "to+tal+" { sql { select 1 as n } }
model total { freshness 1h  sql { select cast(sum(n) as bigint) as n from base } }
"""
BUILT, SOON, LATER = (f"2025-03-15T{time}:00Z" for time in ("06:00", "06:30", "09:00"))
SLOW = [pytest.mark.slow, pytest.mark.xdist_group("query-freshness")]


@pytest.fixture
def built(box, monkeypatch):
    monkeypatch.chdir(box.folder)
    box.write(MODELS), box.write("n\n1\n", "orders.csv")
    assert box.run(now=BUILT).ok
    return box


def query(box, sql, *words, now=LATER):
    return box.strata("query", sql, "--now", now, *words)


def sql_on(url, *statements):
    with connect(url) as warehouse:
        for statement in statements:
            warehouse.execute(statement)


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=SLOW), pytest.param("lake", marks=SLOW)])
def with_views(request, box, monkeypatch):
    """`outer_view` reads `inner_view`, which reads the model `total`."""
    monkeypatch.chdir(box.folder)
    box.write(MODELS), box.write("n\n1\n", "orders.csv")
    views = {"inner_view": "select n from total", "outer_view": "select n from inner_view"}

    def build(url):
        monkeypatch.setenv("STRATA_WAREHOUSE", url)
        assert box.run(now=BUILT).ok
        for name, sql in views.items():
            if request.param == "lake":
                with box.project.lake() as lake:
                    lake.create("view", name, sql=sql)
            else:
                sql_on(url, f"create view {name} as {sql}")
        return box

    if request.param == "postgres":
        with postgres_server() as port:
            yield build(f"postgresql://strata:{IN_URL}@127.0.0.1:{port}/postgres")
    else:
        yield build("iceberg://./lake" if request.param == "lake" else "w.duckdb")


def test_a_stale_model_is_warned_of_refused_and_refreshed_also_through_views(with_views):
    box = with_views
    for sql in ("select n from total", "select n from outer_view"):
        fresh = query(box, sql, "--require-fresh", "--json", now=SOON)
        assert (fresh.code, fresh.err, fresh.json["warnings"]) == (0, "", [])

        stale = query(box, sql, "--json")
        assert stale.json["warnings"] == ["total is stale: built 3 h ago; allowed 1 h"]
        assert (stale.code, stale.err) == (0, f"warning: {stale.json['warnings'][0]}\n")
        [read] = [read for read in stale.json["reads"] if read["kind"] == "model"]
        assert (read["state"], read["age_seconds"], read["reasons"][0]["code"]) == ("stale", 10800, "expired")

        refused = query(box, sql, "--require-fresh")
        assert (refused.code, refused.out) == (1, "") and "total is stale" in refused.err

    box.write("model unbuilt { from base }", "more.strata")
    assert "unbuilt has not been built" in query(box, "select n from unbuilt").err
    (box.folder / "more.strata").unlink()

    box.write("n\n1\n2\n", "orders.csv")
    assert "reads base, which is stale" in query(box, "select n from outer_view", now=SOON).err
    done = query(box, "select n from outer_view", "--refresh", "--require-fresh", "--json")
    assert (done.code, done.err, done.json["rows"]) == (0, "", [[3]])
    assert box.project.status(now=LATER).ok


@pytest.mark.parametrize(
    ("sql", "silent"),
    [
        ("-- @staleness_ok\nfrom total", True),
        ("from total; -- @staleness_ok: a rough figure", True),
        ("select /* @staleness_ok */ n from total", True),
        ("select '-- @staleness_ok' from total", False),
        ('select $$\n-- @staleness_ok\n$$ as "-- @staleness_ok" from total', False),
        ("from total -- not @staleness_ok", False),
        ("from total -- @staleness_okay", False),
    ],
)
def test_only_a_real_comment_accepts_staleness(built, sql, silent):
    assert (query(built, sql).err == "") == silent
    assert query(built, sql, "--require-fresh").code == (0 if silent else 1)


def test_a_late_model_is_still_refused_after_a_refresh(built):
    built.write(
        "model old { freshness 1h  freshness_column: ts  sql { select timestamp '2020-01-01' as ts } }", "o.strata"
    )
    assert "warning: old is late" in query(built, "from old", "--refresh").err
    assert query(built, "from old", "--refresh", "--require-fresh").code == 1


def test_refresh_builds_only_what_is_read_and_a_failure_gives_no_rows(box):
    box.write(MODELS + 'model above { from "to+tal+"  } model dice { sql { select random() as r } }')
    with box.project.query('from "to+tal+", dice', refresh=True, require_fresh=True) as result:
        assert [read.status.state for read in result.reads] == ["fresh", "fresh"]
    assert {each.name for each in box.project.status().models if each.built_at} == {"to+tal+", "dice"}
    failed = box.strata("query", "from total", "--refresh")
    assert (failed.code, failed.out) == (1, "") and "base could not be refreshed" in failed.err


def test_a_broken_model_elsewhere_costs_only_the_assurance(built):
    built.write("model broken { sql { select from where } }", "broken.strata")
    done = query(built, "from total", "--json", now=SOON)
    assert done.json["rows"] == [[1]] and "freshness of total cannot be told: broken.strata:1" in done.err
    assert query(built, "from total", "--require-fresh", now=SOON).code == 1


def test_a_view_that_cannot_be_seen_through_is_named(built):
    built.sql("create view hiding as from query_table('total')")
    assert "main.hiding cannot be seen through" in query(built, "from hiding").err
    assert query(built, "from hiding", "--require-fresh").code == 1
    assert query(built, "from information_schema.tables, duckdb_tables", "--require-fresh").err == ""


def test_in_python_and_with_no_record_of_a_check(built):
    project = load_project(built.folder)
    with project.query("select current_date from total", now=LATER) as result:
        assert len(result.warnings) == 1 and str(next(result.rows)[0]) == "2025-03-15"
    with pytest.raises(StrataError, match="total is stale"), project.query("from total", require_fresh=True):
        pytest.fail("the query ran")
    assert [each["kind"] for each in project.history().to_json()["commands"]] == ["run"]
