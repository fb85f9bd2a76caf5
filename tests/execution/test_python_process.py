"""A Python model's process: its failures, its output, and what it leaves behind."""

import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest
from python_models import lean_processes  # noqa: F401

from strata_adapters.errors import without_rows

SLEEPS = """
import os, subprocess, time
def model(inputs):
    child = subprocess.Popen(["sleep", "60"])
    with open("pids.new", "w") as file:
        file.write(f"{os.getpid()} {child.pid}")
    os.rename("pids.new", "pids")
    time.sleep(60)
"""


@pytest.fixture
def built(box, tmp_path_factory, monkeypatch):
    """A table `m` that a Python model is to replace. Nothing may stay in the folder of temporary files."""
    temporary = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    box.write("model m { sql { select 1 as n } }")
    assert box.run().ok
    box.write('model m { python: "m.py" }')
    yield box
    assert box.rows("m") == [("1",)]
    assert not list(temporary.iterdir())


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_traceback_is_in_the_error_and_its_values_go_no_further(built, monkeypatch):
    monkeypatch.setenv("SCORING_TOKEN", "hunter2-hunter2")
    built.write("import os\ndef fail():\n    raise ValueError(f'{6 * 7}nd {os.getenv(\"SCORING_TOKEN\")}')", "help.py")
    built.write("import help\ndef model(inputs):\n    yield {'n': [2]}\n    help.fail()", "m.py")
    error = built.run()["m"].error
    assert "help.py:3:5: the Python code raised ValueError: 42nd ***" in error
    assert 'm.py", line 4, in model' in error and "strata_adapters" not in error and "hunter2" not in error
    assert "raised ValueError" in without_rows(error) and "42nd" not in without_rows(error)
    assert all(b"42nd" not in file.read_bytes() for file in (built.folder / ".strata").glob("history*"))


def test_prints_go_to_standard_error(built, monkeypatch):
    monkeypatch.setenv("SCORING_TOKEN", "hunter2-hunter2")
    code = "import os, sys\ndef model(inputs):\n    print(os.environ['SCORING_TOKEN'], repr(sys.stdin.read()))\n"
    code += "    [folder] = os.scandir(os.environ['TMPDIR'])\n    os.write(1, b'%o' % folder.stat().st_mode)\n"
    built.write(code + "    return {'n': [1]}", "m.py")
    done = built.strata("run", "--json")
    assert (done.model("m")["action"], done.err) == ("built", "m: *** ''\nm: 40700\n")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("def modle(inputs): pass", "m.py has no function called model"),
        ("def model(): pass", "must take one argument"),
        ("def model(inputs): return inputs['s']", "s is not among the model's inputs"),
        ("import sys\nsys.exit(0)", "m.py:2:1: the Python code raised SystemExit"),
        ("import os\nos._exit(0)", "ended with status 0 before model() returned"),
        ("import os\nos.kill(os.getpid(), 9)", "was killed by SIGKILL"),
    ],
)
def test_a_process_that_gives_no_result_fails_its_model(built, code, words):
    built.write(code, "m.py")
    assert words in built.run()["m"].error


def test_a_missing_pyarrow_is_named(built, monkeypatch):
    built.write("x = 1", "m.py")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pyarrow", None)
        assert "pip install 'pyarrow" in built.run()["m"].error


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_strata(built, sent):
    built.write(SLEEPS, "m.py")
    with built.start("run", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as strata:
        until((built.folder / "pids").exists)
        pids = (built.folder / "pids").read_text().split()
        assert all(map(is_running, pids))
        os.kill(strata.pid, sent)
        assert "Traceback" not in strata.communicate(timeout=20)[1]
    until(lambda: not any(map(is_running, pids)))


def test_streaming_holds_a_few_batches(box):
    box.sql("create view s as select i, repeat('x', 200) || i as t from range(800000) t(i)")
    box.write('model m { python: "m.py" inputs [s] }')
    code = "import pyarrow as pa\ndef model(inputs):\n    yield from inputs.batches('s', rows=5000)\n"
    box.write(code + "    assert pa.default_memory_pool().max_memory() < 80e6", "m.py")
    assert box.run()["m"].error is None
    assert box.sql("select count(distinct i) from m") == [(800000,)]
