"""Gives level 1 of the conformance suite what the cloud warehouses keep: markers, time travel and change feeds."""

import re
import runpy
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from sqlglot import exp, parse_one

from strata_adapters import WarehouseError
from strata_conformance import Generated, RuleBroken
from strata_conformance.lab import Lab
from strata_conformance.profiles.bigquery import BigQueryProfile
from strata_conformance.profiles.databricks import DatabricksProfile
from strata_conformance.profiles.snowflake import SnowflakeProfile
from strata_databricks.databricks.warehouse import DatabricksWarehouse
from strata_snowflake import SnowflakeWarehouse

SqlOnly = runpy.run_path(str(Path(__file__).parents[1] / "plugins/bigquery/tests/test_conformance.py"))["SqlOnly"]
#: The warehouse, its URL, its profile, and its feed's column with the values for a row that came and one that went.
CLOUDS = {
    "snowflake": (
        SnowflakeWarehouse,
        "snowflake://me@local/db/models",
        SnowflakeProfile,
        "METADATA$ACTION INSERT DELETE",
    ),
    "bigquery": (SqlOnly, "bigquery://p/models", BigQueryProfile, "_CHANGE_TYPE UPDATE DELETE"),
    "databricks": (
        DatabricksWarehouse,
        "databricks://example.invalid/main/models",
        DatabricksProfile,
        "_change_type update_postimage update_preimage",
    ),
}
TICK = timedelta(microseconds=1)


class FedLab(Lab):
    """Call `commit` after changing a source. Its versions are copies, and its feed is their differences."""

    def __init__(self, cloud, folder):
        warehouse, url, profile, self.feed_column = CLOUDS[cloud]
        self.cloud, self.has_feed, self.lost, self.sent = cloud, True, set(), []
        self.now, self.commits, self.origin = datetime(2025, 1, 1, tzinfo=UTC), {}, 0
        travelling = type(
            "Travelling", (profile,), {"rewrite": lambda it, tree: profile.rewrite(it, self._travel(tree))}
        )
        super().__init__(Generated(warehouse, url, travelling()), folder)
        self.intercept = self._with_markers

    def commit(self, short, after=timedelta(minutes=5)):
        table, self.now = self.relation(short), self.now + after
        commits = self.commits.setdefault(table.name, [])
        copy = f'"{table.name}_v{len(commits)}"'
        self.subject._database.execute(f'CREATE TABLE {copy} AS FROM "{table.schema}"."{table.name}"')
        commits.append((self.now, copy))

    def _with_markers(self, warehouse):
        tables, execute = warehouse.tables, warehouse.execute

        def marked(table, commits):
            marker = f"{self.origin}/{len(commits) - 1}"
            return replace(table, identity=str(self.origin), marker=marker) if commits else table

        def watched(sql):
            self.sent.append(sql)
            if "CURRENT_TIMESTAMP()" in sql:
                now = int(self.now.timestamp() * 1e6) if self.cloud == "bigquery" else str(self.now)
                return [(now,)]
            return execute(sql)

        warehouse.execute = watched
        warehouse.tables = lambda asked: {
            at: marked(table, self.commits.get(at.name, ())) for at, table in tables(asked).items()
        }

    def _travel(self, statement):
        statement = statement.copy()
        for table in list(statement.find_all(exp.Table)):
            if table.parent and not table.find_ancestor(exp.Table) and (rows := self._rows(table)):
                table.replace(parse_one(rows, read="duckdb").subquery("travelled"))
        return statement

    def _rows(self, table):
        text = table.sql(self.cloud)
        is_change = re.search(r"CHANGES\b", text, re.IGNORECASE)
        if not is_change and not (table.args.get("when") or table.args.get("version")):
            return None
        [name] = [name for name in self.commits if name in text]
        commits = self.commits[name]
        if self.cloud == "databricks":
            ends = [int(each.name) for each in table.find_all(exp.Literal) if each.is_int]
            ends[0] -= bool(is_change)
        else:
            moments = [datetime.fromisoformat(each) for each in re.findall(r"'(2\d{3}-[^']+)'", text)]
            if self.cloud == "bigquery" and is_change:
                if moments[1] - moments[0] > timedelta(days=1):
                    raise RuleBroken("one call of CHANGES covers a day at most")
                moments = [moment - TICK for moment in moments]
            ends = [sum(at <= moment for at, _ in commits) - 1 for moment in moments]
        if not is_change:
            return f"SELECT * FROM {commits[ends[0]][1]}"
        if not self.has_feed:
            raise WarehouseError("the table has no change feed")
        column, came, went = self.feed_column.split()
        steps = [
            (commits[at - 1][1], commits[at][1])
            for at in range(max(ends[0], 0) + 1, ends[1] + 1)
            if at not in self.lost
        ]
        return " UNION ALL ".join(
            f"""SELECT *, '{kind}' AS "{column}" FROM (SELECT * FROM {one} EXCEPT ALL SELECT * FROM {other}) AS d"""
            for old, new in steps or [(commits[0][1],) * 2]
            for kind, one, other in ((came, new, old), (went, old, new))
        )
