import subprocess
import sys
from datetime import timedelta

import pytest

from strata_adapters.files import FileOptions
from strata_adapters.language import parse
from strata_adapters.language.freshness import Cutoff
from strata_adapters.tables import Column, DataType, Kind

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def one(content, **options):
    [declaration] = parse(content, "a.strata", **options)
    return declaration


def model(clauses, **options):
    return one(f"model m {{ {clauses} from t }}", **options)


def values(texts):
    return [text.value for text in texts]


@pytest.mark.parametrize(
    "content",
    [
        "model m -> contract c { partition_by [ds] freshness 1h, daily staleness_ok true sql { select 1 } }",
        'model m->contract c{sql:{select 1},staleness_ok:"true",freshness:1h,daily,partition_by:[ds,],};',
        "MODEL m -> CONTRACT c { Freshness [1H, DAILY,]; SQL { select 1 }; PARTITION_BY ds; STALENESS_OK TRUE }",
        "# it's {\nmodel m -> contract c { -- }\n partition_by [ # a, b\n ds -- it's ]\n ]\n"
        " freshness 1h, # note\n daily, staleness_ok true sql {\n select 1\n}\n} -- end",
        "model\u00a0'm' -> contract `c` {\u200b partition_by\u00a0[ds\u00a0] freshness '1h', \"daily\", incremental,"
        " staleness_ok: 'True' sql { select 1 } }",
    ],
)
def test_layout_does_not_change_the_meaning(content):
    parsed = one(content)
    assert (parsed.name.value, parsed.contract.value, parsed.sql.value) == ("m", "c", "select 1")
    assert values(parsed.partition_by) == ["ds"]
    assert parsed.freshness.promise.thresholds == (HOUR, DAY)
    assert parsed.staleness_ok is True


@pytest.mark.parametrize("content", ["", " \n", "# nothing\n-- here"])
def test_a_file_may_declare_nothing(content):
    assert parse(content, "a.strata") == []


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("model", "model"),
        ("2024_sales", "2024_sales"),
        ("café", "café"),
        ("cafe\u0301", "cafe\u0301"),
        ("बिक्री", "बिक्री"),
        ('"Daily # -- {Sales}"', "Daily # -- {Sales}"),
        ('"a ""b"""', 'a "b"'),
        (r"'it\'s'", "it's"),
        ("`a``b`", "a`b"),
    ],
)
def test_names(written, name):
    assert one(f"model {written} {{ from t }}").name.value == name


@pytest.mark.parametrize(
    ("written", "reference"),
    [("raw.Orders", "raw.Orders"), ("db.`My Raw`.'a\"b'", 'db."My Raw"."a""b"'), ('"a.b"', '"a.b"'), ("from", "from")],
)
def test_from_gives_standard_sql(written, reference):
    assert one(f"model m {{ from {written} }}").copy_of.value == reference


@pytest.mark.parametrize(
    ("written", "keys"),
    [
        (
            "[region, substring(ds, 1, 4), date_trunc('a,]#', ts)]",
            ["region", "substring(ds, 1, 4)", "date_trunc('a,]#', ts)"],
        ),
        ("[\"My Col\", 'it''s', `c d`]", ['"My Col"', '"it\'s"', '"c d"']),
        ('["a" || "b", tags[1], not paid]', ['"a" || "b"', "tags[1]", "not paid"]),
        ("[f(a, -- x)\n b)]", ["f(a,      \n b)"]),
        ("date_trunc('month', ts)", ["date_trunc('month', ts)"]),
        ("'My Col'", ['"My Col"']),
        ("[]", []),
    ],
)
def test_partition_keys(written, keys):
    assert values(model(f"partition_by {written}").partition_by) == keys


def test_partition_keys_follow_the_dialects_escapes():
    assert values(model(r"partition_by [f('\', ]'), b]", backslash_escapes=True).partition_by) == [r"f('\', ]')", "b"]


def test_a_cutoff_keeps_its_place():
    freshness = model("freshness 2w,\n \"now() - interval '1 day'\", freshness_column 'Event Time'").freshness
    assert freshness.promise.thresholds == (14 * DAY, Cutoff("now() - interval '1 day'"))
    assert freshness.promise.column == freshness.column.value == "Event Time"
    assert str(freshness.cutoffs[0].position()) == "a.strata:2:3"


