"""Walks a grain's routes: up, from changed rows to the keys that they reach, and down, from keys to the rows needed."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from strata_adapters.analysis.grain import Feed, Grain, Route
from strata_adapters.changes.inputs import FiledTableInput, ModelInput
from strata_adapters.changes.row_changes import RowChange
from strata_adapters.errors import Conflict, WarehouseError
from strata_adapters.execution.job import Job
from strata_adapters.execution.key_files import files_holding
from strata_adapters.execution.key_sets import KeySet, KeyWork, NotByKey
from strata_adapters.tables import DataType


class PresentTables:
    """Table expressions for a model's inputs. Each is made only when it is asked for, since that may fetch files."""

    def __init__(self, job: Job) -> None:
        self._inputs = job.bound.inputs
        self._mirrors = job.detection.trail.mirrors

    def whole(self, name: str) -> str:
        """A mirror holds the very state that the change leads to, however busy its source is."""
        return self._mirrors.get(name) or self._inputs[name].table()

    def holding(self, name: str, work: KeyWork, sought: Sequence[tuple[KeySet, Sequence[str]]]) -> str:
        """A FROM clause for the rows whose values may be among the keys, for any one of these pairs."""
        rows, table = self._inputs[name], None
        if name not in self._mirrors and isinstance(rows, FiledTableInput | ModelInput) and (files := rows.files()):
            held = (files_holding(work, files, rows.columns, keys, values) for keys, values in sought)
            table = f"({files.select(set[str]().union(*held))})"
        conditions = " OR ".join(dict.fromkeys(keys.may_hold(values) for keys, values in sought))
        return f"{table or self.whole(name)} AS strata_i WHERE {conditions}"


def known_changes(job: Job) -> dict[str, RowChange]:
    return {name: change for name, change in job.detection.trail.changes.items() if change}


@contextmanager
def giving_up_on_errors() -> Iterator[None]:
    """Rows of other keys see only part of their inputs, and may divide by zero. A true mistake shows again."""
    try:
        yield
    except Conflict:
        raise
    except WarehouseError as error:
        raise NotByKey(f"the warehouse refused it ({error.message.splitlines()[0]})") from None


def keys_reached(
    work: KeyWork, grain: Grain, types: Sequence[DataType], tables: PresentTables, changes: Mapping[str, RowChange]
) -> KeySet | None:
    """None if no changed row is read. The inputs' present rows suffice: a row that went is itself a change."""

    def walk(route: Route, rows: str) -> Iterator[tuple[Sequence[str], str]]:
        if not route.via:
            yield route.values, rows
            return
        joined = work.key_set([(route.values, rows)], route.types)
        for feed in route.via if joined.count else ():
            name, values = grain.inputs[feed.route.occurrence], [feed.values[at] for at in route.columns]
            yield from walk(feed.route, tables.holding(name, work, [(joined, values)]))

    starts = ((route, changes.get(grain.inputs[route.occurrence])) for route in grain.routes)
    sources = [each for route, change in starts if change for each in walk(route, f"{change.table} AS strata_i")]
    keys = work.key_set(list(dict.fromkeys(sources)), types) if sources else None
    return keys if keys and keys.count else None


def lookups(grain: Grain, changing: Collection[str]) -> dict[str, list[Sequence[str]]]:
    """The values by which `narrowed` and `keys_reached` pick rows of each input, when these inputs change."""
    found: dict[str, list[Sequence[str]]] = {}

    def walk(route: Route, *, is_up: bool) -> None:
        found.setdefault(grain.inputs[route.occurrence], []).append(route.values)
        for feed in route.via:
            walk(feed.route, is_up=is_up)
            found[grain.inputs[feed.route.occurrence]] += [[feed.values[at] for at in route.columns]] * is_up

    for route in grain.routes:
        walk(route, is_up=grain.inputs[route.occurrence] in changing)
    return found


def narrowed(work: KeyWork, grain: Grain, tables: PresentTables, keys: KeySet) -> list[str]:
    """For each occurrence, a table expression with at least the rows that these keys need."""
    sets: dict[tuple[tuple[Feed, ...], tuple[int, ...]], KeySet] = {}

    def needed(route: Route) -> tuple[KeySet, Sequence[str]]:
        if not route.via:
            return keys, route.values
        if (route.via, route.columns) not in sets:
            sources = [([feed.values[at] for at in route.columns], rows_of(feed.route)) for feed in route.via]
            sets[route.via, route.columns] = work.key_set(sources, route.types)
        return sets[route.via, route.columns], route.values

    def rows_of(*routes: Route) -> str:
        return tables.holding(grain.inputs[routes[0].occurrence], work, list(map(needed, routes)))

    found = []
    for number, name in enumerate(grain.inputs):
        routes = [route for route in grain.routes if route.occurrence == number and number not in grain.broadcast]
        found.append(work.looked_up(rows_of(*routes), routes[0].values) if routes else tables.whole(name))
    return found
