"""`strata catalog import`, and what the door checks on every write."""

import re
import shlex

import openpyxl
import pytest


def test_csv_json_and_parquet_give_the_same_table(local):
    local.write("id,day\n1,2025-03-14\n", "a.csv")
    local.write('{"id": 1, "day": "2025-03-14"}\n', "b.jsonl")
    local.parquet("c.parquet", "select 1 as id, date '2025-03-14' as day")
    local.write("id,day\n1,2025-03-14\n", "d.export")
    for words in (["a.csv"], ["b.jsonl"], ["c.parquet"], ["d.export", "--format", "csv"]):
        written = local.ok("import", *words)
        assert written["rows"] == 1 and written["object"]["name"] == words[0][0]
        assert local.rows(f"from {words[0][0]}") == [[1, "2025-03-14"]]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("id,day\n1,01/02/2025\n", [1, "2025-02-01"]),
        ("Sales report\n\nid,n\n1,2\n", [1, 2]),
        ("id,n\n1,n/a\n2,5\n3,6\n", [1, None]),
    ],
)
def test_the_advice_on_an_ambiguous_file_can_be_pasted(local, text, row):
    local.write(text, "t.csv")
    complaint = local.refused("import", "t.csv")
    assert "source" not in complaint
    local.ok("import", "t.csv", *shlex.split(re.search("--read '.*?'", complaint)[0]))
    assert local.rows("from t order by id limit 1") == [row]


def test_clauses_apply_to_an_append_and_only_those_for_reading_are_taken(local):
    local.load("t", "code,day\n7,2025-03-14\n", "--read", "columns { code: string }")
    local.load("t", "code,day\n8,01/02/2025\n", "--mode", "append", "--read", 'date_format: "%m/%d/%Y"')
    assert local.rows("from t order by code") == [["7", "2025-03-14"], ["8", "2025-01-02"]]
    for clause in ("skip_rws: 1", "freshness 1h", 'path: "other.csv"', "} model m { from t"):
        local.refused("import", "rows.csv", "u", "--read", clause)


def test_a_workbook_is_imported(local):
    book = openpyxl.Workbook()
    book.active.append(["note"])
    for row in (["code", "n"], ["007", 1]):
        (book["data"] if "data" in book else book.create_sheet("data")).append(row)
    book.save(local.folder / "t.xlsx")
    assert "--read 'sheet: " in local.refused("import", "t.xlsx")
    local.ok("import", "t.xlsx", "--read", 'sheet: "data"')
    assert local.rows("from t") == [["007", 1]]


def test_an_appended_decimal_keeps_its_digits(local):
    local.load("t", "n\n1\n", "--read", "columns { n: decimal(38,18) }")
    local.load("t", "n\n1.123456789012345678\n", "--mode", "append")
    assert local.rows("select max(n)::varchar from t") == [["1.123456789012345678"]]


def test_an_import_that_collides_gets_a_number(lake):
    lake.write("n\n1\n", "Sales.csv")
    lake.ok("create", "volume", "SALES")
    assert [lake.ok("import", "Sales.csv")["object"]["name"] for _ in range(2)] == ["Sales (2)", "Sales (3)"]
    assert lake.rows('from "sales (2)"') == [[1]]
    lake.ok("import", "Sales.csv", "x" * 128)
    assert lake.ok("import", "Sales.csv", "x" * 128)["object"]["name"] == "x" * 124 + " (2)"


def test_a_schema_as_the_target_takes_the_files_name(local):
    local.write("n\n1\n", "sales.csv")
    local.ok("create", "schema", "main.raw")
    assert local.ok("import", "sales.csv", "main.raw")["object"]["coordinate"] == "main.raw.sales"


def test_append_matches_columns_by_name_and_replace_keeps_the_object(lake):
    made = lake.load("t", "a,b\n1,x\n")["object"]
    lake.load("t", "B,a\ny,2\n", "--mode", "append")
    assert lake.rows("from t order by a") == [[1, "x"], [2, "y"]] and lake.show("t")["rows"] == 2
    assert lake.load("t", "c\n3\n", "--mode", "replace")["object"]["id"] == made["id"]
    assert lake.rows("from t") == [[3]]


