"""A model's reply, as scores. Nothing is guessed: a reply that is not one whole verdict is not measured."""

import re

from everdict_dagster.judges.last_json import every_json, last_json
from everdict_dagster.records.base.json import Json, plain
from everdict_dagster.records.data.reasoning import without_reasoning
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.specs.rubrics import Criterion

REASON_PLACEHOLDER = "<why>"
# JSON's own escapes, but not the start of `\frac`, `\boxed`, `\times` or `\neq`. Else a backslash by itself.
_BACKSLASH = re.compile(r'(\\(?:["\\/]|u[0-9a-fA-F]{4}|[bfrt](?![a-z])|n(?!eq\b|abla\b)))|\\')
_NUMBER = re.compile(r"\s*-?(\d+\.?\d*|\.\d+)\s*")
_BOOLEANS = {"true": True, "false": False}


def read_verdict(reply: str, overall: str, criteria: list[Criterion], threshold: float | None) -> list[Score]:
    """Raises ValueError with a phrase about the reply."""
    reply = _BACKSLASH.sub(lambda match: match[1] or r"\\", without_reasoning(reply))
    if not reply.strip():
        raise ValueError("is empty")
    scores = _scores(last_json(reply), overall, criteria, threshold)
    for other in every_json(reply):
        if list(other) == ["score"] and scores[0].detail is not None:
            continue  # a bare figure that a whole verdict quotes
        try:
            others = _scores(other, overall, criteria, threshold)
        except ValueError:
            continue  # quoted data, or the form that it was asked to fill in
        if any((one.value, one.passed) != (two.value, two.passed) for one, two in zip(scores, others, strict=True)):
            raise ValueError("holds two verdicts that conflict")
    return scores


def _scores(verdict: Json, overall: str, criteria: list[Criterion], threshold: float | None) -> list[Score]:
    if not isinstance(verdict, dict):
        raise ValueError("ends in a list, not an object")
    given = verdict.get("criteria")
    scores = []
    for criterion in criteria:
        if not (isinstance(given, dict) and isinstance(given.get(criterion.id), dict)):
            raise ValueError(f"lacks the criterion {criterion.id!r}")
        scores.append(
            _score(f"{overall}:{criterion.id}", given[criterion.id], criterion.pass_threshold, f" for {criterion.id!r}")
        )
    if criteria and verdict.get("score") is None:
        weighted = sum(criterion.weight * (score.value or 0) for criterion, score in zip(criteria, scores, strict=True))
        # Rounded, so that a mean which is exactly at its threshold is not put under it by floating point.
        verdict["score"] = round(weighted / sum(criterion.weight for criterion in criteria), 12)
    return [_score(overall, verdict, threshold, ""), *scores]


def _score(metric: str, verdict: dict[str, Json], threshold: float | None, where: str) -> Score:
    value, passed, reason = verdict.get("score"), verdict.get("pass"), verdict.get("reason")
    if isinstance(reason, str) and reason.strip().lower() == REASON_PLACEHOLDER:
        raise ValueError(f"repeats the form that it was asked to fill in{where}: its reason is {REASON_PLACEHOLDER}")
    if value is None:
        raise ValueError(f"has no `score`{where}")
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ValueError(f"has the score {value!r:.40}{where}, which is not a number from 0 to 1")
    if isinstance(passed, str):
        passed = _BOOLEANS.get(passed.lower(), passed)
    if (value == 0 and passed is True) or (value == 1 and passed is False):
        raise ValueError(f"contradicts itself{where}: the score is {value:g} and `pass` is {str(passed).lower()}")
    if threshold is not None or passed is None:
        passed = value >= (0.5 if threshold is None else threshold)
    if not isinstance(passed, bool):
        raise ValueError(f"has the `pass` {passed!r:.40}{where}, which is not true or false")
    return Score(metric, float(value), passed, detail=plain(reason) if isinstance(reason, str) else None)
