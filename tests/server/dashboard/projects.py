"""Projects to show. The first has a model in each state, and names and texts that look like markup."""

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


TRAVEL = """
source trips { path: "trips.csv" }
model revenue_by_day { partition_by [ds]  sql { select ds, sum(fare) as fare from trips group by ds } }
model revenue { sql { select rider, sum(fare) as fare from trips group by rider } }
model big_riders { materialized: view  sql { select rider from revenue where fare > 5 } }
model trips_ever { from trips  merge_strategy: upsert  unique_key [id] }
model trip_versions { from trips  merge_strategy: scd2  unique_key [id] }
model scores { python: "scores.py"  inputs [trips] }
model departures { sql { select 1 as n } }
model delays { from departures }
model worst_delays { from delays }
model gates { sql { select n as gate from departures } }
"""
TRIPS = "id,ds,rider,fare\n1,2025-03-01,ann,5\n2,2025-03-02,<b>bo</b>,7\n3,2025-03-03,cy,9\n"


def travel(box):
    """A model of each kind; a refresh in part; an environment; and a failure, followed by one of its parent."""
    box.write(TRAVEL)
    box.write('def model(inputs):\n    return inputs["trips"]\n', "scores.py")
    box.write('partial = "always"', "strata.toml")
    box.write(TRIPS, "trips.csv")
    assert box.run().ok
    box.write(TRIPS.replace("cy,9", "cy,10"), "trips.csv")
    box.write(models := TRAVEL.replace("n as gate", "error('no gate')::int as gate"))
    assert not box.run()["gates"].ok
    models = models.replace("select 1 as n", "select error('no runway')::int as n")
    box.write(models)
    assert box.run()["gates"].action == "blocked"
    box.write(models.replace("rider, sum(fare) as fare", "rider, sum(fare) + 1 as fare, count(*) as rides"))
    assert box.strata("run", "--env", "pr", "--select", "revenue").code == 0
    box.write(models)
    return box
