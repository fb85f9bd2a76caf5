"""A throwaway lake, driven through the command line: in this process, or in others that race or are killed."""

import contextlib
import io
import multiprocessing
import os
import signal
import sys
from itertools import count
from unittest import mock

from strata_adapters.cli import main
from strata_iceberg.store import IcebergStore
from support import Finished, Sandbox

# Each process is forked from one that has done the imports, which take longer than the writes.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        *("duckdb", "pyarrow.dataset", "pyiceberg.catalog.sql", "pyiceberg.io.pyarrow", "alembic.command", "psycopg"),
        *("strata_iceberg.catalog_client", "strata_adapters.catalog.lake", "strata_adapters.cli.catalog_commands"),
        *("sqlglot.dialects.duckdb", "strata_adapters.commands.query.running", "pytest", "support"),
    ]
)
STORE_WRITES = ("create", "commit", "rollback", "rename", "drop")


def strata(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        code = main(words)
    return Finished(code, out.getvalue(), err.getvalue())


class LakeBox:
    """Its commands expect to run in `folder`."""

    def __init__(self, folder, url, database, token=None):
        self.database, self.token = database, token
        self.folder, self.url, self.box = folder, url, Sandbox(folder)
        self.write, self.parquet = self.box.write, self.box.parquet

    def with_parameter(self, parameter):
        return LakeBox(self.folder, self.url + ("&" if "?" in self.url else "?") + parameter, self.database, self.token)

    def holding(self, token):
        return LakeBox(self.folder, self.url, self.database, token)

    def words(self, *words):
        return (*words, "--warehouse", self.url)

    def command(self, *words):
        return [sys.executable, "-m", "strata_adapters", *self.words(*words)]

    def strata(self, *words):
        with mock.patch.dict(os.environ, {} if self.token is None else {"STRATA_TOKEN": self.token}):
            return strata(*self.words(*words))

    def answer(self, *words):
        done = self.strata(*words, "--json")
        assert done.code == 0, done.err
        return done.json

    def ok(self, *words):
        return self.answer("catalog", *words)

    def refused(self, *words):
        done = self.strata("catalog", *words, "--json")
        assert done.code in (1, 2) and done.json["ok"] is False, done.out
        return done.err

    def ls(self, *name):
        return [each["coordinate"] for each in self.ok("ls", *name)["objects"]]

    def show(self, name):
        return self.ok("show", name)["object"]

    def table(self, name, sql="select 1 as n", *options):
        return self.ok("create", "table", name, "--sql", sql, *options)["object"]

    def load(self, name, text, *options):
        self.write(text, "rows.csv")
        return self.ok("import", "rows.csv", name, *options)

    def rows(self, sql):
        return self.answer("query", sql)["rows"]

    def history(self, name):
        return self.answer("history", name)["snapshots"]

    def data_files(self):
        return {file: file.stat().st_mtime_ns for file in (self.folder / "lake").rglob("*.parquet")}

    def pyiceberg(self):
        """The catalog as any other tool opens it."""
        from pyiceberg.catalog.sql import SqlCatalog

        return SqlCatalog("strata", uri=self.database, warehouse=(self.folder / "lake" / "theirs").as_uri())

    def race(self, *scripts):
        """Run each list of commands in a process of its own, all at once. Returns a list of results for each."""
        with contextlib.ExitStack() as stack:
            barrier, pipes = PROCESSES.Barrier(len(scripts)), []
            for script in scripts:
                mine, theirs = PROCESSES.Pipe()
                commands = [self.words(*words) for words in script]
                stack.enter_context(_process(_race, commands, barrier, theirs))
                theirs.close()
                pipes.append(mine)
            return [pipe.recv() for pipe in pipes]

    def killed_at(self, step, *words):
        """Run a command, and SIGKILL it at its nth step. Returns False if it had fewer, and so ran to its end."""
        with _process(_die_at, step, self.words(*words)) as process:
            process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        return process.exitcode != 0

    @contextlib.contextmanager
    def paused_before_commit(self, *words):
        """Hold a command, alive, between its intent and its commit. It finishes when the block ends."""
        mine, theirs = PROCESSES.Pipe()
        with _process(_pause, self.words(*words), theirs) as process:
            theirs.close()
            mine.recv()
            yield
            mine.send("go on")
            process.join()
        assert process.exitcode == 0


@contextlib.contextmanager
def _process(target, *arguments):
    process = PROCESSES.Process(target=target, args=arguments)
    process.start()
    try:
        yield process
    except BaseException:
        process.kill()
        raise
    finally:
        process.join()


def _race(commands, barrier, pipe):
    barrier.wait(120)
    pipe.send([strata(*words) for words in commands])


def _around(name, before, after):
    method = getattr(IcebergStore, name)

    def wrapped(*arguments, **options):
        before()
        result = method(*arguments, **options)
        after()
        return result

    setattr(IcebergStore, name, wrapped)


def _die_at(step, words):
    """A step is the moment before the Index or the catalog commits a change, or after a write to the store."""
    from sqlalchemy import Engine, event

    steps = count(1)

    def tick():
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    @event.listens_for(Engine, "after_cursor_execute")
    def note_change(connection, cursor, statement, *rest):
        if statement.lstrip().upper().startswith(("INSERT", "UPDATE", "DELETE")):
            connection.info["changed"] = True

    @event.listens_for(Engine, "commit")
    def before_commit(connection):
        if connection.info.pop("changed", False):
            tick()

    for name in STORE_WRITES:
        _around(name, lambda: None, tick)
    sys.exit(main(words))


def _pause(words, pipe):
    calls = count()

    def wait():
        if next(calls) == 0:
            pipe.send("about to commit")
            pipe.recv()

    _around("commit", wait, lambda: None)
    sys.exit(main(words))
