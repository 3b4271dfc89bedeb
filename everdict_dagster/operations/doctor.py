"""`everdict doctor`: what is and is not set up. It changes nothing."""

from collections.abc import Callable, Iterator
from functools import partial

from everdict_dagster.operations import authoring, datasets
from everdict_dagster.operations.agents import build_agent
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.config import SuiteSpec
from everdict_dagster.records.errors import EverdictError, SetupError
from everdict_dagster.records.scorecards import Finding
from everdict_dagster.records.specs import CodeJudgeSpec
from everdict_dagster.sandbox import images


def examine(workspace: Workspace) -> list[Finding]:
    return [_finding(subject, check) for subject, check in _checks(workspace)]


def _finding(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject=subject, ok=True, detail=check())
    except EverdictError as problem:
        return Finding(subject=subject, ok=False, detail=str(problem))


def _checks(workspace: Workspace) -> Iterator[tuple[str, Callable[[], str]]]:
    config = workspace.config
    yield "store", partial(_store, workspace)
    yield "runtime", partial(_runtime, workspace)
    for suite in {suite.dataset: suite for suite in config.suites if suite.dataset}.values():
        yield f"dataset {suite.dataset}", partial(_dataset, workspace, suite)
    for harness in config.harnesses:
        yield f"harness {harness.reference}", partial(_harness, workspace, harness.reference)
    for judge in config.judges:
        yield f"judge {judge.reference}", partial(_judge, workspace, judge.reference)


def _store(workspace: Workspace) -> str:
    store = workspace.store
    return f"{store.files.root}, with {sum(len(store.evaluation_names(suite)) for suite in store.suites())} evaluations"


def _runtime(workspace: Workspace) -> str:
    if workspace.runtimes.default == "local":
        return "local: code runs on this machine, with no container"
    try:
        return f"Docker {workspace.runtimes.docker().version()}"
    except SetupError:
        if any(spec.kind in ("code", "command") for spec in (*workspace.config.judges, *workspace.config.harnesses)):
            raise
        return "No Docker engine answers. Nothing in this project needs one."


def _dataset(workspace: Workspace, suite: SuiteSpec) -> str:
    with datasets.read_dataset(workspace, suite) as dataset:
        workspace.store.registry.check([dataset.entry])
        return f"{dataset.ref.cases:,} cases, version {dataset.ref.version}"


def _harness(workspace: Workspace, reference: str) -> str:
    agent = build_agent(workspace, reference)
    workspace.store.registry.check(agent.entries)
    agent.harness.prepare()
    return f"ready, version {agent.ref.version}"


def _judge(workspace: Workspace, reference: str) -> str:
    spec = workspace.resolve("judge", reference)
    checked = authoring.validate(workspace, spec)
    used = any(spec.id in suite.judge_ids for suite in workspace.config.suites)
    if checked.problems or (checked.notes and used):
        raise SetupError(" ".join(checked.problems + checked.notes))
    if checked.notes:
        return f"No suite uses it. {' '.join(checked.notes)}"
    if not isinstance(spec, CodeJudgeSpec) or workspace.runtimes.choose(spec.runtime).name == "local":
        return "ready"
    image = spec.image or images.DEFAULT_IMAGE
    try:
        present = workspace.runtimes.docker(spec.runtime).has_image(image)
    except SetupError as cause:
        raise SetupError("It needs Docker, and no engine answers.") from cause
    return f"ready, in {image}" if present else f"{image} will be {'pulled' if spec.image else 'baked'} on first use"
