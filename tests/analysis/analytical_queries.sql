-- pricing_summary: lineitem
select l_returnflag, l_shipmode, sum(l_quantity) as quantity, sum(l_extendedprice * (1 - l_discount)) as revenue,
  avg(l_quantity) as mean_quantity, avg(l_discount) as mean_discount, count(*) as lines
from lineitem where l_shipdate <= date '2024-12-01' - interval 90 day
group by l_returnflag, l_shipmode order by l_returnflag, l_shipmode;

-- cheapest_supplier: partsupp
select s_acctbal, s_name, n_name, p_partkey, p_brand
from part, supplier, partsupp, nation, region
where p_partkey = ps_partkey and s_suppkey = ps_suppkey and s_nationkey = n_nationkey and n_regionkey = r_regionkey
  and r_name = 'EUROPE' and p_type like 'PLAIN%' and ps_supplycost = (
    select min(ps_supplycost) from partsupp, supplier, nation, region
    where p_partkey = ps_partkey and s_suppkey = ps_suppkey and s_nationkey = n_nationkey
      and n_regionkey = r_regionkey and r_name = 'EUROPE')
order by s_acctbal desc, p_partkey;

-- unshipped_orders: lineitem
select l_orderkey, sum(l_extendedprice * (1 - l_discount)) as revenue, o_orderdate, o_orderpriority
from customer, orders, lineitem
where c_mktsegment = 'BUILDING' and c_custkey = o_custkey and l_orderkey = o_orderkey
  and o_orderdate < date '2024-06-01' and l_shipdate > date '2023-06-01'
group by l_orderkey, o_orderdate, o_orderpriority order by revenue desc;

-- late_orders_by_priority: lineitem
select o_orderpriority, count(*) as late_orders from orders
where o_orderdate >= date '2023-04-01'
  and exists (select * from lineitem where l_orderkey = o_orderkey and l_commitdate < l_receiptdate)
group by o_orderpriority order by o_orderpriority;

-- local_revenue: lineitem
select n_name, sum(l_extendedprice * (1 - l_discount)) as revenue
from customer, orders, lineitem, supplier, nation, region
where c_custkey = o_custkey and l_orderkey = o_orderkey and l_suppkey = s_suppkey and c_nationkey = s_nationkey
  and s_nationkey = n_nationkey and n_regionkey = r_regionkey and r_name = 'ASIA'
group by n_name order by revenue desc;

-- discounts_given: lineitem
select sum(l_extendedprice * l_discount) as given from lineitem
where l_shipdate >= date '2023-03-01' and l_discount between 0.02 and 0.08 and l_quantity < 40;

-- trade_between_nations: lineitem
select seller, buyer, ship_year, sum(volume) as revenue from (
  select n1.n_name as seller, n2.n_name as buyer, extract(year from l_shipdate) as ship_year,
    l_extendedprice * (1 - l_discount) as volume
  from supplier, lineitem, orders, customer, nation n1, nation n2
  where s_suppkey = l_suppkey and o_orderkey = l_orderkey and c_custkey = o_custkey
    and s_nationkey = n1.n_nationkey and c_nationkey = n2.n_nationkey
    and ((n1.n_name = 'SPAIN' and n2.n_name = 'PERU') or (n1.n_name = 'PERU' and n2.n_name = 'SPAIN'))) as trade
group by seller, buyer, ship_year order by seller, buyer, ship_year;

-- market_share: lineitem
select order_year, sum(case when seller = 'JAPAN' then volume else 0 end) / sum(volume) as share from (
  select extract(year from o_orderdate) as order_year, l_extendedprice * (1 - l_discount) as volume, n_name as seller
  from part, supplier, lineitem, orders, nation
  where p_partkey = l_partkey and s_suppkey = l_suppkey and l_orderkey = o_orderkey and s_nationkey = n_nationkey
    and p_type = 'PLAIN STEEL') as sales
group by order_year order by order_year;

-- returns_by_customer: lineitem
select c_custkey, c_name, sum(l_extendedprice * (1 - l_discount)) as lost, c_acctbal, n_name
from customer, orders, lineitem, nation
where c_custkey = o_custkey and l_orderkey = o_orderkey and l_returnflag = 'R' and c_nationkey = n_nationkey
group by c_custkey, c_name, c_acctbal, n_name order by lost desc;

