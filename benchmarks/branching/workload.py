"""The shop's models over a table of order lines, and two edits of that table."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from benchmarks.shop import example_models

#: Each model's SQL, parents first.
Models = Mapping[str, str]

EDITED = "order_lines"
_ORDER_LINES = """
  select i.order_id, i.line, o.customer_id, o.placed_at, o.state, i.product, i.quantity, i.unit_cents,
         i.quantity * i.unit_cents as cents
  from raw.items as i
  join raw.orders as o on o.order_id = i.order_id
"""
#: The filter that each edit adds. Only the rows can tell that the first changes nothing.
EDITS = {"No row changes": "where i.quantity > 0", "A few rows change": "where i.order_id % 10000 <> 7"}


def production() -> Models:
    below = {name: sql.replace("raw.items", EDITED) for name, sql in example_models().items()}
    return {EDITED: _ORDER_LINES, **below}


def edited(models: Models, edit: str) -> Models:
    return {**models, EDITED: f"{models[EDITED]}  {EDITS[edit]}\n"}


def referring(models: Models, refer: Callable[[str], str]) -> Models:
    """With each model that is read written as `refer` says."""
    read = re.compile(rf"(?:(?<=from )|(?<=join ))(?:{'|'.join(models)})\b")
    return {name: read.sub(lambda found: refer(found[0]), sql) for name, sql in models.items()}
