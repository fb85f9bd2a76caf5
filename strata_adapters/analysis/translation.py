"""Compiles SQL into a Query. In the warehouse's own dialect the user's text is kept, with only the names replaced."""

from __future__ import annotations

from collections.abc import Collection

from sqlglot import ErrorLevel, TokenType, exp, parse_one, tokenize
from sqlglot.errors import SqlglotError

from strata_adapters.analysis.audit_columns import audit_columns
from strata_adapters.analysis.exact.writing import ways_out, write
from strata_adapters.analysis.parsing import cte_named, parse_sql, refusing_failures
from strata_adapters.analysis.query import NOW, Foreign, Query, Reference, clock_text_cause, slot
from strata_adapters.analysis.reads import columns_read
from strata_adapters.analysis.references import function_name, reference_to
from strata_adapters.analysis.splicing import (
    Inputs,
    clock_edits,
    clock_stand_in,
    needs_alias,
    own_name,
    schema_qualifiers,
    splice,
)
from strata_adapters.analysis.volatility import (
    clock_slot,
    clock_texts,
    generates_rows,
    is_typed_at_once,
    volatile_cause,
)
from strata_adapters.dialect import Dialect
from strata_adapters.errors import ProjectError
from strata_adapters.keys import KEY_DIALECT
from strata_adapters.language.declarations import Text, locate
from strata_adapters.receipts import digest
from strata_adapters.rewrites import from_the_leaves


def translate(given: Foreign, origin: Text, dialect: Dialect) -> Query:
    tree = parse_sql(given.sql, origin, given.dialect)
    check_kind(tree, origin, given.is_expression)
    with refusing_failures(origin):
        return _translate(tree, given, origin, dialect)


def translate_key(text: Text, written_in: str, dialect: Dialect, functions: Collection[str]) -> str:
    """A partition key in the dialect of keys."""
    tree = parse_sql(text.value, text, written_in)
    check_kind(tree, text, expression=True)
    nodes = list(tree.walk())
    unsteady = any(volatile_cause(node, written_in) or clock_slot(node) for node in nodes)
    if (
        unsteady
        or clock_texts(nodes, dialect.sqlglot_name)
        or not tree.find(exp.Column)
        or tree.find(exp.AggFunc, exp.Window, exp.Query, exp.Alias, exp.Star)
    ):
        raise ProjectError(
            f"'{text.value}' cannot be a partition key",
            hint="A key is a column of the model, or an expression over its columns that depends on one row alone.",
            position=text.position(),
        )
    if dialect.sqlglot_name != KEY_DIALECT:
        _refuse_unknown_functions(nodes, text, dialect, {*functions, "to_date"})
    with refusing_failures(text):
        key = from_the_leaves(tree, _plain_to_date).sql(KEY_DIALECT, normalize=True, comments=False)
        parse_one(key, read=KEY_DIALECT)  # what sqlglot writes and cannot read must be refused here
        return key


def _plain_to_date(node: exp.Expr) -> exp.Expr:
    """In a key, `to_date(x)` is a cast, even in a dialect whose own `to_date` needs a format."""
    is_plain = isinstance(node, exp.StrToDate) and not node.args.get("format")
    return exp.Anonymous(this="to_date", expressions=[node.this.copy()]) if is_plain else node


def check_kind(tree: exp.Expr, origin: Text, expression: bool) -> None:
    writes = tree.find(exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Drop, exp.Command, exp.Into)
    fits = isinstance(tree, exp.Condition | exp.Subquery) if expression else isinstance(tree, _QUERIES)
    if writes or not fits:
        wanted = "an expression" if expression else "a query"
        hint = "Write a value, without SELECT." if expression else "Write one SELECT; Strata makes the table from it."
        raise ProjectError(f"this SQL is not {wanted}", hint=hint, position=locate(origin, ""))


_QUERIES = (exp.Query, exp.Values, exp.Pivot)


