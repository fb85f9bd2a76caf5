"""CSV files. Every field is read as text, and typed by Strata's own rules after a look at the whole file."""

from __future__ import annotations

import codecs
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from strata_adapters.errors import WarehouseError
from strata_adapters.files import FileOptions
from strata_adapters.tables import Column, find_column
from strata_duckdb.dialect import DIALECT
from strata_duckdb.files import spelling
from strata_duckdb.files.copies import Copies
from strata_duckdb.files.csv_layout import CsvLayout, body_rows, find_layout, last_row, line_of, require_regular_rows
from strata_duckdb.files.csv_margins import are_totals, find_subtotal, footer_cause, unlabelled_amounts
from strata_duckdb.files.format import PATH_COLUMN, Format, Scan, file_error, together_or_apart, unreadable
from strata_duckdb.files.inference import Doubt, Sighting, infer, sighting_sql
from strata_duckdb.files.shape import Field, Shape, Trait
from strata_duckdb.files.text_file import TextFile, decoded
from strata_duckdb.session import Session

# The profile has one more column than the file, which says what kind of row it is.
_ROW_KIND = -1
_BLANK_ROW, _HEADER_ROW = "true", "header"  # two texts of different spellings
_MEMORY_PER_BYTE, _COMPRESSION_RATIO = 4, 5
_UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
# As browsers do, take Latin-1 for Windows-1252, which has letters where that has control characters.
_READ_AS = {"utf-8-sig": "utf-8", "ascii": "utf-8", "iso8859-1": "cp1252", "utf-16": "utf-16-le"}


