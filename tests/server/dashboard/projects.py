"""A project of ten models, with one in each state, and names and texts that look like markup."""

from datetime import UTC, datetime, timedelta

NAMED = "<script>alert(1)</script>"
DESCRIBED = "</script><img src=x onerror=alert(2)><!--"
SECRET = "hunter2-hunter2"
MODELS = f"""
source orders {{ path: "orders.csv" }}
model daily {{ partition_by [ds]  freshness 1h  sql {{ select ds, region, amount from orders }} }}
model monthly {{
  partition_by [m]
  sql {{ select date_trunc('month', ds)::date as m, sum(amount) as n from daily group by 1 }}
}}
model split {{
  partition_by [year, month, day]
  freshness daily
  sql {{ select year(ds) as year, month(ds) as month, day(ds) as day, amount from orders }}
}}
model regions {{ partition_by [region]  freshness 12h  sql {{ select region, amount from orders }} }}
model "{NAMED}" {{ description: "{DESCRIBED}"  sql {{ select '{DESCRIBED}' as text }} }}
model salted {{ sql {{ select md5('{{{{ env_var("DASHBOARD_SECRET") }}}}') as h }} }}
model broken {{ sql {{ select error('<b>boom</b>')::int as n from orders }} }}
model after_broken {{ from broken }}
model relaxed {{ staleness_ok: true  from orders }}
model behind {{ freshness 1h  freshness_column: ds  from orders }}
"""
ORDERS = "ds,region,amount\n2025-01-30,<i>north</i>,1\n2025-02-02,south,2\n2025-02-03,south,3\n"


def build(box):
    """Two runs, of which the second changes 3 February."""
    now = datetime.now(UTC)
    box.write(MODELS)
    for orders, hours in ((ORDERS, 5), (ORDERS.replace("south,3", "south,4"), 3)):
        box.write(orders, "orders.csv")
        box.run(now=now - timedelta(hours=hours))
    return box
