"""Files of rows, streamed."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from everdict_dagster.importers import text, workbooks
from everdict_dagster.importers.documents import read_document
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, as_text, plain
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data.images import data_uri

HEADER_WITHIN_LINES = 100
_SEPARATORS = ",;\t|"


@dataclass(slots=True)
class Row:
    place: str
    values: dict[str, Json]
    all_text: bool = False
    """From a sheet, where a list or an object can only be JSON in a cell."""


type Reader = Callable[[Path, Collection[str]], Iterator[Row]]


def format_of(path: Path) -> str:
    return Path(workbooks.split_sheet(path)[0].name.lower().removesuffix(".gz")).suffix


def read_rows(path: Path, needed: Collection[str]) -> Iterator[Row]:
    """In a sheet, the header is the first row that names one of the `needed` columns."""
    reader = READERS.get(format_of(path))
    if reader is None:
        raise InputError(f"{path}: unknown format. Known: {', '.join(READERS)}; text may also be gzipped.")
    return reader(path, needed)


def row_of(place: str, value: Json) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{place}: expected an object with named fields, not {as_text(value)[:60]!r}.")
    return Row(place, value)


def json_lines(path: Path) -> Iterator[tuple[str, Json]]:
    name = str(path)
    for number, line in enumerate(text.lines(path), 1):
        if not line.isspace():
            place = f"{name}, line {number}"
            yield place, text.parse_json(line.rstrip(), place, one_line=True)


def _json_lines(path: Path, _: Collection[str]) -> Iterator[Row]:
    return (row_of(place, value) for place, value in json_lines(path))


def _json(path: Path, needed: Collection[str]) -> Iterator[Row]:
    return rows_in_document(str(path), text.parse_json(text.read_text(path), str(path)), needed)


def rows_in_document(place: str, data: Json, needed: Collection[str]) -> Iterator[Row]:
    """A list of rows, one row, or an object that wraps one list of rows."""
    if isinstance(data, dict):
        lists = [value for value in data.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        wraps = len(lists) == 1 and set(map(column_key, needed)).isdisjoint(map(column_key, data))
        data = lists[0] if wraps else [data]
    if not isinstance(data, list):
        raise InputError(f"{place}: expected a list of rows.")
    return (row_of(f"{place}, item {number}", value) for number, value in enumerate(data, 1))


def _parquet(path: Path, _: Collection[str]) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
            batches = (batch.to_pylist(maps_as_pydicts="strict") for batch in file.iter_batches(256))
            for number, values in enumerate(chain.from_iterable(batches), 1):
                place = f"{path}, row {number}"
                yield Row(place, plain({name: _without_bytes(place, name, value) for name, value in values.items()}))
    except (pa.ArrowException, OSError) as cause:
        raise InputError(f"Cannot read {path} as Parquet: {cause}") from cause


def _without_bytes(place: str, column: str, value: object) -> object:
    """An image becomes a `data:` URL."""
    if isinstance(value, dict):
        return {key: _without_bytes(place, column, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_bytes(place, column, item) for item in value]
    try:
        return data_uri(value) or value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError as cause:
        raise InputError(f"{place}: {column!r} holds bytes that are no text, PNG, JPEG, GIF or WebP.") from cause


def delimited_header(path: Path, lines: Iterator[str], needed: Collection[str]) -> tuple[int, str, str]:
    """How many lines stand above it, its own line, and its separator."""
    skipped, header = _find_header(path, ((re.split(f"[{_SEPARATORS}]", line), line) for line in lines), needed)
    # Judged on the header alone: in the rows, people's commas and semicolons would mislead.
    separator = csv.Sniffer().sniff(header, _SEPARATORS).delimiter if re.search(f"[{_SEPARATORS}]", header) else ","
    return skipped, header, separator


def _delimited(path: Path, needed: Collection[str]) -> Iterator[Row]:
    lines = text.lines(path, newline="")
    skipped, header, separator = delimited_header(path, lines, needed)
    csv.field_size_limit(text.MAX_RECORD_CHARS)
    reader = csv.reader(
        chain([header], lines), delimiter=separator, strict=True, skipinitialspace=f"{separator} " in header
    )

    def numbered() -> Iterator[tuple[str, list[str]]]:
        place = f"{path}, line {skipped + 1}"
        try:
            for cells in reader:
                yield place, [cell.replace("\r\n", "\n") for cell in cells]
                place = f"{path}, line {skipped + reader.line_num + 1}"
        except csv.Error as cause:
            raise InputError(f"{place}: a quote is misplaced or never closed ({cause}).") from cause

    return _under_header(numbered())


def _yaml(path: Path, needed: Collection[str]) -> Iterator[Row]:
    return rows_in_document(str(path), read_document(path).data, needed)


def _workbook(given: Path, needed: Collection[str]) -> Iterator[Row]:
    """The sheet that the path names, or else the one that has such a header."""
    path, chosen = workbooks.split_sheet(given)
    sheets = workbooks.read_sheets(path, chosen)
    headers, problems = {}, []
    for name, rows in sheets.items():
        try:
            headers[name] = _find_header(given, ((list(map(workbooks.plain_text, row)), None) for row in rows), needed)[
                0
            ]
        except InputError as problem:
            problems.append(problem)
    if len(headers) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(map(repr, headers))} all have such rows. "
            f"Choose one, as in '{path.name}#{next(iter(headers))}'."
        )
    if not headers:
        raise problems[0]
    [(name, skipped)] = headers.items()
    numbered = enumerate(workbooks.shown_rows(path, name, sheets[name], skipped), skipped + 1)
    return _under_header((f"{given}, row {number}", row) for number, row in numbered)


def _find_header(path: Path, rows: Iterable[tuple[list[str], Json]], needed: Collection[str]) -> tuple[int, Json]:
    """How many rows stand above the header, and what came with it."""
    keys = set(map(column_key, needed))
    first: list[str] = []
    for number, (cells, source) in enumerate(islice(rows, HEADER_WITHIN_LINES)):
        names = [name for cell in cells if (name := cell.strip().strip('"'))]
        is_flattened = (
            "input" in keys and len(names) > 1 and any(re.fullmatch(r"inputs?[._]\w+", name.lower()) for name in names)
        )
        if is_flattened or not keys.isdisjoint(map(column_key, names)):
            return number, source
        first = first or names
    found = f"Its first row has: {', '.join(first)[:200]}" if first else "It is empty"
    raise InputError(f"{path}: no row names a needed column ({', '.join(needed)}). {found}.")


def _under_header(rows: Iterator[tuple[str, list[str]]]) -> Iterator[Row]:
    place, header = next(rows)
    names = [name.strip() for name in header]
    while not names[-1]:
        names.pop()
    for key, count in Counter(column_key(name) for name in names if name).items():
        if count > 1:
            raise InputError(f"{place}: {count} columns are named {key!r}.")
    for place, cells in rows:
        if not any(map(str.strip, cells)):
            continue
        if len(cells) < len(names) or any(map(str.strip, cells[len(names) :])):
            hint = "Is it cut off?" if len(cells) < len(names) else "Is a value with a separator not in quotes?"
            raise InputError(f"{place}: the row has {len(cells)} cells and the header {len(names)}. {hint}")
        named = (
            (name or f"column {n}", cell)
            for n, (name, cell) in enumerate(zip(names, cells, strict=False), 1)
            if name or cell
        )
        yield Row(place, dict(named), all_text=True)


READERS: dict[str, Reader] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".xlsx": _workbook,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".parquet": _parquet,
}
