"""Where Strata enters dbt: around the part of a task that runs its nodes. This is dbt's private API."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any

from strata_adapters.dbt.private_api import ENTRY, mismatch, say

SWITCH = "strata_enabled"
#: Is given dbt's task, the ids of the selected nodes, and dbt's own way on. Returns dbt's results.
Driver = Callable[[Any, Collection[str], Callable[[], Any]], Any]
_drivers: list[Driver] = []


def install() -> None:
    """dbt calls this for every project, so until Strata is switched on it must cost and change nothing."""
    if problem := mismatch([ENTRY]):
        if _drivers or _is_mentioned():
            say(f"{problem}, so dbt runs without Strata.")
        return
    from dbt.task.run import RunTask

    original = RunTask.execute_with_hooks
    if getattr(original, "is_stratas", False):
        return

    @wraps(original)
    def entered(task: Any, selected_uids: Collection[str], *more: Any, **named: Any) -> Any:
        driver = _drivers[-1] if _drivers else _run if _is_switched_on(task) else None
        proceed = partial(original, task, selected_uids, *more, **named)
        if driver and (problem := mismatch()):
            say(f"{problem}, so dbt runs without Strata.")
            return proceed()
        return driver(task, selected_uids, proceed) if driver else proceed()

    entered.is_stratas = True  # type: ignore[attr-defined]
    RunTask.execute_with_hooks = entered


@contextmanager
def driven_by(driver: Driver) -> Iterator[None]:
    """For `strata dbt`, which needs no switch."""
    _drivers.append(driver)
    try:
        yield
    finally:
        _drivers.pop()


def _run(task: Any, selected: Collection[str], proceed: Callable[[], Any]) -> Any:
    from strata_adapters.dbt.invocation import Invocation
    from strata_adapters.dbt.session import Options

    return Invocation(task, selected, Options(allow_removal=True)).run(proceed)


def _is_switched_on(task: Any) -> bool:
    try:
        return _switch(task.config) in ("true", "1")
    except Exception as error:
        if _is_mentioned():
            say(f"{SWITCH} cannot be read ({type(error).__name__}), so dbt runs without Strata.")
        return False


def _switch(config: Any) -> str:
    variables = config.vars.to_dict()
    own = variables.get(config.project_name)
    value = {**variables, **(own if isinstance(own, dict) else {}), **config.cli_vars}.get(SWITCH)
    if isinstance(value, str) and "{" in value:
        from dbt.clients.jinja import get_rendered
        from dbt.context.target import generate_target_context

        value = get_rendered(value, generate_target_context(config, config.cli_vars))
    return str(value).strip().lower()


def _is_mentioned() -> bool:
    """Where the way in is missing, there is no task to ask for the switch."""
    with suppress(Exception):
        from dbt.flags import get_flags

        flags = get_flags()
        return SWITCH in flags.VARS or SWITCH.encode() in Path(flags.PROJECT_DIR, "dbt_project.yml").read_bytes()
    return False
