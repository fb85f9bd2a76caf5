"""Reads a `source` declaration."""

from __future__ import annotations

import re
from dataclasses import replace

from strata_adapters.files import FileFormat, FileOptions, bucket_and_key, is_on_s3
from strata_adapters.language.clauses import (
    Clause,
    Clauses,
    by_keyword,
    read_choice,
    read_column_name,
    read_count,
    read_quoted,
    read_table_reference,
    read_truth,
)
from strata_adapters.language.columns import read_columns
from strata_adapters.language.declarations import SourceDeclaration, Text
from strata_adapters.language.labels import CATALOG_CLAUSES, DESCRIPTION, labels_of
from strata_adapters.language.scanner import QUOTES, Scanner, mistake
from strata_adapters.language.thresholds import WrittenThreshold, freshness_clauses, read_thresholds
from strata_adapters.tables import Column

FORMATS: dict[str, FileFormat] = {"parquet": "parquet", "csv": "csv", "json": "json", "xlsx": "xlsx"}
_EXTENSIONS: dict[str, FileFormat] = {
    **FORMATS,
    "pq": "parquet",
    "tsv": "csv",
    "txt": "csv",
    "jsonl": "json",
    "ndjson": "json",
    "xlsm": "xlsx",
}
_EXTENSION = re.compile(r"\.(\w+)(?:\.gz|\.zst)?$")
_BUCKET = re.compile(r"[A-Za-z0-9._-]{1,255}")
_BARE_ENCODING = re.compile(r"\w+(?:-\w+)*")


def read_source(scanner: Scanner) -> SourceDeclaration:
    name = scanner.name("the source's name")
    owner = f"source '{name.value}'"
    clauses = Clauses(scanner, _CLAUSES, owner)
    origins = clauses.among(PATH, TABLE)
    if not origins:
        hint = 'Add path: "data/*.parquet" for files, or table: "schema.name" for a table in the warehouse.'
        raise mistake(name, f"{owner} has neither 'path' nor 'table'", hint)
    if len(origins) > 1:
        raise clauses.error(origins[1], f"{owner} has both 'path' and 'table'", "Keep one.")
    freshness = freshness_clauses(clauses.get(FRESHNESS), clauses.get(FRESHNESS_COLUMN))
    source = SourceDeclaration(
        name, freshness=freshness, description=clauses.get(DESCRIPTION), labels=labels_of(clauses)
    )
    source = replace(source, mirror=clauses.get(MIRROR) is not False)
    if path := clauses.get(PATH):
        return replace(source, path=path, options=_file_options(clauses, path))
    if stray := clauses.among(FORMAT, COLUMNS, *_READING):
        raise clauses.error(stray[0], f"'{stray[0].keyword}' is for files, and {owner} is a table", "Remove it.")
    return replace(source, table=clauses.get(TABLE))


def _file_options(clauses: Clauses, path: Text) -> FileOptions:
    file_format = clauses.get(FORMAT) or _format_of(path)
    if stray := clauses.among(*(clause for clause in _READING if clause not in _APPLICABLE[file_format])):
        message = f"'{stray[0].keyword}' does not apply to {file_format} files"
        raise clauses.error(stray[0], message, "Remove it, or set format: csv if that is what the files hold.")
    return FileOptions(
        format=file_format,
        delimiter=clauses.get(DELIMITER),
        encoding=clauses.get(ENCODING),
        skip_rows=clauses.get(SKIP_ROWS),
        null_values=clauses.get(NULL_VALUES) or (),
        date_format=clauses.get(DATE_FORMAT),
        timestamp_format=clauses.get(TIMESTAMP_FORMAT),
        decimal_separator=clauses.get(DECIMAL_SEPARATOR),
        columns=clauses.get(COLUMNS) or (),
        sheet=clauses.get(SHEET),
    )


def format_of_name(name: str) -> FileFormat | None:
    extension = _EXTENSION.search(name.lower())
    return _EXTENSIONS.get(extension[1]) if extension else None


def _format_of(path: Text) -> FileFormat:
    file_format = format_of_name(path.value)
    if file_format is None:
        hint = "Add format: parquet, format: csv, format: json or format: xlsx."
        if path.value.lower().endswith((".xls", ".xlsb", ".ods")):
            hint = "Save the workbook as .xlsx."
        raise mistake(path, f"the path '{path.value}' does not show the format of its files", hint)
    return file_format


