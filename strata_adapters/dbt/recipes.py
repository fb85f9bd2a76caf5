"""What dbt would do for a compiled node, beside its hooks, and how much of that Strata can see through."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from strata_adapters.dbt.manifest import BUILT, parents_of

#: In a definition: a digest of what makes the rows, which is the same on every target. It causes no build.
PORTABLE = "portable"
# Settings that change nothing about a built node, or that are judged elsewhere.
_IDLE = frozenset(
    """enabled alias schema database tags meta group access docs quoting packages event_time static_analysis freshness
    pre-hook post-hook sql_header materialized""".split()  # noqa: SIM905
)
_IDLE_IN_A_TABLE = frozenset(
    """column_types on_schema_change on_configuration_change lookback full_refresh unique_key incremental_strategy
    on_error latest_version_pointer""".split()  # noqa: SIM905
)
# These shape a table, and stay with it when some of its rows are replaced.
_LASTING = frozenset(
    """grants persist_docs contract indexes unlogged cluster_by liquid_clustered_by sort sort_type dist transient
    copy_grants query_tag labels""".split()  # noqa: SIM905
)
_PLACES = frozenset(("target_schema", "target_database"))
_KNOWN_MATERIALIZATIONS = ("table", "view", "incremental", "seed", "snapshot", "test", "unit", "strata_partitions")
_UNSEEN = re.compile(
    r"\b(?:var|env_var|run_query|run_started_at|invocation_id|modules|flags|target|now|random|current_\w+)\b"
)
_CLOCK = re.compile(r"current_(?:timestamp|date)|sysdate|localtime|\b(?:now|getdate|today|random)\s*\(", re.IGNORECASE)


@dataclass(frozen=True)
class Recipe:
    """`shaping` is all else that makes the node what it is. `casts` gives the column types of an enforced contract.

    `handed` says why it can only be built whole, and `volatile` why it cannot be skipped either.
    """

    sql: str | None = None
    shaping: tuple[object, ...] = ()
    casts: tuple[tuple[str, str], ...] = ()
    #: What a seed is loaded from.
    file: tuple[object, ...] = ()
    #: What makes its rows, with no name of a table that depends on the target.
    portable: tuple[object, ...] = ()
    handed: str | None = None
    volatile: str | None = None
    #: Whether building it may write to tables other than its own.
    is_opaque: bool = False

    def opaque(self, why: str) -> Recipe:
        return replace(self, handed=why, volatile=why, is_opaque=True)


class Recipes:
    def __init__(self, config: Any, manifest: Any, adapter: Any) -> None:
        self._config = config
        self._manifest = manifest
        self._adapter = adapter
        self._overrides = cache(self._find_overrides)
        self._materialization = cache(self._find_materialization)

    def of(self, node: Any) -> Recipe:
        kind, materialized, config = str(node.resource_type), node.get_materialization(), node.config
        if getattr(node, "language", "sql") not in ("sql", None):
            code = (node.raw_code,)
            return Recipe(shaping=code, portable=code).opaque("a Python model can read anything")
        is_table = kind == "model" and materialized == "table"
        overrides = self._overrides(materialized, node.package_name)
        idle = _IDLE | _IDLE_IN_A_TABLE if is_table and not overrides else _IDLE - {"meta"} if overrides else _IDLE
        settings = {key: value for key, value in config.to_dict(omit_none=True).items() if key not in idle}
        # An empty list of grantees revokes, and `false` can undo a default.
        settings = {key: value for key, value in settings.items() if _is_set(key, value) or not is_table}
        layout = (config.meta or {}).get("strata_layout") or {}
        unknown = sorted(key for key, value in settings.items() if key not in _LASTING and value != layout.get(key))
        handed = (
            (f"it is materialized as {materialized}" if kind == "model" else f"it is a {kind.replace('_', ' ')}")
            if not is_table
            else f"the project overrides the macro {overrides[0].name}"
            if overrides
            else f"it sets {', '.join(unknown)}"
            if unknown
            else None
        )
        shaping = [settings, [] if is_table else materialized, [macro.macro_sql for macro in overrides]]
        shaping += [_described(node) if _is_set("", settings.get("persist_docs")) or _has_contract(node) else []]
        recipe = Recipe(
            sql=getattr(node, "compiled_code", None),
            shaping=tuple(filter(None, shaping)),
            casts=tuple(self._casts(node)) if is_table and _has_contract(node) else (),
            file=self._seed(node) if kind == "seed" else (),
            handed=handed,
            volatile=self._why_volatile(node, settings, overrides),
        )
        # The settings of a table or a view, such as its grants, often differ by target, and leave its rows alone.
        settled = settings.keys() - _LASTING - _PLACES if materialized not in ("table", "view") else ()
        if kind in BUILT:
            rest = (recipe.casts, recipe.file, {key: settings[key] for key in settled})
            recipe = replace(recipe, portable=(self._portable_text(node), *rest))
        return recipe.opaque(why) if (why := self._why_opaque(node)) else recipe

    def _portable_text(self, node: Any) -> str:
        """The SQL of a model that dbt adds to changes from run to run, so its template stands for it."""
        if node.get_materialization() not in ("table", "view"):
            return str(node.raw_code)
        ids: dict[str, str] = {}
        for name in parents_of(self._manifest, node):
            parent = self._manifest.nodes.get(name) or self._manifest.sources.get(name)
            places = (parent, getattr(parent, "defer_relation", None))
            ids |= {written: name for at in places if (written := getattr(at, "relation_name", None))}
        names = "|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
        sql = str(getattr(node, "compiled_code", None))
        return re.sub(names, lambda found: ids[found[0]], sql) if ids else sql

    def _why_opaque(self, node: Any) -> str | None:
        materialized = node.get_materialization()
        if materialized == "incremental" and node.config.incremental_strategy == "microbatch":
            return "microbatch follows the clock"
        if pointer := getattr(node.config, "latest_version_pointer", None):
            by_default = getattr(self._config.args, "latest_version_pointer_enabled_by_default", False)
            if node.is_latest_version and (by_default if pointer.enabled is None else pointer.enabled):
                return "dbt makes a view of its latest version"
        macro = self._materialization(materialized)
        if materialized not in _KNOWN_MATERIALIZATIONS or not macro or macro.package_name not in self._trusted:
            return f"Strata cannot see through the materialization {materialized}"
        return None

    def _why_volatile(self, node: Any, settings: dict[str, Any], overrides: Collection[Any]) -> str | None:
        if getattr(node, "should_store_failures", False):
            return "it stores its failures"
        if getattr(self._config.args, "show", False):
            return "--show asks for its rows"
        if unseen := next((macro for macro in overrides if _UNSEEN.search(macro.macro_sql)), None):
            return f"the macro {unseen.name} may do something else each time"
        return "its configuration reads the clock" if _CLOCK.search(repr(settings)) else None

    def _seed(self, node: Any) -> tuple[object, ...]:
        """dbt's own checksum leaves out the content of a large seed."""
        with Path(node.root_path or self._config.project_root, node.original_file_path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest(), bool(getattr(self._config.args, "empty", False))

    def _casts(self, node: Any) -> Iterable[tuple[str, str]]:
        translate = self._adapter.Column.translate_type if node.config.contract.alias_types else str
        for column in node.columns.values():
            yield self._adapter.quote(column.name) if column.quote else column.name, translate(column.data_type or "")

    def _find_materialization(self, name: str) -> Any:
        return self._manifest.find_materialization_macro_by_name(self._config.project_name, name, self._adapter.type())

    def _find_overrides(self, materialized: str, package: str) -> list[Any]:
        """The project's macros that take the place of those through which dbt builds, and all that they call."""
        macros = self._manifest.macros
        used = {_stem(each.name) for each in self._called([self._materialization(materialized)])}
        dispatched = {name for entry in self._config.dispatch or () for name in entry.get("search_order", ())}
        packages = {self._config.project_name, package, *dispatched} - self._trusted
        strategies = materialized in ("incremental", "snapshot")
        own = [
            macro
            for macro in macros.values()
            if macro.package_name in packages
            and (
                _stem(macro.name) in used or (strategies and re.match(r"get_incremental_|snapshot_", _stem(macro.name)))
            )
        ]
        called = (each for each in self._called(own) if each.package_name not in self._trusted and each not in own)
        return [*sorted(own, key=lambda macro: macro.unique_id), *sorted(called, key=lambda macro: macro.unique_id)]

    def _called(self, macros: Iterable[Any]) -> list[Any]:
        waiting, found = list(macros), {}
        while waiting:
            if (macro := waiting.pop()) and macro.unique_id not in found:
                found[macro.unique_id] = macro
                waiting += map(self._manifest.macros.get, macro.depends_on.macros)
        return list(found.values())

    @cached_property
    def _trusted(self) -> set[str]:
        from dbt.adapters.factory import get_adapter_package_names

        return {"strata", *get_adapter_package_names(self._adapter.type())}


def _stem(name: str) -> str:
    return name.rpartition("__")[2]


def _has_contract(node: Any) -> bool:
    return bool(getattr(getattr(node.config, "contract", None), "enforced", False))


def _described(node: Any) -> list[object]:
    constraints = [each.to_dict() for each in getattr(node, "constraints", ())]
    return [node.description, [column.to_dict() for column in node.columns.values()], constraints]


def _is_set(key: str, value: object) -> bool:
    """`contract: {enforced: false, alias_types: true}` and `persist_docs: {relation: false}` ask for nothing."""
    if isinstance(value, dict) and key != "grants":
        return any(_is_set(inner, item) for inner, item in value.items() if inner != "alias_types")
    return bool(value) or (value is False and key in _LASTING)
