"""SQL that tells how a piece of text is spelt, and that turns it into a value without loss."""

from __future__ import annotations

import re
from enum import StrEnum

from strata_adapters.files import FileOptions
from strata_adapters.tables import TEMPORAL, DataType, Kind
from strata_duckdb.dialect import DIALECT
from strata_duckdb.files.shape import Trait


class Spelling(StrEnum):
    BLANK = "blank"
    INTEGER = "integer"
    #: More digits than a double holds; and more than a BIGINT does.
    WIDE_INTEGER = "wide integer"
    HUGE_INTEGER = "huge integer"
    FRACTION = "fraction"
    #: Digits that a double would change.
    WIDE_FRACTION = "wide fraction"
    #: 1.234, which is a thousand and more where the decimal separator is a comma.
    THREE_DECIMALS = "three decimals"
    #: 1,5 or 1,234 or 1.234,5, unless `decimal_separator` explains it.
    LOCAL_NUMBER = "local number"
    #: (3.5), 3.5-, $3.5 or 3.5%.
    ADORNED_NUMBER = "adorned number"
    #: The label of a row of totals.
    TOTAL = "total"
    BOOL = "bool"
    DATE = "date"
    TIMESTAMP = "timestamp"
    NANOSECONDS = "nanoseconds"
    INSTANT = "instant"
    INSTANT_NANOSECONDS = "instant nanoseconds"
    IMPOSSIBLE_DATE = "impossible date"
    #: 01/02/2024, with or without a time.
    LOCAL_DATE = "local date"
    #: NA and its kin.
    MARKER = "marker"
    NESTED = "nested"
    TEXT = "text"


MARKERS = ["na", "n/a", "#n/a", "<na>", "null", "(null)", "none", "nil", "nat", "\\n", "-", "--", "?", "."]
MARKERS += ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
#: What text that was quoted on purpose may be taken for. "007" and "true" stay text.
IN_STRINGS = [Spelling.BLANK, Spelling.MARKER, Spelling.TOTAL, Spelling.DATE, Spelling.TIMESTAMP, Spelling.NANOSECONDS]
IN_STRINGS += [Spelling.INSTANT, Spelling.INSTANT_NANOSECONDS, Spelling.IMPOSSIBLE_DATE, Spelling.LOCAL_DATE]
TOTAL_WORD = (
    "(?:total (?:général|general|geral)|totale|totaal|(?:grand |sub[ -]?|sous-)?totals?|(?:zwischen)?summe|suma|summa"
    "|sum|razem|gesamt(?:summe|ergebnis)?|ergebnis|итого|合計|合计|总计|小計|小计)"
)
_TOTAL = f"{TOTAL_WORD}([ :(].{{0,40}})?|.{{1,40}} {TOTAL_WORD}:?"
_NOT_FINITE = ["NaN", "nan", "-nan", "inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity"]
# Leading zeros and a telephone number's plus would be lost in a number.
_WHOLE = r"-?(0|[1-9]\d*)|\+(0|[1-9]\d{0,5})"
_EXPONENT = r"([eE][+-]?\d+)?"
_FRACTION = rf"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+){_EXPONENT}"
_LOCAL_NUMBER = r"[+-]?(\d*,\d+([eE][+-]\d+)?|[1-9]\d{0,2}([., '\x{a0}\x{202f}]\d{3})+([.,]\d+)?)"
_AMOUNT = r"[.,]?\d[\d.,' \x{a0}\x{202f}]*"
_CURRENCY = r"([A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR)[ \x{a0}]*"
_ADORNED_NUMBER = (
    rf"\(({_CURRENCY})?{_AMOUNT}\)|[\x{{2212}}\x{{2013}}] ?{_AMOUNT}|[+-]?{_CURRENCY}(-?{_AMOUNT}|\({_AMOUNT}\))"
    rf"|[+-]?{_AMOUNT}([-%]|{_CURRENCY})"
)
_TIMES_OF_DAY = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_DAY = r"\d{4}(-\d\d?-|/\d\d?/)\d\d?"
_TIME = r"[T ]\d\d?:\d\d(:\d\d(\.\d{1,9})?)?"
_ZONE = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)"
_NANOSECONDS = r"\.\d{6}0*[1-9]"
_LOCAL_DATE = r"(\d\d?[/.-]\d\d?[/.-]\d{4}|\d\d?/\d\d?/\d\d|\d\d[.-]\d\d[.-]\d\d)(,?[ T]\d\d?:\d\d.*)?"


