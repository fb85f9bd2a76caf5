"""Each cloud's own SQL for its change feed, held to its profile and run on DuckDB."""

from contextlib import closing
from datetime import timedelta

import pytest
from feeds import CLOUDS, FedLab

from strata_adapters.planning import by_key
from strata_conformance.behaviours.registry import DAILY, RAW

JOINED = "select r.g, max(r.n) as top, max(d.label) as label from $raw r left join $dim d on d.g = r.g group by r.g"


@pytest.fixture(params=CLOUDS)
def lab(request, tmp_path, monkeypatch):
    for name, value in {"COSTLY_ROWS": 0, "COSTLY_SECONDS": 0, "_LARGE_CHANGE": 9}.items():
        monkeypatch.setattr(by_key, name, value)
    with closing(FedLab(request.param, tmp_path)) as lab:
        lab.table("raw", RAW, (1, "2025-01-01", "a", 1), (2, "2025-01-02", "b", 2), (3, "2025-01-03", None, 3))
        lab.table("dim", "g string, label string", ("a", "first"), ("b", "second"))
        for name in ("raw", "dim"):
            lab.commit(name)
        lab.model("m", JOINED)
        yield lab


def scans(lab):
    """The statements that read a source as it is now."""
    return [sql for sql in lab.sent for name in ("raw", "dim") if f"{lab.quoted(name)} AS " in sql]


def change(lab, after=timedelta(minutes=5)):
    lab.update("raw", {"g": "b", "n": 7}, id=1)
    lab.commit("raw", after)
    lab.insert("raw", (4, None, "c", 4), (4, None, "c", 4))
    lab.commit("raw", after)
    lab.sent.clear()


@pytest.mark.parametrize("after", [timedelta(minutes=5), timedelta(days=2)])
def test_keys_come_from_the_feed_with_no_scan_and_no_copy(lab, after):
    lab.refresh()
    lab.update("dim", {"label": "other"}, g="b")
    lab.commit("dim")
    change(lab, after)
    assert lab.project.plan()[lab.name("m")].keys
    result = lab.refresh()
    assert result.keys and result.keys.count == 3, result.notes
    assert not scans(lab)
    assert not [sql for sql in lab.sent if "mirror_" in sql.lower()]
    assert lab.refresh().action == "skipped"


def test_a_write_in_mid_run_is_left_for_the_next_run(lab):
    lab.refresh()
    change(lab)
    wanted, intercept = lab.rebuilt("m"), lab.intercept

    def with_a_writer(warehouse):
        intercept(warehouse)
        create_table = warehouse.create_table

        def after_a_write(*given):
            warehouse.create_table = create_table
            lab.update("raw", {"n": 99}, id=2)
            lab.commit("raw")
            create_table(*given)

        warehouse.create_table = after_a_write

    lab.intercept = with_a_writer
    assert lab.run()[lab.name("m")].keys
    assert lab.rows("m") == wanted
    lab.intercept = intercept
    assert lab.refresh().keys.count == 1


def test_partitions_are_found_from_the_feed_too(lab):
    lab.model("m", DAILY, "partition_by [ds]")
    lab.refresh()
    lab.update("raw", {"ds": "2025-01-03"}, id=1)
    lab.commit("raw")
    lab.sent.clear()
    assert lab.refresh().partitions == [["2025-01-01"], ["2025-01-03"]]
    assert all("2025-01-03" in sql for sql in scans(lab))


@pytest.mark.parametrize("mishap", [{"lost": {2}}, {"has_feed": False}, {"origin": 1}])
def test_a_feed_that_has_a_gap_or_is_off_or_is_another_tables_is_not_used(lab, mishap):
    lab.refresh()
    change(lab)
    vars(lab).update(mishap)
    assert lab.refresh().action == "built"


def test_without_a_feed_explain_says_how_to_get_one_and_a_mirror_will_do(lab):
    def changes_from():
        return lab.project.explain(lab.name("m")).paths[0].changes_from

    assert changes_from() == "its change feed"
    lab.has_feed = False
    assert "its owner can run: ALTER TABLE" in changes_from()
    lab.refresh(partial="always")
    change(lab)
    assert lab.refresh(partial="always").keys.count == 3
    assert not [sql for sql in lab.sent if sql.startswith("ALTER") and lab.quoted("raw") in sql]
