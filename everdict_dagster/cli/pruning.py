"""`everdict prune`."""

from typing import Annotated

import typer

from everdict_dagster.cli.shell import JsonOption, ProjectOption, open_project, show_lines

commands = typer.Typer()


@commands.command()
def prune(
    suite: Annotated[str | None, typer.Argument(metavar="[SUITE]", help="Default: every suite in the store.")] = None,
    keep: Annotated[int | None, typer.Option(metavar="N", help="Keep each suite's newest N evaluations.")] = None,
    older_than: Annotated[float | None, typer.Option(metavar="DAYS", help="Remove those begun before that.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove old evaluations for good. Baselines, judgments and judged sets stay."""
    prunings = open_project(project).prune(suite, keep=keep, older_than=older_than, dry_run=dry_run)
    lines = [
        f"{one.suite}: {'would prune' if dry_run else 'pruned'} {', '.join(one.pruned) or 'nothing'}."
        + "".join(f" {name} stays, as a baseline." for name in one.baselines)
        for one in prunings
    ]
    show_lines(as_json, prunings, *lines or ["The store has no evaluations."])