def trimmed(text: str) -> str:
    return f"trim({text}, ' ' || chr(9) || chr(160))"


def is_null_value(text: str, options: FileOptions) -> str:
    return f"trim({text}) IN ({', '.join(DIALECT.literal(word.strip()) for word in options.null_values)})"


def spelling(text: str, options: FileOptions) -> str:
    """The `Spelling` of text that is trimmed. The commonest cases come first."""
    number = _plain_number(text, options)
    nulls = f"WHEN {is_null_value(text, options)} THEN '{Spelling.BLANK}'" if options.null_values else ""
    contrary = (
        f"WHEN contains({text}, '.') AND {_is(text, _FRACTION)} AND {number} = {text} THEN '{Spelling.LOCAL_NUMBER}'"
    )
    return f"""CASE
WHEN {text} IS NULL OR {text} = '' THEN '{Spelling.BLANK}'
{nulls}
WHEN {_is(number, _WHOLE)} THEN CASE
  WHEN length({number}) <= 15 OR TRY_CAST({number} AS BIGINT) BETWEEN -{2**53} AND {2**53} THEN '{Spelling.INTEGER}'
  WHEN TRY_CAST({number} AS BIGINT) IS NOT NULL THEN '{Spelling.WIDE_INTEGER}'
  WHEN TRY_CAST({number} AS HUGEINT) IS NOT NULL THEN '{Spelling.HUGE_INTEGER}'
  ELSE '{Spelling.TEXT}' END
WHEN NOT {_has(text, "^[0-9+.,-]")} OR {text} IN {DIALECT.literals(MARKERS + _NOT_FINITE)} THEN CASE
  WHEN lower({text}) IN ('true', 'false') THEN '{Spelling.BOOL}'
  WHEN lower({text}) IN {DIALECT.literals(MARKERS)} THEN '{Spelling.MARKER}'
  WHEN {text} IN {DIALECT.literals(_NOT_FINITE)} THEN '{Spelling.FRACTION}'
  ELSE {_other_spelling(text)} END
{contrary if options.decimal_separator == "," else ""}
WHEN {_is(number, _FRACTION)} THEN CASE
  WHEN {_is(number, "[+]?[0-9]+")} OR NOT isfinite(TRY_CAST({number} AS DOUBLE)) THEN '{Spelling.TEXT}'
  WHEN {_is_rounded(number)} THEN '{Spelling.WIDE_FRACTION}'
  WHEN {_is(number, "[+-]?[1-9][0-9]{0,2}[.][0-9]{3}")} THEN '{Spelling.THREE_DECIMALS}'
  ELSE '{Spelling.FRACTION}' END
WHEN {_is(text, f"{_DAY}({_TIME}({_ZONE})?)?")} THEN CASE
  WHEN TRY_CAST({text} AS TIMESTAMP) IS NULL THEN '{Spelling.IMPOSSIBLE_DATE}'
  WHEN NOT contains({text}, ':') THEN '{Spelling.DATE}'
  WHEN {_has(text, _TIME + _ZONE)}
    THEN if({_has(text, _NANOSECONDS)}, '{Spelling.INSTANT_NANOSECONDS}', '{Spelling.INSTANT}')
  ELSE if({_has(text, _NANOSECONDS)}, '{Spelling.NANOSECONDS}', '{Spelling.TIMESTAMP}') END
WHEN {_is(text, _LOCAL_DATE)} THEN '{Spelling.LOCAL_DATE}'
WHEN {_is(text, _LOCAL_NUMBER)} THEN '{Spelling.LOCAL_NUMBER}'
ELSE {_other_spelling(text)} END"""


