"""Declarations -> graph: renders and compiles each model, and resolves what it reads."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from strata_adapters.analysis.query import Query, Reads, Reference, slot
from strata_adapters.dialect import Dialect
from strata_adapters.errors import ProjectError
from strata_adapters.files import FileOptions
from strata_adapters.language.declarations import (
    CheckDeclaration,
    ContractColumn,
    ModelDeclaration,
    SourceDeclaration,
    Text,
)
from strata_adapters.language.freshness import Cutoff
from strata_adapters.project.compiler import BACKTICK_DIALECTS, Compiler
from strata_adapters.project.definition import define, python_aspects
from strata_adapters.project.discovery import Declarations
from strata_adapters.project.graph import OWN_ROWS, Check, Graph, Model, Source, in_order
from strata_adapters.project.python_code import read_code
from strata_adapters.project.templating import JinjaScope, render
from strata_adapters.receipts import digest
from strata_adapters.tables import Relation

_THIS = re.compile(r"\{\{\s*this\s*\}\}")
_NAME_QUOTES = '"`'
_NAME_PART = r"""(?:"(?:[^"]|"")+"|`[^`]+`|\w[\w$ -]*)"""
_TABLE_NAME = re.compile(rf"{_NAME_PART}(?:\.{_NAME_PART}){{0,2}}")
_SQL_CLAUSE = re.compile(r"^select | (?:where|join|as|limit|union|tablesample|using|order by|group by) | --", re.I)


