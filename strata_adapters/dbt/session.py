"""Strata's side of one dbt task: the warehouse on dbt's connection, the graph, and the pipeline."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from strata_adapters.dbt.connection import DbtConnection
from strata_adapters.dbt.hooks import Hooks
from strata_adapters.dbt.linking import Linker
from strata_adapters.dbt.manifest import read_nodes
from strata_adapters.dbt.migration import has_shared_receipts, move_receipts, times_of_runs
from strata_adapters.dbt.outline import Outline
from strata_adapters.dbt.pipeline import DbtPipeline
from strata_adapters.dbt.recipes import Recipe, Recipes
from strata_adapters.monitoring.monitor import Monitor
from strata_adapters.monitoring.succession import DBT_TARGET
from strata_adapters.planning.policy import Instant, Policy, make_policy
from strata_adapters.project.cache import Cache
from strata_adapters.project.compiler import Compiler
from strata_adapters.project.config import load_config
from strata_adapters.project.graph import Model
from strata_adapters.receipts import digest
from strata_adapters.redaction import looks_secret, remember_secret


@dataclass(frozen=True)
class Options:
    """What `strata dbt` takes beside dbt's own flags."""

    allow_removal: bool = False
    strict: bool = False
    partial: str | None = None
    now: Instant = None


@dataclass(frozen=True)
class Session:
    task: Any
    connection: DbtConnection
    outline: Outline
    pipeline: DbtPipeline
    linker: Linker
    recipes: Recipes

    def hooks_of(self, node: Any) -> Hooks:
        return Hooks(node, self.task.config, self.task.manifest, self.connection, self.linker.effect_of)

    def link(self, node: Any, recipe: Recipe, hooks: Hooks, *, sees_through: bool = True) -> Model:
        return self.linker.link(self.outline.names[node.unique_id], recipe, hooks.logging, sees_through=sees_through)

    def note_written(self, tables: Collection[str] | None, but: str | None = None) -> None:
        """By their last names, in lower case; None for any. A view that dbt did not make may read any of them."""
        inventory, graph = self.pipeline.inventory, self.pipeline.graph
        relations = self.outline.relations()
        names = {name for name, at in relations.items() if tables is None or (at and at.name.lower() in tables)}
        names |= {view for name in names & graph.models.keys() for view in self._views_over(name)}
        names |= {view for view, at in relations.items() if at and view in graph.sources and inventory.was_view(at)}
        names |= {view for name in names - graph.models.keys() for view in self._views_over(name)}
        inventory.forget([at for name in names - {but} if (at := relations[name])])
        self.pipeline.forget(names)
        if tables is None:
            self.linker.forget_user_objects()

    def _views_over(self, name: str) -> list[str]:
        """On PostgreSQL, dbt drops them with what it replaces."""
        return [view for view in self.outline.views if name in self.outline.parents[view]]


@contextmanager
def open_session(task: Any, selected: Collection[str], options: Options, *, writes: bool) -> Iterator[Session]:
    """If it does not write, it covers the ancestors of the selected nodes too."""
    config, connection = task.config, DbtConnection(task.config)
    cache, secrets = Cache(Path(config.project_root)), secrets_of(task)
    warehouse, settings = connection.open(writes=writes)
    compiler = Compiler(warehouse.dialect.sqlglot_name, warehouse.dialect, frozenset(), cache)
    outline = Outline(str(config.project_name), read_nodes(task.manifest, selected), compiler, warehouse)
    policy, graph = policy_of(task, options, warehouse.settings.timezone), outline.graph
    names = [name for name in graph.models if outline.nodes[name].id in selected]
    needed = set(names) if writes else graph.ancestors(names)
    names = [name for name in graph.models if name in needed]
    tables = [graph.models[name].relation for name in names if not outline.nodes[name].is_test]
    with warehouse, warehouse.lock(tables) if writes else nullcontext(), connection.watching():
        if has_shared_receipts(warehouse, graph):
            if writes:
                move_receipts(warehouse, graph)
            else:
                warehouse.settings = replace(warehouse.settings, state_schema=None)
        with closing(DbtPipeline(warehouse, outline, policy, cache, names, writes=writes)) as pipeline:
            monitor_of(task).carry_on(times_of_runs(pipeline))
            if writes:  # a role that may not keep receipts is told so once
                pipeline.state.prepare()

            def is_secret(text: str) -> bool:
                return secrets is None or any(secret in text for secret in secrets)

            linker = Linker(outline, compiler, warehouse, pipeline.inventory, policy, settings, is_secret)
            try:
                yield Session(
                    task, connection, outline, pipeline, linker, Recipes(config, task.manifest, connection.adapter)
                )
            finally:
                cache.save()


def policy_of(task: Any, options: Options, timezone: str) -> Policy:
    partial = options.partial or load_config(Path(task.config.project_root)).partial
    full_refresh = bool(getattr(task.args, "full_refresh", False))
    return make_policy(timezone, options.now, None, (), full_refresh, options.allow_removal, options.strict, partial)


def monitor_of(task: Any) -> Monitor:
    config, folder = task.config, Path(task.config.project_root).resolve()
    names = [node.name for node in read_nodes(task.manifest, ()) if node.kind != "source"]
    place = DBT_TARGET + digest([config.target_name, config.credentials.database, config.credentials.schema])
    return Monitor(folder, place, config.target_name, load_config(folder).monitoring, names)


def secrets_of(task: Any) -> list[str] | None:
    """The values that must not be cached. None if the project reads one by name, and so may put it anywhere."""
    config = task.config
    named = (
        {name: os.environ.get(name, "") for name in task.manifest.env_vars} | config.vars.to_dict() | config.cli_vars
    )
    read = [str(value) for name, value in named.items() if looks_secret(name, value)]
    signing = [v for name, v in vars(config.credentials).items() if isinstance(v, str) and looks_secret(name)]
    for value in (*read, *signing):
        remember_secret(value)
    return None if read else [value for name, value in os.environ.items() if looks_secret(name, value) and value]
