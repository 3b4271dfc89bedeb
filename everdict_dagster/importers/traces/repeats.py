"""Which spans tell the same call. Instrumentations nest or run side by side, and agents repeat their calls' tokens."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from everdict_dagster.importers.traces.conventions import Reading
from everdict_dagster.importers.traces.spans import Span, Tree
from everdict_dagster.records.base.json import Json, dump
from everdict_dagster.records.data.traces import Event, Usage

_DATE = re.compile(r"-\d{4}-?\d\d-?\d\d$")


class Repeats:
    def __init__(self, tree: Tree, readings: dict[Span, Reading]) -> None:
        self._tree, self._readings = tree, readings
        self._twins = self._outer_twins()
        self._add_twins_without_ids()

    def _outer_twins(self) -> dict[Span, list[Span]]:
        """Spans with one id at one time. The id alone proves nothing: some servers give every call the same."""
        alike: dict[Json, list[Span]] = defaultdict(list)
        twins: dict[Span, list[Span]] = {}
        for span in sorted(self._readings, key=lambda span: (span.start, -span.end)):
            if key := _identity(self._readings[span]):
                alike[key] = [other for other in alike[key] if span.start < other.end]
                twins[span] = [other for other in alike[key] if span not in self._tree.ancestors(other)]
                alike[key].append(span)
        return twins

    def _add_twins_without_ids(self) -> None:
        """OpenInference records no response id, and its spans of LangChain and of the SDK under it do not nest."""
        models = [reading for reading in self._readings.values() if reading.kind == "llm"]
        running: list[Reading] = []
        for inner in sorted(models, key=lambda reading: (reading.span.start, -reading.span.end)):
            running = [outer for outer in running if inner.span.start < outer.span.end]
            for outer in running:
                if _tell_one_call(outer, inner) and inner.span not in self._tree.ancestors(outer.span):
                    self._twins.setdefault(inner.span, []).append(outer.span)
            running.append(inner)

    def _wrappers(self, span: Span) -> Iterator[Span]:
        """The spans that may repeat this one. A model call does not repeat the calls that its tools make."""
        for twin in self._twins.get(span, []):
            yield twin
            yield from (outer for outer in self._tree.ancestors(twin) if self._readings[outer].kind != "llm")
        beyond_tool = False
        for ancestor in self._tree.ancestors(span):
            kind = self._readings[ancestor].kind
            beyond_tool = beyond_tool or kind == "tool"
            if not (beyond_tool and kind == "llm"):
                yield ancestor

    def innermost(self, has: Callable[[Reading], bool]) -> dict[Span, Reading]:
        found = {span: reading for span, reading in self._readings.items() if has(reading)}
        wrappers = {wrapper for span in found for wrapper in self._wrappers(span)}
        return {span: reading for span, reading in found.items() if span not in wrappers}

    def model_calls(self) -> dict[Span, Event]:
        """One span for each model call."""
        metered = self.innermost(lambda reading: "cost" in reading.call)
        models = [reading for reading in metered.values() if reading.kind == "llm"]
        counted = [span for span, reading in metered.items() if reading.kind == "llm" or not _sums(reading, models)]
        counted += [
            span
            for span, reading in self.innermost(lambda reading: reading.kind == "llm").items()
            if "cost" not in reading.call
            and not any(wrapper in metered and metered[wrapper].kind == "llm" for wrapper in self._wrappers(span))
        ]
        return {span: self._completed(span) for span in counted}

    def _completed(self, span: Span) -> Event:
        """A call, with what only its other spans know: the model, the id, the cached tokens or the price."""
        call = self._readings[span].call
        for outer in map(self._readings.__getitem__, self._wrappers(span)):
            if outer.kind == "llm" and "cost" in call and _tokens([outer.call]) == _tokens([call]):
                model = outer.call["model"] if call["model"] == "unknown" else call["model"]
                call = outer.call | call | {"model": model, "cost": outer.call.get("cost", {}) | call["cost"]}
        return call

    def is_told_by_another(self, tool: Reading) -> bool:
        """Two instrumentations of one tool call."""
        outers = (self._readings[span] for span in self._wrappers(tool.span))
        outer = next((reading for reading in outers if reading.kind in ("tool", "llm")), None)
        if outer is None or outer.kind != "tool":
            return False
        same_id = tool.tool_call_id and tool.tool_call_id == outer.tool_call_id
        return outer.tool_name == tool.tool_name and bool(same_id or outer.tool_args == tool.tool_args)


def _identity(reading: Reading) -> Json:
    if reading.kind == "llm" and "responseId" in reading.call:
        return reading.call["responseId"]
    if reading.kind == "tool" and reading.tool_call_id:
        return reading.tool_call_id, reading.tool_name, dump(reading.tool_args)
    return None


def _tell_one_call(outer: Reading, inner: Reading) -> bool:
    """The same exchange, in spans of two makes. Like calls that run in parallel have spans of one make."""
    one, two = outer.span, inner.span
    if one.name == two.name or one.end < two.end or one.attributes.keys() == two.attributes.keys():
        return False
    if "responseId" in outer.call and "responseId" in inner.call:
        return False
    counts = {_tokens([reading.call]) for reading in (outer, inner)} - {(0, 0)}
    return len(counts) < 2 and bool(inner.reply) and _exchange(outer) == _exchange(inner)


def _exchange(reading: Reading) -> Json:
    asked = [event["text"] for event in reading.request if event.get("role") == "user"]
    said = [event for event in reading.reply if event.get("text") or event["kind"] == "tool_call"]
    replied = [(event.get("text"), event.get("name"), event.get("args")) for event in said]
    return _DATE.sub("", reading.call["model"]), asked, replied


def _tokens(calls: Iterable[Event]) -> tuple[int, int]:
    total = Usage.of_trace(list(calls))
    return total.input_tokens, total.output_tokens


def _sums(agent: Reading, models: list[Reading]) -> bool:
    """Whether an agent's span only repeats model calls that stand beside it, and not under it."""
    during = [model.call for model in models if agent.span.start <= model.span.start <= agent.span.end]
    if "responseId" in agent.call and any(call.get("responseId") == agent.call["responseId"] for call in during):
        return True
    totals = (_tokens(during), _tokens(model.call for model in models))
    return any(_tokens([agent.call])) and _tokens([agent.call]) in totals