class Linker:
    """`schema` is where the warehouse keeps models, and where it looks for tables named without one."""

    def __init__(
        self,
        declarations: Declarations,
        compiler: Compiler,
        schema: str | None,
        timezone: str,
        variables: Mapping[str, object],
        catalog: str | None = None,
    ) -> None:
        self._declarations = declarations
        self._compiler = compiler
        self._schema = schema
        self._catalog = catalog
        self._timezone = timezone
        self._scope = JinjaScope(
            variables,
            [model.name.value for model in declarations.models.values()],
            [source.name.value for source in declarations.sources.values()],
            quote=self._quote,
            literal=self._literal,
            macros=declarations.macros,
        )
        self._sources: dict[str, Source] = {}

    def link(self, folder: Path) -> Graph:
        for declared in self._declarations.sources.values():
            self._sources[declared.name.value] = self._source(declared)
        models = {each.name.value: self._model(each, folder) for each in self._declarations.models.values()}
        _refuse_shared_tables(models)
        promisers: list[SourceDeclaration | ModelDeclaration] = [*self._declarations.sources.values()]
        promisers += self._declarations.models.values()
        cutoffs = {Cutoff(text.value): self._expression(text) for each in promisers for text in each.freshness.cutoffs}
        return Graph(folder, self._sources, in_order(models), cutoffs)

    def _source(self, declared: SourceDeclaration) -> Source:
        name, promise = declared.name.value, declared.freshness.promise
        if declared.path is not None:
            # A project written on Windows must run elsewhere too.
            path = render(declared.path, self._scope).sql.replace("\\", "/")
            files = Source(name, patterns=(path,), options=declared.options, freshness=promise, declared=declared)
            return replace(files, project_models=tuple(self._declarations.models), may_mirror=declared.mirror)
        assert declared.table is not None
        table = self._table(declared.table)
        if model := self._model_named(table):
            raise source_names_model(declared, model)
        relation = Relation.of(table.stored, self._schema)
        return Source(name, relation, freshness=promise, declared=declared, may_mirror=declared.mirror)

    def _table(self, text: Text) -> Reference:
        """The table that a `table` clause names. Parts that SQL would not take bare are quoted for the user."""
        rendered = render(text, self._scope)
        written = rendered.sql.strip()
        if _TABLE_NAME.fullmatch(written):
            parts = [part.strip() for part in re.findall(_NAME_PART, written)]
            if not any(part[0] not in _NAME_QUOTES and _SQL_CLAUSE.search(part) for part in parts):
                # The second try is for keywords. Quoting at once would change how a warehouse folds the name.
                for quote_all in (False, True):
                    name = ".".join(self._name_part(part, quote_all) for part in parts)
                    with suppress(ProjectError):
                        query = self._compiler.query(f"SELECT * FROM {name}", text, secret=rendered.holds_secret)
                        if len(query.references) == 1 and query.references[0].name:
                            return query.references[0]
        raise ProjectError(
            f"'{written}' is not the name of a table",
            hint="""Write table: "schema.name", or '"odd, name"'. Filter rows in a model; use `path` for files.""",
            position=text.position(),
        )

    def _name_part(self, part: str, quote_all: bool) -> str:
        if part[0] in _NAME_QUOTES:
            return part
        if not part.isidentifier():
            return self._quote(part)
        return self._quote(self._compiler.dialect.fold(part)) if quote_all else part

    def _query(self, declared: ModelDeclaration) -> tuple[Query, str, bool]:
        """With the SQL that it was made from, and whether that holds a secret."""
        if declared.python:
            return self._reading_all(declared.python.inputs), "", False
        if declared.copy_of is not None:
            origin, sql, secret = declared.copy_of, f"SELECT * FROM {self._copied(declared.copy_of)}", False
        else:
            assert declared.sql is not None
            rendered = render(declared.sql, self._scope)
            origin, sql, secret = declared.sql, rendered.sql, rendered.holds_secret
        return self._compiler.query(sql, origin, secret=secret), sql, secret

    def _reading_all(self, names: Sequence[Text]) -> Query:
        references: list[Reference] = []
        for name in names:
            found = self._compiler.query(f"SELECT * FROM {self._copied(name)}", name).references
            if len(found) != 1:
                hint = "Name a model, a source or a table."
                raise ProjectError(f"{name.value} cannot be an input", hint=hint, position=name.position())
            references += found
        template = f"SELECT * FROM {', '.join(map(slot, range(len(names))))}" if names else "SELECT 1"
        return Query(template, "python", tuple(references), (Reads(star=True),) * len(names))

    def _model(self, declared: ModelDeclaration, folder: Path) -> Model:
        query, sql, secret = self._query(declared)
        slots = tuple(self._input(reference) for reference in query.references)
        reads: dict[str, Reads] = {}
        for name, columns in zip(slots, query.reads, strict=True):
            reads[name] = reads[name] | columns if name in reads else columns
        keys = tuple(map(self._compiler.key, declared.partition_by))
        contract = self._declarations.contracts[declared.contract.value.lower()].columns if declared.contract else ()
        sources = [self._sources[name] for name in reads if name in self._sources]
        settings = (self._compiler.written_in, self._timezone)
        # The warehouse would not see the files as Strata reads them.
        is_view = declared.materialized == "view" and not any(source.patterns for source in sources)
        checks = [*declared.checks, *(_promises(declared, contract) if is_view else ())]
        definition = define(declared, sql, query, keys, contract, sources, *settings)
        code = read_code(declared.sql, folder) if declared.python and declared.sql else None
        definition |= python_aspects(declared.python, code, slots) if declared.python and code else {}
        return Model(
            name=declared.name.value,
            relation=self._relation(declared),
            declared=declared,
            query=query,
            slots=slots,
            reads=reads,
            definition=definition | ({"materialized": "view"} if is_view else {}),
            partition_by=keys,
            contract=contract,
            cdc_delete=self._expression(declared.merge.cdc_delete)
            if declared.merge and declared.merge.cdc_delete
            else None,
            holds_secret=secret,
            checks=tuple(self._check(check, declared.name.value) for check in checks),
            is_view=is_view,
            former=self._former(declared),
            code=code,
        )

    def _relation(self, declared: ModelDeclaration) -> Relation:
        return relation_of(declared, self._compiler.dialect, self._schema)

    def _former(self, declared: ModelDeclaration) -> Relation | None:
        if not declared.renamed_from:
            return None
        parts = [self._compiler.dialect.fold(part.value) for part in declared.renamed_from]
        former, key = Relation.of(parts, self._relation(declared).schema), self._compiler.dialect.table_key
        for other in self._declarations.models.values():
            if key(self._relation(other)) == key(former):
                hint = "Rename it first, and give the old name to a new model after a run. Or remove renamed_from."
                problem = f"renamed_from names the table of the model '{other.name.value}'"
                raise ProjectError(problem, hint=hint, position=declared.renamed_from[0].position())
        return former

    def _check(self, declared: CheckDeclaration, model: str) -> Check:
        if declared.table is not None:
            query = self._compiler.query(f"SELECT * FROM {self._copied(declared.table)}", declared.table)
        elif declared.sql is not None:
            # Padded, so that places in the text stay where they are.
            text = replace(declared.sql, value=_THIS.sub(lambda m: "this".ljust(len(m[0])), declared.sql.value))
            rendered, is_condition = render(text, self._scope), declared.kind == "condition"
            query = self._compiler.query(rendered.sql, text, expression=is_condition, secret=rendered.holds_secret)
        else:
            return Check(declared)
        own = [
            [part.lower() for part in each.name] == ["this"] or (each.name and self._model_named(each) == model)
            for each in query.references
        ]
        slots = tuple(
            OWN_ROWS if is_own else self._input(each) for each, is_own in zip(query.references, own, strict=True)
        )
        return Check(declared, None if declared.table else query, slots)

    def _expression(self, text: Text) -> Query:
        rendered = render(text, self._scope)
        return self._compiler.query(rendered.sql, text, expression=True, secret=rendered.holds_secret)

    def _copied(self, text: Text) -> str:
        """The table of a `from` clause, in the project's dialect. A declared name may be a keyword."""
        name = text.value[1:-1].replace('""', '"') if text.value.startswith('"') else text.value
        declared = name.lower() in self._declarations.models or name.lower() in self._declarations.sources
        return self._quote(name) if declared else text.value.replace('"', self._quote("")[0])

    def _input(self, reference: Reference) -> str:
        """The name of the model or source that a reference means; anything else becomes a source."""
        if reference.patterns:
            source = file_source(reference)
            return self._sources.setdefault(source.name, source).name
        if len(reference.name) == 1 and (declared := self._declarations.sources.get(reference.name[0].lower())):
            return declared.name.value
        if model := self._model_named(reference):
            return model
        relation = Relation.of(reference.stored, self._schema)
        name = str(relation)
        while name.lower() in self._declarations.models or name.lower() in self._declarations.sources:
            name += " (table)"
        return self._sources.setdefault(name, Source(name, relation)).name

    def _model_named(self, reference: Reference) -> str | None:
        *qualifiers, name = reference.name
        declared, dialect = self._declarations.models.get(name.lower()), self._compiler.dialect
        if declared is None or not qualifiers:
            return declared.name.value if declared else None
        table = replace(self._relation(declared), catalog=self._catalog if qualifiers[1:] else None)
        same = dialect.table_key(Relation.of(reference.stored, None)) == dialect.table_key(table)
        return declared.name.value if same else None

    def _quote(self, name: str) -> str:
        mark = "`" if self._compiler.written_in in BACKTICK_DIALECTS else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def _literal(self, text: str) -> str:
        from sqlglot import exp

        return exp.Literal.string(text).sql(self._compiler.written_in)


