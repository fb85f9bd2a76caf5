"""Two copies of one project go through the same edits, changes, selections and failures. One has Strata switched on.

STRATA_DBT_STEPS and STRATA_SEED set the length and the seed of a longer run; add -s to see the steps.
"""

import json
import os
import random
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from dbt import every_kind
from dbt.conftest import OURS, Programs, Target

from support import tool_environment

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dbt")]
STEPS, SEED = int(os.environ.get("STRATA_DBT_STEPS", "5")), int(os.environ.get("STRATA_SEED", "1"))
COLUMNS = (
    "select table_schema, table_name, column_name, data_type, ordinal_position from information_schema.columns"
    " where table_schema in ('marts', 'raw')"
)
DESCRIBED = {
    "duckdb": "select table_name, column_name, comment from duckdb_columns() where schema_name = 'marts' union all"
    " select table_name, '', comment from duckdb_tables() where schema_name = 'marts'",
    "postgres": "select relname, attname, concat(relacl, obj_description(c.oid), col_description(c.oid, attnum),"
    " (select count(*) from pg_index i join pg_class x on x.oid = i.indexrelid"
    " where indrelid = c.oid and x.relname not like 'strata%')) from pg_class c join pg_attribute on attrelid = c.oid"
    " where relnamespace = 'marts'::regnamespace and attnum > 0 and relkind in ('r', 'm')",
}


class Copy:
    def __init__(self, box, is_on):
        self.box, self._switch = box, {"strata_enabled": is_on}
        box.query(every_kind.SOURCES)
        box.write('partial = "always"', "strata.toml")
        for name, text in every_kind.FILES.items():
            box.write(text, name)
        if box.kind == "duckdb":
            box.write(every_kind.PYTHON, "models/scored.py")
        box.models(**{name: text.replace("$", "0") for name, text in every_kind.models(box.kind).items()})

    def run(self, words, variables):
        code = self.box.call("dbt", *words, "--vars", json.dumps(variables | self._switch), "--threads", "2").code
        results = json.loads((self.box.folder / "target/run_results.json").read_text())["results"]
        self.messages = {each["unique_id"]: each["message"] for each in results}
        return code, {each["unique_id"]: (each["status"], each["failures"]) for each in results}

    def tables(self):
        """PostgreSQL drops a view with the table under it, which a refresh in part has no need to do."""
        box = self.box
        listed = box.query(COLUMNS)
        listed = {row for row in listed if row[1] != "leaf" or box.kind == "duckdb"}
        names = {f"{schema}.{name}" for schema, name, *_ in listed} | (
            {"marts.kept"} if box.kind == "postgres" else set()
        )
        rows = {name: Counter(box.query(f"select * from {name}")) for name in sorted(names - {"marts.file"})}
        return rows | {"columns": listed, "described": set(box.query(DESCRIBED[box.kind]))}

    def compiled(self):
        folder = self.box.folder / "target/compiled"
        return {
            file.relative_to(folder): file.read_text().replace(self.box.name, "db")
            for file in folder.rglob("*.sql")
            if file.is_file()
        }


def a_change(pick, step):
    number = pick.randrange(12)
    return pick.choice(
        [
            f"update raw.orders set cents = {pick.choice([2, 9, 60])} where id % 29 = {number}",
            f"update raw.orders set person = {number}, ds = ds + 1 where id = {pick.randrange(60)}",
            f"insert into raw.orders values ({100 + step}, {number}, '2025-02-01', 5)",
            f"delete from raw.orders where person = {number}",
            f"update raw.people set region = 2 - region, changed_at = changed_at + interval '1d' where id = {number}",
            f"insert into raw.inbox values ({step})",
        ]
    )


BREAKS = [
    ("update raw.orders set cents = null where id % 20 = 3", "update raw.orders set cents = 1 where cents is null"),
    ("update raw.people set name = null where id = 1", "update raw.people set name = 'p' where name is null"),
]


def test_dbt_ends_the_same_with_strata_as_without(new_target):
    play(new_target, STEPS, random.Random(SEED))


@pytest.mark.parametrize("version", ["1.10", "1.12"])
def test_so_do_its_other_versions(version, tmp_path_factory):
    left_out = f"--excludes={Path(__file__).with_name('left_out.txt')}"
    needed = [f"dbt-core=={version}.*", "dbt-duckdb", "dbt-postgres", *OURS]
    folder = tool_environment(f"dbt-{version}", "--no-sources", left_out, *needed).parent
    with closing(Programs(folder, tmp_path_factory.mktemp("dbt"))) as programs:
        play(lambda: Target(tmp_path_factory.mktemp("target"), programs, "duckdb"), STEPS // 4, random.Random(SEED))


def play(new_target, steps, pick):
    plain, ours = copies = Copy(new_target(), False), Copy(new_target(), True)
    models, mending, picks = every_kind.models(ours.box.kind), [], Counter()
    for step in range(steps + 1):
        statements, files, words, variables = [], {}, ["build"], {}
        for statement, name in mending:
            statements += [statement] if statement else []
            files |= {f"models/{name}.sql": models[name].replace("$", "0")} if name else {}
        mending = []
        if step == 1:
            statements = ["update raw.orders set cents = 3 where id = 0"]
        elif step:
            statements += [a_change(pick, step * 3 + each) for each in range(pick.choice([0, 1, 2, 3]))]
            name, chance = pick.choice(list(models)), pick.random()
            if chance < 0.25:
                files[f"models/{name}.sql"] = models[name].replace("$", str(pick.randrange(3)))
            elif chance < 0.35:
                files[f"models/{name}.sql"], mending = models[name].replace("$", "no_such_column"), [(None, name)]
            elif chance < 0.55:
                statement, mend = pick.choice(BREAKS)
                statements, mending = [*statements, statement], [(mend, None)]
            elif chance < 0.65:
                files["seeds/regions.csv"] = f"id,label\n0,north\n2,east{step}\n"
            elif chance < 0.7:
                variables = {"shift": step}
            selections = [["--select", f"{name}+"], ["--exclude", name], ["--select", "steps+", "--full-refresh"]]
            words = [pick.choice(["build"] * 3 + ["run"]), *pick.choice([[]] * 9 + selections)]
        print(step, statements, list(files), words, variables)
        for copy in copies:
            copy.box.query("; ".join(statements) or "select 1")
            for path, text in files.items():
                copy.box.write(text, path)
        wanted, found = (copy.run(words, variables) for copy in copies)
        assert found == wanted, json.dumps(ours.messages, indent=0)
        assert step or found[0] == 0, json.dumps(ours.messages, indent=0)
        assert ours.tables() == plain.tables()
        assert ours.compiled() == plain.compiled()
        picks.update(str(message).partition(" ")[0] for message in ours.messages.values())
    print(picks["FRESH"], "fresh,", picks["REFRESHED"], "in part")
    assert picks["FRESH"] and picks["REFRESHED"]
    log = (ours.box.folder / "logs/dbt.log").read_text()
    assert "FRESH" in log and "Strata:" not in log
    assert not (plain.box.folder / ".strata").exists()
