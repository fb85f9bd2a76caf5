"""Tokens, grants, the audit log and the seal between workspaces, through the command line."""

import sqlite3

import pytest
import sqlalchemy as sa

from strata_adapters.catalog.index import schema
from strata_adapters.catalog.index.scope import Scope, workspace_id
from strata_adapters.commands.connection import open_lake
from strata_adapters.errors import ProjectError


def principal(lake, name, *grants):
    token = lake.ok("add-principal", name)["token"]
    for grant in grants:
        lake.ok("grant", name, *grant.split())
    return lake.holding(token)


def events(lake, *options):
    return [
        (e["actor"], e["action"], e["outcome"], e["subject"]) for e in reversed(lake.ok("audit", *options)["events"])
    ]


def test_a_principal_with_no_grant_sees_and_does_nothing(local):
    local.table("t")
    ann = principal(local, "ann")
    assert ann.ls() == []
    for words in (("show", "t"), ("drop", "t"), ("create", "schema", "s"), ("create", "catalog", "c"), ("audit",)):
        ann.refused(*words)
    assert ann.strata("query", "select * from t").code == 2
    assert local.ls("main.default") == ["main.default.t"]


@pytest.mark.parametrize("on", ["", "main", "main.default", "main.default.t"])
def test_a_role_is_inherited_downward_until_it_is_revoked(local, on):
    local.table("t")
    ann = principal(local, "ann", f"viewer {on}")
    assert ann.rows("select * from t") == [[1]]
    assert [(g["principal"], g["role"]) for g in local.ok("grants", "t")["grants"]] == [("ann", "viewer")]
    local.ok("revoke", "ann", *on.split())
    assert ann.strata("query", "select * from t").code == 2


def test_a_grant_on_one_table_shows_the_way_to_it_and_no_neighbour(local):
    local.ok("create", "schema", "other")
    local.table("mine"), local.table("theirs")
    ann = principal(local, "ann", "owner mine")
    assert [ann.ls(), ann.ls("main"), ann.ls("main.default")] == [["main"], ["main.default"], ["main.default.mine"]]
    assert "no create permission" in ann.refused("rename", "mine", "theirs")
    assert "no delete permission" in ann.refused("drop", "main.default")


@pytest.mark.parametrize(
    "words",
    [
        "catalog show {}",
        "catalog drop {}",
        "catalog get {} file out",
        "catalog import rows.csv {} --mode append",
        "catalog create table {} --column n:int",
        "catalog grant ann viewer {}",
        "catalog audit {}",
        "history {}",
        "query from({})",
    ],
)
def test_a_refusal_reads_the_same_whether_or_not_the_object_exists(local, words):
    local.write("n\n1\n", "rows.csv")
    ann = principal(local, "ann", "owner main")
    ask = [word.replace("({})", " {}") for word in words.split()]
    before = ann.strata(*(word.format("hr.pay.t") for word in ask))
    local.ok("create", "catalog", "hr"), local.ok("create", "schema", "hr.pay"), local.table("hr.pay.t")
    after = ann.strata(*(word.format("hr.pay.t") for word in ask))
    assert (after.code, after.out, after.err) == (before.code, before.out, before.err)
    assert after.code == 2


@pytest.mark.parametrize(
    "sql",
    [
        "select * from outer_view",
        "with x as (select * from secret) select * from x",
        "select (select max(n) from secret) from open",
        "select * from open where exists (from secret)",
        "select * from open, lateral (select * from secret)",
        "select * from open union all select * from secret",
        "select * from (with secret as (select 1) select * from secret), secret",
        "pivot secret on n using count(*)",
    ],
)
def test_every_object_that_a_query_touches_is_checked(local, sql):
    local.table("open"), local.table("secret")
    local.ok("create", "view", "inner_view", "--sql", "select * from secret")
    local.ok("create", "view", "outer_view", "--sql", "select * from inner_view")
    ann = principal(local, "ann", "viewer open", "viewer inner_view", "viewer outer_view")
    assert "no table or view" in ann.strata("query", sql).err
    local.ok("grant", "ann", "viewer", "secret")
    assert ann.strata("query", sql).code == 0


