"""`explain`: how changes in each input reach a model, and how its table is laid out."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from math import isinf

from strata_adapters.analysis.edges import Edge
from strata_adapters.analysis.grain import Grain, Route
from strata_adapters.commands.sketch import sketch
from strata_adapters.errors import Position
from strata_adapters.execution.pipeline import Pipeline
from strata_adapters.execution.results import Json
from strata_adapters.partitioning import Layout
from strata_adapters.project.graph import Model

_NO_WAY = "fingerprints alone, which do not tell the rows"


@dataclass(frozen=True)
class EdgeExplanation:
    """`keys` gives, for each partition key, its expression over the input; None where `why` says it has none.

    `reach` is the first and the last day that a partition reads, counted from its own; None is without end.
    """

    input: str
    kind: str
    keys: tuple[str | None, ...]
    why: str | None
    columns: tuple[str, ...]
    reach: tuple[int | None, int | None] | None
    join_keys: tuple[str, ...]
    #: Where the SQL that `why` names stands, and what to write instead.
    position: Position | None
    suggestion: str | None

    def to_json(self) -> Json:
        at = self.position
        return vars(self) | {"position": at and {"file": at.path, "line": at.line, "column": at.column}}


@dataclass(frozen=True)
class PathExplanation:
    """How a changed row of an input gets to its keys, and how such rows are found; or `why` it can reach any key."""

    input: str
    path: str
    changes_from: str
    why: str | None


@dataclass(frozen=True)
class Explanation:
    name: str
    partition_by: tuple[str, ...]
    edges: tuple[EdgeExplanation, ...]
    layout: Layout
    merge_strategy: str
    volatile: str | None
    grain: tuple[str, ...] | None
    paths: tuple[PathExplanation, ...]
    is_view: bool
    is_python: bool

    def to_json(self) -> Json:
        edges, paths = [edge.to_json() for edge in self.edges], list(map(vars, self.paths))
        shown = {name: value for name, value in vars(self).items() if name not in ("is_view", "is_python")}
        return shown | {"edges": edges, "layout": vars(self.layout), "paths": paths}


def explain(pipeline: Pipeline, name: str) -> Explanation:
    bound = sketch(pipeline, [name])[name]
    model = bound.model
    edges = [
        _explain_edge(model, read, edge, tuple(column.name for column in bound.probe(read, edge).columns))
        for read, edge in bound.edges.items()
    ]
    if model.query.reads_today:
        today = _explain_edge(model, "current_date", bound.clock_edge, ())
        edges.append(replace(today, kind="filter") if today.kind == "keyed" else today)
    return Explanation(
        name=name,
        partition_by=tuple(text.value for text in model.declared.partition_by),
        edges=tuple(edges),
        layout=pipeline.warehouse.dialect.layout(bound.partition_keys)
        if model.partition_by
        else Layout("", "the model has no partition_by"),
        merge_strategy=bound.traits.strategy if bound.traits.accumulates else "replace",
        volatile=bound.volatile,
        grain=bound.grain.shown,
        paths=tuple(_explain_path(pipeline, bound.grain, read) for read in model.reads),
        is_view=model.is_view,
        is_python=model.code is not None,
    )


def _explain_path(pipeline: Pipeline, grain: Grain, name: str) -> PathExplanation:
    def written(route: Route) -> str:
        own = ", ".join(route.values)
        joins = (
            f"joins {grain.inputs[feed.route.occurrence]} on {own} = "
            f"its {', '.join(feed.values[at] for at in route.columns)}, which {written(feed.route)}"
            for feed in route.via
        )
        return "; and ".join(joins) or f"holds the grain in {own}"

    why = grain.why_broadcast(name)
    paths = [written(route) for route in grain.routes if grain.inputs[route.occurrence] == name and not why]
    paths += ["added to the sums"] if grain.adds_up(name) else []
    path = "; ".join(dict.fromkeys(paths)) or ("" if why else "nothing reads it")
    return PathExplanation(name, path, _changes_from(pipeline, name), None if paths else why)


def _changes_from(pipeline: Pipeline, name: str) -> str:
    source, following = pipeline.graph.source(name), pipeline.following
    if pipeline.state.is_on_tables:
        if source and source.relation is None:
            return "the files that were added"
        table = pipeline.inventory.table(source.relation) if source and source.relation else None
        is_view = (table and table.is_view) or (name in pipeline.graph.models and source)
        return _NO_WAY if is_view else "its snapshots"
    found = ["the files that were added"] if source and source.patterns else []
    found += ["its log"] if source is None else ["a mirror"] if following.follower.may_mirror(name) else []
    way = ", or else ".join(found if following.copies else ()) or _NO_WAY
    table = pipeline.inventory.table(source.relation) if source and source.relation else None
    if not (source and source.relation and table and table.marker):
        return way
    if following.follower.fed(name, pipeline.inputs.get(name)):
        return "its change feed"
    statement = pipeline.warehouse.how_to_feed(source.relation)
    return f"{way}; for a change feed, its owner can run: {statement}" if statement else way


def _explain_edge(model: Model, name: str, edge: Edge, columns: tuple[str, ...]) -> EdgeExplanation:
    reaches = [edge.reach, *(each.reach for each in edge.key_queries)]
    ends = (
        (min(each.low for each in reaches), max(each.high for each in reaches))
        if edge.key_queries
        else (edge.reach.low, edge.reach.high)
    )
    low, high = (None if isinf(days) else int(days) for days in ends)
    return EdgeExplanation(
        input=name,
        kind=edge.kind,
        keys=tuple(key.sql if key else None for key in edge.keys),
        why=edge.why,
        columns=columns,
        reach=(low, high) if any(ends) else None,
        join_keys=tuple(sql for sql, _ in edge.join_keys),
        position=_find(model, edge.cause.sql) if edge.cause and edge.cause.sql else None,
        suggestion=edge.cause.advice if edge.cause else None,
    )


def _find(model: Model, sql: str) -> Position | None:
    """SQL that was printed from its tree, in the user's own text: by as many of its first words as match."""
    words = [word for word in re.findall(r"\w+", sql) if word.lower() not in ("as", "a", "an", "the")][:12]
    for count in range(len(words), 0, -1):
        pattern = r"\W+(?:(?:as|a|an|the|ref|outer)\W+)*".join(words[:count])
        if match := re.search(rf"(?<!\w){pattern}(?!\w)", model.text.value, re.IGNORECASE):
            return model.text.position(match.start())
    return None
