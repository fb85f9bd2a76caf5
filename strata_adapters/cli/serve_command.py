"""`strata serve`."""

from __future__ import annotations

import json
import shlex
import sys
from argparse import Namespace
from contextlib import suppress
from importlib.util import find_spec

from strata_adapters.cli.arguments import parse_variables
from strata_adapters.cli.locating import dbt_flags
from strata_adapters.errors import ProjectError

_NEEDED = ("fastapi", "uvicorn", "pyarrow", "sqlalchemy", "alembic", "filelock")


def run_serve_command(arguments: Namespace) -> int:
    if missing := [name for name in _NEEDED if not find_spec(name)]:
        hint = "Install the extra `serve` of strata-adapters from its checkout: pip install '.[serve]'"
        raise ProjectError(f"strata serve needs {', '.join(missing)}", hint=hint)
    from strata_adapters.server.app import create_app
    from strata_adapters.server.limits import Limits
    from strata_adapters.server.listening import is_loopback, listen, run, url_of
    from strata_adapters.server.project import Choice
    from strata_adapters.server.service import open_service

    limits = Limits(**{name: value for name in Limits.__dataclass_fields__ if (value := getattr(arguments, name))})
    variables, flags = parse_variables(arguments.var), dbt_flags(arguments, arguments.path)
    choice = Choice(arguments.path, arguments.warehouse, arguments.target, variables, flags)
    # The port comes first: a start that fails must not use up the first token.
    with (
        listen(arguments.host, arguments.port) as listener,
        open_service(choice, limits, arguments.check_every) as service,
    ):
        app, url = create_app(service), url_of(listener)
        if not is_loopback(listener):
            warning = f"warning: {url} has no TLS, so tokens and data cross the network in the clear."
            print(warning, "Put a proxy that adds TLS in front of it.", file=sys.stderr)
        token = service.backend.own_access.first_owner()
        if arguments.json:
            print(json.dumps({"ok": True, "url": url, "token": token}), flush=True)
        else:
            print(f"Serving on {url}\n{_way_in(token, service.backend.own_access.owners())}", flush=True)
        with suppress(KeyboardInterrupt):
            run(app, listener)
    return 0


def _way_in(token: str | None, owners: list[str]) -> str:
    if token:
        return f"The owner's token is shown only this once:\n{token}"
    if owners:
        return f"For a new token of an owner, run: strata catalog add-token {shlex.quote(owners[0])}"
    return "No principal owns the workspace. To name one, run: strata catalog grant NAME owner"
