"""`strata verify` and `strata explain`."""

import pytest

RAW = """create table raw as select date '2025-01-01' + (range % 3)::int as ds, range as id, range / 7 as x,
         'ORD-0000-0000002' as code from range(30)"""


@pytest.fixture
def verify(box):
    box.sql(RAW)

    def after(sql, edit=None):
        box.write(f"model m {{ partition_by [ds] sql {{ {sql} }} }}")
        assert box.run().ok
        if edit:
            box.sql(edit)
        return box.project.verify()["m"]

    return after


@pytest.mark.parametrize(
    "edit",
    [
        "update m set code = 'ORD-0009-0000009' where id = 1",
        "update m set x = x + 1e-12 where id = 1",
        "update m set x = null where id = 1",
        "delete from m where id = 1",
        "insert into m select * from m where id = 1",
    ],
)
def test_any_edit_is_found_and_its_partition_named(box, verify, edit):
    assert verify("select * from raw", edit).partitions == [["2025-01-02"]]
    finished = box.strata("verify")
    assert (finished.code, "2025-01-02" in finished.out) == (1, True)


@pytest.mark.parametrize(
    ("value", "result"), [("total * (1 + 1e-12)", "equal"), ("total * 1.001", "different"), ("'nan'", "different")]
)
def test_float_aggregates_have_a_stated_tolerance(verify, value, result):
    sql = "select ds, s / 2 as total from (select ds, sum(x) as s from raw group by ds)"
    found = verify(sql, f"update m set total = {value} where ds = '2025-01-01'")
    assert (found.result, found.notes[0]) == (result, "total compared within 1e-9, relative plus absolute")


def test_columns_that_depend_on_order_are_named_and_the_rest_still_checked(box, verify):
    sql = "select ds, any_value(id) as picked, list(id order by id) as ids, count(*) as n from raw group by ds"
    found = verify(sql, "update m set picked = picked + 3")
    assert (found.result, list(found.unchecked_columns)) == ("equal", ["picked"])
    box.sql("update m set n = 0")
    assert box.project.verify()["m"].result == "different"


@pytest.mark.parametrize(("order", "unchecked"), [("id", []), ("code", ["place"])])
def test_a_row_number_is_checked_unless_there_are_ties(verify, order, unchecked):
    found = verify(
        f"with c as (from raw) select ds, id, row_number() over (partition by ds order by {order}) place from c"
    )
    assert (found.result, list(found.unchecked_columns)) == ("equal", unchecked)


@pytest.mark.parametrize(("order", "result"), [("id", "different"), ("code", "unchecked")])
def test_ties_that_choose_rows_are_no_difference(verify, order, result):
    sql = f"select ds, id from raw qualify row_number() over (partition by ds order by {order}) = 1"
    assert verify(sql, "update m set id = (id + 3) % 30").result == result


def test_exceptions_to_the_invariant_are_listed_as_unchecked(box):
    box.write(
        "model a { staleness_ok: true sql { select 1 n } } model b { sql { select random() r } } model c { from b }"
    )
    box.run()
    finished = box.strata("verify", "--json")
    assert finished.code == 0
    assert [finished.model(name)["result"] for name in "abc"] == ["unchecked", "unchecked", "equal"]


def test_a_model_that_was_never_built_does_not_verify(box):
    box.write("model a { sql { select 1 n } }")
    assert box.strata("verify").code == 1


def test_explain_works_before_the_first_build(box):
    box.sql(RAW)
    box.write(
        "model a { from raw }"
        "model b { partition_by [ds] sql { select ds, a.x from a join (select id from raw limit 1) using (id) } }"
    )
    explained = box.strata("explain b", "--json").json
    assert {edge["input"]: edge["kind"] for edge in explained["edges"]} == {"a": "aligned", "main.raw": "broadcast"}
    assert "key order" in explained["layout"]["why"]
    assert "LIMIT" in box.strata("explain b").out


def test_a_star_that_repeats_names_verifies(verify):
    assert verify("select * from raw a join raw b on a.ds = b.ds and a.id = b.id").result == "equal"
