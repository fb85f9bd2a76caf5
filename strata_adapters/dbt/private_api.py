"""The parts of dbt that Strata leans on and that dbt does not promise to keep."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Sequence

from strata_adapters.redaction import redact

#: Each with the number of arguments that Strata gives it, or None if it need only exist.
ENTRY = ("dbt.task.run:RunTask.execute_with_hooks", 2)
_USED = (
    ENTRY,
    ("dbt.task.run:RunTask.execute_nodes", 1),
    ("dbt.task.run:RunTask.call_runner", 2),
    ("dbt.task.run:ModelRunner.run", 3),
    ("dbt.task.run:ModelRunner.execute", 3),
    ("dbt.task.test:TestRunner.run", 3),
    ("dbt.task.test:TestRunner.build_unit_test_manifest_from_test", 3),
    ("dbt.context.providers:generate_runtime_model_context", 3),
    ("dbt.adapters.factory:get_adapter", 1),
    ("dbt.adapters.contracts.connection:Connection", None),
    ("dbt.artifacts.schemas.run:RunResult", None),
)
_said: set[tuple[str, str]] = set()


def mismatch(used: Sequence[tuple[str, int | None]] = _USED) -> str | None:
    for name, count in used:
        try:
            found = pkgutil.resolve_name(name)
            if count is not None:
                inspect.signature(found).bind(*range(count))
        except (ImportError, AttributeError, TypeError, ValueError):
            return f"This version of dbt has no {name.partition(':')[2]} that Strata knows"
    return None


def say(message: str) -> None:
    """Once in an invocation. It is a note, which --warn-error does not turn into a failure."""
    from dbt_common.events.base_types import EventLevel
    from dbt_common.events.functions import fire_event
    from dbt_common.events.types import Note
    from dbt_common.invocation import get_invocation_id

    if (key := (get_invocation_id(), message)) not in _said:
        _said.add(key)
        fire_event(Note(msg=redact(f"Strata: {message}")), level=EventLevel.WARN)
