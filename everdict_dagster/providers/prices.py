"""List prices, from the data that ships with genai-prices. Nothing is fetched."""

from functools import lru_cache

from everdict_dagster.providers.protocols import Tokens
from everdict_dagster.records.specs.models import ModelSpec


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
    except (LookupError, ValueError):
        return None


def price_of(spec: ModelSpec, tokens: Tokens) -> float | None:
    """The binding's own price, else the list price."""
    if (price := spec.price) is None:
        return list_price(spec.model, tokens.input, tokens.output, tokens.cache_read, tokens.cache_write)
    cached = ((tokens.cache_read, price.cache_read), (tokens.cache_write, price.cache_write))
    rebate = sum(count * (price.input - rate) for count, rate in cached if rate is not None)
    return (tokens.input * price.input + tokens.output * price.output - rebate) / 1e6
