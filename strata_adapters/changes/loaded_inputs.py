"""File sources on a warehouse that cannot read local files: a local engine reads them, and a table mirrors them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property

from strata_adapters.changes.file_inputs import FileInput
from strata_adapters.changes.predicates import MOST_TERMS, Term
from strata_adapters.dialect import no_rows
from strata_adapters.errors import ModelError, NotLoaded
from strata_adapters.files import LocalRows
from strata_adapters.partitioning import Partition
from strata_adapters.planning.reasons import counted
from strata_adapters.project.graph import Source
from strata_adapters.receipts import digest
from strata_adapters.tables import Column, DataType, Kind, Relation
from strata_adapters.warehouse import Warehouse

_FILE = "strata_file"
_TEXT = DataType(Kind.STRING)
_WIDEST_INTEGER = 19


def mirror_of(warehouse: Warehouse, source: Source) -> Relation:
    return _find_mirror(warehouse, source)[0]


def _find_mirror(warehouse: Warehouse, source: Source) -> tuple[Relation, bool]:
    """The mirror, and whether it exists.

    It is named for one of the project's models. Unlike the project's name, no other project can have that, and unlike
    its folder, that stays when the project moves.
    """
    names = (digest([warehouse.schema, source.name, model]) for model in sorted(source.project_models) or [""])
    possible = [warehouse.state_relation(f"files_{name}") for name in names]
    existing = warehouse.tables(possible)
    return next(((each, True) for each in possible if each in existing), (possible[0], False))


class LoadedInput(FileInput):
    """Each row of the mirror is labelled with its file and that file's content, so each file is loaded once.

    The mirror's columns are named for their places, since a warehouse keeps some names for itself.
    """

    _synced = False

    def load_if_missing(self) -> None:
        """For a run in which every model may be fresh, since `verify` and `query` cannot load the mirror."""
        if not self._exists:
            self._sync()

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return self._warehouse.describe(f"SELECT * FROM {self._no_rows} AS strata_q")

    def table(self, segments: Collection[str] | None = None) -> str:
        return self._no_rows if segments is not None and not segments else self._select(segments, self._names_sql)

    def _labelled(self, segments: Collection[str]) -> tuple[str, Sequence[Term]]:
        return self._select(segments, f"{self._names_sql}, {_FILE}"), [Term(_FILE, _TEXT)]

    def _segment_named(self, labels: Partition) -> str:
        return self._by_label[str(labels[0])]

    def _select(self, segments: Collection[str] | None, listed: str) -> str:
        self._sync()
        where = ""
        if segments is not None and len(segments) < min(len(self.files), MOST_TERMS):
            where = f" WHERE {self._labelled_as([self._labels[name] for name in sorted(segments)])}"
        return f"(SELECT {listed} FROM {self._mirror_sql}{where})"

    @cached_property
    def _portable(self) -> tuple[Column, ...]:
        """The files' columns, under the names and in the types that they get in the warehouse."""
        columns = []
        names = _distinct_names([column.name for column in self.file_columns], self._warehouse.dialect.fold)
        for name, column in zip(names, self.file_columns, strict=True):
            wide = column.type.kind is Kind.INTEGER and (column.type.precision or 0) > _WIDEST_INTEGER
            if column.type.kind is Kind.OTHER:
                raise ModelError(
                    f"source {self._source.name}: column {column.name} is {column.type}, which cannot be loaded",
                    hint=f"Read it as text, by adding to the source: columns {{ {column.name}: string }}",
                    position=self._source.declared.name.position() if self._source.declared else None,
                )
            columns.append(Column(name, DataType(Kind.DECIMAL, "", 38, 0) if wide else replace(column.type, native="")))
        return tuple(columns)

    @cached_property
    def _stored(self) -> tuple[Column, ...]:
        fold = self._warehouse.dialect.fold
        return tuple(Column(fold(f"c{number}"), column.type) for number, column in enumerate(self._portable))

    @cached_property
    def _no_rows(self) -> str:
        return f"({no_rows(self._warehouse.dialect, self._portable)})"

    @cached_property
    def _names_sql(self) -> str:
        quote, pairs = self._warehouse.dialect.quote, zip(self._stored, self._portable, strict=True)
        return ", ".join(f"{quote(stored.name)} AS {quote(column.name)}" for stored, column in pairs)

    @cached_property
    def _found(self) -> tuple[Relation, bool]:
        return _find_mirror(self._warehouse, self._source)

    @property
    def _exists(self) -> bool:
        return self._found[1]

    @property
    def _mirror_sql(self) -> str:
        return self._warehouse.dialect.relation(self._found[0])

    @cached_property
    def _by_label(self) -> dict[str, str]:
        return {label: name for name, label in self._labels.items()}

    @cached_property
    def _labels(self) -> dict[str, str]:
        """A label holds all that decides what rows a file gives."""
        unread = {name: note for name, note in self._noted().items() if not note.content}
        self._keep({name: replace(note, content=self.files[name].content()) for name, note in unread.items()})
        zone = self._warehouse.settings.timezone
        reading = digest([self._reader.version, repr(self.file_columns), repr(self._options), zone])
        return {name: digest([name, self._notes[name].content, reading]) for name in self.files}

    def _labelled_as(self, labels: Collection[str]) -> str:
        return f"{_FILE} IN ({', '.join(map(self._warehouse.dialect.literal, labels))})"

    def _sync(self) -> None:
        with self._lock:
            if self._synced:
                return
            listing = f"SELECT DISTINCT {_FILE} FROM {self._mirror_sql}"
            trusted = self._exists and not self._distrust
            held = {row[0] for row in self._warehouse.execute(listing)} if trusted else set()
            missing = [name for name, label in self._labels.items() if label not in held]
            outdated = held - set(self._labels.values())
            if self._writes:
                self._state.prepare()
                self._load(missing, outdated)
            elif not self._exists or outdated or self._has_rows(missing):
                detail = f"{self._source.name}: its files changed, and are not loaded yet"
                raise NotLoaded(f"{detail} ({counted(len(missing), 'new file')})", hint="`strata run` loads them.")
            self._synced = True

    def _has_rows(self, names: Collection[str]) -> bool:
        return bool(names and self._engine.execute(f"SELECT 1 FROM {self._files_table(names)} AS strata_q LIMIT 1"))

    def _load(self, missing: Sequence[str], outdated: Collection[str]) -> None:
        """Each statement is atomic and leaves whole files only, so a load that is cut off is simply taken up again."""
        warehouse, mirror = self._warehouse, self._found[0]
        starts_over = len(missing) == len(self.files)
        gone = sorted(outdated)
        for start in range(0, 0 if starts_over else len(gone), MOST_TERMS):
            warehouse.delete_rows(mirror, self._labelled_as(gone[start:][:MOST_TERMS]))
        if not starts_over and not self._has_rows(missing):
            return
        arriving = replace(mirror, name=f"{mirror.name}_0")
        warehouse.drop_table(arriving)
        warehouse.load(arriving, self._local_rows(missing))
        self._relabel_moved(arriving, missing)
        loaded = f"SELECT * FROM {warehouse.dialect.relation(arriving)}"
        if starts_over:
            warehouse.drop_table(mirror)
            warehouse.create_table(mirror, loaded)
        else:
            warehouse.add_rows(mirror, loaded)
        warehouse.drop_table(arriving)
        if not self._exists:
            # Release 0.1.0 kept one mirror for all projects. Its rows must not outlive their files.
            warehouse.drop_table(warehouse.state_relation(f"files_{digest([warehouse.schema, self._source.name])}"))

    def _relabel_moved(self, arriving: Relation, names: Sequence[str]) -> None:
        """The rows of a file that moved while it was loaded get a label that no later run looks for."""
        dialect = self._warehouse.dialect
        for name in (name for name in names if self.files[name].moved or not self._notes[name].version):
            self._disown_version()
            old, self._labels[name] = self._labels[name], os.urandom(12).hex()
            change = f"SET {_FILE} = {dialect.literal(self._labels[name])} WHERE {self._labelled_as([old])}"
            self._warehouse.execute(f"UPDATE {dialect.relation(arriving)} {change}")

    def _local_rows(self, names: Sequence[str]) -> LocalRows:
        local, fold = self._engine.dialect, self._warehouse.dialect.fold
        values = (self._reader.loadable(own, "strata_path") or local.quote(own.name) for own in self.file_columns)
        listed = [
            f"{local.cast(value, column.type)} AS {local.quote(column.name)}"
            for value, column in zip(values, self._stored, strict=True)
        ]
        labels = ", ".join(f"({local.literal(self.files[n].path)}, {local.literal(self._labels[n])})" for n in names)
        select = (
            f"SELECT {', '.join(listed)}, strata_label AS {local.quote(fold(_FILE))}"
            f" FROM {self._files_table(names, 'strata_path')} AS strata_q"
            f" JOIN (VALUES {labels}) AS l (strata_path, strata_label) USING (strata_path)"
        )
        columns = (*self._stored, Column(fold(_FILE), _TEXT))
        texts = ", ".join(local.to_text(local.quote(column.name), column.type) for column in columns)
        return LocalRows(columns, select, f"SELECT {texts} FROM ({select}) AS q", self._reader)


def _distinct_names(names: Sequence[str], fold: Callable[[str], str]) -> list[str]:
    """Names that the warehouse would cut to the same one each end in their column's number.

    None keeps the cut name, or SQL that spells out another of them would read that one.
    """
    uses = Counter(map(fold, names))
    distinct = []
    for number, name in enumerate(names, 1):
        stem, end = fold(name), f"_{number}" if uses[fold(name)] > 1 else ""
        while end and not fold(stem + end).endswith(end):
            stem = stem[:-1]
        distinct.append(stem + end)
    return distinct
