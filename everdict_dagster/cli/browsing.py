"""Commands that look into an evaluation, and keep what was found."""

from typing import Annotated, Literal

import typer

from everdict_dagster.cli.evaluating import AgainstOption
from everdict_dagster.cli.shell import (
    JsonOption,
    ProjectOption,
    SuiteArgument,
    open_project,
    show,
    show_lines,
    wants_json,
)
from everdict_dagster.records.base.errors import InputError, NotFoundError

commands = typer.Typer()
dataset = typer.Typer(help="The files of cases.", no_args_is_help=True)

NameArgument = Annotated[str, typer.Argument(metavar="NAME", help="An evaluation, or latest, previous or baseline.")]
_ROWS_SHOWN = 50


@commands.command("show")
def show_runs(
    suite: SuiteArgument,
    name: NameArgument = "latest",
    case: Annotated[str | None, typer.Argument(metavar="[CASE]")] = None,
    only: Annotated[Literal["broke", "fixed", "failed", "undecided", "flaky", "passed"] | None, typer.Option()] = None,
    where: Annotated[list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Repeatable.")] = None,
    search: Annotated[str | None, typer.Option(help="In cases, traces and reasons.")] = None,
    sort: Annotated[str | None, typer.Option(metavar="COLUMN", help="After a `-`, the largest first.")] = None,
    limit: Annotated[int | None, typer.Option(help=f"Default: {_ROWS_SHOWN}, and in JSON all.")] = None,
    trial: Annotated[int | None, typer.Option(help="Of CASE. Default: the most telling.")] = None,
    against: AgainstOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """List an evaluation's runs, or show one case's in full, beside the baseline's."""
    from everdict_dagster.reports.runs import case_page, runs_page

    opened = open_project(project)
    if case is None:
        most = _ROWS_SHOWN if limit is None and not wants_json(as_json) else limit
        page = opened.runs(
            suite, name, only=only, where=where or (), search=search, sort=sort, against=against, limit=most
        )
        return show(as_json, page, lambda: runs_page(page))
    if only or where or search or sort or limit:
        raise InputError("--only, --where, --search, --sort and --limit are for the list of runs. Leave CASE out.")
    found = opened.run(suite, name, case, against=against)
    if trial is not None and trial not in (trials := [run.trial for run in found.runs]):
        raise NotFoundError(f"trial of the case {case!r} numbered", str(trial), map(str, trials))
    return show(as_json, found, lambda: case_page(found, trial))


@commands.command()
def slices(
    suite: SuiteArgument,
    name: NameArgument = "latest",
    by: Annotated[
        str, typer.Option(metavar="COLUMN", help="Also a metric, or tool, last_tool, trial and so on.")
    ] = "tag",
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the pass rate by any column, with intervals."""
    from everdict_dagster.reports.runs import slices_page

    found = open_project(project).slices(suite, name, by)
    show(as_json, found, lambda: slices_page(by, found))


@commands.command()
def failures(
    suite: SuiteArgument, name: NameArgument = "latest", project: ProjectOption = None, as_json: JsonOption = False
) -> None:
    """Group the failures by what they share: a milestone, a tool's error or a judge's reason."""
    from everdict_dagster.reports.runs import failures_page

    found = open_project(project).failures(suite, name)
    show(as_json, found, lambda: failures_page(found[:_ROWS_SHOWN]))


@dataset.command()
def add(
    name: Annotated[str, typer.Argument(metavar="DATASET")],
    source: Annotated[str, typer.Option("--from", metavar="SUITE/NAME/CASE", help="A case of a stored evaluation.")],
    expected: Annotated[str | None, typer.Option(help="Default: the case's own.")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a stored run's case to a dataset's file, as a regression case."""
    added = open_project(project).add_case(name, source, expected=expected)
    show_lines(as_json, added, f"Added the case {added.case['id']!r} to {added.file}.", *added.notes)
