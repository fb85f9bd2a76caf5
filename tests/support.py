"""A throwaway project on DuckDB, driven as a user would drive it."""

import contextlib
import fcntl
import io
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from unittest import mock

import duckdb

from strata_adapters import load_project
from strata_adapters.cli import main
from strata_adapters.planning import policy

_ticks = count(1_700_000_000)


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def model(self, name):
        return next(model for model in self.json["models"] if model["name"] == name)


class Sandbox:
    def __init__(self, folder):
        self.folder = folder
        self.database = folder / "warehouse.duckdb"

    def write(self, text, name="project.strata"):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        return self.touch(file)

    def parquet(self, name, select):
        file = self.folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        with duckdb.connect() as db:
            db.execute("SET TimeZone = 'UTC'")
            db.sql(select).write_parquet(str(file))
        return self.touch(file)

    def touch(self, file):
        """Give the file a time of its own: two writes within one tick of the clock would look like one."""
        moment = next(_ticks)
        os.utime(file, (moment, moment))
        return file

    def sql(self, statement):
        with duckdb.connect(self.database) as db:
            db.execute("SET TimeZone = 'UTC'")
            return db.execute(statement).fetchall()

    def rows(self, table):
        """A table's rows as text, in order."""
        return self.sql(f"SELECT COLUMNS(*)::VARCHAR FROM (SELECT * FROM {table} ORDER BY ALL)")

    @property
    def project(self):
        return load_project(self.folder)

    def run(self, *select, **options):
        return self.project.run(select, **options)

    def check(self, now, **options):
        """A `status` that is recorded, on a machine whose clock says `now`."""
        with mock.patch.object(policy, "_instant", return_value=datetime.fromisoformat(now)):
            return self.project.status(**options)

    def strata(self, command, *words):
        """Run a command on this project, in this process."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = main([*command.split(), str(self.folder), *words])
        return Finished(code, out.getvalue(), err.getvalue())

    def start(self, *words, **options):
        """Start a command in a process of its own."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-m", "strata_adapters", *words], cwd=self.folder, **pipes | options)


def actions(report):
    return {model.name: model.action.value for model in report.models}


def states(report):
    return {model.name: model.state.value for model in report.models}


def codes(result):
    return [reason.code.value for reason in result.reasons]


def tool_environment(name, *requirements):
    """The Python of an environment of its own, for a stand-in whose pins clash with ours. It is made once and kept."""
    home = Path(__file__).parent.parent / f".venv-{name}"
    wanted, stamp = "\n".join(requirements), home / "requirements.txt"
    if str(home.parent) in wanted:  # it holds Strata, and so is made anew when Strata's dependencies change
        wanted += str(tomllib.loads((home.parent / "pyproject.toml").read_text())["project"]["dependencies"])
    with home.with_name(f".venv-{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            uv = [sys.executable, "-m", "uv", "--no-config", "--quiet"]
            subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, home], check=True)
            subprocess.run([*uv, "pip", "install", "--python", home, *requirements], check=True)
            stamp.write_text(wanted)
    return home / "bin" / "python"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def tool_server(name, script, *requirements):
    """Run a stand-in's script in its own environment, and give its port once it listens."""
    python, port = tool_environment(name, *requirements), free_port()
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen([python, script, str(port)], env=os.environ | {"TMPDIR": scratch}) as server,
    ):
        try:
            while True:
                assert server.poll() is None, f"{name} did not start"
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield port
        finally:
            server.kill()
