"""Naming this process, so that a later one can tell that it has gone and take over what it left."""

import os
import socket
from contextlib import suppress


def _machine() -> str:
    """Containers can share a host name and still number their processes apart."""
    with suppress(OSError):
        return f"{socket.gethostname()}/{os.stat('/proc/self/ns/pid').st_ino}"
    return socket.gethostname()


def this_process() -> str:
    return f"{_machine()}:{os.getpid()}"


def is_gone(owner: str) -> bool:
    """False where it cannot be told, as for a process of another machine."""
    machine, _, pid = owner.rpartition(":")
    if machine != _machine() or os.name != "posix":
        return False
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    return _is_zombie(pid)


def _is_zombie(pid: str) -> bool:
    """It has ended, and its parent has not yet asked how."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as status:
        return status.read().rpartition(b") ")[2].startswith(b"Z")
    return False
