import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from strata_adapters.errors import ProjectError
from strata_adapters.language import parse

# Each case: the text, with ^ before the place to be reported, and words that the error must hold.
SYNTAX = [
    ("^modle a { from t }", "Did you mean 'model'?"),
    ("^select 1", "SQL goes in model"),
    ("^// note", "comments start with -- or #"),
    ("model a { from t } ^}", "closes nothing"),
    ("model a { from t freshness ^3M }", "minutes or months"),
    ('model a { from t freshness "^2 hours" }', "not a span of time"),
    ("model a { from t at_most_every ^6 h }", "Write a span such as"),
    ("model a { from t check a in ^(1, 2) }", "square brackets"),
    ("model ^{ from t }", "expected the model's name"),
    ("model my^-model { from t }", "double quotes"),
    ("model my ^model { from t }", "double quotes"),
    ('model "^" { from t }', "cannot be empty"),
    ('model "^a\tb" { from t }', "control character"),
    ("model ^\u201ca\u201d { from t }", "smart quote"),
    ('model ^"a\u201d { from t }', "smart quote"),
    ("model a^", "the file ends"),
    ("model a ^{ from t", "model 'a' is never closed"),
    ("model a { from t\n^model b { from t }", "not closed before this model"),
    ("model a -> ^contarct c { from t }", "Did you mean 'contract'?"),
    ("model a -> ^c { from t }", "-> contract NAME"),
    ("model a ^contract c { from t }", "-> contract NAME"),
    ("model a { from ^a.b.c.d }", "three parts"),
    ("model a { ^select 1 }", "SQL goes in"),
    ("model ^a { freshness 1h }", "has no SQL"),
    ("model a { sql ^select 1 }", "sql { select"),
    ("model a { sql ^{ } }", "empty"),
    ("model a { sql ^{ select 1 -- one } }", "A } in a comment"),
    ("model a { sql { select ^'a } }\nmodel b { sql { select 'b' } }", "quote is never closed"),
    ("model a { sql { select ^/* } }", "comment is never closed"),
    ("model a { sql { select ^$x$ } }", "Close it with $x$"),
    ("model a { sql { select ^{{ ref('a') } from t } }", "close it with }}"),
    ("model a { sql { select '^{%' } }", "{% raw %}"),
    ("model a { sql { ^{% raw %} } }", "endraw"),
    ("model a { sql { select ^\u2018a\u2019 } }", "smart quote"),
    ("contract c ^{ }", "no columns"),
    ("contract c { a: ^int46 }", "Did you mean 'int64'?"),
    ("contract c { a: ^varchar }", "Did you mean 'string'?"),
    ("contract c { a: string^(3) }", "takes no size"),
    ("contract c { a: int64, ^A: bool }", "listed twice"),
    ("contract c { a: decimal ^}", "decimal(18,2)"),
    ("contract c { a: ^decimal(2,3) }", "not a valid type"),
    ("contract c { a: ^decimal(39,0) }", "1 to 38"),
    ("contract c { a: bool not ^nul }", "Did you mean 'not null'?"),
    ("contract c { a: bool ^not_null }", "Did you mean 'not null'?"),
    ("source ^s { }", "neither 'path' nor 'table'"),
    ('source s { path "a.csv" ^table t }', "both"),
    ('source s { path "^data/" }', "format: parquet"),
    ("source s { path: ^data/*.csv }", 'Write "data/*.csv"'),
    ('source s { path ^= "a.csv" }', "colon"),
    ('source s { path ^"C:\\data\\" }', "Drop the backslash"),
    ('source s { path "a" format ^parqet }', "Did you mean 'parquet'?"),
    ('source s { path "a.parquet" ^delimiter ";" }', "does not apply to parquet"),
    ("source s { table t ^skip_rows 1 }", "is for files"),
    ('source s { path "a.csv" skip_rows ^two }', "whole number"),
    ('source s { path "a.csv" delimiter "^" }', "cannot be empty"),
    ('source s { path "a.csv" encoding ^hex }', "not an encoding"),
    ('source s { path "a.csv" decimal_separator "^;" }', "not a decimal separator"),
    ('source s { path "a.csv" columns { ^a: bool not null } }', "contract"),
]
MODEL_CLAUSES = [
    ("^partiton_by [ds]", "Did you mean 'partition_by'?"),
    ("^weight: red", "Write one of: sql,"),
    ("freshness 1h\n^freshness 2h", "also on line 1"),
    ("^sql { select 1 }", "both 'from' and 'sql'"),
    ("staleness_ok ^ture", "Did you mean 'true'?"),
    ("freshness 1h, ^dayly", "Did you mean 'daily'?"),
    ("freshness 1h, ^partiton_by [ds]", "Did you mean 'partition_by'?"),
    ("freshness 1h ^daily", "commas"),
    ("freshness ^1.5h", "'1.5h' is not a span"),
    ("freshness ^2 hours", "2h"),
    ("freshness ^[]", "empty"),
    ('freshness "^"', "cannot be empty"),
    ("freshness ^now() - interval '1 day' partition_by [ds]", "Write freshness \"now() - interval '1 day'\""),
    ("freshness 1h, ^date_add(now(), -1), daily", 'Write freshness "date_add(now(), -1)"'),
    ("freshness ^current_date", 'Write freshness "current_date"'),
    ("partition_by a, ^b", "brackets"),
    ("partition_by ^(a, b)", "square brackets"),
    ("partition_by [^a\n b]", "comma"),
    ("partition_by [a, ^, b]", "expected a partition key"),
    ('partition_by [a, ^"A"]', "listed twice"),
    ("partition_by [f(a^]", "expected ')'"),
    ("partition_by [f(^'a)]", "quote is never closed"),
    ("partition_by [^to_date(ds)", "never closed"),
    ("partition_by [^\u201ca\u201d]", "smart quote"),
    ("partition_by [" + "(" * 32 + "^" + "(" * 5000, "nest more than 32"),
    ("primary_key [a ^b]", "expected ',' or ']'"),
    ("primary_key [a, ^A]", "listed twice"),
    ("merge_strategy ^upsret", "Did you mean 'upsert'?"),
    ("^unique_key [id]", "primary_key"),
    ("^merge_strategy append", "watermark or a unique_key"),
    ("^merge_strategy upsert watermark ts", "needs a unique_key"),
    ("merge_strategy append unique_key id ^cdc_delete 'gone'", "upsert"),
    ("merge_strategy append watermark ts ^cdc_column at", "needs a unique_key"),
    ("merge_strategy upsert unique_key id ^allowed_lateness 0d", "needs a watermark"),
    ("^frozen_after 0d", "needs partition_by"),
    ("partition_by ds frozen_after ^incremental", "30d"),
    ("partition_by ds merge_strategy append watermark ts ^frozen_after 1d", "does not go with"),
]


