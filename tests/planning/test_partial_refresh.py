"""Which partitions a change rebuilds."""

import pytest

from strata_adapters.changes.predicates import MOST_TERMS
from strata_duckdb.session import Session
from strata_duckdb.warehouse import DuckDBWarehouse
from support import actions, codes

PROJECT = """
source events { path: "data/*.parquet" }
model daily { partition_by [ds] sql {
  select cast(ts as date) as ds, name, sum(n)::bigint as n from events left join countries using (code) group by all
} }
model monthly { partition_by [month] sql {
  select date_trunc('month', ds)::date as month, sum(n)::bigint as n from daily group by 1
} }
"""


def events(*rows, note="''"):
    listed = ", ".join(f"({f'''timestamp '{ts}' ''' if ts else 'null::timestamp'}, {n})" for ts, n in rows)
    return f"select ts, n, 'es' as code, {note} as note from (values {listed}) t(ts, n)"


@pytest.fixture
def built(box):
    box.write(PROJECT)
    box.sql("create table countries as select 'es' as code, 'Spain' as name")
    box.parquet("data/a.parquet", events(("2025-01-01 08:00", 1), ("2025-01-02 08:00", 2)))
    box.parquet("data/b.parquet", events(("2025-02-01 08:00", 3), (None, 4)))
    assert box.run().ok
    return box


@pytest.fixture
def statements(monkeypatch):
    seen, execute = [], DuckDBWarehouse.execute
    monkeypatch.setattr(DuckDBWarehouse, "execute", lambda self, sql: seen.append(sql) or execute(self, sql))
    return seen


def refreshed(box, *select, **options):
    """What a run replaced, after checking that the tables equal a rebuild."""
    report = box.run(*select, **options)
    assert box.project.verify(select).ok
    return {model.name: model.action.value if model.partitions is None else model.partitions for model in report.models}


def test_a_late_file_replaces_one_day_and_one_month(built):
    built.parquet("data/late.parquet", events(("2025-01-02 23:59", 10)))
    plan = built.project.plan()
    assert (plan["daily"].partitions, plan["monthly"].action) == ([["2025-01-02"]], "pending")
    assert plan["daily"].reasons[0].detail == "events: 1 file added"
    assert refreshed(built) == {"daily": [["2025-01-02"]], "monthly": [["2025-01-01"]]}
    assert built.rows("monthly") == [("2025-01-01", "13"), ("2025-02-01", "3"), (None, "4")]


def test_a_row_that_moves_changes_both_partitions_and_an_empty_one_goes(built):
    built.parquet("data/a.parquet", events(("2025-01-01 08:00", 1), ("2025-01-03 08:00", 2)))
    assert refreshed(built) == {"daily": [["2025-01-02"], ["2025-01-03"]], "monthly": [["2025-01-01"]]}
    assert [ds for ds, *_ in built.rows("daily")] == ["2025-01-01", "2025-01-03", "2025-02-01", None]


def test_a_removed_file_takes_its_partitions_null_included(built):
    (built.folder / "data/b.parquet").unlink()
    assert refreshed(built) == {"daily": [["2025-02-01"], [None]], "monthly": [["2025-02-01"], [None]]}


def test_a_renamed_file_or_an_unread_column_rebuilds_nothing(built):
    (built.folder / "data/b.parquet").rename(built.folder / "data/c.parquet")
    built.parquet("data/a.parquet", events(("2025-01-01 08:00", 1), ("2025-01-02 08:00", 2), note="'edited'"))
    assert set(refreshed(built).values()) == {"skipped"}


def test_unchanged_files_are_not_opened(built, monkeypatch):
    statements, execute = [], Session.execute
    monkeypatch.setattr(Session, "execute", lambda self, sql: statements.append(sql) or execute(self, sql))
    built.parquet("data/late.parquet", events(("2025-01-02 23:59", 10)))
    assert built.run()["daily"].partitions == [["2025-01-02"]]
    assert [name for name in ("late", "b") if f"{built.folder}/data/{name}." in str(statements)] == ["late"]


def test_a_changed_dimension_hands_down_only_real_changes(built):
    built.sql("update countries set name = 'España'")
    report = built.run()
    assert actions(report) == {"daily": "refreshed", "monthly": "verified"}


