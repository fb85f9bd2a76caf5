"""What `check-connection` found, as lines of text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from strata_adapters.commands.check_connection.findings import Checked, Finding
from strata_adapters.report.text import Line

_STYLES = {"passed": "green", "failed": "bold red", "warning": "yellow", "skipped": "dim"}
_INDENT = " " * 9


def version_lines(versions: Mapping[str, str]) -> list[Line]:
    return [[(", ".join(f"{name} {version}" for name, version in versions.items()), "dim")], []]


def finding_lines(finding: Finding) -> Iterator[Line]:
    is_aside = finding.result == "skipped"
    aside = f"  ({finding.detail})" if is_aside else ""
    yield [(f"{finding.result:<{len(_INDENT)}}", _STYLES[finding.result]), (finding.name, ""), (aside, "dim")]
    if not is_aside:
        yield from ([(_INDENT + line, "")] for line in (finding.detail or "").splitlines())
    if finding.grant:
        yield [(f"{_INDENT}If a right is missing, this gives it:", "dim")]
        yield from ([(f"{_INDENT}  {line}", "bold")] for line in finding.grant.splitlines())


def summary_lines(checked: Checked) -> list[Line]:
    counts = Counter(check.result for check in checked.checks)
    return [[], [(", ".join(f"{count} {result}" for result, count in counts.items()), "bold")]]
