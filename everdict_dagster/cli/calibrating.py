"""`everdict calibrate`."""

from typing import Annotated

import typer

from everdict_dagster.cli.shell import JsonOption, ProjectOption, SuiteArgument, open_project, show

commands = typer.Typer()


@commands.command()
def calibrate(
    suite: SuiteArgument,
    judge: Annotated[
        list[str] | None, typer.Option(metavar="REF", help="A judge or a recorded score. Default: all.")
    ] = None,
    evaluation: Annotated[str | None, typer.Option(help="Default: all.")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how far a judge agrees with people."""
    from everdict_dagster.reports.people import calibration_page

    result = open_project(project).calibrate(suite, *(judge or ()), evaluation=evaluation)
    show(as_json, result, lambda: calibration_page(result))
