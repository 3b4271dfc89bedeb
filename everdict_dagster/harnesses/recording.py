"""What an agent calls to put its tool calls and model usage in its run's trace.

Outside an evaluation these record nothing, so they can stay in production code.
"""

import functools
import inspect
import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from everdict_dagster.providers.budget import current_budget
from everdict_dagster.providers.prices import list_price
from everdict_dagster.records import traces
from everdict_dagster.records.canonical import as_text, plain
from everdict_dagster.records.traces import Event, Usage

Function = TypeVar("Function", bound=Callable[..., Any])


class Recorder:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self._started = time.perf_counter()
        self._calls = itertools.count(1)

    @property
    def elapsed_ms(self) -> float:
        return round((time.perf_counter() - self._started) * 1000, 3)

    def call(self, name: str, args: object) -> str:
        call_id = f"call-{next(self._calls)}"
        self.events.append(traces.tool_call(call_id, str(name), plain(args), self.elapsed_ms))
        return call_id

    def result(self, call_id: str, output: object, *, ok: bool) -> None:
        self.events.append(traces.tool_result(call_id, as_text(plain(output)), ok=ok, t=self.elapsed_ms))


current: ContextVar[Recorder | None] = ContextVar("everdict_recorder", default=None)


def record_tool_call(name: str, args: object = None, output: object = "", *, ok: bool = True) -> None:
    """Record a tool call that has been made, and its result."""
    if recorder := current.get():
        recorder.result(recorder.call(name, args), output, ok=bool(ok))


def record_usage(model: str, input_tokens: int, output_tokens: int, usd: float | None = None) -> None:
    """Record a model call. Without `usd` the model's list price applies; if there is none, the cost is unknown."""
    if recorder := current.get():
        tokens = int(input_tokens), int(output_tokens)
        price = list_price(model, *tokens) if usd is None else float(usd)
        current_budget().charge(Usage.of_call(*tokens, price))
        recorder.events.append(traces.llm_call(str(model), *tokens, price, recorder.elapsed_ms))


def tool(function: Function) -> Function:
    """Record each call of a function, sync or async: its arguments, and its result or error."""
    signature = inspect.signature(function)

    @contextmanager
    def recorded(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[list[Any]]:
        result: list[Any] = []
        recorder = current.get()
        if recorder is None:
            yield result
            return
        call_id = recorder.call(function.__name__, _named(signature, args, kwargs))
        try:
            yield result
        except Exception as failure:
            recorder.result(call_id, f"{type(failure).__name__}: {failure}", ok=False)
            raise
        recorder.result(call_id, result[0], ok=True)

    def call(*args: Any, **kwargs: Any) -> Any:
        with recorded(args, kwargs) as result:
            result.append(function(*args, **kwargs))
        return result[0]

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with recorded(args, kwargs) as result:
            result.append(await function(*args, **kwargs))
        return result[0]

    return cast("Function", functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call))


def _named(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
            named |= value
        elif name not in ("self", "cls"):
            named[name] = value
    return named
