"""The kinds of judge, and the way from a spec to a judge that can score."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from everdict_dagster.judges.builtin import BuiltinJudge
from everdict_dagster.judges.graders import GradersJudge
from everdict_dagster.judges.judged_items import JudgedItemsJudge
from everdict_dagster.judges.prompt import Prompter
from everdict_dagster.judges.prompted import (
    AgentRespondent,
    ModelRespondent,
    PromptedJudge,
    Respondent,
    UnavailableJudge,
)
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.build.harnesses import build_agent
from everdict_dagster.operations.build.models import Resolved, bind_model
from everdict_dagster.operations.context import Context
from everdict_dagster.providers.model import Model
from everdict_dagster.records.base.errors import NotFoundError
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.base.names import split_reference
from everdict_dagster.records.base.versioned import Reference
from everdict_dagster.records.data.builtins import GRADERS_REVISION, REVISIONS
from everdict_dagster.records.data.scores import GRADERS, JudgeRef
from everdict_dagster.records.specs.judges import (
    BuiltinJudgeSpec,
    CodeJudgeSpec,
    HarnessJudgeSpec,
    JudgeBase,
    JudgeSpec,
    ModelJudgeSpec,
)
from everdict_dagster.records.specs.project import SuiteSpec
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
    return {"judged-items": JudgedItemsJudge}.get(spec.grader, BuiltinJudge)(_ref(spec, resolved), spec)


def _code(context: Context, spec: CodeJudgeSpec, resolved: Resolved) -> Judge:
    from everdict_dagster.judges.code import CodeJudge

    model = bind_model(context, spec.model, spec.provider, resolved) if spec.model else None
    runtime = (context.runtimes.docker if spec.docker_only else context.runtimes.choose)(spec.runtime)
    return CodeJudge(_ref(spec, resolved), spec, runtime, model, context.folder, context.scrub)


def _model(context: Context, spec: ModelJudgeSpec, resolved: Resolved) -> Judge:
    prompter = _prompter(context, spec, resolved)
    model = bind_model(context, spec.model, spec.provider, resolved)
    return _prompted(spec, resolved, prompter, ModelRespondent(model), model)


def _harness(context: Context, spec: HarnessJudgeSpec, resolved: Resolved) -> Judge:
    prompter = _prompter(context, spec, resolved)
    agent = build_agent(context, str(spec.harness), runtime=spec.runtime)
    resolved.parts += (identity := [agent.ref.digest, agent.ref.source_digest])
    resolved.entries += agent.entries
    if agent.model is None:  # it may read a prompt file, or be a service, so a new version must ask it again
        identity = [*identity, spec.version]
    return _prompted(spec, resolved, prompter, AgentRespondent(agent.harness, identity), agent.model)


JUDGE_KINDS = {
    "builtin": JudgeKind(BuiltinJudgeSpec, _builtin, is_instant=True, from_callers=True),
    "code": JudgeKind(CodeJudgeSpec, _code, "docker", from_callers=True),
    "model": JudgeKind(ModelJudgeSpec, _model, "llm", costs_money=True, has_prompt=True, from_callers=True),
    "harness": JudgeKind(HarnessJudgeSpec, _harness, costs_money=True, has_prompt=True),
}


def kind_of(judge: JudgeRef) -> JudgeKind:
    """The cases' graders are built-in checks, but for the model that they may have."""
    return JUDGE_KINDS["builtin" if judge.is_graders else judge.kind]


def costs_money(judge: Judge) -> bool:
    return kind_of(judge.ref).costs_money or judge.model is not None


def is_worth_reusing(judge: Judge) -> bool:
    return costs_money(judge) or not kind_of(judge.ref).is_instant


def build_judge(context: Context, spec: JudgeSpec) -> tuple[Judge, list[Entry]]:
    """With the versions to register when it is used."""
    resolved = Resolved([spec.to_json()], [Entry("judge", spec.to_json())])
    try:
        return JUDGE_KINDS[spec.kind].build(context, spec, resolved), resolved.entries
    except NotFoundError as missing:
        return UnavailableJudge(_ref(spec, resolved), str(missing)), []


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


def _ref(spec: JudgeSpec, resolved: Resolved) -> JudgeRef:
    return JudgeRef(
        id=spec.id,
        version=spec.version,
        digest=digest(resolved.parts),
        kind=spec.kind,
        gives_verdict=spec.gives_verdict,
        direction=spec.direction or "higher_is_better",
    )


def _prompter(context: Context, spec: ModelJudgeSpec | HarnessJudgeSpec, resolved: Resolved) -> Prompter:
    text, criteria, template = spec.rubric, spec.criteria, spec.prompt_template
    if isinstance(text, Reference):
        rubric = context.resolve("rubric", str(text))
        resolved.add("rubric", rubric)
        text, criteria, template = rubric.text, criteria or rubric.criteria, template or rubric.prompt_template
    return Prompter(text or "", criteria or [], template, list(spec.inputs), spec.requires, spec.max_evidence_chars)


def _prompted(
    spec: ModelJudgeSpec | HarnessJudgeSpec,
    resolved: Resolved,
    prompter: Prompter,
    respondent: Respondent,
    model: Model | None,
) -> Judge:
    ref = _ref(spec, resolved)
    judge = PromptedJudge(ref, spec.requires, prompter.prompt, respondent, threshold=spec.pass_threshold, model=model)
    judge.template = prompter.template
    judge.parts = [*(criterion.id for criterion in prompter.criteria), "milestone:*"]
    return judge
