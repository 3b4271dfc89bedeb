"""Spans that were saved as a DataFrame, in CSV or Parquet."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from everdict_dagster.importers import tables, text
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.literals import load_literal

FORMATS = (".csv", ".parquet")


def first_row(path: Path) -> dict[str, Json]:
    """Nothing if it cannot be read: the reader of tables then says why."""
    with suppress(InputError):
        return next((row for _, row in rows(path)), {})
    return {}


def rows(path: Path) -> Iterator[tuple[str, dict[str, Json]]]:
    """Unlike in a table, a column may stand twice: pandas writes the index beside the column that it was made of."""
    if tables.format_of(path) == ".parquet":
        yield from ((row.place, row.values) for row in tables.read_rows(path, ()))
        return
    csv.field_size_limit(text.MAX_RECORD_CHARS)
    lines = csv.reader(text.lines(path, newline=""), strict=True)
    try:
        header = next(lines, [])
        for number, cells in enumerate(filter(None, lines), 1):
            yield f"{path}, row {number}", {name: cell or None for name, cell in zip(header, cells, strict=True)}
    except (csv.Error, ValueError) as cause:
        raise InputError(f"{path}, line {lines.line_num}: the row is cut off, or a quote is misplaced.") from cause


def structured(record: dict[str, Json], key: str) -> Json:
    """A list or an object, which a cell holds as JSON or as Python prints it."""
    if not isinstance(value := record.get(key), str):
        return value
    try:
        return load_literal(value or "null")
    except ValueError as cause:
        problem = f"`{key}` is neither JSON nor a Python literal: {value[:60]!r}. Export as JSONL or Parquet"
        raise ValueError(problem) from cause
