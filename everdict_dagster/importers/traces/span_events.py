"""The one mapping from spans to trace events."""

from collections.abc import Iterator

from everdict_dagster.importers.sent_media import without_media
from everdict_dagster.importers.traces.conventions import Reading
from everdict_dagster.importers.traces.repeats import Repeats
from everdict_dagster.importers.traces.spans import Span, Tree, milliseconds
from everdict_dagster.importers.traces.transcript import Call, Transcript
from everdict_dagster.records.base.json import as_text, dump
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.chat import decoded
from everdict_dagster.records.data.traces import Event
from everdict_dagster.records.specs.trace_mapping import TraceMapping


def events_of(tree: Tree, mapping: TraceMapping, *, origin: int) -> list[Event]:
    """Times count from `origin`, in nanoseconds since 1970."""
    return without_media(Timeline(tree, mapping, origin).transcript.events)


class Timeline:
    """Goes through the starts and ends of a run's spans, in order."""

    def __init__(self, tree: Tree, mapping: TraceMapping, origin: int) -> None:
        self._tree, self._origin = tree, origin
        self.readings = {span: Reading(span, mapping) for span in tree.spans}
        self.transcript = Transcript()
        self._calls: dict[Span, Call] = {}
        self._repeats = Repeats(tree, self.readings)
        self._counted = self._repeats.model_calls()
        self.speakers = self._repeats.innermost(
            lambda reading: reading.kind == "llm" and bool(reading.request or reading.reply)
        )
        self._repliers = self._repeats.innermost(lambda reading: reading.kind == "llm" and bool(reading.reply))
        for time, _, number, is_end in sorted(self._moments()):
            (self._end if is_end else self._start)(self.readings[tree.spans[number]], time)
        self.transcript.events.sort(key=lambda event: event["t"])

    def _moments(self) -> Iterator[tuple[int, bool, int, bool]]:
        """At the same instant, what ends comes before what starts."""
        replied = {span: span.end for span in self._repliers}
        for span, reading in self.readings.items():
            if reading.kind == "tool":  # some frameworks keep a model's span open while its tools run
                for ancestor in replied.keys() & self._tree.ancestors(span):
                    replied[ancestor] = min(replied[ancestor], span.start)
        for number, span in enumerate(self._tree.spans):
            end = max(replied.get(span, span.end), span.start)
            yield span.start, True, number, False
            yield end, end == span.start, number, True

    def _stamp(self, span: Span, time: int) -> Event:
        stamp = {"t": milliseconds(time - self._origin), "spanId": span.id}
        return stamp | {"parentId": span.parent_id} if span.parent_id else stamp

    def _start(self, reading: Reading, time: int) -> None:
        span, transcript = reading.span, self.transcript
        stamp, duration = self._stamp(span, time), milliseconds(span.end - span.start)
        if span in self.speakers:
            transcript.request(reading.request, stamp, all_new=reading.continues)
        if span in self._counted:
            transcript.add(self._counted[span] | {"latencyMs": duration}, stamp)
        if reading.value("everdict.plane") == "placement":
            transcript.add({"kind": "infra", "scope": "placement", "message": span.name}, stamp)
        elif reading.kind == "tool" and not self._repeats.is_told_by_another(reading):
            event = traces.tool_call(reading.tool_call_id, reading.tool_name, reading.tool_args)
            self._calls[span] = transcript.call(event, "span", stamp | {"durationMs": duration})
        elif reading.kind != "llm" or span not in self._counted:
            transcript.add(_plain_event(reading) | {"durationMs": duration}, stamp)
        if artifact := _artifact(reading):
            transcript.add(artifact, stamp)
        for log in reading.logs:
            stream = "stderr" if log.name == "exception" else "stdout"
            text = f"{log.name} {dump(log.attributes)}" if log.attributes else log.name
            transcript.add({"kind": "log", "stream": stream, "text": text}, self._stamp(span, log.time or span.start))

    def _end(self, reading: Reading, time: int) -> None:
        span, stamp = reading.span, self._stamp(reading.span, time)
        if span in self._repliers:
            self.transcript.reply(reading.reply, stamp)
        elif not self._repliers and reading.kind == "other" and self._tree.parent(span) is None:
            # With no span of a model, the conversation that the agent returns may alone tell its tool calls.
            self.transcript.request([event for event in reading.reply if event["kind"].startswith("tool_")], stamp)
        if span in self._calls:
            self.transcript.result(self._calls[span], *reading.tool_result, stamp)
        if reading.error is not None:
            self.transcript.add(traces.error(reading.error), stamp)


def _plain_event(reading: Reading) -> Event:
    if (action := reading.value("everdict.env_action")) is not None:
        return {"kind": "env_action", "action": as_text(action), "detail": decoded(reading.input)}
    if reading.kind == "other" and (message := reading.own_message):
        return message
    return {"kind": "span", "name": reading.span.name, "attributes": reading.span.attributes}


def _artifact(reading: Reading) -> Event | None:
    if (ref := reading.value("artifact.ref", "artifact.uri", "mlflow.artifact.uri")) is None:
        return None
    given = {
        "name": reading.value("artifact.name") or reading.span.name,
        "ref": ref,
        "mediaType": reading.value("artifact.media_type"),
        "role": reading.value("artifact.role"),
    }
    return {"kind": "artifact"} | {key: as_text(value) for key, value in given.items() if value is not None}
