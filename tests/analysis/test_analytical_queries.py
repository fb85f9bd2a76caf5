"""Thirty queries in the manner of TPC-H and TPC-DS stay exact, and most are refreshed in part."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pytest

from support import Sandbox, actions

HERE = Path(__file__).parent
#: Each query follows a comment with its name and its fact table.
FOUND = re.findall(r"^-- (\w+): (\w+)\n(.*?);", (HERE / "analytical_queries.sql").read_text(), re.M | re.S)
QUERIES = {name: sql for name, _, sql in FOUND}
FACT_OF = {name: fact for name, fact, _ in FOUND}

#: Rows come, go, change their amounts and move to other keys.
CHANGES = {
    "lineitem": """
        insert into lineitem select * replace (l_orderkey + 1 as l_orderkey) from lineitem where l_orderkey % 97 = 3;
        update lineitem set l_quantity = 50, l_extendedprice = 999, l_receiptdate = l_commitdate + 1
          where l_orderkey % 89 = 4;
        update lineitem set l_suppkey = 2, l_partkey = 22, l_returnflag = 'R' where l_orderkey = 20;
        update lineitem set l_quantity = 900 where l_suppkey = 3 and l_partkey % 3 = 0;
        delete from lineitem where l_orderkey % 101 = 6""",
    "orders": """
        insert into orders select * replace (o_orderkey + 400 as o_orderkey, 70 + o_orderkey as o_custkey)
          from orders where o_orderkey < 4;
        update orders set o_custkey = 80 + o_orderkey where o_orderkey between 5 and 8;
        delete from orders where o_orderkey = 9""",
    "partsupp": """
        insert into partsupp values (1, 4, 450, 1.00), (2, 10, 480, 88.00);
        update partsupp set ps_supplycost = 95 where ps_partkey = 4;
        update partsupp set ps_suppkey = 16 where ps_partkey = 7;
        delete from partsupp where ps_partkey = 10""",
    "store_sales": """
        insert into store_sales select * replace (ss_ticket + 2000 as ss_ticket, 400 as ss_date_sk)
          from store_sales where ss_ticket < 6;
        update store_sales set ss_paid = 500, ss_profit = null where ss_ticket % 401 = 7;
        update store_sales set ss_item_sk = 1, ss_customer_sk = null, ss_store_sk = 2 where ss_ticket % 397 = 8;
        delete from store_sales where ss_customer_sk = 11""",
    "store_returns": """
        insert into store_returns values (1, 1, 10, 5, 1, 900.00);
        update store_returns set sr_store_sk = 3 where sr_ticket < 30;
        delete from store_returns where sr_ticket % 385 = 35""",
}

#: The queries that are rebuilt whole, and what in their SQL is the cause.
REBUILT = {
    "small_order_revenue": "one total, divided, over a correlated average",
    "top_supplier": "compares with the maximum of all rows",
    "important_stock": "compares with the sum of all rows",
    "customers_by_order_count": "groups by a count",
    "margin_rollup": "ROLLUP has a grand total",
    "customers_of_both_channels": "one count of an INTERSECT",
    "item_ranks": "a window over all rows",
}


@dataclass
class Outcome:
    action: str
    is_changed: bool


def tables_checked(box):
    with duckdb.connect(box.database) as db:
        tables = {name: Counter(db.execute(f"from {name}").fetchall()) for name in QUERIES}
        for name, sql in QUERIES.items():
            assert tables[name] == Counter(db.execute(sql).fetchall()), f"{name} differs from its SQL"
    return tables


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """What a change to its own fact table did to each query. Every table is compared with its SQL after each."""
    box = Sandbox(tmp_path_factory.mktemp("analytical"))
    box.sql((HERE / "analytical_schema.sql").read_text())
    box.write("\n".join(f"model {name} {{ sql {{ {sql} }} }}" for name, sql in QUERIES.items()))
    project, found = box.project, {}
    assert set(actions(project.run(partial="always")).values()) == {"built"}
    tables = tables_checked(box)
    for fact, change in CHANGES.items():
        box.sql(change)
        done = actions(project.run(partial="always"))
        before, tables = tables, tables_checked(box)
        found |= {name: Outcome(done[name], tables[name] != before[name]) for name in QUERIES if FACT_OF[name] == fact}
    return found


@pytest.mark.xdist_group("analytical queries")
@pytest.mark.parametrize("name", QUERIES)
def test_a_change_to_the_fact_table(outcomes, name):
    assert outcomes[name].is_changed, "the change must reach the result, or a stale table would pass"
    assert outcomes[name].action == ("built" if name in REBUILT else "refreshed")