def test_a_model_left_out_catches_up(built):
    built.parquet("data/c.parquet", events(("2025-03-01 08:00", 5)))
    built.run("daily")
    built.parquet("data/d.parquet", events(("2025-04-01 08:00", 6)))
    assert refreshed(built) == {"daily": [["2025-04-01"]], "monthly": [["2025-03-01"], ["2025-04-01"]]}


@pytest.mark.parametrize(
    ("meddling", "code"),
    [
        ("drop table daily", "never_built"),
        ("truncate daily", "target_changed"),
        ("create or replace table daily as from daily", "target_changed"),
        ("alter table daily add column extra int", "target_changed"),
    ],
)
def test_a_table_changed_by_someone_else_is_rebuilt_whole(built, meddling, code):
    built.sql(meddling)
    report = built.run()
    assert (report["daily"].action, codes(report["daily"])) == ("built", [code])
    assert built.project.verify().ok


def test_a_new_partition_spec_rebuilds_whole(built):
    built.write(PROJECT.replace("[ds]", "[ds, name]"))
    result = built.run()["daily"]
    assert (result.action, result.reasons[0].detail) == ("built", "partition_by changed")


@pytest.mark.parametrize(
    ("change", "detail"),
    [("add column extra int", "column extra is new"), ("alter n type bigint", "column n was INTEGER, is BIGINT")],
)
def test_a_new_or_retyped_column_under_a_star_rebuilds_whole(box, change, detail):
    box.write("model copy { from raw partition_by [ds] }")
    box.sql("create table raw as select date '2025-01-01' as ds, 1 as n")
    box.run()
    box.sql(f"alter table raw {change}")
    result = box.run()["copy"]
    assert (result.action, codes(result)) == ("built", ["definition_changed"])
    assert detail in result.reasons[0].detail


def test_expiry_rechecks_by_content(built):
    built.write(PROJECT.replace("[ds]", "[ds] freshness 1h"))
    assert actions(built.run(now="2030-01-02")) == {"daily": "verified", "monthly": "verified"}


def test_an_update_of_a_models_table_is_undone_in_its_partition_alone(built):
    built.sql("update daily set n = 99 where ds = '2025-01-02'")
    assert codes(built.project.status()["daily"]) == ["target_changed"]
    assert refreshed(built) == {"daily": [["2025-01-02"]], "monthly": "verified"}


@pytest.mark.parametrize("key", ["k", "'id|' || k", "k, k % 3"])
def test_thousands_of_scattered_partitions_make_no_giant_list(box, statements, key):
    box.write(f"model copy {{ from raw partition_by [{key}] }}")
    box.sql("create table raw as select range as k, 0 as n from range(9000) union all select null, 0")
    box.run()
    box.sql("update raw set n = 1 where k % 3 = 0 or k is null")
    statements.clear()
    assert len(refreshed(box)["copy"]) == 3001
    assert max(sql.count(",") for sql in statements if not sql.startswith("INSERT")) < MOST_TERMS


def test_when_most_partitions_changed_it_rebuilds_whole(box):
    box.write("model copy { from raw partition_by [k] }")
    box.sql("create table raw as select range as k, 0 as n from range(100)")
    box.run()
    box.sql("update raw set n = 1 where k < 60")
    result = box.run()["copy"]
    assert (result.action, result.notes) == ("built", ("rebuilt whole, since most partitions changed (60)",))


def test_a_key_traced_for_only_one_of_two_parts_still_refreshes_in_part(box):
    box.write("model m { partition_by [ds, region] sql { select ds, region, n from facts join places using (id) } }")
    box.sql(
        "create table facts as select date '2025-01-01' + (range // 2)::int as ds, range % 2 as id, 0 n from range(6)"
    )
    box.sql("create table places as from (values (0, 'north'), (1, 'south')) t(id, region)")
    box.run()
    box.sql("update facts set n = 1 where ds = '2025-01-02' and id = 0")
    assert refreshed(box) == {"m": [["2025-01-02", "north"], ["2025-01-02", "south"]]}


def test_a_key_that_fails_on_rows_the_model_filters_out_falls_back_to_whole(box):
    box.write("model m { partition_by [ds] sql { select day::date as ds from raw where day <> 'n/a' } }")
    box.sql("create table raw as from (values ('2025-01-01'), ('n/a')) t(day)")
    assert box.run().ok
    box.sql("insert into raw values ('2025-01-02')")
    assert refreshed(box) == {"m": "built"}


