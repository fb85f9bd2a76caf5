"""Carries out the steps of test files."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from strata_adapters.api import Project
from strata_adapters.commands.query.freshness import selector_for
from strata_adapters.errors import ProjectError
from strata_adapters.execution.results import Json, ModelResult
from strata_adapters.planning.reasons import Action
from strata_adapters.project.discovery import locate
from strata_adapters.project.graph import Excluded
from strata_adapters.project.plugins import IN_MEMORY_URL
from strata_adapters.project.settings_file import listed, located
from strata_adapters.testing.comparing import partition_text, row_differences
from strata_adapters.testing.finding import files_of_tests, project_above
from strata_adapters.testing.rows import checked
from strata_adapters.testing.scenario import Scenario
from strata_adapters.testing.script import Script, Step, read_script


@dataclass(frozen=True)
class Failure:
    line: int
    model: str
    message: str


@dataclass(frozen=True)
class Outcome:
    file: str
    seconds: float
    failures: Sequence[Failure]

    def to_json(self) -> Json:
        failures = list(map(vars, self.failures))
        return {"file": self.file, "ok": not failures, "seconds": round(self.seconds, 3), "failures": failures}


def run_tests(
    path: Path, select: Sequence[str], target: str | None, variables: Mapping[str, object]
) -> Iterator[Outcome]:
    """`path` is a project or one test file. Every file is read before the first runs."""
    if path.suffix == ".toml":
        scripts, path = [read_script(path)], project_above(path)
    else:
        scripts = list(map(read_script, files_of_tests(locate(path).folder)))
    if select:
        scripts = _selected(scripts, select, Project(path, IN_MEMORY_URL, target, variables))
    if not scripts:
        problem = f"no test matches {' '.join(select)}" if select else f"there are no tests in {path}"
        raise ProjectError(problem, hint="A test is a file tests/NAME.toml, or NAME.test.toml, with [[steps]].")
    for script in scripts:
        start = time.perf_counter()
        with Scenario(path, target=target, variables={**variables, **script.variables}) as scenario:
            if script.now is not None:
                with located(f"{script.path}: now"):
                    scenario._policy = scenario._project._policy(str(script.now))
            failures = list(_Player(scenario).play(script.steps))
        yield Outcome(script.path, time.perf_counter() - start, failures)


def _selected(scripts: Sequence[Script], select: Sequence[str], project: Project) -> list[Script]:
    """A word takes the tests of that name, or else those that expect something of the models it selects."""
    chosen = {False: set[str](), True: set[str]()}
    for word in select:
        named = {s.path for s in scripts if fnmatchcase(Path(s.path).stem.removesuffix(".test"), word)}
        models = set() if named and word not in project.model_names else set(project.graph().select([str(word)]))
        chosen[isinstance(word, Excluded)] |= named | {
            s.path for s in scripts if {name.lower() for name in models} & _expected_models(s)
        }
    takes_all = all(isinstance(word, Excluded) for word in select)
    return [each for each in scripts if (takes_all or each.path in chosen[False]) and each.path not in chosen[True]]


def _expected_models(script: Script) -> set[str]:
    return {step.subject.lower() for step in script.steps if step.verb == "expect"}


class _Player:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._last_run: dict[str, ModelResult] = {}

    def play(self, steps: Sequence[Step]) -> Iterator[Failure]:
        for number, step in enumerate(steps):
            if step.verb == "expect":
                yield from self._expect(step)
                continue
            with located(step.at(step.verb)):
                if step.verb == "given":
                    types, append = step.keys.get("types"), step.keys.get("append", False)
                    self._scenario.given(step.subject, step.keys["rows"], types=types, append=append)
                elif step.verb == "advance":
                    self._scenario.advance(step.subject)
                elif step.verb == "stale":
                    self._scenario.stale(step.subject)
                elif failures := self._run(step, steps[number + 1 :]):
                    yield from failures
                    return

    def _run(self, step: Step, following: Sequence[Step]) -> list[Failure]:
        """A model that fails ends the test, unless a step before the next run expects that."""
        select = () if step.keys["run"] is True else listed(step.keys["run"])
        report = self._scenario.run(select, full_refresh=step.keys.get("full_refresh", False))
        self._last_run = {result.name: result for result in report.models}
        until = next((at for at, each in enumerate(following) if each.verb == "run"), None)
        foreseen = {
            each.subject.lower()
            for each in following[:until]
            if "error" in each.keys or each.keys.get("action") == Action.FAILED
        }
        failed = (each for each in report.models if each.action is Action.FAILED and each.name.lower() not in foreseen)
        return [Failure(step.at("run").line, each.name, f"it failed: {each.error}") for each in failed]

    def _expect(self, step: Step) -> Iterator[Failure]:
        with located(step.at("expect")):
            model = self._scenario._model(step.subject).name
        for key, wanted in step.keys.items():
            with located(step.at(key)):
                if key != "expect" and (difference := self._difference(model, key, wanted)):
                    yield Failure(step.at(key).line, model, difference)

    def _difference(self, model: str, key: str, wanted: Any) -> str | None:
        scenario = self._scenario
        if key == "state":
            status = scenario.status(selector_for(model))[model]
            why = "".join(f"\n{reason.detail}" for reason in status.reasons)
            return None if status.state == wanted else f"it is {status.state}, not {wanted}{why}"
        if key in ("rows", "partitions") and model in self._last_run and self._last_run[model].state == "missing":
            return f"it has no table, since it {'is blocked' if self._last_run[model].error is None else 'failed'}"
        if key == "rows":
            found = scenario.rows(model)
            relation = scenario._model(model).relation
            columns = scenario._warehouse.tables([relation])[relation].columns
            return "\n".join(row_differences(checked(wanted), found, columns, scenario._policy.zone))
        if key == "partitions":
            return self._partition_difference("has", wanted, scenario.partitions(model))
        if (result := self._last_run.get(model)) is None:
            raise ProjectError(f"the last run did not take {model}", hint="Give all its inputs, and run first.")
        if key == "action":
            why = "".join(f"\n{reason.detail}" for reason in result.reasons)
            return None if result.action == wanted else f"it was {result.action}, not {wanted}{why}"
        if key == "error":
            told = result.error or f"it was {result.action}"
            return None if result.error and str(wanted) in told else f"it did not fail with '{wanted}': {told}"
        whole = scenario.partitions(model) if result.action is Action.BUILT else []
        return self._partition_difference("rebuilt", wanted, result.partitions or whole)

    def _partition_difference(self, verb: str, wanted: Any, found: Sequence[object]) -> str | None:
        zone = self._scenario._policy.zone
        ours, theirs = (sorted(partition_text(keys, zone) for keys in each) for each in (wanted, found))
        return None if ours == theirs else f"it {verb} the partitions [{', '.join(theirs)}], not [{', '.join(ours)}]"
