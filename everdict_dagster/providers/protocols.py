"""The wire protocols: how a request is written, and how a reply is read."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data import chat
from everdict_dagster.records.data.chat.writing import for_anthropic, for_openai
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
    messages_field: str
    token_limit_fields: tuple[str, ...]

    def base_url(self, spec: ModelSpec) -> str: ...
    def headers(self, spec: ModelSpec, key: str) -> dict[str, str]: ...
    def body(self, request: Request) -> dict[str, Json]: ...
    def answer(self, reply: Json) -> Answer: ...


class OpenAI:
    key_variable, url_variable = "OPENAI_API_KEY", "OPENAI_BASE_URL"
    route, schema_field, messages_field = "/chat/completions", "response_format", "messages"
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
        messages += for_openai(request.messages)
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


class Responses(OpenAI):
    route, schema_field, messages_field = "/responses", "text", "input"
    further_routes: tuple[str, ...] = ("/chat/completions", "/embeddings")

    def body(self, request: Request) -> dict[str, Json]:
        """Unlike Chat Completions, this API keeps each exchange unless it is told not to."""
        turns = super().body(request)["messages"]
        body: dict[str, Json] = {"input": [item for turn in turns for item in _input_items(turn)], "store": False}
        if request.schema:
            named = {"name": "verdict", "strict": True, "schema": request.schema}
            body[self.schema_field] = {"format": {"type": "json_schema", **named}}
        return body

    def answer(self, reply: Json) -> Answer:
        if (status := reply.get("status") or "completed") not in ("completed", "incomplete"):
            raise ValueError(status)
        said = [item for item in reply["output"] if item["type"] == "message" and item.get("phase") != "commentary"]
        parts = [part for item in said for part in item["content"]]
        if refusals := [part["refusal"] for part in parts if part["type"] == "refusal"]:
            return Answer("".join(refusals), "was a refusal")
        text = "".join(part["text"] for part in parts if part["type"] == "output_text")
        if status == "completed":
            return Answer(text)
        reason = (reply.get("incomplete_details") or {}).get("reason") or "no reason given"
        flaws = {"max_output_tokens": f"{CUT_OFF} the token limit", "content_filter": "was stopped by a content filter"}
        return Answer(text, flaws.get(reason, f"was left incomplete ({reason})"))


def _input_items(turn: dict[str, Json]) -> Iterator[dict[str, Json]]:
    """A Chat Completions message as the Responses API has it, where tool calls and results are items of their own."""
    if "role" not in turn:
        yield turn
        return
    content = turn.get("content")
    if turn["role"] == "tool":
        yield {"type": "function_call_output", "call_id": turn.get("tool_call_id"), "output": chat.text_of(content)}
        return
    if isinstance(content, list):
        content = chat.text_of(content) if turn["role"] == "assistant" else list(map(_input_part, content))
    calls = turn.get("tool_calls") or []
    if content or not calls:
        yield {"role": turn["role"], "content": content or ""}
    for call in calls:
        yield {"type": "function_call", "call_id": call.get("id"), **call.get("function", {})}


def _input_part(part: Json) -> Json:
    match part:
        case {"type": "text", "text": text}:
            return {"type": "input_text", "text": text}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return {"type": "input_image", "image_url": url, "detail": image.get("detail", "auto")}
    return part


def for_responses(parameters: dict[str, Json]) -> dict[str, Json]:
    """A binding's parameters, under the names that the Responses API has for them."""
    renamed = {}
    for name, value in parameters.items():
        if name in ("max_completion_tokens", "max_tokens"):
            renamed["max_output_tokens"] = value
        elif name == "reasoning_effort":
            renamed["reasoning"] = {"effort": value}
        else:
            renamed[name] = value
    return renamed


class Anthropic:
    key_variable, url_variable = "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"
    route, schema_field, messages_field = "/v1/messages", "output_config", "messages"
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
        messages = for_anthropic(turn for role, turn in turns if role != "system")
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


def dialect_of(spec: ModelSpec) -> Dialect:
    return Responses() if spec.api == "responses" else DIALECTS[spec.provider]
