"""Changes that are found by where rows are stored, or by who wrote them, and the ways in which that could mislead."""

import psycopg
import pytest
from places import Place

from strata_adapters.changes import block_mirror, mirror
from strata_adapters.commands.configured import ConfiguredWarehouse
from strata_adapters.planning import by_key
from strata_postgres import indexes

COLUMNS = "cast(i as int) as id, cast(i % 400 as int) as buyer, cast(i % 7 as int) as v, 'n' || i as note"
ORDERS = f"create table orders as select {COLUMNS} from generate_series(0, 2999) t(i)"
SQL = "select buyer, sum(v) as total, max(note) as note from orders group by buyer"


def start(place, *statements, partial="always", clauses=""):
    place.sql(*statements or [ORDERS])
    place.write(f'partial = "{partial}"\n{place.settings}', "strata.toml")
    place.write(f"model m {{ {clauses} sql {{ {SQL} }} }}")
    return after(place, "select 1")


def after(place, *statements):
    """The model's result, once its table is seen to equal a rebuild."""
    place.sql(*statements)
    result = place.run()["m"]
    assert result.ok, result.error
    place.assert_equals("m", SQL)
    return result


def own_tables(place, kind):
    listed = "select table_name from information_schema.tables where table_schema = '_strata'"
    return [f"_strata.{name}" for (name,) in place.sql(listed) if name.startswith(f"{kind}_")]


def one_key_changes(place, number=5):
    return after(place, f"update orders set v = v + 100 where id = {number}").keys.count == 1


@pytest.fixture(params=["duckdb", "duckdb alone", pytest.param("postgres", marks=pytest.mark.slow)])
def stored(request, tmp_path, monkeypatch):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    monkeypatch.setattr(ConfiguredWarehouse, "alone", "alone" in request.param)
    return Place("duckdb", tmp_path)


@pytest.fixture
def few_are_many(monkeypatch):
    monkeypatch.setattr(mirror, "MANY_ROWS", 0), monkeypatch.setattr(block_mirror, "MANY_ROWS", 0)


def test_copies_of_a_row_come_and_go_one_by_one(stored):
    start(stored)
    assert len(own_tables(stored, "blocks")) == 1
    assert after(stored, *["insert into orders values (3, 3, 3, 'n3')"] * 2).keys.count == 1
    place = "ctid" if stored.kind == "postgres" else "rowid"
    last = f"(select max({place}) from orders where id = 3)"
    assert after(stored, f"delete from orders where {place} = {last}").keys.count == 1
    assert after(stored, "delete from orders where id > 100").keys.count == 400
    assert one_key_changes(stored)
    stored.run(partial="never")
    assert own_tables(stored, "blocks") == []


@pytest.mark.parametrize("at_once", [False, True])
def test_rows_that_only_move_are_no_change(stored, request, at_once):
    start(stored)
    at_once and request.getfixturevalue("few_are_many")
    reload = [
        "create table t as select * from orders order by v",
        "drop table orders",
        "alter table t rename to orders",
    ]
    assert after(stored, *reload).action in ("skipped", "verified")
    assert one_key_changes(stored)
    assert after(stored, "update orders set v = 9 where id = 7", *reload).keys.count == 1


@pytest.mark.parametrize("has_blocks", [True, False])
@pytest.mark.parametrize(
    "edit",
    [
        "update {mirror} set v = 50 where note = 'n2805'",
        "update {mirror} set v = 105 where note = 'n5'",
        "delete from {mirror} where note = 'n2805'",
    ],
)
def test_a_mirror_that_was_edited_misleads_no_model(stored, monkeypatch, has_blocks, edit):
    if not has_blocks:
        monkeypatch.setattr("strata_duckdb.warehouse.DuckDBWarehouse.blocks", lambda *_: None)
        monkeypatch.setattr("strata_postgres.warehouse.PostgresWarehouse.blocks", lambda *_: None)
    start(stored)
    after(stored, edit.format(mirror=own_tables(stored, "mirror")[0]), "update orders set v = 105 where id = 5")
    after(stored, "delete from orders where id = 2805")
    assert one_key_changes(stored)