def _read_path(scanner: Scanner) -> Text:
    path = read_quoted(scanner)
    if is_on_s3(path.value) and not _BUCKET.fullmatch(bucket_and_key(path.value)[0]):
        hint = 'Write "s3://bucket/folder/*.parquet". The endpoint and the credentials come from the AWS_* variables.'
        raise mistake(path, "the path does not start with the name of one bucket", hint)
    return path


def _read_table(scanner: Scanner) -> Text:
    start = scanner.index
    if scanner.at(QUOTES):
        whole = scanner.name()
        if not scanner.at("."):
            return whole
        scanner.index = start
    return read_table_reference(scanner)


def _read_freshness(scanner: Scanner) -> tuple[WrittenThreshold, ...]:
    return read_thresholds(scanner, _CLAUSES)


def _read_delimiter(scanner: Scanner) -> str:
    hint = 'Write one such as ";", or "\\t" for a tab.'
    delimiter = scanner.string("a delimiter in quotes", hint)
    if not delimiter.value:
        raise mistake(delimiter, "the delimiter cannot be empty", hint)
    return delimiter.value.replace("\\t", "\t")


def _read_encoding(scanner: Scanner) -> str:
    if bare := _BARE_ENCODING.match(scanner.content, scanner.index):
        name = scanner.text(bare[0], bare.start())
        scanner.move_to(bare.end())
    else:
        name = read_quoted(scanner)
    try:
        "a".encode(name.value)
    except (LookupError, ValueError):
        hint = 'Write one such as "utf-8", "utf-16", "latin-1" or "windows-1252".'
        raise mistake(name, f"'{name.value}' is not an encoding", hint) from None
    return name.value


def _read_null_value(scanner: Scanner) -> str:
    return scanner.string("text in quotes", 'Write a list such as ["NA", "-"].').value


def _read_decimal_separator(scanner: Scanner) -> str:
    hint = 'Write "." or ",".'
    separator = scanner.string("a separator in quotes", hint)
    if separator.value not in (".", ","):
        raise mistake(separator, f"'{separator.value}' is not a decimal separator", hint)
    return separator.value


def _read_column_types(scanner: Scanner) -> tuple[Column, ...]:
    columns = read_columns(scanner, "the 'columns' block")
    for column in columns:
        if column.not_null:
            hint = "Put it in the contract of a model that reads this source."
            raise mistake(column.name, "a source's column cannot be 'not null'", hint)
    return tuple(Column(column.name.value, column.type) for column in columns)


PATH = Clause("path", _read_path)
TABLE = Clause("table", _read_table)
FRESHNESS = Clause("freshness", _read_freshness)
FRESHNESS_COLUMN = Clause("freshness_column", read_column_name)
MIRROR = Clause("mirror", read_truth)
FORMAT = Clause("format", lambda scanner: read_choice(scanner, "a file format", FORMATS))
DELIMITER = Clause("delimiter", _read_delimiter)
ENCODING = Clause("encoding", _read_encoding)
SKIP_ROWS = Clause("skip_rows", read_count)
NULL_VALUES = Clause("null_values", lambda scanner: scanner.list_of(_read_null_value))
DATE_FORMAT = Clause("date_format", lambda scanner: read_quoted(scanner).value)
TIMESTAMP_FORMAT = Clause("timestamp_format", lambda scanner: read_quoted(scanner).value)
DECIMAL_SEPARATOR = Clause("decimal_separator", _read_decimal_separator)
COLUMNS = Clause("columns", _read_column_types)
SHEET = Clause("sheet", lambda scanner: read_quoted(scanner).value)

_FOR_VALUES = (NULL_VALUES, DATE_FORMAT, TIMESTAMP_FORMAT)
_READING = (DELIMITER, SKIP_ROWS, DECIMAL_SEPARATOR, ENCODING, *_FOR_VALUES, SHEET)
_APPLICABLE: dict[FileFormat, tuple[object, ...]] = {
    "parquet": (),
    "csv": (DELIMITER, SKIP_ROWS, DECIMAL_SEPARATOR, ENCODING, *_FOR_VALUES),
    "json": (ENCODING, *_FOR_VALUES),
    "xlsx": (SHEET, SKIP_ROWS, DECIMAL_SEPARATOR, *_FOR_VALUES),
}
_CLAUSES = by_keyword(PATH, TABLE, FRESHNESS, FRESHNESS_COLUMN, MIRROR, FORMAT, *_READING, COLUMNS, *CATALOG_CLAUSES)
