"""Which models a query reads, directly or through views, and what to say if they are not fresh."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqlglot import tokenize

from strata_adapters.analysis.views import Views, tables_read
from strata_adapters.commands.query.statement import Statement
from strata_adapters.errors import ModelError, StrataError, WarehouseError
from strata_adapters.execution.results import ModelResult, ModelStatus, Report
from strata_adapters.planning.reasons import Action, State
from strata_adapters.planning.timing import Timing
from strata_adapters.redaction import redact
from strata_adapters.tables import Relation
from strata_adapters.warehouse import Warehouse

if TYPE_CHECKING:
    from strata_adapters.catalog.lake import Lake

_WAIVER = re.compile(r"^[\s*]*@staleness_ok(?![\w-])", re.IGNORECASE | re.MULTILINE)
_SYSTEM_SCHEMAS = ("information_schema", "pg_catalog")


@dataclass(frozen=True)
class Reach:
    """The models under a query. `opaque` are views that may hide more of them."""

    models: Mapping[str, Relation] = field(default_factory=dict)
    opaque: tuple[str, ...] = ()


def lake_path(lake: Lake, relation: Relation) -> tuple[str, ...]:
    return folded_path(lake.door.directory.full_path(relation.parts))


def accepts_staleness(sql: str, dialect: str) -> bool:
    """Whether a comment, and not text in a string or a name, starts with `@staleness_ok`."""
    if "@staleness_ok" not in sql.lower():
        return False
    return any(_WAIVER.search(comment) for token in tokenize(sql, dialect) for comment in token.comments)


def reach_of(statement: Statement, warehouse: Warehouse, models: Mapping[str, Relation]) -> Reach:
    """`models` are the project's. None of them need have been built."""
    found = dict(statement.models)
    others = [source.relation for source in statement.sources.values() if source.relation]
    others = [each for each in others if (each.schema or "").lower() not in _SYSTEM_SCHEMAS]
    if not others or not models:
        return Reach(found)
    dialect = warehouse.dialect
    if lake := getattr(warehouse, "lake", None):
        written = (".".join(map(dialect.quote, each.parts)) for each in others)
        listed = ", ".join(f"{name} AS t{number}" for number, name in enumerate(written))
        paths = {folded_path(each.entry.path) for each in lake.plan_query(f"SELECT 1 FROM {listed}").reads}
        return Reach(found | {name: at for name, at in models.items() if lake_path(lake, at) in paths})
    try:
        underneath = tables_read(warehouse, others)
    except WarehouseError:
        return Reach(found, tuple(map(str, others)))
    key = Views(warehouse).key
    tables = {key(table) for each in underneath.values() for table in each.tables}
    opaque = {view for each in underneath.values() for view in each.opaque}
    return Reach(
        found | {name: relation for name, relation in models.items() if key(relation) in tables},
        tuple(sorted(str(view) for view in opaque if (view.schema or "").lower() not in _SYSTEM_SCHEMAS)),
    )


def warnings_about(states: Iterable[ModelStatus], opaque: Iterable[str], *, in_words: bool = True) -> tuple[str, ...]:
    """Words name inputs at any distance, so a caller who may not see them all gets the reasons' codes."""
    warnings = []
    for status in states:
        if status.error:
            warnings.append(unknown_state([status.name], status.error if in_words else None))
        elif not status.ok:
            why = "; ".join(dict.fromkeys(each.detail if in_words else each.code for each in status.reasons))
            warnings.append(redact(f"{status.name} is {status.state}{': ' if why else ''}{why}"))
    warnings += [f"the view {name} cannot be seen through, so it may read a model that is stale" for name in opaque]
    return tuple(warnings)


def unknown_state(names: Iterable[str], cause: str | None) -> str:
    told = f": {cause.splitlines()[0]}" if cause else ""
    return redact(f"the freshness of {', '.join(names)} cannot be told{told}")


def not_fresh(warnings: Iterable[str], hint: str) -> StrataError:
    return StrataError(f"the query was not run, since fresh data is required: {'; '.join(warnings)}", hint=hint)


def states_after(report: Report[ModelResult], names: Iterable[str], *, in_words: bool = True) -> list[ModelStatus]:
    """As a refresh left them. A new check would scan again, and call a volatile model stale that was just built."""
    if failed := next((each for each in report.models if each.action is Action.FAILED), None):
        cause = f": {failed.error}" if in_words else ""
        raise ModelError(f"the query was not run, since {failed.name} could not be refreshed{cause}")
    return [_status_of(report[name]) for name in names]


def selector_for(name: str) -> str:
    """A selector that takes this one model, whatever characters its name has."""
    return re.sub(r"[+*?[]", r"[\g<0>]", name)


def _status_of(result: ModelResult) -> ModelStatus:
    timing = {name: getattr(result, name) for name in Timing.__dataclass_fields__}
    state = result.state or State.STALE
    return ModelStatus(result.name, state, () if state is State.FRESH else result.reasons, **timing)


def folded_path(path: Iterable[str]) -> tuple[str, ...]:
    return tuple(part.lower() for part in path)
