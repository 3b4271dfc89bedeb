"""Whether two formulas are equal. SymPy can take hours and cannot be interrupted, so it has a process of its own."""

import atexit
import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from everdict_dagster.judges import patterns
from everdict_dagster.judges.protocol import CannotJudgeError

SECONDS = 10.0

_lock = threading.Lock()
_workers: dict[int, subprocess.Popen[str]] = {}  # by our process's id, since a fork must not share the pipes


class UnreadableError(CannotJudgeError):
    """One of the two is no mathematics that math-verify knows."""


@lru_cache(maxsize=4096)
def equivalent(expected: str, given: str, tolerance: float) -> bool:
    patterns.leave_glance()
    with _lock:
        reply = _ask(json.dumps([expected, given, tolerance, SECONDS]))
        if not reply:
            _stop()
            raise CannotJudgeError(
                "grader_timeout", f"Comparing {given[:200]!r} with {expected[:200]!r} did not finish in {SECONDS:g} s."
            )
    if isinstance(result := json.loads(reply), str):
        raise UnreadableError("unsupported", f"{result[:200]!r} could not be read as mathematics.")
    return bool(result)


def _ask(request: str) -> str:
    worker = _workers.get(os.getpid())
    if worker is None or worker.poll() is not None:
        _stop()
        worker = _start()
    assert worker.stdin is not None
    assert worker.stdout is not None
    with suppress(OSError):  # it has gone, so there will be no reply
        print(request, file=worker.stdin, flush=True)
    return worker.stdout.readline()


def _start() -> subprocess.Popen[str]:
    command = [sys.executable, "-P", str(Path(__file__).with_name("algebra_worker.py"))]
    worker = _workers[os.getpid()] = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    )
    assert worker.stdout is not None
    if not worker.stdout.readline():
        raise CannotJudgeError("grader_error", "math-verify did not load. `python -c 'import math_verify'` says why.")
    return worker


@atexit.register
def _stop() -> None:
    if worker := _workers.pop(os.getpid(), None):
        with suppress(OSError), worker:
            worker.kill()
