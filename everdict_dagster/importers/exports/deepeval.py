"""A DeepEval test run: `.deepeval/.latest_test_run.json`, or a file of its results folder."""

import re
from collections.abc import Iterator

from everdict_dagster.importers.exports.rows import ExportedRow
from everdict_dagster.importers.score_columns import Scores, direction_shown
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.scores import Score

_LISTS = ("testCases", "conversationalTestCases")
_COLUMNS = {
    "input": "task",
    "actualOutput": "output",
    "expectedOutput": "expected",
    "expectedOutcome": "expected",
    "turns": "messages",
    "retrievalContext": "contexts",
    "toolsCalled": "tools_called",
    "expectedTools": "expected_tools",
    "additionalMetadata": "metadata",
    **{name: name for name in ("name", "tags", "metadata", "context", "scenario", "comments")},
}


def recognises(document: Json) -> bool:
    if not isinstance(document, dict):
        return False
    if "testRunData" in document or list(document) == ["testRunLink"]:
        return True
    return "testCases" in document and not document.keys().isdisjoint(("conversationalTestCases", "metricsScores"))


def rows(place: str, documents: list[Json]) -> Iterator[ExportedRow]:
    if any(list(document) == ["testRunLink"] for document in documents):
        raise InputError(f"{place}: this DeepEval file has only a link to its test run, and no results.")
    test_runs = [document.get("testRunData", document) for document in documents]
    tests = [test for test_run in test_runs for kind in _LISTS for test in _in_order(test_run.get(kind) or [])]
    names = {test.get("name") for test in tests}
    # Unnamed tests are numbered as they finish, and those of one pytest function share its name.
    are_named = len(names) == len(tests) and all(
        name and not re.fullmatch(r"(conversational_)?test_case_\d+", name) for name in names
    )
    for number, test in enumerate(tests, 1):
        values = {column: test[key] for key, column in _COLUMNS.items() if test.get(key) is not None}
        if are_named:
            values["case_id"] = values.pop("name")
        if turns := values.get("messages"):
            retrieved = [text for turn in turns for text in turn.get("retrievalContext") or []]
            values |= {"contexts": retrieved} if retrieved else {}
        else:
            values.setdefault("output", None)
        yield ExportedRow(f"{place}, test {number}", values, scores=_scores(test))


def _in_order(tests: list[dict[str, Json]]) -> list[dict[str, Json]]:
    return sorted(tests, key=lambda test: test.get("order") or 0)


def _scores(test: dict[str, Json]) -> Scores:
    """Tests may each have other metrics, so only a test's own result passes or fails it."""
    scores, metrics = Scores(), test.get("metricsData") or []
    for metric in metrics:
        name, value, passed = metric["name"], metric.get("score"), metric.get("success")
        if metric.get("error") or value is None:
            score = Score.unmeasured(name, "missing_evidence", metric.get("error") or "No score was recorded.")
        else:
            score = Score(name, float(value), passed, detail=metric.get("reason"))
        scores.add(score, votes=False, direction=direction_shown(score, metric.get("threshold")))
    failed = [f"{score.metric}: {score.detail or 'failed'}" for score in scores.found if score.passed is False]
    broken = [f"{score.metric}: {score.detail}" for score in scores.found if score.value is None]
    if broken and not failed and not test.get("success"):  # DeepEval counts a judge's error as a failure
        scores.add(Score.unmeasured("deepeval", "missing_evidence", "\n".join(broken)))
    elif isinstance(passed := test.get("success"), bool):
        scores.add(Score("deepeval", float(passed), passed, detail="\n".join(failed) or None))
    return scores
