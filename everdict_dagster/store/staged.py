"""A Parquet file built outside the store in bounded memory, then published whole or not at all."""

import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from tempfile import SpooledTemporaryFile, gettempdir
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.store import checksums, stretches
from everdict_dagster.store.files import Files
from everdict_dagster.store.parquet import BATCH_BYTES, DOCUMENTS, STRETCH_BYTES, options_for
from everdict_dagster.store.stretches import Columns


class Staged:
    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema
        self._content = SpooledTemporaryFile(max_size=2 * BATCH_BYTES)  # noqa: SIM115
        self._buffer = pa.BufferedOutputStream(pa.PythonFile(self._content, "w"), BATCH_BYTES // 4)  # see parquet.write
        self._writer = pq.ParquetWriter(self._buffer, schema, **options_for(schema))
        self._background = ThreadPoolExecutor(1)  # Arrow parses and compresses while Python reads on
        self._writing: Future[None] | None = None
        self._pending: list[bytes] = []
        self._pending_bytes = 0
        self._documents = {name: pa.lib.StringBuilder() for name in DOCUMENTS if name in schema.names}
        """These go straight into their columns. In a line of JSON they would be escaped, and then parsed again."""
        self._others = pa.schema(field for field in schema if field.name not in self._documents)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._background.shutdown()
        with suppress(OSError):  # a full disk has been reported already
            self._writer.close()
        for file in (self._buffer, self._content):
            with suppress(OSError):
                file.close()

    def add(self, columns: Columns) -> int:
        """Returns about how many bytes they take."""
        encoded = stretches.encode({name: values for name, values in columns.items() if name not in self._documents})
        size = sum(map(len, encoded))
        for name, column in self._documents.items():
            column.append_values(columns[name])
            size += sum(map(len, filter(None, columns[name])))
        self._pending += encoded
        self._pending_bytes += size
        if self._pending_bytes >= BATCH_BYTES:
            self.flush()
        elif self._pending_bytes % STRETCH_BYTES < size and self._writing and not self._writing.done():
            time.sleep(0)  # reading a file lets go of the interpreter too briefly for the writer to get its turn
        return size

    def flush(self) -> None:
        """Begin to write what has been added."""
        if lines := self._pending:
            self._wait()
            documents = {name: column.finish() for name, column in self._documents.items()}
            self._writing = self._background.submit(self._write, lines, documents)
        self._pending, self._pending_bytes = [], 0

    def _write(self, lines: list[bytes], documents: dict[str, pa.Array]) -> None:
        others = stretches.table_of(lines, self._others)
        columns = [documents[name] if name in documents else others[name] for name in self._schema.names]
        self._writer.write_table(pa.Table.from_arrays(columns, schema=self._schema))

    def _wait(self) -> None:
        if self._writing:
            with _naming_the_folder():
                self._writing.result()

    def publish(self, files: Files, path: str) -> None:
        """`path` stands for the content, so a file that is already there will do."""
        self.flush()
        self._wait()
        with _naming_the_folder():
            self._writer.close()
            self._buffer.detach()
        if not files.exists(path):
            files.create(path, checksums.stamp(self._content))


@contextmanager
def _naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise StoreError(f"Cannot write to the temporary folder {gettempdir()}: {cause}.") from cause
