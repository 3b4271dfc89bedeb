"""A model call's tokens and id, as a provider's reply or a framework's copy of it tells them."""

from collections.abc import Iterator
from contextlib import suppress

from everdict_dagster.records.base.json import Json, as_text, first_of
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.traces import Event

INPUT = "gen_ai.usage.input_tokens"
OUTPUT = "gen_ai.usage.output_tokens"
CACHE_READ = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE = "gen_ai.usage.cache_creation.input_tokens"
COST = "gen_ai.usage.cost"

_HOLDERS = ("llm_output", "generations", "message", "kwargs", "response_metadata")


def amount(value: Json) -> float | None:
    """A count or a price. Text that holds a number is one."""
    with suppress(ValueError, TypeError, OverflowError):
        if not isinstance(value, bool) and 0 <= (number := float(value)) < 2**53:
            return number
    return None


def model_call(model: Json, tokens: tuple[Json, Json], usd: Json = None, cached: tuple[Json, Json] = (0, 0)) -> Event:
    """`tokens` are in and out. `cached` are those among the first that were read from and written to a cache."""
    sent, received, read, written = (None if (n := amount(given)) is None else int(n) for given in (*tokens, *cached))
    if sent is not None and sent < (in_cache := (read or 0) + (written or 0)):  # so they were counted apart
        sent += in_cache
    event = traces.llm_call(as_text(model or "unknown"), sent, received, amount(usd))
    return event | {key: count for key, count in (("cacheReadTokens", read), ("cacheWriteTokens", written)) if count}


def attributes_of(usage: dict[str, Json]) -> dict[str, Json]:
    """A usage object as span attributes. Anthropic and Bedrock count cached tokens apart from the input."""
    sent = amount(first_of(usage, "input_tokens", "prompt_tokens", "inputTokens", "promptTokens"))
    read = amount(first_of(usage, "cache_read_input_tokens", "cacheReadInputTokens"))
    written = amount(first_of(usage, "cache_creation_input_tokens", "cacheWriteInputTokens"))
    if sent is not None and "total_tokens" not in usage:  # MLflow has Anthropic's names, and a total
        sent += (read or 0) + (written or 0)
    details = first_of(usage, "input_tokens_details", "prompt_tokens_details", "input_token_details") or {}
    found = {
        INPUT: sent,
        OUTPUT: first_of(usage, "output_tokens", "completion_tokens", "outputTokens", "completionTokens"),
        CACHE_READ: read or usage.get("cachedInputTokens") or first_of(details, "cached_tokens", "cache_read"),
        CACHE_WRITE: written or first_of(details, "cache_write_tokens", "cache_creation"),
        COST: first_of(usage, "cost", "total_cost"),
    }
    return {key: value for key, value in found.items() if value is not None}


def in_reply(reply: Json) -> dict[str, Json]:
    """The attributes that a reply holds about itself. Of several copies, the outermost counts."""
    found: dict[str, Json] = {}
    for layer in _layers(reply):
        if isinstance(usage := first_of(layer, "usage_metadata", "usage", "token_usage"), dict):
            found = attributes_of(usage) | found
        if isinstance(model := first_of(layer, "model", "model_name"), str):
            found.setdefault("gen_ai.response.model", model)
            if isinstance(layer.get("id"), str):  # an id with no model beside it is a framework's own
                found.setdefault("gen_ai.response.id", layer["id"])
    return found


def _layers(value: Json) -> Iterator[dict[str, Json]]:
    if isinstance(value, list) and value:
        yield from _layers(value[0])
    elif isinstance(value, dict):
        yield value
        for key in _HOLDERS:
            yield from _layers(value.get(key))
