"""What every materialization does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from strata_adapters.execution.job import Job
from strata_adapters.execution.scope import Conditions, Scope
from strata_adapters.planning.facts import Traits
from strata_adapters.planning.policy import Policy
from strata_adapters.project.graph import Model
from strata_adapters.receipts import Receipt
from strata_adapters.state.interface import Publication, State
from strata_adapters.state.scratch import Scratch
from strata_adapters.state.state_tables import StateRows
from strata_adapters.warehouse import Warehouse


class NotExact(Exception):
    """The staged partitions turned out not to fit the table, so it has to be rebuilt whole."""


@dataclass(frozen=True)
class Staging:
    """The stage holds the new rows of `scope`. With no scope, nothing changes and nothing was staged.

    `filters` holds the condition that was pushed into each input.
    """

    scope: Scope | None
    filters: Mapping[str, str] = field(default_factory=dict)
    state_rows: Sequence[StateRows] = ()
    late_rows: int = 0


class ModelKind(ABC):
    #: The state tables that cannot be worked out again, and so go with a copy of the rows.
    lasting_state: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @abstractmethod
    def claim(cls, model: Model) -> Traits | None:
        """What planning needs to know, if the model is kept in this way."""


class Materialization(ModelKind):
    """A way to keep rows. One is made for each refresh."""

    def __init__(
        self, job: Job, warehouse: Warehouse, state: State, policy: Policy, scratch: Scratch, conditions: Conditions
    ) -> None:
        self._job = job
        self._model = job.model
        self._bound = job.bound
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._state = state
        self._policy = policy
        self._scratch = scratch
        self._conditions = conditions

    @abstractmethod
    def stage(self) -> Staging:
        """Put the rows that the plan calls for into the stage."""

    def publish(self, publication: Publication) -> Receipt:
        """Called once the staged rows have passed their checks."""
        return self._state.publish(publication)

    def _fill_stage(self, select: str) -> None:
        self._warehouse.create_table(self._scratch.stage, select, self._bound.partition_keys)
