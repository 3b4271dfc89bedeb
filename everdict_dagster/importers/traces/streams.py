"""A streamed response, put together as the one that would have come whole."""

from copy import deepcopy

from everdict_dagster.records.base.json import Json, load
from everdict_dagster.records.data.chat import decoded


def assembled(stream: str | list[dict[str, Json]]) -> dict[str, Json]:
    """From the stream's text or its events. Raises ValueError if it does not reach its end."""
    chunks = _events(stream) if isinstance(stream, str) else deepcopy(stream)
    for chunk in reversed(chunks):
        if chunk.get("error") or chunk.get("type") == "error":
            return chunk
        if chunk.get("type") == "message_stop":
            return _anthropic_message(chunks)
        if chunk.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            return dict(chunk["response"])
        if any(choice.get("finish_reason") for choice in chunk.get("choices") or []):
            return _chat_completion(chunks)
    raise ValueError("the response is cut off, or is neither JSON nor a stream of events")


def _events(stream: str) -> list[dict[str, Json]]:
    payloads = (line.removeprefix("data:").strip() for line in stream.split("\n") if line.startswith("data:"))
    return [load(payload) for payload in payloads if payload != "[DONE]"]


def _anthropic_message(chunks: list[dict[str, Json]]) -> dict[str, Json]:
    message: dict[str, Json] = {}
    blocks: dict[int, dict[str, Json]] = {}
    for chunk in chunks:
        match chunk.get("type"):
            case "message_start":
                message = chunk["message"]
            case "content_block_start":
                blocks[chunk["index"]] = chunk["content_block"]
            case "content_block_delta":
                _extend(blocks[chunk["index"]], chunk["delta"], "text", "thinking", "partial_json")
            case "message_delta":
                counts = {name: count for name, count in (chunk.get("usage") or {}).items() if count is not None}
                message["usage"] = message.get("usage", {}) | counts
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = decoded(arguments)
    return message | {"content": [*message.get("content", []), *blocks.values()]}


def _chat_completion(chunks: list[dict[str, Json]]) -> dict[str, Json]:
    message: dict[str, Json] = {"role": "assistant"}
    calls: dict[int, dict[str, Json]] = {}
    for choice in (choice for chunk in chunks for choice in chunk.get("choices") or [] if not choice.get("index")):
        _extend(message, delta := choice.get("delta") or {}, "content", "refusal", "reasoning_content", "reasoning")
        for piece in delta.get("tool_calls") or []:
            call = calls.setdefault(piece.get("index", 0), {"id": piece.get("id")})
            _extend(call, piece.get("function") or {}, "name", "arguments")
    totals = {key: chunk[key] for chunk in chunks for key in ("id", "model", "usage") if chunk.get(key)}
    return totals | {"choices": [{"message": message | {"tool_calls": list(calls.values())}}]}


def _extend(whole: dict[str, Json], delta: dict[str, Json], *keys: str) -> None:
    for key in keys:
        if delta.get(key):
            whole[key] = whole.get(key, "") + delta[key]
