"""JSON files: an array of objects, or one object after another. Nested values stay JSON."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from strata_adapters.errors import WarehouseError
from strata_adapters.files import FileOptions
from strata_adapters.tables import Column, Kind
from strata_duckdb.dialect import DIALECT
from strata_duckdb.files import json_numbers, spelling
from strata_duckdb.files.format import PATH_COLUMN, Format, Scan, file_error, together_or_apart, unreadable
from strata_duckdb.files.inference import Doubt, Sighting, infer, sighting_sql
from strata_duckdb.files.shape import Field, Shape
from strata_duckdb.files.spelling import IN_STRINGS, Spelling
from strata_duckdb.files.text_file import TextFile
from strata_duckdb.session import Session

_Conventions = tuple[tuple[str, str], ...]
_HEAD_CHARACTERS = 1 << 16
_HEAD_LINES = 1000
# Stands for the key of a record that is not an object with distinct keys.
_BAD_RECORD = "\x01"
_EXACT = "exact"
_HABIT = re.compile(
    r""""(?:[^"\\]|\\.)*+"?|(?P<comma>,(?=\s*+[]}]))|(?P<end>(?<=[]}])[,;](?=\s*+\Z))|(?P<comment>//|/\*|\#)"""
    r"|(?P<quote>['\u2018\u2019\u201c-\u201e])|(?P<word>\b(?:True|False|None|TRUE|FALSE|NULL)\b)|(?P<space>\xa0)"
)
_HABITS = {
    "comma": "a comma after the last item",
    "end": "a comma or a semicolon at its end",
    "comment": "a comment",
    "quote": "a single or smart quote where a straight double one belongs",
    "word": "True, False or None in place of true, false or null",
    "space": "a non-breaking space",
}


class Json(Format):
    def __init__(self, session: Session, options: FileOptions) -> None:
        # JSON's numbers have one notation.
        super().__init__(session, replace(options, decimal_separator=None))

    def inspect(self, paths: Sequence[str]) -> dict[str, Shape]:
        alike = defaultdict(list)
        for path in paths:
            alike[_conventions(TextFile(path))].append(path)
        shapes: dict[str, Shape] = {}
        for conventions, group in alike.items():
            shapes |= together_or_apart(group, partial(self._profile, conventions), self._refuse)
        return shapes

    def read(self, shape: Shape, columns: Sequence[Column]) -> tuple[Scan, Mapping[str, str]]:
        fields = {field.name.lower(): field for field in shape.fields}
        is_exact = _EXACT in shape.conventions
        types, values = [], {}
        for column in columns:
            if field := fields.get(column.name.lower()):
                is_json = column.type.kind is Kind.JSON
                types.append(f"{DIALECT.literal(field.name)}: '{'JSON' if is_json else 'VARCHAR'}'")
                cell = _exact_cell(field.name, is_json) if is_exact else DIALECT.quote(field.name)
                values[column.name] = cell if is_json else spelling.value(cell, column.type, self.options, field.trait)
        if is_exact or not types:
            marked = f"{json_numbers.marked('json')} AS json" if is_exact else ""
            return Scan("read_json_objects", _arguments(shape.conventions.items()), replaced=marked), values
        arguments = (f"columns = {{{', '.join(types)}}}, records = true", *_arguments(shape.conventions.items()))
        return Scan("read_json", arguments), values

    def _profile(self, conventions: _Conventions, paths: Sequence[str]) -> dict[str, Shape]:
        sightings: dict[str, dict[str, list[Sighting]]] = {path: defaultdict(list) for path in paths}
        source = Scan("read_json_objects", _arguments(conventions)).over(paths)
        habits: dict[str, _Conventions] = {}
        for path, key, *sighting, has_marks, _ in self.session.execute(self._profile_sql(source)):
            sightings[path][key].append(Sighting(*sighting))
            if has_marks:
                habits[path] = ((_EXACT, "yes"),)
        return {
            path: Shape(self._fields(path, seen), dict(conventions + habits.get(path, ())))
            for path, seen in sightings.items()
        }

    def _profile_sql(self, source: str) -> str:
        """One row for each file, key and spelling, with the keys in the order in which the records have them."""
        declared = {
            DIALECT.literal(column.name.lower()): column
            for column in self.options.columns
            if column.type.kind is not Kind.JSON
        }
        bad_record = DIALECT.literal(_BAD_RECORD)
        as_text = any(column.type.kind is Kind.STRING for column in self.options.columns)
        cell = f"if(has_marks, {json_numbers.unmarked('cell')}, cell)"
        return f"""
            WITH records AS (
              SELECT path, json, has_marks, json_keys(json) AS keys,
                     starts_with(json, '{{') AND len(keys) = list_unique(keys) AS is_good
              FROM (
                SELECT path, has_marks, if(has_marks, {json_numbers.marked("raw")}, raw) AS json FROM (
                  SELECT {PATH_COLUMN} AS path, json AS raw,
                         {json_numbers.would_change("json", as_text=as_text)} AS has_marks
                  FROM {source}))
            ), cells AS (
              SELECT path, has_marks, unnest(if(is_good, keys, [{bad_record}])) AS key,
                     unnest(range(if(is_good, len(keys), 1))) AS position,
                     unnest(if(is_good, json_type(json, '$.*'), ['OBJECT'])) AS kind,
                     unnest(if(is_good, json_extract_string(json, '$.*'), [CAST(json AS VARCHAR)])) AS cell
              FROM records
            ), distinct_cells AS (
              SELECT path, key, has_marks, kind IN ('OBJECT', 'ARRAY') AS is_nested,
                     kind = 'VARCHAR' AND NOT {json_numbers.is_marked("cell")} AS is_string,
                     {spelling.trimmed(f"if(kind IN ('OBJECT', 'ARRAY'), left({cell}, 80), {cell})")} AS v,
                     min(position) AS position, count(*) AS n
              FROM cells GROUP BY ALL
            ), spelt AS (
              SELECT *, CASE WHEN is_nested THEN '{Spelling.NESTED}'
                             WHEN NOT is_string OR bare IN {DIALECT.literals(IN_STRINGS)} THEN bare
                             ELSE '{Spelling.TEXT}' END AS spelling
              FROM (SELECT *, {spelling.spelling("v", self.options)} AS bare FROM distinct_cells)
            )
            SELECT path, key, {sighting_sql("spelling", "lower(key)", declared, self.options)},
                   bool_or(has_marks), min(position) AS first_position
            FROM spelt GROUP BY ALL ORDER BY first_position, key"""

    def _fields(self, path: str, seen: Mapping[str, Sequence[Sighting]]) -> tuple[Field, ...]:
        if _BAD_RECORD in seen:
            record = seen[_BAD_RECORD][0].example
            cause = "has a key twice" if record.startswith("{") else "is not an object"
            hint = "Each row is one object, with distinct keys, in an array or on a line of its own."
            raise file_error(path, f"the record {record} {cause}", hint, self._line_of(path, record))
        fields: dict[str, Field] = {}
        for key, sightings in seen.items():
            if not key:
                raise file_error(path, "a record has an empty key", "Give it a name.", self._line_of(path, '"":'))
            if key.lower() in fields:
                cause = f"the keys '{fields[key.lower()].name}' and '{key}' differ only in case"
                raise file_error(path, cause, "Spell them alike, or rename one.", self._line_of(path, f'"{key}"'))
            try:
                fields[key.lower()] = infer(key, sightings, self.options)
            except Doubt as doubt:
                raise file_error(path, str(doubt), doubt.hint, self._line_of(path, f'"{key}"', doubt.example)) from None
        return tuple(fields.values())

    def _line_of(self, path: str, *texts: str) -> int | None:
        lines = enumerate(TextFile(path).lines(), 1)
        return next((number for number, line in lines if all(text in line for text in texts)), None)

    def _refuse(self, path: str, error: WarehouseError) -> Shape:
        file = TextFile(path)
        if not file.is_utf8():
            raise file_error(path, "is not valid UTF-8, as JSON must be", "Save it as UTF-8.") from error
        _refuse_typing_habits(file)
        raise unreadable(path, "JSON", error.message) from error


