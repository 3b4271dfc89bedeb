"""What a reply says that its call used, read by genai-prices in the way of the endpoint that sent it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from everdict_dagster.providers.prices import endpoint_price, own_price, provider_at
from everdict_dagster.providers.protocols import Tokens
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.models import Price

if TYPE_CHECKING:
    from genai_prices.types import Provider

_APIS = {
    "/chat/completions": ("chat", "https://api.openai.com", "chat"),
    "/responses": ("responses", "https://api.openai.com", "responses"),
    "/embeddings": ("embeddings", "https://api.openai.com", "embeddings"),
    "/messages": ("anthropic", "https://api.anthropic.com", "default"),
}
"""By route: genai-prices' name for the API, who defined it, and its name there."""


def read_usage(
    url: str, events: Sequence[Json], *, model: str | None = None, price: Price | None = None, by_tier: bool = True
) -> Usage:
    """One call's tokens and price.

    `events` holds the reply's JSON, or each event of a stream. `model` is the name that was asked for, in case the
    reply's is absent or not listed. Without `price`, the endpoint's list price applies, if there is one.
    """
    reply = _merged(events)
    tier = _tier(reply) if by_tier else {}
    for provider, flavor in _readers(url):
        with suppress(ValueError):
            named, used = provider.extract_usage(reply, api_flavor=flavor)
            tokens = Tokens(
                int(used.input_tokens),
                int(used.output_tokens),
                int(vars(used).get("cache_read_tokens", 0)),
                int(vars(used).get("cache_write_tokens", 0)),
            )
            usd = own_price(price, tokens) if price else endpoint_price(url, [named, model], used, tier)
            return Usage.of_call(tokens.input, tokens.output, usd)
    return Usage.of_call(0, 0, None)


@lru_cache(maxsize=256)
def _readers(url: str) -> "list[tuple[Provider, str]]":
    """The endpoint's own ways first: xAI, for one, counts reasoning apart from the completion."""
    own, path = provider_at(url), urlsplit(url).path
    ways = [(own, "default")]
    for route, (flavor, origin, flavor_there) in _APIS.items():
        if path.endswith(route):
            ways = [(own, flavor), *ways, (provider_at(origin), flavor_there)]
    return [
        (provider, flavor)
        for provider, flavor in ways
        if provider and any(extractor.api_flavor == flavor for extractor in provider.extractors or ())
    ]


def _merged(events: Sequence[Json]) -> dict[str, Json]:
    """A stream tells its counts in several events, and the later ones are totals."""
    reply: dict[str, Json] = {}
    counts: dict[str, Json] = {}
    for event in events:
        for part in (event, event.get("message"), event.get("response")) if isinstance(event, dict) else ():
            if isinstance(part, dict):
                reply |= _told(part)
                counts |= _told(part["usage"]) if isinstance(part.get("usage"), dict) else {}
    return reply | {"usage": counts}


def _told(fields: dict[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value is not None}


def _tier(reply: dict[str, Json]) -> dict[str, str]:
    """Priority and fast service cost a multiple of the standard one."""
    told = reply | reply["usage"]
    return {name: told[name] for name in ("service_tier", "speed") if isinstance(told.get(name), str)}