-- important_stock: partsupp
select ps_partkey, sum(ps_supplycost * ps_availqty) as worth from partsupp, supplier, nation
where ps_suppkey = s_suppkey and s_nationkey = n_nationkey and n_name = 'ITALY'
group by ps_partkey having sum(ps_supplycost * ps_availqty) > (
  select sum(ps_supplycost * ps_availqty) * 0.02 from partsupp, supplier, nation
  where ps_suppkey = s_suppkey and s_nationkey = n_nationkey and n_name = 'ITALY')
order by worth desc;

-- customers_by_order_count: orders
select order_count, count(*) as customers from (
  select c_custkey, count(o_orderkey) as order_count
  from customer left join orders on c_custkey = o_custkey and o_orderpriority <> 'LOW' group by c_custkey) as counted
group by order_count order by customers desc;

-- promotion_share: lineitem
select 100.00 * sum(case when p_type like 'PROMO%' then l_extendedprice else 0 end) / sum(l_extendedprice) as percent
from lineitem, part where l_partkey = p_partkey and l_shipdate >= date '2023-06-01';

-- top_supplier: lineitem
with revenue as (select l_suppkey as supplier_no, sum(l_extendedprice) as total from lineitem group by l_suppkey)
select s_suppkey, s_name, total from supplier, revenue
where s_suppkey = supplier_no and total = (select max(total) from revenue) order by s_suppkey;

-- suppliers_per_kind: partsupp
select p_brand, p_type, p_size, count(distinct ps_suppkey) as suppliers from partsupp, part
where p_partkey = ps_partkey and p_brand <> 'Brand 4'
  and ps_suppkey not in (select s_suppkey from supplier where s_acctbal < 1000)
group by p_brand, p_type, p_size order by suppliers desc;

-- small_order_revenue: lineitem
select sum(l_extendedprice) / 2.0 as yearly from lineitem, part
where p_partkey = l_partkey and p_brand = 'Brand 2'
  and l_quantity < (select 0.5 * avg(l_quantity) from lineitem where l_partkey = p_partkey);

-- large_orders: lineitem
select c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice, sum(l_quantity) as quantity
from customer, orders, lineitem
where o_orderkey in (select l_orderkey from lineitem group by l_orderkey having sum(l_quantity) > 120)
  and c_custkey = o_custkey and o_orderkey = l_orderkey
group by c_name, c_custkey, o_orderkey, o_orderdate, o_totalprice order by o_totalprice desc;

-- overstocked_suppliers: lineitem
select s_name, s_acctbal from supplier, nation
where s_nationkey = n_nationkey and n_name <> 'CHILE' and s_suppkey in (
  select ps_suppkey from partsupp
  where ps_partkey in (select p_partkey from part where p_type like 'PROMO%') and ps_availqty > (
    select 1.5 * sum(l_quantity) from lineitem where l_partkey = ps_partkey and l_suppkey = ps_suppkey))
order by s_name;

-- sole_late_suppliers: lineitem
select s_name, count(*) as waits from supplier, lineitem l1, orders
where s_suppkey = l1.l_suppkey and o_orderkey = l1.l_orderkey and o_orderstatus = 'F'
  and l1.l_receiptdate > l1.l_commitdate
  and exists (select * from lineitem l2 where l2.l_orderkey = l1.l_orderkey and l2.l_suppkey <> l1.l_suppkey)
  and not exists (select * from lineitem l3 where l3.l_orderkey = l1.l_orderkey and l3.l_suppkey <> l1.l_suppkey
    and l3.l_receiptdate > l3.l_commitdate)
group by s_name order by waits desc;

-- idle_rich_customers: orders
select dial_code, count(*) as customers, sum(c_acctbal) as balance from (
  select substring(c_phone, 1, 2) as dial_code, c_acctbal from customer
  where c_acctbal > (select avg(c_acctbal) from customer)
    and not exists (select * from orders where o_custkey = c_custkey)) as idle
group by dial_code order by dial_code;

-- heavy_returners: store_returns
with returned as (
  select sr_customer_sk as customer_sk, sr_store_sk as store_sk, sum(sr_amount) as total
  from store_returns, date_dim where sr_date_sk = d_date_sk and d_year = 2023 group by sr_customer_sk, sr_store_sk)
select c_name from returned r1, store, customer
where r1.total > (select avg(total) * 1.2 from returned r2 where r1.store_sk = r2.store_sk)
  and st_store_sk = r1.store_sk and st_state = 'TX' and r1.customer_sk = c_custkey
order by c_name;

-- brand_sales_by_year: store_sales
select d_year, i_brand, sum(ss_paid) as paid, avg(ss_quantity) as mean_quantity from date_dim, store_sales, item
where d_date_sk = ss_date_sk and ss_item_sk = i_item_sk and d_moy >= 7
group by d_year, i_brand order by d_year, paid desc;

