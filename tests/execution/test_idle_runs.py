"""What a run with little to do may leave out, and what it must still notice."""

import os
import subprocess
import sys

import duckdb
import pytest

from strata_adapters.errors import Locked
from strata_duckdb import session, warehouse
from support import Sandbox, actions, codes

PROJECT = """
source events { path: "data/*.parquet" }
model daily { partition_by [ds] sql { select ds, sum(n) as n from events group by ds } }
model total { sql { select sum(n) as n from daily } }
"""


def run_alone(box, *select):
    project = box.project
    project.alone = True
    return project.run(select)


def add_day(box, day, n=1):
    box.parquet(f"data/{day}.parquet", f"select date '2025-01-0{day}' as ds, {n} as n")


@pytest.fixture
def built(box):
    box.write(PROJECT)
    add_day(box, 1)
    add_day(box, 2)
    assert run_alone(box).ok
    return box


@pytest.fixture
def statements(monkeypatch):
    seen, real = [], session.Session.execute
    monkeypatch.setattr(session.Session, "execute", lambda self, sql: seen.append(sql) or real(self, sql))
    return seen


def run_and_list_imports(box):
    program = "import sys; from strata_adapters.cli import main; main(); print({'duckdb', 'sqlglot'} & {*sys.modules})"
    return subprocess.run([sys.executable, "-c", program, "run"], cwd=box.folder, capture_output=True, text=True)


def test_with_nothing_changed_neither_the_engine_nor_the_parser_is_imported(built):
    printed = run_and_list_imports(built).stdout
    assert "2 skipped" in printed
    assert printed.endswith("set()\n")


def test_a_write_is_noticed_though_the_files_time_is_put_back(built):
    before = built.database.stat()
    built.sql("delete from daily where ds = '2025-01-01'")
    os.utime(built.database, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert codes(run_alone(built)["daily"]) == ["target_changed"]


def test_a_write_that_is_only_in_the_log_is_noticed(built):
    program = "import duckdb, os; db = duckdb.connect('warehouse.duckdb'); db.execute('delete from total'); os._exit(0)"
    subprocess.run([sys.executable, "-c", program], cwd=built.folder, check=True)
    assert actions(run_alone(built)) == {"daily": "skipped", "total": "built"}


def test_a_file_that_another_process_holds_is_still_refused(built):
    with duckdb.connect(built.database):
        _, err = (process := built.start("run")).communicate()
    assert process.returncode == 1
    assert "locked by another process" in err


def test_a_write_between_the_look_at_the_file_and_its_opening_stops_the_run(built, monkeypatch):
    real = session.open_database

    def overtaken(*arguments, **options):
        monkeypatch.setattr(session, "open_database", real)
        built.sql("delete from total")
        return real(*arguments, **options)

    monkeypatch.setattr(session, "open_database", overtaken)
    add_day(built, 3)
    with pytest.raises(Locked, match="as this run began"):
        run_alone(built)
    assert codes(run_alone(built)["total"])[0] == "target_changed"


def test_runs_that_remember_the_warehouse_do_what_runs_that_read_it_do(tmp_path):
    steps = [
        lambda box: add_day(box, 1),
        lambda box: add_day(box, 2),
        lambda box: add_day(box, 2, n=5),
        lambda box: box.sql("create index by_n on total (n)"),
        lambda box: box.write(PROJECT.replace("sum(n) as n from daily", "max(n) as n from daily")),
        lambda box: box.write("model extra { sql { select * from plain } }", "extra.strata"),
        lambda box: box.sql("create table plain as select 1 as x"),
        lambda box: box.sql("update plain set x = 2"),
        lambda box: add_day(box, 3),
        lambda box: box.sql("drop table daily"),
    ]
    told = {}
    for run in (run_alone, Sandbox.run):
        box = Sandbox(tmp_path / run.__name__)
        box.write(PROJECT)
        told[run] = []
        for step in steps:
            step(box)
            for select in (["total"], [], []):
                report = run(box, *select)
                told[run].append([(each.name, each.action, codes(each), each.partitions) for each in report.models])
        told[run] += [box.rows(name) for name in ("daily", "total", "extra", "(select sql from duckdb_indexes())")]
    assert told[run_alone] == told[Sandbox.run]
    assert told[run_alone][-1], "the index was lost"


def test_a_project_with_a_secret_is_not_remembered(box, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter22")
    box.write("""model m { sql { select '{{ env_var("API_TOKEN") }}' as t } } model n { sql { select 1 as x } }""")
    assert run_alone(box).ok
    assert "hunter22" not in (box.folder / ".strata/cache.json").read_text()


def test_a_damaged_cache_costs_only_time(built):
    cache = built.folder / ".strata/cache.json"
    cache.write_text(cache.read_text().replace('"rows":2', '"rows":3'))
    assert actions(run_alone(built)) == {"daily": "skipped", "total": "skipped"}


def test_memory_is_freed_between_models_and_the_limit_is_put_back(box, statements, monkeypatch):
    monkeypatch.setattr(warehouse, "_TABLES_KEPT", 2)
    limit = "select current_setting('memory_limit') as v"
    box.write("".join(f"model m{n} {{ sql {{ {limit} }} }}" for n in range(12)))
    assert run_alone(box).ok
    assert "RESET memory_limit" in statements
    assert {box.rows(f"m{n}")[0] for n in range(12)} == {box.sql(limit)[0]}


def test_one_model_that_cannot_be_measured_does_not_fail_the_others(box, monkeypatch):
    model = "model {} {{ freshness 1d freshness_column ts sql {{ select timestamp '2025-01-01' as ts }} }}"
    box.write(model.format("good") + model.format("bad"))
    box.run(now="2025-01-01T01:00Z")
    real = session.Session.execute
    monkeypatch.setattr(session.Session, "execute", lambda self, sql: real(self, sql.replace('"bad" AS strata_q', "x")))
    assert actions(box.run(now="2025-01-01T02:00Z")) == {"good": "skipped", "bad": "failed"}
