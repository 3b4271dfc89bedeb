"""What `promptfoo eval --output` writes as JSON or JSONL: a result for each test, prompt and provider."""

from collections.abc import Iterator

from everdict_dagster.importers.exports.rows import ExportedRow
from everdict_dagster.importers.score_columns import Scores
from everdict_dagster.records.base.json import Json, as_text, digest
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.data.traces import Event

_TASK_VARS = ("task", "question", "query", "input", "userinput", "prompt", "message", "instruction", "problem")
_EXPECTED_VARS = ("expected", "expectedoutput", "expectedanswer", "ideal", "reference", "groundtruth", "answer")
_CONTEXT_VARS = ("contexts", "context")
_ERROR = 2  # of `failureReason`: 0 is none, and 1 a failed assertion


def recognises(document: Json) -> bool:
    return _results_in(document) is not None


def _results_in(document: Json) -> list[dict[str, Json]] | None:
    if not isinstance(document, dict):
        return None
    if document.keys() >= {"testIdx", "promptIdx", "success"}:
        return [document]
    summary = document["results"] if isinstance(document.get("results"), dict) else document
    is_promptfoo = "evalId" in document or summary.keys() >= {"version", "stats"}
    return summary["results"] if is_promptfoo and isinstance(summary.get("results"), list) else None


def rows(place: str, documents: list[Json]) -> Iterator[ExportedRow]:
    results = [result for document in documents for result in _results_in(document) or []]
    variants = sorted(set(map(_variant, results)))
    described = [
        f"--where variant={number} ({provider}, prompt {' '.join(prompt.split())[:50]!r})"
        for number, (_, provider, prompt) in enumerate(variants)
    ]
    # Results are written as they finish, and a case's number must not depend on that.
    for number, result in sorted(enumerate(results, 1), key=lambda numbered: numbered[1].get("testIdx", 0)):
        variant = variants.index(_variant(result))
        row = _row(f"{place}, result {number}", result)
        row.values |= {"variant": variant, "provider": variants[variant][1]}
        row.variant, row.variants = described[variant], described
        yield row


def _variant(result: dict[str, Json]) -> tuple[int, str, str]:
    provider, prompt = result.get("provider") or {}, result.get("prompt") or {}
    name = provider.get("label") or provider.get("id") or ""
    return result.get("promptIdx", 0), name, prompt.get("label") or prompt.get("display") or ""


def _row(place: str, result: dict[str, Json]) -> ExportedRow:
    test, response = result.get("testCase") or {}, result.get("response") or {}
    given = test.get("vars") or result.get("vars") or {}
    sent = chat.decoded(prompt := (result.get("prompt") or {}).get("raw"))
    if not chat.is_conversation(sent):
        sent = [{"role": "user", "content": prompt}] if prompt else None
    about = {key: value for key, value in (test.get("metadata") or {}).items() if not key.startswith("_")}
    values = {
        "task": _task(given),
        "messages": sent,
        "output": response.get("output"),
        "expected": _named(given, _EXPECTED_VARS),
        "contexts": _named(given, _CONTEXT_VARS),
        "metadata": about | given,
    }
    if description := test.get("description"):
        values["description"] = description
    row = ExportedRow(place, values, duration_ms=None if response.get("cached") else result.get("latencyMs"))
    row.test = digest([given, description, test.get("assert")])
    if result.get("failureReason") == _ERROR or response.get("error") or (result.get("error") and not response):
        row.error = as_text(result.get("error") or response.get("error") or "promptfoo recorded an error.")
    else:
        row.scores, row.model_call = _scores(result), _model_call(result, response)
    return row


def _named(given: dict[str, Json], names: tuple[str, ...]) -> Json:
    by_key = {column_key(name): value for name, value in given.items()}
    return next((by_key[name] for name in names if name in by_key), None)


def _task(given: dict[str, Json]) -> Json:
    """From the variables and not from the prompt, so that two prompts' runs are of the same cases."""
    if (task := _named(given, _TASK_VARS)) is not None:
        return task
    asked = {name: value for name, value in given.items() if column_key(name) not in _EXPECTED_VARS}
    return next(iter(asked.values())) if len(asked) == 1 else asked or None


def _scores(result: dict[str, Json]) -> Scores:
    scores, grading = Scores(), result.get("gradingResult") or {}
    if grading.get("reason") != "No assertions" and isinstance(passed := result.get("success"), bool):
        scores.add(Score("promptfoo", float(result.get("score", passed)), passed, detail=grading.get("reason")))
    for name, value in (result.get("namedScores") or {}).items():
        scores.add(Score.not_recorded(name) if value is None else Score(name, float(value)), votes=False)
    return scores


def _model_call(result: dict[str, Json], response: dict[str, Json]) -> Event | None:
    """A reply from promptfoo's cache has no count of its tokens."""
    usage = response.get("tokenUsage") or {}
    if not (usage.get("prompt") or usage.get("completion")):
        return None
    provider = (result.get("provider") or {}).get("id") or "unknown"
    return traces.llm_call(provider, usage.get("prompt"), usage.get("completion"), response.get("cost"))
