"""A table that holds what a Python function makes of its inputs."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from strata_adapters.changes.bound_python import BoundPython
from strata_adapters.dialect import no_rows
from strata_adapters.errors import ModelError
from strata_adapters.execution.materializations.base import NotExact, Staging
from strata_adapters.execution.materializations.table import Table
from strata_adapters.execution.python.messages import RESULT, GivenInput, Returned
from strata_adapters.execution.python.process import run_code
from strata_adapters.execution.python.transport import Transport
from strata_adapters.execution.scope import Scope
from strata_adapters.language.declarations import Text
from strata_adapters.partitioning import Slice, SliceSet
from strata_adapters.planning.facts import Traits
from strata_adapters.project.contracts import KEPT, check_clause_columns, contract_casts, widens, with_casts
from strata_adapters.project.graph import Model
from strata_adapters.tables import Column, DataType, Kind, find_column

_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Python(Table):
    _bound: BoundPython

    @classmethod
    def claim(cls, model: Model) -> Traits | None:
        return Traits("python") if model.code else None

    def stage(self) -> Staging:
        if find_spec("pyarrow") is None:
            raise self._error("a Python model needs pyarrow", "Install it: pip install 'pyarrow>=17'")
        if self._warehouse.how_to_load:
            problem = f"local rows, such as a Python model's, cannot be loaded into this {self._dialect.name} warehouse"
            raise self._error(problem, "Write the model in SQL, or run Strata where the warehouse can read its files.")
        try:
            with ExitStack() as cleanup:
                return self._stage(Path(cleanup.enter_context(TemporaryDirectory(prefix="strata-"))), cleanup)
        except OSError as error:
            hint = "Its inputs and its result pass through the folder that TMPDIR names, which needs room for them."
            raise ModelError(f"the Python model cannot be run: {error.strerror or error}", hint=hint) from None

    def _stage(self, folder: Path, cleanup: ExitStack) -> Staging:
        bound, slices = self._bound, self._job.plan.slices
        if slices is not None and self._job.detection.edges != bound.edges:
            raise NotExact("a key cannot be computed for every row of an input")
        tables, filters = ({}, {}) if slices is None else self._cut_down(slices)
        where = None if slices is None else self._conditions.within(bound.partition_terms, slices)
        offered = self._offered(slices)
        if where and offered is not None and not offered and bound.last_columns:
            self._fill_stage(no_rows(self._dialect, bound.last_columns))
            return Staging(Scope(where, slices), filters)
        transport = Transport(self._warehouse, self._scratch, cleanup, bound.interrupted, opens_files=bound.opens_files)
        inputs = self._exported(transport, tables, folder)
        returned = run_code(self._model, inputs, folder, self._warehouse.settings.timezone, bound.interrupted)
        select = self._as_promised(self._loaded(transport, returned, folder / RESULT))
        if offered is not None:
            self._refuse_strays(select, offered, tables)
        self._fill_stage(f"SELECT * FROM (\n{select}\n) AS strata_q WHERE {where}" if where else select)
        return Staging(Scope(where, slices), filters)

    def _offered(self, slices: frozenset[Slice] | None) -> list[Slice] | None:
        """The partitions for which the code is given rows, if any input is cut by partition."""
        detection, wanted = self._job.detection, None if slices is None else SliceSet(slices)
        assert detection.ledger is not None
        if detection.edges != self._bound.edges:
            return None
        records = [detection.ledger.inputs[name] for name, edge in detection.edges.items() if any(edge.keys)]
        found = [part for record in records for part in record.totals() if wanted is None or wanted.overlaps(part)]
        return found if records else None

    def _exported(self, transport: Transport, tables: Mapping[str, str], folder: Path) -> dict[str, GivenInput]:
        assert self._model.declared.python is not None
        given = {}
        for number, (text, name) in enumerate(zip(self._model.declared.python.inputs, self._model.slots, strict=True)):
            path, table = folder / f"input{number}.parquet", tables.get(name) or self._bound.inputs[name].table()
            try:
                given[_unquoted(text)] = GivenInput(str(path), transport.export(table, path))
            except ModelError as error:
                problem = f"{text.value} cannot be given to Python: {error.message}"
                hint = "Cast the column to text or to a narrower type, in a SQL model in between."
                raise ModelError(problem, hint=hint, position=text.position()) from error
        return given

    def _loaded(self, transport: Transport, returned: Returned, path: Path) -> str:
        """A query for the result. A column with no value has the type that it is promised or had."""
        bound, dialect = self._bound, self._dialect
        if not returned.names and not (bound.last_columns or self._model.contract):
            hint = "Yield an empty batch, or give the model a contract."
            raise self._error("model() gave no batch, so its columns are not known", hint)
        if not returned.names:
            return no_rows(self._dialect, bound.columns)
        promised = [Column(each.name.value, each.type) for each in self._model.contract]
        types, listed = [], []
        for name, stored in zip(self._stored_names(returned.names), transport.columns_of(path), strict=True):
            if not transport.can_hold(stored.type):
                problem = f"the result's column '{name}' is {stored.type}, which cannot be loaded into {dialect.name}"
                raise self._error(problem, "Return it as text.")
            wanted = find_column(promised, name)
            is_json = wanted and wanted.type.kind is Kind.JSON and stored.type.kind is Kind.STRING
            types.append(DataType(Kind.JSON) if is_json else stored.type)
            value = dialect.quote(dialect.fold(stored.name))
            known = wanted or find_column(bound.key_columns, name) or find_column(bound.last_columns, name)
            if known and name in map(dialect.fold, returned.untyped):
                value = dialect.cast("NULL", known.type)
            listed.append(f"{value} AS {dialect.quote(name)}")
        return f"SELECT {', '.join(listed)} FROM (\n{transport.load(path, types)}\n) AS strata_q"

    def _stored_names(self, names: Sequence[str]) -> list[str]:
        stored: dict[str, str] = {}
        for name in map(self._dialect.fold, names):
            if not name or "\0" in name:
                raise self._error(f"the result's column {len(stored) + 1} has no usable name", "Give it one.")
            if name.lower() in stored:
                raise self._error(f"two columns of the result would both be stored as '{name}'", "Rename one.")
            stored[name.lower()] = name
        return list(stored.values())

    def _as_promised(self, select: str) -> str:
        """With the contract's types, and with those by which the inputs' changes were sorted into partitions."""
        columns = self._warehouse.describe(select)
        casts = contract_casts(self._model, columns, self._dialect)
        check_clause_columns(self._model, columns)
        for key in self._bound.key_columns:
            found = find_column(columns, key.name)
            if found is None or found.type == key.type or found.name in casts:
                continue
            if not widens(found.type, key.type):
                problem = (
                    f"the partition column '{found.name}' is {found.type} in the result, and {key.type} in an input"
                )
                raise self._error(problem, "Cast it in the code, or give its type in a contract.")
            casts[found.name] = key.type
        return with_casts(self._dialect, select, columns, casts) if casts else select

    def _refuse_strays(self, select: str, offered: Collection[Slice], tables: Mapping[str, str]) -> None:
        """In a whole build too: a later refresh would not know to replace such rows."""
        bound = self._bound
        strays = set(bound.distinct(select, bound.partition_terms))
        # A slice with an open key vouches for no partition, and an input may have grown since it was fingerprinted.
        strays.difference_update(offered)
        for name, edge in bound.edges.items():
            if strays and any(edge.keys):
                given = f"SELECT * FROM {tables.get(name) or bound.inputs[name].table()} AS strata_i"
                strays -= bound.distinct(given, list(filter(None, bound.probe(name, edge).keys)))
        if strays:
            key = min(", ".join("NULL" if value is None else value for value in partition) for partition in strays)
            raise self._error(
                f"model() returned rows for a partition of which it was given none: '{key}'",
                f"Keep each row in the partition that it came from, or remove independent_partitions. {KEPT}",
            )

    def _error(self, problem: str, hint: str) -> ModelError:
        return ModelError(problem, hint=hint, position=self._model.locate(""))


def _unquoted(name: Text) -> str:
    return _QUOTED.sub(lambda match: match[1].replace('""', '"'), name.value)
