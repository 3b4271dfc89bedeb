"""The spans of one trace as a run: its case, task, answer and evidence around the events."""

from everdict_dagster.importers.datasets import id_text
from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.traces import evidence, retrieval
from everdict_dagster.importers.traces.conventions import Reading
from everdict_dagster.importers.traces.messages import unread
from everdict_dagster.importers.traces.runs import Notes, end_with, run_of
from everdict_dagster.importers.traces.span_events import Timeline
from everdict_dagster.importers.traces.spans import Span, Tree, milliseconds
from everdict_dagster.records.base.json import as_text
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.chat import decoded
from everdict_dagster.records.data.runs import UNOBSERVED, Run
from everdict_dagster.records.data.traces import Event
from everdict_dagster.records.specs.trace_mapping import TraceMapping


def recorded_of(place: str, name: str, spans: list[Span], mapping: TraceMapping, notes: Notes) -> Recorded:
    """`name` serves as the case id if no span has one."""
    tree = _without_scorers(Tree(spans))
    timeline = Timeline(tree, mapping, tree.start)
    speakers = list(timeline.speakers.values())
    opening = _opening(_enclosing(tree, timeline, speakers[:1]))
    task = evidence.select(mapping.task, tree) or _task(opening) or _task(speakers[0].request if speakers else [])
    events = [event for event in opening if not timeline.transcript.has_told(event)] + timeline.transcript.events
    case_id = next((id_text(found) for span in tree.spans if (found := _case_id(span, mapping)) not in (None, "")), "")

    example = {key: value for span in reversed(tree.spans) for key, value in span.case.items()}
    run = run_of(
        case_id or example.get("id") or name, _system_first(events), task=task, expected=example.get("expected")
    )
    last_speaker = sorted(speakers, key=lambda reading: reading.span.end)[-1:]
    _close(run, _enclosing(tree, timeline, last_speaker, latest_first=True))
    evidence.gather(run, tree, mapping, notes)
    if (contexts := retrieval.contexts(tree, timeline.readings, notes)) is not None:
        run.evidence = (run.evidence or {}) | {"contexts": contexts}
    notes.update(note for reading in timeline.readings.values() for note in reading.notes)
    if {child for span in spans for child in span.child_ids} - {span.id for span in spans}:
        run.trace.append(
            unread("Traces that were exported without some of their child runs, so that calls may be missing")
        )
    if run.answer is None and not task and not traces.of_kind(events, "llm_call"):
        notes["Traces whose spans follow no known convention, so that judges may not see their calls"] += 1
    if not any(event["kind"] in ("llm_call", "tool_call") for event in events):  # any span may have been a tool's
        run.evidence = (run.evidence or {}) | {UNOBSERVED: True}
    run.duration_ms = milliseconds(tree.end - tree.start) if tree.start and tree.end else None
    if run.answer is None:
        roots = (reading for span, reading in timeline.readings.items() if tree.parent(span) is None)
        if error := next((root.error for root in roots if root.error and root.kind != "tool"), None):
            run.status, run.error = "failed", error
        else:
            notes["Traces in which no answer was found (`traces.finalAnswer` can say where it is)"] += 1
    return Recorded(place, run, has_case_id=bool(case_id), scores=[score for span in spans for score in span.scores])


def _without_scorers(tree: Tree) -> Tree:
    if not any(span.is_scorer for span in tree.spans):
        return tree
    own = [span for span in tree.spans if not any(outer.is_scorer for outer in (span, *tree.ancestors(span)))]
    if not own:
        raise ValueError("it has only the spans of scorers, and none of the run that they scored")
    return Tree(own)


def _case_id(span: Span, mapping: TraceMapping) -> object:
    return span.first(*mapping.case_id, "everdict.case_id")


def _enclosing(tree: Tree, timeline: Timeline, inner: list[Reading], *, latest_first: bool = False) -> list[Reading]:
    """The spans that may hold the whole run's input or output, the outermost first."""
    if inner:
        spans = list(tree.ancestors(inner[0].span))[::-1]
    else:
        in_order = sorted(tree.spans, key=lambda span: -span.end) if latest_first else tree.spans
        spans = sorted(in_order, key=lambda span: sum(1 for _ in tree.ancestors(span)))
    tools = {span for span, reading in timeline.readings.items() if reading.kind == "tool"}
    return [timeline.readings[span] for span in spans if tools.isdisjoint([span, *tree.ancestors(span)])]


def _opening(enclosing: list[Reading]) -> list[Event]:
    """What the run was asked. Some agents tell it only in the conversation that they return."""
    for reading in enclosing:
        if _task(reading.request):
            return traces.of_kind(reading.request, "message")
    for reading in enclosing:
        if _task(reading.reply):
            return [event for event in reading.reply if event.get("role") in ("system", "user")]
    return []


def _task(request: list[Event]) -> str:
    """The last thing that the user said: what comes before it is history."""
    return traces.first_request(request[::-1])


def _system_first(events: list[Event]) -> list[Event]:
    """An agent's span tells the task before its first model call tells the system prompt."""
    prompt = next((event for event in events if event["kind"] == "message" and event["role"] == "system"), None)
    if prompt is None or traces.final_answer(events[: events.index(prompt)]) is not None:
        return events
    return [prompt | {"t": 0}, *(event for event in events if event is not prompt)]


def _close(run: Run, enclosing: list[Reading]) -> None:
    """What the agent returned counts over what its model last said."""
    for reading in enclosing:
        if reading.kind == "retriever" and reading.span.parent_id:
            continue
        if (answer := traces.final_answer(reading.reply)) is not None:
            end_with(run, answer)
            return
        if (output := decoded(reading.output)) not in (None, "", {}, []) and not reading.reply:
            end_with(run, run.answer or as_text(output))
            run.output = output
            return
