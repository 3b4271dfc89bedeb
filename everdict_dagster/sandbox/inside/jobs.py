"""One command in a box: its folder, its clock and what it has printed."""

from __future__ import annotations

import os
import time

from everdict_dagster.sandbox.inside.frames import write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

QUIET_SECONDS = 0.02
"""A command's pipes are not watched until it is this old. Most have ended by then, and wake the worker only once."""


class Job:
    def __init__(self, request: dict[str, Any], folder: str) -> None:
        self.request, self.folder = request, folder
        self.work, self.temporary = folder + "/work", folder + "/tmp"
        self.wake_at = time.monotonic() + QUIET_SECONDS
        self.deadline = time.monotonic() + request["timeout"]
        self.pid = 0
        self.pipes: dict[int, str] = {}
        self.output = {"stdout": bytearray(), "stderr": bytearray()}
        self.stopped: str | None = None

    def files(self, body: bytes) -> dict[str, bytes]:
        files, offset = {}, 0
        for name, size in self.request["files"]:
            files[name], offset = body[offset : offset + size], offset + size
        return files

    def make_folder(self, body: bytes) -> dict[str, bytes]:
        for folder in (self.folder, self.work, self.temporary):
            os.mkdir(folder)
        files = self.files(body)
        for name, content in files.items():
            file = os.open(f"{self.work}/{name}", os.O_WRONLY | os.O_CREAT, 0o644)
            write_all(file, content)
            os.close(file)
        return files

    def place_files(self, body: bytes) -> None:
        """In a lasting box."""
        self.work = os.path.join(os.path.dirname(self.folder), self.request["cwd"])
        os.makedirs(self.work, exist_ok=True)
        for name, content in self.files(body).items():
            os.makedirs(os.path.dirname(path := os.path.join(self.work, name)), exist_ok=True)
            with open(path, "wb") as file:
                file.write(content)

    def remove_folder(self) -> bool:
        try:
            for name, _ in self.request["files"]:
                os.unlink(f"{self.work}/{name}")
            for folder in (self.work, self.temporary, self.folder):
                os.rmdir(folder)
        except OSError:
            return remove(self.folder)
        return True


def remove(path: str) -> bool:
    import shutil

    try:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
    except (OSError, RecursionError):
        return not os.path.lexists(path)
    return True
