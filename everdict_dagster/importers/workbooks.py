"""The sheets of a workbook, with each cell as it shows."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import date, time
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

from everdict_dagster.importers.cell_formats import shown_date, shown_number
from everdict_dagster.records.base.errors import InputError, suggest


class Shown(str):
    """A number as its format shows it, for the readers that need the number itself too."""

    __slots__ = ("exact",)
    exact: str

    @classmethod
    def of(cls, text: str, exact: str) -> Self:
        shown = cls(text)
        shown.exact = exact
        return shown


def unformatted(value: Any) -> Any:
    return value.exact if isinstance(value, Shown) else value


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """`book.xlsx#Cases` names a sheet."""
    match = re.fullmatch(r"(.*?\.xlsx)#(.+)", path.name, re.IGNORECASE)
    return (path.with_name(match[1]), match[2]) if match and not path.exists() else (path, None)


def read_sheets(path: Path, only: str | None) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if only is not None and only not in book.sheet_names:
                known = ", ".join(map(repr, book.sheet_names))
                raise InputError(f"{path} has no sheet {only!r}, only {known}.{suggest(only, book.sheet_names)}")
            return {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in ([only] if only else book.sheet_names)
            }
    except (CalamineError, OSError) as cause:
        raise InputError(f"Cannot read {path} as a workbook: {cause}") from cause


def plain_text(cell: object) -> str:
    """As Excel shows it by default: 15 digits, and a whole number without `.0`."""
    if isinstance(cell, bool):
        return str(cell).upper()
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell).replace("\r\n", "\n")


def shown_rows(path: Path, sheet: str, values: list[list[Any]], skipped: int) -> list[list[str]]:
    """The rows after the first `skipped`. Calamine gave their values, but knows of no formats, formulas or errors."""
    rows = [list(map(plain_text, row)) for row in values]
    blank_formulas = set()
    for cell in _cells(path, sheet, skipped, data_only=False):
        row, column = cell.row - 1, cell.column - 1
        value = values[row][column] if row < len(values) and column < len(values[row]) else ""
        if value == "" and cell.data_type in ("f", "e"):
            blank_formulas.add(cell.coordinate)
        elif isinstance(value, int | float | date | time) and not isinstance(value, bool):
            rows[row][column] = _shown(f"{path}, sheet {sheet!r}, cell {cell.coordinate}", value, cell.number_format)
    for cell in _cells(path, sheet, skipped, data_only=True) if blank_formulas else ():
        place = f"{path}, sheet {sheet!r}, cell {cell.coordinate}"
        if cell.data_type == "e":
            raise InputError(f"{place}: it holds the error {cell.value}. Mend it or clear it.")
        if cell.coordinate in blank_formulas and cell.data_type == "n":  # one that came to "" is saved as text
            raise InputError(
                f"{place}: the formula has no saved value. Open the workbook in a spreadsheet program and save it."
            )
    return rows[skipped:]


def _shown(place: str, value: float | date | time, code: str | None) -> str:
    exact = plain_text(value)
    if code in (None, "General", "@"):
        return exact
    try:
        text = shown_date(value, code) if isinstance(value, date | time) else shown_number(value, code)
    except ValueError as cause:
        raise InputError(
            f"{place}: cannot tell how the format {code!r} shows {exact}. Give the cell a plainer one, or save as CSV."
        ) from cause
    return exact if text == exact else Shown.of(text, exact)


def _cells(path: Path, sheet: str, skipped: int, *, data_only: bool) -> Iterator[Any]:
    import openpyxl
    from openpyxl.cell.read_only import EMPTY_CELL

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about what it would lose in saving
            with path.open("rb") as file, closing(openpyxl.load_workbook(file, True, data_only=data_only)) as book:
                book[sheet].reset_dimensions()  # some writers state them wrongly
                cells = [cell for row in book[sheet].iter_rows(skipped + 1) for cell in row if cell is not EMPTY_CELL]
    except (BadZipFile, KeyError, OSError, TypeError, ValueError) as cause:
        raise InputError(f"Cannot read the formats of {path}: {cause}. Save it again, or as CSV.") from cause
    return iter(cells)
