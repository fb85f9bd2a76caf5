-- A wholesaler in the manner of TPC-H, and a chain of stores in the manner of TPC-DS.
create macro pick(i, salt, n) as ('0x' || left(md5(i || ' ' || salt), 7))::int % n;
create macro money(i, salt, n) as (1 + pick(i, salt, n * 100) * 0.01)::decimal(12, 2);

create table region as select i::int as r_regionkey, ['ASIA', 'EUROPE', 'AMERICA'][i + 1] as r_name from range(3) t(i);
create table nation as select i::int as n_nationkey, (i % 3)::int as n_regionkey,
  ['JAPAN', 'SPAIN', 'PERU', 'INDIA', 'ITALY', 'CHILE'][i + 1] as n_name from range(6) t(i);
create table supplier as select i::int as s_suppkey, 'Supplier ' || i as s_name, (i % 6)::int as s_nationkey,
  money(i, 1, 9000) as s_acctbal from range(20) t(i);
create table part as select i::int as p_partkey, 'Brand ' || i % 5 as p_brand, 1 + pick(i, 2, 20) as p_size,
  ['PROMO TIN', 'PLAIN STEEL', 'PLAIN BRASS'][i % 3 + 1] as p_type from range(60) t(i);
create table partsupp as select (i // 3)::int as ps_partkey, ((i // 3 + i % 3 * 7) % 20)::int as ps_suppkey,
  pick(i, 3, 500) as ps_availqty, money(i, 4, 90) as ps_supplycost from range(180) t(i);
create table customer as select i::int as c_custkey, 'Customer ' || i as c_name, pick(i, 5, 6) as c_nationkey,
  ['BUILDING', 'MACHINERY'][i % 2 + 1] as c_mktsegment, money(i, 6, 9000) as c_acctbal,
  (10 + i % 7) || '-555' as c_phone from range(100) t(i);
create table orders as select i::int as o_orderkey, pick(i, 7, 70) as o_custkey,
  date '2023-01-01' + pick(i, 8, 700) as o_orderdate, ['URGENT', 'HIGH', 'LOW'][i % 3 + 1] as o_orderpriority,
  ['F', 'O'][i % 2 + 1] as o_orderstatus, money(i, 9, 9000) as o_totalprice from range(400) t(i);
create table lineitem as select o_orderkey as l_orderkey, (i % 4)::int as l_linenumber, pick(i, 10, 60) as l_partkey,
  (l_partkey + pick(i, 11, 3) * 7) % 20 as l_suppkey, (1 + pick(i, 12, 50))::decimal(12, 2) as l_quantity,
  money(i, 13, 900) as l_extendedprice, (pick(i, 14, 10) * 0.01)::decimal(4, 2) as l_discount,
  ['A', 'N', 'R'][pick(i, 15, 3) + 1] as l_returnflag, ['AIR', 'MAIL', 'SHIP'][pick(i, 16, 3) + 1] as l_shipmode,
  o_orderdate + pick(i, 17, 60) as l_shipdate, o_orderdate + 40 as l_commitdate, l_shipdate + 5 as l_receiptdate
  from range(1600) t(i) join orders on o_orderkey = i // 4;

create table date_dim as select i::int as d_date_sk, date '2023-01-01' + i::int as d_date, year(d_date) as d_year,
  month(d_date) as d_moy, (i // 7)::int as d_week_seq, dayname(d_date) as d_day_name from range(730) t(i);
create table item as select i::int as i_item_sk, 'Item ' || i as i_item_id, 'Class ' || i % 8 as i_class,
  ['Books', 'Home', 'Music', 'Sports'][i % 4 + 1] as i_category, 'Brand ' || i % 10 as i_brand from range(40) t(i);
create table store as select i::int as st_store_sk, 'Store ' || i as st_name, ['OH', 'TX'][i % 2 + 1] as st_state
  from range(6) t(i);
create table store_sales as select i::int as ss_ticket, pick(i, 20, 730) as ss_date_sk, pick(i, 21, 40) as ss_item_sk,
  nullif(pick(i, 22, 100), 0) as ss_customer_sk, pick(i, 23, 6) as ss_store_sk, 1 + pick(i, 24, 20) as ss_quantity,
  money(i, 25, 200) as ss_paid, money(i, 26, 60) - 20 as ss_profit from range(2000) t(i);
create table web_sales as select pick(i, 27, 730) as ws_date_sk, pick(i, 28, 40) as ws_item_sk,
  pick(i, 29, 100) as ws_customer_sk, money(i, 30, 200) as ws_paid from range(500) t(i);
create table store_returns as select ss_ticket as sr_ticket, ss_item_sk as sr_item_sk, ss_date_sk as sr_date_sk,
  ss_customer_sk as sr_customer_sk, ss_store_sk as sr_store_sk, ss_paid as sr_amount
  from store_sales where ss_ticket % 5 = 0;
