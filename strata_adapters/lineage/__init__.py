"""One graph of tables and columns, over a project, a warehouse's views and a lake's Index; and OpenLineage events."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext

from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.runner import Listener


def announced(
    listener: Listener | None,
    destination: str | os.PathLike[str] | None,
    project: str,
    pipeline: Callable[[], Pipeline],
    silent: Collection[str] = (),
) -> AbstractContextManager[Listener]:
    """The listener, wrapped to send OpenLineage events if any are asked for. Only then is more imported."""
    listener = listener or (lambda name, result: None)
    if not destination and not os.environ.get("OPENLINEAGE_URL"):
        return nullcontext(listener)
    from strata_adapters.lineage.openlineage import announcing

    return announcing(listener, destination, project, pipeline, silent)
