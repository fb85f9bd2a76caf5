"""Sources made of files. The list is fixed once for each run, and an unchanged file is not opened."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from strata_adapters.changes.file_listing import Listing
from strata_adapters.changes.fingerprints import Probe
from strata_adapters.changes.inputs import Input
from strata_adapters.changes.predicates import Term
from strata_adapters.errors import WarehouseError
from strata_adapters.partitioning import Partition
from strata_adapters.planning.reasons import counted
from strata_adapters.project.graph import Source
from strata_adapters.receipts import FileNote, Segment, digest
from strata_adapters.state.formats import decode_columns, encode_columns
from strata_adapters.state.interface import State
from strata_adapters.tables import Column, DataType, Kind, find_column
from strata_adapters.warehouse import Warehouse

_PATH_COLUMN = "strata_file_path"
_HIDDEN_COLUMNS = re.compile(r"\b(?:filename|file_index|file_row_number)\b")
#: The name of the note that holds the columns as they were last settled. No file has it.
_SETTLED = ""


class ListedInput(Input):
    """`engine` reads the files. It is the warehouse itself, if that can."""

    def __init__(self, warehouse: Warehouse, engine: Warehouse, source: Source, listing: Listing) -> None:
        super().__init__(warehouse)
        assert engine.files is not None
        self._engine = engine
        self._reader = engine.files
        self._source = source
        self._listing = listing
        self.files = listing.files
        self.version = digest([[name, file.version] for name, file in self.files.items()])
        self._columns: tuple[Column, ...] | None = None
        self._has_moved = False

    def moved(self) -> bool:
        if any(file.moved for file in self.files.values()):
            self._disown_version()
        return self._has_moved

    def scan(self, probe: Probe, segments: Collection[str]) -> dict[str, Segment]:
        return self._checked(super().scan(probe, segments))

    def scan_buckets(self, probe: Probe, *, again: bool = False) -> dict[str, Segment]:
        return self._checked(super().scan_buckets(probe, again=again))

    def _checked(self, scanned: dict[str, Segment]) -> dict[str, Segment]:
        if scanned and self.moved():
            return {name: replace(segment, version=None) for name, segment in scanned.items()}
        return scanned

    def _disown_version(self) -> None:
        """A folder that is swapped and put back has its old version again, which must not vouch for what was read."""
        if not self._has_moved:
            self._has_moved, self.version = True, os.urandom(12).hex()


class CallInput(ListedInput):
    """Files read by the user's own call, whose options can tie each file's rows to the others': one segment."""

    @property
    def columns(self) -> tuple[Column, ...]:
        self._columns = self._columns or self._warehouse.describe(f"SELECT * FROM {self.table()}")
        return self._columns

    def table(self, segments: Collection[str] | None = None) -> str:
        paths = ", ".join(self._warehouse.dialect.literal(file.path) for file in self.files.values())
        return f"[{paths}]".join(self._source.call)

    def hidden_columns(self, sql: str) -> tuple[Column, ...]:
        named = sorted(set(_HIDDEN_COLUMNS.findall(sql.lower())))
        with self._lock:
            for name in named:
                if name not in self._hidden:
                    self._hidden[name] = () if find_column(self.columns, name) else self._describe(name)
            return tuple(column for name in named for column in self._hidden[name])

    @cached_property
    def _hidden(self) -> dict[str, tuple[Column, ...]]:
        return {}

    def _describe(self, name: str) -> tuple[Column, ...]:
        try:
            return self._warehouse.describe(f"SELECT {name} FROM {self.table()}")
        except WarehouseError:  # not every reader has each
            return ()


