"""Trace events, kept as JSON objects in their wire form, and what is read off them."""

import math
import re
from dataclasses import asdict, dataclass, replace
from typing import Self

from everdict_dagster.records.base.errors import suggest
from everdict_dagster.records.base.json import Json

Event = dict[str, Json]


def message(role: str, text: str, t: float = 0) -> Event:
    return {"t": t, "kind": "message", "role": role, "text": text}


def tool_call(call_id: str, name: str, args: Json, t: float = 0) -> Event:
    return {"t": t, "kind": "tool_call", "id": call_id, "name": name, "args": args}


def tool_result(call_id: str, output: str, *, ok: bool = True, t: float = 0) -> Event:
    return {"t": t, "kind": "tool_result", "id": call_id, "ok": ok, "output": output}


TOOL_ERROR = re.compile(
    r"(?i)^\s*(\w*(error|exception)\s*[:!]|error (executing|calling|invoking)|"
    r'\{\s*"error"\s*:\s*("[^"]|\{|true))'
)
"""How a tool's result begins if it tells of an error. OpenAI's messages have no other way to say so."""
CUT_OFF = "was cut off at"
"""An `error` event that starts "The reply was cut off at" is counted on the scorecard."""


def error(text: str, t: float = 0) -> Event:
    return {"t": t, "kind": "error", "message": text}


def llm_call(
    model: str, input_tokens: int | None, output_tokens: int | None, usd: float | None = None, t: float = 0
) -> Event:
    event: Event = {"t": t, "kind": "llm_call", "model": model}
    if (input_tokens, output_tokens, usd) != (None, None, None):
        event["cost"] = {"inputTokens": input_tokens or 0, "outputTokens": output_tokens or 0}
        if usd is not None:
            event["cost"]["usd"] = usd
    return event


def final_answer(trace: list[Event]) -> str | None:
    for event in reversed(trace):
        if event["kind"] == "message" and event["role"] == "assistant":
            return str(event["text"])
    return None


def first_request(trace: list[Event]) -> str:
    return next((event["text"] for event in of_kind(trace, "message") if event["role"] == "user"), "")


def of_kind(trace: list[Event], kind: str) -> list[Event]:
    return [event for event in trace if event["kind"] == kind]


@dataclass(slots=True)
class Usage:
    """Model calls, added up. A call whose price is unknown is counted, never taken as free."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    known_usd: float = 0.0
    unpriced_calls: int = 0

    @classmethod
    def of_call(cls, input_tokens: int, output_tokens: int, usd: float | None) -> Self:
        return cls(1, input_tokens, output_tokens, usd or 0.0, int(usd is None))

    @classmethod
    def of_trace(cls, trace: list[Event]) -> Self:
        total = cls()
        for event in of_kind(trace, "llm_call"):
            cost = event.get("cost", {})
            total.add(cls.of_call(cost.get("inputTokens", 0), cost.get("outputTokens", 0), cost.get("usd")))
        return total

    @classmethod
    def of_user(cls, trace: list[Event]) -> Self:
        """The simulated user's calls, which are not among the agent's."""
        total = cls()
        for event in trace:
            if USER_COST in event:
                total.add(cls(**event[USER_COST]))
        return total

    @property
    def usd(self) -> float | None:
        return None if self.unpriced_calls else self.known_usd

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def copy(self) -> Self:
        return replace(self)

    def add(self, other: Usage) -> None:
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.known_usd += other.known_usd
        self.unpriced_calls += other.unpriced_calls


USER_COST = "userCost"


def user_event(text: str, t: float | None, spent: Usage | None = None) -> Event:
    """What became of a simulated user's turn. Judges are not shown it."""
    event: Event = {"t": t or 0, "kind": "infra", "scope": "user", "message": text}
    return event if spent is None else event | {USER_COST: asdict(spent)}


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
        raise ValueError(f"an event is an object, not a {type(given).__name__}")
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
