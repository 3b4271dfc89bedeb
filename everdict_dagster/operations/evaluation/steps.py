"""An evaluation taken one step at a time, as an orchestrator does. Each step does only what is missing."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.build import datasets
from everdict_dagster.operations.build.harnesses import Agent, build_agent, default_harness
from everdict_dagster.operations.build.judges import kind_of
from everdict_dagster.operations.evaluation import batch_awaiting
from everdict_dagster.operations.evaluation.batch_rules import refuse_stopping_early
from everdict_dagster.operations.evaluation.batch_status import AwaitingBatchError
from everdict_dagster.operations.evaluation.budget import raise_refusals
from everdict_dagster.operations.evaluation.complete import score_recorded_outputs
from everdict_dagster.operations.evaluation.extending import Extending
from everdict_dagster.operations.evaluation.finish import finish
from everdict_dagster.operations.evaluation.overview import Overview
from everdict_dagster.operations.evaluation.pipeline import fill
from everdict_dagster.operations.evaluation.plan import Backfill, Plan, make_plan
from everdict_dagster.operations.evaluation.run import begin_evaluation
from everdict_dagster.operations.evaluation.watch import Watch
from everdict_dagster.operations.results.scorecard import compute_scorecard
from everdict_dagster.records.base.errors import EverdictError, InputError
from everdict_dagster.records.data.arrivals import Arrival
from everdict_dagster.records.data.evaluations import DatasetRef, Evaluation
from everdict_dagster.records.data.scores import JudgeRef, ScoreRecord
from everdict_dagster.records.results.scorecards import Scorecard, Spend
from everdict_dagster.store.batches import Batches
from everdict_dagster.store.work import WHOLE, Shard

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunsSummary:
    evaluation: Evaluation
    digest: str
    statuses: dict[str, int]
    tool_calls: int
    spend: Spend


@dataclass(frozen=True)
class Choice:
    """What one Dagster run has chosen."""

    versions: Sequence[str] = ()
    """References, in place of the suite's."""
    scoring: Collection[str] = ()
    """The ids of the judges whose scores it makes."""
    backfill: str | None = None
    """Its id, if it runs no agent."""
    collects: bool = False
    """It goes on with work that was left until a batch had ended."""


