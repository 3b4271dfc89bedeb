"""From references to the judges of a suite."""

from collections.abc import Sequence
from dataclasses import dataclass

from everdict_dagster.judges.builtin import BuiltinJudge
from everdict_dagster.judges.code import CodeJudge
from everdict_dagster.judges.judged_items import JudgedItemsJudge
from everdict_dagster.judges.prompt import Prompter
from everdict_dagster.judges.prompted import AgentRespondent, ModelRespondent, PromptedJudge, UnavailableJudge
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.build.harnesses import build_agent
from everdict_dagster.operations.build.models import Resolved, bind_model
from everdict_dagster.operations.context import Context
from everdict_dagster.providers.model import Model
from everdict_dagster.records.base.errors import InputError, NotFoundError, suggest
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.base.names import split_reference
from everdict_dagster.records.base.versioned import Reference
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.specs.judges import CodeJudgeSpec, HarnessJudgeSpec, JudgeSpec, ModelJudgeSpec
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.store.registry import Entry


@dataclass
class Panel:
    judges: list[Judge]
    entries: list[Entry]
    """The versions to register when it is used."""

    @property
    def refs(self) -> list[JudgeRef]:
        return [judge.ref for judge in self.judges]

    @property
    def models(self) -> list[Model | None]:
        return [judge.model for judge in self.judges]

    def prepare(self) -> None:
        for judge in self.judges:
            judge.prepare()


def with_overrides(suite: SuiteSpec, overrides: Sequence[str]) -> list[str]:
    """The suite's judges, with other versions of some, and any further ones."""
    return list({split_reference(reference)[0]: reference for reference in (*suite.judges, *overrides)}.values())


def build_panel(context: Context, references: Sequence[str]) -> Panel:
    return panel_of(context, [context.resolve("judge", reference) for reference in references])


def panel_of(context: Context, specs: Sequence[JudgeSpec]) -> Panel:
    panel = Panel([], [])
    for spec in specs:
        resolved = Resolved([spec.to_json()], [Entry("judge", spec.to_json())])
        try:
            panel.judges.append(_build(context, spec, resolved))
        except NotFoundError as missing:
            panel.judges.append(UnavailableJudge(_ref(spec, resolved), str(missing)))
        else:
            panel.entries += resolved.entries
    return panel


def _ref(spec: JudgeSpec, resolved: Resolved) -> JudgeRef:
    return JudgeRef(
        id=spec.id,
        version=spec.version,
        digest=digest(resolved.parts),
        kind=spec.kind,
        gives_verdict=None if spec.kind == "code" else True,
        direction=spec.direction or "higher_is_better",
    )


def _build(context: Context, spec: JudgeSpec, resolved: Resolved) -> Judge:
    if spec.kind == "builtin":
        return (JudgedItemsJudge if spec.grader == "judged-items" else BuiltinJudge)(_ref(spec, resolved), spec)
    if isinstance(spec, CodeJudgeSpec):
        model = bind_model(context, spec.model, spec.provider, resolved) if spec.model else None
        runtime = (context.runtimes.docker if spec.docker_only else context.runtimes.choose)(spec.runtime)
        return CodeJudge(_ref(spec, resolved), spec, runtime, model, context.folder)
    prompter = _prompter(context, spec, resolved)
    if isinstance(spec, ModelJudgeSpec):
        model = bind_model(context, spec.model, spec.provider, resolved)
        return PromptedJudge(
            _ref(spec, resolved),
            spec.requires,
            prompter.prompt,
            ModelRespondent(model),
            threshold=spec.pass_threshold,
            model=model,
        )
    agent = build_agent(context, str(spec.harness), runtime=spec.runtime)
    resolved.parts += [agent.ref.digest, agent.ref.source_digest]
    resolved.entries += agent.entries
    respondent = AgentRespondent(agent.harness)
    return PromptedJudge(
        _ref(spec, resolved),
        spec.requires,
        prompter.prompt,
        respondent,
        threshold=spec.pass_threshold,
        model=agent.model,
    )


def _prompter(context: Context, spec: ModelJudgeSpec | HarnessJudgeSpec, resolved: Resolved) -> Prompter:
    text, criteria, template = spec.rubric, spec.criteria, spec.prompt_template
    if isinstance(text, Reference):
        rubric = context.resolve("rubric", str(text))
        resolved.add("rubric", rubric)
        text, criteria, template = rubric.text, criteria or rubric.criteria, template or rubric.prompt_template
    return Prompter(text or "", criteria or [], template, list(spec.inputs), spec.requires, spec.max_evidence_chars)


def check_voters(suite: SuiteSpec, judges: Sequence[JudgeRef]) -> None:
    known = {name: judge for judge in judges for name in (judge.metric, judge.id)}
    for name in set(suite.verdict or ()) - {"graders"}:  # whether cases have any is known only once they are read
        if name not in known:
            hint = suggest(name, (judge.id for judge in judges))
            raise InputError(f"The `verdict` of the suite {suite.id!r} names {name!r}, which does not score it.{hint}")
        if known[name].gives_verdict is False:
            raise InputError(f"The `verdict` of the suite {suite.id!r} names {name!r}, which gives no pass or fail.")
