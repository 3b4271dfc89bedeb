"""Beginning an evaluation, and running the agent on the cases that it lacks."""

from collections.abc import Iterator, Sequence

from everdict_dagster.harnesses.command import CommandHarness
from everdict_dagster.operations.build import datasets
from everdict_dagster.operations.build.harnesses import Agent
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation import loop
from everdict_dagster.operations.evaluation.budget import budget_of, check_priced, raise_refusals, stop_if_refused
from everdict_dagster.operations.evaluation.judge import graders_ref
from everdict_dagster.providers.budget import spend_from
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import Evaluation, Subset, now
from everdict_dagster.records.data.runs import new_id
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.sandbox import owners
from everdict_dagster.store import tables
from everdict_dagster.store.registry import Entry

_RECENT_EVALUATIONS = 20


def begin_evaluation(
    context: Context,
    suite: SuiteSpec,
    agent: Agent,
    *,
    name: str | None,
    subset: Subset | None,
    also_register: Sequence[Entry] = (),
) -> Evaluation:
    """Everything is checked before anything is written."""
    store = context.store
    with datasets.read_dataset(context, suite) as dataset:
        cases = len(datasets.select(dataset.tags, subset)) if subset else dataset.ref.cases
        if dataset.not_runnable and isinstance(agent.harness, CommandHarness):
            raise InputError(dataset.not_runnable)
        directions = dataset.grader_directions
        header = Evaluation(
            suite=suite.id,
            name=name or f"{agent.ref}@{now():%Y%m%d-%H%M%S}-{new_id()[:4]}",
            cases=cases,
            runs=cases * suite.trials,
            trials=suite.trials,
            dataset=dataset.ref,
            harness=agent.ref,
            subset=subset,
            recorded=[] if directions is None else [graders_ref(context, suite, directions)],
            started_by=None if name else owners.this_process(),
        )
        header = header if name else _abandoned(context, header) or header
        entries = [dataset.entry, *agent.entries, *also_register]
        store.check_resumes(header)
        store.registry.check(entries)
        check_priced(suite, [agent.model])
        agent.harness.prepare()
        context.redact_text("")  # a hook that cannot work must not cost a run
        store.prepare()
        dataset.publish(store)
    store.registry.register(entries)
    return store.begin(header)


def _abandoned(context: Context, header: Evaluation) -> Evaluation | None:
    """The same unnamed evaluation, left without a scorecard by this process or by one that has gone."""
    for earlier in reversed(context.store.evaluations(header.suite, last=_RECENT_EVALUATIONS)):
        if (
            earlier.started_by
            and not earlier.differences(header)
            and (earlier.started_by == header.started_by or owners.is_gone(earlier.started_by))
            and context.store.scorecard(earlier.suite, earlier.name) is None
        ):
            return earlier
    return None


def run_missing(
    context: Context,
    evaluation: Evaluation,
    agent: Agent,
    *,
    panel: Sequence[JudgeRef],
    shard: int = 0,
    shards: int = 1,
) -> None:
    assert evaluation.dataset is not None
    store, digest = context.store, evaluation.dataset.digest
    with store.read(evaluation) as reader:
        finished = reader.finished_runs()
    tags = dict(store.case_tags(digest))
    chosen = set(datasets.select(tags, evaluation.subset) if evaluation.subset else tags)

    def missing_trials(position: int, case_id: str) -> Iterator[int]:
        for trial in range(evaluation.trials if case_id in chosen else 0):
            if (position + trial) % shards == shard and (position, trial) not in finished:
                yield trial

    total = sum(1 for position, case_id in enumerate(tags) for _ in missing_trials(position, case_id))
    if not total:
        return

    budget = budget_of(context, evaluation, panel, shards)

    async def attempt(item: tuple[int, Case, int]) -> loop.Attempt | None:
        position, case, trial = item
        spend_from(budget)
        if not budget.admit():
            return None
        run = context.redact(context.without_keys(await agent.harness.run(case)))
        run.position, run.trial, run.id = position, trial, evaluation.run_id(run.id)
        row = tables.run_row(evaluation, run)
        return loop.Attempt(
            (evaluation.suite, evaluation.name), row, retry=run.status == "infra_failed" and not agent.model
        )

    async def fill() -> None:
        cases = enumerate(store.cases(digest))
        items = ((position, case, trial) for position, case in cases for trial in missing_trials(position, case.id))
        concurrency = min(total, context.suite(evaluation.suite).concurrency)
        try:
            await loop.fill(items, attempt, into=store.runs, concurrency=concurrency, advance=advance)
        finally:
            await agent.harness.close()

    with context.progress(f"Running {agent.ref}", total) as advance:
        loop.wait_for(fill())
    stop_if_refused(budget, evaluation)
    raise_refusals([agent.model])
