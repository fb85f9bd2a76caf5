"""What the pool's processes do: everything that parses, binds or runs a client's SQL."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from time import monotonic
from typing import Any
from zoneinfo import ZoneInfo

from sqlglot import exp

from strata_adapters.analysis.parsing import parse_sql, too_deep
from strata_adapters.api import Project
from strata_adapters.catalog.access.parsing import parse_query
from strata_adapters.catalog.access.queries import refuse_outside_reads
from strata_adapters.catalog.objects.names import check_sql, name_key, shown
from strata_adapters.catalog.objects.vocabulary import Description, Entry, Forbidden, NotFound
from strata_adapters.commands.query import freshness
from strata_adapters.commands.query.results import Read
from strata_adapters.commands.query.statement import Statement
from strata_adapters.errors import ConnectionFailed, ModelError, ProjectError, StrataError
from strata_adapters.execution.results import ModelStatus
from strata_adapters.language.declarations import Text
from strata_adapters.lineage.answer import lineage_json
from strata_adapters.provenance import Labels
from strata_adapters.server.backend import Backend
from strata_adapters.server.dashboard.environments import diff_of
from strata_adapters.server.encoding import as_arrow, as_json
from strata_adapters.server.limits import MB
from strata_adapters.server.project import Loaded
from strata_adapters.server.refreshing import refresh_for, states_for
from strata_adapters.server.status import broken_project, may_compare, sight_of
from strata_adapters.server.worker import Job
from strata_adapters.tables import Column, Relation
from strata_adapters.warehouse import Warehouse

_CANCEL_EVERY_SECONDS = 0.05
#: What a warehouse that cannot be confined might take for a way out.
_UNVETTED = (exp.Anonymous, exp.AnonymousAggFunc, exp.Parameter, exp.SessionParameter, exp.Placeholder)


@dataclass(frozen=True)
class Answer:
    """`rows` is a JSON array, or an Arrow stream. Off a lake, `labels` and the descriptions hold no labels."""

    columns: tuple[Column, ...]
    rows: bytes
    reads: tuple[Read, ...]
    labels: Labels
    #: Views that may hide models.
    opaque: tuple[str, ...] = ()
    accepts_staleness: bool = False


def warm_up(backend: Backend) -> None:
    """Load the libraries now, so that they count neither against a query's time nor against its memory."""
    parse_query("select 1")
    store = getattr(backend.own_access.gate, "store", None)
    if store and (engine := store.engine.confined()):
        with engine, suppress(StrataError):
            list(engine.arrow("select now()") or ())


def show(job: Job, name: str) -> Description:
    return job.caller.lake.show(name)


def create_view(job: Job, name: str, about: dict[str, Any]) -> Entry:
    return job.caller.lake.create("view", name, **about)


def lineage(job: Job, name: str, column: str | None, direction: str) -> dict[str, Any]:
    caller = job.caller
    if caller.own_lake is None:
        caller.require("browse", "lineage")
    loaded = _project(job, linked=True) if job.backend.shares_workspace(caller) else None
    if loaded and caller.own_lake is None:
        with caller.gate.request("lineage", name, writes=False):
            if name.lower() not in {*loaded.declarations.models, *loaded.declarations.sources}:
                raise NotFound(f"there is no model or source {shown(name)}", hint="/v1/models lists the models.")
    if loaded and loaded.project:
        return loaded.project._lineage(name, column, direction, caller.own_lake)
    return lineage_json(name, column=column, direction=direction, lake=caller.own_lake)


def environments(job: Job) -> list[dict[str, Any]]:
    return [each.to_json() for each in _comparable(job).environments()]


def diff(job: Job, name: str) -> dict[str, Any]:
    return diff_of(_comparable(job), name)


