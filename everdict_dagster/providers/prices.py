"""List prices, from the data that ships with genai-prices. Nothing is fetched."""

from functools import lru_cache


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
