"""A small project in production, and ways to edit it in an environment."""

from strata_adapters import load_project
from support import actions

BASE = "select a, ds, {} as v from s"
EDIT = "case when a < 3 then -1 else a end"
DAILY = "select ds, sum({}) as v from s group by ds"


def rows(first, last):
    days = "cast(date '2025-01-01' + cast(i % 30 as int) as date)"
    return f"select {days} as ds, cast(i as int) as a from generate_series({first}, {last}) t(i)"


def chain(value="a", base="primary_key [a]", daily="", more=""):
    return f"""
        model base {{ {base} sql {{ {BASE.format(value)} }} }}
        model daily {{ {daily} sql {{ select ds, sum(v) as v from base group by ds }} }}
        model other {{ sql {{ select count(*) as n from s }} }}
        {more}"""


def in_production(place, text=None, **options):
    place.sql(f"create table s as {rows(0, 299)}")
    place.write(text or chain())
    ran(place.project, **options)


def env(place, name="pr"):
    return load_project(place.folder, env=name)


def ran(project, *select, **options):
    report = project.run(select, **options)
    assert report.ok, [model.error for model in report.models]
    return actions(report)


def table(place, model, name="pr"):
    return f"{place.schema}__{name}.{model}"
