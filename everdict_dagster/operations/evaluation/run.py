"""Beginning an evaluation of an agent."""

from dataclasses import dataclass

from everdict_dagster.judges.slots import check_graders
from everdict_dagster.operations.build import datasets
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.opened_files import OpenedFiles
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.results import baselines
from everdict_dagster.records.data.evaluations import Evaluation, HarnessRef, Subset, now
from everdict_dagster.records.data.runs import Run, new_id
from everdict_dagster.store import owners

_RECENT_EVALUATIONS = 20


@dataclass(frozen=True)
class Batch:
    """The evaluations of one command. Those that nobody named end in the same stamp."""

    stamp: str
    harnesses: list[HarnessRef]


def new_stamp() -> str:
    return f"{now():%Y%m%d-%H%M%S}-{new_id()[:4]}"


def begin_evaluation(plan: Plan, *, name: str | None, subset: Subset | None, batch: Batch | None = None) -> Evaluation:
    """Everything is checked before anything is written."""
    store, suite, agent = plan.context.store, plan.suite, plan.agent
    assert agent is not None
    with datasets.read_dataset(plan.context, suite, agent.why_not_runnable) as dataset:
        cases = len(datasets.select(dataset.tags, subset)) if subset else dataset.ref.cases
        directions = dataset.grader_directions
        header = Evaluation(
            suite=suite.id,
            name=name or f"{agent.ref}@{batch.stamp if batch else new_stamp()}",
            cases=cases,
            runs=cases * suite.first_trials,
            trials=suite.first_trials,
            auto_trials=suite.has_auto_trials,
            dataset=dataset.ref,
            harness=agent.ref,
            user=agent.user.digest if agent.user else None,
            subset=subset,
            recorded=[] if directions is None else [plan.graders.ref.replace(directions=directions)],
            started_by=None if name else owners.this_process(),
        )
        if not name:
            together = batch.harnesses if batch else []
            earlier = _stopped_early(plan, header, together) or _abandoned(plan.context, header, together)
            if earlier and not (plan.promote and earlier.stopped_early):
                header = earlier
        if store.check_resumes(header):
            OpenedFiles(plan.context, header).check_unchanged()
        store.registry.check([dataset.entry])
        plan.check_new(header, dataset.tags)
        plan.check_slots(Run(case, []) for case in dataset.cases(plan.context, suite.dataset or ""))
        for case in dataset.cases(plan.context, suite.dataset or "") if directions is not None else ():
            check_graders(Run(case, []))
        agent.harness.prepare()
        dataset.publish(store)
    store.registry.register([dataset.entry, *plan.entries])
    return store.begin(header)


def _stopped_early(plan: Plan, header: Evaluation, together: list[HarnessRef]) -> Evaluation | None:
    """The same command without the flag completes the one that it has just made."""
    for last in reversed(plan.context.store.evaluations(header.suite, last=len(together) or 1)):
        if last.stopped_early and last.started_by and not plan.stop_early and not last.differences(header):
            return None if OpenedFiles(plan.context, last).changed() else last
    return None


def _abandoned(context: Context, header: Evaluation, together: list[HarnessRef]) -> Evaluation | None:
    """The same unnamed evaluation, left without a scorecard by this process or by one that has gone.

    One that was finished counts while another of its batch, among the harnesses `together` with it now, was not.
    """
    recent = context.store.evaluations(header.suite, last=_RECENT_EVALUATIONS + 2 * len(together))

    def is_unfinished(earlier: Evaluation) -> bool:
        stamp = "@" + earlier.name.rpartition("@")[2]
        batch = [one for one in recent if one.harness in together and one.name.endswith(stamp)]
        return not all(baselines.is_finished(context, one) for one in (earlier, *batch))

    for earlier in reversed(recent):
        if (
            earlier.started_by
            and not earlier.differences(header)
            and (earlier.started_by == header.started_by or owners.is_gone(earlier.started_by))
            and is_unfinished(earlier)
            and not OpenedFiles(context, earlier).changed()
        ):
            return earlier
    return None
