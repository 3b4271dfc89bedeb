"""Stored outputs under another version's labels. It is worked out when asked for: nothing runs, nothing is stored."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from everdict_dagster.judges.evidence import shown_to
from everdict_dagster.judges.judged_items import JudgedItemsJudge
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.operations.context import Context
from everdict_dagster.records.data.cases import case_digest
from everdict_dagster.records.data.evaluations import DatasetRef, Evaluation
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.results.outcomes import MetricOutcome, Outcomes, Tally
from everdict_dagster.records.specs.judges import BuiltinJudgeSpec

_MAY_READ_LABELS = ("python", "code")


def stored_runs(context: Context, evaluation: Evaluation) -> Iterator[Run]:
    with context.store.read(evaluation) as reader:
        run_ids = {run_id for (run_id,) in reader.rows(f"SELECT run_id FROM {reader.runs}")}
    return context.store.stream_runs(evaluation, run_ids)


def relabelled(context: Context, outcomes: Outcomes, judged_set: DatasetRef | None) -> Outcomes:
    """As if its cases had carried this version's labels. One that differs in more than that is still another case."""
    evaluation = outcomes.evaluation
    own = evaluation.judged_set
    if not (own and judged_set) or own.id != judged_set.id or own.digest == judged_set.digest:
        return outcomes
    if any(judge.kind in _MAY_READ_LABELS for judge in outcomes.judges):  # their stored scores may be out of date
        return outcomes
    judges = [
        JudgedItemsJudge(ref, spec)
        for ref in outcomes.judges
        if ref.is_pooled and isinstance(spec := context.resolve("judge", str(ref)), BuiltinJudgeSpec)
    ]
    labels = {case.id: case.judged for case in context.store.cases(judged_set.digest)}
    places = {case_id: place for place, case_id in enumerate(outcomes.case_ids)}
    digests, user = list(outcomes.case_digests), {"user": evaluation.user} if evaluation.user else {}
    scores: list[tuple[int, Score]] = []
    for run in stored_runs(context, evaluation):
        if (place := places.get(run.case.id)) is None:  # it has arrived since
            continue
        if run.case.judged and (judged := labels.get(run.case.id)):
            run.case = run.case.replace(judged=judged)
            digests[place] = digests[place] and case_digest(run.case.to_json() | user)
        scores += [(place, score) for judge in judges for score in _scores(judge, run)]
    stale = tuple(f"{judge.ref.metric}:" for judge in judges)
    kept = {name: metric for name, metric in outcomes.metrics.items() if not f"{name}:".startswith(stale)}
    return replace(outcomes, case_digests=digests, metrics=kept | pooled(scores, len(places)))


def _scores(judge: JudgedItemsJudge, run: Run) -> Sequence[Score]:
    try:
        scores: Sequence[Score] = shown_to(judge, run)
    except CannotJudgeError as skip:
        return [Score.unmeasured(judge.ref.metric, skip.reason, skip.detail)]
    return scores


def pooled(scores: Iterable[tuple[int, Score]], cases: int) -> dict[str, MetricOutcome]:
    """Scores, each with its case's place, summed as the store sums those of `judged-items`."""
    by_metric = defaultdict(list)
    for place, score in scores:
        by_metric[score.metric].append((place, score))
    return {name: _outcome(by_metric[name], cases) for name in sorted(by_metric)}


def _outcome(scores: list[tuple[int, Score]], cases: int) -> MetricOutcome:
    total, weight, trials = np.zeros((3, cases))
    values: Mapping[int, list[float]] = defaultdict(list)
    for place, score in scores:
        if score.value is not None:
            total[place] += score.value * (score.weight or 1)
            weight[place] += score.weight or 1
            trials[place] += 1
            values[place].append(score.value)
    seen = [value for of_case in values.values() for value in of_case]
    return MetricOutcome(
        Tally(total, weight, trials, is_pooled=True),
        "higher_is_better",
        count=len(seen),
        unmeasured=len(scores) - len(seen),
        lowest=min(seen, default=None),
        highest=max(seen, default=None),
        binary=bool(seen) and set(seen) <= {0, 1},
        varying=sum(len(set(of_case)) > 1 for of_case in values.values()),
    )
