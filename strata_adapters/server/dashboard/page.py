"""Joins the assets into one page, whose policy lets nothing else run or load."""

from __future__ import annotations

import base64
import hashlib
import json
from functools import cache
from importlib.resources import files
from string import Template

from strata_adapters.execution.results import Json

_SCRIPTS = (
    *("basics", "summary", "layout", "graph", "gestures", "table", "plots", "runs", "details"),
    *("catalog", "objects", "environments", "tabs", "panel", "source", "main"),
)


def page(report: Json | None = None) -> str:
    """With a `report` it stands alone. With none it asks the server that it came from."""
    # With no `<` in it, no text can end the element.
    data = json.dumps(report, separators=(",", ":")).replace("<", "\\u003c")
    parts = {"policy": policy(served=report is None), "style": _asset("page.css"), "script": _script(), "data": data}
    return Template(_asset("page.html")).substitute(parts)


def policy(*, served: bool) -> str:
    rules = (
        "default-src 'none'",
        f"script-src {_hashed(_script())}",
        f"style-src {_hashed(_asset('page.css'))}",
        "img-src data:",
        *(["connect-src 'self'"] if served else []),
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
    )
    return "; ".join(rules)


def _script() -> str:
    return "\n".join(['"use strict";', *(_asset(f"{name}.js") for name in _SCRIPTS)])


@cache
def _asset(name: str) -> str:
    return (files("strata_adapters.server.dashboard") / "assets" / name).read_text(encoding="utf-8")


def _hashed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
