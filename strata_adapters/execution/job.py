"""What the steps before staging have worked out for one model."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from strata_adapters.changes.bound_model import BoundModel
from strata_adapters.changes.detection import Detection
from strata_adapters.planning.decision import Plan
from strata_adapters.planning.facts import Facts
from strata_adapters.project.graph import Model


@dataclass(frozen=True)
class Job:
    model: Model
    bound: BoundModel
    facts: Facts
    detection: Detection
    plan: Plan
    #: Is entered for the publish, inside its transaction.
    around: Callable[[], AbstractContextManager[object]] = nullcontext
