"""`strata lineage`, and `strata dbt lineage`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from strata_adapters.cli.arguments import OPTIONS, Parser
from strata_adapters.cli.locating import dbt_flags, project_or_warehouse
from strata_adapters.cli.output import print_report
from strata_adapters.errors import ProjectError
from strata_adapters.lineage.answer import lineage_json
from strata_adapters.report.lineage import mermaid_lines, tree_lines


def run_lineage_command(words: Sequence[str], *, dbt: bool) -> int:
    arguments = _parse(words, dbt)
    if (flags := dbt_flags(arguments, arguments.project, is_known=dbt)) is not None:
        from strata_adapters.dbt.project import DbtProject

        folder = Path(arguments.project or ".")
        document = DbtProject(folder, flags).lineage(arguments.name, arguments.column, arguments.direction)
    else:
        project = project_or_warehouse(arguments)
        document = lineage_json(arguments.name, column=arguments.column, direction=arguments.direction, project=project)
    print_report(arguments, document, (mermaid_lines if arguments.format == "mermaid" else tree_lines)(document))
    return 0


def _parse(words: Sequence[str], dbt: bool) -> Namespace:
    summary = "Shows what a table or a column is made from, and what is made from it."
    parser = Parser(prog=f"strata {'dbt ' * dbt}lineage", description=summary, allow_abbrev=False)
    parser.add_argument("name", metavar="NAME", help="a model, a source, a table or a view")
    parser.add_argument("path", metavar="PATH", nargs="?", help="the same as --project")
    parser.add_argument("--column", metavar="COLUMN", help="follow this column")
    sides = parser.add_mutually_exclusive_group()
    for side, what in (("upstream", "it is made from"), ("downstream", "is made from it")):
        sides.add_argument(f"--{side}", dest="direction", action="store_const", const=side, help=f"only what {what}")
    parser.add_argument("--format", choices=("tree", "json", "mermaid"), help="how to print it (default: tree)")
    for option in ("--project", "--warehouse", "--target", "--var", "--profiles-dir", "--vars", "--json"):
        parser.add_argument(option, **OPTIONS[option])
    parser.set_defaults(direction="both")
    arguments = parser.parse_intermixed_args(words)
    if arguments.json and arguments.format not in (None, "json"):
        raise ProjectError(f"--json and --format {arguments.format} contradict each other", hint="Keep one.")
    if arguments.path and arguments.project:
        raise ProjectError(f"unexpected argument '{arguments.path}'", hint="Put a name that has spaces in quotes.")
    if arguments.path and not Path(arguments.path).exists() and Path(arguments.name).exists():
        arguments.name, arguments.path = arguments.path, arguments.name
    arguments.project = arguments.project or arguments.path
    arguments.json = arguments.json or arguments.format == "json"
    return arguments
