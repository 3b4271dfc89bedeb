"""What a code judge printed, as scores."""

import math
from typing import get_args

from everdict_dagster.judges.last_json import last_json
from everdict_dagster.records.base.json import Json, as_text, plain
from everdict_dagster.records.data.scores import Reason, Score

MAX_DETAIL_CHARS = 20_000


def read_scores(stdout: str, overall: str | None) -> list[Score]:
    """Raises ValueError, with a phrase about the output, if it holds no verdict.

    The metric `judge` becomes `overall`. With None, as for a case's grader, names stay as printed.
    """
    if not stdout.strip():
        raise ValueError("is empty")
    printed = last_json(stdout)
    rows = printed if isinstance(printed, list) else [printed]
    if not rows:
        raise ValueError("ends in an empty list")
    for row in rows:
        if not isinstance(row, dict) or not isinstance(row.get("metric"), str):
            raise ValueError(
                f'ends in a value that is not a score such as {{"metric": "judge", "value": 1}}: {_text(row)[:200]}'
            )
    scores: dict[str, Score] = {}
    for row in rows:
        score = _score(row, overall)
        twice = score.metric in scores
        scores[score.metric] = Score.invalid(score.metric, "The metric was printed more than once.") if twice else score
    return list(scores.values())


def _text(value: Json) -> str:
    return as_text(plain(value))[:MAX_DETAIL_CHARS]


def _is_number(value: Json) -> bool:
    return type(value) in (int, float) and abs(value) < 1e150 and math.isfinite(value)  # squares must be finite too


def _score(row: dict[str, Json], overall: str | None) -> Score:
    printed = _text(row["metric"])[:200].replace("\0", "")
    first, colon, rest = printed.partition(":")
    if overall and (first != "judge" or (colon and not rest)):
        hint = f"A metric is `judge` or starts with `judge:`. Print 'judge:{printed}', not '{printed}'."
        return Score.invalid(printed or overall, hint)
    metric = overall + colon + rest if overall else printed or "script"
    detail = None if row.get("detail") is None else _text(row["detail"])
    status = row.get("status")
    if status == "unmeasured":
        reason: Reason = row["reason"] if row.get("reason") in get_args(Reason) else "unsupported"
        return Score(metric, status=status, reason=reason, detail=detail, retryable=row.get("retryable") is True)
    if status == "invalid":
        return Score.invalid(metric, detail or "The judge reported it invalid.")
    if status is None and row.get("pass") is None and (detail or "").startswith(("[grader-error]", "skipped: ")):
        return Score.unmeasured(metric, "grader_error" if row["detail"][0] == "[" else "unsupported", detail or "")
    if problem := _problem(row):
        return Score.invalid(metric, problem)
    label = None if row.get("label") is None else _text(row["label"])[:200]
    return Score(metric, float(row["value"]), row.get("pass"), label, row.get("weight"), detail)


def _problem(row: dict[str, Json]) -> str | None:
    if row.get("status") not in (None, "measured"):
        return f"`status` must be measured, unmeasured or invalid, not {row['status']!r:.60}."
    if not _is_number(row.get("value")):
        hint = " Put true or false in `pass`, and 1 or 0 in `value`." if isinstance(row.get("value"), bool) else ""
        return f"`value` must be a finite number, not {row.get('value')!r:.60}.{hint}"
    if "passed" in row and "pass" not in row:
        return "The verdict's key is `pass`, not `passed`."
    if not isinstance(row.get("pass"), bool | None):
        return f"`pass` must be true or false, not {row['pass']!r:.60}."
    if row.get("weight") is not None and not (_is_number(row["weight"]) and row["weight"] >= 0):
        return f"`weight` must be a number from 0, not {row['weight']!r:.60}."
    return None
