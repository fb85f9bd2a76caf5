import os

import pytest
from places import Place
from postgres_server import IN_URL, postgres_server

from strata_adapters import connect
from strata_duckdb import warehouse as duckdb_warehouse
from support import Sandbox

SLOW = [pytest.mark.slow]
POSTGRES = [pytest.mark.slow, pytest.mark.xdist_group("places on postgres")]


@pytest.fixture
def box(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def functions_surveyed_once(monkeypatch):
    """For tests that make no macro: DuckDB takes as long to list its functions as to refresh a model."""
    with connect("duckdb://:memory:") as warehouse:
        functions = duckdb_warehouse.survey_functions(warehouse._session)
    monkeypatch.setattr(duckdb_warehouse, "survey_functions", lambda _: functions)


@pytest.fixture(scope="session")
def new_postgres_database():
    with postgres_server() as port:

        def new():
            server, name = f"postgresql://strata:{IN_URL}@127.0.0.1:{port}/", f"d{os.urandom(6).hex()}"
            with connect(server + "postgres") as warehouse:
                warehouse.execute(f"CREATE DATABASE {name}")
            return server + name

        yield new


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=POSTGRES), pytest.param("lake", marks=SLOW)])
def new_place(request, tmp_path_factory):
    def new():
        url = request.getfixturevalue("new_postgres_database")() if request.param == "postgres" else None
        return Place(request.param, tmp_path_factory.mktemp("place"), url)

    return new


@pytest.fixture
def place(new_place):
    """An empty project, on each kind of warehouse in turn."""
    return new_place()


@pytest.fixture
def postgres(new_postgres_database, tmp_path):
    return Place("postgres", tmp_path, new_postgres_database())


@pytest.fixture
def duck(tmp_path):
    return Place("duckdb", tmp_path)
