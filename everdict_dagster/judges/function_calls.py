"""Calling a judge's plain function in its thread: once, or, if it is quick, many times for one hand-over."""

import inspect
import threading
import time
from collections.abc import Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from everdict_dagster.harnesses import recording
from everdict_dagster.harnesses.recorder import Recorder, current

QUICK_SECONDS = 0.0005
"""A call that takes longer may be waiting for something, and so gains by running beside others."""
TURN_SECONDS = 0.05
"""No further call of a turn begins after this long."""


def timed_call(function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> tuple[object, float]:
    """What it returned, and its seconds. A generator's work is done as it is read, which must be in this thread."""
    started = time.perf_counter()
    returned = function(*args, **kwargs)
    return list(returned) if inspect.isgenerator(returned) else returned, time.perf_counter() - started


@dataclass(slots=True)
class Call:
    recorder: Recorder
    has_ended: bool = False
    returned: object = None
    failure: BaseException | None = None


class InTurn:
    """Each call is observed by itself. The turn ends after one that raises or is seen to do anything but compute."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[tuple[list[Any], dict[str, Any]]]) -> None:
        self._function, self._arguments = function, arguments
        self._calls: list[Call] = []
        self._lock, self._is_stopped = threading.Lock(), False

    def run(self) -> None:
        ends = time.perf_counter() + TURN_SECONDS
        for args, kwargs in self._arguments:
            with self._lock:
                if self._is_stopped:
                    return
                self._calls.append(call := Call(recording.begin()))
            call.recorder.printed = []
            context = copy_context()
            context.run(current.set, call.recorder)
            try:
                returned, failure = context.run(timed_call, self._function, args, kwargs)[0], None
            except BaseException as raised:
                returned, failure = None, raised
            with self._lock:
                if self._is_stopped:
                    return
                recording.end(call.recorder)
                call.has_ended, call.returned, call.failure = True, returned, failure
                if type(returned) is not bool and inspect.isawaitable(returned):
                    self._calls.pop()  # its work is yet to be done, and must be observed on the event loop
                    if inspect.iscoroutine(returned):
                        returned.close()
                    return
            if failure or call.recorder.events or time.perf_counter() > ends:
                return

    def stop(self) -> list[Call]:
        """The calls that were begun. The last is abandoned if it has not ended."""
        with self._lock:
            self._is_stopped = True
        if self._calls and not self._calls[-1].has_ended:
            recording.end(self._calls[-1].recorder)
        return self._calls
