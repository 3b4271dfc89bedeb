"""Fields that we add to a request unasked. A server that refuses one is asked again without it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from everdict_dagster.providers.transport import Response
from everdict_dagster.records.base.json import Json, dump

_ABOUT_SCHEMAS = re.compile(
    r"response_format|json_schema|output_config|(output|text).format|structured.output", re.IGNORECASE
)


@dataclass(frozen=True)
class Addition:
    key: str
    """What is remembered, once a request has worked without it."""
    fields: dict[str, Json]
    may_have_caused: Callable[[Response], bool]


def schema(field: str, value: Json) -> Addition:
    """The prompt asks for the same form. One schema may be too large for a server that takes others."""

    def may_have_caused(response: Response) -> bool:
        if response.status in (500, 501):
            return bool(_ABOUT_SCHEMAS.search(response.text))
        return response.status in (400, 422)

    return Addition(dump(value), {field: value}, may_have_caused)


def older_token_limit(limit: Json) -> Addition:
    """Ollama, among others, ignores `max_completion_tokens`. A gateway to OpenAI may refuse the older name."""
    return Addition(
        "max_tokens", {"max_tokens": limit}, lambda response: response.status >= 400 and "max_tokens" in response.text
    )
