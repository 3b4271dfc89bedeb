"""The files under a store's root, and the one way to write them: create if absent."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from everdict_dagster.records.errors import SetupError, StoreError


class Files:
    """A folder on disk. Paths are relative to the root, with `/`."""

    filesystem: Any = None
    """The fsspec file system that DuckDB needs, if any."""

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/")

    def locate(self, path: str) -> str:
        return f"{self.root}/{path}"

    def for_duckdb(self, path: str) -> str:
        return glob.escape(self.locate(path))

    def create(self, path: str, content: IO[bytes]) -> bool:
        """Whether `path` now holds `content`. Equal bytes count: an earlier try may have succeeded unseen."""
        content.seek(0)
        try:
            self._create(self.locate(path), content)
        except FileExistsError:
            content.seek(0)
            with self.open(path) as existing:
                return _same_bytes(existing, content)
        except OSError as cause:
            raise StoreError(f"Cannot write {self.locate(path)}: {cause.strerror or cause}.") from cause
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
        with open(self.locate(path), "rb") as file:
            yield file

    def exists(self, path: str) -> bool:
        return os.path.exists(self.locate(path))

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(name for name in self._names(self.locate(folder)) if not name.startswith("."))
        except FileNotFoundError:
            return []
        except OSError as cause:
            raise StoreError(f"Cannot list {self.locate(folder)}: {cause.strerror or cause}.") from cause

    def _names(self, location: str) -> list[str]:
        return os.listdir(location)

    def remove(self, paths: list[str]) -> None:
        for path in paths:
            Path(self.locate(path)).unlink(missing_ok=True)


class RemoteFiles(Files):
    """An fsspec URL. On S3, creating is a conditional PUT."""

    def __init__(self, url: str) -> None:
        import fsspec

        super().__init__(url)
        try:
            self.filesystem, _ = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as cause:
            raise SetupError(f"Cannot open the store {url}: {cause}") from cause

    def _create(self, location: str, content: IO[bytes]) -> None:
        self.filesystem.pipe_file(location, content.read(), mode="create")

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with self.filesystem.open(self.locate(path), "rb") as file:
            yield file

    def exists(self, path: str) -> bool:
        return bool(self.filesystem.isfile(self.locate(path)))

    def _names(self, location: str) -> list[str]:
        return [path.rstrip("/").rpartition("/")[2] for path in self.filesystem.ls(location, detail=False)]

    def remove(self, paths: list[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                self.filesystem.rm_file(self.locate(path))


def open_root(root: str, relative_to: Path) -> Files:
    root = root.removeprefix("file://")
    return RemoteFiles(root) if "://" in root else Files(str(relative_to / Path(root).expanduser()))


def _same_bytes(one: IO[bytes], other: IO[bytes]) -> bool:
    while chunk := one.read(1 << 20):
        if chunk != other.read(len(chunk)):
            return False
    return not other.read(1)
