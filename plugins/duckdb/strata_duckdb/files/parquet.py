"""Parquet files, whose footers say all that a shape needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from strata_adapters.errors import WarehouseError
from strata_adapters.tables import Column, Kind, find_column
from strata_duckdb.files import parquet_values
from strata_duckdb.files.format import Format, Scan, file_error, path_list, together_or_apart, unreadable
from strata_duckdb.files.shape import Field, Shape, Trait

_SCHEMAS = """
SELECT file_name, md5(CAST(list((name, duckdb_type, type, converted_type, logical_type, num_children)
                                ORDER BY column_id) FILTER (column_id > 0) AS VARCHAR)),
       list(name) FILTER (precision > 38 AND duckdb_type = 'DOUBLE')
FROM parquet_schema({paths}) GROUP BY file_name
"""
# A file with no rows may have no row groups, and so is absent here.
_ALL_NULL = """
SELECT file_name, bool_or(has_rows), list(path_in_schema) FILTER (all_null), bool_or(is_split) FROM (
  SELECT file_name, path_in_schema, sum(row_group_num_rows) > 0 AS has_rows,
         bool_and(stats_null_count IS NOT DISTINCT FROM row_group_num_rows) AS all_null,
         bool_or(contains(encodings, 'BYTE_STREAM_SPLIT') AND type NOT IN ('FLOAT', 'DOUBLE')) AS is_split
  FROM parquet_metadata({paths}) GROUP BY ALL
) GROUP BY file_name
"""


class Parquet(Format):
    def inspect(self, paths: Sequence[str]) -> dict[str, Shape]:
        return together_or_apart(paths, self._inspect, self._refuse)

    def read(self, shape: Shape, columns: Sequence[Column]) -> tuple[Scan, Mapping[str, str]]:
        fields = {field.name.lower(): field for field in shape.fields}
        values = {
            column.name: parquet_values.value(field, column, self.options)
            for column in columns
            if (field := fields.get(column.name.lower()))
        }
        # Writers leave NaN out of a column's least and greatest values, by which DuckDB would answer a filter.
        return Scan(
            "read_parquet", ("can_have_nan = true",), schema=tuple((field.name, field.type) for field in shape.fields)
        ), values

    def _inspect(self, paths: Sequence[str]) -> dict[str, Shape]:
        listed = path_list(paths)
        schemas = {}
        for path, schema, too_wide in self.session.execute(_SCHEMAS.format(paths=listed)):
            schemas[path] = schema
            for name in too_wide or ():
                self._require_declared_float(path, name)
        statistics = self.session.execute(_ALL_NULL.format(paths=listed))
        all_null = {path: names or () for path, has_rows, names, _ in statistics if has_rows}
        # DuckDB reads this encoding for only some types, and would not say in which file it met another.
        for path in (path for path, *_, is_split in statistics if is_split):
            self.session.execute(f"SELECT max(hash(COLUMNS(*))) FROM {Scan('read_parquet').over([path])}")
        examples = {schemas[path]: path for path in paths}
        described = {
            schema: self.session.execute(f"DESCRIBE FROM {Scan('read_parquet').over([path], with_path=False)}")
            for schema, path in examples.items()
        }
        return {
            path: Shape(
                tuple(
                    Field(name, native, Trait.PLAIN if path in all_null and name not in all_null[path] else Trait.EMPTY)
                    for name, native, *_ in described[schemas[path]]
                )
            )
            for path in paths
        }

    def _require_declared_float(self, path: str, name: str) -> None:
        declared = find_column(self.options.columns, name)
        if declared is None or declared.type.kind is not Kind.FLOAT:
            cause = f"column '{name}' is a decimal of more than 38 digits, which DuckDB rounds to a float"
            hint = f"Write it with fewer digits or as text, or accept that with `columns {{ {name}: float64 }}`."
            raise file_error(path, cause, hint)

    def _refuse(self, path: str, error: WarehouseError) -> Shape:
        raise unreadable(path, "Parquet", error.message) from error