def test_merge_clauses():
    merge = model(
        "merge_strategy: upsert unique_key [id, `Shop Id`] cdc_column: at cdc_delete: \"op = 'D'\""
        " watermark ts allowed_lateness 3d"
    ).merge
    assert (merge.strategy, values(merge.unique_key), merge.allowed_lateness) == ("upsert", ["id", "Shop Id"], 3 * DAY)
    assert values([merge.cdc_column, merge.cdc_delete, merge.watermark]) == ["at", "op = 'D'", "ts"]


def test_append_may_pick_the_latest_row_of_a_key():
    assert model("merge_strategy append unique_key id cdc_column at").merge.cdc_column.value == "at"


def test_the_remaining_model_clauses():
    parsed = model('merge_strategy replace primary_key [a, b] partition_by ds frozen_after 30d description "x\ny"')
    assert (parsed.merge, values(parsed.primary_key)) == (None, ["a", "b"])
    assert (parsed.frozen_after, parsed.description, parsed.staleness_ok) == (30 * DAY, "x\ny", False)


def test_contract_columns():
    columns = one('contract c { id: INT64 NOT NULL, "a b" decimal(18, 2) not: bool; date date }').columns
    assert [(column.name.value, str(column.type), column.not_null) for column in columns] == [
        ("id", "int64", True),
        ("a b", "decimal(18,2)", False),
        ("not", "bool", False),
        ("date", "date", False),
    ]


@pytest.mark.parametrize(
    ("path", "file_format"),
    [("a/**/*.parquet", "parquet"), ("a.PQ", "parquet"), (r"C:\new\t.tsv.gz", "csv"), ("a.ndjson.zst", "json")],
)
def test_the_format_comes_from_the_extension(path, file_format):
    source = one(f'source s {{ path: "{path}" }}')
    assert (source.path.value, source.options) == (path, FileOptions(file_format))


def test_file_options():
    source = one(
        r"""source s { path "a/*" format CSV delimiter "\t" encoding latin-1 skip_rows 2 null_values ["NA", ""]
        date_format "%d.%m.%Y" timestamp_format '%c' decimal_separator "," columns { zip: string } }"""
    )
    zip_code = Column("zip", DataType(Kind.STRING))
    assert source.options == FileOptions("csv", "\t", "latin-1", 2, ("NA", ""), "%d.%m.%Y", "%c", ",", (zip_code,))


@pytest.mark.parametrize(
    ("written", "table"), [('"raw.orders"', "raw.orders"), ("raw.orders", "raw.orders"), ("`a b`.c", '"a b".c')]
)
def test_table_sources(written, table):
    source = one(f"source s {{ table: {written} freshness 1h }}")
    assert (source.table.value, source.options, source.freshness.promise.thresholds) == (table, None, (HOUR,))


@pytest.mark.parametrize(
    "sql",
    [
        "select '}', 'it''s }', \"}\", `}`, 'C:\\'",
        r"select E'\'}''\'', date'\'",
        "select $$ } ' $$, $t$ $$ } $t$, $1, a$b$c",
        "select 1 -- it's }\n, 2 /* ' } /* } */ } */",
        "select {'a': {'b': 1}}, #1, j #> '{a}'",
        "select {{ var('}}') }}, {{ {'a': {'b': 1}}['a'] }}",
        "select '{{ var(\"it's\") }}' {# it's } #} {% if '%}' %} 1 {% endif %}",
        "select {% raw %} '{{' {% endraw %}, '{%- raw -%}{#{%- endraw %}'",
        "select '\u201c' -- \u2019\n, 1",
    ],
)
def test_the_sql_block_ends_at_its_own_brace(sql):
    first, second = parse(f"model a {{ sql {{ {sql} }} }}\nmodel b {{ sql {{select '}}'}}}}", "a.strata")
    assert (first.sql.value, second.sql.value) == (sql, "select '}'")


def test_dialects_with_backslash_escapes():
    sql = "select 'it\\'s }', \"\\\\\" # it's }\n /* a/*.csv */"
    assert one(f"model a {{ sql {{ {sql} }} }}", backslash_escapes=True).sql.value == sql


def test_sql_knows_its_place_in_the_file():
    sql = one("model a {\n  sql {\n    select\n      oops\n  }\n}").sql
    assert str(sql.position(sql.value.index("oops"))) == "a.strata:4:7"


def test_reading_a_project_loads_no_heavy_package():
    script = (
        "import sys, strata_adapters.project.discovery, strata_adapters.project.config;"
        "print({'sqlglot', 'jinja2', 'tomllib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
