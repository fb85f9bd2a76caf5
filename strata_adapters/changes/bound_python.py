"""A Python model over its inputs: what is known of it without running its code."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from strata_adapters.analysis.edges import Cause, Edge, InputKey
from strata_adapters.analysis.grain import Grain
from strata_adapters.changes.bound_model import BoundModel
from strata_adapters.changes.predicates import terms_of
from strata_adapters.dialect import no_rows
from strata_adapters.errors import ModelError, WarehouseError
from strata_adapters.keys import key_columns
from strata_adapters.language.declarations import Text
from strata_adapters.partitioning import PartitionKey
from strata_adapters.tables import Column, DataType, Kind, find_column


class UnknownColumns(ModelError):
    """Only running a Python model would tell its columns."""


class BoundPython(BoundModel):
    #: Set when the command is interrupted, which the model's process cannot hear.
    interrupted: Event
    #: Those of its last build.
    last_columns: tuple[Column, ...] = ()

    def select(self, tables: Mapping[str, str] | None = None) -> str:
        raise ModelError(f"{self.model.name} is a Python model, and has no SQL")

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """As far as they are known: those of its last build, and those that its contract promises."""
        fold = self._dialect.fold
        promised = [Column(fold(each.name.value), each.type) for each in self.model.contract]
        if not (promised or self.last_columns):
            raise UnknownColumns(
                f"the columns of {self.model.name} are not known until its Python code has run",
                hint=f"Give it a contract, or build it: strata run --select +{self.model.name}",
                position=self.model.declared.name.position(),
            )
        held = [find_column(promised, each.name) or each for each in self.last_columns]
        return self._warehouse.describe(
            no_rows(self._dialect, [*held, *(c for c in promised if not find_column(held, c.name))])
        )

    @property
    def stored_columns(self) -> tuple[Column, ...]:
        return self.columns

    @cached_property
    def key_columns(self) -> tuple[Column, ...]:
        """Those that `partition_by` reads. Changes are sorted by them before the code runs."""
        pairs = zip(self.model.partition_by, self.model.declared.partition_by, strict=True)
        named = {name.lower(): self._key_column(name, text) for key, text in pairs for name in key_columns(key)}
        return self._warehouse.describe(no_rows(self._dialect, list(named.values()))) if named else ()

    @cached_property
    def partition_keys(self) -> tuple[PartitionKey, ...]:
        return self._warehouse.typed_keys(
            self.model.partition_by, no_rows(self._dialect, self.key_columns), self.key_columns
        )

    @cached_property
    def grain(self) -> Grain:
        return Grain.none(self.model.slots, "Strata cannot see into Python code")

    @cached_property
    def volatile(self) -> None:
        return None

    @cached_property
    def edges(self) -> Mapping[str, Edge]:
        return {name: self._edge(name) for name in self.inputs}

    @cached_property
    def opens_files(self) -> bool:
        """Whether the warehouse itself writes and reads local files. That of `strata test` is not allowed to."""
        if (reader := self._warehouse.files) is None:
            return False
        try:
            with TemporaryDirectory(prefix="strata-") as folder:
                reader.export("SELECT 1 AS n", Path(folder, "trial.parquet"))
        except (WarehouseError, OSError):
            return False
        return True

    def ask_ahead(self) -> None:
        _ = self.partition_keys, self.opens_files

    def _key_column(self, name: str, text: Text) -> Column:
        promised = find_column((Column(each.name.value, each.type) for each in self.model.contract), name)
        found = promised or next(filter(None, (find_column(rows.columns, name) for rows in self.inputs.values())), None)
        if found is None or (found.type.kind is Kind.DECIMAL and found.type.scale is None):
            raise ModelError(
                f"the type of the partition column '{name}' must be known before the Python code runs",
                hint="No input tells it. Check the name, or give the model a contract that has this column.",
                position=text.position(),
            )
        # Such a column reaches the code as text.
        kind = Kind.STRING if found.type.kind is Kind.OTHER else found.type.kind
        return Column(self._dialect.fold(found.name), DataType(kind, "", found.type.precision, found.type.scale))

    def _edge(self, name: str) -> Edge:
        clauses, count = self.model.declared.python, len(self.model.partition_by)
        if not count:
            return Edge.broadcast(count, "the model has no partition_by")
        if not (clauses and clauses.independent_partitions):
            advice = "If each partition depends only on the inputs' rows of its key, add independent_partitions: true."
            return Edge((None,) * count, Cause("Python code may mix partitions", advice=advice))
        columns = self.inputs[name].columns
        for wanted in self.key_columns:
            if (found := find_column(columns, wanted.name)) is None:
                return Edge.broadcast(count, f"it has no column {wanted.name}")
            if not found.type.is_like(wanted.type):
                return Edge.broadcast(count, f"its column {found.name} is {found.type}, not {wanted.type}")
        if not all(key_type.is_exact for key_type in self.key_types):
            return Edge.broadcast(count, "the model's partitions cannot be named exactly")
        terms = terms_of([replace(key, columns=columns) for key in self.partition_keys], self._dialect)
        return Edge(tuple(InputKey(term.sql, term.column.name if term.column else None, term.unit) for term in terms))
