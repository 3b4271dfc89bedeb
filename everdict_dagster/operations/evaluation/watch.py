"""Finding the files that have arrived in a suite's watched folder or bucket."""

import hashlib
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.json import fingerprint
from everdict_dagster.records.specs.project import SuiteSpec

SETTLED_SECONDS = 5
MOST_AT_ONCE = 50


@dataclass(frozen=True)
class Arrival:
    location: str
    evaluation: str
    """From its name and content, so that a file which is touched or listed again is not imported again."""


def arrivals(context: Context, suite: SuiteSpec, seen: set[str]) -> tuple[list[Arrival], set[str]]:
    """The new files, and the marks to pass as `seen` next time, which spare reading the others again."""
    import fsspec

    assert suite.watch is not None
    watched = suite.watch.path if "://" in suite.watch.path else str(context.folder / suite.watch.path)
    filesystem, pattern = fsspec.url_to_fs(watched, use_listings_cache=False)
    found: list[Arrival] = []
    marks = set()
    for path, info in sorted(filesystem.glob(pattern if "*" in pattern else f"{pattern}/**", detail=True).items()):
        name = path.rpartition("/")[2]
        if info["type"] != "file" or name.startswith((".", "~")) or name.endswith((".tmp", ".part")):
            continue
        mark = fingerprint(f"{path} {info['size']} {info.get('mtime')} {info.get('ETag')}".encode())[:12]
        if mark not in seen:
            if len(found) == MOST_AT_ONCE or _may_be_growing(info.get("mtime")):
                continue
            with filesystem.open(path, "rb") as file:
                content = hashlib.file_digest(file, "sha256").hexdigest()[:10]
            stem = re.sub(r"[^A-Za-z0-9]+", "-", name.partition(".")[0]).strip("-")[:80] or "file"
            if context.store.scorecard(suite.id, evaluation := f"{stem}-{content}") is None:
                found.append(Arrival(filesystem.unstrip_protocol(path), evaluation))
        marks.add(mark)
    return found, marks


@contextmanager
def on_disk(location: str) -> Iterator[Path]:
    import fsspec

    if location.startswith("file://"):
        yield Path(location.removeprefix("file://"))
        return
    filesystem, path = fsspec.url_to_fs(location)
    with tempfile.TemporaryDirectory() as folder:
        filesystem.get_file(path, str(copy := Path(folder, path.rpartition("/")[2])))
        yield copy


def _may_be_growing(modified: datetime | float | None) -> bool:
    """Some file systems, such as Google Cloud Storage and SFTP, list a datetime."""
    seconds = modified.timestamp() if isinstance(modified, datetime) else modified or 0
    return time.time() - seconds < SETTLED_SECONDS