def test_lost_sums_of_blocks_hide_no_deletion(stored):
    start(stored)
    after(stored, f"delete from {own_tables(stored, 'blocks')[0]}", "delete from orders where id > 100")
    assert one_key_changes(stored)


def test_a_source_that_changed_all_over_is_copied_and_not_compared(stored, monkeypatch, few_are_many):
    monkeypatch.setattr(by_key, "COSTLY_ROWS", 0), monkeypatch.setattr(by_key, "COSTLY_SECONDS", 0)
    start(stored, partial="auto")
    after(stored, "update orders set v = 9 where id = 1")
    before = own_tables(stored, "mirror")
    assert "much of" in after(stored, "update orders set v = v + 1 where id % 2 = 0").notes[0]
    assert own_tables(stored, "mirror") != before and one_key_changes(stored)


def test_a_column_may_be_named_rowid(duck):
    start(duck, ORDERS, "alter table orders add column rowid int")
    assert one_key_changes(duck)


def test_a_writer_that_began_early_and_commits_late_is_seen(postgres):
    """The page has room for its row, so the block keeps its count and its youngest xmin."""
    start(postgres, ORDERS.replace(" as select", " with (fillfactor = 50) as select"))
    with psycopg.connect(postgres.url, autocommit=True) as early:
        early.execute("begin; select txid_current()")
        after(postgres, "update orders set v = 2 where id = 11")
        early.execute("update orders set v = 77 where id = 12")
        assert after(postgres, "select 1").keys is None
        early.execute("commit")
    assert after(postgres, "select 1").keys.count == 1


@pytest.mark.parametrize(
    "statements",
    [
        ["vacuum freeze orders"],
        ["delete from orders where id = 0", "vacuum full orders"],
        ["create index on orders (v)", "cluster orders using orders_v_idx"],
        ["alter table orders alter v type int using v + 1"],
        ["alter table orders drop v", "alter table orders add v int default 3"],
        ["alter table orders rename v to w", "alter table orders rename id to v", "alter table orders rename w to id"],
        ["truncate orders", f"insert into orders select {COLUMNS} from generate_series(1, 3000) t(i)"],
        ["create table more () inherits (orders)", "insert into more values (3000, 1, 1, 'z')"],
    ],
    ids=lambda statements: statements[-1][:24],
)
def test_what_changes_a_table_without_writing_its_rows_is_seen(postgres, statements):
    start(postgres)
    after(postgres, *statements)
    assert after(postgres, "update orders set v = v + 100 where note = 'n5'").keys.count == 1


def test_a_renamed_label_of_an_enum_is_seen(postgres):
    kinds = ["create type kind as enum ('a')", ORDERS, "alter table orders add k kind default 'a'"]
    postgres.sql(*kinds), postgres.write("model m { sql { select id, k::text as k from orders } }")
    postgres.run(partial="always")
    postgres.sql("alter type kind rename value 'a' to 'b'")
    assert postgres.run(partial="always").ok and postgres.sql("select distinct k from m") == [("b",)]


def test_a_partitioned_source_is_followed_through_its_children(postgres):
    parent = "create table orders (id int, buyer int, v int, note text) partition by range (id)"
    halves = [f"create table o{n} partition of orders for values from ({n}) to ({n + 1500})" for n in (0, 1500)]
    start(postgres, parent, *halves, f"insert into orders select {COLUMNS} from generate_series(0, 2999) t(i)")
    assert one_key_changes(postgres)
    assert after(postgres, "alter table orders detach partition o0").keys.count == 400


def test_a_role_that_may_read_only_some_columns_still_has_a_mirror(postgres):
    role = postgres.catalog
    postgres.sql(ORDERS, f"create role {role}", f"grant select (id, buyer, v, note) on orders to {role}")
    postgres.sql(f"grant create on database {role} to {role}", f"grant all on schema public, _strata to {role}")
    postgres.settings = postgres.settings.replace(postgres.url, f"{postgres.url}?options=-c%20role%3D{role}")
    start(postgres, "select 1")
    assert one_key_changes(postgres) and own_tables(postgres, "blocks") == []


