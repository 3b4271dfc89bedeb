"""The two wire protocols: how a request is written, and how a reply is read."""

import os
from dataclasses import dataclass
from typing import Protocol

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data import chat, images
from everdict_dagster.records.data.traces import CUT_OFF
from everdict_dagster.records.specs.models import ModelSpec, Provider

ANTHROPIC_MAX_TOKENS = 8192
"""The one parameter that is sent unasked, because the API requires it."""


@dataclass(frozen=True)
class Request:
    messages: list[dict[str, Json]]
    system: str | None = None
    """The same for many requests, and so worth caching."""
    image: tuple[str, str] | None = None
    """A media type and base64, to go with the last message."""
    schema: Json = None


@dataclass(frozen=True)
class Tokens:
    input: int
    """With those that were read from or written to the cache."""
    output: int
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True)
class Answer:
    text: str
    flaw: str | None = None
    """Why it is not whole: cut off, or refused."""
    malformed: bool = False


class Dialect(Protocol):
    key_variable: str
    url_variable: str
    route: str
    further_routes: tuple[str, ...]
    """Those that only a code judge calls."""
    schema_field: str
    token_limit_fields: tuple[str, ...]

    def base_url(self, spec: ModelSpec) -> str: ...
    def headers(self, spec: ModelSpec, key: str) -> dict[str, str]: ...
    def body(self, request: Request) -> dict[str, Json]: ...
    def answer(self, reply: Json) -> Answer: ...


class OpenAI:
    key_variable, url_variable = "OPENAI_API_KEY", "OPENAI_BASE_URL"
    route, schema_field = "/chat/completions", "response_format"
    further_routes: tuple[str, ...] = ("/responses", "/embeddings")
    token_limit_fields: tuple[str, ...] = ("max_completion_tokens", "max_tokens")

    def base_url(self, spec: ModelSpec) -> str:
        return (spec.base_url or os.environ.get(self.url_variable) or "https://api.openai.com/v1").rstrip("/")

    def headers(self, spec: ModelSpec, key: str) -> dict[str, str]:
        named = {"openai-organization": "OPENAI_ORG_ID", "openai-project": "OPENAI_PROJECT_ID"}
        return {"authorization": f"Bearer {key}"} | _headers_of_environment(spec, "OPENAI_CUSTOM_HEADERS", named)

    def body(self, request: Request) -> dict[str, Json]:
        """OpenAI caches a repeated prefix by itself."""
        messages: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
        messages += (images.rewritten(turn, images.openai_part) for turn in request.messages)
        if request.image:
            picture = {"type": "image_url", "image_url": {"url": "data:{};base64,{}".format(*request.image)}}
            messages[-1] = {"role": "user", "content": [{"type": "text", "text": messages[-1]["content"]}, picture]}
        body: dict[str, Json] = {"messages": messages}
        if request.schema:
            named = {"name": "verdict", "strict": True, "schema": request.schema}
            body[self.schema_field] = {"type": "json_schema", "json_schema": named}
        return body

    def answer(self, reply: Json) -> Answer:
        choice = reply["choices"][0]
        if refusal := choice["message"].get("refusal"):
            return Answer(str(refusal), "was a refusal")
        flaws = {
            "length": f"{CUT_OFF} the token limit",
            "model_length": f"{CUT_OFF} the end of the context window",
            "content_filter": "was stopped by a content filter",
        }
        return Answer(chat.text_of(choice["message"].get("content")), flaws.get(choice.get("finish_reason")))


class Anthropic:
    key_variable, url_variable = "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"
    route, schema_field = "/v1/messages", "output_config"
    further_routes: tuple[str, ...] = ()
    token_limit_fields: tuple[str, ...] = ("max_tokens",)

    def base_url(self, spec: ModelSpec) -> str:
        url = spec.base_url or os.environ.get(self.url_variable) or "https://api.anthropic.com"
        return url.rstrip("/").removesuffix("/v1")  # the route has it

    def headers(self, spec: ModelSpec, key: str) -> dict[str, str]:
        needed = {"authorization": f"Bearer {key}", "anthropic-version": "2026-10-21"}
        return needed | _headers_of_environment(spec, "ANTHROPIC_CUSTOM_HEADERS", {})

    def body(self, request: Request) -> dict[str, Json]:
        turns = [(chat.role_of(turn), turn) for turn in request.messages]
        system = [request.system, *(chat.text_of(turn.get("content")) for role, turn in turns if role == "system")]
        messages = [images.rewritten(turn, images.anthropic_part) for role, turn in turns if role != "system"]
        if request.image:
            source = {"type": "base64", "media_type": request.image[0], "data": request.image[1]}
            parts = [{"type": "image", "source": source}, {"type": "text", "text": messages[-1]["content"]}]
            messages[-1] = {"role": "user", "content": parts}
        body: dict[str, Json] = {"messages": messages, "max_tokens": ANTHROPIC_MAX_TOKENS}
        if text := "\n\n".join(filter(None, system)):
            body["system"] = [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]
        if request.schema:
            body[self.schema_field] = {"format": {"type": "json_schema", "schema": request.schema}}
        return body

    def answer(self, reply: Json) -> Answer:
        text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        flaws = {
            "max_tokens": f"{CUT_OFF} the token limit",
            "model_context_window_exceeded": f"{CUT_OFF} the end of the context window",
            "refusal": "was a refusal",
        }
        return Answer(text, flaws.get(reply.get("stop_reason")))


def _headers_of_environment(spec: ModelSpec, custom: str, named: dict[str, str]) -> dict[str, str]:
    """They are meant for the environment's endpoint and may hold its keys, so a binding with its own gets none."""
    if spec.base_url:
        return {}
    headers = {header: os.environ[variable] for header, variable in named.items() if os.environ.get(variable)}
    lines = (line.partition(":") for line in os.environ.get(custom, "").split("\n"))
    return headers | {name.strip().lower(): value.strip() for name, colon, value in lines if colon}


DIALECTS: dict[Provider, Dialect] = {"openai": OpenAI(), "anthropic": Anthropic()}
