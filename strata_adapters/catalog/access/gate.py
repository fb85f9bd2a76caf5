"""Who is asking, and whether they may. Nothing is allowed that no grant allows, and every refusal is audited."""

from __future__ import annotations

import getpass
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Literal

from strata_adapters.catalog.index.audit import AuditLog
from strata_adapters.catalog.index.entries import Entries
from strata_adapters.catalog.index.grants import Grants, Holdings
from strata_adapters.catalog.index.principals import Principal, Principals
from strata_adapters.catalog.index.scope import Scope
from strata_adapters.catalog.objects.vocabulary import (
    KINDS,
    BrokenKey,
    Entry,
    Forbidden,
    NotFound,
    ObjectKind,
    Unauthenticated,
)
from strata_adapters.errors import ConnectionFailed, ProjectError

Permission = Literal["browse", "read", "write", "create", "delete", "grant"]
ROLES: dict[str, tuple[Permission, ...]] = {
    "viewer": ("browse", "read"),
    "editor": ("browse", "read", "write", "create"),
    "owner": ("browse", "read", "write", "create", "delete", "grant"),
}


class Gate:
    """With no token the caller is the operator: whoever holds the Index's own credentials, and so may do all."""

    enforced_by = "strata serve"

    def __init__(self, scope: Scope, token: str | None) -> None:
        self.scope = scope
        self.entries = Entries(scope)
        self.audit = AuditLog(scope)
        self.principal: Principal | None = None
        self._token = token
        self._holdings = Holdings({}, frozenset())
        self.sign_in()

    @property
    def actor(self) -> str:
        return self.principal.name if self.principal else operator_name()

    @property
    def workspace(self) -> Entry:
        entry = self.entries.by_id(self.scope.workspace)
        if entry is None:
            hint = "Make it with `strata catalog create workspace NAME`, on a URL that names no workspace."
            raise ProjectError("there is no workspace of that name", hint=hint)
        return entry

    def sign_in(self) -> None:
        """Read the token's state and its grants anew, so that a revocation holds from the next request."""
        if self._token is None:
            return
        with self.scope.reading():
            token = Principals(self.scope).token_of(self._token)
            if token and token.state == "valid":
                self.principal, self._holdings = token.principal, Grants(self.scope).holdings(token.principal.id)
                return
        self._holdings = Holdings({}, frozenset())
        cause = f"the token is {token.state}" if token else "the token is not valid"
        if self.entries.by_id(self.scope.workspace):
            self.audit.add(token.principal.name if token else "(unknown)", "sign in", "refused", "", detail=cause)
        raise Unauthenticated(cause, hint="Ask an owner of the workspace for a new one.")

    def find(self, name: str, permission: Permission | None, kinds: Collection[ObjectKind] = KINDS) -> Entry:
        """Without tables of Strata's own, there is nothing below the workspace."""
        raise NotFound(f"there is no object {name[:400]}", hint="On this warehouse, grants are on the workspace alone.")

    def nearest(self, path: Sequence[str]) -> Entry:
        """The object at a path, or else the nearest one above, whose grants will cover what is put there."""
        entries = (self.entries.by_path(path[:depth]) for depth in range(min(len(path), 3), 0, -1))
        return next(filter(None, entries), None) or self.workspace

    def may(self, permission: Permission, entry: Entry) -> bool:
        if self._token is None:
            return True
        roles = (self._holdings.roles.get(id) for id in (*entry.above, entry.id))
        return any(role and permission in ROLES[role] for role in roles)

    def sees(self, entry: Entry) -> bool:
        """Whether the caller may know that it exists: it is theirs to browse, or on the way to something that is."""
        return entry.kind == "workspace" or entry.id in self._holdings.above or self.may("browse", entry)

    def require(self, permission: Permission, entry: Entry) -> Entry:
        """For an entry that the caller `sees`."""
        if not self.may(permission, entry):
            role = next(role for role, permissions in ROLES.items() if permission in permissions)
            problem = f"{self.actor} has no {permission} permission on the {entry.kind} {entry.coordinate}"
            raise Forbidden(problem, hint=f"Ask an owner for the role {role}.", object_id=entry.id)
        return entry

    def adopt_as_owner(self, entry: Entry) -> None:
        """Whoever makes an object owns it."""
        if self.principal and not self.may("grant", entry):
            Grants(self.scope).give(self.principal.id, entry.id, "owner", self.actor)
            self._holdings.roles[entry.id] = "owner"

    def record(self, action: str, entry: Entry, detail: str | None = None) -> None:
        """Call it in the transaction that makes the change."""
        self.audit.add(self.actor, action, "done", entry.coordinate, object_id=entry.id, detail=detail)

    def record_refusal(self, action: str, subject: str, cause: str, object_id: str | None = None) -> None:
        with suppress(ConnectionFailed):  # the refusal stands all the same
            self.audit.add(self.actor, action, "refused", subject, object_id=object_id, detail=cause)

    @contextmanager
    def request(self, action: str, subject: str | None, *, writes: bool) -> Iterator[None]:
        """Around all that a caller asks for. A write's refusal is audited whatever its cause."""
        self.sign_in()
        try:
            yield
        except (ProjectError, BrokenKey) as error:
            if writes or (self.principal and isinstance(error, NotFound | Forbidden)):
                self.record_refusal(action, subject or "", error.outline, getattr(error, "object_id", None))
            raise


def operator_name() -> str:
    """No principal's name has a bracket first, so the log cannot confuse the two."""
    try:
        return f"(operator) {getpass.getuser()}"
    except (KeyError, OSError):  # a container's user may have no name
        return "(operator)"
