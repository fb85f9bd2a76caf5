"""Copies a model's table, with its receipt and its state: to an environment, back to production, or to a new name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from strata_adapters.changes.feeds import is_of_a_feed
from strata_adapters.errors import ModelError, WarehouseError
from strata_adapters.execution.materializations import materialization_of
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.partitioning import everything
from strata_adapters.planning.judgement import changed_aspects
from strata_adapters.provenance import Labels
from strata_adapters.receipts import Ledger
from strata_adapters.state.interface import Publication
from strata_adapters.state.scratch import Scratch
from strata_adapters.state.state_tables import StateRows
from strata_adapters.warehouse import About, Origin, Staged


class Copy:
    """The copy keeps its version, so that what other models recorded of the table holds for it too."""

    def __init__(self, name: str, source: Pipeline, target: Pipeline) -> None:
        self._source, self._target = source, target
        self._from, self._to = source.graph.models[name], target.graph.models[name]
        self._warehouse = target.warehouse
        self._before = target.inventory.of(self._to)
        facts = source.inventory.of(self._from)
        assert facts.receipt is not None
        self._original = facts.receipt
        unknown = Ledger(unsettled=everything(len(self._to.partition_by)))
        self._ledger = source.inventory.ledger(self._from) or unknown
        self._receipt = replace(
            target.placed(self._to, facts.receipt),
            identity=None,
            marker=None,
            seal=None,
            annotated=None,
            state_tables={},
            cursors=self._lasting(facts.receipt.cursors),
            unsettled=bool(self._ledger.unsettled),
            # The copy of a table that someone edited must not pass for intact.
            intent=facts.intact is None,
        )

    def into_environment(self, cursors: Mapping[str, str]) -> None:
        """The copy follows its inputs from these `cursors`."""
        self._receipt = replace(self._receipt, cursors={**self._receipt.cursors, **cursors})
        about = self._target.about(self._to)
        about = replace(about, inputs=(*about.inputs, Origin("", self._from.relation, Labels())))
        if not (self._warehouse.has_clones and self._clone()):
            self.publish(about)

    def publish(self, about: About) -> None:
        """As a whole build does, so that the table keeps its grants and its views."""
        warehouse, model, before = self._warehouse, self._to, self._before
        select = f"SELECT * FROM {warehouse.dialect.relation(self._from.relation)}"
        columns, state_rows = warehouse.describe(select), self._state_rows()
        same_layout = "partition_by" not in changed_aspects(model, self._receipt)
        keys = warehouse.typed_keys(model.partition_by, select, columns) if same_layout else ()
        same_keys = before.intact is not None and "partition_by" not in changed_aspects(model, before.intact)
        self._target.state.prepare(None if before.table else model.relation.schema)
        if before.table:
            warehouse.drop_indexes(model.relation)
        with Scratch.open(warehouse, model.relation) as scratch:
            warehouse.create_table(scratch.stage, select, keys)
            self._refuse_if_moved()
            staged = Staged(scratch.stage, model.relation, columns, keys, before.table, same_keys, None, about)
            publication = Publication(staged, None, state_rows, self._receipt, self._ledger, before.receipt)
            receipt = self._target.state.publish(publication)
        self._target.inventory.record(model, receipt, self._ledger)

    def note_only(self) -> None:
        """For a target that has these very rows. It keeps its version, so its readers stay fresh."""
        model, old, kept = self._to, self._before.receipt, self._target.inventory.ledger(self._to)
        assert old is not None and kept is not None
        same = {name: getattr(old, name) for name in ("version", "identity", "marker", "seal", "built_at")}
        receipt = replace(self._receipt, **same)
        ledger = replace(self._ledger, partitions=kept.partitions, unlisted=kept.unlisted)
        self._warehouse.confirm_lock()
        self._target.state.write(model.relation, receipt, ledger)
        self._target.state.state_tables(model.relation, old).drop_outdated({})
        self._target.inventory.record(model, receipt, ledger)

    def _clone(self) -> bool:
        """The intent makes a clone Strata's own, even if the run is killed before its receipt."""
        warehouse, state, relation = self._warehouse, self._target.state, self._to.relation
        state.prepare()
        tables = state.state_tables(relation, self._before.receipt)
        receipt = replace(self._receipt, state_tables=tables.write(self._state_rows()))
        state.write(relation, replace(receipt, intent=True), self._ledger)
        try:
            warehouse.clone_table(self._from.relation, relation)
        except WarehouseError:
            return False
        try:
            self._refuse_if_moved()
        except ModelError:
            warehouse.drop_table(relation)
            raise
        table = warehouse.tables([relation])[relation]
        receipt = replace(receipt, identity=table.identity, marker=table.marker)
        state.write(relation, receipt)
        self._target.inventory.record(self._to, receipt, self._ledger)
        return True

    def _state_rows(self) -> list[StateRows]:
        tables = self._source.state.state_tables(self._from.relation, self._original)
        return [rows for name in materialization_of(self._to)[0].lasting_state for rows in tables.copied(name)]

    def _refuse_if_moved(self) -> None:
        """An environment takes no lock of production's."""
        now = self._source.state.receipt(self._from.relation, again=True)
        if now is None or (now.version, now.intent) != (self._original.version, self._original.intent):
            raise ModelError(f"{self._from.relation} was refreshed while it was being copied", hint="Run again.")

    def _lasting(self, cursors: Mapping[str, str]) -> dict[str, str]:
        """A mirror stays behind, and so do the snapshots of a model's table on a lake."""
        models, on_lake = self._target.graph.models, self._target.state.is_on_tables
        return {name: at for name, at in cursors.items() if is_of_a_feed(at) or (name in models) != on_lake}
