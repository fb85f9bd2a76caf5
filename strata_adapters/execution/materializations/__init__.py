"""How a model's result is kept. Each way is one class, in one file."""

from __future__ import annotations

from strata_adapters.execution.materializations.base import ModelKind
from strata_adapters.execution.materializations.keyed_table import KeyedTable
from strata_adapters.execution.materializations.merge import Merge
from strata_adapters.execution.materializations.python import Python
from strata_adapters.execution.materializations.scd2 import Scd2
from strata_adapters.execution.materializations.view import View
from strata_adapters.planning.facts import Traits
from strata_adapters.project.graph import Model

#: The first that claims a model keeps it.
MATERIALIZATIONS: list[type[ModelKind]] = [View, Python, Scd2, Merge, KeyedTable]


def materialization_of(model: Model) -> tuple[type[ModelKind], Traits]:
    return next((kind, traits) for kind in MATERIALIZATIONS if (traits := kind.claim(model)))
