"""The pytest option that writes a table of the results."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pytest

PROPERTY = "strata_conformance"
_NOT_CHECKED = (
    "These behaviours held, but something else stood in for a part of the plugin's code, so they are not passes."
    " Each part is listed with the number of behaviours that used it."
)

pytest.register_assert_rewrite("strata_conformance.behaviours", "strata_conformance.lab", "strata_conformance.suite")


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--conformance-table", metavar="FILE", help="write Strata's conformance results there, as Markdown"
    )


def pytest_configure(config: pytest.Config) -> None:
    if (file := config.getoption("--conformance-table")) and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Table(Path(file)))


class _Table:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._results: dict[tuple[Any, ...], list[tuple[str, str, str | None]]] = defaultdict(list)
        self._replaced: dict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        about: Any = dict(report.user_properties).get(PROPERTY)
        if about and report.when == "call":
            subject = (about["plugin"], about["level"], about["service"], about["real"])
            is_unchecked = report.passed and about["replaced"]
            outcome = "not checked" if is_unchecked else report.outcome
            self._results[subject].append((about["behaviour"], outcome, about["gap"]))
            if is_unchecked:
                self._replaced[subject].update(about["replaced"])

    def pytest_sessionfinish(self) -> None:
        lines = ["# Conformance results", "", "Written by `./dev test --conformance-table docs/conformance.md`.", ""]
        lines += [
            "| Dialect | Level | Ran on | The real service? | Passed | Not checked | Gaps | Failed |",
            "|---" * 8 + "|",
        ]
        gaps = []
        for (plugin, level, service, real), results in sorted(self._results.items()):
            outcomes = [outcome for _, outcome, _ in results]
            counts = " | ".join(
                str(outcomes.count(outcome)) for outcome in ("passed", "not checked", "skipped", "failed")
            )
            lines.append(f"| {plugin} | {level} | {service} | {'yes' if real else 'no'} | {counts} |")
            gaps += [f"- {plugin} on {service}, `{name}`: {gap}" for name, _, gap in sorted(results) if gap]
        unmet = sorted({key[0] for key in self._results} - {key[0] for key in self._results if key[3]})
        lines += ["", f"**Never run on the real service:** {', '.join(unmet)}."] if unmet else []
        lines += ["", "## Not checked", "", _NOT_CHECKED, ""] if self._replaced else []
        for (plugin, _, service, _), counts_by_name in sorted(self._replaced.items()):
            listed = ", ".join(f"`{name}` ({count})" for name, count in sorted(counts_by_name.items()))
            lines.append(f"- {plugin} on {service}: {listed}")
        lines += ["", "## Gaps", "", *gaps] if gaps else []
        self._file.write_text("\n".join(lines) + "\n", encoding="utf-8")