def test_a_primary_key_holds_across_partitions_that_were_not_rebuilt(box):
    box.write("model m { from raw partition_by [day] primary_key [id] }")
    box.sql("create table raw as from (values (1, 1), (2, null)) t(id, day)")
    box.run()
    box.sql("insert into raw values (2, 3)")
    assert "id = 2 (2 rows)" in box.run()["m"].error
    assert len(box.rows("m")) == 2


def test_a_file_that_changes_during_a_build_and_is_restored_is_not_missed(built, monkeypatch):
    late, create = events(("2025-01-02 23:59", 10)), DuckDBWarehouse.create_table

    def rewrite_first(self, *arguments):
        built.parquet("data/late.parquet", events(("2025-01-02 23:59", 77)))
        create(self, *arguments)

    built.parquet("data/late.parquet", late)
    with monkeypatch.context() as patch:
        patch.setattr(DuckDBWarehouse, "create_table", rewrite_first)
        assert "changed while it was being read" in built.run("daily")["daily"].notes[0]
    built.parquet("data/late.parquet", late)
    assert built.project.status()["daily"].state == "stale"
    assert refreshed(built)["daily"] == [["2025-01-02"]]


def test_a_table_that_changes_between_its_fingerprint_and_the_build_is_not_missed(box, monkeypatch):
    box.write("model copy { from raw partition_by [k] }")
    box.sql("create table raw as select range as k, 0 as n from range(3)")
    staging = DuckDBWarehouse.staging
    with monkeypatch.context() as patch:
        patch.setattr(
            DuckDBWarehouse,
            "staging",
            lambda self, t: self.execute("update raw set n = 1 where k = 1") and staging(self, t),
        )
        box.run()
    box.sql("update raw set n = 0")
    assert refreshed(box) == {"copy": [[1]]}


class TestBackfill:
    def test_it_settles_only_the_partitions_named(self, built):
        built.parquet("data/late.parquet", events(("2025-01-01 09:00", 10), ("2025-02-01 09:00", 10)))
        report = built.run(partitions="ds=2025-01-01")
        assert (report["daily"].partitions, report["monthly"].action) == ([["2025-01-01"]], "skipped")
        assert built.project.status()["daily"].state == "stale"
        assert refreshed(built) == {"daily": [["2025-02-01"]], "monthly": [["2025-01-01"], ["2025-02-01"]]}

    def test_a_range_repairs_rows_that_no_input_changed(self, built):
        built.sql("update daily set n = 0 where ds < '2025-02-01'")
        asked = ["ds=2024-12-25..2025-01-31", "ds=NULL"]
        assert refreshed(built, "daily", partitions=asked) == {"daily": [["2025-01-01"], ["2025-01-02"], [None]]}
        assert built.project.status()["daily"].state == "fresh"

    def test_under_new_sql_the_rest_stays_redefined(self, built):
        built.write(PROJECT.replace("sum(n)::bigint as n from events", "sum(n * 2)::bigint as n from events"))
        built.run(partitions="ds=2025-01-02")
        assert [n for *_, n in built.rows("daily")] == ["1", "4", "3", "4"]
        assert "definition_changed" in codes(built.project.status()["daily"])
        built.write(PROJECT)
        assert refreshed(built)["daily"] == "built"

    def test_a_first_build_can_start_with_some_partitions(self, built):
        built.sql("drop table daily")
        built.run(partitions="ds=2025-01-02")
        assert built.rows("daily") == [("2025-01-02", "Spain", "2")]
        assert refreshed(built)["daily"] == "built"

    @pytest.mark.parametrize(
        ("spec", "words"),
        [
            ("dss=1", "Did you mean 'ds'"),
            ("ds", "KEY=VALUE"),
            ("ds=14/03", "type DATE"),
            ("ds=2025-02-01..2025-01-01", "ends before"),
        ],
    )
    def test_a_bad_one_is_a_mistake_in_the_command(self, built, spec, words):
        finished = built.strata("run", "--partition", spec)
        assert finished.code == 2
        assert words in finished.err
