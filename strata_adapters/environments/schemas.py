"""Where an environment is kept: one schema for its models, and one for its state."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from strata_adapters.errors import Locked, ProjectError, StrataError, WarehouseError, did_you_mean
from strata_adapters.execution.results import Json
from strata_adapters.project.graph import Model
from strata_adapters.state.sql_state import open_state
from strata_adapters.tables import DataType, Kind, Relation
from strata_adapters.warehouse import Warehouse

_NAME = re.compile(r"[a-z0-9]+(_[a-z0-9]+)*")
_LONGEST_NAME = 40
_RESERVED = ("prod", "production")
#: The one column of the table that marks an environment.
_FORMAT = "format_1"


def checked_name(written: str) -> str:
    name = written.lower()
    if name in _RESERVED:
        raise ProjectError(f"'{written}' cannot name an environment", hint="For production, give no environment.")
    if not (_NAME.fullmatch(name) and written.isascii() and len(name) <= _LONGEST_NAME):
        mended = "_".join(re.findall("[a-z0-9]+", name))[:_LONGEST_NAME].rstrip("_") or "pr_42"
        raise ProjectError(
            f"{written[: 2 * _LONGEST_NAME]!r} cannot name an environment",
            hint=f"Use up to {_LONGEST_NAME} letters and digits, with single underscores between them, as in {mended}.",
        )
    return name


@dataclass(frozen=True)
class Listed:
    """`tables` and `views` count what its schemas hold. Most views show a table of production's."""

    name: str
    schema: str
    tables: int
    views: int

    def to_json(self) -> Json:
        return dict(vars(self))


