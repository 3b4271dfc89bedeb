"""What a judge's function returned, as scores. Other libraries' results are read without importing them."""

import math
import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any, get_args

from everdict_dagster.judges.printed import MAX_DETAIL_CHARS
from everdict_dagster.records.base.json import as_text, plain
from everdict_dagster.records.data.scores import OVERALL, JudgeRef, Reason, Score

_FIELDS = {
    "metric": ("metric", "name", "key"),
    "value": ("value", "score"),
    "passed": ("passed", "pass"),
    "label": ("label",),
    "weight": ("weight",),
    "detail": ("detail", "reason", "explanation", "comment", "metadata"),
}
_KEYS = {key for keys in _FIELDS.values() for key in keys}
_WORDS = {"pass": True, "fail": False}
_LARGEST = 1e150  # squares must be finite too


class Results:
    def __init__(self, ref: JudgeRef, threshold: float | None, scrub: Callable[[str], str]) -> None:
        self._ref, self._metric, self._threshold, self._scrub = ref, ref.metric, threshold, scrub
        self._is_ceiling = ref.direction == "lower_is_better"
        self._metrics_seen: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()

    def read(self, returned: object) -> list[Score]:
        if type(returned) is bool and not self._is_ceiling:  # the usual case
            return [Score(self._metric, float(returned), returned)]
        scores: dict[str, Score] = {}
        for score in self._named(returned):
            metric = self._metric_of(score.metric)
            if metric in scores:
                scores[metric] = Score.invalid(metric, "Several scores have this name, or none. Return them in a dict.")
            else:
                scores[metric] = self._checked(replace(score, metric=metric))
        if not scores:
            return [Score.unmeasured(self._metric, "missing_evidence", "The function returned no scores.")]
        if self._metric in scores:
            self._apply_threshold(scores[self._metric])
            return list(scores.values())
        for score in scores.values():
            self._apply_threshold(score)
        return [*self._overall(list(scores.values())), *scores.values()]

    def _named(self, returned: Any) -> list[Score]:
        if isinstance(returned, Mapping) and not _is_one_score(returned):
            if "score" in returned and (others := sorted(map(repr, returned.keys() - _KEYS))):
                problem = f"Beside `score`, it is unclear whether {', '.join(others)} is a score too."
                return [Score.invalid(OVERALL, f"{problem} Leave that out, or name the overall one `{OVERALL}`.")]
            return [replace(self._one(item), metric=str(name)) for name, item in returned.items()]
        if isinstance(returned, list | tuple) and not _is_value_and_reason(returned):
            return [self._one(item) for item in returned]
        score = self._one(returned)
        is_part = not isinstance(score.metric, str) or score.metric.startswith(f"{OVERALL}:")
        return [score if is_part else replace(score, metric=OVERALL)]

    def _one(self, item: Any) -> Score:
        """Not yet checked, so its fields may hold anything."""
        if isinstance(item, Score):
            if isinstance(item.metric, str):
                return item
            return Score.invalid(OVERALL, "A Score's first argument is its name. Write Score(value=...).")
        if _is_value_and_reason(item):
            return Score(value=item[0], detail=item[1])
        if isinstance(item, Mapping) and _is_one_score(item):
            fields: Any = {field: item[key] for field, keys in _FIELDS.items() for key in keys[::-1] if key in item}
            return Score(**fields)
        libraries = {kind.__module__.partition(".")[0] for kind in type(item).__mro__}
        if "deepeval" in libraries and hasattr(item, "threshold"):
            return self._of_deepeval(item)
        if "ragas" in libraries and hasattr(item, "value"):
            word = item.value if isinstance(item.value, str) else None
            return Score(value=_WORDS.get(str(word).lower(), item.value), label=word, detail=item.reason)
        if all(hasattr(item, field) for field in ("name", "score", "metadata")):  # autoevals
            if error := getattr(item, "error", None):
                return Score.unmeasured(item.name, "grader_error", str(error))
            notes: Any = item.metadata or {}
            return Score(
                item.name, item.score, label=notes.get("choice"), detail=notes.get("rationale") or notes or None
            )
        return Score(value=item)

    def _of_deepeval(self, metric: Any) -> Score:
        name = getattr(metric, "__name__", None) or metric.name
        if self._metrics_seen.get(id(metric)) is metric:
            advice = "A DeepEval metric holds its last result, so runs cannot share one. Make it inside the function."
            return Score.invalid(name, advice)
        self._metrics_seen[id(metric)] = metric
        if metric.error:
            return Score.unmeasured(name, "grader_error", str(metric.error))
        passed = metric.success if self._threshold is None and metric.score is not None else None
        return Score(name, metric.score, passed, detail=metric.reason)

    def _metric_of(self, name: object) -> str:
        text = (self._text(name) or "")[:200]
        if text in ("", OVERALL, self._ref.id, self._metric):
            return self._metric
        return f"{self._metric}:{text.removeprefix(f'{self._metric}:').removeprefix(f'{OVERALL}:')}"

    def _checked(self, score: Score) -> Score:
        metric, is_reason = score.metric, score.reason in get_args(Reason)
        detail = self._text(score.detail if score.detail is not None or is_reason else score.reason)
        if score.status == "unmeasured":
            reason = score.reason if score.reason and is_reason else "missing_evidence"
            return Score.unmeasured(metric, reason, detail or "The function did not measure it.")
        if score.status != "measured":
            return Score.invalid(metric, detail or "The function reported it invalid.")
        value, passed, weight = _native(score.value), _native(score.passed), _native(score.weight)
        if value is None:
            value = passed
        if isinstance(value, bool) and self._is_ceiling:
            advice = "Under `lower_is_better`, True could be good or bad. Return a number, or drop `direction`."
            return Score.invalid(metric, advice)
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return Score.unmeasured(metric, "missing_evidence", f"The function gave {value}. {detail or ''}".strip())
        if problem := _problem(value, passed, weight):
            return Score.invalid(metric, (self._text(problem) or "")[:500])
        if passed is None and isinstance(value, bool):
            passed = value
        label = self._text(score.label)
        return Score(metric, float(value), passed, label and label[:200], weight, detail)

    def _apply_threshold(self, score: Score) -> None:
        if self._threshold is None or score.value is None or score.passed is not None:
            return
        is_ceiling = self._is_ceiling
        score.passed = score.value <= self._threshold if is_ceiling else score.value >= self._threshold
        if not score.passed and not score.detail:
            score.detail = (
                f"{score.value:g} is {'over' if is_ceiling else 'under'} the threshold of {self._threshold:g}."
            )

    def _overall(self, parts: list[Score]) -> list[Score]:
        """Where the function gives none, the run passes if all that can pass do."""
        if failed := [part.metric.removeprefix(f"{self._metric}:") for part in parts if part.passed is False]:
            return [Score(self._metric, float(self._is_ceiling), False, detail=f"Failed: {', '.join(failed)}.")]
        if unknown := next((part for part in parts if part.status != "measured"), None):
            return [replace(unknown, metric=self._metric, detail=f"{unknown.metric}: {unknown.detail}")]
        return [Score(self._metric, float(not self._is_ceiling), True)] if any(part.passed for part in parts) else []

    def _text(self, value: object) -> str | None:
        """Cut only after scrubbing, since a piece of a secret is not recognised."""
        if value is None:
            return None
        return self._scrub(as_text(plain(value))).replace("\0", "")[:MAX_DETAIL_CHARS]


