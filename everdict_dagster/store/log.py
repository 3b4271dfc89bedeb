"""Ordered facts: numbered commits that are never renumbered, changed or removed."""

import threading
from collections.abc import Callable

import pyarrow as pa

from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.records.data.evaluations import now
from everdict_dagster.records.data.runs import new_id
from everdict_dagster.store import parquet
from everdict_dagster.store.files import Files
from everdict_dagster.store.parquet import Row

_SPANS = (8, 32, 256, 1024, 8192, 32_768, 1_048_576)
"""Every 8th commit also writes a snapshot of the last 8, every 32nd of the last 32, and so on. Each divides the next.

Format 1 has only the powers of 32, which must stay among them.
"""
_SMALL_PIECE_BYTES = 1 << 20


class Log:
    """Of two writers that want the same number one wins, and the other decides again on what the first wrote."""

    def __init__(self, files: Files, folder: str, schema: pa.Schema, *, may_be_deleted: bool = False) -> None:
        self._files, self._folder, self._schema = files, folder, schema
        self._may_be_deleted = may_be_deleted
        self._lock = threading.RLock()
        self._pieces: list[tuple[int, pa.Table]] = []  # (first commit, rows)
        self._head = 0
        self._stamp_of_head: object = None

    def table(self) -> pa.Table:
        """Every row so far, oldest first. Only what is new since the last call is read."""
        with self._lock:
            self._catch_up()
            return self._rows_from(1)

    def commit[T](self, decide: Callable[[pa.Table], tuple[list[Row], T]]) -> T:
        """Append the rows that `decide` gives for the log as it stands, and return its other value."""
        with self._lock:
            while True:
                rows, result = decide(self.table())
                if not rows:
                    return result
                self._refuse_gap()
                stamp = {"commit": self._head + 1, "created_at": now()}
                table = parquet.table_of([parquet.encode(row | stamp) for row in rows], self._schema)
                # Equal bytes count as our own write, so two writers of equal rows must not make them.
                signed = table.replace_schema_metadata({"writer": new_id()})
                if parquet.write(self._files, self._commit_path(self._head + 1), signed):
                    self._take(self._head + 1, table)
                    self._note_head()
                    self._snapshot()
                    return result

    def append(self, row: Row) -> None:
        self.commit(lambda _: ([row], None))

    def _rows_from(self, first: int) -> pa.Table:
        tables = [table for start, table in self._pieces if start >= first]
        return pa.concat_tables(tables) if tables else pa.Table.from_batches([], self._schema)

    def _commit_path(self, number: int) -> str:
        return f"{self._folder}/commits/{number:012}.parquet"

    def _snapshots(self) -> dict[tuple[int, int], str]:
        folder = f"{self._folder}/snapshots"
        return {(int(name[:12]), int(name[13:25])): f"{folder}/{name}" for name in self._files.names(folder)}

    def _take(self, last: int, table: pa.Table) -> None:
        for field in list(self._schema)[table.num_columns :]:  # an earlier release wrote fewer columns
            table = table.append_column(field, pa.nulls(table.num_rows, field.type))
        self._pieces.append((self._head + 1, table))
        self._head = last
        if span := _span(last):  # keep as few pieces in memory as there are files to read
            first = last - span + 1
            merged = self._rows_from(first)
            if merged.nbytes < _SMALL_PIECE_BYTES * merged["commit"].num_chunks:  # large pieces are not worth a copy
                merged = merged.combine_chunks()
            self._pieces = [piece for piece in self._pieces if piece[0] < first] + [(first, merged)]

    def _catch_up(self) -> None:
        """The folder of commits is never listed: it can hold a great many."""
        if self._head and not self._is_same_log():
            if not self._may_be_deleted:
                raise StoreError(
                    f"The store {self._files.root} was deleted or replaced after this process read it. "
                    "Load the project again: restart a server, or reload Dagster's definitions."
                )
            self._pieces, self._head = [], 0
        before = self._head
        if self._head == 0:
            self._read_snapshots()
        while self._files.exists(path := self._commit_path(self._head + 1)):
            self._take(self._head + 1, parquet.read(self._files, path))
        if self._head > before:
            self._note_head()
        if before == 0:
            self._refuse_gap()

    def _note_head(self) -> None:
        self._stamp_of_head = self._files.stamp(self._commit_path(self._head))

    def _is_same_log(self) -> bool:
        """Whether the last commit that was read is still there, if only as a copy."""
        if (stamp := self._files.stamp(path := self._commit_path(self._head))) == self._stamp_of_head:
            return True
        if stamp is None or _last_time(parquet.read(self._files, path)) != _last_time(self._pieces[-1][1]):
            return False
        self._stamp_of_head = stamp
        return True

    def _refuse_gap(self) -> None:
        path = self._commit_path(self._head + 1)
        if self._files.exists(self._commit_path(self._head + 2)) and not self._files.exists(path):
            raise StoreError(f"{self._files.locate(path)} is missing, though later commits are there.")

    def _read_snapshots(self) -> None:
        for (first, last), path in sorted(self._snapshots().items(), key=lambda item: (item[0][0], -item[0][1])):
            if first == self._head + 1:
                try:
                    self._take(last, parquet.read(self._files, path))
                except FileNotFoundError:  # a larger one has just replaced it, and the commits are still there
                    return

    def _snapshot(self) -> None:
        if not _span(self._head):
            return
        first, table = self._pieces[-1]
        parquet.write(self._files, f"{self._folder}/snapshots/{first:012}-{self._head:012}.parquet", table)
        self._files.remove(
            [path for (start, end), path in self._snapshots().items() if first <= start and end < self._head]
        )


def _last_time(table: pa.Table) -> object:
    return parquet.rows_of(table.select(["commit", "created_at"]).slice(table.num_rows - 1))


def _span(number: int) -> int:
    """Of the snapshot that ends with this commit, or 0 if none does."""
    return max((span for span in _SPANS if number % span == 0), default=0)
