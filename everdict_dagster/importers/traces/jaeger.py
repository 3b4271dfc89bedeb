"""A trace as Jaeger's API and its UI export it."""

from collections.abc import Iterator

from everdict_dagster.importers.traces.runs import Notes
from everdict_dagster.importers.traces.spans import Span, SpanEvent, hex_id
from everdict_dagster.records.base.json import Json, first_of


def recognises(document: dict[str, Json]) -> bool:
    return isinstance(document.get("spans"), list) and not document.keys().isdisjoint(("traceID", "processes"))


def read(place: str, document: dict[str, Json], notes: Notes) -> Iterator[Span]:
    resources = {name: _tags(process.get("tags")) for name, process in (document.get("processes") or {}).items()}
    for span in document["spans"]:
        tags, start = _tags(span.get("tags")), int(span["startTime"]) * 1000
        parents = sorted(span.get("references") or [], key=lambda reference: reference.get("refType") != "CHILD_OF")
        failed = tags.get("otel.status_code") == "ERROR" or tags.get("error") in (True, "true")
        yield Span(
            trace_id=hex_id(span.get("traceID") or document["traceID"], 16),
            id=hex_id(span["spanID"], 8),
            parent_id=hex_id(parents[0]["spanID"] if parents else span.get("parentSpanID"), 8),
            name=str(span["operationName"]),
            start=start,
            end=start + int(span.get("duration") or 0) * 1000,
            attributes=tags,
            resource=resources.get(span.get("processID"), {}),
            error=str(tags.get("otel.status_description") or "") if failed else None,
            events=[_event(log) for log in span.get("logs") or []],
        )


def _tags(tags: Json) -> dict[str, Json]:
    return {str(tag["key"]): tag.get("value") for tag in tags or []}


def _event(log: dict[str, Json]) -> SpanEvent:
    fields = _tags(log.get("fields"))
    return SpanEvent(str(first_of(fields, "event", "message") or "log"), int(log.get("timestamp") or 0) * 1000, fields)
