"""Plans, `--strict`, contracts and checks, where a model goes by key."""

from support import actions, states

ORDERS = """create table orders as select cast(i as int) as id, cast(i % 20 as int) as buyer, cast(1 as int) as v,
date '2025-01-01' + cast(i % 30 as int) as ds from generate_series(0, 99) t(i)"""
RUNNING = "select id, buyer, ds, sum(v) over (partition by buyer) as total from orders"


def start(place, models):
    place.sql(ORDERS)
    place.write(f'partial = "always"\n{place.settings}', "strata.toml"), place.write(models)
    assert place.run().ok


def test_a_plan_does_not_promise_a_whole_build_while_a_parent_is_stale(place):
    start(place, "model a { from orders } model b { sql { select o.id, a.v from orders o join a on a.id = o.id } }")
    place.sql("update orders set v = 2, id = 200 where id = 3")
    planned = place.project.plan()
    assert (actions(planned), planned["b"].keys) == ({"a": "refreshed", "b": "pending"}, None)
    assert states(place.project.status()) == {"a": "stale", "b": "stale"}
    assert not place.project.verify().ok
    assert all(model.keys for model in place.run().models)
    assert place.project.verify().ok and place.project.status().ok


def test_strict_lets_keys_through_but_not_the_whole_build_that_would_stand_in(place):
    start(place, f"model m {{ partition_by [ds] sql {{ {RUNNING} }} }}")
    place.sql("update orders set v = 2 where id = 3")
    assert place.project.plan(strict=True)["m"].keys
    result = place.run(strict=True)["m"]
    assert (result.action, len(result.partitions), result.notes) == ("refreshed", 3, ())
    place.sql("update orders set v = 3 where id = 3")
    assert "--strict forbids" in place.run(strict=True, partial="auto")["m"].error


def test_a_contract_and_a_check_hold_back_the_keys_and_a_mended_source_goes_through(place):
    start(
        place,
        """contract c { id: int64 not null, v: int64 not null }
        model m -> contract c { primary_key [id]  check "v < 9"  sql { select id, v from orders } }""",
    )
    before = place.select("select * from m")
    for value, complaint in (("null", "not null"), ("9", "v < 9")):
        place.sql(f"update orders set v = {value} where id = 3")
        assert complaint in place.run()["m"].error.lower()
        assert place.select("select * from m") == before and states(place.project.status()) == {"m": "stale"}
    place.sql("update orders set v = 2 where id = 3")
    assert place.run()["m"].keys.count == 1
    assert place.project.verify().ok
