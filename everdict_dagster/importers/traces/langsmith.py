"""LangSmith runs: flat, nested in `child_runs`, or as the posts and patches that its SDK sends."""

from collections.abc import Iterator

from everdict_dagster.importers.traces import usage
from everdict_dagster.importers.traces.frames import structured
from everdict_dagster.importers.traces.runs import Notes, score_of
from everdict_dagster.importers.traces.spans import Span, moment, present
from everdict_dagster.records.base.json import Json, as_text, first_of
from everdict_dagster.records.data.chat import decoded

_RUN_TYPES = ("chain", "llm", "chat_model", "tool", "retriever", "embedding", "prompt", "parser")
_UUID_LENGTH = 36


def recognises(document: dict[str, Json]) -> bool:
    if document.get("operation") == "patch":
        return document.keys() >= {"id", "trace_id"}
    has_id = not document.keys().isdisjoint(("id", "run_id"))
    has_more = not document.keys().isdisjoint(("inputs", "outputs", "trace_id", "child_runs"))
    return has_id and has_more and str(document.get("run_type")).lower() in _RUN_TYPES


def read(place: str, document: dict[str, Json], notes: Notes) -> Iterator[Span]:
    return _spans(document, None, notes)


def _spans(run: dict[str, Json], parent: Span | None, notes: Notes) -> Iterator[Span]:
    run_id = str(run.get("run_id") or run["id"])
    start = moment(run.get("start_time"))
    span = Span(
        trace_id=parent.trace_id if parent else _trace_id(run, run_id),
        id=run_id,
        parent_id=parent.id if parent else str(run.get("parent_run_id") or ""),
        name=str(run.get("name") or ""),
        start=start,
        end=moment(run.get("end_time")) or start,
        attributes=_attributes(run),
        error=as_text(run["error"]) if run.get("error") else "" if run.get("status") == "error" else None,
        case=present({"id": run.get("reference_example_id")}),
        child_ids=list(map(str, structured(run, "child_run_ids") or [])),
        is_update=run.get("operation") == "patch",
    )
    for name, stats in (structured(run, "feedback_stats") or {}).items():
        span.scores.append(score_of(name, first_of(stats, "avg", "values"), None, notes))
    yield span
    for child in structured(run, "child_runs") or []:
        yield from _spans(child, span, notes)


def _trace_id(run: dict[str, Json], run_id: str) -> str:
    if run.get("trace_id"):
        return str(run["trace_id"])
    if not run.get("parent_run_id"):
        return run_id
    if order := run.get("dotted_order"):  # a time and an id for each level, from the root down
        return str(order.partition(".")[0][-_UUID_LENGTH:])
    raise ValueError(f"the run {run_id} has a parent, but no `trace_id` or `dotted_order` to name its trace")


def _attributes(run: dict[str, Json]) -> dict[str, Json]:
    """Metadata keys are attributes, so that mappings can name them."""
    extra = structured(run, "extra") or {}
    metadata = extra.get("metadata") or structured(run, "metadata") or {}
    own = {"langsmith.span.kind": run.get("run_type"), "input": structured(run, "inputs"), "output": _output(run)}
    if run.get("run_type") == "tool":
        own["tool.call_id"] = extra.get("tool_call_id")
    elif run.get("run_type") in ("llm", "chat_model", "embedding"):
        parameters = extra.get("invocation_params") or {}
        own["gen_ai.request.model"] = metadata.get("ls_model_name") or first_of(parameters, "model", "model_name")
    return metadata | present(own) | _usage(run, metadata)


def _output(run: dict[str, Json]) -> Json:
    """LangSmith puts a result that is no object under `output`."""
    outputs = decoded(run.get("outputs"))
    return outputs["output"] if isinstance(outputs, dict) and list(outputs) == ["output"] else outputs


def _usage(run: dict[str, Json], metadata: dict[str, Json]) -> dict[str, Json]:
    """The server writes 0 for tokens and prices that it does not know."""
    found = usage.attributes_of(metadata.get("usage_metadata") or {})
    sent, received = usage.amount(run.get("prompt_tokens")), usage.amount(run.get("completion_tokens"))
    if sent or received:
        details = structured(run, "prompt_token_details")
        found |= usage.attributes_of({"input_tokens": sent, "output_tokens": received, "input_token_details": details})
    return found | present({usage.COST: usage.amount(run.get("total_cost")) or None})
