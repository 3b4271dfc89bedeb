"""Building the judges that put a prompt to a model or an agent."""

from everdict_dagster.judges.library.prompts import BundledPrompter
from everdict_dagster.judges.prompt import Prompter
from everdict_dagster.judges.prompted import AgentRespondent, ModelRespondent, PromptedJudge, Respondent
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.judges.scales import Choices, Form, Scale
from everdict_dagster.judges.unavailable import UnavailableJudge
from everdict_dagster.operations.build.harnesses import build_agent
from everdict_dagster.operations.build.models import Resolved, bind_model
from everdict_dagster.operations.build.references import judge_ref
from everdict_dagster.operations.build.rubric_names import why_not_text
from everdict_dagster.operations.context import Context
from everdict_dagster.providers.model import Model
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.versioned import Reference
from everdict_dagster.records.specs.prompted_judges import HarnessJudgeSpec, ModelJudgeSpec
from everdict_dagster.records.specs.rubrics import BundledRubric


def build_model_judge(context: Context, spec: ModelJudgeSpec, resolved: Resolved) -> Judge:
    prompter = _prompter(context, spec, resolved)
    model = bind_model(context, spec.model, spec.provider, resolved)
    return _prompted(context, spec, resolved, prompter, ModelRespondent(model), model)


def build_harness_judge(context: Context, spec: HarnessJudgeSpec, resolved: Resolved) -> Judge:
    prompter = _prompter(context, spec, resolved)
    agent = build_agent(context, str(spec.harness), runtime=spec.runtime)
    resolved.parts += (identity := [agent.ref.digest, agent.ref.source_digest])
    resolved.entries += agent.entries
    if agent.model is None:  # it may read a prompt file, or be a service, so a new version must ask it again
        identity = [*identity, spec.version]
    return _prompted(context, spec, resolved, prompter, AgentRespondent(agent.harness, identity), agent.model)


def _prompter(
    context: Context, spec: ModelJudgeSpec | HarnessJudgeSpec, resolved: Resolved
) -> Prompter | BundledPrompter:
    text, criteria, template = spec.rubric, spec.criteria, spec.prompt_template
    if isinstance(text, Reference):
        rubric = context.resolve("rubric", str(text))
        resolved.add("rubric", rubric)
        if isinstance(rubric, BundledRubric):
            return BundledPrompter(rubric, spec.max_evidence_chars)
        text, criteria, template = rubric.text, criteria or rubric.criteria, template or rubric.prompt_template
    form = _form(spec)
    if form and any(criterion.pass_threshold is not None for criterion in criteria or ()):
        raise InputError(
            f"The judge {spec.reference} has a `scale` or `choices`, so its criteria cannot have a `passThreshold`, "
            "which is from 0 to 1. Only the judge's own is on its scale."
        )
    inputs: list[str] = list(spec.inputs)
    return Prompter(text or "", criteria or [], template, inputs, spec.requires, spec.max_evidence_chars, form)


def _form(spec: ModelJudgeSpec | HarnessJudgeSpec) -> Form | None:
    if not (spec.scale or spec.choices):
        return None
    return Form(Choices(spec.choices) if spec.choices else Scale(*spec.bounds), spec.direction == "lower_is_better")


def _prompted(
    context: Context,
    spec: ModelJudgeSpec | HarnessJudgeSpec,
    resolved: Resolved,
    prompter: Prompter | BundledPrompter,
    respondent: Respondent,
    model: Model | None,
) -> Judge:
    ref = judge_ref(spec, resolved)
    if spec.scale or spec.choices:
        ref = ref.replace(gives_verdict=spec.threshold is not None, is_scaled=spec.bounds != (0, 1))
    elif spec.direction == "lower_is_better":
        why = "A plain score passes when high. With `lower_is_better`, give `scale: [0, 1]` and a `passThreshold`."
        return UnavailableJudge(ref, why)
    # A template or criteria may say the rest, as in "Rate its {rubric}".
    if mistake := why_not_text(context, spec.rubric, bundled_too=not (spec.prompt_template or spec.criteria)):
        return UnavailableJudge(ref, mistake)
    judge = PromptedJudge(ref, spec.requires, prompter.prompt, respondent, threshold=spec.threshold, model=model)
    if isinstance(prompter, BundledPrompter):
        judge.parts = []
    else:
        judge.template = prompter.template
        judge.parts = [*(criterion.id for criterion in prompter.criteria), "milestone:*"]
    return judge
