"""Files that change in ways that their size and time do not show, and which files a source is made of."""

import os
import shutil
from decimal import Decimal

import pytest
from postgres_server import IN_URL, postgres_server

from strata_adapters import connect, load_project
from strata_adapters.changes.file_inputs import FileInput
from support import Sandbox, actions, states

SOURCE = 'source e { path: "data/*.csv" }\n'
COPY = SOURCE + "model m { from e partition_by [id] }"
ON_POSTGRES = [pytest.mark.slow, pytest.mark.xdist_group("file changes")]


class Place(Sandbox):
    """A project on DuckDB, or with `url` on PostgreSQL."""

    def __init__(self, folder, url=None):
        super().__init__(folder)
        self.url = url

    @property
    def project(self):
        return load_project(self.folder, warehouse=self.url)

    def unpack(self, text, name="data/e.csv"):
        os.utime(self.write(text, name), (1e9, 1e9))

    def query(self, sql):
        with self.project.query(sql) as result:
            return sorted(result.rows)


@pytest.fixture(scope="module")
def server():
    with postgres_server() as port:
        yield f"postgresql://strata:{IN_URL}@127.0.0.1:{port}/postgres"


@pytest.fixture
def postgres(tmp_path, server):
    return Place(tmp_path / "one" / "shop", f"{server}?schema=s{os.urandom(4).hex()}")


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=ON_POSTGRES)])
def place(request, tmp_path):
    return Place(tmp_path) if request.param == "duckdb" else request.getfixturevalue("postgres")


def on_postgres(test):
    return ON_POSTGRES[0](ON_POSTGRES[1](test))


def test_a_file_rewritten_with_its_old_size_and_time(place):
    place.write(COPY)
    place.unpack("id,v\n1,10\n2,20\n")
    assert place.run().ok
    place.unpack("id,v\n1,10\n2,21\n")
    assert states(place.project.status()) == {"m": "stale"}
    assert not place.project.verify().ok
    assert place.run()["m"].partitions == [[2]]
    assert place.query("select * from m") == [(1, 10), (2, 21)]

    place.unpack("id,v\n1,10\n2,21\n")
    assert states(place.project.status()) == {"m": "fresh"}
    assert place.project.verify().ok
    assert actions(place.run())["m"] in ("skipped", "verified")


@pytest.mark.parametrize("step", ["_noted", "_files_table"])
def test_a_folder_swapped_during_a_run_and_put_back(place, monkeypatch, step):
    """The files in it keep every stamp."""
    place.write(COPY)
    place.unpack("id,v\n1,10\n", "good/a.csv")
    link = place.folder / "data"
    link.symlink_to("good")
    assert place.run().ok
    place.unpack("id,v\n2,20\n", "good/b.csv")
    place.unpack("id,v\n1,10\n", "bad/a.csv")
    place.unpack("id,v\n3,30\n", "bad/b.csv")

    def point_at(name):
        link.unlink()
        link.symlink_to(name)

    original = getattr(FileInput, step)
    with monkeypatch.context() as patch:
        patch.setattr(FileInput, step, lambda *arguments: point_at("bad") or original(*arguments))
        place.run()
    point_at("good")
    assert states(place.run()) == {"m": "fresh"}
    assert place.query("select * from m") == [(1, 10), (2, 20)]


def test_a_day_without_rows_keeps_the_columns_types(place):
    place.write(SOURCE + "model m { sql { select sum(v) as v, max(d) + 1 as d from e } }")
    for text in ("v,d\n2,2025-03-14\n", "v,d\n", "v,d\n\n"):
        place.write(text, "data/e.csv")
        assert place.run().ok
    assert place.query("select * from m") == [(None, None)]
    assert place.project.verify().ok


def test_a_json_file_without_records_keeps_its_columns(box):
    box.write('source e { path: "e.json" } model m { sql { select count(v) as n, sum(v) as v from e } }')
    for text in ('[{"v": 2}]', "[]"):
        box.write(text, "e.json")
        assert box.run().ok
    assert box.rows("m") == [("0", None)]


