"""The files under a store's root, and the one way to write them: create if absent."""

import errno
import glob
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any

from everdict_dagster.records.base.errors import EverdictError, NoRoomError, SetupError, StoreError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_FILE = ".create-only"
_LARGEST_PUT_BYTES = 5 << 30
_CONFLICT_WAITS = (0.05, 0.1, 0.2, 0.5, 1, 2, 5)


class Files:
    """A folder on disk. Paths are relative to the root, with `/`."""

    filesystem: Any = None
    """The fsspec file system that DuckDB needs, if any."""
    _failures: type[Exception] = OSError

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/")
        self.verified: set[str] = set()
        """The paths whose checksums have matched."""
        self.before_writing: Callable[[str], None] = lambda path: None

    @contextmanager
    def _trying(self, verb: str, path: str, *expected: type[Exception]) -> Iterator[str]:
        """Gives the path's location, and words any failure that the caller does not expect."""
        try:
            yield self.locate(path)
        except self._failures as cause:
            if isinstance(cause, (EverdictError, *expected)):
                raise
            reason = str(getattr(cause, "strerror", None) or cause).rstrip(".")
            problem = f"Cannot {verb} {self.locate(path)}: {reason}."
            if getattr(cause, "errno", None) in _NO_ROOM:
                raise NoRoomError(f"{problem} Make room, and the same command resumes the work.") from cause
            raise StoreError(problem) from cause

    def locate(self, path: str) -> str:
        return f"{self.root}/{path}"

    def for_duckdb(self, path: str) -> str:
        return glob.escape(self.locate(path))

    def create(self, path: str, content: IO[bytes]) -> bool:
        """Whether `path` now holds `content`. Equal bytes count: an earlier try may have succeeded unseen."""
        self.before_writing(path)
        content.seek(0)
        try:
            with self._trying("write", path, FileExistsError) as location:
                self._create(location, content)
        except FileExistsError:
            content.seek(0)
            with self.open(path) as existing:
                return _same_bytes(existing, content)
        return True

    def _create(self, location: str, content: IO[bytes]) -> None:
        target = Path(location)
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
        try:
            with temporary.open("xb") as file:
                shutil.copyfileobj(content, file)
                file.flush()
                os.fsync(file.fileno())
            os.link(temporary, target)  # unlike a rename, this fails if the target exists
        finally:
            temporary.unlink(missing_ok=True)
        if os.name == "posix":
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with self._trying("read", path, FileNotFoundError) as location, self._open(location) as file:
            yield file

    def _open(self, location: str) -> IO[bytes]:
        return open(location, "rb")

    def exists(self, path: str) -> bool:
        return self.stamp(path) is not None

    def stamp(self, path: str) -> object:
        """None if the file is absent. Another file in its place has another stamp, and a copy of it may have."""
        with self._trying("read", path) as location, suppress(FileNotFoundError, NotADirectoryError):
            return self._stamp(location)
        return None

    def _stamp(self, location: str) -> object:
        found = os.stat(location)
        return found.st_ino, found.st_mtime_ns, found.st_size

    def names(self, folder: str) -> list[str]:
        with self._trying("list", folder) as location, suppress(FileNotFoundError):
            return sorted(name for name in self._names(location) if not name.startswith("."))
        return []

    def _names(self, location: str) -> list[str]:
        return os.listdir(location)

    def remove(self, paths: list[str]) -> None:
        for path in paths:
            with self._trying("remove", path) as location, suppress(FileNotFoundError):
                self._remove(location)

    def _remove(self, location: str) -> None:
        os.unlink(location)

    def remove_folder(self, folder: str) -> None:
        with self._trying("remove", folder) as location, suppress(FileNotFoundError):
            self._remove_folder(location)

    def _remove_folder(self, location: str) -> None:
        try:
            shutil.rmtree(location)
        except OSError as failure:
            if failure.errno != errno.ENOTEMPTY:  # a writer is still at work there, and clears up when it stops
                raise


class RemoteFiles(Files):
    """An fsspec URL. On S3, creating is a conditional PUT."""

    _failures = Exception  # each client has its own, and few of them are OSErrors

    def __init__(self, url: str) -> None:
        import fsspec

        super().__init__(url)
        try:
            self.filesystem, _ = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as cause:
            raise SetupError(f"Cannot open the store {url}: {cause}") from cause
        # The probe vouches for a single PUT only, so s3fs must not turn to a multipart upload at its usual 100 MB.
        self._put_options = {"chunksize": _LARGEST_PUT_BYTES // 2} if "s3" in self.filesystem.protocol else {}
        self._probed = False

    def _create(self, location: str, content: IO[bytes]) -> None:
        if not self._probed:
            self._probe()
        self._put(location, content.read())

    def _probe(self) -> None:
        """Some servers accept the condition and overwrite all the same. Racing writers would then lose commits."""
        try:
            for _ in range(2):
                self._put(self.locate(_PROBE_FILE), b"This file must refuse to be written again.\n")
        except FileExistsError:
            self._probed = True
        else:
            raise StoreError(
                f"{self.root} cannot hold a store: its server overwrote a file that it was asked only to create. "
                "Use one that honours conditional writes (on S3, `If-None-Match: *`)."
            )

    def _put(self, location: str, data: bytes) -> None:
        for wait in (*_CONFLICT_WAITS, None):
            try:
                self.filesystem.pipe_file(location, data, mode="create", **self._put_options)
                return
            except OSError as failure:
                status = _http_status(failure)
                if status == HTTPStatus.PRECONDITION_FAILED:  # s3fs recognises only AWS's own wording of it
                    raise FileExistsError(location) from failure
                if status != HTTPStatus.CONFLICT or wait is None:
                    raise
                time.sleep(wait)  # another write of this key is under way, and may yet fail

    def _open(self, location: str) -> IO[bytes]:
        file: IO[bytes] = self.filesystem.open(location, "rb")
        return file

    def _stamp(self, location: str) -> object:
        """Not by `isfile`, which takes an outage or a refused key for an absent file."""
        found = self.filesystem.info(location)
        return found if found["type"] == "file" else None

    def _names(self, location: str) -> list[str]:
        return [path.rstrip("/").rpartition("/")[2] for path in self.filesystem.ls(location, detail=False)]

    def _remove(self, location: str) -> None:
        self.filesystem.rm_file(location)

    def _remove_folder(self, location: str) -> None:
        for file in self.filesystem.find(location):  # a recursive `rm` would read the name as a pattern
            self._remove(file)


def _http_status(failure: OSError) -> int | None:
    response = getattr(failure.__cause__, "response", None)
    return response.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(response, dict) else None


def open_root(root: str, relative_to: Path) -> Files:
    root = root.removeprefix("file://")
    return RemoteFiles(root) if "://" in root else Files(str(relative_to / Path(root).expanduser()))


def _same_bytes(one: IO[bytes], other: IO[bytes]) -> bool:
    while chunk := one.read(1 << 20):
        if chunk != other.read(len(chunk)):
            return False
    return not other.read(1)
