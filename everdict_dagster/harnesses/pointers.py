"""Reading an agent's JSON reply by its harness's pointers."""

from everdict_dagster.harnesses import merging, results
from everdict_dagster.harnesses.protocol import Harness
from everdict_dagster.importers.row_traces import contexts_in
from everdict_dagster.importers.traces import usage
from everdict_dagster.records.base.json import ABSENT, Json, as_text, resolve
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.judgments import Subject
from everdict_dagster.records.data.runs import UNOBSERVED, Run
from everdict_dagster.records.data.traces import Event
from everdict_dagster.records.specs.pointers import ReplyPointers

POINTERS = ("answer", "messages", "usage", "contexts")


class PointedHarness:
    """Round a harness that was built as a flow, and so gives its reply as plain JSON."""

    def __init__(self, harness: Harness, pointers: ReplyPointers, subject: Subject) -> None:
        self._harness, self._pointers, self._subject = harness, pointers, subject

    def prepare(self) -> None:
        self._harness.prepare()

    async def run(self, case: Case) -> Run:
        run = await self._harness.run(case)
        if run.status == "completed":
            whole = [event for event in traces.of_kind(run.trace, "message") if event["role"] == "assistant"][-1:]
            run.trace = [event for event in run.trace if not any(event is told for told in whole)]
            read_reply(run, run.output, parts_of(run.output, self._pointers), self._subject)
        return run

    async def close(self) -> None:
        await self._harness.close()


def parts_of(reply: Json, pointers: ReplyPointers) -> dict[str, Json]:
    """By name, what each pointer that is set finds: ABSENT if nothing."""
    named = {name: getattr(pointers, name) for name in POINTERS}
    return {name: resolve(reply, pointer) for name, pointer in named.items() if pointer is not None}


def read_reply(run: Run, reply: Json, parts: dict[str, Json], subject: Subject) -> None:
    """Ends the run's trace, and gives it its output."""
    t = run.duration_ms or 0
    if "usage" in parts and not traces.of_kind(run.trace, "llm_call"):  # or the same calls would count twice
        run.trace += _model_calls(parts["usage"], reply, t)
    if "contexts" in parts:  # where it finds nothing, no column may stand in
        passages = None if parts["contexts"] is ABSENT else contexts_in(parts["contexts"])
        run.evidence = (run.evidence or {}) | {"contexts": run.contexts if passages is None else passages}
    try:
        run.output, closing = _closing(run, reply, parts, subject)
    except ValueError as cause:
        run.status, run.output, run.error = "failed", None, str(cause)
        closing = [traces.error(run.error, t)]
    run.trace += closing
    has_steps = subject == "agent" and _is_conversation(parts.get("answer", reply))
    if run.evidence and (has_steps or parts.get("messages") is not None or traces.of_kind(closing, "tool_call")):
        run.evidence = {key: value for key, value in run.evidence.items() if key != UNOBSERVED} or None


def _is_conversation(value: Json) -> bool:
    """A lone reply of a model is not: it says nothing of the steps before it."""
    return chat.is_conversation(value.get("messages") if isinstance(value, dict) else value)


def _closing(run: Run, reply: Json, parts: dict[str, Json], subject: Subject) -> tuple[Json, list[Event]]:
    for name in ("answer", "messages"):
        if parts.get(name) is ABSENT:
            raise ValueError(f"The harness's `{name}` points at nothing in the reply, which {shape_of(reply)}.")
    told, output = parts.get("messages"), parts.get("answer", reply)
    if (messages := chat.messages_in(told)) is None and told not in (None, []):
        raise ValueError(f"The harness's `messages` points at no chat messages: the value {shape_of(told)}.")
    t = run.duration_ms or 0
    events = results.new_turns(run.case, messages, t) if messages else []
    if subject == "agent":
        if messages and "answer" not in parts:
            output = traces.final_answer(events) or ""
        elif said := chat.messages_in(output):
            own = results.new_turns(run.case, said, t)
            output, events = traces.final_answer(own) or "", events or own
        elif "answer" not in parts and isinstance(reply, dict | list):
            # The whole of it may well quote the question, or the passage with the right answer.
            raise ValueError(f"The reply {shape_of(reply)}. Point at its answer with the harness's `answer`.")
    if traces.final_answer(events) != (answer := "" if output is None else as_text(output)):
        events.append(traces.message("assistant", answer, t))
    return output, merging.without_told_tools(events, run.trace)


def shape_of(value: Json) -> str:
    if isinstance(value, dict) and value:
        return f"has the keys {', '.join(map(repr, list(value)[:20]))}"
    if isinstance(value, list):
        return f"is a list of {len(value):,}"
    return "is text" if isinstance(value, str) else f"is {as_text(value)}"


def _model_calls(told: Json, reply: Json, t: float) -> list[Event]:
    """Counts that are absent or unreadable make a call of unknown cost, never a free one."""
    calls = []
    for counts in told if isinstance(told, list) else [told]:
        given = counts if isinstance(counts, dict) else {}
        found = usage.attributes_of(given)
        model = given.get("model") or (reply.get("model") if isinstance(reply, dict) else None)
        tokens = found.get(usage.INPUT), found.get(usage.OUTPUT)
        cached = found.get(usage.CACHE_READ), found.get(usage.CACHE_WRITE)
        calls.append(usage.model_call(model, tokens, given.get("usd", found.get(usage.COST)), cached) | {"t": t})
    return calls
