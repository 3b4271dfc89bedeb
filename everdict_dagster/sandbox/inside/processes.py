"""Ending, limiting and shielding processes."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os
from contextlib import suppress
from functools import lru_cache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def group_exists(pid: int) -> bool:
    try:
        os.killpg(pid, 0)
    except OSError:
        return False
    return True


def kill_everything_else() -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        while True:
            os.kill(-1, signal.SIGKILL)
            os.wait()


def others_exist() -> bool:
    """In a container: any but this process and process 1."""
    try:
        os.kill(-1, 0)
    except ProcessLookupError:
        return False
    return True


def limit_memory(limit: int) -> None:
    import resource

    with suppress(OSError, ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


@lru_cache(maxsize=1)
def prctl() -> Any:
    import ctypes

    return ctypes.CDLL(None).prctl


def set_dumpable(dumpable: bool) -> None:
    """Judges run as the worker's user. While it is not dumpable, they cannot reach its stream through /proc."""
    pr_set_dumpable = 4
    prctl()(pr_set_dumpable, int(dumpable), 0, 0, 0)
