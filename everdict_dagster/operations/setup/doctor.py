"""`everdict doctor`: what is and is not set up. It changes nothing."""

from collections.abc import Callable, Iterator
from functools import partial

from everdict_dagster.operations.authoring.drafts import validate_judge
from everdict_dagster.operations.build import datasets
from everdict_dagster.operations.build.harnesses import HARNESS_KINDS, build_agent
from everdict_dagster.operations.build.judges import JUDGE_KINDS
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import EverdictError, SetupError
from everdict_dagster.records.results.scorecards import Finding
from everdict_dagster.records.specs.judges import CodeJudgeSpec
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.sandbox import images


def examine(context: Context) -> list[Finding]:
    return [_finding(subject, check) for subject, check in _checks(context)]


def _finding(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject=subject, ok=True, detail=check())
    except EverdictError as problem:
        return Finding(subject=subject, ok=False, detail=str(problem))


def _checks(context: Context) -> Iterator[tuple[str, Callable[[], str]]]:
    config = context.config
    yield "store", partial(_store, context)
    yield "runtime", partial(_runtime, context)
    for suite in {suite.dataset: suite for suite in config.suites if suite.dataset}.values():
        yield f"dataset {suite.dataset}", partial(_dataset, context, suite)
    for harness in config.harnesses:
        yield f"harness {harness.reference}", partial(_harness, context, harness.reference)
    for judge in config.judges:
        yield f"judge {judge.reference}", partial(_judge, context, judge.reference)


def _store(context: Context) -> str:
    store = context.store
    return f"{store.files.root}, with {sum(len(store.evaluation_names(suite)) for suite in store.suites())} evaluations"


def _runtime(context: Context) -> str:
    if context.runtimes.default == "local":
        return "local: code runs on this machine, with no container"
    try:
        return f"Docker {context.runtimes.docker().version()}"
    except SetupError:
        judges = [JUDGE_KINDS[spec.kind].runs_in == "docker" for spec in context.config.judges]
        if any(judges) or any(HARNESS_KINDS[spec.kind].in_box for spec in context.config.harnesses):
            raise
        return "No Docker engine answers. Nothing in this project needs one."


def _dataset(context: Context, suite: SuiteSpec) -> str:
    with datasets.read_dataset(context, suite) as dataset:
        context.store.registry.check([dataset.entry])
        return f"{dataset.ref.cases:,} cases, version {dataset.ref.version}"


def _harness(context: Context, reference: str) -> str:
    agent = build_agent(context, reference)
    context.store.registry.check(agent.entries)
    agent.harness.prepare()
    return f"ready, version {agent.ref.version}"


def _judge(context: Context, reference: str) -> str:
    spec = context.resolve("judge", reference)
    checked = validate_judge(context, spec)
    used = any(spec.id in suite.judge_ids for suite in context.config.suites)
    if checked.problems or (checked.notes and used):
        raise SetupError(" ".join(checked.problems + checked.notes))
    if checked.notes:
        return f"No suite uses it. {' '.join(checked.notes)}"
    if not isinstance(spec, CodeJudgeSpec) or context.runtimes.choose(spec.runtime).name == "local":
        return "ready"
    image = spec.image or images.DEFAULT_IMAGE
    try:
        present = context.runtimes.docker(spec.runtime).has_image(image)
    except SetupError as cause:
        raise SetupError("It needs Docker, and no engine answers.") from cause
    return f"ready, in {image}" if present else f"{image} will be {'pulled' if spec.image else 'baked'} on first use"
