"""The mixins by which a result is a DataFrame, a table with a chart in a notebook, and a few lines at a prompt."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

from pydantic import BaseModel

from everdict_dagster.records.base.record import Record
from everdict_dagster.reports.page import NOTHING, Page, Table, brief, counted, number, printable
from everdict_dagster.reports.templating import render

if TYPE_CHECKING:
    import pandas as pd

type Row = Mapping[str, Any] | Record

_HTML_ROWS = 50
_HTML_LINES = 200
_TEXT_ROWS = 8
_TEXT_LINES = 8
_TEXT_CELL = 48
_TEXT_LAST_CELL = 100
_TEXT_CHARS = 1900


class Showing:
    """Override `_page`, `_rows` and perhaps `_chart`. None runs until the result is looked at."""

    def _rows(self) -> Iterable[Row]:
        """Records or dicts. A nested record `a` gives columns `a_b`, and `ci` gives `ci_low` and `ci_high`."""
        raise NotImplementedError

    def _columns(self) -> Sequence[str]:
        """Those of a frame with no rows."""
        return ()

    def _page(self) -> Page:
        rows = [flat(row) for row in self._rows()]
        columns = list(dict.fromkeys(name for row in rows for name in row))
        cells = [[_cell(row.get(name)) for name in columns] for row in rows]
        return Page("", [] if rows else ["There is nothing here."], [Table("", columns, cells)])

    def _chart(self) -> str:
        """SVG."""
        return ""

    def frame(self) -> "pd.DataFrame":
        """Every row, as a pandas DataFrame. What was not measured is missing, never 0."""
        import pandas as pd

        rows = [flat(row) for row in self._rows()]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=list(self._columns()))

    def _repr_html_(self) -> str:
        return render("notebook.html", page=_cut(self._page(), _HTML_LINES, _HTML_ROWS), chart=self._chart())

    def __repr__(self) -> str:
        text = printable("\n".join(_text(_cut(self._page(), _TEXT_LINES, _TEXT_ROWS))).strip())
        return text if len(text) <= _TEXT_CHARS else text[:_TEXT_CHARS].rpartition("\n")[0] + "\n…"

    def __str__(self) -> str:
        return repr(self)

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """IPython would print a list item by item."""
        printer.text(repr(self))


class Shown(Showing, Record):
    """`class ShownThing(Thing, Shown)`, and then `ShownThing.of(thing)`. By default its frame is one row."""

    @classmethod
    def of(cls, record: Record) -> Self:
        return cast("Self", cls.model_construct(**dict(record)))

    def _rows(self) -> Iterable[Row]:
        return [self]

    def __eq__(self, other: object) -> bool:
        """It equals the record that it shows."""
        is_alike = isinstance(other, Record) and isinstance(self, type(other))
        return self.__dict__ == other.__dict__ if is_alike else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(self.__dict__.values()))


class ShownList[Item](Showing, list[Item]):
    """A list of records or dicts. As it is, it shows their fields; a subclass may give a page of its own."""

    _item: ClassVar[type[Record] | None] = None

    def _columns(self) -> Sequence[str]:
        fields = self._item.model_fields if self._item else ()
        return list(flat(dict.fromkeys(fields)))

    def _rows(self) -> Iterable[Row]:
        return cast("list[Row]", self)


def flat(row: Row, prefix: str = "") -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, value in dict(row).items():
        if isinstance(value, BaseModel):
            cells |= flat(dict(value), f"{prefix}{name}_")
        elif (name == "ci" or name.endswith("_ci")) and (value is None or isinstance(value, tuple)):
            cells[f"{prefix}{name}_low"], cells[f"{prefix}{name}_high"] = value or (None, None)
        elif isinstance(value, list):
            cells[prefix + name] = [one.model_dump() if isinstance(one, BaseModel) else one for one in value]
        else:
            cells[prefix + name] = value
    return cells


def _cell(value: object) -> str:
    if value is None:
        return NOTHING
    if isinstance(value, list):
        return brief(", ".join(map(str, value[:20])), 120)
    return number(value) if isinstance(value, float) else brief(str(value), 120)


def _cut(page: Page, most_lines: int, most_rows: int) -> Page:
    def cut(table: Table) -> Table:
        if len(table.rows) <= most_rows:
            return table
        title = f"{table.title} (the first {most_rows} of {len(table.rows):,} rows)".strip()
        return replace(table, title=title, rows=table.rows[:most_rows])

    lines = list(page.lines)
    if len(lines) > most_lines:
        lines[most_lines:] = [f"… and {counted(len(lines) - most_lines, 'more line')}."]
    return Page(page.title, lines, [cut(table) for table in page.tables if table.rows])


def _text(page: Page) -> Iterator[str]:
    if page.title:
        yield brief(page.title)
    yield from (brief(line, 300) for line in page.lines)
    for table in page.tables[:1]:
        limits = [*(_TEXT_CELL for _ in table.columns[1:]), _TEXT_LAST_CELL]
        rows = [list(map(brief, row, limits, strict=False)) for row in (table.columns, *table.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=False)]
        if table.title:
            yield table.title
        for row in rows:
            yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)).rstrip()
