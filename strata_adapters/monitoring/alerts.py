"""One alert for each change of a model's state. It is queued with the change, and stays queued until delivered."""

from __future__ import annotations

import json
import logging
import os
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection

from strata_adapters.errors import StrataError
from strata_adapters.execution.results import Json, instant_text
from strata_adapters.monitoring.database import open_history
from strata_adapters.monitoring.observations import Observation
from strata_adapters.project.monitoring_settings import Alert

log = logging.getLogger("strata")

#: Stands for a model, where a run failed before it came to any.
WHOLE_RUN = "(run)"
_TROUBLES = ("stale", "late", "failed")
_PAUSES = (0.5, 2.0)
# Slack takes one message a second: https://api.slack.com/docs/rate-limits
_PACE_SECONDS = 1.0
# A receiver that asks for a longer rest is left to a later command.
_LONGEST_PAUSE = 30
_LONGEST_REST = 3600
_GIVE_UP_SECONDS = 24 * 3600
# Longer than all the attempts at one delivery. After a kill, the next command waits this long to send it.
_CLAIM_SECONDS = 120
_LONGEST_DETAIL = 1500


def queue_changes(
    db: Connection, warehouse_id: str, project: str, alert: Alert, seen: Sequence[Observation], at: datetime
) -> None:
    own = (warehouse_id, alert.key)
    told = dict(db.execute("SELECT model, state FROM alerted WHERE site = ? AND alert = ?", own).fetchall())
    for each in seen:
        before = told.get(each.model)
        if each.state == before or not (each.model == WHOLE_RUN or alert.covers(each.model)):
            continue
        if each.state in _TROUBLES and each.state in alert.events:
            db.execute("REPLACE INTO alerted VALUES (?, ?, ?, ?)", (*own, each.model, each.state))
            event = each.state
        elif each.state in _TROUBLES and before is None and alert.events == ("recovered",):
            db.execute("REPLACE INTO alerted VALUES (?, ?, ?, ?)", (*own, each.model, each.state))
            continue
        elif before and each.state in ("fresh", "stale_ok"):
            db.execute("DELETE FROM alerted WHERE site = ? AND alert = ? AND model = ?", (*own, each.model))
            event = "recovered"
        else:
            continue
        if event in alert.events:
            body = json.dumps(_body(project, each, event, before, at))
            db.execute("INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, 0)", (*own, time.time(), body))


def deliver_queued(file: Path, warehouse_id: str, alert: Alert, folder: Path) -> None:
    """In order, and so no further than the first that fails."""
    from strata_adapters.monitoring.delivery import TooFast, is_slack, send

    pause, is_paced = 0.0, False
    while claimed := _claim_next(file, warehouse_id, alert):
        number, body = claimed
        failure: StrataError | None = StrataError("it was interrupted")
        rest = 0.0
        try:
            for next_pause in (*_PAUSES, 0):
                time.sleep(pause)
                try:
                    send(alert, json.loads(body), folder)
                except StrataError as error:
                    failure, rest = error, error.seconds if isinstance(error, TooFast) else 0
                    is_paced |= isinstance(error, TooFast)
                    pause = max(next_pause, rest, _PACE_SECONDS * is_paced)
                    if rest > _LONGEST_PAUSE:
                        break
                else:
                    failure, pause = None, _PACE_SECONDS * (is_paced or is_slack(alert))
                    break
        finally:
            with open_history(file, writes=True) as db:
                if failure:
                    until = time.time() + min(rest, _LONGEST_REST) if rest else 0
                    db.execute("UPDATE outbox SET claimed_until = ? WHERE id = ?", (until, number))
                else:
                    db.execute("DELETE FROM outbox WHERE id = ?", (number,))
        if failure:
            log.warning("warning: %s took no alert, and a later command will try again: %s", alert.name, failure)
            return


def _claim_next(file: Path, warehouse_id: str, alert: Alert) -> tuple[int, str] | None:
    """Of two commands at once, only one sends."""
    now = time.time()
    with open_history(file, writes=True) as db:
        if dropped := db.execute("DELETE FROM outbox WHERE recorded < ?", (now - _GIVE_UP_SECONDS,)).rowcount:
            log.warning("warning: gave up on %d alerts that could not be delivered for a day", dropped)
        first = "SELECT * FROM outbox WHERE site = ? AND alert = ? ORDER BY id LIMIT 1"
        row = db.execute(first, (warehouse_id, alert.key)).fetchone()
        if row is None or row["claimed_until"] > now:
            return None
        db.execute("UPDATE outbox SET claimed_until = ? WHERE id = ?", (now + _CLAIM_SECONDS, row["id"]))
        return row["id"], row["body"]


def _body(project: str, seen: Observation, event: str, before: str | None, at: datetime) -> Json:
    """Slack shows `text` and `blocks`, and ignores `strata`. Plain-text blocks keep names from being markup."""
    news = {"recovered": f"has recovered; it was {before}", "failed": "failed"}.get(event, f"is {event}")
    headline = f"{project}: {'the run' if seen.model == WHOLE_RUN else seen.model} {news}"
    detail = "" if event == "recovered" else seen.detail[:_LONGEST_DETAIL]
    escaped = (
        "\n".join(filter(None, [headline, detail])).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    )
    facts = {"id": os.urandom(16).hex(), "event": event, "project": project, "model": seen.model, "state": seen.state}
    facts |= {"previous": before or "fresh", "detail": detail}
    ages = {"age_seconds": seen.timing.age_seconds, "threshold_seconds": seen.timing.threshold_seconds}
    texts = ({"type": "plain_text", "text": text, "emoji": False} for text in (headline, detail) if text)
    blocks = [{"type": "section", "text": text} for text in texts]
    return {"text": escaped, "blocks": blocks, "strata": {**facts, **ages, "at": instant_text(at)}}
