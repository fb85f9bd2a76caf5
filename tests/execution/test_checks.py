"""`check` clauses, beyond what the conformance suite holds every warehouse to."""

import pytest

from support import actions, codes

ORDERS = (
    "(1, 10, date '2025-01-01', 5, 'DE'), (2, 11, date '2025-01-02', 7, 'FR'), (3, null, date '2025-01-02', null, null)"
)


@pytest.fixture
def shop(box):
    box.sql(f"create table raw as from (values {ORDERS}) t(id, customer_id, ds, amount, country)")
    box.sql("create table people as from (values (10), (11)) t(id)")

    def declare(checks, more="model customers { from people }"):
        box.write(f"model orders {{ from raw partition_by [ds]\n{checks} }}\n{more}")
        return box

    return declare


@pytest.mark.parametrize(
    ("check", "bad_row", "shown"),
    [
        ("unique [id]", "1, 10, '2025-02-01', 1, 'DE'", "id = 1, times_seen = 2"),
        ("unique [ds, id] error", "2, 10, '2025-01-02', 1, 'DE'", "times_seen = 2"),
        ('"amount >= 0"', "4, 10, '2025-02-01', -1, 'DE'", "amount = -1"),
        ("country in [\"DE\", 'FR', US]", "4, 10, '2025-02-01', 1, 'de'", "country = de"),
        ('"amount" in [5, 7, -1]', "4, 10, '2025-02-01', 6, 'DE'", "amount = 6"),
        ("references customers.id", "4, 12, '2025-02-01', 1, 'DE'", "customer_id = 12"),
        ("customer_id references main.people.id", "4, 12, '2025-02-01', 1, 'DE'", "customer_id = 12"),
        ("not_null id", "null, 10, '2025-02-01', 1, 'DE'", "id = NULL"),
        ("sql { select sum(amount) as s from {{ this }} having s > 20 }", "4, 10, '2025-02-01', 9, 'DE'", "s = 21"),
        (
            '"select * from orders anti join customers c on c.id = customer_id where amount"',
            "4, 1, null, 1, ''",
            "id = 4",
        ),
    ],
)
def test_a_failed_check_shows_the_row_and_publishes_nothing_until_it_is_mended(shop, check, bad_row, shown):
    box = shop(f"check {check}")
    assert box.run().ok
    before = box.rows("orders")
    box.sql(f"insert into raw values ({bad_row})")
    done = box.strata("run")
    assert done.code == 1 and "project.strata:2:7" in done.out and "found 1 bad row" in done.out and shown in done.out
    assert box.rows("orders") == before
    box.sql("delete from raw where rowid = 3")
    assert box.run().ok


def test_a_warning_is_shown_with_its_rows_and_fails_nothing(shop):
    done = shop('check "amount < 6" warn -- just so we know\n').strata("run", "--json")
    (check,) = done.model("orders")["checks"]
    assert done.code == 0 and (check["check"], check["severity"], check["rows"]) == ('"amount < 6"', "warn", 1)
    assert check["sample"] == [{"id": "2", "customer_id": "11", "ds": "2025-01-02", "amount": "7", "country": "FR"}]


def test_a_new_check_is_run_on_all_the_rows_without_a_rebuild(shop):
    shop("").run()
    box = shop('check "amount < 7"')
    assert codes(box.project.status()["orders"]) == ["definition_changed"]
    assert box.run()["orders"].action == "failed"
    box.sql("update raw set amount = 1 where id = 1")
    assert "id = 2" in box.run()["orders"].error
    box.sql("update raw set amount = 5 where id = 1")
    box = shop('check "amount < 8"')
    assert [box.run()["orders"].action for _ in range(2)] == ["verified", "skipped"]


def test_a_model_that_a_check_reads_is_built_first_and_a_change_there_rebuilds_nothing(shop):
    box = shop("check references customers.id")
    assert list(actions(box.run("+orders")).items()) == [("customers", "built"), ("orders", "built")]
    box.sql("insert into people values (12)")
    assert actions(box.run()) == {"customers": "built", "orders": "verified"}
    assert actions(box.run()) == {"customers": "skipped", "orders": "skipped"}


@pytest.mark.parametrize(
    "check", ["v references known.v", "v references seen.v", "sql { select v from this except select v from known }"]
)
@pytest.mark.parametrize("also", ["", "; insert into raw values (2, 1)"])
def test_rows_that_passed_are_checked_again_when_what_the_check_reads_changes(box, check, also):
    box.sql("create table raw as from (values (1, 1), (1, 2)) t(k, v); create table known as select v from raw")
    box.sql("create view seen as from known")
    box.write(f"model m {{ from raw partition_by [k] check {check} }}")
    assert box.run().ok and box.project.status()["m"].state == "fresh"
    box.sql(f"delete from known where v = 2{also}")
    assert box.project.status()["m"].state == "stale"
    assert ["v = 2" in box.run()["m"].error for _ in range(2)] == [True, True]
    box.sql("insert into known values (2)")
    assert box.run().ok


def test_a_merge_is_checked_against_the_rows_that_it_keeps(box):
    box.sql("create table raw as select 1 as id, 'a' as mail")
    box.write("model m { from raw merge_strategy: upsert unique_key [id] check unique [mail] }")
    box.run(), box.sql("update raw set id = 2")
    assert "mail = a" in box.run()["m"].error


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("amount >= 0", 'needs quotes: check "amount >= 0"'),
        ("uniqe [id]", "does not start a check"),
        ("unique [idd]", "Did you mean 'id'?"),
        ("country in []", "empty"),
        ("country in [null]", "NULL passes"),
        ("references customers", "references customers.id"),
        ("references customers.nr", "has no column 'nr'"),
        ("references nobody.id", "is not a model or a source"),
        ('"amuont > 0"', "cannot be evaluated"),
        ("sql { delete from raw }", "not a query"),
        ("references totals.id", "reads a model that is built from it"),
    ],
)
def test_a_mistaken_check_is_named(shop, check, cause):
    done = shop(f"check {check}", "model customers { from people } model totals { from orders }").strata("run")
    assert done.code != 0 and cause in done.out + done.err and "project.strata:" in done.out + done.err
