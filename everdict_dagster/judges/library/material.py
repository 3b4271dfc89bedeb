"""What a bundled rubric is shown of a run. Where something that it needs is absent, the model is not asked."""

from everdict_dagster.judges import exhibits
from everdict_dagster.judges.evidence import contexts_of, is_contexts_column, require_all_calls, require_observed_calls
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.records.data.runs import UNOBSERVED, Run
from everdict_dagster.records.data.traces import of_kind
from everdict_dagster.records.specs.rubrics import BundledRubric

PASSAGE = "passage "
_ORDER = (
    "system_prompt",
    "task",
    "conversation",
    "expected",
    "milestones",
    "contexts",
    "trace",
    "diff",
    "final_answer",
)
_LACKS = {
    "task": "The run has no task.",
    "expected": "The case has no expected answer.",
    "final_answer": "The run has no answer.",
}


def material_of(run: Run, rubric: BundledRubric) -> dict[str, str]:
    """By name. Each passage is a piece of its own, so that none can pose as several."""
    texts = _texts(run, rubric)
    for name in rubric.needs:
        # An answer that is empty was still given, and can be judged. It has no claims to list, though.
        is_given = name == "final_answer" and run.answer is not None and rubric.reading == "verdict"
        if name in _LACKS and not (texts[name].strip() or is_given):
            raise CannotJudgeError("missing_evidence", _LACKS[name])
    if "trace" in rubric.needs:
        require_observed_calls(run)
        require_all_calls(run, when=True)
    shown: dict[str, str] = {}
    for name in _ORDER:
        if name == "contexts" and name in rubric.needs:
            shown |= {f"{PASSAGE}{number}": text for number, text in enumerate(_passages(run), 1)}
        elif name in rubric.needs or (name in rubric.also and texts[name]):
            shown[name] = texts[name]
    return shown


def notes_on(run: Run, rubric: BundledRubric) -> list[str]:
    if "trace" in rubric.also and (run.evidence or {}).get(UNOBSERVED):
        return ["The agent's actions were not recorded, so the lack of a trace shows nothing. Go by what it said."]
    return []


def _texts(run: Run, rubric: BundledRubric) -> dict[str, str]:
    messages = of_kind(run.trace, "message")
    turns = [message for message in messages if message["role"] in ("user", "assistant")]
    asked = [place for place, turn in enumerate(turns, 1) if turn["role"] == "user"]
    earlier = turns[: asked[-1]] if len(asked) > 1 else []
    is_traced = "trace" in rubric.needs or ("trace" in rubric.also and not exhibits.trace_adds_nothing(run))
    return exhibits.evidence_of(run, ["trace"] if is_traced else [], []) | {
        "system_prompt": "\n\n".join(message["text"] for message in messages if message["role"] == "system"),
        "task": _task(run),
        "conversation": exhibits.lines(earlier),
        "expected": run.case.expected or "",
        "milestones": "\n".join(f"- {step.description or step.id}" for step in run.case.milestones),
        "final_answer": run.answer or "",
    }


def _task(run: Run) -> str:
    """Without a column of passages in its `input`: a rubric that is to see them gets them as such."""
    case = run.case
    if isinstance(case.input, dict):
        case = case.replace(input={key: value for key, value in case.input.items() if not is_contexts_column(key)})
    return case.request


def _passages(run: Run) -> list[str]:
    if (passages := contexts_of(run)) is None:
        raise CannotJudgeError(
            "missing_evidence",
            'No retrieved text is known. It comes from `@tool(kind="retrieval")`, readable retriever spans, a '
            "`contexts` column, or the harness's `contexts` pointer.",
        )
    if not any(text.strip() for text in passages):
        raise CannotJudgeError("missing_evidence", "The run retrieved no text.")
    return passages
