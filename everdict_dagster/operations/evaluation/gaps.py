"""What the store lacks of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.build import datasets
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.extents import trials_by_case
from everdict_dagster.store import marks
from everdict_dagster.store.work import WHOLE, Shard


@dataclass(frozen=True)
class Gaps:
    evaluation: Evaluation
    trials: set[tuple[int, int]]
    """The positions and trials that the agent has yet to run."""
    unjudged: dict[Judge, set[str]]
    """For each judge, the ids of the stored runs that it has yet to score."""

    @cached_property
    def run_ids(self) -> set[str]:
        return set().union(*self.unjudged.values())

    @property
    def runs(self) -> int:
        return len(self.trials) + len(self.run_ids)

    @property
    def judges_with_work(self) -> list[Judge]:
        return [judge for judge, run_ids in self.unjudged.items() if run_ids or self.trials]


def find_gaps(plan: Plan, evaluation: Evaluation, judges: Sequence[Judge], shard: Shard = WHOLE) -> Gaps:
    judges = [judge for judge in plan.judges_of(evaluation) if judge in judges]
    if not plan.agent and (not judges or _is_marked(plan, evaluation)):
        return Gaps(evaluation, set(), {judge: set() for judge in judges})
    if evaluation.name in plan.at_hand and not _has_scores(plan, evaluation, judges):
        run_ids = {run.id for run in plan.at_hand[evaluation.name] if shard.has(run.position, run.trial)}
        return Gaps(evaluation, set(), dict.fromkeys(judges, run_ids))
    with plan.context.store.read(evaluation, [judge.ref for judge in judges]) as reader:
        unjudged = {judge: reader.unjudged(judge.ref, shard, failed_too=plan.fresh) for judge in judges}
        trials = _trials(plan, evaluation, shard) - reader.finished_runs() if plan.agent else set()
    return Gaps(evaluation, trials, unjudged)


def _has_scores(plan: Plan, evaluation: Evaluation, judges: Sequence[Judge]) -> bool:
    scores = plan.context.store.scores
    return any(scores.paths(evaluation.suite, evaluation.name, judge.ref.digest) for judge in judges)


def _is_marked(plan: Plan, evaluation: Evaluation) -> bool:
    """A mark does not tell whether a judge gave up on a run, which `fresh` takes for a gap."""
    store, digests = plan.context.store, [judge.ref.digest for judge in plan.judges_of(evaluation)]
    return not plan.fresh and marks.is_marked(store.runs, store.scores, (evaluation.suite, evaluation.name), digests)


def _trials(plan: Plan, evaluation: Evaluation, shard: Shard) -> set[tuple[int, int]]:
    assert evaluation.dataset is not None
    tags = dict(plan.context.store.case_tags(evaluation.dataset.digest))
    chosen = set(datasets.select(tags, evaluation.subset)) if evaluation.subset else tags
    trials = trials_by_case(evaluation.name, list(tags), evaluation.extent)
    return {
        (position, trial)
        for position, case_id in enumerate(tags)
        for trial in range(trials[position])
        if case_id in chosen and shard.has(position, trial)
    }
