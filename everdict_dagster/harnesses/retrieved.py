"""The texts that a Python agent retrieved, from its retrieval tools and its retriever spans."""

from everdict_dagster.harnesses import otel
from everdict_dagster.harnesses.recorder import Recorder
from everdict_dagster.importers.row_traces import contexts_in
from everdict_dagster.importers.traces import retrieval
from everdict_dagster.importers.traces.conventions import Reading
from everdict_dagster.importers.traces.runs import Notes
from everdict_dagster.importers.traces.spans import MALFORMED, Tree
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.specs.trace_mapping import TraceMapping


def evidence_in(recorder: Recorder) -> dict[str, Json]:
    """Empty if no retrieval was seen. `contexts` is None if one cannot be read, so that no column stands in for it."""
    found = [_passages(result) for _, _, result in sorted(recorder.retrievals, key=lambda call: call[0])]
    try:
        found += _of_spans(recorder)
    except MALFORMED:
        return {"contexts": None}
    if not found:
        return {}
    return {"contexts": None if None in found else [text for texts in found for text in texts or []]}


def _passages(result: Json) -> list[str] | None:
    result = retrieval.listed_in(result)
    texts = retrieval.texts_in(result)
    return (contexts_in(result) or []) if texts is None else texts


def _of_spans(recorder: Recorder) -> list[list[str] | None]:
    """A span that overlaps a retrieval tool's call tells of the same retrieval."""
    if not recorder.spans:
        return []
    tree, mapping = Tree(otel.spans_of(recorder)), TraceMapping()
    readings = {span: Reading(span, mapping) for span in tree.spans}
    apart = [
        span
        for span, reading in readings.items()
        if reading.kind == "retriever"
        and not any(span.start <= end and start <= span.end for start, end, _ in recorder.retrievals)
    ]
    if succeeded := [span for span in apart if readings[span].error is None]:
        return [retrieval.contexts(tree, readings, Notes(), among=succeeded)]
    return [[]] if apart else []
