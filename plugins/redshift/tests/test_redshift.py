"""Redshift's SQL on DuckDB, and its driver on PostgreSQL. Only STRATA_TEST_REDSHIFT_URL reaches the real service."""

import os
import sys
from contextlib import closing

import pytest
import sqlglot
from postgres_server import IN_URL, PASSWORD

from strata_adapters import connect, get_dialect, load_project
from strata_adapters.errors import Refusal
from strata_adapters.tables import Column, DataType, Kind
from strata_adapters.warehouse import Settings
from strata_conformance import ConformanceSuite, Generated, Live, RuleBroken
from strata_conformance.lab import Lab
from strata_conformance.profiles.redshift import RedshiftProfile
from strata_redshift.warehouse import RedshiftWarehouse
from support import Sandbox


@pytest.mark.slow
@pytest.mark.sampled(every=3)
class TestGenerated(ConformanceSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def subject(cls):
        return Generated(RedshiftWarehouse, "redshift://user@127.0.0.1/dev", RedshiftProfile())

    def test_an_upsert_sees_a_trailing_blank(self, subject, tmp_path):
        with closing(Lab(subject, tmp_path)) as lab:
            lab.table("raw", "id int64, v string", (1, "a"))
            lab.model("m", "select * from $raw", "merge_strategy: upsert unique_key [id]")
            lab.run()
            lab.update("raw", {"v": "a "}, id=1)
            lab.run()
            assert lab.rows("m") == lab.expected("id int64, v string", (1, "a "))


def test_the_layout_sorts_by_the_columns_behind_the_keys_and_never_distributes_on_them():
    clause = get_dialect("redshift").partition_clause(["region", "date_trunc('month', ts)", "year(ts)"])
    assert clause == 'DISTSTYLE EVEN COMPOUND SORTKEY ("region", "ts")'


@pytest.mark.parametrize(
    "layout", ["", "DISTKEY (ds)", "DISTSTYLE EVEN SORTKEY (gone)", "DISTSTYLE EVEN SORTKEY (ds, ds)"]
)
def test_the_rules_refuse(layout):
    create = sqlglot.parse_one(f"CREATE TABLE t {layout} AS SELECT ds FROM s", read="redshift")
    with pytest.raises(RuleBroken):
        RedshiftProfile().check_layout(create, [Column("ds", DataType(Kind.DATE))])


@pytest.mark.slow
@pytest.mark.sampled(every=5)
@pytest.mark.xdist_group("redshift")
class TestLive(ConformanceSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def subject(cls, stand_in):
        if real := os.environ.get("STRATA_TEST_REDSHIFT_URL"):
            return Live(real, service="Amazon Redshift", real=True)
        replaced = {"STRTOL": r"(?i)\bSTRTOL\(", "layout clauses": " DISTSTYLE ", "SVV views": r"(?i)\bsvv_"}
        replaced["COLLATE"] = r"\bCOLLATE\("
        replaced["late-binding views"] = "WITH NO SCHEMA BINDING"
        bound = ("an_environments_view_does_not_hold_production_up", "a_view_passes_changes_on_and_follows_its_table")
        gaps = dict.fromkeys(bound, "PostgreSQL has no late-binding views")
        service = "its driver on PostgreSQL, layout clauses removed"
        return Live(stand_in, service=service, real=False, replaced=replaced, gaps=gaps)

    def test_grants_and_views_survive_new_columns(self, tmp_path, stand_in):
        with connect(stand_in) as db:
            for sql, theirs in (("1 as a", "CREATE ROLE reader"), ("2 as a, 3 as b", None)):
                Sandbox(tmp_path).write(f"model kept {{ sql {{ select {sql} }} }}")
                assert load_project(tmp_path, warehouse=stand_in).run().ok
                for statement in (
                    (theirs, "GRANT SELECT ON kept TO reader", "CREATE VIEW v AS SELECT a FROM kept") if theirs else ()
                ):
                    db.execute(statement)
            assert db.execute("SELECT a, has_table_privilege('reader', 'kept', 'SELECT') FROM v") == [[2, True]]

    def test_new_columns_give_back_no_revoked_access(self, stand_in):
        with connect(f"{stand_in}&schema=closed") as db:
            db.create_schemas()
            db.execute("CREATE ROLE barred")
            db.execute("ALTER DEFAULT PRIVILEGES IN SCHEMA closed GRANT SELECT ON TABLES TO barred")
            db.materialize("m", "SELECT 1 AS a")
            db.execute("REVOKE ALL ON closed.m FROM barred")
            db.materialize("m", "SELECT 1 AS a, 2 AS b")
            assert db.execute("SELECT has_table_privilege('barred', 'closed.m', 'SELECT')") == [[False]]

    @pytest.mark.parametrize(
        ("attach", "lost"),
        [
            ("ALTER TABLE {} ENABLE ROW LEVEL SECURITY", "row-level security"),
            ("INSERT INTO svv_attached_masking_policy VALUES ('public', '{}')", "masking policies"),
            ("GRANT SELECT (a) ON {} TO PUBLIC", "column grants"),
        ],
    )
    def test_a_table_with_a_policy_can_gain_columns_and_is_never_swapped(self, tmp_path, stand_in, attach, lost):
        name = lost[:3]

        def build(columns):
            Sandbox(tmp_path).write(f"model {name}_kept {{ sql {{ select {columns} }} }}")
            return load_project(tmp_path, warehouse=stand_in).run().models[0]

        with connect(stand_in) as db:
            build("1 as a")
            db.execute(attach.format(f"{name}_kept"))
            assert build("2 as a, 3 as b").ok
            assert f"would lose its {lost}" in build("4 as b, 5 as a").error
            assert db.execute(f"SELECT * FROM {name}_kept") == [[2, 3]]

    def test_an_ordinary_user_needs_no_right_to_make_schemas_and_swaps_only_on_trust(self, stand_in):
        with connect(stand_in) as db:
            db.execute(f"CREATE ROLE etl LOGIN PASSWORD '{PASSWORD}'")
            for schema in ("given", "given_state"):
                db.execute(f"CREATE SCHEMA {schema}")
                db.execute(f"GRANT ALL ON SCHEMA {schema} TO etl")
        url = f"{stand_in.replace('//strata:', '//etl:')}&schema=given"
        with RedshiftWarehouse(Settings(url, state_schema="given_state")) as db:
            db.materialize("m", "SELECT 1 AS a")
            with pytest.raises(Refusal, match="cannot see which policies"):
                db.materialize("m", "SELECT 2 AS b")
        with RedshiftWarehouse(Settings(f"{url}&trust_catalog=true", state_schema="given_state")) as db:
            db.materialize("m", "SELECT 2 AS b")
            assert db.execute("SELECT b FROM given.m") == [[2]]

    def test_a_key_that_ignores_case_is_seen(self, tmp_path, stand_in):
        with connect(stand_in) as db:
            db.execute("CREATE TABLE names (name VARCHAR(9) COLLATE case_insensitive, n INT)")
            db.execute("INSERT INTO names VALUES ('ann', 1), ('Ann', 2), ('bo', 3)")
            Sandbox(tmp_path).write("model named { partition_by [name] sql { select name, n from names } }")
            project = load_project(tmp_path, warehouse=stand_in)
            assert project.run().ok
            db.execute("UPDATE names SET name = 'ANN' WHERE n = 1")
            assert project.run().ok
            assert db.execute("SELECT name FROM named ORDER BY n") == [["ANN"], ["Ann"], ["bo"]]
            [table] = db.tables([db.model_relation("names")]).values()
            assert (table.columns[0].type.kind, table.columns) == (Kind.OTHER, db.describe("SELECT * FROM names"))
            assert project.run().models[0].action == "skipped"

    def test_no_setting_outlives_its_transaction(self, stand_in):
        with connect(stand_in, timezone="Asia/Tokyo") as db:
            assert db.execute("SHOW timezone") == [["Asia/Tokyo"]]
            db.execute("VACUUM pg_am")
            assert not db._send("SELECT name FROM pg_settings WHERE source = 'session'").fetchall()

    @pytest.mark.parametrize(
        ("trouble", "code", "words"),
        [("password", 1, "authentication failed"), ("driver", 2, "redshift-connector"), ("drop", 1, "was lost")],
    )
    def test_one_clear_message_with_no_secret(self, tmp_path, stand_in, monkeypatch, trouble, code, words):
        if trouble == "driver":
            monkeypatch.setitem(sys.modules, "redshift_connector", None)
        dropping = "SELECT pg_terminate_backend(pg_backend_pid())"
        monkeypatch.setattr(RedshiftWarehouse, "replace_table", lambda self, _: self.execute(dropping))
        box = Sandbox(tmp_path)
        box.write(f"model {trouble}_case {{ sql {{ select 1 as n }} }}")
        finished = box.strata(
            "run", "--warehouse", stand_in.replace(IN_URL, "hunter2") if trouble == "password" else stand_in
        )
        assert (finished.code, words in finished.err, finished.err.count("error:")) == (code, True, 1)
        assert not any(secret in finished.out + finished.err for secret in (PASSWORD, IN_URL, "hunter2"))
