"""How many tokens a judge's call will take, as far as its prompt tells."""

from everdict_dagster.judges.prompt import Prompt
from everdict_dagster.providers.protocols import Tokens
from everdict_dagster.records.specs.models import ModelSpec

_CHARACTERS_A_TOKEN = 4
_TOKENS_A_SCORE = 80
_TOKENS_AN_IMAGE = 1500
_MARGIN_ON_REPLIES = 4


def likely_tokens(prompt: Prompt) -> Tokens:
    return Tokens(len(prompt.text) // _CHARACTERS_A_TOKEN, _TOKENS_A_SCORE * (1 + len(prompt.criteria)))


def tokens_to_set_aside(prompt: Prompt, model: ModelSpec, usual: list[int] | None) -> Tokens:
    """On the high side, since a batch cannot be stopped when the budget runs out. `usual` is of the last batch."""
    likely = likely_tokens(prompt)
    if usual:
        return Tokens(max(likely.input, usual[0]), usual[1])
    read = likely.input * 4 // 3 + _TOKENS_AN_IMAGE * (len(prompt.images) or bool(prompt.image))
    limit = model.params.get("maxTokens")
    return Tokens(read, limit if isinstance(limit, int) else likely.output * _MARGIN_ON_REPLIES)
