"""Chooses a text column's type from the spellings of all its values, or says why the choice is the author's."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from strata_adapters.files import FileOptions
from strata_adapters.tables import TEMPORAL, Column, Kind, find_column
from strata_duckdb.dialect import DIALECT
from strata_duckdb.files.shape import Field, Trait
from strata_duckdb.files.spelling import Spelling, fits, formatted_spelling, ordered_spelling

_INTEGERS = {Spelling.INTEGER, Spelling.WIDE_INTEGER, Spelling.HUGE_INTEGER}
_WIDE = {Spelling.WIDE_INTEGER, Spelling.HUGE_INTEGER, Spelling.WIDE_FRACTION}
_NUMBERS = _INTEGERS | {Spelling.FRACTION, Spelling.WIDE_FRACTION, Spelling.THREE_DECIMALS, Spelling.LOCAL_NUMBER}
_AMOUNTS = _NUMBERS | {Spelling.ADORNED_NUMBER}
_INSTANTS = {Spelling.INSTANT, Spelling.INSTANT_NANOSECONDS}
_NANOSECONDS = {Spelling.NANOSECONDS, Spelling.INSTANT_NANOSECONDS}
_TIMES = _INSTANTS | _NANOSECONDS | {Spelling.DATE, Spelling.TIMESTAMP, Spelling.IMPOSSIBLE_DATE, Spelling.LOCAL_DATE}
# The whole years that 64 bits of nanoseconds reach.
_FIRST_YEAR, _END_YEAR = "1678", "2262"
#: Values of another kind are mistakes if at least this many times as many are numbers, or dates.
_MAJORITY = 4
_CODE = re.compile(r"[0+]\d+")
_LOCAL_DATE = re.compile(r"\d+(\D)\d+\D(\d+)(?:(,?[ T])\d+:\d+(:\d+)?(\.\d+)?( ?[AP]M)?)?", re.IGNORECASE)
_OTHER_DATE = re.compile(r"\d{1,4}[ ./-]+\w+[ ./,-]+\d{1,4}\b.*|[^\W\d]{3,9}\.? \d\d?,? \d{4}\b.*")


@dataclass(frozen=True)
class Sighting:
    """The values of one column that are spelt alike, from `example` to `last` in the order of text.

    `formatted` is their spelling under the source's formats, and the next two that under each order of day and month.
    """

    spelling: str
    formatted: str | None
    day_first: str | None
    month_first: str | None
    fits_declared: bool
    example: str
    last: str
    rows: int

    @property
    def is_time(self) -> bool:
        return (self.formatted or self.spelling) in _TIMES


class Doubt(Exception):
    """A value that cannot be read faithfully without a word from the author.

    With `any_alike`, each value that is spelt like the example is as much at fault.
    """

    def __init__(self, name: str, example: str, cause: str, hint: str, *, any_alike: bool = False) -> None:
        shown = example if len(example) <= 60 else f"{example[:60]}…"
        super().__init__(f"column '{name}' has '{shown}', {cause}")
        self.name = name
        self.example = example
        self.cause = cause
        self.hint = hint
        self.any_alike = any_alike


def sighting_sql(spelt: str, column: str, declared: Mapping[str, Column], options: FileOptions) -> str:
    """The fields of a `Sighting`, for a GROUP BY ALL over the trimmed texts `v`, each of which stands for `n` rows.

    `spelt` is their spelling, and `column` is one of the constants that are the keys of `declared`.
    """
    cases = [f"WHEN {key} THEN {fits('v', each.type, options)}" for key, each in declared.items()]
    fit = f"coalesce(CASE {column} {' '.join(cases)} ELSE true END, false)" if cases else "true"
    orders = (
        f"CASE WHEN {spelt} = '{Spelling.LOCAL_DATE}' THEN {ordered_spelling('v', order)} END"
        for order in (Trait.DAY_FIRST, Trait.MONTH_FIRST)
    )
    return f"{spelt}, {formatted_spelling('v', options)}, {', '.join(orders)}, {fit}, min(v), max(v), sum(n)"


def infer(name: str, sightings: Sequence[Sighting], options: FileOptions, *, maybe_comma: bool = False) -> Field:
    """`maybe_comma` says that the file may come from where 1.234 is a thousand and more."""
    declared = find_column(options.columns, name)
    filled = sorted((each for each in sightings if each.spelling != Spelling.BLANK), key=lambda each: each.example)
    order = _date_order(filled, options) if declared is None or declared.type.kind in TEMPORAL else None
    if order:
        filled = [_read_in_order(each, order, declared) for each in filled]
    if declared:
        _require_fit(declared, filled)
        return Field(name, DIALECT.type_sql(declared.type), order or Trait.PLAIN)
    if not filled:
        return Field(name, "VARCHAR", Trait.EMPTY)
    if any(each.spelling == Spelling.NESTED for each in filled):
        return Field(name, "JSON")
    markers = [each for each in filled if each.spelling == Spelling.MARKER]
    values = [each for each in filled if each.spelling != Spelling.MARKER]
    if not values:
        return Field(name, "VARCHAR", Trait.MARKERS)
    examples = {each.spelling: each.example for each in values}
    _refuse_report_habits(name, examples)
    if all(each.is_time for each in values):
        field = _time_field(name, values, options)
        field = Field(name, field.type, order or field.trait)
    elif examples.keys() <= _NUMBERS:
        field = _number_field(name, examples, options, maybe_comma)
    elif examples.keys() == {Spelling.BOOL}:
        field = Field(name, "BOOLEAN")
    elif _CODE.fullmatch(examples.get(Spelling.TEXT, "")) and not any(each.is_time for each in values):
        field = Field(name, "VARCHAR", Trait.CODES)
    else:
        _refuse_strays(name, values, "numbers", [each for each in values if each.spelling not in _AMOUNTS], options)
        _refuse_other_dates(name, values)
        _refuse_strays(name, values, "dates", [each for each in values if not each.is_time], options)
        field = Field(name, "VARCHAR")
    if markers and field.type != "VARCHAR":
        hint = f"If it means NULL, add {_null_values(markers[0].example, options.null_values)}{_or_text(name)}"
        raise Doubt(name, markers[0].example, f"among values of type {field.type}", hint)
    return field


def _date_order(sightings: Sequence[Sighting], options: FileOptions) -> Trait | None:
    """The order of day and month, if the source names none and just one fits all the dates."""
    local = [each for each in sightings if each.spelling == Spelling.LOCAL_DATE]
    day_first, month_first = all(each.day_first for each in local), all(each.month_first for each in local)
    if day_first == month_first or options.date_format or options.timestamp_format:
        return None
    return Trait.DAY_FIRST if day_first else Trait.MONTH_FIRST


def _read_in_order(sighting: Sighting, order: Trait, declared: Column | None) -> Sighting:
    spelt = sighting.day_first if order is Trait.DAY_FIRST else sighting.month_first
    drops_time = declared is not None and declared.type.kind is Kind.DATE and spelt != Spelling.DATE
    return replace(sighting, formatted=spelt, fits_declared=not drops_time) if spelt else sighting


def _require_fit(declared: Column, sightings: Sequence[Sighting]) -> None:
    for each in sightings:
        if not each.fits_declared:
            clauses = "`null_values`"
            if declared.type.kind in TEMPORAL:
                clauses += ", `date_format` or `timestamp_format`"
            elif declared.type.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT):
                clauses += " or `decimal_separator`"
            hint = f"Correct the value or the type, or say how it is written with {clauses}."
            if each.spelling in _NANOSECONDS:
                hint = "That type keeps six decimals. Declare the column as string, and cast it in a model."
            raise Doubt(declared.name, each.example, f"which is not the {declared.type} that `columns` declares", hint)


def _refuse_report_habits(name: str, examples: Mapping[str, str]) -> None:
    """Either would turn a column into text unnoticed, and a row of totals would also be counted twice."""
    others = examples.keys() - {Spelling.TOTAL, Spelling.ADORNED_NUMBER}
    as_text = f"or keep the column as text with `columns {{ {DIALECT.quote(name)}: string }}`."
    if Spelling.TOTAL in examples and others and (others <= _NUMBERS or others <= _TIMES):
        raise Doubt(name, examples[Spelling.TOTAL], "as a row of totals would", f"Remove the row, {as_text}")
    if Spelling.ADORNED_NUMBER in examples and others <= _NUMBERS:
        cause = "among plain numbers" if others else "which as text would not sort or add up as a number"
        hint = f"Write it as a plain number, {as_text}"
        raise Doubt(name, examples[Spelling.ADORNED_NUMBER], cause, hint, any_alike=True)


def _refuse_strays(
    name: str, values: Sequence[Sighting], kind: str, strays: Sequence[Sighting], options: FileOptions
) -> None:
    """One `12o` would turn a column into text, in which 9 comes after 10. So would one word, many times over."""
    few = sum(each.rows for each in strays)
    most = sum(each.rows for each in values) - few
    is_one_word = len({text for each in strays for text in (each.example, each.last)}) == 1
    if few and (most >= few * _MAJORITY or (is_one_word and most > few)):
        nulls = _null_values(strays[0].example, options.null_values)
        hint = f"Correct it, or if it means NULL, add {nulls}{_or_text(name)}"
        raise Doubt(name, strays[0].example, f"among {most} {kind}", hint)


def _refuse_other_dates(name: str, values: Sequence[Sighting]) -> None:
    """One `14-Mar-25`, or a spreadsheet's 45730, would turn a column of dates into text."""
    others = [each for each in values if not each.is_time]
    if 0 < len(others) < len(values) and all(
        each.spelling in _NUMBERS or _OTHER_DATE.fullmatch(each.example) for each in others
    ):
        hint = f"Write it like them, or add a `date_format` or `timestamp_format` for it{_or_text(name)}"
        raise Doubt(name, others[0].example, "among dates that are written another way", hint)