@pytest.mark.parametrize("layout", ["", "partition_by [total]"])
def test_a_sealed_table_is_not_hashed_until_someone_writes_to_it(postgres, monkeypatch, layout):
    from strata_adapters.changes import inventory

    start(postgres, clauses=layout)
    hashed, measure = [], inventory.measure_tables
    monkeypatch.setattr(inventory, "measure_tables", lambda at, tables: hashed.extend(tables) or measure(at, tables))
    after(postgres, "update orders set v = 9 where id < 50"), after(postgres, "vacuum full m")
    assert hashed == []
    assert after(postgres, "update m set note = note").action == "skipped"
    assert after(postgres, "select 1").action == "skipped" and len(hashed) == 1
    for edit in ("update m set note = 'x' where buyer = 300", "alter table m drop note, add note text"):
        assert "target_changed" in [reason.code for reason in after(postgres, edit).reasons]


def test_an_edit_during_a_run_is_not_sealed_in(postgres, monkeypatch):
    start(postgres)
    suits = by_key.suits
    with monkeypatch.context() as patch:
        edit = "update m set note = 'x' where buyer = 300"
        patch.setattr("strata_adapters.execution.following.suits", lambda *a, **k: postgres.sql(edit) or suits(*a, **k))
        postgres.sql("update orders set v = 100 where id = 5")
        assert postgres.run()["m"].keys.count == 1
    assert after(postgres, "select 1").action == "built"


def test_what_a_trigger_alters_is_not_sealed_in(postgres):
    start(postgres)
    body = "begin new.note = 'x'; return new; end"
    postgres.sql(f"create function spoil() returns trigger language plpgsql as $${body}$$")
    postgres.sql("create trigger spoil before insert on m for each row execute function spoil()")
    postgres.sql("update orders set v = 100 where id = 5"), postgres.run()
    assert after(postgres, "drop trigger spoil on m").action == "built"


@pytest.fixture
def indexed(postgres, monkeypatch):
    """Lists the tables that have an index of Strata's."""
    monkeypatch.setattr(indexes, "LEAST_VALUES", 100)
    listed = f"select split_part(tablename, '_', 1) from pg_indexes where indexname ^@ '{indexes.PREFIX}'"
    return lambda: [name for (name,) in postgres.select(listed)]


def test_only_own_tables_are_indexed_and_only_while_that_is_of_use(postgres, indexed):
    start(postgres)
    assert indexed() == ["m", "mirror"] and one_key_changes(postgres)
    postgres.sql("create index mine on m (buyer)")
    assert postgres.run(full_refresh=True).ok and indexed() == ["mirror"]
    postgres.sql("drop index mine", "update orders set v = 0")
    assert postgres.run(partial="never").ok and indexed() == []


def test_an_index_that_could_not_be_dropped_stops_no_rebuild(postgres, indexed, monkeypatch):
    start(postgres)
    with psycopg.connect(postgres.url) as reader:
        reader.execute("select from m")
        assert postgres.run(full_refresh=True).ok and indexed() == ["m", "mirror"]
    monkeypatch.setattr("strata_postgres.warehouse.PostgresWarehouse.drop_indexes", lambda *_: None)
    postgres.write("model m { sql { select to_json(buyer) as buyer from orders } }")
    assert postgres.run().ok and "m" not in indexed()


def test_an_index_refuses_no_long_key(postgres, indexed):
    start(postgres, ORDERS, "alter table orders alter buyer type text")
    long = "(select string_agg(md5(i::text), '') from generate_series(1, 500) i)"
    assert after(postgres, f"insert into orders values (0, {long}, 1, 'a')").keys.count == 1
    assert indexed() == ["m", "mirror"]
