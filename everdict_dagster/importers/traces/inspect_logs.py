"""Inspect's evaluation logs, as `.json` or as a `.eval` archive."""

import re
from collections.abc import Iterator
from itertools import takewhile

from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.traces import messages
from everdict_dagster.importers.traces.runs import Notes, end_with, run_of, score_of
from everdict_dagster.importers.traces.usage import amount, model_call
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.data.traces import Event

ARCHIVE_MEMBERS = re.compile(r"header\.json|samples/.+\.json")
_GRADES = {"C": 1, "I": 0, "P": 0.5, "N": 0, "yes": 1, "no": 0}


def recognises(document: dict[str, Json]) -> bool:
    return isinstance(document.get("eval"), dict) and "task" in document["eval"] and "status" in document


def read(place: str, document: dict[str, Json], notes: Notes) -> Iterator[Recorded]:
    """A whole log, or one member of an archive."""
    if "eval" not in document:
        yield _sample(place, document, notes)
        return
    if document.get("status") != "success":
        notes[f"Inspect logs with the status {document.get('status')!r}, which may lack samples"] += 1
    for number, sample in enumerate(document.get("samples") or [], 1):
        yield _sample(f"{place}, sample {number}", sample, notes)


def _sample(place: str, sample: dict[str, Json], notes: Notes) -> Recorded:
    attachments = sample.get("attachments") or {}
    given, said, output = (_resolved(sample.get(key), attachments) for key in ("input", "messages", "output"))
    asked = [traces.message("user", given)] if isinstance(given, str) else messages.events_in(given, "user")
    target = sample.get("target")
    run = run_of(
        sample["id"],
        [*(messages.events_in(said, "user") or asked), *_model_calls(sample)],
        task=traces.first_request(asked[::-1]),
        expected=as_text(target[0] if isinstance(target, list) and len(target) == 1 else target) if target else None,
        metadata=(sample.get("metadata") or {}) | {key: sample[key] for key in ("choices", "limit") if sample.get(key)},
    )
    run.has_fixed_task = True
    if answer := (output or {}).get("completion") or traces.final_answer(messages.events_in(output, "assistant")):
        end_with(run, as_text(answer))
    if (seconds := amount(sample.get("total_time"))) is not None:
        run.duration_ms = seconds * 1000
    if error := sample.get("error"):
        run.status, run.error = "failed", as_text(error.get("message") or error if isinstance(error, dict) else error)
        run.trace.append(traces.error(run.error))
    if not 1 <= (epoch := int(sample.get("epoch", 1))) < 10**9:
        raise ValueError(f"epochs count from 1, not {epoch}")
    return Recorded(place, run, epoch - 1, scores=list(_scores(sample.get("scores") or {}, notes)))


def _resolved(value: Json, attachments: dict[str, Json]) -> Json:
    if isinstance(value, dict):
        return {key: _resolved(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, str) and value.startswith("attachment://"):
        return attachments.get(value.removeprefix("attachment://"), value)
    return value


def _model_calls(sample: dict[str, Json]) -> list[Event]:
    """The sample's own totals include its scorers' calls, so they serve only in a log without events."""
    solving = takewhile(lambda event: event.get("type") not in ("scorer", "scorers"), sample.get("events") or [])
    outputs = [event.get("output") or {} for event in solving if event.get("event") == "model"]
    usages = [(output.get("model"), output.get("usage") or {}) for output in outputs]
    return [_model_call(*usage) for usage in usages or (sample.get("model_usage") or {}).items()]


def _model_call(model: Json, usage: dict[str, Json]) -> Event:
    sent, received = usage.get("input_tokens"), usage.get("output_tokens")
    cached = usage.get("input_tokens_cache_read") or 0, usage.get("input_tokens_cache_write") or 0
    if sent is not None and sent + (received or 0) + sum(cached) <= usage.get(
        "total_tokens", 0
    ):  # they were counted apart
        sent += sum(cached)
    return model_call(model, (sent, received), usage.get("total_cost"), cached)


def _scores(scores: dict[str, Json], notes: Notes) -> Iterator[Score]:
    for scorer, score in scores.items():
        value = score["value"]
        parts = {f"{scorer}.{key}": part for key, part in value.items()} if isinstance(value, dict) else {scorer: value}
        for metric, part in parts.items():
            text = as_text(part)
            number = _GRADES.get(text, _GRADES.get(text.lower(), part))
            yield score_of(metric, number, score.get("explanation"), notes)