def test_a_view_cannot_read_a_file_for_whoever_runs_it(local):
    local.write("n\n1\n", "rows.csv")
    assert "not allowed" in local.refused("create", "view", "v", "--sql", "select * from read_csv('rows.csv')")


def test_a_run_reads_and_writes_as_its_principal(local):
    local.table("open"), local.table("secret")
    local.ok("create", "schema", "work")
    local.write("model a { from main.default.open } model b { from main.default.secret }", "models.strata")
    ann = principal(local, "ann", "viewer open", "viewer main.work").with_parameter("schema=work")
    assert "no create permission" in ann.strata("run", "--json").json["models"][0]["error"]
    local.ok("grant", "ann", "editor", "main.work")
    assert {m["name"]: m["action"] for m in ann.strata("run", "--json").json["models"]} == {"a": "built", "b": "failed"}
    assert local.show("main.work.a")["creator"] == "ann"
    assert ("ann", "read", "refused", "main.default.secret") in events(local)


def test_whoever_makes_an_object_owns_it(local):
    local.table("theirs")
    ann = principal(local, "ann", "editor main")
    ann.table("mine")
    ann.ok("drop", "mine")
    assert "no delete permission" in ann.refused("drop", "theirs")


def test_a_token_is_stored_only_as_a_hash_and_stops_when_revoked(local):
    issued = local.ok("add-principal", "ann")
    ann, second = local.holding(issued["token"]), local.holding(local.ok("add-token", "ann")["token"])
    assert ann.ls() == []
    local.ok("revoke-token", issued["id"])
    assert "the token is revoked" in ann.refused("ls")
    assert second.ls() == []
    assert not any(issued["token"][-43:].encode() in f.read_bytes() for f in local.folder.rglob("*") if f.is_file())
    local.ok("drop-principal", "ann")
    assert "not valid" in second.refused("ls")


def test_an_open_connection_loses_its_rights_at_once(local):
    local.table("t")
    issued = local.ok("add-principal", "ann")
    local.ok("grant", "ann", "viewer")
    with open_lake(local.url) as lake:
        ann = lake.acting_as(issued["token"])
        assert ann.show("t").rows == 1
        local.ok("revoke", "ann")
        with pytest.raises(ProjectError, match="there is no object"):
            ann.show("t")


def test_an_expired_an_empty_and_a_garbled_token_are_refused(local):
    token = local.ok("add-principal", "ann", "--expires-in", "1h")["token"]
    assert local.holding(token).ls() == []
    with sqlite3.connect(local.folder / "lake/.strata/index.sqlite") as index:
        index.execute("update strata_tokens set expires_at = datetime('now', '-1 second')")
    assert "expired" in local.holding(token).refused("ls")
    for bad in ("", " ", token[:-1], "x' or '1'='1"):
        assert "not valid" in local.holding(bad).refused("ls")


def test_every_write_and_every_refusal_is_audited(lake):
    ann = principal(lake, "ann", "owner main")
    lake.write("n\n1\n", "rows.csv")
    ann.ok("import", "rows.csv", "t", "--primary-key", "n")
    ann.refused("import", "rows.csv", "t", "--mode", "append")
    ann.ok("rollback", "t", lake.history("t")[0]["id"])
    for words in ("update t --tier gold", "rename t u", "create schema s", "move u s", "vacuum s.u", "drop s.u"):
        ann.ok(*words.split())
    for words in ("create volume v", "put v rows.csv", "drop v rows.csv", "grant ann viewer v", "revoke ann v"):
        ann.ok(*words.split())
    ann.refused("create", "catalog", "c"), ann.refused("show", "nothing")
    assert [f"{action} {outcome}" for _, action, outcome, _ in events(lake, "--actor", "ann")] == [
        *("import done", "import aborted", "import refused", "rollback done", "update done", "rename done"),
        *("create done", "move done", "vacuum done", "drop done", "create done", "put done", "remove done"),
        *("grant done", "revoke done", "create refused", "show refused"),
    ]
    newest = lake.ok("audit", "--last", "2")["events"]
    assert lake.ok("audit", "--last", "1", "--before", str(newest[0]["id"]))["events"] == newest[1:]


