"""Commands that make scorecards."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everdict_dagster.cli.shell import (
    JsonOption,
    ProjectOption,
    RuntimeOption,
    SuiteArgument,
    open_project,
    pairs,
    show,
)

if TYPE_CHECKING:
    from everdict_dagster.records.scorecards import Scorecard

commands = typer.Typer()

FreshOption = Annotated[bool, typer.Option("--fresh", help="Ask the judges anew where an equal run has their verdict.")]


def show_scorecard(card: "Scorecard", as_json: bool) -> None:
    from everdict_dagster.reports.scorecards import scorecard_page

    show(as_json, card, lambda: scorecard_page(card))


def _finish(make: Callable[[], "Scorecard"], as_json: bool) -> None:
    from everdict_dagster.project import RefusedError

    try:
        show_scorecard(make(), as_json)
    except RefusedError as refusal:
        if refusal.scorecard and as_json:
            show_scorecard(refusal.scorecard, as_json)
        raise


@commands.command("eval")
def evaluate(
    suite: SuiteArgument,
    harness: Annotated[str | None, typer.Option(metavar="REF", help="ID or ID@VERSION. Default: the suite's.")] = None,
    name: Annotated[str | None, typer.Option(help="The evaluation's name. One that exists is resumed.")] = None,
    limit: Annotated[int | None, typer.Option(help="Run only the first N cases.")] = None,
    case: Annotated[list[str] | None, typer.Option(help="Run this case. Repeatable.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Run the cases with this tag. Repeatable.")] = None,
    fresh: FreshOption = False,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a harness over the suite's dataset, and judge it."""
    opened = open_project(project, runtime)
    _finish(
        lambda: opened.evaluate(
            suite, harness=harness, name=name, limit=limit, cases=case or (), tags=tag or (), fresh=fresh
        ),
        as_json,
    )


@commands.command("import")
def import_runs(
    suite: SuiteArgument,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    name: Annotated[str, typer.Option(help="The evaluation's name.")],
    mapping: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="FIELD=SOURCE",
            help="Read caseId, trial, task, expected, output, messages or score.METRIC from a column or JSON Pointer.",
        ),
    ] = None,
    where: Annotated[list[str] | None, typer.Option(metavar="SOURCE=VALUE", help="Keep only such rows.")] = None,
    fresh: FreshOption = False,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring in recorded runs, and judge them."""
    opened, fields, filters = open_project(project, runtime), pairs("--map", mapping), pairs("--where", where)
    _finish(lambda: opened.import_runs(suite, *files, name=name, mapping=fields, where=filters, fresh=fresh), as_json)
