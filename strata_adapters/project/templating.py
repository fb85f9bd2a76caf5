"""Renders the Jinja in a model's SQL and in the strings of `strata.toml`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from strata_adapters.analysis.query import REF_MARK
from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.language.declarations import Text
from strata_adapters.language.macros import Macros
from strata_adapters.redaction import is_secret, looks_secret, redact, remember_secret, remember_spellings

_TAG = re.compile(r"\{[{%#]")
_SIMPLE_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_NO_DEFAULT: Any = object()


@dataclass(frozen=True)
class JinjaScope:
    """What a template can see. `quote` writes a name, and `literal` a string, in the project's dialect."""

    variables: Mapping[str, object]
    models: Collection[str]
    sources: Collection[str]
    quote: Callable[[str], str]
    literal: Callable[[str], str]
    macros: Macros | None = None


@dataclass(frozen=True)
class Rendered:
    """With `holds_secret`, the SQL may hold something that must not be stored."""

    sql: str
    holds_secret: bool


def render(text: Text, scope: JinjaScope) -> Rendered:
    if not _TAG.search(text.value):
        return Rendered(text.value, holds_secret=False)
    from strata_adapters.language.jinja_sandbox import run_template

    calls = _Calls(scope)
    functions: dict[str, Callable[..., object]] = {
        "ref": calls.ref,
        "source": calls.source,
        "var": calls.var,
        "env_var": calls.env_var,
    }
    sql = run_template(text, functions, {"literal": calls.literal}, scope.macros)
    for secret in calls.secrets:
        remember_spellings(secret, sql, text.value)
    return Rendered(sql, calls.saw_secret)


def render_value(value: Any) -> Any:
    """A setting, in which only `env_var` is known. An error has no position: the caller knows the place."""
    if isinstance(value, list):
        return list(map(render_value, value))
    if isinstance(value, dict):
        return {key: render_value(item) for key, item in value.items()}
    if not isinstance(value, str) or not _TAG.search(value):
        return value
    from strata_adapters.language.jinja_sandbox import run_template

    try:
        return run_template(Text(value, "", value, 0), {"env_var": _env_var}, {})
    except ProjectError as error:
        raise ProjectError(error.message, hint=error.hint) from None


class _Calls:
    """The functions of one rendering."""

    def __init__(self, scope: JinjaScope) -> None:
        self._scope = scope
        self.saw_secret = False
        self.secrets: list[str] = []

    def ref(self, *names: object) -> str:
        if len(names) != 1:
            raise ProjectError("ref takes one name", hint="Write ref('orders').")
        return self._declared(str(names[0]), [*self._scope.models, *self._scope.sources], "model or source")

    def source(self, *names: object) -> str:
        if len(names) not in (1, 2):
            raise ProjectError(
                "source takes one or two names", hint="Write source('events') or source('raw', 'orders')."
            )
        parts = [str(name) for name in names]
        if len(parts) == 1 or _find(parts[1], self._scope.sources):
            return self._declared(parts[-1], self._scope.sources, "source")
        return ".".join(part if _SIMPLE_IDENTIFIER.fullmatch(part) else self._scope.quote(part) for part in parts)

    def var(self, name: object = "", default: object = _NO_DEFAULT) -> object:
        key = str(name)
        value = self._scope.variables.get(key, default)
        if value is _NO_DEFAULT:
            ways = f"Set it under [vars] in strata.toml or with --var, or give a default: var('{key}', ...)."
            raise ProjectError(
                f"the variable '{key}' is not set", hint=did_you_mean(key, self._scope.variables) or ways
            )
        # A plainly named variable may have taken a secret from the environment in strata.toml.
        secrets = [text for text in _texts(value) if looks_secret(key, value) or _is_masked(text)]
        self.saw_secret |= bool(secrets)
        self.secrets += secrets if looks_secret(key, value) else filter(is_secret, secrets)
        for secret in self.secrets:
            remember_secret(secret)
        return value

    def env_var(self, name: object = "", default: object = _NO_DEFAULT) -> object:
        self.saw_secret = True
        value = _env_var(name, default)
        self.secrets += filter(is_secret, _texts(value))
        return value

    def literal(self, value: object) -> str:
        if value is None:
            return "NULL"
        text = str(value).lower() if isinstance(value, bool) else str(value)
        written = self._scope.literal(text)
        if text not in written and _is_masked(text):
            # Escaping changed the secret's spelling.
            remember_secret(written[1:-1])
        return written

    def _declared(self, name: str, known: Collection[str], what: str) -> str:
        declared = _find(name, known)
        if declared is None:
            hint = did_you_mean(name, known) or "Declare it. A table already in the warehouse needs only its name."
            if _find(name, self._scope.models):
                hint = f"It is a model: write ref('{name}')."
            raise ProjectError(f"there is no {what} named '{name}'", hint=hint)
        return REF_MARK + self._scope.quote(declared)


def _find(name: str, known: Collection[str]) -> str | None:
    folded = name.lower()
    return name if name in known else next((each for each in known if each.lower() == folded), None)


def _env_var(name: object = "", default: object = _NO_DEFAULT) -> object:
    key = str(name)
    value = os.environ.get(key, default)
    if value is _NO_DEFAULT:
        hint = f"Set it, or give a default: env_var('{key}', '...')."
        raise ProjectError(f"the environment variable '{key}' is not set", hint=hint)
    for secret in _texts(value) if looks_secret(key, value) else ():
        remember_secret(secret)
    return value


def _texts(value: object) -> list[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [text for part in value for text in _texts(part)]
    return [] if value is None or isinstance(value, bool) else [str(value)]


def _is_masked(text: str) -> bool:
    return redact(text) != text