class Steps(Overview):
    def freeze_dataset(self) -> tuple[DatasetRef, Counter[str]]:
        """Returns it, with the number of cases of each tag."""
        with datasets.read_dataset(self._context, self.suite) as dataset:
            dataset.freeze(self._store)
        return dataset.ref, Counter(tag for tags in dataset.tags.values() for tag in tags)

    def prepare_judges(self) -> None:
        plan = make_plan(self._context, self.suite)
        plan.prepare(plan.judges)

    def run(self, name: str, choice: Choice, shard: Shard = WHOLE) -> None:
        """The runs of the key's harness, or of a file that has arrived. Each is judged as it ends."""
        if self.suite.policy.stop_early:  # which needs every verdict as it goes, so one step does all
            if shard.number:
                return
            shard = WHOLE
        stored = self._store.find(self.suite.id, name)
        watch = Watch(self._context, self.suite) if self.suite.watch else None
        has_arrived = watch is not None and watch.owns(name, stored)
        if has_arrived and shard.number:
            return
        is_import = has_arrived or (stored and stored.import_digest)
        agent = None if is_import else self._agent_for(name)
        plan = self._plan([name], choice.versions, agent=agent)
        refuse_stopping_early(plan)
        following = [judge for judge in plan.judges if judge.ref.id in choice.scoring]
        plan.prepare(following)  # if this Dagster run's judges cannot work, say so before the agent is paid for
        if watch and has_arrived:
            stored, shard = watch.bring_in(plan, name), WHOLE
        elif agent:
            stored = begin_evaluation(plan, name=name, subset=stored.subset if stored else None)
        assert stored is not None
        joining = list(filter(_joins_other_steps, following))
        with self.leaving_batches([name]):
            if agent and shard == WHOLE and (plan.stop_early or joining == plan.judges):
                score_recorded_outputs(plan, stored)
                Extending(plan, stored).run()
            else:
                self._fill(plan, [stored], [plan.graders, *joining], shard)
        # A judge's own step says whether its provider refused it.
        raise_refusals([*(plan.agent.refusers if plan.agent else ()), plan.graders.model])

    def arrivals(self, seen: set[str]) -> tuple[dict[str, Arrival], set[str]]:
        return Watch(self._context, self.suite).waiting(seen)

    def runs(self, name: str) -> RunsSummary:
        evaluation = self._evaluation(name)
        with self._store.read(evaluation) as reader:
            spend = Spend.of(reader.harness_usage())
            return RunsSummary(evaluation, reader.runs_digest(), reader.run_statuses(), reader.tool_calls(), spend)

    def judge(self, names: Sequence[str], judge_id: str, choice: Choice, shard: Shard = WHOLE) -> int | None:
        """Returns how many runs lacked a score, or None if some await a batch.

        One step of a backfill does the others' work too, all at once.
        """
        limit = self.suite.backfill_budget
        backfill = Backfill(choice.backfill, limit) if choice.backfill and limit else None
        plan = self._plan(names, choice.versions, backfill=backfill, resubmits=not choice.collects)
        [own] = [judge for judge in plan.judges if judge.ref.id == judge_id]
        together = [judge for judge in plan.judges if judge.ref.id in choice.scoring and _joins_other_steps(judge)]
        leads = choice.backfill and own is min(together, key=lambda judge: judge.ref.id, default=None)
        count = None
        with self.leaving_batches([]):
            count = self._fill(plan, list(map(self._evaluation, names)), together if leads else [own], shard)
        raise_refusals([own.model])
        return count

    @contextmanager
    def leaving_batches(self, names: Sequence[str]) -> Iterator[None]:
        """Ends the block at a batch that has not ended, be it a baseline's. These evaluations then await it."""
        try:
            yield
        except AwaitingBatchError as awaited:
            for token in awaited.tokens:
                Batches(self._store, self.suite.id).leave(token, names)
            _log.info("A batch has yet to end. The suite's batch sensor will launch the run that goes on from here.")

    def awaiting_batches(self, names: Sequence[str], versions: Sequence[str] = ()) -> list[str]:
        return batch_awaiting.awaiting(self._context, self.suite.id, names, self.judge_refs(versions))

    def to_collect(self, judges: Sequence[JudgeRef], busy: set[str]) -> dict[str, batch_awaiting.Sequel]:
        due = batch_awaiting.to_collect(self._context, self.suite.id, judges, busy)
        return {name: due[name] for name in self.with_all_runs(list(due))}

    def add_trials(self, name: str, versions: Sequence[str]) -> None:
        """Where judges had steps of their own, only now is it known whether more trials would decide anything."""
        plan, evaluation = self._plan([name], versions), self._evaluation(name)
        score_recorded_outputs(plan, evaluation)
        if Extending(plan, evaluation).next_extent() and (agent := self._agent_for(name)):
            plan = self._plan([name], versions, agent=agent)
            Extending(plan, begin_evaluation(plan, name=name, subset=evaluation.subset)).run()

    def scores(self, name: str, reference: str) -> Scorecard:
        """A scorecard of this one judge. It is not stored."""
        return compute_scorecard(self._context, self.suite, self._evaluation(name), self.judge_refs([reference]))[0]

    def score_records(self, name: str, reference: str) -> list[ScoreRecord]:
        with self._store.read(self._evaluation(name), self.judge_refs([reference])) as reader:
            return reader.score_records()

    def scorecard(self, name: str, versions: Sequence[str] = ()) -> Scorecard:
        plan, evaluation = self._plan([name], versions), self._evaluation(name)
        self._fill(plan, [evaluation], [plan.graders] if evaluation.graders else [], WHOLE)  # they have no step
        score_recorded_outputs(plan, evaluation)
        return finish(plan, evaluation)

    def why_keep_scorecard(self, name: str, versions: Sequence[str]) -> str | None:
        """A decision is not given up for one by judges that measured nothing."""
        plan, evaluation, own = self._plan([name], versions), self._evaluation(name), self.own_scorecard(name)
        judges = plan.refs_of(evaluation)
        if own is None or own.unfit or own.judges == judges or not plan.by_own_judges:
            return None
        self._fill(plan, [evaluation], [plan.graders] if evaluation.graders else [], WHOLE)
        card = compute_scorecard(self._context, self.suite, evaluation, judges)[0]
        causes = [problem.detail for problem in card.problems if problem.source != "agent"]
        return card.unfit and " ".join([f"The scorecard of {name!r} stays as it was.", card.unfit, *causes[:1]])

    def _agent_for(self, name: str) -> Agent | None:
        """None for an evaluation that has all its runs, of an earlier state of the agent or the dataset."""
        if why := self.cannot_run([name]).get(name):
            current = " or ".join(map(repr, self.current_keys()))
            raise InputError(f"{why} For things as they are now, materialize the key {current}." if current else why)
        has_runs = self.with_all_runs([name])
        try:
            agent = build_agent(self._context, default_harness(self._context, self.suite, name))
            if has_runs:
                begin_evaluation(self._plan([name], (), agent=agent), name=name, subset=self._evaluation(name).subset)
        except EverdictError as cause:
            if not has_runs:
                raise
            _log.warning("%s stays as it is, and no agent runs. For things as they are now, take the newest key.", name)
            _log.info("%s", cause)
            return None
        return agent

    def _plan(
        self,
        names: Sequence[str],
        versions: Sequence[str],
        *,
        agent: Agent | None = None,
        backfill: Backfill | None = None,
        resubmits: bool = False,
    ) -> Plan:
        """Only a judge's own step `resubmits` what failed in a batch, or each step would undo the last one's wait."""
        plan = make_plan(
            self._context, self.suite, evaluations=names, agent=agent, other_judges=versions, backfill=backfill
        )
        return replace(plan, leaves_batches=True, only_collects=not resubmits)

    def _fill(self, plan: Plan, evaluations: Sequence[Evaluation], judges: Sequence[Judge], shard: Shard) -> int:
        for evaluation in evaluations:
            plan.check(evaluation)
        self._store.registry.register(plan.entries)
        return fill(plan, evaluations, judges, shard)

    def _evaluation(self, name: str) -> Evaluation:
        return self._store.evaluation(self.suite.id, name)


def _joins_other_steps(judge: Judge) -> bool:
    """One that uses batches does not: what failed in one step would be submitted again by the next."""
    return kind_of(judge.ref).runs_in != "docker" and not judge.batch