-- share_of_class: store_sales
select i_item_id, i_category, i_class, sum(ss_paid) as paid,
  sum(ss_paid) * 100 / sum(sum(ss_paid)) over (partition by i_class) as percent
from store_sales, item, date_dim
where ss_item_sk = i_item_sk and ss_date_sk = d_date_sk and i_category in ('Books', 'Home', 'Music') and d_year = 2024
group by i_item_id, i_category, i_class order by i_category, i_class;

-- margin_rollup: store_sales
select i_category, i_class, sum(ss_profit) / sum(ss_paid) as margin, grouping(i_category) + grouping(i_class) as tier
from store_sales, item, store where i_item_sk = ss_item_sk and st_store_sk = ss_store_sk and st_state = 'OH'
group by rollup (i_category, i_class) order by tier desc;

-- sales_by_channel: store_sales
with in_stores as (
  select i_brand, sum(ss_paid) as paid from store_sales, item where ss_item_sk = i_item_sk group by i_brand),
online as (select i_brand, sum(ws_paid) as paid from web_sales, item where ws_item_sk = i_item_sk group by i_brand)
select i_brand, sum(paid) as paid from (select * from in_stores union all select * from online) as channels
group by i_brand order by paid;

-- growing_customers: store_sales
with yearly as (
  select ss_customer_sk as customer_sk, d_year, sum(ss_paid) as paid from store_sales, date_dim
  where ss_date_sk = d_date_sk group by ss_customer_sk, d_year)
select c_custkey, c_name, later.paid / earlier.paid as growth from yearly earlier, yearly later, customer
where earlier.customer_sk = later.customer_sk and later.customer_sk = c_custkey
  and earlier.d_year = 2023 and later.d_year = 2024 and later.paid > earlier.paid
order by c_custkey;

-- unusual_months: store_sales
with monthly as (
  select i_category, st_name, d_year, d_moy, sum(ss_paid) as paid,
    avg(sum(ss_paid)) over (partition by i_category, st_name, d_year) as usual,
    lag(sum(ss_paid)) over (partition by i_category, st_name order by d_year, d_moy) as month_before
  from item, store_sales, date_dim, store
  where ss_item_sk = i_item_sk and ss_date_sk = d_date_sk and ss_store_sk = st_store_sk
  group by i_category, st_name, d_year, d_moy)
select * from monthly where abs(paid - usual) / usual > 0.1 order by paid - usual;

-- customers_of_both_channels: store_sales
select count(*) as customers from (
  select c_name, d_moy from store_sales, date_dim, customer where ss_date_sk = d_date_sk and ss_customer_sk = c_custkey
  intersect
  select c_name, d_moy from web_sales, date_dim, customer where ws_date_sk = d_date_sk and ws_customer_sk = c_custkey
) as both_channels;

-- item_ranks: store_sales
select i_item_id, mean_profit, rank() over (order by mean_profit desc) as place
from (select ss_item_sk, avg(ss_profit) as mean_profit from store_sales group by ss_item_sk) as profits, item
where i_item_sk = ss_item_sk order by place;

-- running_totals: store_sales
with in_stores as (
  select ss_item_sk as item_sk, d_date, sum(sum(ss_paid)) over (partition by ss_item_sk order by d_date) as so_far
  from store_sales, date_dim where ss_date_sk = d_date_sk group by ss_item_sk, d_date),
online as (
  select ws_item_sk as item_sk, d_date, sum(sum(ws_paid)) over (partition by ws_item_sk order by d_date) as so_far
  from web_sales, date_dim where ws_date_sk = d_date_sk group by ws_item_sk, d_date)
select coalesce(s.item_sk, w.item_sk) as item_sk, coalesce(s.d_date, w.d_date) as d_date,
  s.so_far as store_total, w.so_far as web_total
from in_stores s full join online w on s.item_sk = w.item_sk and s.d_date = w.d_date order by 1, 2;

-- net_of_returns: store_sales
select st_name, d_week_seq, sum(ss_paid - coalesce(sr_amount, 0)) as net,
  sum(case when d_day_name = 'Sunday' then ss_paid end) as on_sunday
from store_sales left join store_returns on sr_ticket = ss_ticket and sr_item_sk = ss_item_sk, date_dim, store
where ss_date_sk = d_date_sk and ss_store_sk = st_store_sk
group by st_name, d_week_seq order by st_name, d_week_seq;
