"""A node's hooks and SQL header: what they may do, and running them when dbt's materialization does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_
from typing import Any

from strata_adapters.analysis.effects import Effect
from strata_adapters.dbt.connection import DbtConnection
from strata_adapters.dbt.recipes import Recipe


@dataclass(frozen=True)
class _Hook:
    when: str
    sql: str
    effect: Effect
    #: As dbt's macros take it.
    given: dict[str, Any]


class Hooks:
    def __init__(
        self, node: Any, config: Any, manifest: Any, connection: DbtConnection, effect_of: Callable[[str], Effect]
    ) -> None:
        self._node = node
        self._config = config
        self._manifest = manifest
        self._connection = connection
        self._effect_of = effect_of
        self._own = str(getattr(node, "alias", "")).lower()
        self._asks = False
        self._ran: set[bool] = set()

    def applied_to(self, recipe: Recipe) -> Recipe:
        """A hook that only writes other tables is no part of what the node is. `logging` has its text."""
        effect, own = self.effect, self._own
        if effect.is_opaque or any(hook.when == "header" and hook.effect.writes for hook in self._hooks):
            return recipe.opaque("it has a hook or a header that Strata cannot see through")
        texts = [[hook.when, hook.sql, hook.given.get("transaction")] for hook in self._hooks if not self._logs(hook)]
        unsteady = any(h.effect.is_unsteady or h.effect.reads for h in self._hooks if own in h.effect.writes)
        volatile = "a hook changes its rows by what Strata does not follow" if unsteady else None
        volatile = "a hook or its header changes the session" if effect.sets_session else volatile
        shaping = (*recipe.shaping, *texts)
        return replace(
            recipe, shaping=shaping, handed=recipe.handed or self.why_whole, volatile=recipe.volatile or volatile
        )

    @cached_property
    def effect(self) -> Effect:
        return reduce(or_, (hook.effect for hook in self._hooks), Effect())

    @property
    def logging(self) -> list[str]:
        return [hook.sql for hook in self._hooks if self._logs(hook)]

    @property
    def why_whole(self) -> str | None:
        """Why the hooks cannot be run around a table that stays."""
        if self._own in self.effect.writes:
            return "a hook may change its rows"
        if self.effect.sets_session:
            return "a hook or its header changes the session"
        if any(self._own in hook.effect.attaches and hook.effect.is_repeatable for hook in self._hooks):
            return "one hook both alters its table and does other work"
        return "a hook queries the warehouse while it is rendered" if self._asks else None

    @property
    def written_first(self) -> set[str]:
        return {name for hook in self._hooks if hook.when == "pre" for name in hook.effect.writes} - {self._own}

    @property
    def end_outside(self) -> bool:
        """Whether one can fail after the table has been committed."""
        return any(hook.when == "post" and not hook.given["transaction"] for hook in self._hooks)

    def run_pre(self, *, inside: bool) -> None:
        """Each runs once, however the node is built in the end."""
        if inside not in self._ran:
            self._run("pre", inside)

    def note_committed(self, *, inside: bool) -> None:
        self._ran.add(inside)

    def run_post(self, *, inside: bool) -> None:
        self._run("post", inside)

    def finish_table(self) -> None:
        """As dbt's materializations end."""
        config = self._node.config
        if getattr(config, "grants", None):
            self._context["apply_grants"](self._relation, config.grants, should_revoke=True)
        if any((getattr(config, "persist_docs", None) or {}).values()):
            self._context["persist_docs"](self._relation, self._context["model"])

    def by_dbt(self, build: Callable[[], Any]) -> Any:
        """Without the hooks that have run."""
        if not self._ran:
            return build()
        config, hooks = self._node.config, self._node.config.pre_hook
        config.pre_hook = [hook for hook in hooks if hook.transaction not in self._ran]
        try:
            return build()
        finally:
            config.pre_hook = hooks

    def _run(self, when: str, inside: bool) -> None:
        """An index or a constraint that a hook gave the table is still there."""
        due = [hook.given for hook in self._hooks if hook.when == when and not self._stands(hook)]
        if any(each["transaction"] == inside for each in due):
            self._context["run_hooks"](due, inside_transaction=inside)

    def _stands(self, hook: _Hook) -> bool:
        return hook.effect.attaches == {self._own} and not hook.effect.is_repeatable

    def _logs(self, hook: _Hook) -> bool:
        effect = hook.effect
        return bool(effect.writes) and self._own not in effect.writes | effect.attaches and not effect.sets_session

    @cached_property
    def _hooks(self) -> Sequence[_Hook]:
        config = self._node.config
        given = [(when, hook) for when in ("pre", "post") for hook in getattr(config, f"{when}_hook", ())]
        hooks = [self._rendered(when, {"sql": hook.sql, "transaction": hook.transaction}) for when, hook in given]
        if header := config.get("sql_header"):
            hooks.append(self._rendered("header", {"sql": header}))
        return hooks

    def _rendered(self, when: str, given: dict[str, Any]) -> _Hook:
        with self._connection.traffic(forbids_writes=True) as traffic:
            try:
                sql = self._context["render"](given["sql"]).strip() if "{" in given["sql"] else given["sql"]
            except Exception:  # dbt will say what is wrong, if anything is by the time it gets there
                return _Hook(when, "", Effect(is_opaque=True), given)
            finally:
                if traffic.has_read:
                    self._asks = True
                    self._connection.end_transaction(commit=True)
        return _Hook(when, sql, self._effect_of(sql), given)

    @cached_property
    def _relation(self) -> Any:
        return self._context["this"].incorporate(type="view" if self._node.config.materialized == "view" else "table")

    @cached_property
    def _context(self) -> dict[str, Any]:
        from dbt.context.providers import generate_runtime_model_context

        return dict(generate_runtime_model_context(self._node, self._config, self._manifest))
