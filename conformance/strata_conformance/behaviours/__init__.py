"""Importing a module registers its behaviours."""

from strata_conformance.behaviours import (
    atomicity,
    changes,
    checks,
    costs,
    environments,
    freshness,
    keys,
    kinds,
    merging,
    partitions,
    reaches,
    tables,
)
from strata_conformance.behaviours.registry import BEHAVIOURS

__all__ = [
    "BEHAVIOURS",
    "atomicity",
    "changes",
    "checks",
    "costs",
    "environments",
    "freshness",
    "keys",
    "kinds",
    "merging",
    "partitions",
    "reaches",
    "tables",
]
