"""Commands that set a project up."""

from pathlib import Path
from typing import Annotated

import typer

from everdict_dagster.cli.shell import (
    EXIT_BAD_INPUT,
    JsonOption,
    ProjectOption,
    RuntimeOption,
    open_project,
    say,
    show,
    show_lines,
)

commands = typer.Typer()
image = typer.Typer(help="Images for code judges.", no_args_is_help=True)


@commands.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[FOLDER]")] = Path(), as_json: JsonOption = False) -> None:
    """Start a small working project."""
    from everdict_dagster.project import init_project

    written = [str(path) for path in init_project(folder)]
    lines = [
        *(f"Wrote {path}" for path in written),
        "",
        "Next: `everdict eval sums`, then `everdict view` or `dagster dev`.",
    ]
    show_lines(as_json, {"files": written}, *lines)


@commands.command()
def doctor(project: ProjectOption = None, runtime: RuntimeOption = None, as_json: JsonOption = False) -> None:
    """Say what is and is not set up. Exits with 2 if something that the project needs is not."""
    from everdict_dagster.reports.page import Page, Table

    findings = open_project(project, runtime, optional=True).doctor()
    rows = [("ok" if finding.ok else "PROBLEM", finding.subject, finding.detail) for finding in findings]
    show(as_json, findings, lambda: Page("", tables=[Table("", ("", "What", "State"), rows)]))
    if not all(finding.ok for finding in findings):
        raise typer.Exit(EXIT_BAD_INPUT)


@commands.command()
def schema(as_json: JsonOption = True) -> None:
    """Print the JSON Schema of everdict.yaml, for editors."""
    from everdict_dagster.records.specs.project import ProjectConfig

    show_lines(as_json, ProjectConfig.file_schema())


@image.command()
def bake(
    base: Annotated[
        str | None, typer.Option(help="A Debian, Ubuntu or Alpine image. Default: python:3.15-slim.")
    ] = None,
    tag: Annotated[str | None, typer.Option(help="Default: that of the image for judges that name none.")] = None,
    pip: Annotated[list[str] | None, typer.Option(help="A Python package to add. Repeatable.")] = None,
    npm: Annotated[list[str] | None, typer.Option(help="A Node package to add. Repeatable.")] = None,
    network: Annotated[str | None, typer.Option(help="The Docker network to build on, such as host.")] = None,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build a judge image: python3, node, both model SDKs and your extras."""

    def log(text: str) -> None:
        if text.strip():
            say(text.rstrip()[:200])

    opened = open_project(project, runtime, optional=True)
    baked = opened.bake_image(base=base, tag=tag, pip=pip or (), npm=npm or (), network=network, log=log)
    show_lines(as_json, {"image": baked}, f"Baked {baked}")
