"""`everdict judged-set`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from everdict_dagster.cli.evaluating import finish
from everdict_dagster.cli.shell import JsonOption, ProjectOption, RuntimeOption, open_project, show, show_lines

commands = typer.Typer(help="Frozen datasets whose cases carry people's judgments.", no_args_is_help=True)


@commands.command()
def build(
    name: Annotated[str, typer.Argument(metavar="SET")],
    suite: Annotated[str | None, typer.Option(help="Whose judgments, or whose cases for --labels.")] = None,
    labels: Annotated[
        Path | None, typer.Option(help="Golden labels, with the columns case_id, item, and verdict or grade.")
    ] = None,
    version: Annotated[str | None, typer.Option(help="Default: the next whole number.")] = None,
    evaluation: Annotated[str | None, typer.Option()] = None,
    harness: Annotated[str | None, typer.Option(metavar="REF")] = None,
    judge_class: Annotated[list[str] | None, typer.Option("--class", help="Only this class's judgments.")] = None,
    min_judgments: Annotated[int | None, typer.Option(help="Leave out runs with fewer.")] = None,
    since: Annotated[datetime | None, typer.Option(help="Runs first judged from then, in UTC.")] = None,
    until: Annotated[datetime | None, typer.Option(help="Runs first judged before then, in UTC.")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Freeze a version of a judged set. Options override its entry under `judgedSets`, if it has one."""
    built = open_project(project).judged_sets.build(
        name,
        suite=suite,
        labels=labels and str(labels.resolve()),
        version=version,
        evaluation=evaluation,
        harness=harness,
        classes=judge_class,
        min_judgments=min_judgments,
        since=since,
        until=until,
    )
    show_lines(as_json, built, f"{built} has {built.cases:,} cases.")


@commands.command()
def score(
    reference: Annotated[str, typer.Argument(metavar="SET", help="ID or ID@VERSION")],
    harness: Annotated[str | None, typer.Option(metavar="REF", help="Default: that of the set's suite.")] = None,
    name: Annotated[str | None, typer.Option(help="The evaluation's name.")] = None,
    k: Annotated[int, typer.Option("--k", min=1, help="How many ranked items count as the top.")] = 10,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replay a harness over the set, score it by people's judgments, and gate it."""
    opened = open_project(project, runtime)
    finish(opened, lambda: opened.judged_sets.score(reference, harness=harness, name=name, k=k), None, as_json)


@commands.command()
def table(
    reference: Annotated[str, typer.Argument(metavar="SET", help="ID or ID@VERSION")],
    evaluations: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="NAME or SUITE/NAME. Default: all over the set.")
    ] = None,
    k: Annotated[int | None, typer.Option("--k", min=1, help="How many ranked items count as the top.")] = None,
    stand_in: Annotated[
        str | None, typer.Option(metavar="JUDGE", help="Ask it about the top items that nobody has judged.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score stored outputs by this version's labels, side by side. No agent runs."""
    from everdict_dagster.reports.judged_sets import agents_page

    result = open_project(project).judged_sets.table(reference, *(evaluations or ()), k=k, stand_in=stand_in)
    show(as_json, result, lambda: agents_page(result))


@commands.command()
def diff(
    before: Annotated[str, typer.Argument(metavar="SET", help="Alone, it is held against the version before it.")],
    after: Annotated[str | None, typer.Argument(metavar="[LATER]")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the cases and labels that differ between two versions."""
    from everdict_dagster.reports.judged_sets import diff_page

    result = open_project(project).judged_sets.diff(before, after)
    show(as_json, result, lambda: diff_page(result))


@commands.command("list")
def list_sets(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """List the versions that are built."""
    built = open_project(project).judged_sets.all()
    lines = [f"{ref}: {ref.cases:,} cases, from {ref.judged_from}" for ref in built]
    show_lines(as_json, built, *(lines or ["There are no judged sets."]))
