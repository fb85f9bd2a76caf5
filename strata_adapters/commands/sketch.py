"""Works out models' columns from their SQL alone, so that a project can be explained before it is built."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from strata_adapters.changes.bound_model import BoundModel
from strata_adapters.changes.bound_python import UnknownColumns
from strata_adapters.changes.inputs import Input
from strata_adapters.dialect import no_rows
from strata_adapters.execution.pipeline import MODEL_ERRORS, Pipeline
from strata_adapters.tables import Column
from strata_adapters.warehouse import Warehouse


class _Sketched(Input):
    """Stands in for a model's table: the columns that its SQL gives, and no data."""

    version = None

    def __init__(self, warehouse: Warehouse, columns: tuple[Column, ...]) -> None:
        super().__init__(warehouse)
        self._columns = columns

    @property
    def columns(self) -> tuple[Column, ...]:
        return self._columns

    def table(self, segments: Collection[str] | None = None) -> str:
        return f"({no_rows(self._warehouse.dialect, self._columns)})"

    def moved(self) -> bool:
        return False


class _Unknown(Input):
    """Stands in for a Python model that has never run, and for what is made from it."""

    version = None

    def __init__(self, warehouse: Warehouse, cause: UnknownColumns) -> None:
        super().__init__(warehouse)
        self._cause = cause

    @property
    def columns(self) -> tuple[Column, ...]:
        raise self._cause

    def table(self, segments: Collection[str] | None = None) -> str:
        raise self._cause

    def moved(self) -> bool:
        return False


def sketch(pipeline: Pipeline, names: Sequence[str], *, skips_failures: bool = False) -> dict[str, BoundModel]:
    """The bound model of each of these models and of their ancestors. Raises ModelError for one whose SQL fails.

    `skips_failures` leaves out each model whose next columns cannot be told, as a Python model's never can.
    """
    bound_models = {}
    needed = pipeline.graph.ancestors(names)
    for model in (model for model in pipeline.graph.models.values() if model.name in needed):
        try:
            bound_models[model.name] = pipeline.bind(model)
            if not model.handed:
                pipeline.inputs.assume(
                    model.name, _Sketched(pipeline.warehouse, bound_models[model.name].stored_columns)
                )
            if skips_failures and model.code:
                del bound_models[model.name]
        except UnknownColumns as cause:
            pipeline.inputs.assume(model.name, _Unknown(pipeline.warehouse, cause))
            if skips_failures:
                bound_models.pop(model.name, None)
        except MODEL_ERRORS as error:
            if not skips_failures:
                raise pipeline.explain_failure(model, error) from None
            bound_models.pop(model.name, None)
    return bound_models
