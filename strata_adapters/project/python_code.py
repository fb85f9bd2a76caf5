"""A Python model's code: its file, and the project's modules that it imports. They are parsed, and never run."""

from __future__ import annotations

import ast
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from strata_adapters.errors import Position, ProjectError
from strata_adapters.language.declarations import Text
from strata_adapters.project.text_files import read_whole
from strata_adapters.receipts import digest


@dataclass(frozen=True)
class PythonCode:
    """`files` starts with the model's own. Imports are looked for in `roots`, and it runs in `folder`."""

    files: Mapping[Path, Text]
    roots: tuple[Path, ...]
    folder: Path

    @property
    def digest(self) -> str:
        """It stays when the project moves, or the model's own file is renamed."""
        (own, text), *others = self.files.items()
        named = ((Path(os.path.relpath(path, own.parent)).as_posix(), each.value) for path, each in others)
        return digest([text.value, sorted(named)])


def read_code(text: Text, folder: Path) -> PythonCode:
    """`text` is the model's file, and `folder` the project's."""
    own = Path(text.path).resolve()
    roots = tuple(dict.fromkeys([own.parent, folder.resolve()]))
    files, waiting = {own: text}, [own]
    for importer in waiting:
        for path in _imported(importer, _parsed(files[importer]), roots):
            if path not in files:
                files[path] = read_whole(path)
                waiting.append(path)
    return PythonCode(files, roots, folder)


def position_in(text: Text, line: int, column: int | None = None) -> Position:
    """By default, at the line's first word."""
    lines = text.value.split("\n")
    written = lines[min(max(line, 1), len(lines)) - 1]
    return Position(text.path, line, column or len(written) - len(written.lstrip()) + 1, written)


def _parsed(text: Text) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # they are given when it runs
            return ast.parse(text.value)
    except SyntaxError as error:
        position = position_in(text, error.lineno or 1, error.offset)
        raise ProjectError(f"this is not valid Python: {error.msg}", position=position) from None
    except (RecursionError, MemoryError):
        problem = "this Python is nested too deeply"
        raise ProjectError(problem, hint="Split its longest expression.", position=text.position()) from None


def _imported(importer: Path, tree: ast.Module, roots: Sequence[Path]) -> Iterator[Path]:
    """Every file that an import statement can load, whether or not the statement is reached."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name, roots)
        elif isinstance(node, ast.ImportFrom):
            starts = importer.parents[node.level - 1 : node.level] if node.level else roots
            for alias in node.names:
                yield from _files_of(f"{node.module or ''}.{alias.name}", starts, is_relative=bool(node.level))


def _files_of(module: str, roots: Sequence[Path], *, is_relative: bool = False) -> Iterator[Path]:
    parts = module.strip(".").split(".")
    for place in roots if is_relative or parts[0] not in sys.stdlib_module_names else ():
        for part in parts:
            # `*` loads whichever modules a package lists in `__all__`.
            candidates = place.glob("*.py") if part == "*" else (place / part / "__init__.py", place / f"{part}.py")
            yield from filter(os.path.isfile, candidates)
            place /= part
