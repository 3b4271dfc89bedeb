"""The project files that a Python agent opens, such as its prompts, seen through an audit hook."""

import functools
import hashlib
import importlib.util
import os
import stat
import sys
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

type Opened = tuple[str, str | None]
"""A path within the project, and the fingerprint of what was read. None says that the agent itself changes it."""

_NOT_THE_AGENTS = {".git", ".everdict", ".venv", "site-packages", "dist-packages", "everdict.yaml", ".env"}
_OUR_FOLDER = f"{Path(__file__).resolve().parents[1]}{os.sep}"


def file_fingerprint(path: str | Path) -> str:
    """Empty for a file that is absent, since adding it changes the agent too."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


class Watcher:
    def __init__(self, folder: Path) -> None:
        self.seen: list[Opened] = []
        """It only grows. A file that is edited meanwhile is in it twice."""
        self._folder = os.path.join(folder.resolve(), "")
        self._given_folder = os.path.join(folder.absolute(), "")
        self._states: dict[str, tuple[int, int] | None] = {}
        self._written: set[str] = set()

    def note(self, opened: Any, *, is_write: bool) -> None:
        if isinstance(opened, int) or not (name := self._name_of(os.fsdecode(opened), is_write)):
            return
        if name in self._written:
            return
        if is_write:
            self._written.add(name)
            self.seen.append((name, None))
            return
        state = None
        with suppress(FileNotFoundError):
            found = os.stat(self._folder + name)
            if not stat.S_ISREG(found.st_mode):
                return
            state = (found.st_mtime_ns, found.st_size)
        if name not in self._states or self._states[name] != state:
            self._states[name] = state  # first, since reading it comes back here
            self.seen.append((name, file_fingerprint(self._folder + name)))

    def _name_of(self, path: str, is_write: bool) -> str | None:
        path = os.path.abspath(path)
        if "__pycache__" in path:
            if is_write:
                return None
            path = importlib.util.source_from_cache(path)
        folder = next((folder for folder in (self._folder, self._given_folder) if path.startswith(folder)), None)
        if folder is None or path.startswith(_OUR_FOLDER):
            return None
        parts = path.removeprefix(folder).split(os.sep)
        return "/".join(parts) if _NOT_THE_AGENTS.isdisjoint(parts) else None


current: ContextVar[Watcher | None] = ContextVar("everdict_watcher", default=None)
_everywhere: Watcher | None = None


def watch_everywhere(watcher: Watcher) -> None:
    """In a process that runs nothing but the agent, so that the threads that it starts are seen too."""
    global _everywhere
    _everywhere = watcher


@functools.cache
def listen() -> None:

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.rename", "os.remove") and (watcher := _everywhere or current.get()):
            with suppress(OSError, ValueError, TypeError):  # it would be raised from the agent's own call
                if event == "open":
                    watcher.note(arguments[0], is_write=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
                else:
                    half = len(arguments) // 2  # the paths, then the open folder that each is relative to, or -1
                    for path, within in zip(arguments[:half], arguments[half:], strict=True):
                        if within == -1:
                            watcher.note(path, is_write=True)

    sys.addaudithook(hear)
