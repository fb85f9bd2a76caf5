"""One behaviour's tables and project, on the warehouse under test and, for the right answers, on DuckDB."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from string import Template
from typing import Any

from strata_adapters import Dialect, Project, StrataError, Warehouse, connect, load_project
from strata_adapters.environments.schemas import Environment
from strata_adapters.execution.results import ModelResult, ModelStatus, Report
from strata_adapters.project.plugins import IN_MEMORY_URL
from strata_adapters.state.logs import links_relation
from strata_adapters.tables import TEMPORAL, Column, DataType, Kind, Relation
from strata_adapters.warehouse import Settings
from strata_conformance.subject import Subject

NOW = "2025-03-15T12:00:00Z"
Values = Sequence[object]
Rows = Counter[tuple[object, ...]]


class Lab:
    """Names are made unique to the lab: in SQL, write `$raw` for the table or model `raw`.

    `intercept`, if set, is given each connection of a command, to watch or to sabotage.
    """

    def __init__(self, subject: Subject, folder: Path) -> None:
        self.subject = subject
        self.folder = folder
        self.timezone = "UTC"
        self.intercept: Callable[[Warehouse], None] | None = None
        self.warehouse = subject.connect(Settings(""))
        self.dialect = self.warehouse.dialect
        self.oracle = connect(IN_MEMORY_URL)
        self._suffix = uuid.uuid4().hex[:8]
        self._environment, self._has_environment = f"lab_{self._suffix}", False
        self._columns: dict[str, list[Column]] = {}
        self._models: dict[str, str] = {}
        self._declarations: dict[str, str] = {}
        self._views: list[Relation] = []

    def name(self, short: str) -> str:
        return f"{short}_{self._suffix}"

    def relation(self, short: str) -> Relation:
        return self.warehouse.model_relation(self.name(short))

    def quoted(self, short: str) -> str:
        return self.dialect.relation(self.relation(short))

    # The data

    def table(self, short: str, columns: str | Mapping[str, str], *rows: Values) -> None:
        """Make or replace a table. `columns` is like "id int64, ds date"; a decimal has two places."""
        named = dict(pair.split() for pair in columns.split(",")) if isinstance(columns, str) else columns
        self._columns[short] = [Column(name, _declared(kind)) for name, kind in named.items()]
        for side in (self.warehouse, self.oracle):
            side.materialize(self.name(short), self._select(side.dialect, short, rows))

    def insert(self, short: str, *rows: Values) -> None:
        self._change(short, lambda dialect, table: f"INSERT INTO {table} {self._select(dialect, short, rows)}")

    def update(self, short: str, changes: Mapping[str, object], **where: object) -> None:
        def statement(dialect: Dialect, table: str) -> str:
            settings = ", ".join(self._equations(dialect, short, changes))
            return f"UPDATE {table} SET {settings} WHERE {' AND '.join(self._equations(dialect, short, where))}"

        self._change(short, statement)

    def delete(self, short: str, **where: object) -> None:
        self._change(
            short, lambda d, table: f"DELETE FROM {table} WHERE {' AND '.join(self._equations(d, short, where))}"
        )

    def view(self, short: str, over: str) -> None:
        self._views.append(self.relation(short))
        for side in (self.warehouse, self.oracle):
            names = [side.dialect.relation(side.model_relation(self.name(each))) for each in (short, over)]
            if side is self.warehouse or over in self._columns:
                side.execute(f"CREATE VIEW {names[0]} AS SELECT * FROM {names[1]}")

    def rows(self, short: str, side: Warehouse | None = None) -> Rows:
        """A table's rows, in a form that is the same on every warehouse."""
        side = side or self.warehouse
        table = side.dialect.relation(side.model_relation(self.name(short)))
        columns = side.describe(f"SELECT * FROM {table}")
        texts = (f"{side.dialect.to_text(side.dialect.quote(c.name), c.type)} AS c{n}" for n, c in enumerate(columns))
        found = side.execute(f"SELECT {', '.join(texts)} FROM {table}")
        return Counter(
            tuple(_neutral(text, c.type.kind) for text, c in zip(row, columns, strict=True)) for row in found
        )

    def rows_in_environment(self, short: str) -> Rows:
        return self.rows(short, Environment(self.warehouse, self._environment).warehouse)

    def expected(self, columns: str, *rows: Values) -> Rows:
        """These rows, in the form that `rows` gives."""
        kinds = [Kind(pair.split()[1]) for pair in columns.split(",")]
        texts = ([None if value is None else str(value) for value in row] for row in rows)
        return Counter(tuple(map(_neutral, row, kinds)) for row in texts)

    # The project

    def model(self, short: str, sql: str, clauses: str = "", contract: str = "") -> None:
        self._models[short] = self._named(sql)
        self._views += [self.relation(short)] if "materialized: view" in clauses else []
        name = self.name(short).replace('"', '""')
        promise = (
            (f"contract c_{len(short)} {{ {contract} }}\n", f"-> contract c_{len(short)}") if contract else ("", "")
        )
        self.declare(short, f'{promise[0]}model "{name}" {promise[1]} {{\n{clauses}\nsql {{ {sql} }}\n}}')

    def declare(self, short: str, text: str) -> None:
        self._declarations[short] = self._named(text)

    @property
    def project(self) -> Project:
        (self.folder / "lab.strata").write_text("\n".join(self._declarations.values()), encoding="utf-8")
        (self.folder / "strata.toml").write_text(f'timezone = "{self.timezone}"\n')
        return load_project(self.folder, warehouse=self._connect)

    @property
    def environment(self) -> Project:
        """The project, in an environment of the lab's own."""
        self._has_environment = True
        return load_project(self.project.folder, warehouse=self._connect, env=self._environment)

    def attempt(self, *select: str, now: str = NOW, **options: Any) -> Report[ModelResult]:
        return self.project.run([self.name(short) for short in select], now=now, **options)

    def run(self, *select: str, now: str = NOW, **options: Any) -> Report[ModelResult]:
        """A run in which no model may fail."""
        report = self.attempt(*select, now=now, **options)
        for result in report.models:
            if result.error:
                raise StrataError(result.error)
        return report

    def refresh(self, short: str = "m", **options: Any) -> ModelResult:
        """Run, check that every table equals a rebuild, and return one model's result."""
        report = self.run(**options)
        for each in self._models:
            found, expected = self.rows(each), self.rebuilt(each)
            assert found == expected, f"{each} has {found - expected} and lacks {expected - found}"
        return report[self.name(short)]

    def rebuilt(self, short: str) -> Rows:
        """What DuckDB makes of the model from scratch. Ask for parents first."""
        self.oracle.execute(f"SET TimeZone = '{self.timezone}'")
        self.oracle.materialize(self.name(short), self._models[short])
        return self.rows(short, self.oracle)

    def status(self, short: str = "m", now: str = NOW) -> ModelStatus:
        found = self.project.status(now=now)[self.name(short)]
        if found.error:
            raise StrataError(found.error)
        return found

    def close(self) -> None:
        receipts = self.dialect.relation(self.warehouse.state_relation("receipts"))
        statements = [f"DROP VIEW IF EXISTS {self.dialect.relation(view)}" for view in self._views]
        statements += [f"DROP TABLE IF EXISTS {self.quoted(short)}" for short in (*self._models, *self._columns)]
        links = self.dialect.relation(links_relation(self.warehouse, self.folder.resolve().name))
        statements += [f"DROP TABLE IF EXISTS {links}"]
        statements.append(f"DELETE FROM {receipts} WHERE subject LIKE '%{self._suffix}'")
        with self.warehouse, self.oracle:
            if self._has_environment:
                with suppress(StrataError):
                    Environment(self.warehouse, self._environment).drop()
            for statement in statements:
                with suppress(StrataError):  # the behaviour may have stopped before making it
                    self.warehouse.execute(statement)

    def _connect(self, settings: Settings) -> Warehouse:
        warehouse = self.subject.connect(settings)
        if self.intercept:
            self.intercept(warehouse)
        return warehouse

    def _named(self, text: str) -> str:
        template = Template(text)
        return template.safe_substitute({short: self.name(short) for short in template.get_identifiers()})

    def _change(self, short: str, statement: Callable[[Dialect, str], str]) -> None:
        for side in (self.warehouse, self.oracle):
            side.execute(statement(side.dialect, side.dialect.relation(side.model_relation(self.name(short)))))

    def _select(self, dialect: Dialect, short: str, rows: Sequence[Values]) -> str:
        columns = self._columns[short]
        selects = " UNION ALL ".join(
            "SELECT "
            + ", ".join(f"{_constant(dialect, v, c)} AS {_name(dialect, c)}" for v, c in zip(row, columns, strict=True))
            for row in rows or [[None] * len(columns)]
        )
        return selects if rows else f"SELECT * FROM ({selects}) AS q WHERE 1 = 0"

    def _equations(self, dialect: Dialect, short: str, values: Mapping[str, object]) -> list[str]:
        given = [column for column in self._columns[short] if column.name in values]
        return [f"{_name(dialect, column)} = {_constant(dialect, values[column.name], column)}" for column in given]


def _declared(kind: str) -> DataType:
    return DataType(Kind.DECIMAL, "", 18, 2) if kind == "decimal" else DataType(Kind(kind))


def _name(dialect: Dialect, column: Column) -> str:
    return dialect.quote(dialect.fold(column.name))


def _constant(dialect: Dialect, value: object, column: Column) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return dialect.cast("NULL" if value is None else dialect.from_text(text, column.type), column.type)


def _neutral(text: str | None, kind: Kind) -> object:
    if text is None:
        return None
    if kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT):
        return "NaN" if "nan" in text.lower() else float(text) if kind is Kind.FLOAT else Decimal(text)
    return datetime.fromisoformat(text) if kind in TEMPORAL else text.lower() if kind is Kind.BOOL else text
