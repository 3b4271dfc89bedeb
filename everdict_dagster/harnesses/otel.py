"""The OpenTelemetry spans of a Python agent, in its run's trace.

The global tracer provider can be set only once, so it is left for the agent to set. Nothing of OpenTelemetry is
imported until the agent has imported it.
"""

import functools
import importlib
import sys
import time
import warnings
from typing import Any
from weakref import WeakValueDictionary

import wrapt

from everdict_dagster.harnesses.recorder import Recorder, current
from everdict_dagster.importers.traces.spans import Span, SpanEvent
from everdict_dagster.records.base.errors import EverdictWarning
from everdict_dagster.records.base.json import plain

_recorder_of_span: WeakValueDictionary[int, Recorder] = WeakValueDictionary()


@functools.cache
def listen() -> None:
    """From now on, a span that starts during a run is noted by that run's recorder."""
    wrapt.register_post_import_hook(_trace_without_provider, "opentelemetry.trace")
    wrapt.register_post_import_hook(_join_providers, "opentelemetry.sdk.trace")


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
    if recorder := current.get() or (span.parent and _recorder_of_span.get(span.parent.span_id)):
        recorder.spans.append(span)
        _recorder_of_span[span.context.span_id] = recorder


def _trace_without_provider(api: Any) -> None:
    """Until a provider is set, tracers record nothing. During a run they get one of ours."""

    def redirect(method: str) -> None:
        usual = getattr(api.ProxyTracer, method)

        @functools.wraps(usual)
        def start(proxy: Any, *args: Any, **kwargs: Any) -> Any:
            if current.get() and isinstance(api.get_tracer_provider(), api.ProxyTracerProvider) and _own_tracer():
                return getattr(_own_tracer(), method)(*args, **kwargs)
            return usual(proxy, *args, **kwargs)

        setattr(api.ProxyTracer, method, start)

    redirect("start_span")
    redirect("start_as_current_span")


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


def spans_of(recorder: Recorder) -> list[Span]:
    return [_span(live) for live in list(recorder.spans)]


def _span(live: Any) -> Span:
    failed = live.status.status_code.name == "ERROR"
    unfinished = None if live.end_time else "It did not end."
    return Span(
        trace_id=f"{live.context.trace_id:032x}",
        id=f"{live.context.span_id:016x}",
        parent_id=f"{live.parent.span_id:016x}" if live.parent else "",
        name=plain(live.name),
        start=live.start_time,
        end=live.end_time or time.time_ns(),
        attributes=plain(dict(live.attributes)),
        error=plain(live.status.description or "") if failed else unfinished,
        events=[SpanEvent(event.name, event.timestamp, plain(dict(event.attributes or {}))) for event in live.events],
    )
