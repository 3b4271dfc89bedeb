"""What is noted while one run's agent works, and which run the code that is running belongs to."""

import functools
import itertools
import mmap
import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from everdict_dagster.harnesses.replay import Replay
from everdict_dagster.records.base.json import Json, as_text, plain
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.traces import Event


@dataclass(slots=True)
class Exchange:
    """A request that may be to a model, and what came back. It is read only once the run is over."""

    url: str
    """Without its query, which may hold a key."""
    request: bytes | str
    start: int = field(default_factory=time.time_ns)
    end: int = 0
    status: int = 0
    chunks: list[bytes] = field(default_factory=list)
    is_gzipped: bool = False
    dropped: str | None = None
    """What became of the connection, if it failed."""
    thread: threading.Thread | None = None
    """Set if all that ties it to its run is that the run started this thread."""


class Recorder:
    missed_a_call = False
    """A call was made meanwhile whose run is not known, or work was given to a process that cannot be watched."""
    provider_outage: str | None = None
    """Once the run is over: how its last model call failed, if by a 429, a 5xx or a dropped connection."""
    duration_ms = 0.0
    """Once the run is over: how long the agent took."""
    spoken: Sequence[Event] = ()
    """Once the run is over: the messages that its models were sent and gave."""
    printed: list[str] | None = None
    """Set to collect what a judge's function prints."""

    def __init__(self, replay: Replay | None = None) -> None:
        self.events: list[Event] = []
        self.replay = replay
        self.spans: list[Any] = []
        """The OpenTelemetry spans that were started during the run."""
        self.exchanges: list[Exchange] = []
        self.retrievals: list[tuple[int, int, Json]] = []
        """Each call of a retrieval tool: its start and end in nanoseconds, and its result."""
        self.started_ns = time.time_ns()
        self._started = time.perf_counter_ns()
        self._calls = itertools.count(1)

    @property
    def elapsed_ms(self) -> float:
        return (time.perf_counter_ns() - self._started + 500) // 1000 / 1000

    def call(self, name: str, args: object) -> str:
        call_id = f"call-{next(self._calls)}"
        self.events.append(traces.tool_call(call_id, str(name), plain(args), self.elapsed_ms))
        return call_id

    def result(self, call_id: str, output: object, *, ok: bool, source: str = "live") -> None:
        value = plain(output)
        event = traces.tool_result(call_id, as_text(value), ok=ok, t=self.elapsed_ms)
        event["json"] = not isinstance(value, str)  # so that a replay gives back the same type
        self.events.append(event | {"source": source} if self.replay else event)


current: ContextVar[Recorder | None] = ContextVar("everdict_recorder", default=None)
running: set[Recorder] = set()
_started_by: WeakKeyDictionary[threading.Thread, Recorder] = WeakKeyDictionary()


class Forks:
    """What a forked child notes stays in its own memory, so it tells only when it last called a model or a tool."""

    def __init__(self) -> None:
        self.is_child = False
        self._last_call = memoryview(mmap.mmap(-1, 8)).cast("q")  # shared with the children

    def note_call(self) -> None:
        self._last_call[0] = time.time_ns()

    def called_since(self, start_ns: int) -> bool:
        return self._last_call[0] >= start_ns


_forks = Forks()


def _note_fork() -> None:
    _forks.is_child = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def own_forks() -> Forks:
    """A process that starts a run is nobody's child, even if it was forked."""
    global _forks
    if _forks.is_child:
        _forks = Forks()
    return _forks


def a_fork_called_since(start_ns: int) -> bool:
    return _forks.called_since(start_ns)


def is_watching() -> bool:
    return bool(running) or _forks.is_child


def note(exchange: Exchange) -> None:
    """Give it to its run. If that is not known, every run that it could belong to is told so."""
    if _forks.is_child:
        _forks.note_call()
        return
    if (recorder := current.get()) is None:
        exchange.thread = threading.current_thread()
        recorder = _started_by.get(exchange.thread)
    if recorder in running and recorder:
        recorder.exchanges.append(exchange)
    elif current.get() is None:  # otherwise it is left over from a run that has ended
        note_missed()


def note_missed() -> None:
    """A call that no trace will have. Its run is told so, or every run that it could belong to."""
    if _forks.is_child:
        _forks.note_call()
    for recorder in [own] if (own := current.get()) else list(running):
        recorder.missed_a_call = True


def recorder_for_a_tool() -> Recorder | None:
    recorder = current.get()
    if recorder is None or _forks.is_child:
        note_missed()
    return recorder


@functools.cache
def follow_threads() -> None:
    """A thread does not inherit context variables. Work given to a pool belongs to the run that gave it."""
    submit: Callable[..., Any] = ThreadPoolExecutor.submit
    start = threading.Thread.start

    @functools.wraps(submit)
    def submit_for_run(pool: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (recorder := current.get()) is None:
            return submit(pool, function, *args, **kwargs)
        interpreters = sys.modules.get("concurrent.futures.interpreter")
        if interpreters and isinstance(pool, interpreters.InterpreterPoolExecutor):
            note_missed()  # its workers are other interpreters, to which no recorder can be sent
            return submit(pool, function, *args, **kwargs)
        work = functools.partial(_as_part_of, recorder, function)
        return _as_part_of(None, submit, pool, work, *args, **kwargs)  # the pool's own threads are no run's

    @functools.wraps(start)
    def start_for_run(thread: threading.Thread) -> None:
        if recorder := current.get() or _started_by.get(threading.current_thread()):
            _started_by[thread] = recorder
        start(thread)

    ThreadPoolExecutor.submit = submit_for_run  # type: ignore[method-assign,assignment]
    threading.Thread.start = start_for_run  # type: ignore[method-assign,assignment]


def _as_part_of(recorder: Recorder | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = current.set(recorder)
    try:
        return function(*args, **kwargs)
    finally:
        current.reset(token)