def _number_field(name: str, examples: Mapping[str, str], options: FileOptions, maybe_comma: bool) -> Field:
    separators = f'Add `decimal_separator: ","` or `decimal_separator: "."`{_or_text(name)}'
    if local := examples.get(Spelling.LOCAL_NUMBER):
        if options.decimal_separator:
            cause = f"which is no number under the decimal separator '{options.decimal_separator}'"
            raise Doubt(name, local, cause, f"Correct the value or `decimal_separator`{_or_text(name)}")
        raise Doubt(name, local, "whose value depends on the decimal separator", separators)
    unsettled = maybe_comma and not options.decimal_separator and Spelling.FRACTION not in examples
    if unsettled and Spelling.THREE_DECIMALS in examples:
        raise Doubt(name, examples[Spelling.THREE_DECIMALS], "whose value depends on the decimal separator", separators)
    wide = [example for spelt, example in examples.items() if spelt in _WIDE]
    if examples.keys() <= _INTEGERS:
        return Field(
            name, "HUGEINT" if Spelling.HUGE_INTEGER in examples else "BIGINT", Trait.WIDE if wide else Trait.PLAIN
        )
    if wide:
        scale = min(max(9, len(wide[0].partition(".")[2])), 30)
        hint = f"Add `columns {{ {DIALECT.quote(name)}: decimal(38,{scale}) }}`, or declare it float64 or string."
        raise Doubt(name, wide[0], "which a float would round, in a column with fractions", hint)
    return Field(name, "DOUBLE")


