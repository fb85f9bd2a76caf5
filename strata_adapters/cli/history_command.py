"""`strata history`: what runs and checks recorded, and on a lake the table's snapshots."""

from __future__ import annotations

import os
from argparse import Namespace
from dataclasses import replace
from typing import Any

from strata_adapters.cli.locating import is_path, settle_project
from strata_adapters.cli.output import print_report
from strata_adapters.commands.configured import ConfiguredWarehouse, load_warehouse
from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.monitoring.history import History, RunRecord
from strata_adapters.report import catalog_json, catalog_text
from strata_adapters.report.history import history_lines
from strata_adapters.report.text import Line
from strata_adapters.tables import Relation


def run_history_command(arguments: Namespace) -> int:
    if arguments.name and arguments.path is None and arguments.project is None and is_path(arguments.name):
        arguments.name, arguments.path = None, arguments.name
    if arguments.name:
        settle_project(arguments, "name")
    else:
        arguments.project = arguments.project or arguments.path
    configured, name = load_warehouse(arguments.project, arguments.warehouse, arguments.target), arguments.name
    history = _as_seen(configured, configured.history(name, last=arguments.last, now=arguments.now))
    document: dict[str, Any] = {"ok": True, **history.to_json()}
    lines = history_lines(history, name)
    if name and configured.is_lake:
        lines += _snapshots(configured, name, document, known=bool(history.models))
    elif name and not history.models:
        names = [model.name for model in configured.history(last=1).models]
        hint = did_you_mean(name, names) or "`strata history` lists the models that have run on this warehouse."
        raise ProjectError(f"there is no history of a model named '{name}'", hint=hint)
    print_report(arguments, document, lines)
    return 0


def _as_seen(configured: ConfiguredWarehouse, history: History) -> History:
    """The project is not read here, so a principal gets words only if nothing in the workspace is hidden."""
    if "STRATA_TOKEN" not in os.environ or not configured.is_lake:
        return history
    from strata_adapters.catalog.sight import WITHHELD, browsing

    def wordless(run: RunRecord) -> RunRecord:
        return replace(run, error=run.error and WITHHELD, reasons=[each | {"detail": WITHHELD} for each in run.reasons])

    with configured.lake(read_only=True) as lake:
        if lake.door.may("browse", lake.door.workspace):
            return history
        browses = browsing(lake.door, lake)
        models = [model for model in history.models if browses(Relation(model.name))]
    return History(tuple(replace(model, runs=tuple(map(wordless, model.runs))) for model in models), ())


def _snapshots(configured: ConfiguredWarehouse, name: str, document: dict[str, Any], known: bool) -> list[Line]:
    from strata_adapters.catalog.objects.vocabulary import NotFound, coordinate

    with configured.lake(read_only=True) as lake:
        try:
            found = lake.history(coordinate([name]) if known else name)
        except NotFound:
            if known:  # it has failed so far, or its table was dropped
                return []
            raise
    document |= catalog_json.history(found)
    return [*([[]] if known else []), *catalog_text.history(found)]
