"""Building a judge of pairs, and a jury."""

from collections import Counter

from everdict_dagster.judges.jury import DISAGREEMENT, Jury, Member
from everdict_dagster.judges.pairwise import PairPrompter, PairwiseJudge
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.judges.unavailable import UnavailableJudge
from everdict_dagster.operations.build.models import Resolved, bind_model
from everdict_dagster.operations.build.prompted_judges import build_model_judge
from everdict_dagster.operations.build.references import judge_ref
from everdict_dagster.operations.build.rubric_names import why_not_text
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.json import dump
from everdict_dagster.records.base.versioned import Reference
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.specs.panel_judges import JuryJudgeSpec, PairwiseJudgeSpec


def build_pairwise_judge(context: Context, spec: PairwiseJudgeSpec, resolved: Resolved) -> Judge:
    if isinstance(spec.rubric, Reference):
        rubric = context.resolve("rubric", str(spec.rubric))
        resolved.add("rubric", rubric)
        if rubric.prompt_template:
            why = f"The rubric {rubric.reference} has a prompt for one run. Give one that asks which of two is better."
            return UnavailableJudge(judge_ref(spec, resolved), why)
        criteria = [f"- {one.id} (weight {one.weight:g}): {one.description}" for one in rubric.criteria or ()]
        text = "\n".join(filter(None, [rubric.text, *criteria]))
    else:
        text = spec.rubric
    model = bind_model(context, spec.model, spec.provider, resolved)
    if mistake := why_not_text(context, spec.rubric, bundled_too=False):
        return UnavailableJudge(judge_ref(spec, resolved), mistake)
    prompter = PairPrompter(spec.id, text, spec.requires, spec.max_evidence_chars)
    return PairwiseJudge(judge_ref(spec, resolved), prompter, model)


def build_jury(context: Context, spec: JuryJudgeSpec, resolved: Resolved) -> Judge:
    members, problem = [], None
    draws: Counter[str] = Counter()
    for binding in spec.bindings:
        model = bind_model(context, binding, spec.provider, Resolved())
        draws[identity := dump(model.identity)] += 1
        draw = draws[identity]
        # A judge's id is part of the key of its replies, so each sample is asked, and reused, by itself.
        judge = build_model_judge(context, spec.member(binding).replace(id=f"{spec.id}#{draw}"), own := Resolved())
        resolved.parts += own.parts
        resolved.entries += [entry for entry in own.entries if entry not in resolved.entries]
        members.append(Member(model.spec.id if draw == 1 else f"{model.spec.id} #{draw}", judge))
        if draw > 1 and (model.spec.params.get("temperature") == 0 or "seed" in model.spec.params):
            problem = (
                f"Its model {model.spec.id} has a `seed` or `temperature: 0`, so its samples would be one reply, "
                "paid for several times. Remove that, or list different `models`."
            )
        problem = problem or judge.unavailable
    first = members[0].judge
    if DISAGREEMENT in first.parts:
        problem = f"The criterion id {DISAGREEMENT!r} is kept for a jury's own metric."
    ref = _like(first.ref, judge_ref(spec, resolved))
    return UnavailableJudge(ref, problem) if problem else Jury(ref, members)


def _like(member: JudgeRef, jury: JudgeRef) -> JudgeRef:
    """A jury's metrics are read as its members' are, which their rubric may decide."""
    directions = {jury.metric + name.removeprefix(member.metric): way for name, way in member.directions.items()}
    directions[f"{jury.metric}:{DISAGREEMENT}"] = "neutral"
    return member.replace(id=jury.id, version=jury.version, digest=jury.digest, kind=jury.kind, directions=directions)
