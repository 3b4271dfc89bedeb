"""Rows to Parquet and back."""

import io
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.store import checksums
from everdict_dagster.store.files import Files

type Row = dict[str, Any]

BATCH_BYTES = 4 << 20
STRETCH_BYTES = 1 << 18
"""About as much as the processor's caches hold of rows that Python works on."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ROWS_READ_AT_ONCE = 2048
LARGEST_JSON_ROW_BYTES = 990_000  # Arrow's JSON reader refuses a row of 1,000,000 bytes, whatever its block size
DOCUMENTS = ("case_json", "output", "trace", "snapshot")
_LONG_TEXTS = (*DOCUMENTS, "evidence", "execution_id", "case_digest", "scorecard")
_TINY_BYTES = 4096
_TINY_OPTIONS = {"compression": "none", "write_page_checksum": True, "use_dictionary": False, "write_statistics": False}
"""A file takes a block of the disk anyway, and setting these up for each column takes longer than writing it."""


def encode(row: Row) -> bytes:
    return bytes(memoryview(orjson.dumps(row)))  # orjson's own result keeps a buffer many times its length


def table_of(encoded_rows: list[bytes], schema: pa.Schema, *, use_threads: bool = False) -> pa.Table:
    """Through JSON lines where it can, since `Table.from_pylist` imports pandas: a fifth of a second a command."""
    if max(map(len, encoded_rows)) > LARGEST_JSON_ROW_BYTES:
        as_written = pa.schema(field.with_type(_with_times_as_text(field.type)) for field in schema)
        return pa.Table.from_pylist(list(map(orjson.loads, encoded_rows)), as_written).cast(schema)
    data = b"\n".join(encoded_rows)
    return pyarrow.json.read_json(
        pa.BufferReader(data),
        read_options=pyarrow.json.ReadOptions(use_threads, block_size=1 << 20),
        parse_options=pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
    )


def _with_times_as_text(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_with_times_as_text(kind.value_type)))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def array_of(values: Iterable[object], kind: pa.DataType) -> pa.Array:
    """As `pa.array`, which imports pandas."""
    rows = [encode({"value": value}) for value in values]
    return table_of(rows, pa.schema({"value": kind}))["value"].combine_chunks() if rows else pa.nulls(0, kind)


def rows_of(table: pa.Table) -> list[Row]:
    """A log's rows. `to_pylist` would import pandas, to read their times."""
    rows: list[Row] = table.drop_columns("created_at").to_pylist()
    times = (time for chunk in table["created_at"].chunks for time in chunk.view(pa.int64()).to_pylist())
    for row, microseconds in zip(rows, times, strict=True):
        row["created_at"] = _EPOCH + timedelta(microseconds=microseconds)
    return rows


def options_for(schema: pa.Schema) -> dict[str, Any]:
    """Long texts that never repeat would only slow a dictionary or statistics down."""
    short = [path for path in _column_paths(schema.remove_metadata()) if path not in _LONG_TEXTS]
    return {"compression": "zstd", "write_page_checksum": True, "use_dictionary": short, "write_statistics": short}


@cache
def _column_paths(schema: pa.Schema) -> list[str]:
    empty = io.BytesIO()
    pq.ParquetWriter(empty, schema).close()
    return [column.path for column in pq.ParquetFile(empty).schema]


def write(files: Files, path: str, table: pa.Table) -> bool:
    content = pa.BufferOutputStream()  # each write to a file of Python's would wait its turn for the interpreter
    options = options_for(table.schema) if table.get_total_buffer_size() > _TINY_BYTES else _TINY_OPTIONS
    pq.write_table(table, content, **options)
    return files.create(path, checksums.stamp(io.BytesIO(content.getvalue())))


@contextmanager
def reading(files: Files, path: str) -> Iterator[pq.ParquetFile]:
    checksums.verify(files, path)
    try:
        with files.open(path) as file:
            yield pq.ParquetFile(file, pre_buffer=False, page_checksum_verification=True)
    except FileNotFoundError:
        raise
    except (pa.ArrowException, OSError) as cause:
        raise StoreError(f"{files.locate(path)} is damaged or unreadable: {cause}") from cause


def read(files: Files, path: str) -> pa.Table:
    with reading(files, path) as file:
        if file.metadata.num_rows <= _ROWS_READ_AT_ONCE:
            return file.read(use_threads=False)
        # Whole, a column's buffer would double again and again, and take several times its size.
        return pa.Table.from_batches(file.iter_batches(_ROWS_READ_AT_ONCE, use_threads=False), file.schema_arrow)


def row_groups(files: Files, path: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    with reading(files, path) as file:
        for group in range(file.num_row_groups):
            yield file.read_row_group(group, columns, use_threads=False)


def rows_with(files: Files, path: str, column: str, wanted: set[str], columns: list[str]) -> Iterator[Row]:
    """The rows whose `column` is in `wanted`, which the caller may shrink meanwhile."""
    with reading(files, path) as file, ThreadPoolExecutor(1) as background:

        def part_of(number: int) -> pa.Table | None:
            keys = file.read_row_group(number, [column], use_threads=False)[column].to_pylist() if wanted else []
            if not (places := [place for place, key in enumerate(keys) if key in wanted]):
                return None
            return file.read_row_group(number, columns, use_threads=False)[places[0] : places[-1] + 1]

        last, coming = file.num_row_groups - 1, None
        for number in range(last + 1):
            part = coming.result() if coming else part_of(number)
            coming = background.submit(part_of, number + 1) if number < last else None  # Arrow needs no interpreter
            if part is None:
                continue
            for start in range(0, part.num_rows, step := _rows_in_a_stretch(part)):
                yield from (row for row in part.slice(start, step).to_pylist() if row[column] in wanted)


def _rows_in_a_stretch(table: pa.Table) -> int:
    return max(1, int(STRETCH_BYTES * table.num_rows // max(table.nbytes, 1)))
