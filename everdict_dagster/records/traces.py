"""Trace events, kept as JSON objects in their wire form, and what is read off them."""

from dataclasses import dataclass
from typing import Self, TypeAlias

from everdict_dagster.records.canonical import Json

Event: TypeAlias = dict[str, Json]


def message(role: str, text: str, t: float = 0) -> Event:
    return {"t": t, "kind": "message", "role": role, "text": text}


def tool_call(call_id: str, name: str, args: Json, t: float = 0) -> Event:
    return {"t": t, "kind": "tool_call", "id": call_id, "name": name, "args": args}


def tool_result(call_id: str, output: str, *, ok: bool = True, t: float = 0) -> Event:
    return {"t": t, "kind": "tool_result", "id": call_id, "ok": ok, "output": output}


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

    @property
    def usd(self) -> float | None:
        return None if self.unpriced_calls else self.known_usd

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add(self, other: "Usage") -> None:
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.known_usd += other.known_usd
        self.unpriced_calls += other.unpriced_calls
