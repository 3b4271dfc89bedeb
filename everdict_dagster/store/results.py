"""Results: uniquely named files from any number of writers.

A writer saves a small `checkpoint-*` file about once a second. A seal merges checkpoints into a `part-*` file and
then deletes them. Parts are permanent. A reader may therefore meet a row twice, or a checkpoint that has gone.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import pyarrow as pa

from everdict_dagster.records.data.runs import new_id
from everdict_dagster.store import parquet, stretches
from everdict_dagster.store.files import Files
from everdict_dagster.store.parquet import BATCH_BYTES, Row
from everdict_dagster.store.stretches import Columns

type Key = tuple[str, ...]

CHECKPOINT_SECONDS = 0.5
CHECKPOINTS_PER_SEAL = 64
LARGEST_CHECKPOINT_BYTES = BATCH_BYTES // 16


def is_checkpoint(path: str) -> bool:
    return path.rpartition("/")[2].startswith("checkpoint-")


class Results:
    def __init__(self, files: Files, folder: str, schema: pa.Schema, depth: int) -> None:
        """`depth` is the number of folder levels between `folder` and the files."""
        self.files, self.folder, self.schema, self._depth = files, folder, schema, depth

    def path(self, *key: str) -> str:
        return "/".join((self.folder, *key))

    def paths(self, *key: str) -> list[str]:
        """The files under a key, or under the start of one."""
        folder = self.path(*key)
        names = self.files.names(folder)
        if len(key) < self._depth:
            return [path for name in names for path in self.paths(*key, name)]
        # A listing is not atomic: during a seal it can miss both a checkpoint and the part that took it in.
        names = sorted({*names, *self.files.names(folder)}) if self.files.filesystem is None else names
        return [f"{folder}/{name}" for name in names if name.endswith(".parquet")]

    def rows(self, key: Key, column: str, wanted: set[str], columns: list[str]) -> Iterator[Row]:
        """Stream, once each, the rows whose `column` is in `wanted`."""
        wanted = set(wanted)
        done: set[str] = set()
        while wanted and (paths := [path for path in self.paths(*key) if path not in done]):
            for path in paths:
                done.add(path)
                with suppress(FileNotFoundError):  # sealed meanwhile, so the next listing has its rows
                    for row in parquet.rows_with(self.files, path, column, wanted, columns):
                        wanted.remove(row[column])
                        yield row

    def save(self, key: Key, lines: list[bytes]) -> None:
        kind = "part" if sum(map(len, lines)) > LARGEST_CHECKPOINT_BYTES else "checkpoint"
        self._write(key, kind, stretches.table_of(lines, self.schema))

    def seal(self, key: Key, lines: list[bytes]) -> None:
        """Merge these rows and the checkpoints that are there now, whoever wrote them."""
        tables = [stretches.table_of(lines, self.schema, use_threads=True)] if lines else []
        merged = []
        for path in filter(is_checkpoint, self.paths(*key)):
            with suppress(FileNotFoundError):
                tables.append(parquet.read(self.files, path))
                merged.append(path)
        if tables:
            self._write(key, "part", pa.concat_tables(tables))
            self.files.remove(merged)

    def _write(self, key: Key, kind: str, table: pa.Table) -> None:
        parquet.write(self.files, self.path(*key, f"{kind}-{new_id()}.parquet"), table)


class Writer:
    """Checkpoints from a thread of its own, so that an agent that blocks the event loop cannot delay it."""

    def __init__(self, *in_order: Results) -> None:
        """A row is saved only after all that were added before it to earlier results: no score without its run."""
        self._pending: dict[Results, dict[Key, list[bytes]]] = {results: defaultdict(list) for results in in_order}
        self._pending_bytes = 0
        self._saves: Counter[tuple[Results, Key]] = Counter()
        self._adding, self._saving = threading.Lock(), threading.Lock()
        self._closed = threading.Event()
        self.failure: Exception | None = None
        self._thread = threading.Thread(target=self._checkpoint_until_closed, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()
        with self._saving:
            for results, pending in self._pending.items():
                for key, lines in pending.items():
                    results.seal(key, lines)
                    lines.clear()

    def add(self, results: Results, key: Key, columns: Columns) -> None:
        lines = stretches.encode(columns)
        with self._adding:
            self._pending[results][key] += lines
            self._pending_bytes += sum(map(len, lines))

    @property
    def is_full(self) -> bool:
        """Whoever adds should then checkpoint, or memory would grow without bound."""
        return self._pending_bytes >= BATCH_BYTES

    def _checkpoint_until_closed(self) -> None:
        try:
            while not self._closed.wait(CHECKPOINT_SECONDS):
                self.checkpoint()
        except Exception as failure:
            self.failure = failure

    def checkpoint(self) -> None:
        """Rows stay pending until they are saved, so that closing tries again after a failed write."""
        with self._saving:
            with self._adding:
                batches = [
                    (results, key, list(lines))
                    for results, pending in self._pending.items()
                    for key, lines in pending.items()
                    if lines
                ]
                self._pending_bytes = 0
            for results, key, lines in batches:
                self._saves[results, key] += 1
                save = results.save if self._saves[results, key] % CHECKPOINTS_PER_SEAL else results.seal
                save(key, lines)
                with self._adding:
                    del self._pending[results][key][: len(lines)]
