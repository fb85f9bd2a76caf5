"""Another target of the profile, as the current target's connection sees it. dbt never signs in to that one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from strata_adapters.changes.fingerprints import measure_tables
from strata_adapters.changes.inputs import Input, TableInput
from strata_adapters.commands.diff.staleness import Build
from strata_adapters.dbt.connection import state_schema_of
from strata_adapters.dbt.manifest import Node, read_nodes
from strata_adapters.dbt.outline import relation_of
from strata_adapters.dbt.session import Session, secrets_of
from strata_adapters.errors import ModelError, ProjectError, WarehouseError
from strata_adapters.planning.facts import TableFacts
from strata_adapters.receipts import digest
from strata_adapters.state.sql_state import SqlState
from strata_adapters.tables import Relation

#: The fields of a profile that say which server it is, whatever the adapter.
_SERVER = ("host", "port", "account", "remote")
_BEAR_ON_PARSING = ("--project-dir", "--profiles-dir", "--profile", "--vars", "--log-path", "--target-path")


def parsing_flags(target: str, flags: Sequence[str]) -> list[str]:
    """For another target. Its parse is cached apart, or dbt would parse the whole project anew for each of the two."""
    pairs = (flag.split("=", 1) if "=" in flag else (flag, value) for flag, value in pairwise([*flags, ""]))
    kept = {flag: value for flag, value in pairs if flag in _BEAR_ON_PARSING}
    artifacts = kept.get("--target-path") or os.environ.get("DBT_TARGET_PATH") or "target"
    kept |= {"--target-path": str(Path(artifacts, "strata_against", digest(target))), "--target": target}
    switches = [flag for flag in flags if flag in ("--no-partial-parse", "--no-version-check")]
    return [*(f"{flag}={value}" for flag, value in kept.items()), *switches, "--select=fqn:*"]


@dataclass(frozen=True)
class Target:
    """What dbt parsed for a target."""

    name: str
    credentials: Any = field(repr=False)
    nodes: Sequence[Node]

    @classmethod
    def of(cls, task: Any) -> Target:
        secrets_of(task)  # so that no message shows them
        return cls(str(task.config.target_name), task.config.credentials, read_nodes(task.manifest, ()))

    def require_beside(self, config: Any) -> None:
        """It must be another target than that of `config`, on the same server."""
        name, ours, theirs = config.target_name, config.credentials, self.credentials
        if name == self.name:
            hint = "Name the target that has the change with --target, and the other one with --against."
            raise ProjectError(f"the target {name} would be compared with itself", hint=hint)
        for key in ("type", *_SERVER):
            if getattr(ours, key, None) != getattr(theirs, key, None):
                raise ProjectError(
                    f"the targets {name} and {self.name} differ in their {key}, so one connection cannot read both",
                    hint="Tables are compared inside the warehouse. Use two targets that differ in their schema.",
                )


class Baseline:
    """Its models go by the names that they have in the current target."""

    def __init__(self, target: Target, session: Session) -> None:
        self.name = target.name
        self._session = session
        self._warehouse = warehouse = session.pipeline.warehouse
        self._schema = target.credentials.schema
        self._database = str(target.credentials.database or "")
        try:
            self._catalog = warehouse.reach(target.credentials)
        except WarehouseError as error:
            subject = session.task.config.target_name
            problem = f"the connection of the target {subject} cannot read the target {self.name}: {error.message}"
            raise ProjectError(problem, hint=error.hint) from None
        #: A view names its tables with their database, and so would read others, or none, under another name.
        self.is_renamed = self._catalog is not None and self._catalog.lower() != self._database.lower()
        self.nodes = {session.outline.names.get(node.id, node.name): node for node in target.nodes}
        self._written = {name: relation_of(node, warehouse) for name, node in self.nodes.items()}
        self.relations = {name: self._here(relation) for name, relation in self._written.items()}
        built = [name for name, node in self.nodes.items() if node.kind != "source"]
        found = warehouse.tables([self.relations[name] for name in built])
        self.tables = {name: found[self.relations[name]] for name in built if self.relations[name] in found}
        if not self.tables:
            raise ProjectError(
                f"the target {self.name} has none of the project's tables, or this role cannot see them",
                hint=f"Build them with `dbt build --target {self.name}`, or grant this role the right to read them.",
            )

    def build(self, name: str) -> Build | None:
        """None unless a receipt can be read, and the table is as it says."""
        state, written, table = self._state, self._written[name], self.tables[name]
        # The target's own runs mostly leave its database out of the name.
        for subject in (written, replace(written, catalog=None)):
            if state and (receipt := state.receipt(subject)):
                rows = content = None
                if str(receipt.content).startswith(f"{self._warehouse.hash_version} "):
                    [(rows, content)] = measure_tables(self._warehouse, {self.relations[name]: table.columns}).values()
                facts = TableFacts(receipt, table, rows, content, None)
                return Build(facts, state.ledger(subject, receipt.version), self._input) if facts.intact else None
        return None

    @cached_property
    def _state(self) -> SqlState | None:
        warehouse, fold = self._warehouse, self._warehouse.dialect.fold
        schema = fold(state_schema_of(warehouse, self._schema) or warehouse.dialect.state_schema)
        state = SqlState(warehouse, self._here(Relation(fold("receipts"), schema)))
        try:
            state.open(())
        except WarehouseError:  # a developer needs no rights over production's receipts
            return None
        return state

    def _input(self, name: str) -> Input:
        pipeline = self._session.pipeline
        source = pipeline.graph.sources.get(name)
        if source and source.relation is None:
            return pipeline.inputs.get(name)
        relation = self.relations.get(name) or (source and source.relation and self._here(source.relation))
        if not relation or not (table := self._warehouse.tables([relation]).get(relation)):
            raise ModelError(f"the target {self.name} has no table {name}")
        return TableInput(self._warehouse, relation, table)

    def _here(self, relation: Relation) -> Relation:
        is_its_own = (relation.catalog or self._database).lower() == self._database.lower()
        if is_its_own and (self.is_renamed or not relation.catalog):
            relation = replace(relation, catalog=self._catalog and self._spelt(self._catalog))
        return self._warehouse.identify(relation)

    def _spelt(self, catalog: str) -> str:
        """As in the names of the target's models, where dbt's quoting has been heeded."""
        spellings = (relation.catalog or "" for relation in self._written.values())
        return next((each for each in spellings if each.lower() == catalog.lower()), catalog)
