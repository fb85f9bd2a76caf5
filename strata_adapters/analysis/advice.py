"""What to write instead of SQL that makes an edge broadcast."""

from __future__ import annotations

from sqlglot import exp

BRANCHES = "Cast the key to one type in every branch."
JOIN = "Join on the key, on a range of days around it, or by `=` on columns of one type. Split an OR into a UNION ALL."
KEY = "Take the key from a column that you group by, or work it out in a model upstream."
OUTER = "Take the key from the side whose rows are all kept. In a FULL JOIN, join on the key and select it with USING."
SUBQUERY = "Write it as a join: SEMI for IN and EXISTS, ANTI for NOT EXISTS, LEFT for a value."
TODAY = "Use current_date only to filter rows, and work out ages when the table is read."
TYPE = "Cast the key to a date, an integer or plain text."
UNSTEADY = "Move the choosing of rows into a model of its own."


def on(clause: exp.Expr) -> str:
    if isinstance(clause, exp.Window):
        frame = clause.args.get("spec")
        if isinstance(clause.this, exp.Lag | exp.Lead):
            return "Join the table to itself on the neighbouring day: ON b.ds = a.ds - 1."
        if frame and frame.text("kind").lower() == "rows":
            return "Count days, not rows: ORDER BY ds RANGE BETWEEN INTERVAL 6 DAY PRECEDING AND CURRENT ROW."
        return "Add the key to its PARTITION BY, or order by the key and give it a RANGE frame."
    if isinstance(clause, exp.Distinct):
        return "Add the key to the DISTINCT ON list."
    return "Group by the key, outside any ROLLUP or CUBE. Put totals over all partitions in a model of their own."


def on_opaque(construct: str) -> str | None:
    if construct in ("LIMIT", "OFFSET"):
        return "For the first rows of each partition: QUALIFY row_number() OVER (PARTITION BY key ORDER BY …) <= n."
    if construct == "PIVOT":
        return "Write a column for each value: sum(x) FILTER (WHERE kind = 'a')."
    return "Filter on a hash of a column, such as hash(id) % 100 = 0." if construct == "a sample" else None
