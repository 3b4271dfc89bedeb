"""One telling of a run, from spans that each tell a part and repeat one another.

A tool call may be told three times: in the reply that asks for it, by its own span, and in every later request.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from everdict_dagster.records.base.json import Json, dump
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.traces import Event

Teller = Literal["reply", "span"]


@dataclass(slots=True, eq=False)
class Call:
    event: Event
    given_id: str
    result: Event | None = None
    tellers: set[Teller] = field(default_factory=set)


class Transcript:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self._told: Counter[Json] = Counter()
        self._calls: dict[str, list[Call]] = defaultdict(list)
        self._by_id: dict[str, list[Call]] = defaultdict(list)
        self._ids: Counter[str] = Counter()

    def add(self, event: Event, stamp: Event) -> Event:
        """`stamp` holds the time and the span's ids."""
        self.events.append(stamped := event | stamp)
        if event["kind"] == "message" or event.get("name") == "reasoning":
            self._told[_identity(event)] += 1
        return stamped

    def has_told(self, event: Event) -> bool:
        return self._told[_identity(event)] > 0

    def request(self, history: list[Event], stamp: Event, *, all_new: bool = False) -> None:
        """Add what is new in the messages that a model was sent."""
        seen: Counter[Json] = Counter()
        if all_new:  # except the instructions, which are sent each time
            seen.update({identity: count for identity, count in self._told.items() if identity[0] != "system"})
        matched: set[Call] = set()
        waiting: list[tuple[str, Call]] = []
        for event in history:
            if event["kind"] == "tool_call":
                # A history may give a call another id than the reply did.
                alike = (call for call in self._calls[event["name"]] if _same_arguments(call, event))
                known = (call for call in chain(self._like(event), alike) if call not in matched)
                matched.add(call := next(known, None) or self._new_call(event, stamp))
                waiting.append((event["id"], call))
            elif event["kind"] == "tool_result" and (answered := self._answered_by(event, waiting)):
                self.result(answered, event["output"], event["ok"], stamp)
            else:
                if event["kind"] == "tool_result":
                    event = {"kind": "span", "name": "tool_message", "attributes": {"text": event["output"]}}
                seen[identity := _identity(event)] += 1
                if seen[identity] > self._told[identity]:
                    self.add(event, stamp)
                    self._told[identity] = seen[identity]

    def reply(self, said: list[Event], stamp: Event) -> None:
        """Add what a model answered. Some producers put the whole conversation there."""
        asked = [n for n, event in enumerate(said, 1) if event.get("role") in ("user", "system")]
        self.request(said[: max(asked, default=0)], stamp)
        for event in said[max(asked, default=0) :]:
            if event["kind"] == "tool_call":
                self.call(event, "reply", stamp)
            elif event["kind"] == "tool_result":
                self.request([event], stamp)
            else:
                self.add(event, stamp)

    def call(self, event: Event, teller: Teller, stamp: Event) -> Call:
        """The call that another teller has told already, or else a new one."""
        candidates = list(self._like(event))
        if teller == "span":  # a framework may have changed the arguments on their way to the tool
            candidates += [call for call in self._calls[event["name"]] if not (call.given_id and event["id"])]
            untold = [call for call in candidates if "span" not in call.tellers and call.result is None]
        else:
            untold = [call for call in candidates if call.tellers == {"span"}]
        untold.sort(key=lambda call: not _same_arguments(call, event))
        call = untold[0] if untold else self._new_call(event, stamp)
        call.tellers.add(teller)
        if event["id"] and not call.given_id:
            call.given_id = event["id"]
            self._by_id[event["id"]].append(call)
        if teller == "span":
            call.event |= {key: value for key, value in stamp.items() if key != "t"}
        if call.event["args"] is None or teller == "reply":
            call.event["args"] = event["args"]
        return call

    def result(self, call: Call, output: str, ok: bool, stamp: Event) -> None:
        if call.result is None:
            result = traces.tool_result(call.event["id"], output, ok=ok)
            call.result = self.add(result | {"name": call.event["name"]}, stamp)
        else:  # a span may have been recorded without its content
            call.result |= {"output": call.result["output"] or output, "ok": call.result["ok"] and ok}

    def _like(self, event: Event) -> Iterator[Call]:
        """The calls that this one may be: by id, or by name and arguments where either has no id."""
        with_id = self._by_id.get(event["id"], [])
        yield from (call for call in with_id if call.event["name"] == event["name"])
        yield from (call for call in with_id if call.event["name"] != event["name"] and call.result is None)
        for call in self._calls[event["name"]]:
            if not (call.given_id and event["id"]) and (call.event["args"] is None or _same_arguments(call, event)):
                yield call

    def _new_call(self, event: Event, stamp: Event) -> Call:
        self._ids[name := event["id"] or stamp["spanId"]] += 1
        own_id = name if self._ids[name] == 1 else f"{name}#{self._ids[name]}"
        call = Call(self.add(event | {"id": own_id}, stamp), event["id"])
        self._calls[event["name"]].append(call)
        if event["id"]:
            self._by_id[event["id"]].append(call)
        return call

    def _answered_by(self, result: Event, waiting: list[tuple[str, Call]]) -> Call | None:
        for n, (call_id, _) in enumerate(waiting):
            if call_id == result["id"] or not (call_id and result["id"]):
                return waiting.pop(n)[1]
        calls = self._by_id.get(result["id"], [])
        return next((call for call in calls if call.result is None), calls[-1] if calls else None)


def _identity(event: Event) -> Json:
    if event["kind"] == "message":
        return event["role"], event["text"].strip()
    return event.get("name"), dump(event.get("attributes"))


def _same_arguments(call: Call, event: Event) -> bool:
    """A tool's span may hold the arguments under the name of its one parameter."""
    known, given = call.event["args"] or {}, event["args"] or {}
    return bool(known == given) or any(
        isinstance(outer, dict) and list(outer.values()) == [inner] for outer, inner in ((known, given), (given, known))
    )
