"""A dataset's file with one more case, under the file's own column names. What it has stays byte for byte."""

import csv
import io
from pathlib import Path

from everdict_dagster.importers import tables, text
from everdict_dagster.importers.columns import is_blank
from everdict_dagster.importers.datasets import columns_of
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, as_text, dump
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.specs.datasets import DatasetSpec

_OF_JSON, _DELIMITED = (".jsonl", ".ndjson", ".json"), (".csv", ".tsv")


def with_case(path: Path, spec: DatasetSpec, case: Case) -> bytes:
    suffix = path.suffix.lower()
    if suffix not in (*_OF_JSON, *_DELIMITED):
        raise InputError(f"{path}: a case can be added only to {', '.join((*_OF_JSON, *_DELIMITED))}.")
    columns = columns_of(spec)
    needed = columns.names_for("task", "input", "messages")
    first = next(tables.read_rows(path, needed))
    layout, fields = columns.layout(first), case.to_json()
    if is_blank(columns.split(first)[0].get("id")):
        del fields["id"]
    if "task" not in layout and "input" in layout and "input" not in fields:
        layout["task"] = layout["input"]
    own = fields.pop("metadata", {}) if "metadata" not in layout else {}
    row = own | {layout.get(field, field): value for field, value in fields.items()}

    content = path.read_bytes()
    line_end = "\r\n" if b"\r\n" in content else "\n"
    if suffix == ".json":
        if not content.rstrip().endswith(b"]"):
            raise InputError(f"{path}: a case can be added only to a plain list of rows.")
        return content.rstrip()[:-1].rstrip() + f",{line_end}  {dump(row)}{line_end}]{line_end}".encode()
    line = _delimited_line(path, needed, row) if suffix in _DELIMITED else dump(row)
    start = "" if content.endswith(b"\n") else line_end
    return content + f"{start}{line}{line_end}".encode()


def _delimited_line(path: Path, needed: list[str], row: dict[str, Json]) -> str:
    _, header, separator = tables.delimited_header(path, text.lines(path, newline=""), needed)
    [names] = csv.reader([header], delimiter=separator, skipinitialspace=True)
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow(as_text(row.get(name.strip(), "")) for name in names)
    return line.getvalue().removesuffix("\r\n")
