"""Tool calls, under the names that each format gives their fields, and which result answers which."""

from collections import defaultdict, deque

from everdict_dagster.records.base.json import Json, first_of, load
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.traces import Event

_OPENAI_CALL, _OPENAI_FUNCTION = {"id", "type", "function"}, {"name", "arguments"}


def decoded(value: Json) -> Json:
    """Tool arguments often arrive as JSON inside a string."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return load(value)
        except ValueError:
            return value
    return value


def id_of(part: dict[str, Json]) -> str:
    # `id` is last: a Responses item has one of its own beside the call's.
    return str(first_of(part, "tool_call_id", "call_id", "toolCallId", "tool_use_id", "toolUseId", "id") or "")


def name_of(part: dict[str, Json]) -> str:
    return str(first_of(part, "name", "toolName", "tool_name", "function_name") or "")


def call_event(call: dict[str, Json]) -> Event:
    named: Json = call.get("function")
    is_openais = type(named) is dict and named.keys() == _OPENAI_FUNCTION and call.keys() <= _OPENAI_CALL
    if is_openais and (name := str(named["name"] or "")):  # which leaves nothing to look for
        return traces.tool_call(str(call.get("id") or name), name, decoded(named["arguments"]))
    call = call["tool_call"] if isinstance(call.get("tool_call"), dict) else call
    inner = first_of(call, "function", "custom")
    named = inner if isinstance(inner, dict) else call
    name = inner if isinstance(inner, str) else name_of(named)
    if not name:
        raise KeyError("name")
    arguments = first_of(named, "arguments", "args", "input", "input_parameters", "inputParameters", "parameters")
    return traces.tool_call(id_of(call) or name, name, decoded(arguments))


def reports_error(output: Json) -> bool:
    """Whether a tool's result is flagged as a failure, as MCP and Anthropic flag them."""
    return isinstance(output, dict) and first_of(output, "isError", "is_error") is True


def name_results(events: list[Event]) -> None:
    """Gives each result the name of the call that it answers: by id, or else the earliest that is still open."""
    names: dict[str, str] = {}
    waiting: list[Event] = []
    for event in events:
        kind = event["kind"]
        if kind == "tool_call":
            names[event["id"]] = event["name"]
            waiting.append(event)
        elif kind == "message" and event["role"] == "user":
            waiting.clear()
        elif kind == "tool_result":
            name = names.get(event["id"])
            for place, call in enumerate(waiting):
                if event["id"] in ("", call["id"]):
                    name = waiting.pop(place)["name"]
                    break
            if name:
                event["name"] = name


def separate_reused_ids(events: list[Event]) -> None:
    """A second call with the id `a` becomes `a#2`, and results go to the calls in the order that those were made."""
    uses: dict[str, int] = defaultdict(int)
    waiting: dict[str, deque[str]] = defaultdict(deque)
    for event in events:
        if event["kind"] == "tool_call":
            uses[given := event["id"]] += 1
            event["id"] = given if uses[given] == 1 else f"{given}#{uses[given]}"
            waiting[given].append(event["id"])
        elif event["kind"] == "tool_result" and waiting[event["id"]]:
            event["id"] = waiting[event["id"]].popleft()
    name_results(events)
