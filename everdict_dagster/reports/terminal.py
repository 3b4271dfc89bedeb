"""A page for a terminal."""

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from everdict_dagster.reports.page import Page, printable


def print_page(console: Console, page: Page) -> None:
    if page.title:
        console.print(Text(printable(page.title), style="bold cyan"))
    for line in page.lines:
        console.print(Text(printable(line)), soft_wrap=True)
    for table in page.tables:
        if not table.rows:
            continue
        columns = (
            Column(Text(printable(name)), justify="right" if position in table.figures else "left", overflow="fold")
            for position, name in enumerate(table.columns)
        )
        grid = Grid(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
        for row in table.rows:
            grid.add_row(*(Text(printable(cell)) for cell in row))
        if table.title:
            console.print(Text(f"\n{printable(table.title)}", style="bold"))
        console.print(grid)
