"""What no stand-in has: commit tokens, kinds of table, and grants."""

import json
from types import SimpleNamespace

import pytest

from strata_adapters import PartitionKey, WarehouseError, connect
from strata_adapters.errors import Refusal
from strata_adapters.tables import Column, DataType, Kind, Relation
from strata_adapters.warehouse import Staged

TABLE, STAGE = Relation("T", "MODELS"), Relation("STAGE", "MODELS")


SCAN = {"operation": "TableScan", "expressions": ["DS"]}
PLAIN = [{"operation": "Result", "expressions": ["T.DS", 'T."a (b)"']}, SCAN]
MASKED = [{"operation": "Result", "expressions": ["IFF(CURRENT_ROLE() = 'HR', T.DS, null)"]}, SCAN]
FILTERED = [PLAIN[0], {"operation": "DynamicSecureView", "objects": ['"T (+ RowAccessPolicy)"']}]


def warehouse_with(
    *, kind="BASE TABLE", iceberg="NO", clustering=None, token=7, options="", plan=PLAIN, ddl="", collation=None
):
    """A warehouse that answers for the tables T and BROKEN, and the statements that it was sent."""
    warehouse, sent = connect(f"snowflake://me@local/db/models?host=127.0.0.1{options}"), []
    column = ("DS", "TEXT" if collation else "DATE", None, None, None, collation)

    def send(sql):
        sent.append(sql)
        if "INFORMATION_SCHEMA" in sql:
            about = (kind, "made", "ddl", clustering, iceberg, "NO", "NO")
            return [("MODELS", name, *column, *about) for name in ("T", "BROKEN")]
        if "COMMIT_TIME" in sql and (token is None or "BROKEN" in sql):
            raise WarehouseError("no such table")
        if "COMMIT_TIME" in sql:
            return [(token, json.dumps({"Operations": [plan]}))]
        return [(collation if "COLLATION(" in sql else ddl,)]

    warehouse.send = send
    return warehouse, sent


def marker(**facts):
    return warehouse_with(**facts)[0].tables([TABLE])[TABLE].marker


def test_the_marker_follows_the_commit_token():
    assert None is not marker(token=1) == marker(token=1) != marker(token=2)


@pytest.mark.parametrize(
    "facts",
    [
        {"kind": "VIEW"},
        {"kind": "EXTERNAL TABLE"},
        {"iceberg": "YES"},
        {"token": None},
        {"plan": MASKED},
        {"plan": FILTERED},
        {"plan": [{"operation": "Result", "expressions": ["'***'"]}, SCAN]},
        {"options": "&trust_metadata=false"},
    ],
)
def test_there_is_no_marker_where_it_could_mislead(facts):
    assert marker(**facts) is None


def test_many_tables_take_two_statements():
    warehouse, sent = warehouse_with()
    assert list(warehouse.tables([TABLE, *(Relation(f"T{n}", f"S{n}") for n in range(300))])) == [TABLE]
    assert len(sent) == 2


@pytest.mark.parametrize(("last", "verbs"), [("b", ["CREATE", "PUT", "COPY"]), (None, ["CREATE", "INSERT"])])
def test_no_file_with_a_blank_line_is_staged(last, verbs):
    warehouse, sent = warehouse_with()
    rows = SimpleNamespace(columns=(Column("G", DataType(Kind.STRING)),), texts=lambda: iter([("a",), (last,)]))
    warehouse.load(TABLE, rows)
    assert [sql.split()[0] for sql in sent] == verbs


def test_a_rebuild_keeps_the_table_unless_its_columns_change_and_then_copies_grants():
    warehouse, sent = warehouse_with(clustering="LINEAR(DS)")
    existing = warehouse.tables([TABLE])[TABLE]
    assert warehouse.replace_table(Staged(STAGE, TABLE, existing.columns, (), existing)) == "made"
    warehouse.replace_table(Staged(STAGE, TABLE, existing.columns * 2, (PartitionKey("ds"),), existing))
    assert [sql for sql in sent if not sql.startswith("SELECT")] == [
        'ALTER TABLE "MODELS"."T" DROP CLUSTERING KEY',
        'INSERT OVERWRITE INTO "MODELS"."T" SELECT * FROM "MODELS"."STAGE"',
        'CREATE OR REPLACE TABLE "MODELS"."T" COPY GRANTS AS SELECT * FROM "MODELS"."STAGE"',
        'ALTER TABLE "MODELS"."T" CLUSTER BY ("DS")',
    ]


def test_one_table_that_fails_leaves_the_others_their_markers():
    found = warehouse_with()[0].tables([broken := Relation("BROKEN", "MODELS"), TABLE])
    assert (found[broken].marker, found[TABLE].marker) == (None, "made/ddl/7")


@pytest.mark.parametrize(
    ("ddl", "lost"),
    [
        ("create or replace TABLE T (DS DATE WITH MASKING POLICY unknown_policy);", "masking policy"),
        ("create or replace TABLE T (DS DATE) WITH ROW ACCESS POLICY unknown_policy;", "row access policy"),
        ("create or replace TABLE T (DS DATE WITH TAG (DB.S.PII='it''s'));", "tag"),
    ],
)
def test_a_table_with_a_policy_or_a_tag_is_neither_replaced_nor_copied(ddl, lost):
    warehouse, sent = warehouse_with(ddl=ddl)
    existing = warehouse.tables([TABLE])[TABLE]
    with pytest.raises(Refusal, match=f"would lose its {lost}"):
        warehouse.replace_table(Staged(STAGE, TABLE, existing.columns * 2, (), existing))
    assert warehouse.is_under_policy([TABLE])
    assert all(sql.startswith("SELECT") for sql in sent)


def test_words_in_a_name_or_a_comment_are_no_policy():
    ddl = """create or replace TABLE T ("with tag" DATE COMMENT 'needs a \\' masking policy');"""
    assert not warehouse_with(ddl=ddl)[0].is_under_policy([TABLE])


@pytest.mark.parametrize(("collation", "kind"), [("en-ci", Kind.OTHER), ("trim", Kind.OTHER), ("utf8", Kind.STRING)])
def test_a_table_and_a_query_of_it_agree_on_a_collation(collation, kind):
    warehouse, _ = warehouse_with(collation=collation)
    described = SimpleNamespace(name="DS", type_code=2, precision=None, scale=None, internal_size=None)
    warehouse._sessions.describe = lambda _: [described]
    [column] = warehouse.tables([TABLE])[TABLE].columns
    assert (column.type.kind, warehouse.describe("SELECT * FROM t")) == (kind, (column,))
    assert "'utf8'" in warehouse.dialect.comparable("DS", column.type)


def test_rows_are_staged_out_of_reach_of_the_models_future_grants():
    with warehouse_with()[0].staging(TABLE) as stage:
        assert stage.schema == "_STRATA"