class Csv(Format):
    def __init__(self, session: Session, options: FileOptions, copies: Copies) -> None:
        super().__init__(session, options)
        self._copies = copies

    def inspect(self, paths: Sequence[str]) -> dict[str, Shape]:
        alike, last_rows = defaultdict(list), {}
        for path in paths:
            file = self._file(path, self._origin(path))
            layout = find_layout(file, self.options)
            alike[layout].append(path)
            last_rows[path] = self._last_data_row(file, layout)
        shapes: dict[str, Shape] = {}
        for layout, group in alike.items():
            shapes |= together_or_apart(group, partial(self._profile, layout), partial(self._recover, layout))
            for path in group:
                self._refuse_unlabelled_totals(path, layout, shapes[path], last_rows[path])
        return shapes

    def read(self, shape: Shape, columns: Sequence[Column]) -> tuple[Scan, Mapping[str, str]]:
        conventions = shape.conventions
        cell = "nullif(trim(c{}), '')" if conventions.get("spaced") else "c{}"
        cells = {field.name.lower(): (cell.format(at), field.trait) for at, field in enumerate(shape.fields)}
        # Casting untouched text is several times faster. But to the scan, a row of null values would pass for blank.
        is_tidy = not conventions.keys() & {"padded", "spaced", "blank_rows"} and all(
            '"' not in word and str(conventions["delimiter"]) not in word for word in self.options.null_values
        )
        values = {
            column.name: spelling.value(found[0], column.type, self.options, found[1], is_tidy=is_tidy)
            for column in columns
            if (found := cells.get(column.name.lower()))
        }
        return _scan(conventions, len(shape.fields), self.options.null_values if is_tidy else ()), values

    def source(self, scan: Scan, paths: Sequence[str]) -> str:
        if not scan.origin:
            return scan.over(paths)
        for path in paths:
            self._copy(path, scan.origin)
        return scan.over(paths, folder=self._folder(scan.origin))

    def _origin(self, path: str) -> str:
        """The file's encoding, unless that is UTF-8."""
        file, declared = TextFile(path), codecs.lookup(self.options.encoding or "utf-8").name
        encoding = file.marked_encoding() or _READ_AS.get(declared, declared)
        # One source may hold files of both kinds, and text in a code page is hardly ever valid UTF-8.
        is_utf8 = encoding == "utf-8" or (encoding.startswith(("cp125", "iso8859", "mac")) and file.is_utf8())
        return "" if is_utf8 else encoding

    def _copy(self, path: str, origin: str) -> object:
        lines = decoded(path, TextFile(path).lines(origin), origin)
        return self._copies.make(self._folder(origin), path, lambda out: out.writelines(lines))

    def _folder(self, origin: str) -> str:
        return self._copies.folder([origin, repr(replace(self.options, columns=()))])

    def _file(self, path: str, origin: str) -> TextFile:
        if not origin:
            return TextFile(path)
        self._copy(path, origin)
        return TextFile(path, self._folder(origin) + path, origin)

    def _as_stored(self, path: str, layout: CsvLayout, position: int, seen: Sequence[Sighting]) -> Sequence[Sighting]:
        """What was seen of a column, put right by what the file itself says of its types."""
        return seen

    def _profile(self, layout: CsvLayout, paths: Sequence[str], *, lenient: bool = False) -> dict[str, Shape]:
        if layout.first_of_mixed_ends and not lenient:
            raise WarehouseError("its lines end in different ways")
        conventions: dict[str, str | int] = {"compression": layout.compression, "origin": layout.origin}
        conventions |= {"delimiter": layout.delimiter, "skip": layout.skip}
        if layout.is_spaced:
            conventions["spaced"] = 1
        if lenient:
            conventions["lenient"] = 1
        if layout.first_of_mixed_ends == "\r\n":
            conventions["crlf"] = 1
        sightings: dict[str, dict[int, list[Sighting]]] = {path: defaultdict(list) for path in paths}
        scan = _scan(conventions, len(layout.names))
        source = self.source(scan, paths)
        padded = set()
        profile = self._profile_sql(layout, source, judges_once=self._fits_in_memory(layout, paths))
        for path, position, *sighting, is_padded in self.session.execute(profile):
            sightings[path][position].append(Sighting(*sighting))
            if is_padded:
                padded.add(path)
        shapes = {}
        for path, seen in sightings.items():
            file = self._file(path, layout.origin)
            row_kinds = {each.example for each in seen[_ROW_KIND]}
            if _HEADER_ROW in row_kinds:
                line = line_of(file, layout, dict(enumerate(layout.names)))
                raise file_error(path, "the header comes again", "Remove the row, or split the file there.", line)
            found = {"blank_rows": _BLANK_ROW in row_kinds, "padded": path in padded}
            habits = {habit: 1 for habit, is_found in found.items() if is_found}
            shapes[path] = Shape(self._fields(file, layout, seen, scan), {**conventions, **habits})
            self._refuse_subtotals(file, layout, seen)
        return shapes

    def _refuse_subtotals(self, file: TextFile, layout: CsvLayout, seen: Mapping[int, Sequence[Sighting]]) -> None:
        for at, name in enumerate(_unique(layout.names)):
            has_label = any(each.spelling == spelling.Spelling.TOTAL for each in seen[at])
            if has_label and not find_column(self.options.columns, name):
                rows = ((row.line, row.cells) for row in body_rows(file, layout))
                if found := find_subtotal(rows, at, self.options.decimal_separator or "."):
                    cause = f"the row '{found[1]}' holds the sums of other rows, which would be counted twice"
                    raise file_error(file.path, cause, _unless_data(name), found[0])

    def _last_data_row(self, file: TextFile, layout: CsvLayout) -> list[str]:
        """Raises if it is a footer. Empty if it is not to be examined."""
        first = _unique(layout.names)[0]
        if not (last := last_row(file, layout)) or not layout.sample or find_column(self.options.columns, first):
            return []
        if cause := footer_cause(last, [row for row in layout.sample if row != last], self.options.null_values):
            raise file_error(file.path, cause, _unless_data(first), line_of(file, layout, dict(enumerate(last))))
        return last

    def _refuse_unlabelled_totals(self, path: str, layout: CsvLayout, shape: Shape, last: Sequence[str]) -> None:
        if last and (amounts := unlabelled_amounts(last[: len(layout.names)])):
            sums = ", ".join(f"sum(TRY_CAST(replace(c{at}, ',', '.') AS DOUBLE))" for at in amounts)
            source = self.source(_scan(shape.conventions, len(layout.names)), [path])
            [[rows, *totals]] = self.session.execute(f"SELECT count(*), {sums} FROM (FROM {source}) WHERE c0 <> ''")
            if are_totals(list(amounts.values()), totals, rows):
                cause = "the last row holds the sums of those above, as a row of totals would"
                line = line_of(self._file(path, layout.origin), layout, dict(enumerate(last)))
                raise file_error(path, cause, _unless_data(_unique(layout.names)[0]), line)

    def _fits_in_memory(self, layout: CsvLayout, paths: Sequence[str]) -> bool:
        """Whether the distinct values surely do. DuckDB spills them, but runs out of memory when they are far more."""
        try:
            size = sum(Path(path).stat().st_size for path in paths)
        except OSError:
            return True  # the scan says what is wrong with the file
        needed = (
            size * _MEMORY_PER_BYTE * (1 if layout.compression == "none" and not layout.origin else _COMPRESSION_RATIO)
        )
        [[limit]] = self.session.execute("SELECT current_setting('memory_limit')")
        number, _, unit = limit.partition(" ")
        return unit not in _UNITS or needed < float(number) * _UNITS[unit]

    def _profile_sql(self, layout: CsvLayout, source: str, *, judges_once: bool) -> str:
        """One row for each file, column and spelling. To judge each distinct value once is faster, but takes memory."""
        width = len(layout.names)
        is_header = " AND ".join(
            f"(c{position} = {DIALECT.literal(name)} OR lower(c{position}) IN {DIALECT.literals(_repeats(name))})"
            for position, name in enumerate(layout.names)
            if name
        )
        row_kind = f"CASE WHEN {_is_blank(width)} THEN '{_BLANK_ROW}' WHEN {is_header} THEN '{_HEADER_ROW}' END"
        cells = ", ".join([row_kind if width > 1 else "NULL", *(f"c{position}" for position in range(width))])
        declared = {
            str(position): column
            for position, name in enumerate(_unique(layout.names))
            if (column := find_column(self.options.columns, name))
        }
        return f"""
            SELECT path, position, {sighting_sql("spelt", "position", declared, self.options)}, bool_or(v <> cell)
            FROM (
              SELECT *, {spelling.spelling("v", self.options)} AS spelt FROM (
                SELECT *, {spelling.trimmed("cell")} AS v FROM (
                  SELECT path, position, cell, {"count(*)" if judges_once else "1"} AS n FROM (
                    SELECT {PATH_COLUMN} AS path, unnest(range({_ROW_KIND}, {width})) AS position,
                           unnest([{cells}]) AS cell
                    FROM {source}
                  ) WHERE cell IS NOT NULL {"GROUP BY ALL" if judges_once else ""})))
            GROUP BY ALL"""

    def _fields(
        self, file: TextFile, layout: CsvLayout, seen: Mapping[int, Sequence[Sighting]], scan: Scan
    ) -> tuple[Field, ...]:
        fields = []
        for position, name in enumerate(_unique(layout.names)):
            try:
                sightings = self._as_stored(file.path, layout, position, seen[position])
                field = infer(name, sightings, self.options, maybe_comma=layout.delimiter == ";")
            except Doubt as found:
                doubt = self._first_alike(found, self.source(scan, [file.path]), position) if found.any_alike else found
                line = line_of(file, layout, {position: doubt.example})
                raise file_error(file.path, str(doubt), doubt.hint, line) from None
            is_spare = field.trait is Trait.EMPTY and not layout.names[position]
            fields.append(Field("", field.type, field.trait) if is_spare else field)
        return tuple(fields)

    def _first_alike(self, doubt: Doubt, source: str, position: int) -> Doubt:
        spelt, wanted = (spelling.spelling(text, self.options) for text in ("v", DIALECT.literal(doubt.example)))
        cells = f"SELECT {spelling.trimmed(f'c{position}')} AS v FROM {source}"
        [[first]] = self.session.execute(f"SELECT v FROM ({cells}) WHERE {spelt} = {wanted} LIMIT 1")
        return Doubt(doubt.name, first, doubt.cause, doubt.hint)

    def _recover(self, layout: CsvLayout, path: str, error: WarehouseError) -> Shape:
        """DuckDB's strict reader also refuses what is harmless, such as mixed line ends and very long lines."""
        try:
            require_regular_rows(self._file(path, layout.origin), layout)
            return self._profile(layout, [path], lenient=True)[path]
        except WarehouseError as final:
            raise unreadable(path, "CSV", final.message) from final


