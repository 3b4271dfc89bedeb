"""Calling a judge's plain function in its thread: once, or, if it is quick, many times for one hand-over."""

import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from everdict_dagster.harnesses import recording
from everdict_dagster.harnesses.recorder import Recorder, current
from everdict_dagster.judges.function_results import Results
from everdict_dagster.records.data.scores import Score

type Given = tuple[list[Any], dict[str, Any]]
type Returned = list[Score] | Awaitable[object]

QUICK_SECONDS = 0.0005
"""A call that takes longer may be waiting for something, and so gains by running beside others."""
TURN_SECONDS = 0.05
"""No further call of a turn begins after this long."""


def call_once(function: Callable[..., Any], results: Results, given: Given) -> Returned:
    """What it returns is read at once, since the function may use that object again."""
    returned = function(*given[0], **given[1])
    if type(returned) is not bool and inspect.isawaitable(returned):
        return returned
    return results.read(list(returned) if inspect.isgenerator(returned) else returned)


def timed(call: Callable[[], Returned]) -> tuple[Returned, float]:
    started = time.perf_counter()
    return call(), time.perf_counter() - started


@dataclass(slots=True)
class Call:
    recorder: Recorder
    returned: Returned | None = None
    failure: BaseException | None = None

    @property
    def is_over(self) -> bool:
        """If not, it was abandoned or is yet to be awaited, and its recorder is still to be ended."""
        return self.failure is not None or type(self.returned) is list


class InTurn:
    """Each call is observed by itself. The turn ends after one that raises or is seen to do anything but compute."""

    def __init__(self, function: Callable[..., Any], results: Results, arguments: Sequence[Given]) -> None:
        self._function, self._results, self._arguments = function, results, arguments
        self._calls: list[Call] = []
        self._lock, self._is_stopped = threading.Lock(), False

    def run(self) -> None:
        ends = time.perf_counter() + TURN_SECONDS
        for given in self._arguments:
            with self._lock:
                if self._is_stopped:
                    return
                self._calls.append(call := Call(recording.begin()))
            call.recorder.printed = []
            context = copy_context()
            context.run(current.set, call.recorder)
            try:
                returned, failure = context.run(call_once, self._function, self._results, given), None
            except BaseException as raised:
                returned, failure = None, raised
            with self._lock:
                if self._is_stopped:
                    return
                call.returned, call.failure = returned, failure
                if not call.is_over:
                    return
                recording.end(call.recorder)
            if failure or call.recorder.events or time.perf_counter() > ends:
                return

    def stop(self) -> list[Call]:
        """The calls that were begun. All but the last are over."""
        with self._lock:
            self._is_stopped = True
        return self._calls
