"""What the tests of Python models share."""

import os

import pytest


@pytest.fixture(autouse=True)
def lean_processes(tmp_path_factory, monkeypatch, functions_surveyed_once):
    """A model must work where there is no pandas, which pyarrow would otherwise take half a second to import."""
    folder = tmp_path_factory.mktemp("hidden")
    (folder / "pandas.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
