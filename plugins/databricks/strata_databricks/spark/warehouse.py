"""Apache Spark with an Iceberg catalog as a warehouse."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from strata_adapters.errors import WarehouseError
from strata_adapters.files import LocalRows
from strata_adapters.receipts import digest
from strata_adapters.tables import Relation, TableInfo
from strata_adapters.warehouse import Feed, Row, Settings, Staged
from strata_databricks.address import Address
from strata_databricks.spark.dialect import SparkDialect
from strata_databricks.spark.feed import IcebergFeed
from strata_databricks.spark.session import URL_FORM, Session
from strata_databricks.warehouse import STAMP, SparkSQLWarehouse

_MIXED_FILE = "Cannot delete file where some, but not all, rows match"


class SparkWarehouse(SparkSQLWarehouse):
    schemes = ("spark",)
    dialect: SparkDialect = SparkDialect()
    has_roles = False

    def __init__(self, settings: Settings) -> None:
        address = Address.parse(settings.url, URL_FORM)
        super().__init__(settings, address)
        self._session = Session(address, settings.timezone)
        self._may_purge = address.options.get("purge", "").lower() != "false"
        if not self._session.is_local:
            self.how_to_load = "Put the files where the cluster can read them, and make a table of them."

    def execute(self, sql: str) -> list[Row]:
        return self._session.execute(sql)

    def cancel(self) -> None:
        self._session.cancel()

    def close(self) -> None:
        self._session.close()

    def has_views(self) -> bool:
        return self._session.catalog_setting("type") != "hadoop"

    def _versions(self, relation: Relation, details: Mapping[str, str]) -> tuple[str | None, str | None]:
        """Replacing a table keeps its id and its properties, but starts a new line of snapshots.

        So the identity is the first snapshot of the latest line; once that has expired, the stamp remembers it.
        """
        if details.get("Provider", "").lower() != "iceberg":
            return None, None
        name = self.dialect.relation(relation)
        rows = self.execute(
            f"SELECT TRUE, UNIX_MICROS(committed_at), CAST(snapshot_id AS STRING) FROM {name}.snapshots"
            " WHERE parent_id IS NULL"
            f" UNION ALL SELECT FALSE, UNIX_MICROS(`timestamp`), file FROM {name}.metadata_log_entries"
        )
        starts = [(at, snapshot) for is_start, at, snapshot in rows if is_start]
        # Every commit writes a metadata file, even one that changes a column and makes no snapshot.
        marker = digest(sorted([at, file] for is_start, at, file in rows if not is_start))
        return max(starts)[1] if starts else self._properties(relation).get(STAMP), marker

    def feed(self, relation: Relation, table: TableInfo) -> Feed:
        return IcebergFeed(self.execute, self.dialect, replace(relation, catalog=relation.catalog or self.database()))

    def _properties(self, relation: Relation) -> dict[str, str]:
        return {row[0]: row[1] for row in self.execute(f"SHOW TBLPROPERTIES {self.dialect.relation(relation)}")}

    def replace_table(self, staged: Staged) -> str:
        self._publish(staged, self.dialect.partition_clause(staged.keys), {})
        snapshot, literal = self._properties(staged.target)["current-snapshot-id"], self.dialect.literal
        target = self.dialect.relation(staged.target)
        self.execute(f"ALTER TABLE {target} SET TBLPROPERTIES ({literal(STAMP)} = {literal(snapshot)})")
        return snapshot

    def replace_rows(self, staged: Staged, where: str) -> None:
        from strata_databricks.replacement import Replacement

        replacement = Replacement(self.dialect, staged, where)
        if self.dialect.partitions_exactly(staged.keys) and replacement.only_lists:
            try:
                self.execute(replacement.by_predicate())
                return
            except WarehouseError as error:
                # Iceberg replaces whole files only, and the table may have files of another layout.
                if _MIXED_FILE not in error.message:
                    raise
        self.execute(replacement.by_merge())

    def drop_table(self, relation: Relation) -> None:
        """Only a Hadoop catalog deletes a table's files unasked. PURGE is slow, and fails where there is no table."""
        if not self._may_purge or self._session.catalog_setting("type") == "hadoop":
            super().drop_table(relation)
        elif self._table(relation):
            self.execute(f"DROP TABLE {self.dialect.relation(relation)} PURGE")

    def load(self, relation: Relation, rows: LocalRows) -> None:
        dialect = self.dialect
        names = ((dialect.quote(column.name), column.type) for column in rows.columns)
        casts = ", ".join(f"{dialect.cast(name, data_type)} AS {name}" for name, data_type in names)
        with tempfile.TemporaryDirectory(prefix="strata-") as folder:
            file = Path(folder, "rows.parquet")
            rows.write_parquet(file)
            self.create_table(relation, f"SELECT {casts} FROM parquet.{dialect.quote(f'file:{file.as_posix()}')}")
