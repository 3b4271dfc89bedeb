"""Usage and prices, by endpoint."""

import pytest
from genai_prices import extract_usage

from everdict_dagster.providers.usage import read_usage

CHAT = {
    "prompt_tokens": 1000,
    "completion_tokens": 400,
    "prompt_tokens_details": {"cached_tokens": 200, "cache_write_tokens": 300},
    "completion_tokens_details": {"reasoning_tokens": 300},
}
MESSAGES = {
    "input_tokens": 10,
    "output_tokens": 400,
    "cache_creation_input_tokens": 990,
    "cache_creation": {"ephemeral_1h_input_tokens": 990, "ephemeral_5m_input_tokens": 0},
}
ANTHROPIC, OPENAI = "https://api.anthropic.com/v1/messages", "https://api.openai.com/v1/chat/completions"


@pytest.mark.parametrize(
    ("url", "flavor", "model", "counts", "output_tokens"),
    [
        (OPENAI, "chat", "gpt-4o-mini", CHAT, 400),
        ("https://api.x.ai/v1/chat/completions", "chat", "grok-3-mini", CHAT, 700),
        ("https://openrouter.ai/api/v1/chat/completions", "chat", "anthropic/claude-sonnet-4.5", CHAT, 400),
        ("https://api.groq.com/openai/v1/chat/completions", "default", "llama-3.3-70b-versatile", CHAT, 400),
        ("https://api.openai.com/v1/embeddings", "embeddings", "text-embedding-3-small", {"prompt_tokens": 1000}, 0),
        (ANTHROPIC, "default", "claude-sonnet-4-5", MESSAGES, 400),
    ],
)
def test_a_reply_is_read_as_its_endpoint_means_it(url, flavor, model, counts, output_tokens):
    reply = {"model": model, "usage": counts}
    listed = extract_usage(reply, provider_api_url=url, api_flavor=flavor).calc_price().total_price
    usage = read_usage(url, [reply])
    assert (usage.input_tokens, usage.output_tokens, usage.usd) == (1000, output_tokens, pytest.approx(float(listed)))


def test_a_streams_counts_are_put_together():
    start = {"message": {"model": "claude-sonnet-4-5", "usage": MESSAGES | {"output_tokens": 1}}}
    usage = read_usage(ANTHROPIC, [start, {"delta": {}}, {"usage": {"output_tokens": 400, "input_tokens": None}}])
    assert usage.usd == pytest.approx((10 * 3 + 990 * 6 + 400 * 15) / 1e6)


def test_priority_service_costs_more_and_the_name_asked_for_stands_in():
    reply = {"model": "a-deployment", "usage": {"prompt_tokens": 1000, "completion_tokens": 400}}
    standard, priority = (
        read_usage(OPENAI, [reply | {"service_tier": tier}], model="gpt-5").usd for tier in ("default", "priority")
    )
    assert priority > standard > 0


@pytest.mark.parametrize("counts", [None, [], {}, {"prompt_tokens": "many"}, CHAT | {"prompt_tokens": -1}])
def test_counts_that_cannot_be_read_are_unpriced_and_not_free(counts):
    usage = read_usage(OPENAI, [{"model": "gpt-4o-mini", "usage": counts}])
    assert (usage.calls, usage.usd) == (1, None)
