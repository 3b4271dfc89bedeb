"""The kinds of judge, and the way from a spec to a judge that can score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

from everdict_dagster.judges.builtin import BuiltinJudge
from everdict_dagster.judges.graders import GradersJudge
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.judges.unavailable import UnavailableJudge
from everdict_dagster.operations.build.models import Resolved, bind_model
from everdict_dagster.operations.build.references import judge_ref
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import NotFoundError
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.base.names import DERIVED_VERSION, split_reference
from everdict_dagster.records.data.builtins import GRADERS_REVISION, REVISIONS
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import GRADERS, JudgeRef
from everdict_dagster.records.specs.function_judges import PythonJudgeSpec
from everdict_dagster.records.specs.judge_base import JudgeBase
from everdict_dagster.records.specs.judges import BuiltinJudgeSpec, CodeJudgeSpec, JudgeSpec
from everdict_dagster.records.specs.panel_judges import JuryJudgeSpec, PairwiseJudgeSpec
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.records.specs.prompted_judges import HarnessJudgeSpec, ModelJudgeSpec
from everdict_dagster.store.registry import Entry


@dataclass(frozen=True)
class JudgeKind:
    spec: type[JudgeBase]
    build: Callable[[Context, Any, Resolved], Judge]
    runs_in: Literal["python", "llm", "docker"] = "python"
    """As Dagster shows it. One that runs in Docker is a step of its own there."""
    costs_money: bool = False
    """Even with no model bound to it. Any judge that has one does."""
    is_instant: bool = False
    """It is quicker to work out than to look up, so its verdicts are not reused."""
    has_prompt: bool = False
    from_callers: bool = False
    """A caller of the server may send one, within the bounds of authoring/confinement.py."""


def _builtin(context: Context, spec: BuiltinJudgeSpec, resolved: Resolved) -> Judge:
    if spec.grader in REVISIONS:
        resolved.parts.append({"revision": REVISIONS[spec.grader]})
    if spec.grader != "judged-items":
        return BuiltinJudge(judge_ref(spec, resolved), spec)
    from everdict_dagster.judges.judged_items import JudgedItemsJudge

    return JudgedItemsJudge(judge_ref(spec, resolved), spec)


def _code(context: Context, spec: CodeJudgeSpec, resolved: Resolved) -> Judge:
    from everdict_dagster.judges.code import CodeJudge

    model = bind_model(context, spec.model, spec.provider, resolved) if spec.model else None
    runtime = (context.runtimes.docker if spec.docker_only else context.runtimes.choose)(spec.runtime)
    return CodeJudge(judge_ref(spec, resolved), spec, runtime, model, context.folder, context.scrub)


def _builder(module: str, function: str) -> Callable[[Context, Any, Resolved], Judge]:
    """Of a module beside this one, which is imported only if the project has a judge of its kind."""
    return lambda *given: getattr(import_module(f"{__package__}.{module}"), function)(*given)


JUDGE_KINDS = {
    "builtin": JudgeKind(BuiltinJudgeSpec, _builtin, is_instant=True, from_callers=True),
    "code": JudgeKind(CodeJudgeSpec, _code, "docker", from_callers=True),
    "model": JudgeKind(
        ModelJudgeSpec,
        _builder("prompted_judges", "build_model_judge"),
        "llm",
        costs_money=True,
        has_prompt=True,
        from_callers=True,
    ),
    "harness": JudgeKind(
        HarnessJudgeSpec, _builder("prompted_judges", "build_harness_judge"), costs_money=True, has_prompt=True
    ),
    "python": JudgeKind(PythonJudgeSpec, _builder("function_judges", "build_function_judge"), costs_money=True),
    "jury": JudgeKind(JuryJudgeSpec, _builder("panel_judges", "build_jury"), "llm", costs_money=True, has_prompt=True),
    "pairwise": JudgeKind(PairwiseJudgeSpec, _builder("panel_judges", "build_pairwise_judge"), "llm", costs_money=True),
}


def kind_of(judge: JudgeRef) -> JudgeKind:
    """The cases' graders are built-in checks, but for the model that they may have."""
    return JUDGE_KINDS["builtin" if judge.is_graders else judge.kind]


def costs_money(judge: Judge) -> bool:
    return kind_of(judge.ref).costs_money or judge.model is not None


def draw_of(judge: Judge, run: Run) -> int:
    """Trials share a verdict only where it costs nothing, and so is no draw."""
    return draws_of(judge, [run])[0]


def draws_of(judge: Judge, runs: Sequence[Run]) -> list[int]:
    return [run.trial for run in runs] if costs_money(judge) else [0] * len(runs)


def is_worth_reusing(judge: Judge) -> bool:
    return costs_money(judge) or not kind_of(judge.ref).is_instant


def build_judge(context: Context, spec: JudgeSpec) -> tuple[Judge, list[Entry]]:
    """With the versions to register when it is used."""
    if spec.version and DERIVED_VERSION.fullmatch(spec.version):  # as a draft is registered
        draft, entries = build_judge(context, spec.replace(version=None))
        if draft.ref.version == spec.version:
            return draft, entries
        if any(declared.reference == spec.id for declared in context.config.judges):
            why = f"{spec.reference} was a draft, and its source, rubric or model has changed since."
            return UnavailableJudge(judge_ref(spec, Resolved([spec.identity])), why), []
    resolved = Resolved([spec.identity])
    try:
        judge = JUDGE_KINDS[spec.kind].build(context, spec, resolved)
    except NotFoundError as missing:
        return UnavailableJudge(judge_ref(spec, resolved), str(missing)), []
    judge.batch = isinstance(spec, ModelJudgeSpec) and spec.batch
    return judge, [Entry("judge", spec.identity | {"version": judge.ref.version}), *resolved.entries]


def with_version(context: Context, spec: JudgeSpec) -> JudgeSpec:
    return spec if spec.version else spec.replace(version=build_judge(context, spec)[0].ref.version)


def judge_refs(context: Context, references: Sequence[str]) -> list[JudgeRef]:
    return [build_judge(context, context.resolve("judge", reference))[0].ref for reference in references]


def build_graders(context: Context, suite: SuiteSpec) -> GradersJudge:
    """The graders themselves are part of each case's digest, so this one has only their rules and model."""
    resolved = Resolved([GRADERS, str(suite.grader_model)])
    model = bind_model(context, suite.grader_model, "anthropic", resolved) if suite.grader_model else None
    rules = [[], *([{"revision": number}] for number in range(2, GRADERS_REVISION + 1))]
    *former, ref = (
        JudgeRef(id=GRADERS, version="cases", digest=digest([*resolved.parts, *rule]), kind=GRADERS) for rule in rules
    )
    return GradersJudge(ref, model, former)


def with_overrides(suite: SuiteSpec, overrides: Sequence[str]) -> list[str]:
    """The suite's judges, with other versions of some, and any further ones."""
    return list({split_reference(reference)[0]: reference for reference in (*suite.judges, *overrides)}.values())
