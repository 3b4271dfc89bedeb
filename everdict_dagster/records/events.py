"""Checking trace events that were written by someone else."""

import math

from everdict_dagster.records.canonical import Json, as_text
from everdict_dagster.records.errors import suggest
from everdict_dagster.records.traces import Event

_REQUIRED: dict[str, dict[str, type]] = {
    "message": {"role": str, "text": str},
    "llm_call": {"model": str},
    "tool_call": {"id": str, "name": str},
    "tool_result": {"id": str, "ok": bool, "output": str},
    "env_action": {"action": str},
    "error": {"message": str},
    "log": {"stream": str, "text": str},
    "artifact": {"name": str, "ref": str},
    "span": {"name": str},
    "infra": {"scope": str, "message": str},
}


def _is_amount(value: Json) -> bool:
    return type(value) in (int, float) and 0 <= value < 2**53 and math.isfinite(value)


def checked_event(given: Json) -> Event:
    """Raises ValueError with what is wrong. A null stands for an absent key."""
    if not isinstance(given, dict):
        raise ValueError(f"an event is an object, not {as_text(given)[:60]}")
    event = {"t": 0} | {key: value for key, value in given.items() if value is not None}
    kind = str(event.get("kind"))
    if kind not in _REQUIRED:
        raise ValueError(f"there is no event kind {kind!r}.{suggest(kind, _REQUIRED)}".rstrip("."))
    for key, expected in _REQUIRED[kind].items():
        if not isinstance(event.get(key), expected):
            raise ValueError(f"a {kind} event needs `{key}` as {'text' if expected is str else 'true or false'}")
    if kind == "message" and event["role"] not in ("system", "user", "assistant"):
        raise ValueError(f"a message's role is system, user or assistant, not {event['role']!r}")
    if not _is_amount(event["t"]):
        raise ValueError("`t` is a number of milliseconds")
    if "cost" in event:
        event["cost"] = _checked_cost(event["cost"])
    return event


def _checked_cost(cost: Json) -> Json:
    if not isinstance(cost, dict) or not all(_is_amount(cost.get(key)) for key in ("inputTokens", "outputTokens")):
        raise ValueError("a `cost` needs `inputTokens` and `outputTokens` as numbers from 0")
    if cost.get("usd") is not None and not _is_amount(cost["usd"]):
        raise ValueError("`cost.usd` is a number from 0")
    tokens = {key: int(cost[key]) for key in ("inputTokens", "outputTokens")}
    return tokens if cost.get("usd") is None else tokens | {"usd": cost["usd"]}