def _other_spelling(text: str) -> str:
    return (
        f"CASE WHEN {_is(text, f'(?i){_TOTAL}')} THEN '{Spelling.TOTAL}'"
        f" WHEN {_is(text, _ADORNED_NUMBER)} THEN '{Spelling.ADORNED_NUMBER}' ELSE '{Spelling.TEXT}' END"
    )


def digits(number: str) -> str:
    """The significant digits of a number's text."""
    return rf"trim(regexp_replace({number}, '[eE].*|\D', '', 'g'), '0')"


def _is_rounded(number: str) -> str:
    """Long digits are kept if they are those of a double, however many of them its writer printed."""
    written, double = digits(number), f"TRY_CAST({number} AS DOUBLE)"
    shortest = digits(f"CAST({double} AS VARCHAR)")
    as_long = digits(f"printf('%.' || least(length({written}) - 1, 99) || 'e', {double})")
    return (
        f"CASE WHEN length({number}) <= 16 AND {double} <> 0 THEN false WHEN {written} = {shortest} THEN false"
        f" ELSE {written} <> {as_long} END"
    )


def ordered_spelling(text: str, order: Trait) -> str:
    """The `Spelling` of a local date if day and month are in this order; NULL if it is then no date."""
    kind = f"if(contains({text}, ':'), '{Spelling.TIMESTAMP}', '{Spelling.DATE}')"
    return f"CASE WHEN year({_in_order(text, order)}) >= 100 THEN {kind} END"


def _in_order(text: str, order: Trait) -> str:
    # Only with a year of four digits, since 14/03/25 may be in 2014.
    plain = rf"regexp_replace({text}, '^(\d\d?)[/.-](\d\d?)[/.-](\d{{4}})(,?[ T]|$)', '\1/\2/\3 ')"
    return f"try_strptime({plain}, {DIALECT.literals(f'{order}/%Y{time}' for time in _TIMES_OF_DAY)})"


def formatted_spelling(text: str, options: FileOptions) -> str:
    """The `Spelling` that trimmed text has under the source's own formats of dates and times; else NULL."""
    cases = [f"WHEN {parsed} IS NOT NULL THEN '{spelt}'" for parsed, spelt in _parsed_times(text, options)]
    return f"CASE {' '.join(cases)} END" if cases else "NULL"


def fits(text: str, data_type: DataType, options: FileOptions) -> str:
    """Whether trimmed text is a value of the type. A cast alone would round 1.5, or drop a time or a zone."""
    converts = f"TRY({_convert(text, data_type, options)}) IS NOT NULL"
    number = _plain_number(text, options)
    if data_type.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT):
        exact = rf"[+-]?\d*(\.\d{{0,{data_type.scale or 0}}}0*)?"
        # Such as 1e-05, whose few digits a double keeps.
        same = f"TRY_CAST({number} AS DOUBLE) = TRY(CAST(CAST({DIALECT.cast(number, data_type)} AS VARCHAR) AS DOUBLE))"
        is_exact = f"({_is(number, exact)} OR ({_is(number, '[+-]?[0-9.]{1,16}[eE][+-]?[0-9]{1,2}')} AND {same}))"
        conditions = [converts] if data_type.kind is Kind.FLOAT else [converts, is_exact]
        if options.decimal_separator == ",":
            conditions.append(f"NOT (contains({text}, '.') AND {number} = {text})")
        return " AND ".join(conditions)
    if data_type.kind not in TEMPORAL:
        return converts
    iso = {Kind.DATE: rf"{_DAY}([T ]00:00(:00(\.0+)?)?)?", Kind.TIMESTAMP: f"{_DAY}({_TIME})?"}
    forms = [_is(text, iso.get(data_type.kind, f"{_DAY}({_TIME}.*)?"))]
    allowed = {Kind.DATE: [Spelling.DATE], Kind.TIMESTAMP: [Spelling.DATE, Spelling.TIMESTAMP, Spelling.NANOSECONDS]}
    forms += [
        f"{parsed} IS NOT NULL"
        for parsed, spelt in _parsed_times(text, options)
        if spelt in allowed.get(data_type.kind, [spelt])
    ]
    return f"{converts} AND NOT {_has(text, _NANOSECONDS)} AND ({' OR '.join(forms)})"


