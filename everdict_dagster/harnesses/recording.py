"""Observing one call of an agent, and what the agent calls to put tool calls and model usage in its trace itself.

Outside an evaluation those record nothing, so they can stay in production code.
"""

import functools
import inspect
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, get_args, overload
from weakref import WeakSet

from everdict_dagster.harnesses import child_processes, http_clients, otel
from everdict_dagster.harnesses.recorder import (
    Recorder,
    a_fork_called_since,
    current,
    follow_threads,
    own_forks,
    recorder_for_a_tool,
    running,
)
from everdict_dagster.harnesses.replay import Replay, ToolKind
from everdict_dagster.harnesses.signatures import signature_of
from everdict_dagster.records.base.json import frame_rows, is_frame, plain
from everdict_dagster.records.data import traces

_replays: WeakSet[Replay] = WeakSet()
_tools: WeakSet[Callable[..., Any]] = WeakSet()
_is_retrieving = ContextVar("everdict_retrieving", default=False)


def listen() -> None:
    """Call it before the agent is imported, which may make its tracer provider."""
    otel.listen()
    http_clients.listen()
    child_processes.listen()
    follow_threads()
    own_forks()


@contextmanager
def observe(replay: Replay | None = None) -> Iterator[Recorder]:
    """Goes round one call of an agent. The recorder is complete after it, whether the agent returned or raised."""
    if replay:
        _replays.add(replay)
    token = current.set(recorder := begin(replay))
    try:
        yield recorder
    finally:
        current.reset(token)
        end(recorder)


def begin(replay: Replay | None = None) -> Recorder:
    """For a caller that makes it the `current` one itself, and sees to its `end`."""
    own_forks()
    running.add(recorder := Recorder(replay))
    return recorder


def end(recorder: Recorder) -> None:
    recorder.duration_ms = recorder.elapsed_ms
    running.discard(recorder)
    recorder.missed_a_call |= a_fork_called_since(recorder.started_ns)
    if recorder.exchanges or recorder.spans or recorder.missed_a_call:
        from everdict_dagster.harnesses import merging

        merging.merge(recorder)


def agent_reports_its_tools() -> bool:
    """Whether it uses `tool` or `record_tool_call`, so that a run in which neither told of a call made none."""
    return bool(_tools) or _imports_record_tool_call(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _imports_record_tool_call(modules_loaded: int) -> bool:
    theirs = (module for name, module in list(sys.modules.items()) if not name.startswith("everdict_dagster"))
    return any(
        type(module) is ModuleType and vars(module).get("record_tool_call") is record_tool_call for module in theirs
    )


def record_tool_call(name: str, args: object = None, output: object = "", *, ok: bool = True) -> None:
    """Record a tool call that has been made, and its result."""
    if recorder := recorder_for_a_tool():
        recorder.result(recorder.call(name, args), output, ok=bool(ok))


def record_usage(model: str, input_tokens: int, output_tokens: int, usd: float | None = None) -> None:
    """Record a model call. Without `usd` the model's list price applies; if there is none, the cost is unknown."""
    if recorder := current.get():
        tokens, price = (int(input_tokens), int(output_tokens)), None if usd is None else float(usd)
        if not all(0 <= amount < 2**40 for amount in (*tokens, price or 0)):
            raise ValueError(f"record_usage takes finite numbers from 0, not {input_tokens}, {output_tokens} and {usd}")
        recorder.events.append(traces.llm_call(str(plain(model)), *tokens, price, recorder.elapsed_ms))


@overload
def tool[Function: Callable[..., Any]](function: Function, /) -> Function: ...
@overload
def tool[Function: Callable[..., Any]](*, kind: ToolKind) -> Callable[[Function], Function]: ...
def tool(function: Any = None, /, *, kind: ToolKind = "write") -> Any:
    """Record each call of a function, sync or async: its arguments, and its result or error.

    Over a judged set, a call gets its recorded result. `kind` says what happens to one that has none: a `write` is
    refused, a `read` runs, and a `retrieval` or an `approval` gets what was recorded under other arguments.
    What a `retrieval` returns is the run's retrieved text.
    """
    if kind not in get_args(ToolKind):
        raise ValueError(f"A tool's kind is one of {', '.join(get_args(ToolKind))}, not {kind!r}")
    if function is None:
        return functools.partial(tool, kind=kind)
    signature = signature_of(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        with _recorded(function.__name__, lambda: _named(signature, args, kwargs), kind) as result:
            if not result:
                result.append(function(*args, **kwargs))
        return result[0]

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with _recorded(function.__name__, lambda: _named(signature, args, kwargs), kind) as result:
            if not result:
                result.append(await function(*args, **kwargs))
        return result[0]

    _tools.add(wrapper := functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call))
    return wrapper


@contextmanager
def _recorded(name: str, arguments: Callable[[], dict[str, Any]], kind: ToolKind) -> Iterator[list[Any]]:
    """Gives a list for the call's result, which already holds one if the tool is not to run."""
    if (recorder := recorder_for_a_tool()) is None:
        if kind == "write" and any(not replay.ended for replay in list(_replays)):
            raise RuntimeError(
                f"{name} may change something, and was called during a replay from a thread that does not know its "
                "run. Use asyncio.to_thread, or submit contextvars.copy_context().run."
            )
        yield []
        return
    call_id = recorder.call(name, args := plain(arguments()))
    substitute = recorder.replay.substitute(name, args, kind) if recorder.replay else None
    source = substitute.source if substitute else "live"
    started, is_nested = time.time_ns(), _is_retrieving.get()
    retrieving = _is_retrieving.set(is_nested or kind == "retrieval")
    try:
        if substitute and substitute.error:
            raise substitute.error
        yield (result := [substitute.value] if substitute else [])
        value = result[0]
        if isinstance(value, Iterator):  # recording it must not use it up
            if kind == "retrieval" or inspect.isgenerator(value):
                value = list(value)
                result[0] = (item for item in value)
            else:
                value = f"<{type(value).__name__}>"
    except Exception as failure:
        if kind == "retrieval" and not is_nested:
            recorder.retrievals.append((started, time.time_ns(), []))
        recorder.result(call_id, f"{type(failure).__name__}: {failure}", ok=False, source=source)
        raise
    finally:
        _is_retrieving.reset(retrieving)
    recorder.result(call_id, value, ok=source != "refused", source=source)
    if kind == "retrieval" and not is_nested:  # the agent got what the outer one made of it
        recorder.retrievals.append((started, time.time_ns(), frame_rows(value) if is_frame(value) else plain(value)))


def _named(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named |= value
        elif name not in ("self", "cls"):
            named[name] = value
    return named
