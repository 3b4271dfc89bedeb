"""The OpenTelemetry spans of a Python agent, in its run's trace.

The global tracer provider can be set only once, so it is left for the agent to set. Nothing of OpenTelemetry is
imported until the agent has imported it.
"""

import functools
import importlib
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any
from weakref import WeakValueDictionary

from everdict_dagster.harnesses import recording
from everdict_dagster.importers.traces.span_events import events_of
from everdict_dagster.importers.traces.spans import MALFORMED, Span, SpanEvent, Tree
from everdict_dagster.records.base.errors import EverdictWarning
from everdict_dagster.records.base.json import Json, plain
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.traces import Event
from everdict_dagster.records.specs.trace_mapping import TraceMapping

_recorder_of_span: WeakValueDictionary[int, recording.Recorder] = WeakValueDictionary()


@functools.cache
def listen() -> None:
    """From now on, a span that starts during a run is noted by that run's recorder."""
    hooks = {"opentelemetry.trace": _trace_without_provider, "opentelemetry.sdk.trace": _join_providers}
    for name in hooks.keys() & sys.modules.keys():
        hooks.pop(name)(sys.modules[name])
    if hooks:
        sys.meta_path.insert(0, _AfterImport(hooks))


class _AfterImport:
    """Calls a module's hook once it is imported, which may be in the middle of a run."""

    def __init__(self, hooks: dict[str, Callable[[Any], None]]) -> None:
        self._hooks = hooks

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._hooks:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                if hook := self._hooks.pop(module.__name__, None):
                    hook(module)

            spec.loader.exec_module = execute_and_hook  # type: ignore[method-assign]
        return spec


def _join_providers(sdk: Any) -> None:
    """Add our processor to the global provider, and to each one that is made later."""
    processor = type("RunProcessor", (sdk.SpanProcessor,), {"on_start": staticmethod(_note)})()
    initialise = sdk.TracerProvider.__init__

    @functools.wraps(initialise)
    def initialise_and_join(provider: Any, *args: Any, **kwargs: Any) -> None:
        initialise(provider, *args, **kwargs)
        provider.add_span_processor(processor)

    existing = sys.modules["opentelemetry.trace"].get_tracer_provider()
    if hasattr(existing, "add_span_processor"):
        existing.add_span_processor(processor)
    sdk.TracerProvider.__init__ = initialise_and_join


def _note(span: Any, parent_context: object = None) -> None:
    # A pool's thread lacks our context, but may have been handed its parent span.
    if recorder := recording.current.get() or (span.parent and _recorder_of_span.get(span.parent.span_id)):
        recorder.spans.append(span)
        _recorder_of_span[span.context.span_id] = recorder


def _trace_without_provider(api: Any) -> None:
    """Until a provider is set, tracers record nothing. During a run they get one of ours."""
    usual = api.ProxyTracer._tracer.fget

    def tracer(proxy: Any) -> Any:
        found = usual(proxy)
        unset = isinstance(api.get_tracer_provider(), api.ProxyTracerProvider)
        return (_own_tracer() or found) if unset and recording.current.get() else found

    api.ProxyTracer._tracer = property(tracer)


@functools.cache
def _own_tracer() -> Any:
    try:
        sdk = importlib.import_module("opentelemetry.sdk.trace")
    except ImportError:
        problem = "The agent's OpenTelemetry spans are not recorded. Install opentelemetry-sdk to have them."
        warnings.warn(problem, EverdictWarning, stacklevel=1)
        return None
    # The default of 128 attributes would lose the start of a long conversation.
    limits = sdk.SpanLimits(max_span_attributes=100_000, max_events=100_000)
    return sdk.TracerProvider(shutdown_on_exit=False, span_limits=limits).get_tracer("everdict")


def collect(recorder: recording.Recorder) -> list[Event]:
    """Add the spans' events to the recorder. The messages are returned instead."""
    if not recorder.spans:
        return []
    try:
        events = events_of(Tree(map(_span, list(recorder.spans))), TraceMapping(), origin=recorder.started_ns)
    except MALFORMED as cause:  # which is no failure of the agent's
        events = [{"t": 0, "kind": "infra", "scope": "service", "message": f"Cannot read the spans: {cause!r}"}]
    events = _without_recorded(events, recorder.events)
    recorder.events += [event for event in events if event["kind"] != "message"]
    return traces.of_kind(events, "message")


def _span(live: Any) -> Span:
    failed = live.status.status_code.name == "ERROR"
    return Span(
        trace_id=f"{live.context.trace_id:032x}",
        id=f"{live.context.span_id:016x}",
        parent_id=f"{live.parent.span_id:016x}" if live.parent else "",
        name=plain(live.name),
        start=live.start_time,
        end=live.end_time or time.time_ns(),
        attributes=plain(dict(live.attributes)),
        error=plain(live.status.description or "") if failed else None if live.end_time else "It did not end.",
        events=[SpanEvent(event.name, event.timestamp, plain(dict(event.attributes or {}))) for event in live.events],
    )


def _without_recorded(events: list[Event], recorded: list[Event]) -> list[Event]:
    """Leave out the calls that `tool`, `record_tool_call` or `record_usage` has told already."""
    told = Counter(_identity(event) for event in recorded if event["kind"] in ("tool_call", "llm_call"))
    doubled_ids, kept = set(), []
    for event in events:
        if event["kind"] in ("tool_call", "llm_call") and told[_identity(event)]:
            told[_identity(event)] -= 1
            doubled_ids.add(event.get("id"))
        elif not (event["kind"] == "tool_result" and event["id"] in doubled_ids):
            kept.append(event)
    return kept


def _identity(call: Event) -> Json:
    cost = call.get("cost", {})
    return call.get("name"), cost.get("inputTokens"), cost.get("outputTokens")


def not_yet_told(messages: list[Event], opening: list[Event], closing: list[Event]) -> list[Event]:
    """The spans' messages without those that the harness tells itself: the task and the answer."""
    for told, direction in ((opening, 1), (closing, -1)):
        for event in traces.of_kind(told, "message") if messages else []:
            said = (event["role"], event["text"].strip())
            same = [other for other in messages[::direction] if (other["role"], other["text"].strip()) == said]
            messages = [other for other in messages if not same or other is not same[0]]
    return messages
