"""A lake's objects, as one caller may find and read them."""

from __future__ import annotations

from collections.abc import Collection

from strata_adapters.catalog.access.directory import Directory, not_found
from strata_adapters.catalog.access.gate import Gate, Permission
from strata_adapters.catalog.index.operations import Operations
from strata_adapters.catalog.index.scope import Scope
from strata_adapters.catalog.objects.address import Address
from strata_adapters.catalog.objects.vocabulary import KINDS, Entry, ObjectKind
from strata_adapters.errors import ProjectError
from strata_adapters.store import TableStore


class Reader(Gate):
    enforced_by = "every command and request that carries a token"

    def __init__(self, store: TableStore, scope: Scope, address: Address) -> None:
        super().__init__(scope, address.token)
        self.store = store
        self.dialect = store.dialect
        self.address = address
        self.operations = Operations(scope)
        self.directory = Directory(store, scope, address)

    def find(self, name: str, permission: Permission | None, kinds: Collection[ObjectKind] = KINDS) -> Entry:
        """With no `permission`, it is enough that the caller may know of the object."""
        what, other, hidden = "object" if len(kinds) > 3 else " or ".join(kinds), None, None
        for entry in self.directory.named(name, kinds):
            if not self.sees(entry):
                hidden = hidden or entry
            elif entry.kind in kinds:
                return self.require(permission, entry) if permission else entry
            else:
                other = other or entry
        if other:
            raise ProjectError(f"{other.coordinate} is a {other.kind}, not a {what}")
        raise not_found(name, what, hidden)