def _comparable(job: Job) -> Project:
    """The work is done with the server's rights, so the caller's come first."""
    caller = job.caller
    with caller.gate.request("diff", None, writes=False):
        loaded = _project(job, linked=True) if job.backend.shares_workspace(caller) else None
        if loaded is None or not may_compare(caller, loaded.graph, sight_of(caller, loaded.graph)):
            hint = "Ask an owner for the role viewer on the workspace."
            raise Forbidden(f"{caller.gate.actor} may not read all that an environment can hold", hint=hint)
    if not isinstance(loaded.project, Project):
        raise NotFound("there are no environments here", hint="Only a project of .strata files has them.")
    return loaded.project


def query(job: Job, sql: str, arrow: bool) -> Answer:
    try:
        answer = _on_lake(job, sql, arrow) if job.caller.own_lake else _on_warehouse(job, check_sql(sql), arrow)
        dialect = "duckdb" if job.caller.own_lake else _project(job).dialect
        return replace(answer, accepts_staleness=freshness.accepts_staleness(sql, dialect))
    except RecursionError:
        raise too_deep(Text(sql, "query", sql, 0)) from None


def make_fresh(job: Job, sql: str, refresh: bool, required: bool) -> Sequence[ModelStatus]:
    """The states, as of this moment, of the models that a query reads; after a refresh, if one is asked for."""
    try:
        reach, waived = _reach_of_client(job, sql)
    except RecursionError:
        raise too_deep(Text(sql, "query", sql, 0)) from None
    states: Sequence[ModelStatus] = ()
    if reach.models and (refresh or not waived):
        loaded = _project(job, linked=True)
        states = (refresh_for if refresh else states_for)(job.caller, loaded, reach.models)
    if required and not waived and (warnings := freshness.warnings_about(states, reach.opaque, in_words=False)):
        raise freshness.not_fresh(warnings, 'Ask with "refresh": true, or try again after the next run.')
    return states


def _reach_of_client(job: Job, sql: str) -> tuple[freshness.Reach, bool]:
    """Only what the caller may query counts, so that a refusal here tells no more than the query's would."""
    caller = job.caller
    if caller.own_lake:
        reads = caller.lake.plan_query(sql, sealed=True).reads
        paths = {tuple(map(name_key, each.entry.path)) for each in reads}
        names = _model_names(_project(job)) if job.backend.shares_workspace(caller) else []
        home = caller.lake.address.home
        models = {name: Relation(name) for name in names if tuple(map(name_key, (*home, name))) in paths}
        return freshness.Reach(models), freshness.accepts_staleness(sql, "duckdb")
    caller.require("read", "query")
    loaded = _project(job)
    with loaded.configured._reading() as warehouse:
        with caller.gate.request("query", None, writes=False):
            statement, _ = _sealed(loaded, check_sql(sql), warehouse, known_functions_only=False)
        return _reach(loaded, statement, warehouse), freshness.accepts_staleness(sql, loaded.dialect)


def _reach(loaded: Loaded, statement: Statement, warehouse: Warehouse) -> freshness.Reach:
    return freshness.reach_of(statement, warehouse, loaded.project._tables(warehouse) if loaded.project else {})


def _model_names(loaded: Loaded) -> list[str]:
    return [model.name.value for model in loaded.declarations.models.values()]


def _project(job: Job, *, linked: bool = False) -> Loaded:
    """Whoever needs its graph has it `linked` here, since a mistake in a model may name what is hidden."""
    try:
        loaded = job.backend.project.current()
        _ = linked and loaded.graph
    except ProjectError as error:
        raise broken_project(error, job.caller) from None
    return loaded


def _on_lake(job: Job, sql: str, arrow: bool) -> Answer:
    planned = job.caller.lake.plan_query(sql, sealed=True)
    engine = job.caller.lake.store.engine.confined(planned.paths, job.limits.query_mb * MB)
    if engine is None:
        raise ProjectError("this lake's engine cannot be confined, so it runs no client's query")
    reads = tuple(Read(each.entry.name, each.entry.kind, each.entry.coordinate, each) for each in planned.reads)
    with engine, _limited(job, engine):
        return Answer(*_run(job, engine, planned.sql, arrow), reads, planned.labels)