@pytest.mark.parametrize("text", ["a,b\nten,x\n", "a,b\n1.5,x\n", "a,b,extra\n1,x,y\n"])
def test_an_append_that_would_lose_something_is_refused(local, text):
    local.load("t", "a,b\n1,x\n")
    local.write(text, "more.csv")
    local.refused("import", "more.csv", "t", "--mode", "append")
    assert local.rows("from t") == [[1, "x"]]


@pytest.mark.parametrize("name", ["missing.csv", "empty.csv", "broken.parquet", "broken.json", "what.xyz", "."])
def test_a_bad_file_leaves_no_table(local, name):
    for file, text in {"empty.csv": "", "broken.parquet": "PAR1", "broken.json": '{"a": ', "what.xyz": "a"}.items():
        local.write(text, file)
    assert name in local.refused("import", name, "t")
    assert local.ls("main.default") == []


def test_reserved_columns_are_filled_and_left_out_of_a_star(local):
    local.load("t", "n\n5\n6\n")
    local.load("t", "n\n7\n", "--mode", "append")
    assert [column["name"] for column in local.show("t")["columns"]] == ["n"]
    assert local.rows("select t.*, * from t order by __row_index") == [[5, 5], [6, 6], [7, 7]]
    counts = "select count(distinct __row_index), count(distinct __row_id), count(__created_at) from t"
    assert local.rows(counts) == [[3, 3, 3]]


@pytest.mark.parametrize(
    ("mode", "rows"), [("append", "1,a"), ("append", "2,a\n2,a"), ("replace", "2,a\n2,a"), ("append", ",a")]
)
def test_a_primary_key_is_enforced_on_every_write(lake, mode, rows):
    assert lake.load("t", "id,k\n1,a\n1,b\n", "--primary-key", "id,k")["object"]["primary_key"] == ["id", "k"]
    lake.write(f"id,k\n9,z\n{rows}\n", "more.csv")
    assert "key" in lake.refused("import", "more.csv", "t", "--mode", mode)
    assert lake.rows("from t order by k") == [[1, "a"], [1, "b"]] and len(lake.history("t")) == 1
    assert lake.ok("reconcile")["operations"] == []


def test_a_first_import_that_breaks_its_key_leaves_no_table(lake):
    lake.write("id\n1\n1\n", "t.csv")
    assert "key" in lake.refused("import", "t.csv", "--primary-key", "id")
    assert lake.ls("main.default") == []


def test_partition_by_becomes_the_layout(local):
    local.load("t", "ts,n\n2025-03-14 01:00:00,1\n2025-03-15 01:00:00,2\n", "--partition-by", "date_trunc('day', ts)")
    assert (local.show("t")["layout"], local.show("t")["files"]) == ("day(ts)", 2)


@pytest.mark.parametrize("mode", ["create", "append", "replace"])
def test_a_repeated_operation_id_writes_once(lake, mode):
    if mode != "create":
        lake.load("t", "n\n0\n")
    first = lake.load("t", "n\n1\n", "--mode", mode, "--operation-id", "load-1")
    lake.load("t", "n\n2\n", "--mode", "append")
    before = lake.history("t")
    again = lake.load("t", "n\n1\n", "--mode", mode, "--operation-id", "load-1")
    assert not first["repeated"] and again == first | {"repeated": True}
    assert lake.history("t") == before and before[-2]["operation"] == "load-1"
    assert lake.ls("main.default") == ["main.default.t"]


def test_an_operation_id_is_remembered_after_its_snapshot_expires(local):
    local.load("t", "n\n1\n", "--operation-id", "once")
    local.load("t", "n\n2\n", "--mode", "append")
    local.ok("vacuum", "--older-than", "0h")
    assert local.load("t", "n\n1\n", "--operation-id", "once")["repeated"]


def test_an_operation_id_cannot_be_reused_for_another_table(local):
    local.load("t", "n\n1\n", "--operation-id", "once")
    local.load("u", "n\n1\n")
    assert "once" in local.refused("import", "rows.csv", "u", "--mode", "append", "--operation-id", "once")


def test_the_id_of_a_failed_write_can_be_tried_again(lake):
    lake.load("t", "n\n1\n", "--primary-key", "n")
    lake.refused("import", "rows.csv", "t", "--mode", "append", "--operation-id", "retry")
    assert not lake.load("t", "n\n2\n", "--mode", "append", "--operation-id", "retry")["repeated"]
    assert lake.rows("from t order by n") == [[1], [2]]
