"""`everdict calibrate`: a judge against people."""

from collections.abc import Sequence

import numpy as np

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.compare import overall_scores, stored_judge
from everdict_dagster.operations.results.sample import majority, whole_judgments
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.judgments import Judgment
from everdict_dagster.records.data.scores import JudgeRef, Score
from everdict_dagster.records.results.calibration import Agreement, Calibration, Disagreement
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.stats import agreement, paired


def calibrate(context: Context, suite: SuiteSpec, references: Sequence[str], evaluation: str | None) -> Calibration:
    """One judge is shown beside its other versions. Several are shown beside each other."""
    if evaluation:
        context.store.evaluation(suite.id, evaluation)
    judgments, weights = whole_judgments(context, suite.id, evaluation), context.store.judgments.weights()
    majorities = {run_id: majority(group, weights) for run_id, group in judgments.items()}
    people = {run_id: said for run_id, said in majorities.items() if said is not None}
    names = {group[0].evaluation for group in judgments.values()}

    results: list[Agreement] = []
    first: dict[str, bool] = {}
    for judge in _judges(context, suite, references):
        scores = _verdicts(context, suite, names, judge)
        right = {run_id: scores[run_id].passed == said for run_id, said in people.items() if run_id in scores}
        result = _agreement(judge, scores, right, judgments).replace(unmeasured=len(people) - len(right))
        if not results:
            first = right
        elif shared := [run_id for run_id in right if run_id in first]:
            places = np.unique([judgments[run_id][0].case_id for run_id in shared], return_inverse=True)[1]
            gains = np.array([right[run_id] - first[run_id] for run_id in shared], float)
            by_case = np.bincount(places, gains).astype(float)
            result = result.replace(accuracy_delta=float(gains.mean()), p_value=paired.sign_flip_p(by_case))
        results.append(result)
    votes = [(yes := sum(one.verdict == "yes" for one in group), len(group) - yes) for group in judgments.values()]
    return Calibration(
        **dict(results[0]),
        suite=suite.id,
        ties=len(judgments) - len(people),
        people=agreement.among_people(votes),
        others=results[1:],
    )


def _judges(context: Context, suite: SuiteSpec, references: Sequence[str]) -> list[JudgeRef]:
    used = {judge.digest: judge for card in context.store.scorecards_by_any_judges(suite.id) for judge in card.judges}
    if not references:
        if not (references := [judge.id for judge in used.values() if judge.gives_verdict is not False]):
            raise InputError(f"No judge has passed or failed a run of the suite {suite.id!r} yet.")
        references = list(dict.fromkeys(references))
    own = dict(zip(suite.judge_ids, suite.judges, strict=True))
    named = [stored_judge(context, suite, own.get(reference, reference)) for reference in references]
    for judge in named:
        if judge.gives_verdict is False:
            raise InputError(f"{judge} gives no pass or fail, so there is nothing to hold against people's yes or no.")
    versions = [judge for judge in used.values() if judge.id == named[0].id and judge.gives_verdict is not False]
    return list({judge.digest: judge for judge in (*named, *(versions if len(named) == 1 else ()))}.values())


def _verdicts(context: Context, suite: SuiteSpec, names: set[str], judge: JudgeRef) -> dict[str, Score]:
    return {
        record.run_id: record.score
        for name in names
        if (evaluation := context.store.find(suite.id, name))
        for record in overall_scores(context, evaluation, judge)
        if record.score.passed is not None
    }


def _agreement(
    judge: JudgeRef, scores: dict[str, Score], right: dict[str, bool], judgments: dict[str, list[Judgment]]
) -> Agreement:
    said = [bool(scores[run_id].passed) for run_id in right]
    table = agreement.confusion(said, [passed == agrees for passed, agrees in zip(said, right.values(), strict=True)])
    cases = [judgments[run_id][0].case_id for run_id in right]
    accuracy = agreement.accuracy(list(right.values()), cases)
    kappa, kappa_ci = agreement.cohens_kappa(table, len(set(cases)))
    return Agreement(
        judge=judge.id if judge.is_recorded else str(judge),
        n=len(right),
        unmeasured=0,
        accuracy=accuracy.mean,
        accuracy_ci=accuracy.ci,
        kappa=kappa,
        kappa_ci=kappa_ci,
        confusion=table,
        disagreements=[
            _disagreement(scores[run_id], judgments[run_id]) for run_id, agrees in right.items() if not agrees
        ],
    )


def _disagreement(score: Score, group: list[Judgment]) -> Disagreement:
    return Disagreement(
        evaluation=group[0].evaluation,
        case_id=group[0].case_id,
        trial=group[0].trial,
        run_id=group[0].run_id,
        judge_passed=bool(score.passed),
        judge_reason=score.detail,
        people_reasons=[f"{one.person} ({one.verdict}): {one.reason}" for one in group if one.reason],
    )
