"""A case's earlier turns, in a form that a chat API takes."""

from collections.abc import Iterator

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data import chat, images, traces
from everdict_dagster.records.data.chat.writing import openai_messages

_API_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


def sendable(turns: list[Json]) -> list[Json]:
    """OpenAI's and Anthropic's turns stay as they are. Others become OpenAI's. Raises ValueError if one cannot."""
    chat.to_events(turns)
    sent: list[Json] = []
    for number, turn in enumerate(turns):
        for one in [turn] if _is_native(turn) else _converted(number, turn):
            if sent and one is not turn and "tool_calls" in sent[-1] and one["content"] is None:
                sent[-1] = sent[-1] | {"tool_calls": [*sent[-1]["tool_calls"], *one["tool_calls"]]}
            else:
                sent.append(one)
    return sent


def _is_native(turn: Json) -> bool:
    if not isinstance(turn, dict) or turn.get("role") not in _API_ROLES or turn.keys() & {"parts", "toolInvocations"}:
        return False
    parts = turn["content"] if isinstance(turn.get("content"), list) else []
    # Bedrock's parts have no type, Vercel's have a hyphen in theirs, and Responses' text names its direction.
    kinds = [str(part.get("type", "-")) if isinstance(part, dict) else "-" for part in parts]
    return not any("-" in kind or kind in ("input_text", "output_text", "input_image", "reasoning") for kind in kinds)


def _converted(number: int, turn: Json) -> Iterator[dict[str, Json]]:
    fields = chat.unwrapped(turn) or {}
    key = "parts" if fields.get("parts") else "content"
    urls: list[str] = []
    if isinstance(parts := fields.get(key), list) and chat.role_of(turn) != "tool":
        urls = images.urls_in([{"content": parts}])
        fields = fields | {key: [part for part in parts if not images.url_in(part)]}
        if any(map(chat.is_media, fields[key])) or (urls and chat.role_of(turn) != "user"):
            raise ValueError(f"Message {number} has media that cannot reach an agent. Only a user's whole images can")
    events = chat.to_events([fields])
    if urls:
        yield from openai_messages(traces.of_kind(events, "tool_result"))
        yield images.user_turn(chat.said_in(fields), urls)
    else:
        yield from openai_messages(events)
