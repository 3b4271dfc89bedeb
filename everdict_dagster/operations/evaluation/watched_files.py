"""A suite's watched folder or bucket, and copies of its files that hold still while they are read."""

import hashlib
import os
import re
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.traces.reading import NoRunsError, read_runs
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.base.json import dump_bytes, fingerprint
from everdict_dagster.records.specs.project import SuiteSpec

_ROTATED = re.compile(r"(\.(?:jsonl?|ndjson|[ct]sv|log))[.-][\d_-]+(?=(\.gz)?$)", re.IGNORECASE)
"""As in `runs.jsonl.1`."""
DIGEST_IN_NAME = 10


@dataclass(frozen=True)
class File:
    location: str
    mark: str
    """It changes when the file does."""
    age: float
    """Seconds since it was last written."""


@dataclass(frozen=True)
class RunMark:
    key: str
    """From its content, and from how many runs of the same content stand before it in the file."""
    draw: float
    """From 0 to 1, and the same for all of a case's trials in any file."""


def list_files(folder: Path, path: str) -> list[File]:
    import fsspec

    filesystem, pattern = fsspec.url_to_fs(path if "://" in path else str(folder / path), use_listings_cache=False)
    files = []
    for found, info in sorted(filesystem.glob(pattern if "*" in pattern else f"{pattern}/**", detail=True).items()):
        name = found.rpartition("/")[2]
        if info["type"] == "file" and not name.startswith((".", "~")) and not name.endswith((".tmp", ".part")):
            mark = fingerprint(f"{found} {info['size']} {info.get('mtime')} {info.get('ETag')}".encode())[:12]
            files.append(File(filesystem.unstrip_protocol(found), mark, _age(info.get("mtime"))))
    return files


def _age(modified: datetime | float | None) -> float:
    """Some file systems, such as Google Cloud Storage and SFTP, list a datetime."""
    return time.time() - (modified.timestamp() if isinstance(modified, datetime) else modified or 0)


class Copy:
    def __init__(self, location: str, path: Path) -> None:
        self.location, self.path = location, path

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def digest(self, size: int) -> str:
        """Of its first bytes."""
        content = hashlib.sha256()
        with self.path.open("rb") as file:
            while block := file.read(min(1 << 20, size - file.tell())):
                content.update(block)
        return content.hexdigest()

    def starts_with(self, size: int, digest: str) -> bool:
        return size <= self.size and self.digest(size) == digest

    def longest_start(self, digests: Collection[str]) -> int:
        """The size of the longest start that ends with a line and has one of these short digests, or 0."""
        content, size, longest = hashlib.sha256(), 0, 0
        with self.path.open("rb") as file:
            for line in file:
                text = line.rstrip(b"\r\n")
                for piece in (text, line[len(text) :]):
                    content.update(piece)
                    size += len(piece)
                    if content.hexdigest()[:DIGEST_IN_NAME] in digests:
                        longest = size
        return longest

    def ends_a_line(self, size: int) -> bool:
        with self.path.open("rb") as file:
            file.seek(max(0, size - 1))
            return file.read(1) in (b"\n", b"\r")

    def drop_open_line(self) -> None:
        with self.path.open("rb") as file:
            size = sum(len(line) for line in file if line.endswith(b"\n"))
        os.truncate(self.path, size)

    @contextmanager
    def start(self, size: int) -> Iterator[Copy]:
        """The file as it was when it had this size."""
        with _copied(str(self.path), self.location) as copy:
            assert copy is not None
            os.truncate(copy.path, size)
            yield copy

    def runs(self, suite: SuiteSpec) -> Iterator[Recorded]:
        assert suite.watch is not None
        shown = self.location.removeprefix("file://")
        try:
            for recorded in read_runs([self.path], suite.watch.map, {}, suite.traces, suite.labels):
                recorded.place = recorded.place.replace(str(self.path), shown)
                yield recorded
        except NoRunsError:
            return
        except InputError as cause:
            raise InputError(str(cause).replace(str(self.path), shown)) from cause

    def marks(self, suite: SuiteSpec) -> list[RunMark]:
        if not self.size:
            return []
        marks, earlier = [], Counter[str]()
        with warnings.catch_warnings(action="ignore", category=EverdictWarning):  # the import gives them
            for recorded in self.runs(suite):
                content = _content(recorded)
                case = _case(recorded, joined=suite.dataset is not None) or content
                draw = int(fingerprint(case.encode())[:12], 16) / 16**12
                marks.append(RunMark(f"{content}{earlier[content] or ''}", draw))
                earlier[content] += 1
        return marks


@contextmanager
def _copied(source: str, location: str) -> Iterator[Copy | None]:
    import fsspec

    filesystem, path = fsspec.url_to_fs(source, use_listings_cache=False)
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, _ROTATED.sub(r"\1", location.rpartition("/")[2]))
        try:
            filesystem.get_file(path, str(copy))
        except FileNotFoundError:
            yield None
        else:
            yield Copy(location, copy)


@contextmanager
def copy_of(location: str) -> Iterator[Copy | None]:
    """None if the file is gone."""
    with _copied(location, location) as copy:
        yield copy


def _content(recorded: Recorded) -> str:
    """An id that only counts rows is left out, since it depends on the rest of the file."""
    run = recorded.run
    case = run.case.model_dump_json(exclude_defaults=True, exclude=None if recorded.has_case_id else {"id"})
    scores = [[score.metric, score.value, score.passed] for score in recorded.scores]
    parts = [case, _trace_id(recorded), recorded.trial, run.trace, run.output, run.evidence, run.error, scores]
    return fingerprint(dump_bytes(parts))[:16]


def _trace_id(recorded: Recorded) -> str | None:
    """Or its example's. Rows, and conversations of recorded requests, are only numbered."""
    run = recorded.run
    return None if run.has_fixed_task or run.case.id.startswith("conversation-") else run.case.id


def _case(recorded: Recorded, *, joined: bool) -> str | None:
    """What it shares with its case's other trials, if it can have any."""
    case = recorded.run.case
    if recorded.has_case_id:
        return case.id
    if joined or recorded.trial is not None:
        return case.task.strip()
    return _trace_id(recorded)
