"""Where two judges part over the same runs."""

import numpy as np

from everdict_dagster.operations.build.judges import judge_refs
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.past_gates import past_gates
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import JudgeRef, Score, ScoreRecord
from everdict_dagster.records.results.comparisons import Flip, JudgeDiff, JudgedTwice
from everdict_dagster.records.results.outcomes import Tally
from everdict_dagster.records.specs.project import SuiteSpec


def stored_judge(context: Context, suite: SuiteSpec, reference: str) -> JudgeRef:
    """The judge as it was when it last scored this suite, which a rubric or model that has moved on would hide."""
    for card in context.store.scorecards_by_any_judges(suite.id):
        for judge in card.judges:
            if reference == str(judge) or (judge.is_recorded and reference == judge.id):
                return judge
    return judge_refs(context, [reference])[0]


def judge_diff(context: Context, suite: SuiteSpec, before: str, after: str) -> JudgeDiff:
    judges = [stored_judge(context, suite, reference) for reference in (before, after)]
    flips, figures = [], {}
    for evaluation in context.store.evaluations(suite.id):
        old, new = (
            {(one.case_id, one.trial): one.score for one in overall_scores(context, evaluation, judge)}
            for judge in judges
        )
        pairs = [(run, old[run], new[run]) for run in old if run in new]
        if pairs:
            figures[evaluation.name] = (
                len(pairs),
                _figure([(case_id, was) for (case_id, _), was, _ in pairs]),
                _figure([(case_id, now) for (case_id, _), _, now in pairs]),
            )
        flips += [
            Flip(
                evaluation=evaluation.name,
                case_id=case_id,
                trial=trial,
                before=was.passed,
                after=now.passed,
                reason_before=was.detail,
                reason_after=now.detail,
            )
            for (case_id, trial), was, now in pairs
            if was.passed is not None and now.passed is not None and was.passed != now.passed
        ]
    if not figures:
        raise InputError(
            f"No run has scores of both {before} and {after}. Run `everdict rejudge {suite.id} --judge REF`."
        )

    def rank(value: float, side: int) -> int:
        sign = -1 if judges[side].direction == "lower_is_better" else 1
        return 1 + sum(sign * other[1 + side] > sign * value for other in figures.values())

    evaluations = [
        JudgedTwice(
            evaluation=name, runs=runs, before=was, after=now, rank_before=rank(was, 0), rank_after=rank(now, 1)
        )
        for name, (runs, was, now) in figures.items()
    ]
    return JudgeDiff(
        suite=suite.id,
        before=str(judges[0]),
        after=str(judges[1]),
        evaluations=evaluations,
        flips=flips,
        ranking_changed=any(one.rank_before != one.rank_after for one in evaluations),
        gates=past_gates(context, suite, *judges),
    )


def overall_scores(context: Context, evaluation: Evaluation, judge: JudgeRef) -> list[ScoreRecord]:
    with context.store.read(evaluation, [judge]) as reader:
        records = reader.score_records()
    return [one for one in records if one.score.metric == judge.metric and one.score.status == "measured"]


def _figure(scores: list[tuple[str, Score]]) -> float:
    """The pass rate, else the mean, of scores that each come with their case."""
    cases = np.unique([case_id for case_id, _ in scores], return_inverse=True)[1]
    values = [(score.value or 0) if score.passed is None else score.passed for _, score in scores]
    runs = np.bincount(cases).astype(float)
    return Tally(np.bincount(cases, np.array(values, float)).astype(float), runs, runs).mean or 0.0
