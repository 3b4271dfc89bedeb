"""A model's reply, as scores. Nothing is guessed: a reply that is not a whole verdict is not measured."""

from everdict_dagster.judges.last_json import last_json
from everdict_dagster.records.base.json import Json, plain
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.specs.rubrics import Criterion


def read_verdict(reply: str, overall: str, criteria: list[Criterion], threshold: float | None) -> list[Score]:
    """Raises ValueError with a phrase about the reply."""
    if not reply.strip():
        raise ValueError("is empty")
    verdict = last_json(reply)
    if not isinstance(verdict, dict):
        raise ValueError("ends in a list, not an object")
    if not criteria:
        if not isinstance(verdict.get("reason"), str):
            raise ValueError("has no `reason`")
        return [_score(overall, verdict, threshold, "")]

    given = verdict.get("criteria")
    scores = []
    for criterion in criteria:
        if not (isinstance(given, dict) and isinstance(given.get(criterion.id), dict)):
            raise ValueError(f"lacks the criterion {criterion.id!r}")
        scores.append(
            _score(f"{overall}:{criterion.id}", given[criterion.id], criterion.pass_threshold, f" for {criterion.id!r}")
        )
    if verdict.get("score") is None:
        weighted = sum(criterion.weight * (score.value or 0) for criterion, score in zip(criteria, scores, strict=True))
        # Rounded, so that a mean which is exactly at its threshold is not put under it by floating point.
        verdict["score"] = round(weighted / sum(criterion.weight for criterion in criteria), 12)
    return [_score(overall, verdict, threshold, ""), *scores]


def _score(metric: str, verdict: dict[str, Json], threshold: float | None, where: str) -> Score:
    value, passed, reason = verdict.get("score"), verdict.get("pass"), verdict.get("reason")
    if value is None:
        raise ValueError(f"has no `score`{where}")
    if type(value) not in (int, float) or not 0 <= value <= 1:
        raise ValueError(f"has the score {value!r:.40}{where}, which is not a number from 0 to 1")
    if threshold is not None or passed is None:
        passed = value >= (0.5 if threshold is None else threshold)
    if not isinstance(passed, bool):
        raise ValueError(f"has the `pass` {passed!r:.40}{where}, which is not true or false")
    return Score(metric, float(value), passed, detail=plain(reason) if isinstance(reason, str) else None)
