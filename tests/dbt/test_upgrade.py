"""What the first release's own `strata dbt` stored is carried on from, by each of two targets."""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dbt")]
SETTINGS = """
[[alerts]]
command = ["sh", "-c", "cat >> .strata/alerts; echo >> .strata/alerts"]
models = ["daily"]
"""
SOURCES = "sources: [{name: shop, schema: raw, tables: [{name: sales}]}]"
SALES = "{{ source('shop', 'sales') }}"
MODELS = {
    "daily": "{{ config(meta={'strata_partition_by': ['ds']}) }}" + f"select ds, max(n) as n from {SALES} group by ds",
    "best": "select max(n) as n from {{ ref('daily') }}",
    "staged": f"{{{{ config(materialized='view') }}}} select ds, n from {SALES} where n < 2",
    "early": "select count(*) as n from {{ ref('staged') }}",
    "ever": f"{{{{ config(materialized='incremental') }}}} select n from {SALES}"
    " {% if is_incremental() %} where n > (select max(n) from {{ this }}) {% endif %}",
}


@pytest.fixture(scope="module")
def first_release(programs, tmp_path_factory):
    home = tmp_path_factory.mktemp("release")
    with tarfile.open(Path(__file__).parent.parent / "state/first_release.tar.xz") as archive:
        archive.extractall(home, filter="data")
    (home / "dbt_strata.py").write_text("plugins = []")  # it had none, and must not find today's
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", ":".join(map(str, [home, *home.glob("plugins/*")])))
        started = type(programs)(programs.folder, home)
    with closing(started):
        yield started


def test_receipts_history_and_alerts_carry_on(target, first_release):
    project, sql = target, target.query
    outputs = {name: project.output | {"schema": name} for name in ("dev", "prod")}
    project.write(json.dumps({"p": {"target": "dev", "outputs": outputs}}), "profiles.yml")
    project.write(SETTINGS, "strata.toml")
    project.write(SOURCES, "models/sources.yml")
    project.models(**MODELS)

    def old(*words):
        done = first_release.call("strata", ["dbt", *words, "--json"], project.folder, {})
        assert done.code == 0, done.out + done.err
        return done

    def alerts():
        lines = filter(None, (project.folder / ".strata/alerts").read_text().splitlines())
        return [json.loads(line)["strata"]["event"] for line in lines]

    sql("create schema raw")
    sql("create table raw.sales as select date '2025-01-01' + n as ds, n from (values (0), (1), (2), (3)) as t(n)")
    old("run"), old("run", "--target", "prod")
    assert sql("select count(distinct subject) from _strata.receipts") == [(10,)]
    sql("update raw.sales set n = 4 where n = 3")
    built = old("status", "--target", "prod").model("daily")["built_at"]
    before = {name: old("history", "--target", name).json["commands"] for name in outputs}
    assert alerts() == ["stale"]

    daily = project.strata("status", "--target", "prod").model("daily")
    assert (daily["state"], daily["built_at"], alerts()) == ("stale", built, ["stale"])
    done = project.actions("run", "--target", "prod")
    assert (done["daily"], done.get("early", "verified"), alerts()) == (
        [["2025-01-04"]],
        "verified",
        ["stale", "recovered"],
    )
    assert sql("select n from prod.ever order by n") == [(n,) for n in range(5)]
    assert sql("select count(distinct subject) from _strata.receipts") == [(5,)]

    sql("update raw.sales set n = 3 where n = 4")
    done = project.actions("run")
    assert {done.get(name, "verified") for name in ("daily", "best", "early")} == {"verified"}
    assert sql("select count(*) from _strata.receipts") == [(0,)]
    for name, since in (("dev", ["run"]), ("prod", ["check", "run"])):
        commands = project.strata("history", "--target", name).json["commands"]
        assert commands[: -len(since)] == before[name]
        assert [each["kind"] for each in commands[-len(since) :]] == since
