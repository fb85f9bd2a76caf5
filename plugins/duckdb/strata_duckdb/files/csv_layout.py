"""Finds a CSV file's encoding, delimiter and header, and the line at which it breaks the rules."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from strata_adapters.errors import ModelError
from strata_adapters.files import FileOptions
from strata_duckdb.files.csv_margins import LOOKS_LIKE_DATA, is_second_header
from strata_duckdb.files.format import file_error
from strata_duckdb.files.text_file import TextFile, decoded

#: The origin of a file that is the copy of a sheet.
WORKBOOK = "workbook"
_DELIMITERS = (",", ";", "\t", "|")
_HEAD_LINES = 200
_LONGEST_TITLE = 20
_EXCEL_DELIMITER = re.compile(r'"?sep=(.)"?[,;]*\s*', re.IGNORECASE)
_ODDLY_QUOTED = re.compile("['\u2018\u201c\u201e\xab].*['\u2019\u201c\u201d\xbb]")
_INVISIBLE = re.compile("[\u200b\ufeff]")
# Python's reader takes one character, so a longer delimiter is first replaced by this one.
_STAND_IN = "\x1f"
_LONGEST_FIELD = 2**31 - 1


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


@dataclass(frozen=True)
class CsvLayout:
    """`skip` counts the rows down to the header, and the header. A column with no header has the name ''."""

    compression: str
    origin: str
    delimiter: str
    skip: int
    names: tuple[str, ...]
    #: Whether the header has a space after every delimiter, which is then no part of a value either.
    is_spaced: bool
    #: How the first row ends, where the lines down to the header differ in that. DuckDB then skips the wrong rows.
    first_of_mixed_ends: str = ""
    #: The first rows of data.
    sample: Sequence[Sequence[str]] = field(default=(), compare=False)


def find_layout(file: TextFile, options: FileOptions) -> CsvLayout:
    head = list(islice(decoded(file.path, file.lines()), (options.skip_rows or 0) + _HEAD_LINES))
    announced = _EXCEL_DELIMITER.fullmatch(head[0]) if head else None
    skip = options.skip_rows or (1 if announced else 0)
    delimiter = options.delimiter or (announced[1] if announced else _delimiter(file.path, head, skip))
    rows = list(_rows(head, delimiter))
    filled = [row for row in rows[skip:] if row.filled]
    if not filled:
        hint = f"`skip_rows: {skip}` leaves no row." if options.skip_rows else "Give it one, or remove the file."
        raise file_error(file.path, "has no header row", hint)
    header, *body = filled
    if len(header.cells) == 1 and options.delimiter and file.origin != WORKBOOK:
        _require_right_delimiter(file.path, head, skip, header, delimiter)
    if options.skip_rows is None:
        _require_header(file.path, header, body, rows)
        _require_plain_quotes(file.path, header, body, options)
        if body and is_second_header(body[0].cells, [row.cells for row in body[1:]], options.null_values):
            cause = f"line {body[0].line} has only words too, above numbers or dates"
            hint = (
                f"If that is the header, add `skip_rows: {rows.index(body[0])}` to the source. If it is data, add"
                f" `skip_rows: {rows.index(header)}`. Remove a row of units or dashes."
            )
            raise file_error(file.path, f"the first row may be a title: {cause}", hint, header.line)
    cells = [" ".join(_INVISIBLE.sub("", cell).split()) for cell in header.cells]
    while not cells[-1] and not any(len(row.cells) >= len(cells) for row in body):
        cells.pop()
    written = head[header.line - 1]
    is_spaced = written.count(delimiter) == written.count(f"{delimiter} ") > 0
    sample = [row.cells for row in body[:_LONGEST_TITLE]]
    ends = list(_line_ends(head[: body[0].line - 1 if body else None]))
    first_end = ends[rows[1].line - 2] if len(rows) > 1 and len(set(ends)) > 1 else ""
    skip = rows.index(header) + 1
    return CsvLayout(file.compression, file.origin, delimiter, skip, tuple(cells), is_spaced, first_end, sample)


def last_row(file: TextFile, layout: CsvLayout) -> list[str] | None:
    """The last row that is not blank, unless it may be the end of a value of many lines."""
    for line in reversed(file.last_lines()):
        if line.strip(f' \t\r\n"{layout.delimiter}'):
            return None if line.count('"') % 2 else next(_rows([line], layout.delimiter)).cells
    return None


def require_regular_rows(file: TextFile, layout: CsvLayout) -> None:
    """Raise for the first row that is neither blank nor as wide as the header."""
    _refuse_lone_returns(file, layout)
    width = len(layout.names)
    named = max(number for number, name in enumerate(layout.names, 1) if name)
    line = 1
    try:
        for number, row in enumerate(_rows(decoded(file.path, file.lines()), layout.delimiter, strict=True)):
            line = row.line + sum(cell.count("\n") for cell in row.cells) + 1
            if number >= layout.skip and row.filled and (len(row.cells) < named or "".join(row.cells[width:]).strip()):
                hint = (
                    f"Correct the row; a value with {layout.delimiter!r} in it needs double quotes. If the header is"
                    " on another line, or the delimiter is another, set `skip_rows` or `delimiter`."
                )
                cause = f"the row has {len(row.cells)} fields, and the header has {width}"
                raise file_error(file.path, cause, hint, row.line)
    except csv.Error as error:
        hint = 'Close the quote, and write a quote inside a value twice (""). If the file was cut short, replace it.'
        raise file_error(file.path, "a quoted value does not end where its field does", hint, line) from error


def body_rows(file: TextFile, layout: CsvLayout) -> Iterator[Row]:
    """The rows below the header. Those of a workbook are numbered as in its sheet."""
    for number, row in enumerate(_rows(file.lines(), layout.delimiter), 1):
        if number > layout.skip:
            yield Row(number, row.cells) if file.origin == WORKBOOK else row


def line_of(file: TextFile, layout: CsvLayout, cells: dict[int, str]) -> int | None:
    """The first line below the header that has these values, by position."""
    for row in body_rows(file, layout):
        if all(index < len(row.cells) and _bare(row.cells[index]) == _bare(cell) for index, cell in cells.items()):
            return row.line
    return None


def _line_ends(lines: Iterable[str]) -> Iterator[str]:
    return filter(None, (line[len(line.rstrip("\r\n")) :] for line in lines))


def _refuse_lone_returns(file: TextFile, layout: CsvLayout) -> None:
    """Where DuckDB expects CR LF, it takes the character after a lone CR for the LF, and drops it."""
    if {"\r", "\r\n"} <= set(_line_ends(file.lines())):
        ends = list(_line_ends(file.lines()))
        for row in islice(_rows(file.lines(), layout.delimiter), 1, None):
            if ends[row.line - 2] == "\r":
                cause = "the row ends in CR alone, and others in CR LF"
                raise file_error(file.path, cause, "Save the file with one kind of line end.", row.line - 1)


def _bare(cell: str) -> str:
    return cell.lstrip("\ufeff").strip().strip('"').lower()


def _rows(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    csv.field_size_limit(_LONGEST_FIELD)
    if len(delimiter) > 1:
        lines = (line.replace(delimiter, _STAND_IN) for line in lines)
    separator = _STAND_IN if len(delimiter) > 1 else delimiter
    reader = csv.reader(lines, delimiter=separator, strict=strict, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield Row(line, cells)
        line = reader.line_num + 1


def _delimiter(path: str, head: Sequence[str], skip: int) -> str:
    """The one that splits the most rows into the same number of fields."""
    scores = {}
    for delimiter in _DELIMITERS:
        widths = [len(row.cells) for row in islice(_rows(head, delimiter), skip, None) if "".join(row.cells).strip()]
        if split := Counter(width for width in widths if width > 1):
            width, count = split.most_common(1)[0]
            if widths[0] > 1 or count * 2 >= len(widths) or width > 2:
                scores[delimiter] = (count, widths[0] > 1, width)
    if not scores:
        return ","
    best, *others = sorted(scores, key=scores.__getitem__, reverse=True)
    if others and scores[others[0]] == scores[best]:
        # A comma is at home in names and numbers; the others are not.
        if best == ",":
            return others[0]
        raise file_error(path, f"both {best!r} and {others[0]!r} could be its delimiter", "Say which with `delimiter`.")
    return best


def _require_right_delimiter(path: str, head: Sequence[str], skip: int, header: Row, delimiter: str) -> None:
    likely = _delimiter(path, head, skip)
    if likely != delimiter and likely in header.cells[0]:
        cause = f"the header is split by {likely!r}, not by the source's delimiter {delimiter!r}"
        raise file_error(
            path, cause, "Correct `delimiter`, or leave it out to have it found for each file.", header.line
        )


def _require_header(path: str, header: Row, body: Sequence[Row], rows: list[Row]) -> None:
    """Refuse a title, or data, where the header should be: either would pass for names."""
    usual_width = Counter(len(row.cells) for row in body).most_common(1)[0][0] if body else 0
    fullest = max(body[:_LONGEST_TITLE], key=lambda row: row.filled, default=header)
    is_short = len(header.cells) < usual_width and fullest.filled > header.filled
    is_padded = bool(header.cells[0].strip()) and header.filled * 2 <= fullest.filled
    if is_short or is_padded:
        wide = [row for row in body[:_LONGEST_TITLE] if len(row.cells) >= usual_width]
        likely = next((row for row in wide if row.filled * 2 > fullest.filled), fullest)
        if is_short and header.filled > 1 and any(LOOKS_LIKE_DATA.fullmatch(cell.strip()) for cell in likely.cells):
            cause = f"the row has {len(likely.cells)} fields, and the header has {len(header.cells)}"
            hint = (
                "A value with the delimiter in it, such as a decimal comma, needs straight double quotes. If the"
                " header is on another line, or the delimiter is another, set `skip_rows` or `delimiter`."
            )
            raise file_error(path, cause, hint, likely.line)
        raise _not_a_header(path, header, f"has fewer values than line {likely.line}", likely, rows)
    if data := next((cell for cell in header.cells if LOOKS_LIKE_DATA.fullmatch(cell.strip())), None):
        raise _not_a_header(path, header, f"has '{data}' for a name", None, rows)


def _require_plain_quotes(path: str, header: Row, body: Sequence[Row], options: FileOptions) -> None:
    """Other quotes would become part of every name and value."""
    if all(_ODDLY_QUOTED.fullmatch(cell.strip()) for cell in header.cells if cell.strip()):
        cause = f"the names are in single or smart quotes, as in {header.cells[0][:60]}"
        raise file_error(path, cause, 'Save the file with straight double quotes ("), or none.', header.line)
    if len(header.cells) == 1 and body and not options.delimiter:
        for delimiter in _DELIMITERS:
            if all(delimiter in row.cells[0] for row in [header, *body]):
                hint = "Remove the quotes around each row. If the file has one column, set `delimiter`."
                raise file_error(path, f"each row is one quoted value with {delimiter!r} in it", hint, header.line)


def _not_a_header(path: str, header: Row, cause: str, likely: Row | None, rows: list[Row]) -> ModelError:
    hints = [
        f"If the header is line {likely.line}, add `skip_rows: {rows.index(likely)}` to the source."
        if likely
        else "A CSV file needs a row of names; `skip_rows` says how many rows come before it.",
        f"If this is the header, add `skip_rows: {rows.index(header)}`.",
        "If the columns are split wrongly, set `delimiter`.",
    ]
    return file_error(path, f"the first row does not look like a header: it {cause}", " ".join(hints), header.line)
