"""Rows on their way to a file, a stretch at a time and by column, which takes half the time of a row at a time."""

from functools import cache
from typing import Any

import pyarrow as pa

from everdict_dagster.store import parquet
from everdict_dagster.store.parquet import Row

type Columns = dict[str, list[Any]]
"""All of one length."""


def of_row(row: Row) -> Columns:
    return {name: [value] for name, value in row.items()}


def row_at(columns: Columns, place: int) -> Row:
    return {name: values[place] for name, values in columns.items()}


def encode(columns: Columns) -> list[bytes]:
    """As lines of JSON: one, unless that would be too long to read quickly."""
    line = parquet.encode(columns)
    half = len(next(iter(columns.values()))) // 2
    if len(line) <= parquet.LARGEST_JSON_ROW_BYTES or not half:
        return [line]
    first = {name: values[:half] for name, values in columns.items()}
    second = {name: values[half:] for name, values in columns.items()}
    return encode(first) + encode(second)


def table_of(lines: list[bytes], schema: pa.Schema, *, use_threads: bool = False) -> pa.Table:
    """Each line has every column."""
    lists = parquet.table_of(lines, _as_lists(schema), use_threads=use_threads)
    return pa.Table.from_batches(
        pa.RecordBatch.from_arrays([column.values for column in batch.columns], schema=schema)
        for batch in lists.to_batches()
    )


@cache
def _as_lists(schema: pa.Schema) -> pa.Schema:
    return pa.schema({field.name: pa.list_(field.type) for field in schema})
