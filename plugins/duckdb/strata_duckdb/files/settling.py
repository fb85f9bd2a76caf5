"""Settles a source's columns from the shapes of all its files."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

from strata_adapters.errors import ModelError, did_you_mean
from strata_adapters.files import FileOptions
from strata_adapters.tables import Column, DataType, Kind, find_column
from strata_duckdb.dialect import DIALECT
from strata_duckdb.files import hive
from strata_duckdb.files.shape import Field, Shape, Trait
from strata_duckdb.files.widening import UNTYPED, widen

#: Each form that one column takes, with the first file that has it.
_Forms = dict[Field, str]


def settle(
    shapes: Mapping[str, str], options: FileOptions, base: str, earlier: Sequence[Column] = ()
) -> tuple[Column, ...]:
    """A column that holds no value keeps its `earlier` type, so that a day without rows breaks no model."""
    if options.format in ("csv", "xlsx"):
        _require_shared_columns(shapes)
    stored, in_folders = _collect(shapes, base)
    names = {key: next(iter(stored.get(key) or in_folders[key])).name for key in [*stored, *in_folders]}
    columns = []
    for key, name in names.items():
        if declared := find_column(options.columns, name):
            columns.append(Column(name, _native(declared.type)))
        elif (before := find_column(earlier, name)) and _is_untyped(
            stored.get(key, {}) | in_folders.get(key, {}), options
        ):
            columns.append(Column(name, before.type))
        else:
            native = _common_type(name, stored.get(key, {}), in_folders.get(key, {}), options)
            columns.append(Column(name, DIALECT.parse_type(native.replace(UNTYPED, "VARCHAR"))))
    if options.format == "json" and not stored:
        kept = [find_column(options.columns, each.name) or each for each in earlier if each.name.lower() not in names]
        columns = [*(Column(each.name, _native(each.type)) for each in kept), *columns]
    for declared in options.columns:
        if find_column(columns, declared.name):
            continue
        # A JSON record leaves out what it lacks, so there a column may be declared before any file has it.
        if stored and options.format != "json":
            hint = did_you_mean(declared.name, names.values()) or f"They have: {', '.join(names.values())}."
            raise ModelError(f"`columns` names '{declared.name}', which no file under {base} has", hint=hint)
        columns.append(Column(declared.name, _native(declared.type)))
    if not columns:
        hint = "Declare them with `columns { name: type }`."
        raise ModelError(f"the files under {base} hold no columns", hint=hint)
    return tuple(columns)


def _is_untyped(forms: _Forms, options: FileOptions) -> bool:
    return all(field.type == UNTYPED if options.format == "parquet" else field.trait is Trait.EMPTY for field in forms)


def _collect(shapes: Mapping[str, str], base: str) -> tuple[dict[str, _Forms], dict[str, _Forms]]:
    """The columns in the files, and those in their folders, by name in lower case."""
    stored: dict[str, _Forms] = defaultdict(dict)
    in_folders: dict[str, _Forms] = defaultdict(dict)
    own_names: dict[str, set[str]] = {}
    for path, text in sorted(shapes.items()):
        if text not in own_names:
            fields = [field for field in Shape.decode(text).fields if field.name]
            own_names[text] = {field.name.lower() for field in fields}
            for field in fields:
                stored[field.name.lower()].setdefault(field, path)
        for key, folder in hive.folders(path, base).items():
            if key not in own_names[text]:
                in_folders[key].setdefault(folder.field, path)
    return stored, in_folders


def _native(declared: DataType) -> DataType:
    if declared.kind is Kind.TIMESTAMPTZ and not declared.native:
        return DIALECT.parse_type("TIMESTAMP WITH TIME ZONE")
    return DIALECT.parse_type(DIALECT.type_sql(declared))


def _common_type(name: str, stored: _Forms, in_folders: _Forms, options: FileOptions) -> str:
    forms = in_folders | stored
    filled = {field: path for field, path in forms.items() if field.trait is not Trait.EMPTY}
    if not filled:
        return _widen_all(forms) or "VARCHAR"
    common = _widen_all(filled)
    if options.format == "parquet" and stored:
        # A folder's name is text, whatever it looks like.
        if common is None and _widen_all({field: filled[field] for field in stored if field in filled}) == "VARCHAR":
            return "VARCHAR"
        if common is None:
            raise _irreconcilable(name, filled)
        return common
    _refuse_losses(name, filled, common)
    _refuse_other_kinds(name, {field: path for field, path in filled.items() if field in stored})
    return "JSON" if any(field.type == "JSON" for field in filled) else common or "VARCHAR"


def _widen_all(forms: _Forms) -> str | None:
    common: str | None = UNTYPED
    # A float takes in any number, even two that have no common type of their own.
    for field in sorted(forms, key=lambda field: field.type not in ("FLOAT", "DOUBLE")):
        common = common and widen(common, field.type)
    return common


def _refuse_losses(name: str, forms: _Forms, common: str | None) -> None:
    """Text files that are each clear on their own may not be so together."""
    by_trait = {field.trait: path for field, path in forms.items()}
    if common == "DOUBLE" and Trait.WIDE in by_trait:
        fractions = next(path for field, path in forms.items() if field.type == "DOUBLE")
        raise ModelError(
            f"column '{name}' has fractions in {fractions}, and in {by_trait[Trait.WIDE]} integers that a float rounds",
            hint=f"Declare it: `columns {{ {DIALECT.quote(name)}: decimal(38,9) }}`, or float64, or string.",
        )
    if common and common.endswith("_NS") and Trait.DISTANT in by_trait:
        precise = next(path for field, path in forms.items() if field.type.endswith("_NS"))
        raise ModelError(
            f"column '{name}' has times with more than six decimals in {precise},"
            f" and in {by_trait[Trait.DISTANT]} a year for which those cannot be kept",
            hint=f"Add `columns {{ {DIALECT.quote(name)}: string }}`, and cast it in a model.",
        )
    others = {field: path for field, path in forms.items() if field.trait is not Trait.MARKERS}
    typed = _widen_all(others) if others else None
    if Trait.MARKERS in by_trait and typed not in (None, "VARCHAR", "JSON"):
        raise ModelError(
            f"column '{name}' is {typed} in {next(iter(others.values()))},"
            f" but holds only words such as NA in {by_trait[Trait.MARKERS]}",
            hint=f"Name the words for NULL in `null_values`, or add `columns {{ {DIALECT.quote(name)}: string }}`.",
        )


def _refuse_other_kinds(name: str, forms: _Forms) -> None:
    """One late file would turn the numbers or dates of all the others into text, in which 9 comes after 10."""
    types = {field.type for field in forms}
    are_codes = types <= {"BIGINT", "HUGEINT", "VARCHAR"} and any(field.trait is Trait.CODES for field in forms)
    if not are_codes and "JSON" not in types:
        telling = {field: path for field, path in forms.items() if field.trait is not Trait.MARKERS}
        if _widen_all(telling) is None:
            raise _irreconcilable(name, telling)


def _require_shared_columns(shapes: Mapping[str, str]) -> None:
    """A CSV file that has no name in common with the first has lost its header, or belongs elsewhere."""
    paths = {text: path for path, text in sorted(shapes.items(), reverse=True)}
    names = {path: {field.name.lower() for field in Shape.decode(text).fields} - {""} for text, path in paths.items()}
    first = min(names, default="")
    for path in sorted(names):
        if names[path].isdisjoint(names[first]):
            hint = "Give it the same header, or move it out of the source's path."
            raise ModelError(f"{path} has no column in common with {first}", hint=hint)


def _irreconcilable(name: str, forms: _Forms) -> ModelError:
    pairs = list(combinations(forms, 2))
    first, second = next((pair for pair in pairs if widen(pair[0].type, pair[1].type) is None), pairs[-1])
    return ModelError(
        f"column '{name}' is {first.type} in {forms[first]} but {second.type} in {forms[second]}",
        hint=f"Rewrite one of them, or choose a type for both, such as `columns {{ {DIALECT.quote(name)}: string }}`.",
    )