def _translate(tree: exp.Expr, given: Foreign, origin: Text, dialect: Dialect) -> Query:
    sql, written_in = given.sql, given.dialect
    nodes, same_dialect = list(tree.walk()), written_in == dialect.sqlglot_name
    clocks = {clock_slot(node) for node in nodes} - {None}
    audited = audit_columns(tree) if isinstance(tree, exp.Query) and NOW in clocks else None
    unsteady = (node for node in nodes if audited is None or not clock_slot(node))
    causes = [cause for node in unsteady if (cause := volatile_cause(node, written_in))]
    texts = clock_texts(nodes, dialect.sqlglot_name)
    causes += [clock_text_cause(each.name) for each in texts if not is_typed_at_once(each, nodes, dialect.sqlglot_name)]
    numbers: dict[Reference, int] = {}
    inputs: Inputs = []
    for table in nodes:
        if isinstance(table, exp.Table) and not cte_named(table) and not generates_rows(table.this):
            if reference := reference_to(table, dialect):
                inputs.append((table, numbers.setdefault(reference, len(numbers))))
            else:
                causes.append(f"it reads {table.sql(written_in)[:80]}, which cannot be observed")

    calls = [node for node in nodes if isinstance(node, exp.Func) and not _is_replaced(node, inputs)]
    unknown = {function_name(call) for call in calls if isinstance(call, exp.Anonymous)}
    known = {sql[call.meta["start"] : call.meta["end"] + 1].lower() for call in calls if "start" in call.meta}
    tree_digest = digest([tree.sql(written_in, comments=False, normalize_functions="lower"), len(inputs)])
    reads = columns_read(tree, {id(table): number for table, number in inputs})

    template = unclocked = None
    if same_dialect:
        template = splice(sql, tree, inputs, written_in)
        if clocks and (edits := clock_edits(sql, written_in)):
            template, unclocked = splice(sql, tree, inputs, written_in, edits), template
        elif clocks:
            causes.append("it reads the clock")
    else:
        template = write(given, tuple(numbers), origin, dialect)
    return Query(
        template=template or _generate(tree, inputs, origin, dialect),
        digest=tree_digest,
        references=tuple(numbers),
        reads=reads,
        known_functions=tuple(sorted({name.strip('"`') for name in known} - unknown)),
        unknown_functions=tuple(sorted(unknown)),
        volatile=causes[0] if causes else None,
        audit_columns=audited or (),
        words=_words_digest(sql, written_in),
        clock_texts=tuple(each.name for each in texts),
        unclocked=unclocked,
        foreign=None if same_dialect else given,
    )


def _is_replaced(call: exp.Expr, inputs: Inputs) -> bool:
    return bool(clock_slot(call)) or any(call.parent is table for table, _ in inputs)


def _refuse_unknown_functions(nodes: list[exp.Expr], origin: Text, dialect: Dialect, declared: Collection[str]) -> None:
    for node in nodes:
        if isinstance(node, exp.Anonymous) and node.name.lower() not in declared:
            raise ProjectError(
                f"{node.name}() cannot be translated to {dialect.name}",
                hint=ways_out(dialect, node.name.lower()),
                position=locate(origin, node.name),
            )


def _generate(tree: exp.Expr, inputs: Inputs, origin: Text, dialect: Dialect) -> str:
    """The tree, which this changes, written anew with slots for the inputs and the clock."""
    for column in schema_qualifiers(tree, inputs):
        column.set("db", None)
        column.set("catalog", None)
    for table, number in inputs:
        if needs_alias(table):
            table.set("alias", exp.TableAlias(this=own_name(table, number)))
        for part in ("db", "catalog"):
            table.set(part, None)
        table.set("this", exp.Var(this=slot(number)))
    tree = tree.transform(lambda node: clock_stand_in(node, node) if clock_slot(node) else node, copy=False)
    try:
        return tree.sql(dialect.sqlglot_name, unsupported_level=ErrorLevel.RAISE, comments=False, pretty=True)
    except SqlglotError as error:
        raise ProjectError(
            f"the SQL cannot be translated to {dialect.name}: {error}",
            hint=f"Rewrite that part, or write the project in {dialect.name} SQL and set `dialect` in strata.toml.",
            position=locate(origin, ""),
        ) from None


def _words_digest(sql: str, dialect: str) -> str:
    """Of the text without its comments, layout and keywords' case. Unlike the tree, it tells `len` from `length`."""
    tokens = (token for token in tokenize(sql, dialect) if token.token_type is not TokenType.SEMICOLON)
    return digest([t.text if t.token_type.name.endswith(("STRING", "IDENTIFIER")) else t.text.lower() for t in tokens])
