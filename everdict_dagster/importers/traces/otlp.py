"""OTLP JSON, Tempo's variant of it, and spans without an envelope."""

from collections.abc import Iterator

from everdict_dagster.importers.traces.runs import Notes
from everdict_dagster.importers.traces.spans import Span, SpanEvent, hex_id, nanoseconds, unquoted
from everdict_dagster.records.base.json import Json, first_of

_ENVELOPES = ("resourceSpans", "resource_spans", "batches")
_OTHER_SIGNALS = ("resourceLogs", "resourceMetrics", "resource_logs", "resource_metrics")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans")
_TRACE_ID = ("traceId", "trace_id", "context.trace_id")
_SPAN_ID = ("spanId", "span_id", "context.span_id")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "start_time_ns")
_END = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime", "end_time_ns")


def recognises(document: dict[str, Json]) -> bool:
    if isinstance(first_of(document, *_ENVELOPES[:2], *_OTHER_SIGNALS), list) or _is_tempo(document.get("batches")):
        return True
    if _is_log_record(document):
        return True
    ids = _with_context(document)
    has_ids = first_of(ids, *_TRACE_ID) and first_of(ids, *_SPAN_ID)
    return bool(has_ids) and "name" in document and not document.keys().isdisjoint((*_START, "attributes"))


def _is_log_record(document: dict[str, Json]) -> bool:
    """As a console exporter prints them among the spans."""
    return document.keys() >= {"body", "severity_number", "trace_id"}


def _is_tempo(batches: Json) -> bool:
    return isinstance(batches, list) and any(isinstance(one, dict) and one.keys() & set(_SCOPES) for one in batches)


def read(place: str, document: dict[str, Json], notes: Notes) -> Iterator[Span]:
    batches = first_of(document, *_ENVELOPES)
    if first_of(document, *_OTHER_SIGNALS) is not None or _is_log_record(document):
        notes["OTLP documents of logs or metrics, which are not read"] += 1
    elif batches is None:
        yield span_of(document, _resource(document))
    for batch in batches or []:
        resource = _resource(batch)
        for scope in first_of(batch, *_SCOPES) or []:
            for span in scope.get("spans") or []:
                if first_of(span, "droppedAttributesCount", "dropped_attributes_count"):
                    notes["Spans from which their tracer dropped attributes, so that messages may be missing"] += 1
                yield span_of(span, resource)


def _with_context(span: dict[str, Json]) -> dict[str, Json]:
    return span["context"] | span if isinstance(span.get("context"), dict) else span


def _resource(holder: dict[str, Json]) -> dict[str, Json]:
    resource = holder.get("resource") or {}
    return _attributes(resource.get("attributes", resource))


def span_of(given: dict[str, Json], resource: dict[str, Json]) -> Span:
    span = _with_context(given)
    trace_id, span_id = hex_id(first_of(span, *_TRACE_ID), 16), hex_id(first_of(span, *_SPAN_ID), 8)
    if not (trace_id and span_id):
        raise ValueError(f"the span {span.get('name')!r} has no {'span' if trace_id else 'trace'} id")
    attributes = _attributes(span.get("attributes"))
    if "mlflow.spanType" in attributes or "mlflow.traceRequestId" in attributes:  # which are all JSON, text too
        attributes = {key: unquoted(value) for key, value in attributes.items()}
    if isinstance(kind := span.get("span_kind"), str):  # Phoenix keeps it beside the attributes
        attributes.setdefault("openinference.span.kind", kind)
    return Span(
        trace_id=trace_id,
        id=span_id,
        parent_id=hex_id(first_of(span, "parentSpanId", "parent_span_id", "parent_id", "parentId"), 8),
        name=str(span.get("name") or ""),
        start=nanoseconds(first_of(span, *_START)),
        end=nanoseconds(first_of(span, *_END)),
        attributes=attributes,
        resource=resource,
        error=_error(span),
        events=[_event(event) for event in first_of(span, "events", "span_events") or []],
    )


def _event(event: dict[str, Json]) -> SpanEvent:
    attributes = _attributes(event.get("attributes"))
    if isinstance(event.get("body"), dict):
        attributes |= event["body"]
    time = nanoseconds(first_of(event, "timeUnixNano", "time_unix_nano", "timestamp"))
    return SpanEvent(str(first_of(event, "name", "event_name") or attributes.get("event.name", "")), time, attributes)


def _error(span: dict[str, Json]) -> str | None:
    status = span.get("status")
    if not isinstance(status, dict):
        status = {"code": status or span.get("status_code"), "message": span.get("status_message")}
    failed = str(first_of(status, "code", "status_code")).upper().endswith(("2", "ERROR"))
    return str(first_of(status, "message", "description") or "") if failed else None


def _attributes(given: Json) -> dict[str, Json]:
    if isinstance(given, dict):
        return dict(given)
    return {str(pair["key"]): _any_value(pair.get("value")) for pair in given or []}


def _any_value(wrapped: Json) -> Json:
    if not isinstance(wrapped, dict):
        return wrapped
    for kind, value in wrapped.items():
        if value is None:
            continue
        if kind.startswith("array"):
            return [_any_value(item) for item in value.get("values") or []]
        if kind.startswith("kvlist"):
            return _attributes(value.get("values"))
        return int(value) if kind.startswith("int") else value
    return None
