"""One account of a run, from its HTTP exchanges, its spans and what the agent recorded. Each thing counts once."""

from collections.abc import Callable

from everdict_dagster.harnesses import model_calls, otel
from everdict_dagster.harnesses.model_calls import ModelCall
from everdict_dagster.harnesses.recorder import Exchange, Recorder
from everdict_dagster.importers.traces.conventions import Reading
from everdict_dagster.importers.traces.messages import unread
from everdict_dagster.importers.traces.span_events import events_of
from everdict_dagster.importers.traces.spans import MALFORMED, Span, Tree, milliseconds
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.traces import Event, Usage, of_kind
from everdict_dagster.records.specs.trace_mapping import TraceMapping

_MAPPING = TraceMapping.defaults()
_THREAD_EXIT_SECONDS = 0.05
_MISSED = (
    "A call from a forked process or a thread whose run is not known, or work in a process that was not forked. "
    "Run a thread's work with contextvars.copy_context().run"
)


def merge(recorder: Recorder) -> None:
    """Completes the `events`, `spoken` and `provider_outage` of a recorder whose run is over."""
    exchanges = _own_exchanges(recorder)
    calls = [call for call in map(model_calls.read, exchanges) if call]
    if calls and (last := max(calls, key=lambda call: call.span.end)).is_outage:
        recorder.provider_outage = last.failure
    try:
        events = _events(calls, otel.spans_of(recorder), recorder.started_ns)
    except MALFORMED as cause:  # which is no failure of the agent's
        events = [unread(f"Spans or model calls that were not read ({cause!r})")]
    if recorder.missed_a_call or len(exchanges) < len(recorder.exchanges):
        events.append(unread(_MISSED))
    for call in calls:
        if call.failure:
            failure = traces.error(call.failure, milliseconds(call.span.end - recorder.started_ns))
            events.append(failure | {"status": call.status} if call.status else failure)
        elif call.unread:
            events.append(unread(call.unread))
    events = without_told_tools(_without_told_usage(events, recorder.events), recorder.events)
    recorder.events += [event for event in events if event["kind"] != "message"]
    recorder.spoken = of_kind(events, "message")


def _own_exchanges(recorder: Recorder) -> list[Exchange]:
    """A thread that outlives the run that started it may have worked for other runs too."""
    exchanges = list(recorder.exchanges)
    for thread in {exchange.thread for exchange in exchanges if exchange.thread}:
        thread.join(_THREAD_EXIT_SECONDS)
    return [exchange for exchange in exchanges if not (exchange.thread and exchange.thread.is_alive())]


def _events(calls: list[ModelCall], spans: list[Span], origin: int) -> list[Event]:
    for number, call in enumerate(calls, 1):
        call.span.id = f"http-{number}"
    spans = _without_repeats(spans, calls) if spans and calls else spans
    _separate_reused_ids(calls)
    spans += [call.span for call in calls if not call.failure]
    if not spans:
        return []
    events = events_of(Tree(spans), _MAPPING, origin=origin)
    return _without_history(events, {call.span.id for call in calls})


def _separate_reused_ids(calls: list[ModelCall]) -> None:
    """Two exchanges are two calls, even from a server that gives every response the same id."""
    seen = set()
    for span in (call.span for call in calls):
        if (given := span.first("gen_ai.response.id")) and str(given) in seen:
            span.attributes["gen_ai.response.id"] = f"{given}#{span.id}"
        seen.add(str(given))


def _without_history(events: list[Event], exchange_ids: set[str]) -> list[Event]:
    """Tool calls that a model was only told of, as earlier turns or examples, were not made in this run.

    They are those that an exchange brings before its `llm_call`.
    """
    sending, earlier = set(exchange_ids), set()
    for event in events:
        if event["kind"] == "llm_call":
            sending.discard(event.get("spanId"))
        elif event["kind"] == "tool_call" and event.get("spanId") in sending:
            earlier.add(event["id"])
    return [event for event in events if event.get("id") not in earlier]