def relation_of(declared: ModelDeclaration, dialect: Dialect, schema: str | None) -> Relation:
    """`schema` is for a model that names none."""
    return Relation(dialect.fold(declared.name.value), dialect.fold(declared.schema) if declared.schema else schema)


def _promises(declared: ModelDeclaration, contract: Sequence[ContractColumn]) -> list[CheckDeclaration]:
    """A view's `primary_key` and `not null`, as checks, since no publish stands between its inputs and its rows."""
    key, required = declared.primary_key, [column.name for column in contract if column.not_null]
    found = [CheckDeclaration("unique", replace(key[0], value="primary_key"), key)] if key else []
    for name in (*key, *required):
        found.append(CheckDeclaration("not_null", replace(name, value=f"{name.value} not null"), (name,)))
    return found


def source_names_model(source: SourceDeclaration, model: str) -> ProjectError:
    return ProjectError(
        f"source '{source.name.value}' names the table that model '{model}' writes",
        hint="Read the model by its name, or rename one of them.",
        position=(source.table or source.name).position(),
    )


def file_source(reference: Reference) -> Source:
    """The source behind a call such as `read_parquet('…')`."""
    name = ", ".join(reference.patterns) + (f" ({digest(reference.call)[:6]})" if reference.call else "")
    options = None if reference.call else FileOptions("parquet")
    return Source(name, patterns=reference.patterns, options=options, call=reference.call)


def _refuse_shared_tables(models: Mapping[str, Model]) -> None:
    """A warehouse that cuts long names short can give two models one table."""
    owners: dict[Relation, str] = {}
    for model in models.values():
        if model.former and owners.setdefault(model.former, model.name) != model.name:
            problem = f"'{owners[model.former]}' and '{model.name}' are both renamed from {model.former}"
            raise ProjectError(problem, hint="Keep one.", position=model.declared.renamed_from[0].position())
        if owners.setdefault(model.relation, model.name) != model.name:
            raise ProjectError(
                f"'{owners[model.relation]}' and '{model.name}' would both be stored as {model.relation}",
                hint="Give one of them a shorter name.",
                position=model.declared.name.position(),
            )
