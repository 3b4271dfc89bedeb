"""Commands that compare evaluations and keep the baseline."""

from pathlib import Path
from typing import Annotated

import typer

from everdict_dagster.cli.shell import (
    GateClosedError,
    JsonOption,
    ProjectOption,
    SuiteArgument,
    open_project,
    output,
    show,
    show_lines,
)

commands = typer.Typer()
baseline = typer.Typer(help="The evaluation that others are compared with.", no_args_is_help=True)


@commands.command()
def compare(
    suite: SuiteArgument,
    baseline: Annotated[str, typer.Argument(metavar="BASELINE", help="An evaluation, or an exported baseline file.")],
    candidate: Annotated[str, typer.Argument(metavar="CANDIDATE")],
    judge: Annotated[
        str | None, typer.Option(help="A pairwise judge, to ask which run of each case is better.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Ask again about the pairs that it gave up on.")] = False,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare two evaluations case by case, and gate. Exits with 1 unless the decision is `pass`."""
    from everdict_dagster.reports.comparisons import comparison_page

    comparison = open_project(project).compare(suite, baseline, candidate, judge=judge, fresh=fresh)
    show(as_json, comparison, lambda: comparison_page(comparison))
    if comparison.decision != "pass":
        raise GateClosedError


@commands.command()
def plan(
    suite: SuiteArgument,
    detect: Annotated[float, typer.Option(help="The drop to catch, as a share: 0.05 is five points.")] = 0.05,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what cases and trials a drop needs, what that costs, and how often an unchanged agent would be red."""
    from everdict_dagster.reports.planning import planning_page

    planned = open_project(project).plan(suite, detect)
    show(as_json, planned, lambda: planning_page(planned))


NamesArgument = Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Default: all.")]


@commands.command()
def leaderboard(
    suite: SuiteArgument,
    names: NamesArgument = None,
    metric: Annotated[str | None, typer.Option(help="Rank by this in place of the pass rate.")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank evaluations on the cases that they share, and say which cannot be told apart."""
    from everdict_dagster.reports.leaderboards import leaderboard_page

    entries = open_project(project).leaderboard(suite, names or (), metric=metric)
    show(as_json, entries, lambda: leaderboard_page(entries))


@commands.command()
def trend(
    suite: SuiteArgument,
    harness: Annotated[str | None, typer.Option(help="Only this one's: an id, ID@VERSION or a variant.")] = None,
    last: Annotated[int | None, typer.Option(help="Only the newest so many.")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the pass rate, cost and latency over time, and where the judges or the cases changed."""
    from everdict_dagster.reports.leaderboards import trend_page

    points = open_project(project).trend(suite, harness=harness, last=last)
    show(as_json, points, lambda: trend_page(points))


@commands.command()
def health(
    suite: SuiteArgument, names: NamesArgument = None, project: ProjectOption = None, as_json: JsonOption = False
) -> None:
    """Show which cases never pass, always pass, are flaky, or tell systems apart."""
    from everdict_dagster.reports.leaderboards import health_page

    found = open_project(project).health(suite, names or ())
    show(as_json, found, lambda: health_page(found))


@baseline.command()
def promote(
    suite: SuiteArgument,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Pin an evaluation as the suite's baseline."""

    open_project(project).promote_baseline(suite, name)
    show_lines(as_json, {"suite": suite, "baseline": name}, f"{name} is now the baseline of {suite}.")


@baseline.command()
def export(
    suite: SuiteArgument,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Default: the baseline.")] = None,
    path: Annotated[Path | None, typer.Option("--output", "-o", help="A .json file. Default: stdout.")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the baseline as a small file, for `eval --baseline FILE` where the store is empty."""

    text = open_project(project).export_baseline(suite, name, path)
    if path is None:
        print(text, file=output(), flush=True)
    else:
        show_lines(as_json, {"file": str(path)}, f"Wrote {path}")
