"""Telling whether two imports hold the same."""

import hashlib
import zlib

from everdict_dagster.records.base.json import dump
from everdict_dagster.records.data.runs import UNOBSERVED
from everdict_dagster.store.stretches import Columns

_NO_EVIDENCE = (None, dump({UNOBSERVED: True}))
"""Format 1 did not mark such runs, and its imports must resume."""


class Content:
    def __init__(self, run_id_prefix: str) -> None:
        self._prefix = run_id_prefix.encode()
        self._hash = hashlib.sha256()
        self.checksum = 0
        """Of all but the part of the runs' ids that stands for the evaluation's name."""

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:32]

    def of_runs(self, columns: Columns) -> list[bytes]:
        """What to give `add_run` for each. The trace has the output."""
        parts = zip(
            [run_id[len(self._prefix) :] for run_id in columns["run_id"]],
            columns["case_json"],
            columns["trace"],
            [snapshot or "" for snapshot in columns["snapshot"]],
            ["" if evidence in _NO_EVIDENCE else evidence for evidence in columns["evidence"]],
            [error or "" for error in columns["error"]],
            strict=True,
        )
        return ["\0".join(run).encode() for run in parts]

    def add_run(self, data: bytes) -> None:
        self._hash.update(self._prefix)
        self.add(data)

    def add(self, data: bytes) -> None:
        self._hash.update(data)
        self.checksum = zlib.crc32(data, self.checksum)