def value(
    text: str, data_type: DataType, options: FileOptions, trait: Trait = Trait.PLAIN, *, is_tidy: bool = False
) -> str:
    """Text as a value of a type that it fits. Tidy text has no padding, and its nulls are NULL already."""
    if is_tidy:
        return text if data_type.kind is Kind.STRING else _convert(text, data_type, options, trait)
    if options.null_values:
        text = f"CASE WHEN NOT {is_null_value(text, options)} THEN {text} END"
    if data_type.kind is Kind.STRING:
        return text
    return _convert(f"nullif({trimmed(text)}, '')", data_type, options, trait)


def _convert(text: str, data_type: DataType, options: FileOptions, trait: Trait = Trait.PLAIN) -> str:
    if data_type.kind in (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT):
        return DIALECT.cast(_plain_number(text, options), data_type)
    if data_type.kind not in TEMPORAL:
        return DIALECT.cast(text, data_type)
    # DuckDB reads a zone only right after the seconds.
    iso = text
    if data_type.kind is Kind.TIMESTAMPTZ:
        iso = rf"regexp_replace(regexp_replace({text}, '([T ]\d\d?:\d\d)( ?[ZU+-])', '\1:00\2'), ' ([Z+-])', '\1')"
    readings = [DIALECT.cast(parsed, data_type) for parsed, _ in _parsed_times(text, options)]
    if trait in (Trait.DAY_FIRST, Trait.MONTH_FIRST):
        readings.append(DIALECT.cast(_in_order(text, trait), data_type))
    if data_type.kind is Kind.TIMESTAMPTZ:
        readings.append(f"TRY_CAST({text} AS {DIALECT.type_sql(data_type)})")
    return f"coalesce({', '.join([*readings, DIALECT.cast(iso, data_type)])})"


def _parsed_times(text: str, options: FileOptions) -> list[tuple[str, Spelling]]:
    parsed = []
    for form, spelt in ((options.timestamp_format, Spelling.TIMESTAMP), (options.date_format, Spelling.DATE)):
        if form:
            call = f"try_strptime({text}, {DIALECT.literal(form)})"
            has_time = re.search(r"%-?[HIMSXc]", form)
            zoned = re.search("%[zZ]", form)
            # %Y takes the 24 of 1/2/24 for the year 24.
            checked = f"CASE WHEN year({call}) >= 100 THEN {call} END"
            spelt = Spelling.INSTANT if zoned else Spelling.TIMESTAMP if has_time else spelt
            if "%n" in form:
                spelt = Spelling.INSTANT_NANOSECONDS if zoned else Spelling.NANOSECONDS
            parsed.append((checked, spelt))
    return parsed


def _plain_number(text: str, options: FileOptions) -> str:
    """A number in the source's notation as SQL spells it; any other text as it is."""
    point = options.decimal_separator
    if point is None:
        return text
    grouping = rf"[{',' if point == '.' else '.'} '\x{{a0}}\x{{202f}}]"
    pattern = rf"[+-]?(\d*|[1-9]\d{{0,2}}({grouping}\d{{3}})+)({re.escape(point)}\d*)?{_EXPONENT}"
    plain = f"replace(regexp_replace({text}, {DIALECT.literal(grouping)}, '', 'g'), {DIALECT.literal(point)}, '.')"
    return f"CASE WHEN {_is(text, pattern)} THEN {plain} ELSE {text} END"


def _is(text: str, pattern: str) -> str:
    return f"regexp_full_match({text}, {DIALECT.literal(pattern)})"


def _has(text: str, pattern: str) -> str:
    return f"regexp_matches({text}, {DIALECT.literal(pattern)})"
