"""Commands that read results."""

from pathlib import Path
from typing import Annotated

import typer

from everdict_dagster.cli.evaluating import AgainstOption, show_scorecard
from everdict_dagster.cli.shell import JsonOption, ProjectOption, SuiteArgument, open_project, show, show_lines

commands = typer.Typer()

_MOST_ROWS_SHOWN = 1000


@commands.command()
def scorecard(
    suite: SuiteArgument,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    judge: Annotated[str | None, typer.Option(metavar="ID@VERSION", help="The one that this version scored.")] = None,
    against: AgainstOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show an evaluation's scorecard."""
    opened = open_project(project)
    card = opened.scorecard(suite, name, judge=judge)
    show_scorecard(opened, opened.held_against(card, against) if against else card, as_json)


@commands.command()
def report(
    suite: SuiteArgument,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help=".html, .md, .xml (JUnit), .csv or .parquet")],
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME-OR-FILE", help="Default: the one it was gated on.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write an evaluation as files."""

    opened = open_project(project)
    for path in files:
        opened.report(suite, name, path, baseline=baseline)
    show_lines(as_json, {"files": files}, *[f"Wrote {path}" for path in files])


@commands.command("list")
def list_evaluations(
    suite: Annotated[str | None, typer.Argument(metavar="[SUITE]")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the stored evaluations."""
    from everdict_dagster.reports.listings import listing_page

    listings = open_project(project).evaluations(suite)
    show(as_json, listings, lambda: listing_page(listings))


@commands.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY")], project: ProjectOption = None, as_json: JsonOption = False
) -> None:
    """Query the views with DuckDB. `SHOW TABLES` lists them."""
    from everdict_dagster.records.base.json import as_text
    from everdict_dagster.reports.page import Page, Table, brief, counted

    columns, rows = open_project(project).rows(query)

    def page() -> Page:
        cells = [["NULL" if cell is None else brief(as_text(cell)) for cell in row] for row in rows[:_MOST_ROWS_SHOWN]]
        partial = len(cells) < len(rows)
        note = f"The first {len(cells):,} of {counted(len(rows), 'row')}; --json gives all." if partial else "No rows."
        return Page("", [note] if partial or not rows else [], [Table("", columns, cells)])

    show(as_json, [dict(zip(columns, row, strict=True)) for row in rows], page)