def _is_value_and_reason(item: object) -> bool:
    return type(item) is tuple and len(item) == 2 and isinstance(item[1], str)


def _is_one_score(item: Mapping[Any, Any]) -> bool:
    """Not `{"name": 1, "value": 0}`, which scores two fields."""
    texts = (item.get(key) for field in ("metric", "detail") for key in _FIELDS[field])
    if any(isinstance(_native(text), int | float | Score) for text in texts):
        return False
    return item.keys() <= _KEYS and any(key in item for key in (*_FIELDS["value"], *_FIELDS["passed"]))


def _native(value: Any) -> Any:
    if getattr(value, "shape", None) in ((), (1,)) and hasattr(value, "item"):  # NumPy's, or a tensor
        return value.item()
    return float(value) if isinstance(value, Real | Decimal) and not isinstance(value, int) else value


def _problem(value: object, passed: object, weight: object) -> str | None:
    if not isinstance(value, int | float):
        return f"A score is a bool, a number or a Score, not {value!r} of the type {type(value).__name__}"
    if abs(value) >= _LARGEST:
        return "A score must be a finite number."
    if not isinstance(passed, bool | None):
        return f"`passed` must be True or False, not {passed!r}"
    if weight is not None and not (isinstance(weight, int | float) and 0 <= weight < _LARGEST):
        return f"`weight` must be a number from 0, not {weight!r}"
    return None
