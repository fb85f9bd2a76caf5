"""`--strict`, `batch_size`, audit columns, and what `explain` says of a broadcast edge."""

import signal
import subprocess
import sys

import pytest

from support import codes

DAYS = "select date '2025-01-01' + i::int as ds, i % 3 as g, i as n from range(30) t(i)"


@pytest.fixture
def raw(box):
    box.sql(f"create table raw as {DAYS}")
    return box


def model(box, sql, clauses=""):
    box.write(f"model m {{\n  partition_by [ds] {clauses}\n  sql {{ {sql} }}\n}}")


def test_strict_fails_rather_than_rebuild_whole_and_names_the_construct(raw):
    model(raw, "select ds, sum(n) over (partition by g) as n from raw")
    assert raw.run(strict=True).ok
    before = raw.rows("m")
    raw.sql("update raw set n = 100 where n = 1")
    for command in ("plan", "run"):
        done = raw.strata(command, "--strict")
        assert done.code == 1 and "OVER (PARTITION BY g)" in done.out
    assert raw.rows("m") == before and raw.run()["m"].action == "built"


def test_strict_refreshes_in_part_however_much_changed(raw):
    model(raw, "select * from raw")
    raw.run(), raw.sql("update raw set n = -n")
    assert len(raw.run(strict=True)["m"].partitions) == 29


def test_explain_gives_the_reach_and_points_at_the_sql_with_a_rewrite(raw):
    model(
        raw, "select ds, sum(n) over (order by ds range between interval 6 day preceding and current row) as n from raw"
    )
    assert "each partition reads 6 days before to the same day" in raw.strata("explain m").out
    model(raw, "select ds,\n    sum(n) over (order by ds rows between 6 preceding and current row) as n from raw")
    (edge,) = raw.strata("explain m", "--json").json["edges"]
    assert (edge["kind"], edge["position"]["line"], edge["position"]["column"]) == ("broadcast", 4, 5)
    assert "RANGE BETWEEN" in edge["suggestion"] and edge["suggestion"] in raw.strata("explain m").out


def test_a_window_that_fails_at_the_rim_of_a_range_is_rebuilt_whole(raw):
    frame = "over (order by ds range between interval 1 day preceding and current row)"
    guarded = f"select ds, n, case when count(*) {frame} = 1 and n > 0 then error('alone') else 1 end as one from raw"
    model(raw, f"select ds, n, sum(one) {frame} as days from ({guarded})")
    raw.run(), raw.sql("update raw set n = 100 where n = 15")
    result = raw.run()["m"]
    assert result.action == "built" and "failed on a range of days" in result.notes[0]


def test_batches_carry_on_after_a_kill(raw):
    model(raw, "select * from raw", "batch_size 4 primary_key [n]")
    dying = (
        "import os, signal, itertools; from strata_adapters.changes.inventory import Inventory\n"
        "from strata_adapters.cli import main\n"
        "record, calls = Inventory.record, itertools.count(1)\n"
        "Inventory.record = lambda *a: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == 3 else record(*a)\n"
        "main(['run'])"
    )
    assert subprocess.run([sys.executable, "-c", dying], cwd=raw.folder).returncode == -signal.SIGKILL
    assert len(raw.rows("m")) == 12 and raw.project.status()["m"].state == "stale"
    result = raw.run()["m"]
    assert (result.partitions[0], len(result.partitions), result.notes) == (["2025-01-13"], 18, ("in 5 batches",))
    assert raw.rows("m") == raw.rows("raw") and raw.run()["m"].action == "skipped"

    # Every key moves to a day of another batch, which is no clash.
    model(raw, "select ds, g, 29 - n as n from raw", "batch_size 4 primary_key [n]")
    assert raw.run()["m"].action == "built" and raw.project.verify().ok


def test_batches_do_not_slip_past_the_guard_against_mass_removal(raw):
    model(raw, "select * from raw", "batch_size 4")
    raw.run(), raw.sql("delete from raw where n > 3")
    assert "would remove 26" in raw.run()["m"].error and len(raw.rows("m")) == 30


@pytest.mark.parametrize(
    ("sql", "audited"),
    [
        ("select *, now() as at from raw", ["at"]),
        ("with f as (select ds, n, current_timestamp as at from raw) select * from f where n > 0", ["at"]),
        ("select ds, count(*) as n, now() as at from raw group by all", ["at"]),
        ("select ds, now() - ds as age from raw union all select ds, null from raw", None),
        ("select ds, now() as at from raw union all select ds, (now()) as t from raw", ["at"]),
        ("select ds, now() as at from raw union all select ds, ds from raw", None),
        ("select ds, now() as at from raw union all by name select ds, ds as at from raw", None),
        ("select ds, coalesce(null, now()) as at from raw", None),
        ("select ds, now()::timestamp as at from raw", None),
        ("select ds, now() as at, at - ds as age from raw", None),
        ("select ds, t::date as day from (select ds, now() as t from raw)", None),
        ("select * from raw where ds < now()", None),
        ("select ds, now() as at from raw where ds < at", None),
        ("select * from (select ds, now() as at from raw) where ds < at", None),
        ("select * from (select ds, now() as at from raw) t(ds, u) where ds < u", None),
        ("select distinct ds, n > second(now()) as late from raw", None),
        ("select ds from (select ds, now() as at from raw) q where q::varchar like '%1%'", None),
        ("select ds, unnest(range(second(now()))) as i from raw", None),
        ("select now()::date as ds, n from raw", None),
    ],
)
def test_the_clock_is_harmless_only_where_it_reaches_nothing_but_an_output(raw, sql, audited):
    model(raw, sql.replace(" at", ' "at"'))
    assert raw.run().ok
    assert codes(raw.run()["m"]) == ([] if audited else ["volatile"])
    verified = raw.project.verify()["m"]
    assert (verified.result, list(verified.unchecked_columns)) == (("equal", audited) if audited else ("unchecked", []))
