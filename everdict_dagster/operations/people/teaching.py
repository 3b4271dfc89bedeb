"""Which runs people's labels would teach the most about: those that the judges are least sure of."""

from collections import Counter

import numpy as np

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.people.alignment.labelled import split_of
from everdict_dagster.operations.results.judge_diff import overall_scores
from everdict_dagster.records.base.json import fingerprint
from everdict_dagster.records.data.scores import ScoreRecord
from everdict_dagster.records.results.outcomes import Floats
from everdict_dagster.store.run_index import RunIndex

_SPLIT, _NEAR_THE_CUT, _FLAKY = 2.0, 1.0, 0.5
"""Where judges differ, one of them is surely wrong. The other signs only make that likelier."""


def most_telling(context: Context, index: RunIndex) -> list[str]:
    """No label bears on the order, so it holds still while people work through it."""
    doubt, rows = _doubt(context, index), np.flatnonzero(index.has_output).tolist()
    # Nothing may be learnt from a held-out case, and hard ones picked for it would skew the held-out agreement.
    held_out = index.facts.get("held out", lambda: _held_out(index))
    rows = [row for row in rows if index.run_ids[row] not in held_out]
    rows.sort(key=lambda row: (-doubt[row], fingerprint(index.run_ids[row].encode())))
    cases, alike, places = Counter[str](), Counter[tuple[int, float, int]](), {}
    for row in rows:
        # A second trial of a case teaches less than a first. Among equals, passes and failures take turns.
        repeat = cases[index.case_ids[row]]
        kind = (repeat, doubt[row], int(index.verdicts[row]))
        places[row] = (repeat, -doubt[row], alike[kind])
        cases[index.case_ids[row]] += 1
        alike[kind] += 1
    return [index.run_ids[row] for row in sorted(rows, key=places.__getitem__)]


def _held_out(index: RunIndex) -> set[str]:
    return {run.id for run in index.store.stream_runs(index.evaluation, set(index.run_ids)) if split_of(run) == "test"}


def _doubt(context: Context, index: RunIndex) -> Floats:
    yes, no, nearness = np.zeros((3, len(index)))
    for judge in index.judges:
        records = [one for one in overall_scores(context, index.evaluation, judge) if one.run_id in index.row_of]
        rows = np.array([index.row_of[one.run_id] for one in records], int)
        yes[rows] += [one.score.passed is True for one in records]
        no[rows] += [one.score.passed is False for one in records]
        nearness[rows] = np.maximum(nearness[rows], _nearness(records))
    passes, failures, _ = index.case_counts
    flaky = _evenness(passes.astype(float), failures.astype(float))[index.positions]
    doubt: Floats = np.round(_SPLIT * _evenness(yes, no) + _NEAR_THE_CUT * nearness + _FLAKY * flaky, 6)
    return doubt


def _evenness(one: Floats, other: Floats) -> Floats:
    """1 for an even split, and 0 where all agree."""
    evenness: Floats = 2 * np.minimum(one, other) / np.maximum(one + other, 1)
    return evenness


def _nearness(records: list[ScoreRecord]) -> Floats:
    """1 at the judge's cut between pass and fail, or at its median if it has none, and 0 at the farthest score."""
    values = np.array([one.score.value or 0.0 for one in records])
    if len(np.unique(values)) < 3:
        return np.zeros(len(records))
    passing, failing = (values[np.array([one.score.passed is side for one in records])] for side in (True, False))
    cut = float(np.median(values))
    if len(passing) and len(failing):
        lower, upper = sorted((passing, failing), key=lambda side: side.mean())
        cut = (lower.max() + upper.min()) / 2
    elif len(passing) or len(failing):
        cut = values.min() if len(passing) else values.max()
    distance = np.abs(values - cut)
    nearness: Floats = 1 - distance / distance.max()
    return nearness
