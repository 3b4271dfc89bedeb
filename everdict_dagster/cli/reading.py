"""Commands that read results."""

from typing import Annotated

import typer

from everdict_dagster.cli.evaluating import show_scorecard
from everdict_dagster.cli.shell import JsonOption, ProjectOption, SuiteArgument, open_project, show

commands = typer.Typer()

_MOST_ROWS_SHOWN = 1000


@commands.command()
def scorecard(
    suite: SuiteArgument,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show an evaluation's scorecard."""
    show_scorecard(open_project(project).scorecard(suite, name), as_json)


@commands.command("list")
def list_evaluations(
    suite: Annotated[str | None, typer.Argument(metavar="[SUITE]")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the stored evaluations."""
    from everdict_dagster.reports.scorecards import listing_page

    listings = open_project(project).evaluations(suite)
    show(as_json, listings, lambda: listing_page(listings))


@commands.command()
def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY")], project: ProjectOption = None, as_json: JsonOption = False
) -> None:
    """Query the views with DuckDB. `SHOW TABLES` lists them."""
    from everdict_dagster.records.canonical import as_text
    from everdict_dagster.reports.page import Page, Table, brief, counted

    columns, rows = open_project(project).rows(query)

    def page() -> Page:
        cells = [["NULL" if cell is None else brief(as_text(cell)) for cell in row] for row in rows[:_MOST_ROWS_SHOWN]]
        partial = len(cells) < len(rows)
        note = f"The first {len(cells):,} of {counted(len(rows), 'row')}; --json gives all." if partial else "No rows."
        return Page("", [note] if partial or not rows else [], [Table("", columns, cells)])

    show(as_json, [dict(zip(columns, row, strict=True)) for row in rows], page)