@pytest.fixture
def two_workspaces(lake):
    lake.ok("create", "workspace", "acme")
    acme = lake.with_parameter("workspace=acme")
    ours, theirs = lake.table("t", "select 'ours' as who"), acme.table("t", "select 'theirs' as who")
    acme.table("only_theirs")
    return acme, ours, theirs


def test_workspaces_are_sealed(lake, two_workspaces):
    acme, ours, theirs = two_workspaces
    ann = principal(acme, "ann", "owner")
    assert lake.holding(ann.token).rows("from t") == [["theirs"]]
    assert "not valid" in lake.with_parameter("workspace=default").holding(ann.token).refused("ls")
    assert "there is no object" in ann.refused("show", ours["id"])
    assert "cannot make another" in ann.refused("create", "workspace", "third")
    physical = lake.show("t")["place"], acme.show("t")["place"]
    assert ann.strata("query", f"from {physical[0]}").code == lake.strata("query", f"from {physical[1]}").code == 2
    assert lake.strata("query", "from acme.main.default.t").code == 2
    assert theirs["id"] not in str(lake.ok("audit")) and lake.ok("principals")["principals"] == []


def test_without_the_applications_filter_postgres_still_seals_and_sqlite_does_not(lake, two_workspaces, monkeypatch):
    principal(two_workspaces[0], "ann", "owner")
    with open_lake(lake.url) as opened:
        scope = opened.door.scope
        monkeypatch.setattr(Scope, "own", lambda self, table: sa.true())
        seen = {
            row.workspace_id for table in schema.metadata.sorted_tables for row in scope.rows(table, table.select())
        }
        sealed = scope.database.is_postgres
        assert seen == ({scope.workspace} if sealed else {scope.workspace, workspace_id("acme")})
        assert ("only_theirs" in [entry.name for entry in opened.door.entries.of_kind("table")]) is not sealed
        if sealed:
            with scope.reading() as connection:
                bypass = "select rolsuper or rolbypassrls from pg_roles where rolname = current_user"
                assert connection.scalar(sa.text(bypass)) is False
                unsealed = "relname like 'strata\\_%' and relkind = 'r' and not relforcerowsecurity"
                names = connection.scalars(sa.text(f"select relname from pg_class where {unsealed}")).all()
                assert names == [schema.VERSION_TABLE]


def test_the_migrations_make_the_tables_that_the_code_uses(lake):
    from alembic.autogenerate import compare_metadata
    from alembic.migration import MigrationContext

    def ours(name, kind, parents):
        return kind != "table" or name.startswith("strata_")

    with open_lake(lake.url) as opened, opened.door.scope.reading() as connection:
        options = {"version_table": schema.VERSION_TABLE, "include_name": ours}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), schema.metadata) == []


def test_an_index_of_version_1_opens_whole(local):
    from strata_adapters.catalog.index.migrations import upgrade

    own, path = workspace_id("default"), local.folder / "old.sqlite"
    with sa.create_engine(f"sqlite:///{path}").begin() as connection:
        upgrade(connection, "1")
        for id, parent, kind, name in ((own, None, "workspace", "default"), ("c", own, "catalog", "sales")):
            connection.exec_driver_sql(
                "insert into strata_objects (id, parent_id, workspace_id, kind, name, name_key, slug, tier, creator,"
                " created_at, ready) values (?, ?, ?, ?, ?, ?, ?, 'gold', 'me', '2025-01-01 00:00:00', 1)",
                (id, parent, own, kind, name, name, name),
            )
    old = local.with_parameter(f"index={path}")
    assert [(each["name"], each["tier"]) for each in old.ok("ls")["objects"]] == [("sales", "gold")]
    assert principal(old, "ann", "viewer sales").ls() == ["sales"]
