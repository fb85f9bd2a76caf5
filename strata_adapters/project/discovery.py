"""Finds a project's files and gathers their declarations."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from strata_adapters.errors import ProjectError, did_you_mean
from strata_adapters.language import parse
from strata_adapters.language.declarations import (
    ContractDeclaration,
    ModelDeclaration,
    SourceDeclaration,
    Text,
)
from strata_adapters.language.macros import Macros
from strata_adapters.language.scanner import mistake
from strata_adapters.project.text_files import read_text, read_whole, shown_path

SUFFIX = ".strata"
_MACROS = "macros"
_NOT_PROJECT_FOLDERS = frozenset({"node_modules", "__pycache__"})
_VIRTUALENV_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})
_START_HINT = "Name a .strata file or a folder that holds some, or start a project with `strata init`."


@dataclass(frozen=True)
class Location:
    """A project's folder and its `.strata` files, as absolute paths."""

    folder: Path
    files: tuple[Path, ...]


@dataclass(frozen=True)
class Declarations:
    """Each is keyed by lower-cased name, in file order. A model with a `sql_file` has that file's text in `sql`."""

    sources: dict[str, SourceDeclaration]
    contracts: dict[str, ContractDeclaration]
    models: dict[str, ModelDeclaration]
    macros: Macros | None = None


def locate(path: Path) -> Location:
    """The project that is this one file, or all the `.strata` files below this folder."""
    try:
        is_folder, exists = path.is_dir(), path.exists()
    except OSError as error:
        raise ProjectError(f"{path} cannot be read: {error.strerror}", hint=_START_HINT) from None
    if not exists:
        raise ProjectError(f"{path} does not exist", hint=_START_HINT)
    if not is_folder:
        if not path.name.lower().endswith(SUFFIX):
            raise ProjectError(f"{path} is not a {SUFFIX} file", hint=_START_HINT)
        folder = path.parent.resolve()
        return Location(folder, (folder / path.name,))
    folder = path.resolve()
    files = _each_once(files_below(folder, SUFFIX))
    if not files:
        raise ProjectError(f"there are no {SUFFIX} files in {shown_path(folder)}", hint=_START_HINT)
    return Location(folder, files)


def files_below(root: Path, ending: str | tuple[str, ...]) -> Iterator[Path]:
    """A project's files with this ending in any case. Each folder is searched once, however many links lead to it."""
    # Links wait until the real folders are done, so that a folder is known by its own name where it has one.
    starts, seen = [str(root)], set()
    for start in starts:
        real_start = os.path.realpath(start)
        for parent, folders, names in os.walk(start, onerror=_refuse_unreadable):
            real = real_start + parent.removeprefix(start)
            if real in seen or (parent != starts[0] and _VIRTUALENV_MARKS & {*names, *folders}):
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_PROJECT_FOLDERS)
            links = filter(os.path.islink, (f"{parent}{os.sep}{name}" for name in folders))
            starts += (link for link in links if not root.is_relative_to(os.path.realpath(link)))
            yield from (Path(parent, name) for name in names if name[0] != "." and name.lower().endswith(ending))


def _refuse_unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):  # A data folder may be removed while we look.
        message = f"the folder {shown_path(Path(error.filename))} cannot be read: {error.strerror}"
        raise ProjectError(message, hint="Make it readable, or start its name with a dot to leave it out.") from None


def _each_once(files: Iterable[Path]) -> tuple[Path, ...]:
    """Of the names that lead to one file, the first that is no link."""
    by_target: dict[str, Path] = {}
    for file in sorted(files, key=os.path.islink):
        by_target.setdefault(os.path.realpath(file), file)
    return tuple(sorted(by_target.values()))


def macro_files(folder: Path) -> tuple[Path, ...]:
    return _each_once(files_below(folder / _MACROS, (".sql", ".jinja"))) if (folder / _MACROS).is_dir() else ()


def read_declarations(location: Location, backslash_escapes: bool = False) -> Declarations:
    found = Declarations({}, {}, {}, Macros(map(read_whole, macro_files(location.folder))))
    for file in location.files:
        shown, place = shown_path(file), Path(os.path.relpath(file, location.folder)).as_posix()
        for declaration in parse(read_text(file, shown), shown, backslash_escapes=backslash_escapes):
            key = declaration.name.value.lower()
            if isinstance(declaration, ContractDeclaration):
                _refuse_duplicate(declaration.name, "contract", found.contracts)
                found.contracts[key] = declaration
                continue
            _refuse_duplicate(declaration.name, "source", found.sources)
            _refuse_duplicate(declaration.name, "model", found.models)
            if isinstance(declaration, SourceDeclaration):
                found.sources[key] = declaration
            elif declaration.sql_file:
                sql = _read_model_file(declaration.sql_file, (location.folder, file.parent), bool(declaration.python))
                found.models[key] = replace(declaration, sql=sql, file=place)
            else:
                found.models[key] = replace(declaration, file=place)
    if not found.models:
        where = shown_path(location.files[0] if len(location.files) == 1 else location.folder)
        hint = "Add one, such as model hello { sql { select 1 as n } }, or start a project with `strata init`."
        raise ProjectError(f"{where} declares no model", hint=hint)
    _check_contracts_exist(found)
    return found


def _refuse_duplicate(
    name: Text, kind: str, declared: Mapping[str, SourceDeclaration | ContractDeclaration | ModelDeclaration]
) -> None:
    if first := declared.get(name.value.lower()):
        message = f"the name '{name.value}' is already taken by the {kind} at {first.name.position()}"
        case_note = "" if first.name.value == name.value else " Case does not set names apart."
        raise mistake(name, message, f"Rename or remove one of them.{case_note}")


def _read_model_file(name: Text, folders: tuple[Path, ...], is_python: bool) -> Text:
    language, ending, body = ("Python", "py", "def model(inputs)") if is_python else ("SQL", "[sS][qQ][lL]", "a SELECT")
    # A project typed on Windows has to run elsewhere too.
    candidates = [folder / name.value.replace("\\", "/") for folder in folders]
    path = next(filter(os.path.lexists, candidates), None)
    if path is None:
        hint = _similar_file(candidates, ending) or f"A relative path starts at the project's folder, {folders[0]}."
        raise mistake(name, f"the {language} file '{name.value}' does not exist", hint)
    try:
        text = read_whole(path)
    except ProjectError as error:
        raise mistake(name, error.message, error.hint) from None
    if not text.value.strip():
        raise mistake(name, f"the {language} file {text.path} is empty", f"Write {body} in it.")
    return text


def _similar_file(candidates: list[Path], ending: str) -> str | None:
    try:
        neighbours = [file.name for path in candidates for file in path.parent.glob(f"*.{ending}")]
    except (OSError, ValueError):
        return None
    return did_you_mean(candidates[0].name, neighbours)


def _check_contracts_exist(found: Declarations) -> None:
    for model in found.models.values():
        if model.contract and model.contract.value.lower() not in found.contracts:
            name = model.contract.value
            hint = did_you_mean(name, (contract.name.value for contract in found.contracts.values()))
            raise mistake(
                model.contract, f"there is no contract named '{name}'", hint or f"Declare contract {name} {{ ... }}."
            )
