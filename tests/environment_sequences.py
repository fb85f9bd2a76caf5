"""Production and two environments, through random edits, changes, runs, promotions and kills."""

import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from dying import doomed

from strata_adapters import StrataError, connect, load_project
from strata_adapters.errors import ConnectionFailed

#: For each model, its versions: clauses and SQL. Some differ in no row, some in a few, and some in their columns.
VERSIONS = {
    "base": [
        ("", "select id, g, v from s"),
        ("", "select id, g, v + 0 as v from s"),
        ("", "select id, g, case when id < 2 then 7 else v end as v from s"),
        ("", "select id, g, v, 1 as extra from s"),
        ("partition_by [g]", "select id, g, v from s where id <> 3"),
    ],
    "sums": [
        ("partition_by [g]", "select g, sum(v) as v from base group by g"),
        ("", "select g, sum(v) as v from base group by g"),
        ("", "select g, max(v) as v from base group by g"),
    ],
    "joined": [
        ("", "select b.id, b.v, d.label from base b left join dim d on d.g = b.g"),
        ('check "id >= 0"', "select b.id, b.v, d.label from base b left join dim d on d.g = b.g"),
        ("", "select b.id, b.v, d.label from base b join dim d on d.g = b.g"),
    ],
    "total": [("", "select count(*) as n, max(v) as v from sums"), ("", "select count(v) as n, min(v) as v from sums")],
}
HISTORY = "model seen { merge_strategy: upsert unique_key [id] sql { select id, max(v) as v from base group by id } }"
PLACES = (None, "one", "two")
STEPS = 14


class EnvironmentSequence:
    """Each of the PLACES has a branch, which names a version of each model. None is production."""

    def __init__(self, place, pick, counts):
        self._place, self._pick, self._counts = place, pick, counts
        self._branches = {env: dict.fromkeys(VERSIONS, 0) for env in PLACES}
        self._partial = pick.choice(["auto", "always", "always"])
        self._merged = set()

    def play(self):
        pick = self._pick
        self._place.write(f'partial = "{self._partial}"\n{self._place.settings}', "strata.toml")
        self._place.sql(
            f"create table s as {self._rows(8)}",
            "create table dim as select * from (values (0, 'a'), (1, 'b')) t(g, label)",
        )
        self._run(None)
        for _ in range(STEPS):
            step = pick.choice(
                [self._change] * 2 + [self._edit] * 3 + [self._run] * 4 + [self._promote] * 2 + [self._drop]
            )
            env = pick.choice(PLACES if step in (self._change, self._run) else PLACES[1:])
            before = self._production() if env and step in (self._edit, self._run, self._drop) else None
            step(env)
            assert before is None or self._production() == before, "an environment changed production"
            self._check(pick.choice(PLACES))
        for env in PLACES:
            assert self._project(env).run().ok
            assert self._check(env) == len(VERSIONS)

    def _rows(self, count):
        pick = self._pick
        rows = (
            f"({pick.randrange(12)}, {pick.randrange(4)}, {pick.choice(['cast(null as int)', 1, 2, 3])})"
            for _ in range(count)
        )
        return f"select * from (values {', '.join(rows)}) t(id, g, v)"

    def _change(self, _):
        pick = self._pick
        where = f"where id = {pick.randrange(12)}"
        changes = [
            f"insert into s {self._rows(2)}",
            f"delete from s {where}",
            f"update s set g = {pick.randrange(4)} {where}",
        ]
        self._place.sql(pick.choice([*changes, f"update dim set label = '{pick.choice('xyz')}' where g = 1"]))

    def _edit(self, env):
        name = self._pick.choice(["base", *VERSIONS])
        self._branches[env][name] = self._pick.randrange(len(VERSIONS[name]))
        if self._pick.random() < 0.7:
            self._run(env)

    def _run(self, env):
        if not self._cut_off(env, "run"):
            report = self._project(env).run(self._pick.choice([(), (), (), ["+sums"], ["+joined"]]))
            assert report.ok, [model.error for model in report.models]
            self._counts.update(("by key" if model.keys else model.action.value) for model in report.models if env)

    def _promote(self, env):
        """The branch is merged once promotion has begun."""
        if self._pick.random() < 0.6:
            self._run(env)
        before = self._production()
        was_cut_off = self._cut_off(env, "promote")
        try:
            report = self._project(env).promote()
        except StrataError as error:
            assert error.exit_code == 2 or "Nothing was promoted" in str(error), error
            assert was_cut_off or self._production() == before
            self._counts["refused"] += 1
            return
        assert report.ok, [model.error for model in report.models]
        self._counts.update(model.action.value for model in report.models if model.action == "promoted")
        self._branches[None] = dict(self._branches[env])
        reasons = {reason.code for model in self._project(None).status().models for reason in model.reasons}
        assert "definition_changed" not in reasons

    def _drop(self, env):
        if env in [each.name for each in self._project(None).environments()]:
            self._project(env).drop_environment()

    def _cut_off(self, env, command):
        chance, writes = self._pick.random(), self._pick.randint(1, 6 if self._place.kind == "lake" else 25)
        if chance < 0.04 and env:
            self._project(env)
            script, now = Path(__file__).with_name("dying.py"), datetime.now(UTC).isoformat()
            words = [self._place.folder, self._place.url, now, "*", str(writes), env, command]
            code = subprocess.run([sys.executable, script, *words], capture_output=True).returncode
            self._counts["killed"] += code == -signal.SIGKILL
        elif chance < 0.25:
            project = self._project(env, doomed(self._place.url, writes, self._disconnect))
            with suppress(StrataError):
                project.run(threads=1) if command == "run" else project.promote()
        return chance < 0.25

    def _disconnect(self):
        self._counts["cut off"] += 1
        raise ConnectionFailed("the connection was lost")

    def _project(self, env, warehouse=None):
        versions = ((name, *VERSIONS[name][number]) for name, number in self._branches[env].items())
        self._place.write("\n".join([HISTORY, *(f"model {n} {{ {c} sql {{ {sql} }} }}" for n, c, sql in versions)]))
        return load_project(self._place.folder, warehouse=warehouse, env=env)

    def _production(self):
        with connect(self._place.url) as warehouse:
            tables = [warehouse.model_relation(name) for name in (*VERSIONS, "seen")]
            found = warehouse.tables([*tables, warehouse.state_relation("receipts")])
            rows = {at: Counter(warehouse.execute(f"SELECT * FROM {warehouse.dialect.relation(at)}")) for at in found}
        merged = {row[0] for row in rows.get(tables[-1], ())}
        assert merged >= self._merged, "production lost merged rows"
        self._merged = merged
        return found, rows

    def _check(self, env):
        """Every fresh table equals its SQL over the sources. Returns their number."""
        if env and env not in [each.name for each in self._project(None).environments()]:
            return 0
        fresh = [
            each.name for each in self._project(env).status().models if each.state == "fresh" and each.name != "seen"
        ]
        steps = ", ".join(f"{name} as ({VERSIONS[name][number][1]})" for name, number in self._branches[env].items())
        schema = f"{self._place.schema}__{env}" if env else self._place.schema
        with connect(self._place.url) as warehouse:
            for name in fresh:
                queries = (f"select * from {schema}.{name}", f"with {steps} select * from {name}")
                found, wanted = (Counter(warehouse.execute(query)) for query in queries)
                assert found == wanted, f"{schema}.{name} is fresh, and differs from its SQL"
        self._counts["checked"] += len(fresh)
        return len(fresh)
