"""Prometheus metrics, from the last that was seen of each model."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from sqlite3 import Connection

from prometheus_client import CollectorRegistry, Gauge

from strata_adapters.monitoring.observations import STATES

_GAUGES = {
    "age_seconds": "How old the model is.",
    "threshold_seconds": "How old the model may be.",
    "checked_timestamp_seconds": "When a run or a check last looked at the model.",
    "refreshed_timestamp_seconds": "When the model was last built or refreshed.",
    "duration_seconds": "How long the last build or refresh took.",
    "partitions_rebuilt": "How many partitions the last build or refresh wrote or removed.",
    "keys_replaced": "How many keys the last refresh replaced, if it went by key.",
    "rows": "The table's rows after the last build or refresh.",
}
_VALUES = """
SELECT model, state, age + max(0, CAST(:now - latest.at AS INTEGER)) AS age_seconds, threshold AS threshold_seconds,
  latest.at AS checked_timestamp_seconds, built.at AS refreshed_timestamp_seconds, seconds AS duration_seconds,
  partitions AS partitions_rebuilt, json_extract(keys, '$.count') AS keys_replaced, "rows"
FROM latest LEFT JOIN (
  SELECT * FROM runs WHERE id IN (
    SELECT max(id) FROM runs WHERE site = :site AND action IN ('built', 'refreshed') GROUP BY model
  )
) AS built USING (model) WHERE latest.site = :site ORDER BY model
"""


def gather(db: Connection, warehouse_id: str, project: str, names: Collection[str], now: datetime) -> CollectorRegistry:
    registry, labels = CollectorRegistry(), ["project", "model"]
    meaning = "1 for the state that the model is in, and 0 for the others."
    states = Gauge("strata_model_state", meaning, [*labels, "state"], registry=registry)
    gauges = {name: Gauge(f"strata_model_{name}", text, labels, registry=registry) for name, text in _GAUGES.items()}
    project = project.encode(errors="replace").decode()  # a folder's name need not be UTF-8
    for row in db.execute(_VALUES, {"site": warehouse_id, "now": now.timestamp()}):
        if row["model"] in names:
            for state in STATES:
                states.labels(project, row["model"], state).set(state == row["state"])
            for name, gauge in gauges.items():
                if row[name] is not None:
                    gauge.labels(project, row["model"]).set(round(row[name], 3))
    return registry