@pytest.mark.parametrize(
    ("marked", "words"),
    SYNTAX + [(f"model a {{ from t {clauses} }}", words) for clauses, words in MODEL_CLAUSES],
    ids=lambda text: text[:60],
)
def test_a_mistake_is_reported_where_it_is(marked, words):
    with pytest.raises(ProjectError) as caught:
        parse(marked.replace("^", ""), "a.strata")
    above = marked.partition("^")[0].split("\n")
    assert str(caught.value.position) == f"a.strata:{len(above)}:{len(above[-1]) + 1}"
    assert words in f"{caught.value.message} {caught.value.hint}"


VALID = """
source s { path: "a.csv" delimiter ";" encoding latin-1 skip_rows 1 null_values ["NA"] columns { z: string } }
contract c { a: decimal(9,2) not null, "b c": date }
model m -> contract c { partition_by [f(a, 'x'), `b c`] freshness 1h, "now()" frozen_after 3d
  sql { select {'a': E'\\''}, $t$ $t$ /* x */ from {{ ref('s') }} {% raw %} {% endraw %} {# x #} -- y
} }
model n { from a."b" merge_strategy upsert unique_key [a] watermark t allowed_lateness 1d }
"""
FRAGMENTS = st.sampled_from([*"{}[]()'\"`\\,;:.#$\n\0", "--", "/*", "{{", "{%", "->", "9" * 5000]) | st.text(max_size=4)
EDITS = st.lists(st.tuples(st.integers(0, len(VALID)), st.integers(0, 30), FRAGMENTS), max_size=4)


@seed(1)
@settings(max_examples=500, deadline=None, database=None)
@given(EDITS, st.booleans())
def test_damaged_text_parses_or_gets_a_placed_error(edits, backslash_escapes):
    content = VALID
    for start, removed, inserted in edits:
        content = content[:start] + inserted + content[start + removed :]
    assert_parses_or_is_placed(content, backslash_escapes)


def test_a_file_may_be_cut_off_anywhere():
    assert len(parse(VALID, "a.strata")) == 4
    for end in range(len(VALID)):
        assert_parses_or_is_placed(VALID[:end], backslash_escapes=False)


def assert_parses_or_is_placed(content, backslash_escapes):
    try:
        declarations = parse(content, "a.strata", backslash_escapes=backslash_escapes)
    except ProjectError as error:
        assert error.position.text == content.split("\n")[error.position.line - 1]
    else:
        assert all(declaration.name.value for declaration in declarations)
