"""Whether a run can be judged, and has what a judge requires."""

from everdict_dagster.importers.row_traces import contexts_in
from everdict_dagster.importers.traces.messages import UNREAD
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data.reasoning import as_judged
from everdict_dagster.records.data.runs import UNOBSERVED, Run
from everdict_dagster.records.data.traces import Event, of_kind
from everdict_dagster.records.specs.judge_base import Requirement

_CONTEXT_COLUMNS = tuple(map(column_key, ("contexts", "retrieved_contexts", "retrieval_context", "retrieved_context")))


def shown_to(judge: Judge, run: Run) -> Json:
    if run.status != "completed":
        raise CannotJudgeError("policy_skip", f"The run did not complete: {(run.error or '').partition(chr(10))[0]}")
    run = seen_by(judge, run)
    if judge.requires and (missing := unmet(judge.requires, run)):
        raise CannotJudgeError("missing_evidence", f"The judge requires, and the run lacks: {', '.join(missing)}.")
    return judge.shown(run)


def seen_by(judge: Judge, run: Run) -> Run:
    return run if judge.reads_stored_output else as_judged(run)


def unmet(requires: list[Requirement], run: Run) -> list[str]:
    return [str(requirement) for requirement in requires if not _is_met(requirement, run)]


def matching_events(requirement: Requirement, run: Run) -> list[Event]:
    return [
        event
        for event in of_kind(run.trace, requirement.kind)
        if requirement.name in (None, event.get("name")) and requirement.role in (None, event.get("role"))
    ]


def observed(run: Run, key: str) -> Json:
    """A value of the evidence, else of the snapshot."""
    return (run.evidence or {}).get(key) or (run.snapshot or {}).get(key)


def contexts_of(run: Run) -> list[str] | None:
    """The passages that the run retrieved, else those in its case's column. None if they are not known."""
    if "contexts" in (evidence := run.evidence or {}):
        return None if evidence["contexts"] is None else list(evidence["contexts"])
    columns = run.case.column_values(_CONTEXT_COLUMNS)
    return next((found for key in _CONTEXT_COLUMNS if (found := contexts_in(columns.get(key))) is not None), None)


def is_contexts_column(name: str) -> bool:
    return column_key(name) in _CONTEXT_COLUMNS


def require_observed_calls(run: Run) -> None:
    """That no tool call was seen does not show that none was made."""
    if (run.evidence or {}).get(UNOBSERVED):
        raise CannotJudgeError(
            "missing_evidence",
            "Only the agent's answer was seen, so its tool calls are not known. Have it give its messages or a "
            "trace, or mark its tools with `@tool`.",
        )


def require_all_calls(run: Run, *, when: bool) -> None:
    unread = next((span for span in of_kind(run.trace, "span") if span["name"] == UNREAD), None)
    if unread and when:
        what = unread.get("attributes", {}).get("what", "A span")
        raise CannotJudgeError("missing_evidence", f"Tool calls may be missing from the trace. It has: {what}.")


def _is_met(requirement: Requirement, run: Run) -> bool:
    match requirement.kind:
        case "final_answer":
            return bool((run.answer or "").strip())
        case "dom":
            return bool(observed(run, "dom"))
        case "screenshot":
            return bool(observed(run, "screenshot") or observed(run, "screenshotRef"))
        case _:
            return bool(matching_events(requirement, run))
