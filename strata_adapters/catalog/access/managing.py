"""Principals, tokens, grants and the audit log, as commands and clients manage them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import get_args

from strata_adapters.catalog.access.gate import ROLES, Gate
from strata_adapters.catalog.index.audit import Event, Outcome
from strata_adapters.catalog.index.grants import Grant, Grants
from strata_adapters.catalog.index.principals import Principal, Principals, Token
from strata_adapters.catalog.objects.names import check_name, is_storable, name_key, shown
from strata_adapters.catalog.objects.vocabulary import Entry, NotFound, Taken
from strata_adapters.errors import ProjectError

FIRST_OWNER = "owner"
_OUTCOMES = get_args(Outcome)


class Access:
    """`on` names an object; None is the workspace."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self._principals = Principals(gate.scope)
        self._grants = Grants(gate.scope)

    # Principals and tokens

    def add_principal(self, name: str, lifetime: timedelta | None = None) -> tuple[Token, str]:
        """A principal with no grant, and its first token. The token's text cannot be had again."""
        with self._administering("add principal", name) as workspace, self.gate.scope.writing():
            if check_name(name).startswith("("):
                raise ProjectError("a principal's name cannot start with a bracket")
            principal = self._principals.add(name, self.gate.actor)
            self.gate.record("add principal", workspace, name)
            return self._issue(workspace, principal, lifetime)

    def drop_principal(self, name: str) -> Principal:
        """Its tokens and grants go with it."""
        with self._administering("drop principal", name) as workspace, self.gate.scope.writing():
            principal = self._principal(name)
            self._principals.remove(principal)
            self.gate.record("drop principal", workspace, principal.name)
            return principal

    def principals(self) -> list[tuple[Principal, list[Token]]]:
        with self._administering("list principals", None, writes=False):
            tokens = self._principals.tokens()
            return [(each, [t for t in tokens if t.principal == each]) for each in self._principals.all()]

    def add_token(self, name: str, lifetime: timedelta | None = None) -> tuple[Token, str]:
        with self._administering("add token", name) as workspace, self.gate.scope.writing():
            return self._issue(workspace, self._principal(name), lifetime)

    def revoke_token(self, id: str) -> Token:
        """Anyone may revoke their own."""
        gate = self.gate
        with gate.request("revoke token", None, writes=True), gate.scope.writing():
            token = next((each for each in self._principals.tokens() if each.id == id), None)
            if token is None or token.principal != gate.principal:
                gate.require("grant", gate.workspace)
            if token is None:
                # Not echoed: someone may have given the token itself.
                raise NotFound("there is no token with that id", hint="`strata catalog principals` lists the ids.")
            self._principals.revoke(token)
            gate.record("revoke token", gate.workspace, f"{token.id} of {token.principal.name}")
            return next(each for each in self._principals.tokens(token.principal) if each.id == id)

    def first_owner(self) -> str | None:
        """If no principal owns the workspace, make one that does, and return its token."""
        with suppress(Taken), self.gate.scope.writing():  # of two servers that start at once, one is first
            if self.gate.principal is None and not self.owners() and not self._principals.named(FIRST_OWNER):
                secret = self.add_principal(FIRST_OWNER)[1]
                self.grant(FIRST_OWNER, "owner")
                return secret
        return None

    def owners(self) -> list[str]:
        """The principals that own the workspace."""
        with self._administering("list grants", None, writes=False) as workspace:
            return [each.principal for each in self._grants.listed([workspace.id]) if each.role == "owner"]

    # Grants

    def grant(self, principal: str, role: str, on: str | None = None) -> Grant:
        gate = self.gate
        with gate.request("grant", on, writes=True):
            entry = self._grantable(on)
            if role not in ROLES:
                raise ProjectError(f"{shown(role)} is not a role", hint=f"Choose one of: {', '.join(ROLES)}.")
            with gate.scope.writing():
                to = self._principal(principal)
                self._grants.give(to.id, entry.id, role, gate.actor)
                gate.record("grant", entry, f"{role} to {to.name}")
                return self._grants.listed([entry.id], to.id)[0]

    def revoke(self, principal: str, on: str | None = None) -> Grant:
        gate = self.gate
        with gate.request("revoke", on, writes=True):
            entry = self._grantable(on)
            with gate.scope.writing():
                of = self._principal(principal)
                held = self._grants.listed([entry.id], of.id)
                if not held:
                    hint = (
                        "A role that is inherited is revoked where it was granted: `strata catalog grants` says where."
                    )
                    raise NotFound(f"{of.name} has no role on the {entry.kind} {entry.coordinate} itself", hint=hint)
                self._grants.take(of.id, entry.id)
                gate.record("revoke", entry, f"{held[0].role} from {of.name}")
                return held[0]

    def grants(self, on: str | None = None, principal: str | None = None) -> list[Grant]:
        """Those that hold on an object, inherited ones too. With none: all that the caller holds or could revoke."""
        gate = self.gate
        with gate.request("list grants", on, writes=False):
            if on is not None:
                entry = gate.find(on, "grant")
                found = self._grants.listed([*entry.above, entry.id])
            else:
                found = [g for g in self._grants.listed() if g.principal == gate.actor or gate.may("grant", g.entry)]
            return [each for each in found if principal is None or name_key(each.principal) == name_key(principal)]

    def audit(
        self,
        on: str | None = None,
        *,
        actor: str | None = None,
        outcome: str | None = None,
        limit: int = 100,
        before: int | None = None,
    ) -> list[Event]:
        """Newest first."""
        with self.gate.request("read audit", on, writes=False):
            if outcome not in (None, *_OUTCOMES) or not is_storable(actor or ""):
                raise ProjectError("that is no actor or outcome", hint=f"An outcome is one of: {', '.join(_OUTCOMES)}.")
            entry = self.gate.require("grant", self.gate.workspace) if on is None else self.gate.find(on, "grant")
            about = None if entry.kind == "workspace" else entry.id
            return self.gate.audit.latest(limit, before, object_id=about, actor=actor, outcome=outcome)

    @contextmanager
    def _administering(self, action: str, subject: str | None, *, writes: bool = True) -> Iterator[Entry]:
        with self.gate.request(action, subject, writes=writes):
            yield self.gate.require("grant", self.gate.workspace)

    def _issue(self, workspace: Entry, principal: Principal, lifetime: timedelta | None) -> tuple[Token, str]:
        token, secret = self._principals.issue(principal, None if lifetime is None else datetime.now(UTC) + lifetime)
        self.gate.record("add token", workspace, f"{token.id} for {principal.name}")
        return token, secret

    def _principal(self, name: str) -> Principal:
        if is_storable(name) and (principal := self._principals.named(name)):
            return principal
        raise NotFound(f"there is no principal {shown(name)}", hint="Add one: strata catalog add-principal NAME")

    def _grantable(self, on: str | None) -> Entry:
        entry = self.gate.require("grant", self.gate.workspace) if on is None else self.gate.find(on, "grant")
        if entry.outside:
            raise ProjectError(f"{entry.coordinate} is not in the Index", hint="Grant on its schema, or migrate it.")
        return entry
