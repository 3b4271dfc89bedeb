"""Beginning an evaluation, and running the agent on the cases that it lacks."""

from collections.abc import Iterator, Sequence

from everdict_dagster.harnesses.command import CommandHarness
from everdict_dagster.operations import datasets, grading, loop, spending
from everdict_dagster.operations.agents import Agent
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.providers.budget import spend_from
from everdict_dagster.records.cases import Case
from everdict_dagster.records.config import SuiteSpec
from everdict_dagster.records.errors import InputError
from everdict_dagster.records.evaluations import Evaluation, Subset, now
from everdict_dagster.records.runs import new_id
from everdict_dagster.records.scores import JudgeRef
from everdict_dagster.sandbox import owners
from everdict_dagster.store import tables
from everdict_dagster.store.registry import Entry

_RECENT_EVALUATIONS = 20


def begin(
    workspace: Workspace,
    suite: SuiteSpec,
    agent: Agent,
    *,
    name: str | None,
    subset: Subset | None,
    also_register: Sequence[Entry] = (),
) -> Evaluation:
    """Everything is checked before anything is written."""
    store = workspace.store
    with datasets.read_dataset(workspace, suite) as dataset:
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
            recorded=[] if directions is None else [grading.graders_ref(workspace, suite, directions)],
            started_by=None if name else owners.this_process(),
        )
        header = header if name else _abandoned(workspace, header) or header
        entries = [dataset.entry, *agent.entries, *also_register]
        store.check_resumes(header)
        store.registry.check(entries)
        spending.check_priced(suite, [agent.model])
        agent.harness.prepare()
        workspace.redact_text("")  # a hook that cannot work must not cost a run
        store.prepare()
        dataset.publish(store)
    store.registry.register(entries)
    return store.begin(header)


def _abandoned(workspace: Workspace, header: Evaluation) -> Evaluation | None:
    """The same unnamed evaluation, left without a scorecard by this process or by one that has gone."""
    for earlier in reversed(workspace.store.evaluations(header.suite, last=_RECENT_EVALUATIONS)):
        if (
            earlier.started_by
            and not earlier.differences(header)
            and (earlier.started_by == header.started_by or owners.is_gone(earlier.started_by))
            and workspace.store.scorecard(earlier.suite, earlier.name) is None
        ):
            return earlier
    return None


def run_missing(
    workspace: Workspace,
    evaluation: Evaluation,
    agent: Agent,
    *,
    panel: Sequence[JudgeRef],
    shard: int = 0,
    shards: int = 1,
) -> None:
    assert evaluation.dataset is not None
    store, digest = workspace.store, evaluation.dataset.digest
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

    budget = spending.budget_of(workspace, evaluation, panel, shards)

    async def attempt(item: tuple[int, Case, int]) -> loop.Attempt | None:
        position, case, trial = item
        spend_from(budget)
        if not budget.admit():
            return None
        run = workspace.redact(workspace.without_keys(await agent.harness.run(case)))
        run.position, run.trial, run.id = position, trial, evaluation.run_id(run.id)
        row = tables.run_row(evaluation, run)
        return loop.Attempt(
            (evaluation.suite, evaluation.name), row, retry=run.status == "infra_failed" and not agent.model
        )

    async def fill() -> None:
        cases = enumerate(store.cases(digest))
        items = ((position, case, trial) for position, case in cases for trial in missing_trials(position, case.id))
        concurrency = min(total, workspace.suite(evaluation.suite).concurrency)
        try:
            await loop.fill(items, attempt, into=store.runs, concurrency=concurrency, advance=advance)
        finally:
            await agent.harness.close()

    with workspace.progress(f"Running {agent.ref}", total) as advance:
        loop.wait_for(fill())
    spending.stop_if_refused(budget, evaluation)
    spending.raise_refusals([agent.model])