def _scan(conventions: Mapping[str, str | int], width: int, null_values: Sequence[str] = ()) -> Scan:
    columns = ", ".join(f"c{position}: 'VARCHAR'" for position in range(width))
    arguments = [
        f"columns = {{{columns}}}, auto_detect = false, header = false, quote = '\"', escape = '\"'",
        f"skip = {int(conventions['skip'])}",
        *(f"{name} = {DIALECT.literal(str(conventions[name]))}" for name in ("delimiter", "compression")),
    ]
    if null_values:
        arguments.append(f"nullstr = {DIALECT.literals(['', *map(str.strip, null_values)])}")
    if conventions.get("crlf"):
        arguments.append(r"new_line = '\r\n'")
    if conventions.get("lenient"):
        arguments.append("strict_mode = false, null_padding = true, parallel = false")
        arguments.append("max_line_size = 32000000, buffer_size = 64000000")
    where = f"NOT ({_is_blank(width)})" if conventions.get("blank_rows") else ""
    return Scan("read_csv", tuple(arguments), where, origin=str(conventions["origin"]))


def _unless_data(name: str) -> str:
    return f"Remove the row. If it is data, declare the type of {DIALECT.quote(name)} in `columns`."


def _repeats(name: str) -> list[str]:
    """How a name comes again where files were joined: in any case, or behind a space or a byte-order mark."""
    return [form.format(name.lower()) for form in ("{}", " {}", "\ufeff{}", '\ufeff"{}"')]


def _is_blank(width: int) -> str:
    return " AND ".join(f"coalesce(trim(c{position}), '') = ''" for position in range(width))


def _unique(names: Sequence[str]) -> list[str]:
    """A second `a` is `a_1`, and a column with no name is named for its place, as DuckDB would have it."""
    reserved = {name.lower() for name in names}
    unique: dict[str, str] = {}
    for position, written in enumerate(names):
        name = stem = written or f"column{position}"
        copies = 0
        while name.lower() in unique or (name != written and name.lower() in reserved):
            copies += 1
            name = f"{stem}_{copies}"
        unique[name.lower()] = name
    return list(unique.values())
