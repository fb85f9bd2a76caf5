"""A BigQuery dataset as a warehouse."""

from __future__ import annotations

import json
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from tempfile import TemporaryFile

from strata_adapters.drivers import is_read
from strata_adapters.errors import Refusal, StrataError, WarehouseError, would_lose
from strata_adapters.files import LocalRows
from strata_adapters.partitioning import PartitionKey
from strata_adapters.tables import TEMPORAL, Column, Relation, TableInfo
from strata_adapters.warehouse import Feed, Row, Settings, Staged, StagedView, Warehouse
from strata_bigquery.address import Address
from strata_bigquery.catalog import BigQueryTable, columns_of, guards_columns, table_of
from strata_bigquery.dialect import BigQueryDialect
from strata_bigquery.feed import BigQueryFeed
from strata_bigquery.layout import PARTITIONS_PER_JOB, Spec, choose_layout
from strata_bigquery.service import Resource, Service

_LOOKUPS_AT_ONCE = 8
# How CREATE OR REPLACE refuses other partitioning or clustering: https://github.com/airbytehq/airbyte/issues/26215
_OTHER_LAYOUT = "different partitioning spec"


class _Script(threading.local):
    """The statements of this thread's open transaction."""

    statements: list[str] | None = None


class BigQueryWarehouse(Warehouse):
    schemes = ("bigquery",)
    dialect: BigQueryDialect = BigQueryDialect()
    # A transaction takes no DDL: https://docs.cloud.google.com/bigquery/docs/transactions
    transactional_ddl = False
    borrows_connections = True
    stages_apart = True
    has_clones = True
    bills_for_bytes = True
    # https://docs.cloud.google.com/bigquery/quotas
    longest_statement = 1_000_000

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._address = Address.of(settings.loan) if settings.loan else Address.parse(settings.url)
        self.schema = self._address.dataset
        if self._address.state_dataset:
            self.dialect = BigQueryDialect()
            self.dialect.state_schema = self._address.state_dataset
        self.service = Service(self._address, settings.timezone, settings.loan)
        self._script = _Script()

    def default_timezone(self) -> str:
        return str(self.execute("SELECT @@time_zone")[0][0])

    def session_settings(self) -> Sequence[Row]:
        """A job has no session. Only the project that runs it bears on what a name means."""
        return [("project", self._running_project)]

    def locate(self, parts: Sequence[str]) -> Relation | None:
        """dbt's jobs have no default dataset."""
        return Relation.of([self._running_project, *parts][-3:], None) if len(parts) > 1 else None

    def execute(self, sql: str) -> list[Row]:
        """Inside a transaction, a write waits for the commit, and so a read does not see it."""
        if is_read(sql) or sql.lstrip().upper().startswith(("WITH", "(")):
            return self.send(sql)
        self._refuse_if_read_only()
        if self._script.statements is None:
            return self.send(sql)
        self._script.statements.append(sql)
        return []

    def send(self, sql: str) -> list[Row]:
        """Run one job: a statement, or a transaction's script."""
        return self.service.query(sql)

    def describe(self, select: str) -> tuple[Column, ...]:
        return columns_of(self.service.fields(select))

    def tables(self, relations: Collection[Relation]) -> dict[Relation, TableInfo]:
        """No statement at all: the API is free and, unlike INFORMATION_SCHEMA, shows streaming and hidden datasets."""
        resources = self._resources(relations)
        found = {at: table_of(each, self._address.trust_metadata) for at, each in resources.items()}
        marked = [at for at, table in found.items() if table.marker and at.schema != self.state_schema]
        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
            policies = pool.map(lambda at: self._policies(at, resources[at]), marked)
            # What a table under a policy shows can change while the table does not.
            guarded = {at for at, kinds in zip(marked, policies, strict=True) if kinds}
        return {at: replace(table, marker=None) if at in guarded else table for at, table in found.items()}

    def is_under_policy(self, relations: Collection[Relation]) -> bool:
        return any(self._policies(at, each) for at, each in self._resources(relations).items())

    def feed(self, relation: Relation, table: TableInfo) -> Feed:
        return BigQueryFeed(self.execute, self.dialect.relation(relation), str(table.identity))

    def how_to_feed(self, relation: Relation) -> str:
        return f"ALTER TABLE {self.dialect.relation(relation)} SET OPTIONS (enable_change_history = TRUE)"

    def bytes_read(self, select: str) -> int | None:
        found = self.service.statistics(select).get("query", {}).get("totalBytesProcessed")
        return None if found is None else int(found)

    def database(self) -> str:
        return self._address.project

    def view_definitions(self, relations: Collection[Relation] | None = None) -> dict[Relation, str | None]:
        """Only of those asked for, since INFORMATION_SCHEMA is billed, and covers one dataset or region."""
        found = self._resources(relations or ())
        views = {at: each.get("view") or each.get("materializedView") for at, each in found.items()}
        return {relation: view.get("query") for relation, view in views.items() if view}

    def _resources(self, relations: Collection[Relation]) -> dict[Relation, Resource]:
        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
            found = zip(relations, pool.map(self.service.table, relations), strict=True)
            return {relation: each for relation, each in found if each}

    def _policies(self, relation: Relation, resource: Resource) -> list[str]:
        """Listing row policies takes an owner's rights, but a dry run tells any reader, or hides its byte count.

        https://docs.cloud.google.com/bigquery/docs/best-practices-row-level-security
        """
        if guards_columns(resource.get("schema", {}).get("fields", ())):
            return ["column policies"]
        select = f"SELECT * FROM {self.dialect.relation(relation)}"
        if resource.get("requirePartitionFilter"):
            layout = resource.get("rangePartitioning") or resource["timePartitioning"]
            select += f" WHERE {self.dialect.quote(layout.get('field', '_PARTITIONTIME'))} IS NULL"
        try:
            found = self.service.statistics(select)
        except WarehouseError:
            return ["policies, which this account may not see"]
        applied = found.get("rowLevelSecurityStatistics", {}).get("rowLevelSecurityApplied")
        return ["row access policies"] if applied or "totalBytesProcessed" not in found.get("query", {}) else []

    def close(self) -> None:
        self.service.close()

    def cancel(self) -> None:
        self.service.cancel()

    def load(self, relation: Relation, rows: LocalRows) -> None:
        """Values are uploaded as text and then cast, since a load job reads some types otherwise than SQL does."""
        self._refuse_if_read_only()
        names = [f"c{number}" for number in range(len(rows.columns))]
        with TemporaryFile() as lines:
            lines.writelines(json.dumps(dict(zip(names, row, strict=True))).encode() + b"\n" for row in rows.texts())
            self.service.upload(relation, names, lines)
        dialect, table = self.dialect, self.dialect.relation(relation)
        typed = (
            f"{dialect.read_text(name, column.type)} AS {dialect.quote(column.name)}"
            for name, column in zip(names, rows.columns, strict=True)
        )
        self.execute(f"CREATE OR REPLACE TABLE {table} AS SELECT {', '.join(typed)} FROM {table}")

    def has_schema(self, schema: str) -> bool:
        return self.service.has_dataset(schema)

    def schema_names(self) -> list[str]:
        return self.service.datasets()

    def relations_in(self, schema: str) -> dict[Relation, bool]:
        return {Relation(name, schema): kind == "VIEW" for name, kind in self.service.tables_in(schema).items()}

    def create_view(self, view: Relation, table: Relation, columns: Sequence[Column]) -> None:
        """A view is read from any project, so it names its table's."""
        super().create_view(view, replace(table, catalog=table.catalog or self.database()), columns)

    def clone_table(self, table: Relation, clone: Relation) -> None:
        """https://docs.cloud.google.com/bigquery/docs/table-clones-create"""
        self.execute(f"CREATE TABLE {self.dialect.relation(clone)} CLONE {self.dialect.relation(table)}")

    def replace_view(self, staged: StagedView) -> None:
        if staged.existing and not staged.existing.is_view and self.is_under_policy([staged.target]):
            raise would_lose(staged.target, ["policies"])
        with self._keeping_grants(staged.target) if staged.existing else nullcontext():
            super().replace_view(staged)

    def comment_on_columns(self, relation: Relation, comments: Mapping[str, str], *, is_view: bool) -> None:
        """In one statement, since a table's metadata may change only a few times in ten seconds."""
        quote, literal = self.dialect.quote, self.dialect.literal
        changes = (f"ALTER COLUMN {quote(n)} SET OPTIONS (description = {literal(t)})" for n, t in comments.items())
        self.execute(f"ALTER {'VIEW' if is_view else 'TABLE'} {self.dialect.relation(relation)} {', '.join(changes)}")

    def _right_to_read(self, relation: Relation, is_view: bool) -> str:
        """https://docs.cloud.google.com/bigquery/docs/reference/standard-sql/data-control-language"""
        return f"`roles/bigquery.dataViewer` ON {'VIEW' if is_view else 'TABLE'} {self.dialect.relation(relation)}"

    def _grantee(self, role: str) -> str:
        return self.dialect.literal(role)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """One script, which BigQuery rolls back if any statement fails."""
        statements: list[str] = []
        self._script.statements = statements
        try:
            yield
        finally:
            self._script.statements = None
        if statements:
            # A script is documented to start in UTC, whatever the job's property says.
            zone = self.settings.timezone
            preamble = [] if zone == "UTC" else [f"SET @@time_zone = {self.dialect.literal(zone)}"]
            self.send("\n;\n".join([*preamble, "BEGIN TRANSACTION", *statements, "COMMIT TRANSACTION"]))

    def create_table(self, relation: Relation, select: str, keys: Sequence[PartitionKey] = ()) -> None:
        """Staged rows have no layout: their query may end in ORDER BY, or span more partitions than a job can write."""
        super().create_table(relation, select)

    def replace_table(self, staged: Staged) -> str | None:
        existing, spec = staged.existing, self._fitting_spec(staged)
        inherits_expiry = self._keep_partitions(staged, spec)
        if isinstance(existing, BigQueryTable) and (existing.spec, existing.columns) == (spec, staged.columns):
            # The table itself stays, with its policies and descriptions, and DML is exempt from the daily limits.
            with self.transaction():
                self.replace_rows(staged, "TRUE")
            return existing.identity
        if existing and (resource := self.service.table(staged.target)):
            tags = ["tags"] if resource.get("resourceTags") else []
            if lost := [*self._policies(staged.target, resource), *tags]:
                raise would_lose(staged.target, lost)
        with self._keeping_grants(staged.target) if existing else nullcontext():
            if existing and existing.is_view:
                self.execute(f"DROP VIEW {self.dialect.relation(staged.target)}")
            if inherits_expiry or not self._replace_at_once(staged, spec):
                self._swap(staged, spec, inherits_expiry=inherits_expiry)
        return self.tables([staged.target])[staged.target].identity

    @property
    def _running_project(self) -> str:
        loan = self.settings.loan
        return str((loan and loan.credentials.execution_project) or self._address.project)

    def _fitting_spec(self, staged: Staged) -> Spec:
        """The keys' layout, with longer partitions where one job could not write them all."""
        spec, _ = choose_layout(staged.keys, self.dialect)
        stage = self.dialect.relation(staged.relation)
        while coarser := spec.coarser():
            [(count,)] = self.execute(f"SELECT COUNT(DISTINCT {spec.partition_sql(self.dialect)}) AS n FROM {stage}")
            # The margin is for NULL, and for days that UTC cuts otherwise than the project's zone.
            if count < PARTITIONS_PER_JOB * 0.99:
                break
            spec = coarser
        return spec

    def _keep_partitions(self, staged: Staged, spec: Spec) -> bool:
        """Old days would vanish from a model whose partitions expire. Returns whether those of a new table would."""
        existing, is_by_time = staged.existing, spec.kind in TEMPORAL
        expiry = existing.expiry if isinstance(existing, BigQueryTable) else None
        default = self.service.default_partition_expiry(staged.target) if expiry or is_by_time else None
        if expiry and int(expiry) != default:
            raise Refusal(
                f"the partitions of {staged.target} expire, so the table cannot hold what its SQL gives",
                hint=f"Filter old rows out in the model, and run: {self._lifting_expiry(staged.target)}",
            )
        if expiry:
            self.execute(self._lifting_expiry(staged.target))
        return is_by_time and default is not None

    def _lifting_expiry(self, relation: Relation) -> str:
        return f"ALTER TABLE {self.dialect.relation(relation)} SET OPTIONS (partition_expiration_days = NULL)"

    def _replace_at_once(self, staged: Staged, spec: Spec) -> bool:
        try:
            self.execute(self._creation(staged.target, spec, staged))
        except WarehouseError as error:
            if _OTHER_LAYOUT not in error.message:
                raise
            return False
        return True

    def _creation(self, relation: Relation, spec: Spec, staged: Staged) -> str:
        head = f"CREATE OR REPLACE TABLE {self.dialect.relation(relation)} {spec.clause(self.dialect)}".rstrip()
        return f"{head} AS SELECT * FROM {self.dialect.relation(staged.relation)}"

    def _swap(self, staged: Staged, spec: Spec, *, inherits_expiry: bool) -> None:
        """Build aside and rename. The old rows, which may be history, are dropped only once the new are in place."""
        new, old = (replace(staged.target, name=f"strata_{staged.relation.name}_{age}") for age in ("new", "old"))
        is_there = staged.existing is not None and not staged.existing.is_view
        self.drop_table(new)
        self.drop_table(old)
        try:
            if inherits_expiry:  # rows that are too old would be gone as soon as they were written
                self.execute(f"{self._creation(new, spec, staged)} WHERE FALSE")
                self.execute(self._lifting_expiry(new))
                self.add_rows(new, f"SELECT * FROM {self.dialect.relation(staged.relation)}")
            else:
                self.execute(self._creation(new, spec, staged))
            if is_there:
                self.rename_table(staged.target, old)
            self.rename_table(new, staged.target)
        except BaseException:
            with suppress(StrataError):
                self.rename_table(old, staged.target)
            with suppress(StrataError):
                self.drop_table(new)
            raise
        self.drop_table(old)

    @contextmanager
    def _keeping_grants(self, relation: Relation) -> Iterator[None]:
        grants = self.service.grants(relation)
        if grants:
            # Changes nothing, but fails while the table is still whole if they could not be put back.
            self.service.set_grants(relation, grants)
        try:
            yield
        except BaseException:
            with suppress(StrataError):
                if grants:
                    self.service.set_grants(relation, grants)
            raise
        if grants:
            self.service.set_grants(relation, grants)

    def _refuse_if_read_only(self) -> None:
        if self.settings.read_only:
            raise WarehouseError("this connection to BigQuery is read-only")