def _exact_cell(key: str, is_json: bool) -> str:
    pointer = DIALECT.literal("/" + key.replace("~", "~0").replace("/", "~1"))
    if is_json:
        return f"CAST(nullif({json_numbers.unmarked(f'json_extract(json, {pointer})')}, 'null') AS JSON)"
    return json_numbers.unmarked(f"json_extract_string(json, {pointer})")


def _refuse_typing_habits(file: TextFile) -> None:
    """DuckDB names neither the line nor the habit. Files that people type are short, so their start is enough."""
    text = "".join(islice(file.lines(limit=_HEAD_CHARACTERS), _HEAD_LINES))
    is_whole = next(islice(file.lines(limit=_HEAD_CHARACTERS), _HEAD_LINES, None), None) is None
    for found in _HABIT.finditer(text):
        if found.lastgroup and (is_whole or found.lastgroup != "end"):
            cause, line = (
                f"cannot be read as JSON: it has {_HABITS[found.lastgroup]}",
                text.count("\n", 0, found.start()),
            )
            raise file_error(file.path, cause, "JSON does not allow that. Correct the file.", line + 1)


def _conventions(file: TextFile) -> _Conventions:
    if (encoding := file.marked_encoding() or "utf-8") != "utf-8":
        raise file_error(file.path, f"is in {encoding.upper()}, and JSON must be in UTF-8", "Save it as UTF-8.")
    if file.compression == "zstd":
        file.last_lines()  # raises if it is cut short
    first = next(filter(str.strip, islice(file.lines(limit=_HEAD_CHARACTERS), _HEAD_LINES)), None)
    if first is None:
        raise file_error(file.path, "holds nothing but white space", "Write [] for no rows, or remove the file.")
    # DuckDB tells lines from records of many lines, but misses an array behind a byte-order mark.
    return ("compression", file.compression), ("format", "array" if first.lstrip().startswith("[") else "auto")


def _arguments(conventions: Iterable[tuple[str, str | int]]) -> tuple[str, ...]:
    return tuple(f"{name} = {DIALECT.literal(str(setting))}" for name, setting in conventions if name != _EXACT)
