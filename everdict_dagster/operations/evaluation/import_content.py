"""Telling whether two imports hold the same."""

import hashlib
import zlib

from everdict_dagster.records.base.json import dump
from everdict_dagster.records.data.runs import UNOBSERVED
from everdict_dagster.store.parquet import Row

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

    def add_run(self, row: Row) -> None:
        """The trace has the output."""
        evidence = "" if row["evidence"] in _NO_EVIDENCE else row["evidence"]
        parts = row["run_id"][len(self._prefix) :], row["case_json"], row["trace"], row["snapshot"] or "", evidence
        self._hash.update(self._prefix)
        self.add("\0".join((*parts, row["error"] or "")).encode())

    def add(self, data: bytes) -> None:
        self._hash.update(data)
        self.checksum = zlib.crc32(data, self.checksum)
