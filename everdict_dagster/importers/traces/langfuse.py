"""Langfuse traces and observations, from its UI's download or its API."""

from collections.abc import Iterator
from contextlib import suppress

from everdict_dagster.importers.traces.runs import Notes, score_of
from everdict_dagster.importers.traces.spans import Span, nanoseconds
from everdict_dagster.importers.traces.usage import CACHE_READ, CACHE_WRITE, amount
from everdict_dagster.records.base.json import Json, first_of, load
from everdict_dagster.records.data.chat import decoded

_ROOT = "trace"


def recognises(document: dict[str, Json]) -> bool:
    if isinstance(document.get("observations"), list):
        return isinstance(document.get("trace"), dict) or document.keys() >= {"id", "timestamp"}
    return document.keys() >= {"id", "traceId", "type", "startTime"}


def read(place: str, document: dict[str, Json], notes: Notes) -> Iterator[Span]:
    if "observations" not in document:
        yield _observation(document, document["traceId"])
        return
    trace = document.get("trace", document)
    spans = [_observation(given, trace["id"]) for given in document["observations"] if not isinstance(given, str)]
    given_scores = trace.get("scores") or document.get("scores") or []
    if unlisted := sum(isinstance(given, str) for given in [*document["observations"], *given_scores]):
        notes["Langfuse observations and scores of which the export has only the id"] += unlisted
    start = min((span.start for span in spans), default=nanoseconds(trace.get("timestamp")))
    scores = [
        score_of(str(score["name"]), _score_value(score), score.get("comment"), notes)
        for score in given_scores
        if not isinstance(score, str)
    ]
    end = max((span.end for span in spans), default=start + int((amount(trace.get("latency")) or 0) * 1e9))
    name = str(trace.get("name") or _ROOT)
    yield Span(str(trace["id"]), _ROOT, "", name, start, end, _attributes(trace), scores=scores)
    yield from spans


def _score_value(score: dict[str, Json]) -> Json:
    """A category's number means something only if a score config gave it."""
    is_label = score.get("dataType") == "CATEGORICAL" and not score.get("configId")
    return first_of(score, "stringValue", "value") if is_label else first_of(score, "value", "stringValue")


def _unquoted(value: Json) -> Json:
    """The UI's download encodes inputs and outputs as JSON once more."""
    with suppress(ValueError):
        while isinstance(value, str) and value.startswith('"'):
            value = load(value)
    return value


def _attributes(record: dict[str, Json]) -> dict[str, Json]:
    """Metadata keys are attributes, so that mappings can name them. What Langfuse made of the span counts first."""
    metadata = decoded(_unquoted(record.get("metadata")))
    found = dict(metadata) if isinstance(metadata, dict) else {}
    if isinstance(original := decoded(found.pop("attributes", None)), dict):
        found |= original
    return found | {key: _unquoted(record[key]) for key in ("input", "output") if record.get(key) is not None}


def _observation(given: dict[str, Json], trace_id: Json) -> Span:
    own = {"langfuse.observation.type": given["type"], "gen_ai.request.model": given.get("model"), **_usage(given)}
    start = nanoseconds(given["startTime"])
    return Span(
        trace_id=str(trace_id),
        id=str(given["id"]),
        parent_id=str(given.get("parentObservationId") or _ROOT),
        name=str(given.get("name") or ""),
        start=start,
        end=nanoseconds(given.get("endTime")) or start,
        attributes=_attributes(given) | {key: value for key, value in own.items() if value is not None},
        error=str(given.get("statusMessage") or "") if given.get("level") == "ERROR" else None,
    )


def _usage(given: dict[str, Json]) -> dict[str, Json]:
    """Langfuse writes 0 for tokens and prices that it does not know, and counts cached tokens apart."""
    details = given.get("usageDetails") or given.get("usage") or {}

    def total(side: str, *older: str) -> float:
        parts = (
            amount(count) or 0 for name, count in details.items() if name.split("_")[0] == side or f"_{side}_" in name
        )
        return sum(parts) or amount(first_of(given, *older)) or 0

    sent, received = total("input", "inputUsage", "promptTokens"), total("output", "outputUsage", "completionTokens")
    usd = (given.get("costDetails") or {}).get("total") or given.get("totalCost") or given.get("calculatedTotalCost")
    tokens = {"gen_ai.usage.input_tokens": sent, "gen_ai.usage.output_tokens": received} if sent or received else {}
    cached = {
        CACHE_READ: first_of(details, "input_cached_tokens", "input_cache_read", "cache_read_input_tokens"),
        CACHE_WRITE: first_of(details, "input_cache_creation", "cache_creation_input_tokens"),
    }
    return tokens | cached | {"gen_ai.usage.cost": usd or None}
