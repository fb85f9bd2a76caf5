"""Prometheus metrics, from the last that was seen of each model."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from datetime import datetime
from sqlite3 import Connection

from prometheus_client import CollectorRegistry, Gauge
from prometheus_client.parser import text_string_to_metric_families

from strata_adapters.monitoring.observations import STATES

_PREFIX = "strata_model_"
_GAUGES = {
    "age_seconds": "How old the model was when these metrics were made.",
    "age_start_timestamp_seconds": "When the model's age counts from.",
    "expires_timestamp_seconds": "When the model will be, or was, due by a threshold or a deadline.",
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
  latest.at - age AS age_start_timestamp_seconds, expires_at AS expires_timestamp_seconds,
  latest.at AS checked_timestamp_seconds, built.at AS refreshed_timestamp_seconds, seconds AS duration_seconds,
  partitions AS partitions_rebuilt, json_extract(keys, '$.count') AS keys_replaced, "rows"
FROM latest LEFT JOIN (
  SELECT * FROM runs WHERE id IN (
    SELECT max(id) FROM runs WHERE site = :site AND action IN ('built', 'refreshed') GROUP BY model
  )
) AS built USING (model) WHERE latest.site = :site ORDER BY model
"""


class Metrics:
    def __init__(self, project: str, target: str) -> None:
        self.registry, labels = CollectorRegistry(), ["project", "target", "model"]
        meaning = "1 for the state that the model is in, and 0 for the others."
        self._gauges = {"state": Gauge(f"{_PREFIX}state", meaning, [*labels, "state"], registry=self.registry)}
        self._gauges |= {n: Gauge(_PREFIX + n, text, labels, registry=self.registry) for n, text in _GAUGES.items()}
        self._own = (project.encode(errors="replace").decode(), target)  # a folder's name need not be UTF-8

    def gather(self, db: Connection, warehouse_id: str, names: Collection[str], now: datetime) -> None:
        for row in db.execute(_VALUES, {"site": warehouse_id, "now": now.timestamp()}):
            if row["model"] in names:
                for state in STATES:
                    self._gauges["state"].labels(*self._own, row["model"], state).set(state == row["state"])
                for name in _GAUGES:
                    if row[name] is not None:
                        self._gauges[name].labels(*self._own, row["model"]).set(round(row[name], 3))

    def keep_other_targets(self, earlier: str) -> None:
        """Take over what a file says of the project's other targets."""
        with suppress(ValueError):  # a damaged file is written anew
            for sample in (each for family in text_string_to_metric_families(earlier) for each in family.samples):
                gauge, labels = self._gauges.get(sample.name.removeprefix(_PREFIX)), sample.labels
                if gauge and labels.get("project") == self._own[0] and labels.get("target") not in (None, self._own[1]):
                    gauge.labels(**labels).set(sample.value)
