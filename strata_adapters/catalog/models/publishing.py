"""Turns staged rows into one write through the door."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from strata_adapters.catalog.access.labelling import Delivery, delivery_from, labelled
from strata_adapters.catalog.access.managing import Access
from strata_adapters.catalog.index.entries import label_values
from strata_adapters.catalog.models.binding import Binder, Found
from strata_adapters.catalog.objects import stored
from strata_adapters.catalog.objects.names import LONGEST_NAME, check_name
from strata_adapters.catalog.objects.vocabulary import Entry, Refusal, Taken, coordinate
from strata_adapters.catalog.writes import arranging, creating, lineage
from strata_adapters.catalog.writes.door import Door
from strata_adapters.catalog.writes.writing import Request, Rows, create_table, scratch_table, write_table
from strata_adapters.dialect import listed_columns
from strata_adapters.errors import WarehouseError
from strata_adapters.provenance import Labels, combine
from strata_adapters.tables import Relation
from strata_adapters.warehouse import About, Staged

_FILE = "strata_file"
_NO_NOTES = Rows()


class Publisher:
    def __init__(self, door: Door, *, read_only: bool) -> None:
        self.door = door
        self.binder = Binder(door)
        self._read_only = read_only

    @contextmanager
    def asking(self, action: str, subject: str | None) -> Iterator[None]:
        """A refusal stops one model, and leaves the others to go on."""
        if self._read_only:
            raise WarehouseError("this connection to the lake is read-only")
        try:
            with self.door.request(action, subject, writes=True):
                yield
        except (Refusal, Taken) as error:
            raise WarehouseError(error.message, hint=error.hint) from None

    def ensure_schema(self, path: tuple[str, ...]) -> None:
        with self.asking("create", coordinate(path)):
            creating.ensure_schema(self.door, path)

    def drop_schema(self, path: tuple[str, ...]) -> None:
        with self.asking("drop", coordinate(path)):
            if entry := self.door.entries.by_path(path):
                arranging.drop(self.door, entry)

    def replace_view(self, view: Relation, select: str, about: About | None = None) -> None:
        """One that is there keeps its id, and so its grants."""
        door, path, sql = self.door, self.binder.path(view), self.binder.as_people_write(select)
        comment, labels = (about.description, about.labels) if about else (None, Labels())
        with self.asking("create", coordinate(path)):
            found = self.binder.find(view)
            if found and found.entry.kind == "view":
                creating.check_view(door, path[:2], sql)
                values = {"sql": sql} | _label_changes(found.entry, comment, labels)
                arranging.update(door, door.require("write", found.entry), values)
            else:
                self._make_room(path, found)
                creating.create_view(door, door.parent_for(path), path[-1], sql, comment=comment, declared=labels)
        self.binder.forget(view)

    def rename(self, table: Relation, to: Relation) -> None:
        door, path, entry = self.door, self.binder.path(to), self.binder.entry(table)
        assert entry is not None
        with self.asking("rename", entry.coordinate):
            creating.ensure_schema(door, path[:2])
            moves = self.binder.path(table)[:2] != path[:2]
            held = door.require("delete" if moves else "write", entry)
            arranging.rearrange(door, held, check_name(path[-1]), door.parent_for(path) if moves else None)
        for relation in (table, to):
            self.binder.forget(relation)

    def set_reader(self, relation: Relation, principal: str, may_read: bool) -> None:
        """A role that gives more than reading is left as it is."""
        access, name = Access(self.door), coordinate(self.binder.path(relation))
        try:
            held = [each.role for each in access.grants(name, principal) if each.entry.coordinate == name]
            if may_read and not held:
                access.grant(principal, "viewer", name)
            elif not may_read and held == ["viewer"]:
                access.revoke(principal, name)
        except Refusal as error:
            raise WarehouseError(error.message, hint=error.hint) from None

    def replace(self, staged: Staged, where: str | None, noted: Rows = _NO_NOTES, reads: Sequence[Entry] = ()) -> None:
        """`noted` has the snapshot's notes. `reads` stands in for `staged.about`, where the rows are no model's."""
        rows = replace(noted, select=self._select(staged), columns=staged.columns, keys=staged.keys)
        if staged.about:
            record = lineage.of_model(self.binder.entry, staged.about, staged.columns)
            request = replace(self._model_request(staged.about), lineage=record)
        else:
            request = self._request("materialize", reads, replaces=True)
        with ExitStack() as scratch:
            rows = replace(rows, replaces_all=True) if where is None else self._in_part(rows, staged, where, scratch)
            self.commit(staged.target, rows, request)

    def add(self, staged: Staged, reads: Sequence[Entry]) -> None:
        rows = Rows(self._select(staged), staged.columns)
        self.commit(staged.target, rows, self._request("insert", reads, replaces=False))

    def drop(self, relation: Relation) -> None:
        if entry := self.binder.entry(relation):
            with self.asking("drop", entry.coordinate):
                arranging.drop(self.door, entry)
            self.binder.note(relation, None)

    def commit(self, target: Relation, rows: Rows, request: Request) -> None:
        """Nothing is written if the table is no longer the one that the rows were worked out from."""
        door, path = self.door, self.binder.path(target)
        with self.asking(request.action, coordinate(path)):
            found = self.binder.find(target)
            if found and found.table:
                written, table = write_table(door, found.entry, lambda base: rows, request, found.table)
            else:
                self._make_room(path, found)
                written, table = create_table(door, door.parent_for(path), path[-1], rows, request)
            self.binder.note(target, Found(written.entry, table))

    def relabel(self, relation: Relation, about: About) -> None:
        """Give a model that was not rebuilt the labels that a rebuild would."""
        door, found = self.door, self.binder.find(relation)
        if found and found.entry.kind == "view":
            if changes := _label_changes(found.entry, about.description, about.labels):
                with self.asking("update", found.entry.coordinate):
                    arranging.update(door, door.require("write", found.entry), changes)
                self.binder.forget(relation)
            return
        if not (found and found.table and stored.last_noting(found.table, stored.RECEIPT)):
            return
        with self.asking("update", found.entry.coordinate):
            entry, request = found.entry, self._model_request(about)
            assert request.delivery is not None
            wanted = request.delivery.onto(entry)
            comment, tier = request.sets.get("comment", entry.comment), request.sets["tier"]
            if replace(wanted, comment=comment, declared=replace(wanted.declared, tier=tier)) != entry:
                values = label_values(wanted) | {"comment": comment, "tier": tier}
                entry = arranging.update(door, door.require("write", entry), values)
        self.binder.note(relation, Found(entry, found.table))

    def _select(self, staged: Staged) -> str:
        return f"SELECT * FROM {self.door.dialect.relation(staged.relation)}"

    def _in_part(self, rows: Rows, staged: Staged, where: str, scratch: ExitStack) -> Rows:
        """Only files that hold a replaced row go. What else they hold is written anew, with its reserved values."""
        engine, table, goes = self.door.store.engine, self.binder.table(staged.target), f"COALESCE({where}, false)"
        assert table is not None
        candidates = staged.files if staged.slices is None else table.files_holding(staged.keys, staged.slices)
        scan = table.scan(candidates, _FILE).sql
        counts = engine.execute(f"SELECT {_FILE}, BOOL_AND({goes}) FROM ({scan}) GROUP BY 1 HAVING BOOL_OR({goes})")
        kept = None
        if mixed := [name for name, all_go in counts if not all_go]:
            columns = listed_columns(self.door.dialect, table.columns)
            staying = f"SELECT {columns} FROM ({table.scan(mixed).sql}) WHERE NOT {goes}"
            kept = f"SELECT * FROM {scratch.enter_context(scratch_table(engine, staying))}"
        return replace(rows, removed=[name for name, _ in counts], kept=kept)

    def _make_room(self, path: tuple[str, ...], found: Found | None) -> None:
        if found and found.entry.kind == "volume":
            raise WarehouseError(f"{found.entry.coordinate} is a volume", hint="Give the model another name.")
        if len(path[-1]) > LONGEST_NAME:
            raise WarehouseError(f"a table's name has at most {LONGEST_NAME} characters", hint="Shorten it.")
        if found:
            arranging.drop(self.door, found.entry)
        creating.ensure_schema(self.door, path[:2])

    def _request(self, action: str, reads: Sequence[Entry], *, replaces: bool) -> Request:
        delivery = delivery_from(self.door.directory, reads, replaces=replaces)
        return Request(action, delivery=delivery, lineage=lineage.of_reads(reads, replaces=replaces))

    def _model_request(self, about: About) -> Request:
        inputs = []
        for origin in about.inputs:
            entry = self.binder.entry(origin.relation) if origin.relation else None
            inputs.append(origin.labels.over(labelled(self.door.directory, entry).labels if entry else Labels()))
        delivery = Delivery(about.labels.provenance, combine(inputs), replaces=not about.keeps_history)
        sets: dict[str, Any] = {"tier": about.labels.tier, "primary_key": list(about.primary_key)}
        if about.description is not None:
            sets["comment"] = about.description
        return Request("refresh", sets=sets, delivery=delivery)


def _label_changes(view: Entry, comment: str | None, labels: Labels) -> dict[str, Any]:
    """What a model's declaration changes on its view. A view keeps no inherited labels."""
    provenance = label_values(Delivery(labels.provenance, replaces=True).onto(view))["provenance"]
    wanted = {"comment": comment or view.comment, "tier": labels.tier, "provenance": provenance}
    now = {"comment": view.comment, "tier": view.declared.tier, "provenance": label_values(view)["provenance"]}
    return {name: value for name, value in wanted.items() if value != now[name]}
