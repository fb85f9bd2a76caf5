"""SQL shapes for refresh by key, each with the inputs from which a change must find its way to the keys.

Every shape reads `{x}`, and perhaps `{y}`, and gives their columns (a, b, v, s), so shapes nest. Each has one right
result, and runs on DuckDB and on PostgreSQL.
"""

from typing import NamedTuple

ALL = "a, b, v, s"
SUMS = "cast(sum({0}v) as int) as v, max({0}s) as s"


class KeyShape(NamedTuple):
    sql: str
    routed: str


def joined(columns, join):
    return f"select {columns} from {{x}} l {join}"


def tested(condition):
    return f"select {ALL} from {{x}} l where {condition}"


PAIR = "l.a, r.b, l.v + coalesce(r.v, 7) as v, r.s"
MATCH = "select 1 from {y} r where r.a = l.b"

KEY_SHAPES = {
    "filter": KeyShape(f"select {ALL} from {{x}} t where v <> 2 or s is null", "x"),
    "swap": KeyShape("select b as a, a + 1 as b, v, upper(s) as s from {x} t", "x"),
    "distinct": KeyShape("select distinct a, b, 1 as v, s from {x} t", "x"),
    "group": KeyShape(f"select a, max(b) as b, {SUMS.format('')} from {{x}} t group by a", "x"),
    "group by two": KeyShape(f"select a, b, {SUMS.format('')} from {{x}} t group by a, b having count(*) < 4", "x"),
    "group by the second": KeyShape(f"select min(a) as a, b, {SUMS.format('')} from {{x}} t group by b", "x"),
    "rollup": KeyShape(f"select a, b, {SUMS.format('')} from {{x}} t group by a, rollup (b)", "x"),
    "sums": KeyShape("select a, cast(count(*) as int) as b, cast(sum(v) as int) as v, s from {x} t group by a, s", "x"),
    "sums with no count": KeyShape("select a, b, cast(sum(v) as int) as v, s from {x} t group by a, b, s", "x"),
    "sums over a join": KeyShape(
        joined(
            "r.a, cast(count(l.v) as int) as b, cast(sum(l.v - r.v) as int) as v, l.s",
            "join {y} r on r.b = l.b group by r.a, l.s",
        ),
        "xy",
    ),
    "a mean": KeyShape(
        "select a, cast(round(avg(v) * 60) as int) as b, cast(coalesce(sum(b) filter (where v > 0), -1) as int) v, s"
        " from {x} t group by a, s",
        "x",
    ),
    "a mean over joins": KeyShape(
        joined(
            "r.a, cast(floor(avg(l.v + m.v) * 60) as int) as b, cast(sum(r.v) - count(*) as int) as v, 'k' as s",
            "join {y} r on r.b = l.b join {x} m on m.a = r.a group by r.a",
        ),
        "xy",
    ),
    "a total": KeyShape(
        "select cast(count(a) as int) + 1 as a, cast(floor(avg(b)) as int) as b, cast(sum(v) as int) as v, 'k' as s"
        " from {x} t",
        "x",
    ),
    "window": KeyShape("select a, b, cast(sum(v) over (partition by b order by a) as int) as v, s from {x} t", "x"),
    "latest": KeyShape(
        f"select {ALL} from (select t.*, rank() over (partition by a order by v, b) as n from {{x}} t) q where n = 1",
        "x",
    ),
    "distinct on": KeyShape(f"select * from (select distinct on (b) {ALL} from {{x}} t order by b, a, v, s) q", "x"),
    "inner": KeyShape(joined(PAIR, "join {y} r on r.a = l.b"), "xy"),
    "comma": KeyShape(joined(PAIR, ", {y} r where r.a = l.b and r.v > 0"), "xy"),
    "left": KeyShape(joined(PAIR, "left join {y} r on r.a = l.b and r.v <> 1"), "xy"),
    "left on two": KeyShape(joined(PAIR, "left join {y} r on r.a = l.b and r.s = l.s"), "xy"),
    "left on a default": KeyShape(joined(PAIR, "left join {y} r on r.a = coalesce(l.b, 1)"), "xy"),
    "null-safe": KeyShape(joined(PAIR, "left join {y} r on r.a is not distinct from l.b"), "xy"),
    "right": KeyShape(joined("r.a, l.b, l.v, r.s", "right join {y} r on r.a = l.a"), "xy"),
    "full": KeyShape(joined("coalesce(l.a, r.a) as a, l.b, r.v, l.s", "full join {y} r on r.a = l.a"), "xy"),
    "two hops": KeyShape(
        joined(
            f"l.a, max(m.b) as b, {SUMS.format('r.')}",
            "left join {y} m on m.b = l.a left join {x} r on r.b = m.a group by l.a",
        ),
        "xy",
    ),
    "a default after padding": KeyShape(
        joined("l.a, m.b, r.v, r.s", "left join {x} m on m.a = l.b left join {y} r on r.a = coalesce(m.b, 1)"), "x"
    ),
    "null-safe after padding": KeyShape(
        joined("l.a, m.b, r.v, r.s", "left join {x} m on m.a = l.b left join {y} r on r.a is not distinct from m.b"),
        "x",
    ),
    "grouped by the padded side": KeyShape(
        joined(f"r.a, max(l.b) as b, {SUMS.format('l.')}", "left join {y} r on r.b = l.b group by r.a"), ""
    ),
    **{
        f"groups of a padded side, {name}": KeyShape(
            joined(
                PAIR,
                f"left join (select m.a, max(n.b) as b, {SUMS.format('n.')} from {{y}} n"
                f" left join {{x}} m on m.b = n.b group by m.a) r on r.a {equals} l.b",
            ),
            routed,
        )
        for name, equals, routed in (("by =", "=", "xy"), ("null-safe", "is not distinct from", ""))
    },
    "band": KeyShape(joined(PAIR, "left join {y} r on r.a between l.b + 5 and l.b + 6"), "x"),
    "exists": KeyShape(tested(f"exists ({MATCH} and r.v > l.v)"), "xy"),
    "not exists": KeyShape(tested(f"not exists ({MATCH})"), "xy"),
    "exists or": KeyShape(tested(f"exists ({MATCH} or r.v = 9)"), "x"),
    "in": KeyShape(tested("l.b in (select r.a from {y} r where r.v > 0)"), "xy"),
    "not in": KeyShape(tested("l.b not in (select r.a from {y} r where r.v > 2)"), "x"),
    "in as a value": KeyShape(tested("(l.b in (select r.a from {y} r)) is not null"), "x"),
    "scalar": KeyShape("select a, b, (select max(r.v) from {y} r where r.b = l.a) as v, s from {x} l", "xy"),
    "first of": KeyShape(
        "select a, b, v, (select r.s from {y} r where r.a = l.b order by r.v, r.s limit 1) as s from {x} l", "xy"
    ),
    "share": KeyShape("select a, b, v - (select max(r.v) from {y} r) as v, s from {x} l", "x"),
    "union all": KeyShape(f"select {ALL} from {{x}} l union all select b, a, v, s from {{y}} r", "xy"),
    "union": KeyShape(f"select {ALL} from {{x}} l union select a, 1, v, s from {{y}} r", "xy"),
    "except": KeyShape("select a, 1 as b, 1 as v, s from {x} l except select b, 1, 1, s from {y} r", "xy"),
    "intersect": KeyShape("select a, 1 as b, v, 'k' as s from {x} l intersect select b, 1, v, 'k' from {y} r", "xy"),
    "a CTE read twice": KeyShape(
        f"with c as (select * from {{x}} t) select {PAIR} from c l left join c r on r.a = l.b", "x"
    ),
    "an unused CTE": KeyShape(f"with u as (select max(v) from {{y}} r) select {ALL} from {{x}} t", "xy"),
    "top": KeyShape(f"select * from (select {ALL} from {{x}} t order by v, a, b, s limit 7) q", ""),
    "one window": KeyShape("select a, b, cast(rank() over (order by v) as int) as v, s from {x} t", ""),
}
