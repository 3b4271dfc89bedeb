"""An MLflow trace, as `Trace.to_json` writes it or in a row of `search_traces`."""

from collections.abc import Iterator

from everdict_dagster.importers.traces import otlp
from everdict_dagster.importers.traces.frames import structured
from everdict_dagster.importers.traces.runs import Notes, score_of
from everdict_dagster.importers.traces.spans import Span
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.data.scores import Score


def recognises(document: dict[str, Json]) -> bool:
    if isinstance(document.get("info"), dict) and isinstance(document.get("data"), dict):
        return "spans" in document["data"]
    return document.keys() >= {"trace", "spans", "request_time"} or document.keys() >= {"request_id", "spans", "tags"}


def read(place: str, document: dict[str, Json], notes: Notes) -> Iterator[Span]:
    if "info" not in document and str(document.get("trace")).startswith("{"):
        document = structured(document, "trace")
    spans = [otlp.span_of(span, {}) for span in structured(document.get("data", document), "spans") or []]
    if not spans:
        raise ValueError("the trace was exported without its spans")
    for assessment in structured(document.get("info", document), "assessments") or []:
        name = str(assessment.get("assessment_name") or assessment["name"])
        if assessment.get("valid") is False:  # another has overridden it
            continue
        if assessment.get("feedback"):
            spans[0].scores.append(_score(name, assessment, notes))
        elif name == "expected_response" and "value" in assessment["expectation"]:
            spans[0].case["expected"] = as_text(assessment["expectation"]["value"])
        else:
            notes[f"MLflow expectations named {name!r}, which are not read"] += 1
    yield from spans


def _score(name: str, assessment: dict[str, Json], notes: Notes) -> Score:
    if error := assessment["feedback"].get("error"):
        return Score.unmeasured(name, "grader_error", as_text(error)[:500])
    value = assessment["feedback"].get("value")
    return score_of(name, {"yes": 1, "no": 0}.get(as_text(value), value), assessment.get("rationale"), notes)
