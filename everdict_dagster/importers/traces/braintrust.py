"""Braintrust spans, from logs or an experiment."""

from collections.abc import Iterator

from everdict_dagster.importers.traces import usage
from everdict_dagster.importers.traces.frames import structured
from everdict_dagster.importers.traces.runs import Notes, score_of
from everdict_dagster.importers.traces.spans import Span, moment, present
from everdict_dagster.records.base.json import Json, as_text, first_of

_KINDS = {"llm": "llm", "tool": "tool"}


def recognises(document: dict[str, Json]) -> bool:
    return document.keys() >= {"span_id", "root_span_id"}


def read(place: str, document: dict[str, Json], notes: Notes) -> Iterator[Span]:
    about, metrics, metadata, origin, scores = (
        structured(document, key) or {} for key in ("span_attributes", "metrics", "metadata", "origin", "scores")
    )
    start = moment(metrics.get("start") or document.get("created"))
    is_scorer = about.get("type") == "score" or about.get("purpose") == "scorer"
    case = {
        "id": origin.get("id") if origin.get("object_type") == "dataset" else document.get("dataset_record_id"),
        "expected": None if document.get("expected") is None else as_text(document["expected"]),
    }
    yield Span(
        trace_id=str(document["root_span_id"]),
        id=str(document["span_id"]),
        parent_id=str(next(iter(structured(document, "span_parents") or []), "")),
        name=str(about.get("name") or ""),
        start=start,
        end=moment(metrics.get("end")) or start,
        attributes=metadata | present(_attributes(document, about.get("type"), metrics, metadata)),
        error=as_text(document["error"]) if document.get("error") else None,
        scores=[score_of(name, value, None, notes) for name, value in scores.items()],
        case=present(case),
        is_scorer=is_scorer,
        is_update=document.get("_is_merge") is True,
    )


def _attributes(
    document: dict[str, Json], kind: Json, metrics: dict[str, Json], metadata: dict[str, Json]
) -> dict[str, Json]:
    if metadata.get("tool_type") == "function_call" and document.get("output") is None:
        kind = "task"  # it marks where a reply asks for a call, which the reply tells too
    found = {
        "span.kind": kind and _KINDS.get(kind, "chain"),
        "input": document.get("input"),
        "output": document.get("output"),
        usage.INPUT: metrics.get("prompt_tokens"),
        usage.OUTPUT: metrics.get("completion_tokens"),
        usage.CACHE_READ: metrics.get("prompt_cached_tokens"),
        usage.CACHE_WRITE: metrics.get("prompt_cache_creation_tokens"),
        usage.COST: metrics.get("estimated_cost"),
    }
    if kind == "llm":
        found["gen_ai.request.model"] = metadata.get("model")
        found["gen_ai.response.id"] = metadata.get("id") if metadata.get("object") == "response" else None
    elif kind == "tool":
        found["tool.call_id"] = first_of(metadata, "tool_call_id", "call_id", "toolCallId")
    return found