@pytest.mark.parametrize(
    ("select", "clauses", "after"),
    [
        ("parse_filename(filename) as f, v", "", [("b.parquet", "2"), ("c.parquet", "1")]),
        ("parse_filename(filename) as f, columns('v')", "partition_by [v]", [("b.parquet", "2"), ("c.parquet", "1")]),
        ("file_index, v", "partition_by [v]", [("0", "2"), ("1", "1")]),
    ],
)
def test_a_result_that_depends_on_the_names_of_files(box, select, clauses, after):
    box.write(f"model m {{ {clauses} sql {{ select {select} from 'e/*.parquet' }} }}")
    first = box.parquet("e/a.parquet", "select 1 as v")
    box.parquet("e/b.parquet", "select 2 as v")
    assert box.run().ok
    first.rename(first.with_name("c.parquet"))
    assert box.run().ok
    assert box.rows("m") == after
    assert actions(box.run()) == {"m": "skipped"}


def test_a_result_that_depends_on_the_order_of_rows(box):
    box.write("model m { sql { select v from read_parquet('a.parquet') where file_row_number = 0 } }")
    for order in ("asc", "desc"):
        box.parquet("a.parquet", f"select range as v from range(3) order by v {order}")
        assert box.run().ok
    assert box.rows("m") == [("2",)]


@pytest.mark.parametrize("path", ["out", "out/**/*.csv"])
def test_unfinished_files_are_left_out_and_capitals_are_not(box, path):
    box.write(f'source e {{ path: "{path}" format: csv }} model m {{ sql {{ select v from e }} }}')
    for number, name in enumerate(["a.csv", "B.CSV", "_k=1/c.csv", "_temporary/0/d.csv", "~$a.csv", ".e.csv"]):
        box.write(f"v\n{number}\n", f"out/{name}")
    assert box.run().ok
    assert box.rows("m") == [("0",), ("1",), ("2",)]


def test_a_delta_table_is_not_read_as_its_files(box):
    box.write('source e { path: "out" format: parquet } model m { from e }')
    box.parquet("out/a.parquet", "select 1 as v")
    box.write("{}", "out/_delta_log/0.json")
    assert "Delta table" in box.run()["m"].error


@on_postgres
def test_projects_of_one_name_keep_their_own_copies_wherever_they_move(postgres, tmp_path):
    other = Place(tmp_path / "two" / "shop", postgres.url)
    for place, model, row in ((postgres, "m", "1,10"), (other, "n", "2,20")):
        place.write(f"{SOURCE} model {model} {{ from e }}")
        place.unpack(f"id,v\n{row}\n")
        assert place.run().ok
    moved = Place(shutil.copytree(postgres.folder, tmp_path / "three" / "shop"), postgres.url)
    assert moved.project.verify().ok and other.project.verify().ok
    moved.write(f"{SOURCE} model a {{ from m }} model m {{ from e }}")
    assert (moved.query("select * from e"), other.query("select * from e")) == ([(1, 10)], [(2, 20)])


@on_postgres
def test_a_run_loads_a_copy_that_was_dropped(postgres):
    postgres.write(COPY)
    postgres.unpack("id,v\n1,10\n")
    assert postgres.run().ok
    with connect(postgres.url) as warehouse:
        for (name,) in warehouse.execute("select tablename from pg_tables where tablename like 'files%'"):
            warehouse.execute(f"drop table _strata.{name}")
    assert actions(postgres.run()) == {"m": "skipped"}
    assert postgres.project.verify().ok


@on_postgres
def test_names_that_the_warehouse_cuts_or_reserves(postgres):
    stem = "q" * 70
    postgres.write(f"{SOURCE} model m {{ sql {{ select xmin as x, {stem[:61]}_3 as b from e }} }}")
    postgres.unpack(f"xmin,{stem}a,{stem}b\n1,2,3\n")
    assert postgres.run().ok
    assert postgres.query("select * from m") == [(1, 3)]
    postgres.write(f"{SOURCE} model m {{ sql {{ select {stem}b from e }} }}")
    assert not postgres.run().ok


@on_postgres
def test_nanoseconds_are_not_rounded_by_a_load(postgres):
    postgres.write(COPY)
    postgres.unpack("id,t\n1,2025-03-01 00:00:00.1234567\n")
    assert "e.csv: column 't' has '2025-03-01 00:00:00.1234567'" in postgres.run()["m"].error


@on_postgres
def test_a_query_gives_what_python_cannot_hold_as_text(postgres):
    postgres.write("model m { sql { select 1 as v } }")
    postgres.write('dialect = "postgres"', "strata.toml")
    values = "'-infinity'::date, array['infinity'::timestamp], '24:00'::time, interval '1 month', '[0.10]'::jsonb"
    assert postgres.query(f"select {values}") == [("-infinity", ["infinity"], "24:00:00", "1 mon", [Decimal("0.10")])]
