"""A model's `check` clauses, on rows that are not yet published. Each is a query for the rows that break it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from strata_adapters.analysis.query import Query
from strata_adapters.changes.inputs import Input
from strata_adapters.dialect import listed_columns
from strata_adapters.errors import ModelError, WarehouseError
from strata_adapters.execution.results import CheckResult, ModelResult
from strata_adapters.keys import bare_column
from strata_adapters.planning.reasons import counted
from strata_adapters.project.cache import Cache
from strata_adapters.project.contracts import require_column
from strata_adapters.project.graph import OWN_ROWS, Check, Model
from strata_adapters.project.typed_queries import Typing
from strata_adapters.receipts import Receipt
from strata_adapters.redaction import redact
from strata_adapters.tables import Column, find_column
from strata_adapters.warehouse import Warehouse

_SAMPLE_ROWS = 5
_SAMPLE_COLUMNS = 12
_LONGEST_VALUE = 60


class ChecksFailed(ModelError):
    results: tuple[CheckResult, ...] = ()


class Checker:
    """`inputs` are the other tables that the checks read. Make it outside any transaction, since one may be loaded."""

    def __init__(self, warehouse: Warehouse, model: Model, inputs: Mapping[str, Input], now: datetime) -> None:
        self._warehouse = warehouse
        self._dialect = warehouse.dialect
        self._model = model
        self._inputs = inputs
        self._tables = {name: each.table() for name, each in inputs.items()}
        self._now = now
        self._typing = Typing(warehouse, Cache(None))

    def check(
        self, columns: Sequence[Column], new: str, kept: str | None, *, all_rows: bool, by_key: bool = False
    ) -> tuple[CheckResult, ...]:
        """`new` is a table, and `kept` selects the rows that stay beside it. Those passed before, unless `all_rows`."""
        names = listed_columns(self._dialect, columns)
        whole = f"(SELECT {names} FROM {new} UNION ALL SELECT {names} FROM ({kept}) AS strata_kept)" if kept else new
        results = tuple(
            self._result(each, columns, whole if all_rows or self._spans(each, by_key) else new, whole)
            for each in self._model.checks
        )
        failed = [(c, r) for c, r in zip(self._model.checks, results, strict=True) if r.rows and r.severity == "error"]
        if failed:
            error = ChecksFailed(
                "\n".join(_describe(result) for _, result in failed),
                hint="Nothing was published. Mend the rows or the SQL, or end the check with `warn`.",
                position=failed[0][0].declared.label.position(),
                outline="; ".join(f"check {r.check} found {counted(r.rows, 'bad row')}" for _, r in failed),
            )
            error.results = results
            raise error
        return results

    def check_table(self, receipt: Receipt) -> tuple[CheckResult, ...]:
        """Check the table as it stands, which needs no rebuild."""
        return self.check(receipt.columns, self._dialect.relation(self._model.relation), None, all_rows=True)

    def _spans(self, check: Check, by_key: bool) -> bool:
        """Whether new rows, or the loss of old ones, can break it together with rows that stay."""
        if check.declared.kind != "unique":
            return OWN_ROWS in check.slots
        # Unless the refresh is by key, rows that agree on all partition keys are replaced together.
        keys = {(bare_column(key) or "").lower() for key in self._model.partition_by}
        return by_key or not keys <= {text.value.lower() for text in check.declared.columns}

    def _result(self, check: Check, columns: Sequence[Column], new: str, whole: str) -> CheckResult:
        warehouse, dialect, declared = self._warehouse, self._dialect, check.declared
        bad = f"(\n{self._bad_rows(check, columns, new, whole)}\n) AS strata_bad"
        try:
            count = int(warehouse.execute(f"SELECT COUNT(*) AS n FROM {bad}")[0][0])
            shown = _telling(warehouse.describe(f"SELECT * FROM {bad}"), declared.label.value) if count else []
            texts = ", ".join(f"{dialect.to_text(dialect.quote(c.name), c.type)} AS c{n}" for n, c in enumerate(shown))
            rows = warehouse.execute(f"SELECT {texts} FROM {bad} ORDER BY 1 LIMIT {_SAMPLE_ROWS}") if count else []
        except WarehouseError as error:
            problem = f"check {declared.label.value} cannot be evaluated: {error.message}"
            raise ModelError(problem, hint=error.hint, position=declared.label.position()) from None
        sample = tuple(
            {c.name: v and redact(v)[:_LONGEST_VALUE] for c, v in zip(shown, row, strict=True)} for row in rows
        )
        return CheckResult(declared.label.value, "warn" if declared.warns else "error", count, sample)

    def _bad_rows(self, check: Check, columns: Sequence[Column], new: str, whole: str) -> str:
        """NULL breaks only `not_null`, as in SQL's own constraints."""
        dialect, declared = self._dialect, check.declared
        tables = [whole if name == OWN_ROWS else self._tables[name] for name in check.slots]
        named = [require_column(columns, text, "the check") for text in declared.columns]
        quoted = [dialect.quote(column.name) for column in named]
        if declared.kind == "references":
            return self._orphans(check, columns, new, tables[0])
        if check.query is not None:
            sql = self._typed(check, check.query, columns).fill(tables, dialect, self._now)
            return sql if declared.kind == "query" else f"SELECT * FROM {new} AS strata_q WHERE NOT (\n{sql}\n)"
        if declared.kind == "in":
            values = ", ".join(dialect.from_text(text.value, named[0].type) for text in declared.values)
            return f"SELECT * FROM {new} AS strata_q WHERE {quoted[0]} NOT IN ({values})"
        if declared.kind == "not_null":
            return f"SELECT * FROM {new} AS strata_q WHERE {' OR '.join(f'{name} IS NULL' for name in quoted)}"
        return (
            f"SELECT {', '.join(quoted)}, COUNT(*) AS {dialect.quote('times_seen')}"
            f" FROM {new} AS strata_q"
            f" WHERE {' AND '.join(f'{name} IS NOT NULL' for name in quoted)}"
            f" GROUP BY {', '.join(quoted)} HAVING COUNT(*) > 1"
        )

    def _typed(self, check: Check, query: Query, columns: Sequence[Column]) -> Query:
        def columns_of(name: str) -> Sequence[Column]:
            return columns if name == OWN_ROWS else self._inputs[name].columns

        return self._typing.query(query, check.declared.sql or check.declared.label, check.slots, columns_of, columns)

    def _orphans(self, check: Check, columns: Sequence[Column], new: str, table: str) -> str:
        quote, (name,), (key,) = self._dialect.quote, check.slots, check.declared.values
        offered = columns if name == OWN_ROWS else self._inputs[name].columns
        if (theirs := find_column(offered, key.value)) is None:
            hint = f"Its columns are: {', '.join(column.name for column in offered)}."
            raise ModelError(
                f"{name or self._model.name} has no column '{key.value}'", hint=hint, position=key.position()
            )
        own = quote(self._referring(check, columns).name)
        return (
            f"SELECT strata_q.* FROM {new} AS strata_q"
            f" LEFT JOIN (SELECT DISTINCT {quote(theirs.name)} AS strata_key FROM {table} AS strata_i) AS strata_r"
            f" ON strata_q.{own} = strata_r.strata_key WHERE strata_q.{own} IS NOT NULL AND strata_r.strata_key IS NULL"
        )

    def _referring(self, check: Check, columns: Sequence[Column]) -> Column:
        """For `references customers.id`: `customer_id`, `customers_id`, or else `id`."""
        declared = check.declared
        if declared.columns:
            return require_column(columns, declared.columns[0], "the check")
        assert declared.table is not None
        table, key = declared.table.value.rpartition(".")[2].strip('"').lower(), declared.values[0].value
        stems = (table.removesuffix("ies") + "y", table.removesuffix("s"), table.removesuffix("es"), table)
        for guess in (*(f"{stem}_{key}" for stem in stems), *[key] * (check.slots != (OWN_ROWS,))):
            if column := find_column(columns, guess):
                return column
        hint = f"Name it: check COLUMN {declared.label.value}."
        raise ModelError(
            "which column this check is about cannot be told", hint=hint, position=declared.label.position()
        )


def with_checks(result: ModelResult, checks: Sequence[CheckResult]) -> ModelResult:
    warnings = (f"warning: {_describe(check)}" for check in checks if check.rows)
    return replace(result, checks=tuple(checks), notes=(*result.notes, *warnings))


def _describe(result: CheckResult) -> str:
    rows = (", ".join(f"{name} = {'NULL' if v is None else v}" for name, v in row.items()) for row in result.sample)
    more = ", such as" if result.rows > len(result.sample) else ""
    return "\n  ".join([f"check {result.check} found {counted(result.rows, 'bad row')}{more}:", *rows])


def _telling(columns: Sequence[Column], label: str) -> list[Column]:
    """Of many columns, those that the check names, and then the first."""
    chosen = sorted(columns, key=lambda column: column.name.lower() not in label.lower())[:_SAMPLE_COLUMNS]
    return [column for column in columns if column in chosen]
