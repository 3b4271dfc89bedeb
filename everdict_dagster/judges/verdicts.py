"""A model's reply, as scores. Nothing is guessed: a reply that is not one whole verdict is not measured."""

import re
from collections.abc import Callable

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
    return read_with(reply, lambda verdict: _scores(verdict, overall, criteria, threshold))


def read_with(reply: str, scores_of: Callable[[dict[str, Json]], list[Score]]) -> list[Score]:
    """The scores of the reply's last object, unless an earlier one gives others."""
    reply = _BACKSLASH.sub(lambda match: match[1] or r"\\", without_reasoning(reply))
    if not reply.strip():
        raise ValueError("is empty")
    if not isinstance(verdict := last_json(reply), dict):
        raise ValueError("ends in a list, not an object")
    scores = scores_of(verdict)
    for other in every_json(reply):
        if not isinstance(other, dict) or (list(other) in (["score"], ["choice"]) and scores[0].detail is not None):
            continue  # a bare figure that a whole verdict quotes
        try:
            others = scores_of(other)
        except ValueError:
            continue  # quoted data, or the form that it was asked to fill in
        if list(map(_gist, scores)) != list(map(_gist, others)):
            raise ValueError("holds two verdicts that conflict")
    return scores


def _gist(score: Score) -> tuple[float | None, bool | None, str | None]:
    return score.value, score.passed, score.label


def part_of(verdict: dict[str, Json], field: str, key: str, what: str) -> dict[str, Json]:
    given = verdict.get(field)
    if isinstance(given, dict) and isinstance(part := given.get(key), dict):
        return part
    raise ValueError(f"lacks the {what} {key!r}")


def _scores(verdict: dict[str, Json], overall: str, criteria: list[Criterion], threshold: float | None) -> list[Score]:
    scores = []
    for criterion in criteria:
        given = part_of(verdict, "criteria", criterion.id, "criterion")
        scores.append(
            share_score(f"{overall}:{criterion.id}", given, criterion.pass_threshold, f" for {criterion.id!r}")
        )
    if criteria and verdict.get("score") is None:
        weighted = sum(criterion.weight * (score.value or 0) for criterion, score in zip(criteria, scores, strict=True))
        # Rounded, so that a mean which is exactly at its threshold is not put under it by floating point.
        verdict["score"] = round(weighted / sum(criterion.weight for criterion in criteria), 12)
    return [share_score(overall, verdict, threshold, ""), *scores]


def share_score(metric: str, verdict: dict[str, Json], threshold: float | None, where: str) -> Score:
    reason, value = reason_in(verdict, where), number_in(verdict, 0, 1, where)
    passed = as_boolean(verdict.get("pass"))
    if (value == 0 and passed is True) or (value == 1 and passed is False):
        raise ValueError(f"contradicts itself{where}: the score is {value:g} and `pass` is {str(passed).lower()}")
    if threshold is not None or passed is None:
        passed = value >= (0.5 if threshold is None else threshold)
    if not isinstance(passed, bool):
        raise ValueError(f"has the `pass` {passed!r:.40}{where}, which is not true or false")
    return Score(metric, value, passed, detail=reason)


def as_boolean(value: Json) -> Json:
    """Anything but "true" and "false" comes back as it is."""
    return _BOOLEANS.get(value.lower(), value) if isinstance(value, str) else value


def reason_in(verdict: dict[str, Json], where: str) -> str | None:
    if not isinstance(reason := verdict.get("reason"), str):
        return None
    if reason.strip().lower() == REASON_PLACEHOLDER:
        raise ValueError(f"repeats the form that it was asked to fill in{where}: its reason is {REASON_PLACEHOLDER}")
    return str(plain(reason))


def number_in(verdict: dict[str, Json], low: float, high: float, where: str) -> float:
    if (value := verdict.get("score")) is None:
        raise ValueError(f"has no `score`{where}")
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    if type(value) not in (int, float) or not low <= value <= high:
        raise ValueError(f"has the score {value!r:.40}{where}, which is not a number from {low:g} to {high:g}")
    return float(value)
