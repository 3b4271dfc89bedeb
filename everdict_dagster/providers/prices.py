"""List prices, from the data that ships with genai-prices. Nothing is fetched."""

from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from everdict_dagster.providers.protocols import DIALECTS, Tokens
from everdict_dagster.records.data.traces import Event
from everdict_dagster.records.specs.models import ModelSpec, Price

if TYPE_CHECKING:
    from genai_prices.types import Provider, Usage

BATCH_SHARE = 0.5
"""Of the usual price, at both OpenAI and Anthropic."""


@lru_cache(maxsize=4096)
def list_price(
    model: str, input_tokens: int, output_tokens: int, cache_read_tokens: int = 0, cache_write_tokens: int = 0
) -> float | None:
    """Dollars, or None for a model that is not listed. `input_tokens` includes the cached ones."""
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=cache_read_tokens,
        cache_write_tokens=cache_write_tokens,
    )
    try:
        return float(calc_price(usage, model).total_price)
    except LookupError, ValueError:
        return None


@lru_cache(maxsize=256)
def provider_at(url: str) -> "Provider | None":
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url)
    except LookupError:
        return None


def endpoint_price(url: str, models: Iterable[str | None], used: "Usage", tier: dict[str, str]) -> float | None:
    """By the first of `models` that the endpoint lists. A server of one's own lists none, whatever it calls them."""
    from genai_prices import calc_price

    if provider := provider_at(url):
        for model in filter(None, models):
            with suppress(LookupError, ValueError):
                return float(calc_price(used, model, provider_id=provider.id, price_context=tier).total_price)
    return None


def price_of(spec: ModelSpec, tokens: Tokens) -> float | None:
    """For an estimate: the binding's own price, else its endpoint's."""
    if spec.price:
        return own_price(spec.price, tokens)
    from genai_prices import Usage

    used = Usage(input_tokens=tokens.input, output_tokens=tokens.output)
    return endpoint_price(DIALECTS[spec.provider].base_url(spec), [spec.model], used, {})


def own_price(price: Price, tokens: Tokens) -> float:
    cached = ((tokens.cache_read, price.cache_read), (tokens.cache_write, price.cache_write))
    rebate = sum(count * (price.input - rate) for count, rate in cached if rate is not None)
    return (tokens.input * price.input + tokens.output * price.output - rebate) / 1e6


def fill_list_prices(events: list[Event]) -> None:
    """Price the model calls that have tokens but no cost. A model that is not listed stays without one."""
    for event in events:
        if event["kind"] == "llm_call" and "cost" in event and "usd" not in (cost := event["cost"]):
            cached = (event.get("cacheReadTokens", 0), event.get("cacheWriteTokens", 0))
            tokens = (cost["inputTokens"], cost["outputTokens"], *(n if type(n) is int else 0 for n in cached))
            for model in dict.fromkeys([event["model"], event["model"].rpartition("/")[2]]):  # as in openai/gpt-4o
                if (usd := list_price(model, *tokens)) is not None:
                    cost["usd"] = usd
                    break
