"""Functions, operators, types and the like that users have added to a warehouse, and which of them some SQL may use."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class UserObject:
    """`definition` is any text that changes when the object's meaning does. It is searched for the objects it uses.

    An object is `steady` only if the same definition is sure to give the same answers.

    SQL may use the object only if it holds every one of the `signs`, which are names or operators. A name that ends
    in `(` must be called. An object with no signs may be used by any SQL.
    """

    kind: str
    name: str
    definition: str
    steady: bool
    signs: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def functions_listed(rows: Iterable[Sequence[object]]) -> list[UserObject]:
    """From rows of a name and a definition, where the warehouse says no more of its users' functions."""
    return [UserObject("function", str(name), str(body), False, (f"{name}(",)) for name, body in rows]


def objects_used(sql: str, objects: Sequence[UserObject]) -> list[UserObject]:
    """Those that the SQL may use, itself or through others. It goes by the text alone, so it errs towards too many."""
    used: dict[UserObject, None] = {}
    pending = [sql]
    while pending:
        text = plain_text(pending.pop())
        found = [each for each in objects if all(shows(text, sign) for sign in each.signs) and each not in used]
        used |= dict.fromkeys(found)
        pending += [each.definition for each in found]
    return list(used)


def plain_text(sql: str) -> str:
    return sql.lower().replace('""', '"')


def shows(text: str, sign: str) -> bool:
    """`text` comes from `plain_text`."""
    name = sign.lower().removesuffix("(")
    if name not in text:
        return False
    before, after = (r"(?<!\w)" if re.match(r"\w", name) else ""), (r"(?!\w)" if re.match(r"\w", name[-1:]) else "")
    # A comment may stand between a function's name and its bracket.
    call = r"""["`]?\s*(?:\(|--|/\*|//)""" if sign.endswith("(") else ""
    return re.search(before + re.escape(name) + after + call, text) is not None