class FileInput(ListedInput):
    """Each file is a segment. Notes on files are stored if the command writes, and with `distrust` are ignored.

    In an environment, production's notes serve for the files of which it has none.
    """

    def __init__(
        self,
        warehouse: Warehouse,
        engine: Warehouse,
        source: Source,
        listing: Listing,
        state: State,
        writes: bool,
        distrust: bool,
        production: State | None,
    ) -> None:
        super().__init__(warehouse, engine, source, listing)
        assert source.options is not None
        self._options = source.options
        self._base = listing.base
        self._state = state
        self._writes = writes
        self._distrust = distrust
        self._production = production
        self._subject = _subject(warehouse.schema, source)
        self._names = {file.path: name for name, file in self.files.items()}
        self._notes: dict[str, FileNote] = {}
        self._settled: FileNote | None = None

    @property
    def columns(self) -> tuple[Column, ...]:
        return self.file_columns

    @property
    def file_columns(self) -> tuple[Column, ...]:
        self._noted()
        assert self._columns is not None
        return self._columns

    def segments(self) -> Mapping[str, str | None]:
        return {name: file.version for name, file in self.files.items()}

    def table(self, segments: Collection[str] | None = None) -> str:
        return self._files_table(segments)

    def _files_table(self, segments: Collection[str] | None, path_column: str | None = None) -> str:
        shapes = self._shapes(names := self.files if segments is None else sorted(segments))
        with self._lock:
            self._listing.fetch(names)
        with self._listing.naming_files():
            return f"({self._reader.select(shapes, self._options, self._base, self.file_columns, path_column)})"

    def explain_change(self, before: Mapping[str, Segment]) -> str | None:
        counts = {
            "added": sum(name not in before for name in self.files),
            "changed": sum(
                name in before and before[name].version != file.version for name, file in self.files.items()
            ),
            "removed": sum(name not in self.files for name in before),
        }
        return ", ".join(f"{counted(count, 'file')} {what}" for what, count in counts.items() if count) or None

    def newest(self, column: Column) -> list[str | None]:
        """The column's greatest value in each file, as text."""
        dialect = self._engine.dialect
        label = f"{column.name} {column.type} {self._warehouse.settings.timezone}"
        with self._lock:
            if unknown := [name for name, note in self._noted().items() if label not in note.newest]:
                greatest = dialect.to_text(f"MAX({dialect.quote(column.name)})", column.type)
                table = self._files_table(unknown, _PATH_COLUMN)
                rows = self._engine.execute(f"SELECT {_PATH_COLUMN}, {greatest} FROM {table} AS strata_i GROUP BY 1")
                found = {self._names[path]: text for path, text in rows}
                self._keep({name: replace(self._notes[name], newest={label: found.get(name)}) for name in unknown})
            return [note.newest[label] for note in self._notes.values()]

    def _labelled(self, segments: Collection[str]) -> tuple[str, Sequence[Term]]:
        return self._files_table(segments, _PATH_COLUMN), [Term(_PATH_COLUMN, DataType(Kind.STRING))]

    def _segment_named(self, labels: Partition) -> str:
        return self._names[str(labels[0])]

    def _shapes(self, names: Collection[str]) -> dict[str, str]:
        notes = self._noted()
        return {self.files[name].path: notes[name].shape for name in names}

    def _noted(self) -> dict[str, FileNote]:
        with self._lock, self._listing.naming_files():
            if self._columns is None:
                reading = digest([self._reader.version, repr(self._options)])[:8]
                versions = {name: f"{file.version}:{reading}" for name, file in self.files.items()}
                # Read even to be ignored, so that the new notes get a later revision.
                stored = self._state.file_notes(self._subject)
                self._settled = stored.pop(_SETTLED, None)
                known = [] if self._distrust else [*self._productions_notes().items(), *stored.items()]
                self._notes = {name: note for name, note in known if versions.get(name) == note.version}
                new = {name: file.path for name, file in self.files.items() if name not in self._notes}
                self._listing.fetch(new)
                shapes = self._reader.inspect(list(new.values()), self._options) if new else {}
                self._notes |= {name: FileNote(versions[name], shapes[path]) for name, path in new.items()}
                try:
                    self._settle(reading)
                finally:
                    self._keep({name: self._notes[name] for name in new})
            return self._notes

    def _productions_notes(self) -> Mapping[str, FileNote]:
        with suppress(WarehouseError):  # an environment's role may be kept from them
            subject = _subject(self._warehouse.production_schema, self._source)
            return self._production.file_notes(subject) if self._production else {}
        return {}

    def _settle(self, reading: str) -> None:
        shapes = {file.path: self._notes[name].shape for name, file in self.files.items()}
        earlier = decode_columns(json.loads(self._settled.shape)) if self._settled else ()
        self._columns = self._reader.settle_again(shapes, self._options, self._base, earlier)
        self._settled = FileNote(reading, json.dumps(encode_columns(self._columns)))

    def _keep(self, notes: Mapping[str, FileNote]) -> None:
        """What was learnt of a file that has moved meanwhile serves this command, and no later one."""
        self._notes |= {n: replace(note, version="") if self.files[n].moved else note for n, note in notes.items()}
        if notes and self._writes:
            self._state.prepare()
            settled = {_SETTLED: self._settled} if self._settled else {}
            self._state.write_file_notes(self._subject, self._notes | settled)


def _subject(schema: str | None, source: Source) -> str:
    return f"{schema}:{min(source.project_models, default='')}:{source.name}"
