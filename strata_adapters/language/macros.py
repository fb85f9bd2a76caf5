"""A project's Jinja macros, by name."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from types import CodeType

from strata_adapters.language.declarations import Text
from strata_adapters.language.scanner import mistake

_COMMENT_OR_MACRO = re.compile(r"\{#.*?(?:#\}|\Z)|\{%[-+]?\s*macro\s+(\w+)", re.DOTALL)


class Macros:
    """Nothing is parsed here, so a mistake in a macro stops only the models that call it."""

    def __init__(self, files: Iterable[Text]) -> None:
        self._places: dict[str, list[tuple[Text, int]]] = defaultdict(list)
        for file in files:
            for match in _COMMENT_OR_MACRO.finditer(file.value):
                if match[1]:
                    self._places[match[1]].append((file, match.start(1)))
        #: By path, the files that have been needed.
        self.compiled: dict[str, CodeType] = {}

    @property
    def names(self) -> Collection[str]:
        return self._places.keys()

    def file_of(self, name: str) -> Text:
        (file, start), *others = self._places[name]
        if others:
            again = Text(name, others[0][0].path, others[0][0].content, others[0][1])
            raise mistake(again, f"the macro {name} is also defined at {file.position(start)}", "Rename one of them.")
        return file
