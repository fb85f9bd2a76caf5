"""Makes up a shop in the schema `raw` of a DuckDB file, and changes its rows in place as an hour of trade would.

Every value comes from a hash, so the same commands always give the same rows.
"""

import argparse
import sys
from pathlib import Path

import duckdb

#: An hour changes about one row in so many.
ONE_IN = 2000

OPEN = """
create schema raw;
create table raw.clock as select timestamp '2025-01-01' as now;
create table raw.customers as
  select n as customer_id, 'Customer ' || n as name, city(n) as city from range({customers}) as t(n);
create table raw.orders as
  select n as order_id, dice(n, 'buyer', {customers}) as customer_id,
         timestamp '2023-01-01' + to_minutes(n * 730 * 24 * 60 // {orders}) as placed_at,
         if(dice(n, 'state', 20) = 0, 'cancelled', 'delivered') as state
  from range({orders}) as t(n);
"""

FILL = """
create table raw.items as from items_of(0) order by order_id;
create table raw.payments as from payments_of(0) order by order_id;
"""

HOUR = """
update raw.clock set now = now + interval 1 hour;
set variable now = (select now from raw.clock);
set variable first_new = (select max(order_id) + 1 from raw.orders);
create temp macro is_due(id, event) as dice(id, event || getvariable('now'), 2 * {one_in}) = 0;

insert into raw.orders
  select getvariable('first_new') + n as id, dice(id, 'buyer', {customers}), getvariable('now'), 'open'
  from range({new_orders}) as t(n);
insert into raw.items from items_of(getvariable('first_new'));
insert into raw.payments from payments_of(getvariable('first_new'));

update raw.orders set state = 'cancelled' where is_due(order_id, 'cancellation');
update raw.items set quantity = quantity + 1 where is_due(order_id * 5 + line, 'correction');
delete from raw.payments where is_due(order_id, 'chargeback');
update raw.customers set city = city(customer_id || ' ' || getvariable('now'))
  where is_due(customer_id, 'new job') or is_due(customer_id, 'new home');
"""

UPHEAVAL = """
update raw.orders set placed_at = placed_at + interval 1 minute where order_id % 2 = 0;
update raw.items set quantity = quantity + 1 where order_id % 2 = 0;
update raw.payments set cents = cents + 10 where order_id % 2 = 0;
update raw.customers set name = name || '.' where customer_id % 2 = 0;
"""

MACROS = """
create temp macro dice(id, purpose, sides) as cast(hash(id || ' ' || purpose) % sides as bigint);
create temp macro city(id) as ['Bergen', 'Cork', 'Ghent', 'Graz', 'Lyon', 'Porto', 'Turin'][1 + dice(id, 'city', 7)];
"""

#: A macro that reads a table can be made only once the table is there.
ORDER_MACROS = """
create temp macro items_of(first_order) as table
  select order_id, line, 'SKU-' || dice(order_id * 5 + line, 'product', 800) as product,
         1 + dice(order_id * 5 + line, 'quantity', 3) as quantity,
         199 + 50 * dice(product, 'price', 100) as unit_cents
  from raw.orders, range(5) as t(line)
  where order_id >= first_order and line <= dice(order_id, 'lines', 5);
create temp macro payments_of(first_order) as table
  select order_id, any_value(placed_at) + interval 5 minute as paid_at,
         cast(sum(quantity * unit_cents) as bigint) as cents
  from raw.orders join items_of(first_order) using (order_id)
  where dice(order_id, 'unpaid', 25) > 0
  group by order_id;
"""


def open_shop(db: duckdb.DuckDBPyConnection, orders: int) -> str:
    db.execute(OPEN.format(orders=orders, customers=orders // 8 + 1))
    db.execute(ORDER_MACROS + FILL)
    return f"The shop opens with {orders:,} orders."


def trade_for_an_hour(db: duckdb.DuckDBPyConnection) -> str:
    orders, customers = len(db.table("raw.orders")), len(db.table("raw.customers"))
    new_orders = orders // (2 * ONE_IN) + 1
    db.execute(ORDER_MACROS + HOUR.format(one_in=ONE_IN, customers=customers, new_orders=new_orders))
    return f"An hour passes: {new_orders:,} more orders, and changes to old orders, items, payments and customers."


def change_half(db: duckdb.DuckDBPyConnection) -> str:
    db.execute(UPHEAVAL)
    return "Half of all orders, items, payments and customers change."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("open", "hour", "half"), help="open leaves a shop that exists as it is")
    parser.add_argument("--orders", type=int, default=20_000, help="how many to open with (default: 20,000)")
    parser.add_argument("--database", type=Path, default=Path(__file__).with_name("warehouse.duckdb"))
    asked = parser.parse_args()
    if asked.orders < 1:
        parser.error("--orders must be at least 1")
    with duckdb.connect(asked.database) as db:
        db.execute("set enable_progress_bar = false; begin;" + MACROS)
        is_open = bool(db.execute("from duckdb_tables() where schema_name = 'raw' and table_name = 'clock'").fetchall())
        if asked.step == "open":
            news = "The shop is open already." if is_open else open_shop(db, asked.orders)
        elif is_open:
            news = trade_for_an_hour(db) if asked.step == "hour" else change_half(db)
        else:
            sys.exit(f"error: {asked.database} has no shop yet. Run the step `open` first.")
        db.commit()
    print(news)


if __name__ == "__main__":
    try:
        main()
    except duckdb.Error as error:
        sys.exit(f"error: {error}")
