"""The verbs of `strata catalog` that manage principals, tokens and grants, and read the audit log."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from strata_adapters.language.freshness import parse_duration
from strata_adapters.report import access as report
from strata_adapters.report.catalog_text import said
from strata_adapters.report.text import Line

if TYPE_CHECKING:
    from strata_adapters.catalog.access.managing import Access

Output = tuple[dict[str, Any], Iterable[Line]]


def add_principal(access: Access, arguments: Namespace) -> Output:
    issued = access.add_principal(arguments.principal, _lifetime(arguments))
    return report.issued_json(*issued), report.issued_lines(*issued)


def drop_principal(access: Access, arguments: Namespace) -> Output:
    name = access.drop_principal(arguments.principal).name
    return {"principal": name}, said(f"Dropped {name}, with its tokens and grants")


def principals(access: Access, arguments: Namespace) -> Output:
    found = access.principals()
    return {"principals": [report.principal_json(*each) for each in found]}, report.principal_lines(found)


def add_token(access: Access, arguments: Namespace) -> Output:
    issued = access.add_token(arguments.principal, _lifetime(arguments))
    return report.issued_json(*issued), report.issued_lines(*issued)


def revoke_token(access: Access, arguments: Namespace) -> Output:
    token = access.revoke_token(arguments.token_id)
    return report.token_json(token), said(f"Revoked the token {token.id} of {token.principal.name}")


def grant(access: Access, arguments: Namespace) -> Output:
    given = access.grant(arguments.principal, arguments.role, arguments.name)
    sentence = f"{given.principal} is now {given.role} of the {given.entry.kind} {given.entry.coordinate}"
    return {"grant": report.grant_json(given)}, said(sentence)


def revoke(access: Access, arguments: Namespace) -> Output:
    taken = access.revoke(arguments.principal, arguments.name)
    sentence = f"Revoked {taken.principal}'s role {taken.role} on the {taken.entry.kind} {taken.entry.coordinate}"
    return {"grant": report.grant_json(taken)}, said(sentence)


def grants(access: Access, arguments: Namespace) -> Output:
    found = access.grants(arguments.name, arguments.principal)
    document = {"grants": list(map(report.grant_json, found)), "enforced_by": access.gate.enforced_by}
    return document, report.grant_lines(found, access.gate.enforced_by)


def audit(access: Access, arguments: Namespace) -> Output:
    wanted = {"actor": arguments.actor, "outcome": arguments.outcome, "before": arguments.before}
    events = access.audit(arguments.name, limit=arguments.last, **wanted)
    return {"events": list(map(report.event_json, events))}, report.event_lines(events)


_ON_PRINCIPALS = (add_principal, drop_principal, principals, add_token, revoke_token)
ACCESS_VERBS: dict[str, Callable[[Access, Namespace], Output]] = {
    verb.__name__.replace("_", "-"): verb for verb in (*_ON_PRINCIPALS, grant, revoke, grants, audit)
}


def _lifetime(arguments: Namespace) -> timedelta | None:
    return None if arguments.expires_in is None else parse_duration(arguments.expires_in)
