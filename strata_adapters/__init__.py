"""Strata keeps SQL models fresh. The names here are the public API; see docs/python-api.md."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from strata_adapters.api import Project as Project
    from strata_adapters.api import load_project as load_project
    from strata_adapters.commands.connection import connect as connect
    from strata_adapters.dialect import Dialect as Dialect
    from strata_adapters.errors import ProjectError as ProjectError
    from strata_adapters.errors import StrataError as StrataError
    from strata_adapters.errors import WarehouseError as WarehouseError
    from strata_adapters.execution.results import ModelResult as ModelResult
    from strata_adapters.execution.results import ModelStatus as ModelStatus
    from strata_adapters.execution.results import Report as Report
    from strata_adapters.hookspecs import hookimpl as hookimpl
    from strata_adapters.partitioning import PartitionKey as PartitionKey
    from strata_adapters.project.plugins import get_dialect as get_dialect
    from strata_adapters.warehouse import Warehouse as Warehouse

__version__ = "0.1.0"

# Loaded on first use, so that importing a plugin does not import the planner.
_HOMES = {
    "Dialect": "dialect",
    "ModelResult": "execution.results",
    "ModelStatus": "execution.results",
    "PartitionKey": "partitioning",
    "Project": "api",
    "ProjectError": "errors",
    "Report": "execution.results",
    "StrataError": "errors",
    "Warehouse": "warehouse",
    "WarehouseError": "errors",
    "connect": "commands.connection",
    "get_dialect": "project.plugins",
    "hookimpl": "hookspecs",
    "load_project": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
