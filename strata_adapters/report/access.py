"""Principals, grants and the audit log: as JSON, and for people."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from strata_adapters.execution.results import Json, instant_text
from strata_adapters.report.catalog_text import table_or
from strata_adapters.report.text import Line

if TYPE_CHECKING:
    from strata_adapters.catalog.index.audit import Event
    from strata_adapters.catalog.index.grants import Grant
    from strata_adapters.catalog.index.principals import Principal, Token


def token_json(token: Token) -> Json:
    moments = {name: instant_text(getattr(token, name)) for name in ("created_at", "expires_at", "revoked_at")}
    return {"id": token.id, "principal": token.principal.name, "state": token.state, **moments}


def issued_json(token: Token, secret: str) -> Json:
    return token_json(token) | {"token": secret}


def principal_json(principal: Principal, tokens: Sequence[Token]) -> Json:
    return vars(principal) | {"created_at": instant_text(principal.created_at), "tokens": list(map(token_json, tokens))}


def grant_json(grant: Grant) -> Json:
    on = {"id": grant.entry.id, "kind": grant.entry.kind, "coordinate": grant.entry.coordinate}
    given = {"granted_by": grant.granted_by, "granted_at": instant_text(grant.granted_at)}
    return {"principal": grant.principal, "role": grant.role, "on": on, **given}


def event_json(event: Event) -> Json:
    return vars(event) | {"at": instant_text(event.at)}


def issued_lines(token: Token, secret: str) -> Iterator[Line]:
    yield [(f"The token {token.id} of {token.principal.name} is shown only this once:", "")]
    yield [(secret, "bold")]


def principal_lines(principals: Sequence[tuple[Principal, Sequence[Token]]]) -> Iterator[Line]:
    rows: list[Sequence[object]] = []
    for principal, tokens in principals:
        rows += [
            (principal.name, t.id, t.state, instant_text(t.created_at), instant_text(t.expires_at)) for t in tokens
        ]
    return table_or(("principal", "token", "state", "created", "expires"), rows, "There is no principal.")


def grant_lines(grants: Sequence[Grant], enforced_by: str) -> Iterator[Line]:
    rows = [(each.principal, each.role, each.entry.kind, each.entry.coordinate, each.granted_by) for each in grants]
    yield from table_or(("principal", "role", "on", "coordinate", "granted by"), rows, "There is no grant.")
    yield [(f"Enforced by {enforced_by}; informational for anyone who holds the warehouse's own credentials.", "dim")]


def event_lines(events: Sequence[Event]) -> Iterator[Line]:
    rows = [(e.id, instant_text(e.at), e.actor, e.action, e.outcome, e.subject, e.detail) for e in events]
    return table_or(("id", "at", "actor", "action", "outcome", "subject", "detail"), rows, "Nothing is on record.")