def _without_repeats(spans: list[Span], calls: list[ModelCall]) -> list[Span]:
    """An exchange takes the place of the spans that tell the same call, however many instrumentations there are."""
    told = {call.span: Reading(call.span, _MAPPING).call for call in calls}
    replaced: dict[str, Span] = {}
    for span in sorted(spans, key=lambda span: span.start):  # so that the innermost is the last
        if (reading := Reading(span, _MAPPING)).kind != "llm":
            continue
        for call in calls:
            if _is_same_call(reading, call, told[call.span]):
                call.span.trace_id, call.span.parent_id = span.trace_id, span.parent_id
                if not call.unread:  # or else the span knows more
                    replaced[span.id] = span
                else:
                    call.span.parent_id = span.id
                    call.unread = None if reading.reply else call.unread
    kept = [span for span in spans if span.id not in replaced]
    for span in (*kept, *told):
        while span.parent_id in replaced:
            span.parent_id = replaced[span.parent_id].parent_id
    return kept


def _is_same_call(reading: Reading, call: ModelCall, seen: Event) -> bool:
    """By response id. Many spans have none or their framework's, and then by time, with the model or the tokens."""
    told = reading.call
    if "responseId" in seen and seen["responseId"] == told.get("responseId"):
        return True
    if not reading.span.start <= call.span.start <= reading.span.end:
        return False
    if call.failure:  # the span of a call that succeeded on a later try belongs to that try
        return "cost" not in told
    same_model = told["model"].rpartition("/")[2] in seen["model"] or seen["model"] in told["model"]
    return same_model or "cost" not in told or _tokens([told]) == _tokens([seen])


def _tokens(calls: list[Event]) -> tuple[int, int]:
    used = Usage.of_trace(calls)
    return used.input_tokens, used.output_tokens


def _without_told_usage(events: list[Event], recorded: list[Event]) -> list[Event]:
    """`record_usage` may tell each call, or their sum, or leave out cached tokens. Its price is the one to keep."""
    if not (told := of_kind(recorded, "llm_call")):
        return events
    seen = of_kind(events, "llm_call")
    if _tokens(told) == _tokens(seen):
        return [event for event in events if event["kind"] != "llm_call"]
    twins = _paired(
        seen,
        told,
        lambda one, other: _tokens([one]) == _tokens([other]),
        lambda one, other: "cost" not in one or _tokens([one])[1] == _tokens([other])[1] > 0,
    )
    return [event for event in events if id(event) not in twins]


def without_told_tools(events: list[Event], recorded: list[Event]) -> list[Event]:
    """Leaves out the tool calls that are in `recorded` already, and their results unless it lacks them."""
    if not (told := of_kind(recorded, "tool_call")):
        return events
    calls = of_kind(events, "tool_call")
    twins = _paired(
        calls,
        told,
        lambda one, other: (one["name"], one["id"]) == (other["name"], other["id"]),
        lambda one, other: (one["name"], one["args"]) == (other["name"], other["args"]),
        lambda one, other: one["name"] == other["name"],
    )
    told_as = {call["id"]: twins[id(call)]["id"] for call in calls if id(call) in twins}
    answered = {event["id"] for event in of_kind(recorded, "tool_result")}
    kept = []
    for event in events:
        if event["kind"] == "tool_result" and event["id"] in told_as:
            if told_as[event["id"]] not in answered:
                kept.append(event | {"id": told_as[event["id"]]})
        elif id(event) not in twins:
            kept.append(event)
    return kept


def _paired(events: list[Event], others: list[Event], *rules: Callable[[Event, Event], bool]) -> dict[int, Event]:
    """A twin of its own for each event that has one, by the event's `id()`. The surest rule comes first."""
    twins: dict[int, Event] = {}
    free = dict(enumerate(others))
    for is_same in rules:
        for event in (event for event in events if id(event) not in twins):
            if (found := next((n for n, other in free.items() if is_same(event, other)), None)) is not None:
                twins[id(event)] = free.pop(found)
    return twins
