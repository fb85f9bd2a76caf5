"""Reports as lines of text. A line is a list of (text, style) pieces, so that the same lines serve a pipe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from math import inf
from typing import TYPE_CHECKING

from strata_adapters.analysis.edges import Reach
from strata_adapters.execution.results import ColumnChanges, KeysReplaced, ModelResult, ModelStatus, Report
from strata_adapters.language.freshness import describe_span
from strata_adapters.partitioning import KeyValue
from strata_adapters.planning.reasons import Code, Reason, counted

if TYPE_CHECKING:
    from strata_adapters.commands.compile import CompiledModel
    from strata_adapters.commands.explain import EdgeExplanation, Explanation
    from strata_adapters.commands.prune import Leftover
    from strata_adapters.commands.verify import Verification
    from strata_adapters.project.plugins import Plugin

Line = list[tuple[str, str]]

_STYLES = {
    **dict.fromkeys(
        ("built", "refreshed", "promoted", "fresh", "equal", "aligned", "ranged", "keyed", "filter", "by key"), "green"
    ),
    **dict.fromkeys(("verified", "reused", "pending", "stale_ok"), "cyan"),
    **dict.fromkeys(("stale", "late", "blocked", "missing", "unchecked", "broadcast", "no path"), "yellow"),
    **dict.fromkeys(("failed", "different"), "bold red"),
}
_WORD_WIDTH = 11
_PARTITIONS_SHOWN = 4
_READERS_SHOWN = 8


def result_lines(result: ModelResult, name_width: int = 0) -> Iterator[Line]:
    facts = [keys_text(result.keys)] if result.keys else []
    if result.partitions is not None:
        facts = [*facts, partition_list(result.partitions)] if result.partitions else facts or ["merged"]
    if result.action in ("built", "refreshed", "promoted") and result.rows is not None:
        facts += [
            counted(result.rows, "row") + (" in all" if result.partitions is not None else ""),
            f"{result.seconds:.2f} s",
        ]
    if result.whole_build_bytes is not None:
        facts.append(f"a whole build reads {_size(result.whole_build_bytes)}")
    summary = [("late  ", "yellow")] if result.late else []
    summary += [(_why(result.reasons), ""), (f"  ({', '.join(facts)})" if facts else "", "dim")]
    yield _headline(result.action, result.name, name_width) + summary
    if result.columns:
        yield from (
            [(" " * _WORD_WIDTH + each, "")] for each in column_remarks(result.columns, result.read_by or {}, {})
        )
    yield from _remarks(result.notes, result.error)


def column_remarks(
    columns: ColumnChanges, read_by: Mapping[str, Sequence[str]], changed: Mapping[str, str]
) -> Iterator[str]:
    """`changed` says what happened to the values of a column."""
    shapes = dict.fromkeys(columns.added, "added") | dict.fromkeys(columns.removed, "removed")
    shapes |= {name: f"retyped from {old} to {new}" for name, (old, new) in columns.types.items()}
    for name in {**shapes, **changed}:
        readers = list(read_by.get(name, ()))
        shown = ", ".join(readers[:_READERS_SHOWN])
        more = f" and {len(readers) - _READERS_SHOWN:,} more" if len(readers) > _READERS_SHOWN else ""
        what = " and ".join(filter(None, [shapes.get(name), changed.get(name)]))
        yield f"column {name} {what}" + (f"; read by {shown}{more}" if readers else "")


def keys_text(keys: KeysReplaced) -> str:
    if not keys.columns:
        return "its totals"
    return f"{'the changed keys' if keys.count is None else counted(keys.count, 'key')} of {', '.join(keys.columns)}"


def plan_lines(report: Report[ModelResult]) -> Iterator[Line]:
    for result in report.models:
        yield from result_lines(result, name_width(each.name for each in report.models))
    sizes = [result.whole_build_bytes for result in report.models if result.whole_build_bytes is not None]
    total = [(f"; building them whole reads {_size(sum(sizes))}", "")] if sizes else []
    yield [("Plan: ", "bold"), *tally(result.action for result in report.models), *total]


def _size(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)


def status_lines(report: Report[ModelStatus]) -> Iterator[Line]:
    width = name_width(each.name for each in report.models)
    for status in report.models:
        age = "" if status.age_seconds is None else f"age {describe_span(timedelta(seconds=status.age_seconds))}"
        yield [*_headline(status.state, status.name, width), (f"{age:<17}", "dim"), (_why(status.reasons), "")]
        yield from _remarks(status.notes, status.error)
    yield tally(status.state for status in report.models)


def verify_lines(report: Report[Verification]) -> Iterator[Line]:
    width = name_width(each.name for each in report.models)
    for each in report.models:
        where = f" in {partition_list(each.partitions, 20)}" if each.partitions else ""
        yield [*_headline(each.result, each.name, width), (each.detail + where, "")]
        unchecked = [f"column {name} is not checked: {why}" for name, why in each.unchecked_columns.items()]
        yield from _remarks([*unchecked, *each.notes], each.error)
    yield tally(each.result for each in report.models)


def prune_lines(report: Report[Leftover]) -> Iterator[Line]:
    width = name_width(each.name for each in report.models)
    for each in report.models:
        what = "a view" if each.rows is None else counted(each.rows, "row") + ", with history" * each.keeps_history
        word = "dropped" if each.dropped else "failed" if each.error else "left over"
        yield [*_headline(word, each.name, width), (what, "")]
        yield from _remarks((), each.error)
    if not report.models:
        yield [("Nothing is left over.", "bold")]
    elif all(each.ok and not each.dropped for each in report.models):
        yield [("Add --apply to drop them.", "bold")]


def explain_lines(explained: Explanation) -> Iterator[Line]:
    keys = f"partition_by [{', '.join(explained.partition_by)}]" if explained.partition_by else "not partitioned"
    table = f"a Python model, {keys}" if explained.is_python else f"{keys}, merge_strategy {explained.merge_strategy}"
    kind = "a view" if explained.is_view else table
    yield [(explained.name, "bold"), (f"  {kind}", "")]
    if explained.volatile:
        yield [(f"Volatile: {explained.volatile}", "yellow")]
    width = name_width(edge.input for edge in explained.edges)
    if explained.partition_by:
        yield [("By partition:", "bold")]
        for edge in explained.edges:
            yield from _edge_lines(edge, explained.partition_by, width)
    yield from _grain_lines(explained, width)
    yield [("Layout: ", "bold"), (": ".join(filter(None, [explained.layout.clause, explained.layout.why])), "")]


def _grain_lines(explained: Explanation, width: int) -> Iterator[Line]:
    grain = explained.grain
    yield [("Grain: ", "bold"), ("none" if grain is None else ", ".join(grain) or "one total", "")]
    edges = {edge.input: edge for edge in explained.edges}
    for each in explained.paths:
        yield [*_headline("no path" if each.why else "by key", each.input, width), (each.why or each.path, "")]
        remarks = [] if each.why else [f"changes from {each.changes_from}"]
        yield from _under([*remarks, *([] if explained.partition_by else _reads(edges[each.input]))], width)
    if "current_date" in edges:
        yield [*_headline("no path", "current_date", width), ("the first run of a day does not go by key", "")]


def _edge_lines(edge: EdgeExplanation, keys: Sequence[str], width: int) -> Iterator[Line]:
    traced = [f"{name} = {sql}" for name, sql in zip(keys, edge.keys, strict=True) if sql]
    how = [", ".join(traced)] if traced else [f"joined on {', '.join(edge.join_keys)}"] if edge.join_keys else []
    how += ["only the partitions whose rows enter or leave the filter"] if edge.kind == "filter" else []
    if edge.reach:
        low, high = edge.reach
        how.append(f"each partition reads {Reach(-inf if low is None else low, inf if high is None else high)}")
    yield [*_headline(edge.kind, edge.input, width), ("; ".join(how) or edge.why or "", "")]
    remarks = [f"other keys: {edge.why}"] if how and edge.why else []
    remarks += [f"at {edge.position}", *edge.position.excerpt().splitlines()] if edge.position else []
    remarks += [f"try: {edge.suggestion}"] if edge.suggestion else []
    yield from _under([*remarks, *_reads(edge)], width)


def _reads(edge: EdgeExplanation) -> list[str]:
    return [] if edge.input == "current_date" else [f"reads {', '.join(edge.columns) or 'only the number of rows'}"]


def _under(remarks: Iterable[str], width: int) -> Iterator[Line]:
    return ([(" " * (_WORD_WIDTH + width + 2) + remark, "dim")] for remark in remarks)


def compile_lines(report: Report[CompiledModel]) -> Iterator[Line]:
    for model in report.models:
        yield from ([(f"-- {' '.join(text.split())}", "dim")] for text in (model.name, *model.notes))
        yield [(model.sql + "\n", "")]


def plugin_lines(plugins: Sequence[Plugin]) -> Iterator[Line]:
    width = name_width(plugin.name for plugin in plugins)
    for plugin in plugins:
        dialects = ", ".join(dialect.name for dialect in plugin.dialects) or "none"
        schemes = ", ".join(f"{scheme}://" for scheme in plugin.schemes) or "none"
        brings = (
            (f"failed to load: {plugin.error}", "red") if plugin.error else (f"dialect {dialects}; URL {schemes}", "")
        )
        yield [(f"{plugin.name:<{width}}  ", "bold"), (f"{plugin.distribution} {plugin.version}  ", "dim"), brings]
    if not plugins:
        yield [("No plugin is installed. The README says how to install strata-duckdb.", "")]


def tally(words: Iterable[str]) -> Line:
    return [(", ".join(f"{count} {word}" for word, count in Counter(words).items()), "bold")]


def partition_list(partitions: Sequence[Sequence[KeyValue]], most: int = _PARTITIONS_SHOWN) -> str:
    names = ["/".join("NULL" if value is None else str(value) for value in partition) for partition in partitions]
    shown = ", ".join(names if len(names) <= most else [*names[: most - 1], "…", names[-1]])
    return f"{counted(len(names), 'partition')}: {shown}"


def name_width(names: Iterable[str]) -> int:
    return min(40, max(map(len, names), default=0))


def _headline(word: str, name: str, width: int) -> Line:
    return [(f"{word:<{_WORD_WIDTH}}", _STYLES.get(word, "dim")), (f"{name:<{width}}  ", "bold")]


def _why(reasons: Sequence[Reason]) -> str:
    """Waiting for a parent is worth saying only when it is the whole story."""
    own = [reason for reason in reasons if reason.code is not Code.UPSTREAM_STALE]
    return "; ".join(f"{reason.code}: {reason.detail}" for reason in own or reasons)


def _remarks(notes: Iterable[str], error: str | None) -> Iterator[Line]:
    indent = " " * _WORD_WIDTH
    labelled = (note if note.startswith("warning: ") else f"note: {note}" for note in notes)
    yield from ([(indent + line, "yellow")] for note in labelled for line in note.splitlines())
    yield from ([(indent + line, "red")] for line in (error or "").splitlines())