class Environment:
    """A table in its state schema marks it, and lists its schemas. Only those are ever written to or dropped."""

    def __init__(self, production: Warehouse, name: str) -> None:
        self.name = name
        self.production = production
        self.schema = _named(production, f"{_prefix(production)}{name}")
        self._state_schema = _named(production, f"{production.state_schema}_{self.schema}")
        self.warehouse = self.beside()
        self._mark = self.warehouse.state_relation("environment")

    def beside(self) -> Warehouse:
        """It starts with what production's connection has learnt so far."""
        return self.production.beside(self.schema, self._state_schema)

    def without_productions_receipts(self) -> Warehouse:
        return self.production.beside(str(self.production.schema), self._state_schema)

    def place_of(self, model: Model) -> Relation:
        return self._place(model.moves_to or model.relation)

    def places_of(self, models: Mapping[str, Relation]) -> dict[str, Relation]:
        """Where to read these models of production: here if they are here, and else there, as its models do."""
        self.require()
        own = {name: self._place(at) for name, at in models.items()}
        found = self.warehouse.tables(list(own.values()))
        return {name: at if at in found else models[name] for name, at in own.items()}

    def exists(self) -> bool:
        mark = self.warehouse.tables([self._mark]).get(self._mark)
        if mark and [column.name.lower() for column in mark.columns] != [_FORMAT]:
            raise StrataError(f"a later Strata made the environment {self.name}", hint="Upgrade Strata.")
        return mark is not None

    def require(self) -> None:
        if not self.exists():
            known = [each.name for each in environments_of(self.production)]
            hint = did_you_mean(self.name, known) or f"`strata run --env {self.name}` makes it."
            raise ProjectError(f"there is no environment named '{self.name}'", hint=hint)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One command at a time changes an environment, whichever models it selects."""
        with ExitStack() as stack:
            try:
                stack.enter_context(self.warehouse.lock([self._mark]))
            except Locked as error:
                raise Locked(f"the environment {self.name} is in use: {error.message}", hint=error.hint) from None
            yield

    def make_room(self) -> None:
        """Before the lock, which may be kept in the state's schema."""
        if not self.exists():
            self._refuse_if_taken([self.schema])
            self._create_schema(self.warehouse.state_schema)

    def create(self, places: Iterable[Relation]) -> None:
        """With the schemas of these tables. Each is listed before it is made."""
        warehouse, dialect = self.warehouse, self.warehouse.dialect
        wanted, listed = {self.schema, *(str(at.schema) for at in places)}, self._schemas()
        if new := sorted(wanted.difference(listed)):
            self._refuse_if_taken(new)
            texts = (dialect.cast(dialect.literal(schema), DataType(Kind.STRING)) for schema in new)
            rows = " UNION ALL ".join(f"SELECT {text} AS {_FORMAT}" for text in texts)
            (warehouse.add_rows if listed else warehouse.create_table)(self._mark, rows)
        for schema in sorted(wanted):
            self._create_schema(schema)

    def listed(self) -> Listed:
        kinds = list(self._models(self._schemas()).values())
        return Listed(self.name, self.schema, kinds.count(False), kinds.count(True))

    def drop(self) -> None:
        """The mark goes last, so that a drop that is cut off can be repeated."""
        self.require()
        warehouse = self.warehouse
        with self.locked():
            schemas = self._schemas()
            self._drop_models(self._models(schemas))
            for schema in {*schemas} - {warehouse.state_schema}:
                warehouse.drop_schema(schema)
            for relation in warehouse.relations_in(warehouse.state_schema).keys() - {self._mark}:
                warehouse.drop_table(relation)
            warehouse.drop_table(self._mark)
            warehouse.drop_schema(warehouse.state_schema)

    def _place(self, relation: Relation) -> Relation:
        schema = relation.schema or self.production.schema  # a query on a lake leaves the default one out
        return Relation(relation.name, _named(self.production, f"{schema}__{self.name}"))

    def _schemas(self) -> list[str]:
        select = f"SELECT * FROM {self.warehouse.dialect.relation(self._mark)}"
        return [schema for (schema,) in self.warehouse.execute(select)] if self.exists() else []

    def _create_schema(self, schema: str) -> None:
        try:
            self.warehouse.create_schema(schema)
        except WarehouseError as error:
            hint = f"Ask for the right to make schemas, or to be given the schema {schema}."
            raise StrataError(f"the environment {self.name} cannot be made: {error.message}", hint=hint) from None

    def _models(self, schemas: Iterable[str]) -> dict[Relation, bool]:
        """What these schemas hold, and whether each is a view. On a lake, state tables lie among the models."""
        there, state = set(map(str.lower, self.warehouse.schema_names())), self.warehouse.state_relation("").name
        found = (
            each
            for schema in schemas
            if schema.lower() in there
            for each in self.warehouse.relations_in(schema).items()
        )
        return {at: is_view for at, is_view in found if not (state and at.name.startswith(state))}

    def _refuse_if_taken(self, schemas: Iterable[str]) -> None:
        if there := self._models(schemas):
            first = min(there, key=str)
            problem = f"the schema {first.schema} is no environment, and already holds {first.name}"
            raise ProjectError(problem, hint="Choose another name.")

    def _drop_models(self, found: dict[Relation, bool]) -> None:
        """All that Strata made has a receipt."""
        warehouse, state = self.warehouse, open_state(self.warehouse)
        state.open(())
        if others := [at for at in found if not (state.receipt(at) or at.name.lower().startswith("strata_stage_"))]:
            raise StrataError(
                f"{min(map(str, others))} was not made by Strata, so the environment {self.name} was not dropped",
                hint="Move or drop it, and run this again.",
            )
        for relation in sorted(found, key=lambda at: not found[at]):
            (warehouse.drop_view if found[relation] else warehouse.drop_table)(relation)
            if state.is_on_tables:  # elsewhere the receipts go with their schema
                state.forget(relation)


def environments_of(production: Warehouse) -> list[Listed]:
    # A command that was cut off may have left only the state's schema.
    named = re.compile(f"(?:{re.escape(production.state_schema)}_)?{re.escape(_prefix(production))}(.+)", re.IGNORECASE)
    names = {match[1].lower() for each in production.schema_names() if (match := named.fullmatch(each))}
    found = []
    for name in filter(_NAME.fullmatch, sorted(names)):
        with suppress(ProjectError):  # too long to be one
            environment = Environment(production, name)
            found += [environment.listed()] if environment.exists() else []
    return found


def _prefix(production: Warehouse) -> str:
    if production.schema is None:
        raise ProjectError("an environment is named after the schema of the models", hint="Put one in the URL.")
    return f"{production.schema}__"


def _named(production: Warehouse, schema: str) -> str:
    stored = production.dialect.fold(schema)
    if len(stored) < len(schema):
        hint = f"Make the environment's name {len(schema) - len(stored)} characters shorter."
        raise ProjectError(f"the warehouse would cut the name of the schema {schema} short", hint=hint)
    return stored
