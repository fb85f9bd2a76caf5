"""Principals, tokens, grants and the audit log."""

from __future__ import annotations

from datetime import timedelta
from typing import Annotated, Literal

from fastapi import APIRouter, Query

from strata_adapters.catalog.objects.names import name_key
from strata_adapters.execution.results import Json
from strata_adapters.language.freshness import parse_duration
from strata_adapters.report import access as report
from strata_adapters.server import bodies, documents
from strata_adapters.server.paging import Paging, Size
from strata_adapters.server.service import Calling

router = APIRouter(tags=["access"])


@router.get("/whoami", response_model=documents.Identity)
def whoami(caller: Calling) -> Json:
    gate = caller.gate
    return {"principal": gate.actor, "workspace": gate.workspace.name, "has_catalog": caller.own_lake is not None}


@router.get("/principals", response_model=documents.Principals)
def list_principals(caller: Calling, page: Paging) -> Json:
    found = caller.access.principals()
    return page.of("principals", found, lambda each: name_key(each[0].name), lambda each: report.principal_json(*each))


@router.post("/principals", response_model=documents.IssuedToken, status_code=201)
def add_principal(caller: Calling, new: bodies.NewPrincipal) -> Json:
    """With no grant. Its first token is shown only this once."""
    return report.issued_json(*caller.access.add_principal(new.name, _lifetime(new.expires_in)))


@router.delete("/principals/{name:path}", status_code=204)
def drop_principal(caller: Calling, name: str) -> None:
    caller.access.drop_principal(name)


@router.post("/tokens", response_model=documents.IssuedToken, status_code=201)
def add_token(caller: Calling, new: bodies.NewToken) -> Json:
    return report.issued_json(*caller.access.add_token(new.principal, _lifetime(new.expires_in)))


@router.delete("/tokens/{id}", response_model=documents.Token)
def revoke_token(caller: Calling, id: str) -> Json:
    """Anyone may revoke their own."""
    return report.token_json(caller.access.revoke_token(id))


@router.get("/grants", response_model=documents.Grants)
def list_grants(caller: Calling, page: Paging, on: str | None = None, principal: str | None = None) -> Json:
    found = caller.access.grants(on, principal)
    return page.of("grants", found, lambda g: "\0".join([*g.entry.path, "", g.principal]), report.grant_json)


@router.post("/grants", response_model=documents.Grant)
def grant(caller: Calling, new: bodies.NewGrant) -> Json:
    """It replaces the principal's earlier role on the same object."""
    return report.grant_json(caller.access.grant(new.principal, new.role, new.on))


@router.delete("/grants", response_model=documents.Grant)
def revoke(caller: Calling, principal: str, on: str | None = None) -> Json:
    return report.grant_json(caller.access.revoke(principal, on))


@router.get("/audit", response_model=documents.Events)
def list_events(
    caller: Calling,
    on: str | None = None,
    actor: str | None = None,
    outcome: Literal["done", "aborted", "refused"] | None = None,
    limit: Size = 100,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,18}$")] = None,
) -> Json:
    """Newest first."""
    before = int(cursor) if cursor else None
    events = caller.access.audit(on, actor=actor, outcome=outcome, limit=limit + 1, before=before)
    following = str(events[limit - 1].id) if len(events) > limit else None
    return {"events": list(map(report.event_json, events[:limit])), "next": following}


def _lifetime(written: str | None) -> timedelta | None:
    return None if written is None else parse_duration(written)
