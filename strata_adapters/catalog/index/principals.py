"""Principals and their tokens. A token is 256 random bits, so its SHA-256 is all that needs storing."""

from __future__ import annotations

import hashlib
import re
import secrets
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError

from strata_adapters.catalog.index.schema import principals, tokens
from strata_adapters.catalog.index.scope import Scope
from strata_adapters.catalog.objects.names import name_key
from strata_adapters.catalog.objects.vocabulary import Taken

_TOKEN = re.compile(r"strata_([0-9a-f]{32})_[\w-]{43}", re.ASCII)


@dataclass(frozen=True)
class Principal:
    id: str
    name: str
    creator: str
    created_at: datetime


@dataclass(frozen=True)
class Token:
    """What is known of a token, which is not the token."""

    id: str
    principal: Principal
    created_at: datetime
    expires_at: datetime | None
    revoked_at: datetime | None

    @property
    def state(self) -> str:
        expired = self.expires_at is not None and self.expires_at <= datetime.now(UTC)
        return "revoked" if self.revoked_at else "expired" if expired else "valid"


def workspace_of(secret: str) -> str | None:
    """A token names its workspace, since no statement can look in more than one."""
    match = _TOKEN.fullmatch(secret)
    return str(uuid.UUID(match[1])) if match else None


_PRINCIPAL = (principals.c.id, principals.c.name, principals.c.creator, principals.c.created_at)
_TOKENS = sa.select(tokens.c.id, tokens.c.created_at, tokens.c.expires_at, tokens.c.revoked_at, *_PRINCIPAL)


class Principals:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def all(self) -> list[Principal]:
        found = (Principal(*row) for row in self._scope.rows(principals, sa.select(*_PRINCIPAL)))
        return sorted(found, key=lambda principal: name_key(principal.name))

    def named(self, name: str) -> Principal | None:
        rows = self._scope.rows(principals, sa.select(*_PRINCIPAL).where(principals.c.name_key == name_key(name)))
        return Principal(*rows[0]) if rows else None

    def add(self, name: str, creator: str) -> Principal:
        principal = Principal(str(uuid.uuid4()), name, creator, datetime.now(UTC))
        try:
            self._scope.insert(principals, vars(principal) | {"name_key": name_key(name)})
        except IntegrityError:
            raise Taken(f"the principal {name} already exists", hint="Case does not set names apart.") from None
        return principal

    def remove(self, principal: Principal) -> None:
        self._scope.delete(principals, principals.c.id == principal.id)

    def issue(self, principal: Principal, expires_at: datetime | None) -> tuple[Token, str]:
        secret = f"strata_{uuid.UUID(self._scope.workspace).hex}_{secrets.token_urlsafe(32)}"
        token = Token(secrets.token_hex(6), principal, datetime.now(UTC), expires_at, None)
        row = {"id": token.id, "principal_id": principal.id, "created_at": token.created_at, "expires_at": expires_at}
        self._scope.insert(tokens, row | {"hash": _hash(secret)})
        return token, secret

    def revoke(self, token: Token) -> None:
        still_valid = (tokens.c.id == token.id) & tokens.c.revoked_at.is_(None)
        self._scope.update(tokens, still_valid, {"revoked_at": datetime.now(UTC)})

    def tokens(self, principal: Principal | None = None) -> list[Token]:
        return self._tokens(tokens.c.principal_id == principal.id if principal else sa.true())

    def token_of(self, secret: str) -> Token | None:
        return next(iter(self._tokens(tokens.c.hash == _hash(secret))), None) if workspace_of(secret) else None

    def _tokens(self, where: sa.ColumnElement[bool]) -> list[Token]:
        rows = self._scope.rows(tokens, _TOKENS.join(principals).where(where).order_by(tokens.c.created_at))
        return [Token(row[0], Principal(*row[4:]), *row[1:4]) for row in rows]


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