def _on_warehouse(job: Job, sql: str, arrow: bool) -> Answer:
    gate = job.caller.gate
    job.caller.require("read", "query")
    loaded = _project(job)
    with ExitStack() as reading:
        warehouse = reading.enter_context(loaded.configured._reading())
        confined = warehouse.confined((), job.limits.query_mb * MB)
        with gate.request("query", None, writes=False):
            statement, relations = _sealed(loaded, sql, warehouse, known_functions_only=confined is None)
        reach = _reach(loaded, statement, warehouse)
        tables = [warehouse.dialect.relation(relations[name]) for name in statement.slots]
        sql = statement.sql(tables, warehouse, datetime.now(ZoneInfo(loaded.timezone)))
        if confined:
            reading.close()
        with confined or warehouse as engine, _limited(job, engine):
            read = {**relations, **reach.models}
            reads = tuple(_read(engine, name, at, name in reach.models) for name, at in read.items())
            sql = sql if confined else _with_limit(sql, warehouse, job.limits.max_rows + 1)
            return Answer(*_run(job, engine, sql, arrow), reads, Labels(), reach.opaque)


def _sealed(
    loaded: Loaded, sql: str, warehouse: Warehouse, known_functions_only: bool
) -> tuple[Statement, dict[str, Relation]]:
    """The statement, if it reads only the project's models and its declared tables."""
    tree = parse_sql(sql, Text(sql, "query", sql, 0), loaded.dialect)
    refuse_outside_reads(tree)
    for node in tree.walk() if known_functions_only else ():
        if isinstance(node, _UNVETTED) or (isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func)):
            raise Forbidden(f"{node.sql()[:80]} is not allowed here", hint="Use the functions of standard SQL.")
    statement, relations = loaded.configured._statement(sql, warehouse), {}
    for name, reference in zip(statement.slots, statement.query.references, strict=True):
        source = statement.sources.get(name)
        relation = statement.models.get(name) or (source.relation if source and source.declared else None)
        if relation is None:
            hint = "A client can read the project's models, and those of its sources that are tables."
            raise NotFound(f"there is no model or table {'.'.join(reference.name or reference.patterns)}", hint=hint)
        relations[name] = relation
    return statement, relations


def _with_limit(sql: str, warehouse: Warehouse, rows: int) -> str:
    """Such a warehouse hands over all the rows at once."""
    tree = parse_sql(sql, Text(sql, "query", sql, 0), warehouse.dialect.sqlglot_name)
    if isinstance(tree, exp.Select) and not tree.args.get("limit") and not tree.args.get("offset"):
        return f"{sql}\nLIMIT {rows}"
    return f"SELECT * FROM (\n{sql}\n) AS strata_q LIMIT {rows}"


def _read(engine: Warehouse, name: str, relation: Relation, is_model: bool) -> Read:
    try:
        columns = engine.describe(f"SELECT * FROM {engine.dialect.relation(relation)}")
    except ConnectionFailed:
        raise
    except StrataError:
        raise ModelError(f"{name} has not been built, or cannot be read") from None
    entry = Entry("", "table", name, relation.parts)
    return Read(name, "model" if is_model else "source", str(relation), Description(entry, columns))


def _run(job: Job, engine: Warehouse, sql: str, arrow: bool) -> tuple[tuple[Column, ...], bytes]:
    columns = engine.describe(sql)
    return columns, (as_arrow if arrow else as_json)(engine, sql, columns, job.limits)


@contextmanager
def _limited(job: Job, engine: Warehouse) -> Iterator[None]:
    """Cancelling stops the warehouse's own work, and mostly spares this process its death."""
    done = threading.Event()

    def watch() -> None:
        wait = job.deadline - monotonic()
        while not done.wait(wait):  # repeated, since a cancel between two statements is lost
            with suppress(StrataError):
                engine.cancel()
            wait = _CANCEL_EVERY_SECONDS

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except StrataError as error:
        if error.message.startswith("Out of Memory") or "bad_alloc" in error.message:
            raise MemoryError from None
        if monotonic() >= job.deadline and not error.message.startswith("cannot open"):
            raise job.limits.too_slow() from None
        raise
    finally:
        done.set()
        watcher.join()
