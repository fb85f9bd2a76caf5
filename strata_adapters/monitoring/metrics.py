"""Prometheus metrics, in its text format, from the last that was seen of each model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from sqlite3 import Connection

from strata_adapters.monitoring.history import last_builds
from strata_adapters.monitoring.observations import STATES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_GAUGES = {
    "strata_model_state": "1 for the state that the model is in, and 0 for the others.",
    "strata_model_age_seconds": "How old the model is.",
    "strata_model_threshold_seconds": "How old the model may be.",
    "strata_model_checked_timestamp_seconds": "When a run or a check last looked at the model.",
    "strata_model_refreshed_timestamp_seconds": "When the model was last built or refreshed.",
    "strata_model_duration_seconds": "How long the last build or refresh took.",
    "strata_model_partitions_rebuilt": "How many partitions the last build or refresh wrote or removed.",
    "strata_model_rows": "The table's rows after the last build or refresh.",
}


def metrics_text(db: Connection, warehouse_id: str, project: str, names: Collection[str], now: datetime) -> str:
    samples: dict[str, list[str]] = defaultdict(list)
    for latest, built in last_builds(db, warehouse_id):
        if latest["model"] not in names:
            continue
        labels = f'project="{_escaped(project)}",model="{_escaped(latest["model"])}"'
        for state in STATES:
            samples["strata_model_state"].append(f'{{{labels},state="{state}"}} {int(state == latest["state"])}')
        values = {
            "age_seconds": None
            if latest["age"] is None
            else latest["age"] + max(0, int(now.timestamp() - latest["at"])),
            "threshold_seconds": latest["threshold"],
            "checked_timestamp_seconds": latest["at"],
        }
        if built:
            values |= {"refreshed_timestamp_seconds": built["at"], "duration_seconds": built["seconds"]}
            values |= {"partitions_rebuilt": built["partitions"], "rows": built["rows"]}
        for name, value in values.items():
            if value is not None:
                samples[f"strata_model_{name}"].append(f"{{{labels}}} {round(value, 3)}")
    lines = []
    for name, meaning in _GAUGES.items():
        lines += [f"# HELP {name} {meaning}", f"# TYPE {name} gauge", *(name + sample for sample in samples[name])]
    return "\n".join(lines) + "\n"


def _escaped(label: str) -> str:
    return label.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
