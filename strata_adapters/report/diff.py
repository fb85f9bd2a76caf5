"""A diff as lines of text, and as Markdown for a pull request."""

from __future__ import annotations

import re
from collections.abc import Iterator

from strata_adapters.commands.diff.results import Cause, Diff, ModelDiff, SampleRow, Values
from strata_adapters.planning.reasons import counted
from strata_adapters.report.text import Line, column_remarks, name_width

_CAUSES = {
    Cause.EDIT: "the edit",
    Cause.PRODUCTION_STALE: "{against} is stale",
    Cause.ENVIRONMENT_STALE: "the environment is stale",
    Cause.VOLATILE: "its SQL is volatile",
}
_SIGNS = {"added": "+", "removed": "-", "changed": "~"}
#: GitHub refuses a comment of more than 65,536 characters.
_LONGEST_COMMENT = 60_000


def diff_lines(diff: Diff) -> Iterator[Line]:
    width = name_width(model.name for model in diff.models)
    for model in diff.models:
        cause = f"  (cause: {_why(model, diff)})" if model.causes else ""
        yield [
            (f"{model.name:<{width}}  ", "bold"),
            ("failed", "bold red") if model.error else (_counts(model), ""),
            (cause, "dim"),
        ]
        yield from ([(f"  {remark}", "")] for remark in _remarks(model))
        yield from ([(f"  {_sample_text(model, row)}", "dim")] for row in model.sample)
    yield from ([(f"warning: {warning}", "yellow")] for warning in _warnings(diff))
    yield [(_summary(diff), "bold")]


def diff_markdown(diff: Diff, *, with_sample: bool) -> str:
    """A pull request may be read by people who may not read the tables, so rows are shown only if asked for."""
    blocks = [f"### Strata: {_escaped(diff.subject)} against {_escaped(diff.against)}", _escaped(_summary(diff))]
    blocks += [f"> **Warning:** {_escaped(warning)}" for warning in _warnings(diff)]
    rows = (
        f"| {_escaped(m.name)} | {m.added:,} | {m.removed:,} | {m.changed:,} |"
        f" {'failed' if m.error else _escaped(_why(m, diff))} |"
        for m in diff.models
    )
    if diff.models:
        blocks.append("\n".join(["| Model | Added | Removed | Changed | Cause |", "|---|--:|--:|--:|---|", *rows]))
    for model in diff.models:
        items = list(_remarks(model, with_error=with_sample))
        items += [_sample_text(model, row) for row in model.sample if with_sample]
        blocks += [f"**{_escaped(model.name)}**", "\n".join(f"- {_escaped(item)}" for item in items)] * bool(items)
    text = "\n\n".join(blocks)
    if len(text) > _LONGEST_COMMENT:
        text = text[:_LONGEST_COMMENT].rpartition("\n")[0] + "\n\nThe rest is left out. `strata diff` prints all of it."
    return text


def _summary(diff: Diff) -> str:
    differ = "differs" if len(diff.models) == 1 else "differ"
    if not diff.models:
        return f"No model differs from {diff.against} ({diff.equal:,} compared)."
    return f"{counted(len(diff.models), 'model')} {differ} from {diff.against}, and {diff.equal:,} did not change."


def _warnings(diff: Diff) -> Iterator[str]:
    yield from diff.warnings
    causes = {cause for model in diff.models for cause in model.causes}
    if causes & {Cause.PRODUCTION_STALE, Cause.ENVIRONMENT_STALE}:
        yield "the two were built from different data; run both again to see only what the edit does"


def _why(model: ModelDiff, diff: Diff) -> str:
    return "; ".join(_CAUSES[cause].format(against=diff.against) for cause in model.causes)


def _counts(model: ModelDiff) -> str:
    paired = f", by {', '.join(model.key)}" if model.key else ""
    return f"{model.added:,} added, {model.removed:,} removed, {model.changed:,} changed{paired}"


def _remarks(model: ModelDiff, *, with_error: bool = True) -> Iterator[str]:
    """An error may quote rows."""
    yield from model.notes
    yield from (model.error or "").splitlines() if with_error else ()
    changed = {name: f"changed in {counted(count, 'row')}" for name, count in model.changed_columns.items()}
    yield from column_remarks(model.columns, model.read_by, changed)


def _sample_text(model: ModelDiff, row: SampleRow) -> str:
    before, after = row.before or {}, row.after or {}
    if row.change != "changed":
        return f"{_SIGNS[row.change]} {_listed(before or after)}"
    key = _listed({name: after[name] for name in model.key or ()})
    moves = (f"{name} {_shown(before[name])} -> {_shown(new)}" for name, new in after.items() if before[name] != new)
    return f"{_SIGNS[row.change]} {key}{': ' if key else ''}{', '.join(moves)}"


def _listed(values: Values) -> str:
    return ", ".join(f"{name} = {_shown(value)}" for name, value in values.items())


def _shown(value: str | None) -> str:
    return "NULL" if value is None else " ".join(value.splitlines())


def _escaped(text: str) -> str:
    """A character reference is never markup. The joiner keeps a value from becoming a mention or a link."""
    text = re.sub(r"[\\`*\[\]<>&|~#!$]|^[-+]|(?<!\w)_+|_+(?!\w)", lambda m: "".join(f"&#{ord(c)};" for c in m[0]), text)
    return " ".join(re.sub(r"@|:(?=//)|(?<=www)(?=\.)", r"\g<0>&#8288;", text).splitlines())