def _time_field(name: str, values: Sequence[Sighting], options: FileOptions) -> Field:
    examples = {each.formatted or each.spelling: each.example for each in values}
    if local := examples.get(Spelling.LOCAL_DATE):
        given = options.timestamp_format if ":" in local else options.date_format
        cause = (
            f"which does not fit the format '{given}'"
            if given
            else "and nothing says whether days or months come first"
        )
        raise Doubt(name, local, cause, f"Add {_formats_for(local)}{_or_text(name)}")
    if impossible := examples.get(Spelling.IMPOSSIBLE_DATE):
        hint = f"Correct it, or if it means NULL, add {_null_values(impossible, options.null_values)}{_or_text(name)}"
        raise Doubt(name, impossible, "which is no date", hint)
    nanoseconds = examples.keys() & _NANOSECONDS
    ends = [text for each in values if not each.formatted for text in (each.example, each.last)]
    distant = next((text for text in ends if not _FIRST_YEAR <= text < _END_YEAR), None)
    if nanoseconds and distant:
        cause = f"and times with more than six decimals are kept only from {_FIRST_YEAR} until {_END_YEAR}"
        hint = f"Write six decimals, or add `columns {{ {DIALECT.quote(name)}: string }}` and cast it in a model."
        raise Doubt(name, distant, cause, hint)
    if examples.keys() & _INSTANTS:
        native = "TIMESTAMPTZ_NS" if nanoseconds else "TIMESTAMP WITH TIME ZONE"
    else:
        native = "TIMESTAMP_NS" if nanoseconds else "TIMESTAMP" if Spelling.TIMESTAMP in examples else "DATE"
    return Field(name, native, Trait.DISTANT if distant else Trait.PLAIN)


def _formats_for(example: str) -> str:
    match = _LOCAL_DATE.match(example)
    if match is None:
        return "a `date_format`"
    separator, year, gap, seconds, fraction, noon = match.groups(default="")
    time = f"{gap}{'%I' if noon else '%H'}:%M{seconds and ':%S'}{fraction and '.%f'}{noon and noon[:-2] + '%p'}"
    end = f"{separator}{'%Y' if len(year) == 4 else '%y'}{gap and time}"
    clause = "timestamp_format" if gap else "date_format"
    return f'`{clause}: "%d{separator}%m{end}"` or `{clause}: "%m{separator}%d{end}"`'


def _null_values(word: str, present: Collection[str]) -> str:
    words = ", ".join(f'"{each}"' for each in [*present, word])
    return f"`null_values: [{words}]`"


def _or_text(name: str) -> str:
    return f" to the source; to keep the column as text, add `columns {{ {DIALECT.quote(name)}: string }}`."
