"""The specs of the agents under test."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field, field_serializer, field_validator
from pydantic.json_schema import SkipJsonSchema

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Label, Seconds, Text
from everdict_dagster.records.base.templates import template_of
from everdict_dagster.records.base.versioned import Versioned
from everdict_dagster.records.data.cases import DEFAULT_TIMEOUT_SEC
from everdict_dagster.records.specs.commands import CommandHarnessSpec
from everdict_dagster.records.specs.models import ModelBinding, Provider
from everdict_dagster.records.specs.pointers import ReplyPointers, StreamSpec
from everdict_dagster.records.specs.requests import Body, Headers, Query, Url, leaves, secret_of


class HarnessBase(ReplyPointers, Versioned):
    subject: Literal["agent", "flow"] = "agent"
    params: dict[str, Json] = Field(default_factory=dict)
    """Settings of the agent, which are part of its version."""

    @property
    def secrets(self) -> list[str]:
        """The environment variables that it is given as secrets."""
        return []


class PythonHarnessSpec(HarnessBase):
    kind: Literal["python"]
    entrypoint: str | SkipJsonSchema[Callable[..., Any]]
    files: list[Label] = Field(default_factory=list)
    """Globs of further files that make it what it is, such as prompts."""
    timeout_sec: Seconds = DEFAULT_TIMEOUT_SEC

    @field_validator("entrypoint")
    @classmethod
    def _module_and_function(cls, entrypoint: object) -> object:
        if isinstance(entrypoint, str):
            module, _, function = entrypoint.partition(":")
            if not all(part.isidentifier() for part in (*module.split("."), *function.split("."))):
                raise ValueError(f"Expected `module:function`, such as `my_agent:answer`, not {entrypoint!r}")
        return entrypoint

    @field_serializer("entrypoint")
    def _by_name(self, entrypoint: str | Callable[..., Any]) -> str:
        if isinstance(entrypoint, str):
            return entrypoint
        named = entrypoint if hasattr(entrypoint, "__qualname__") else type(entrypoint)
        return f"{named.__module__}:{named.__qualname__}"


class ModelHarnessSpec(HarnessBase):
    kind: Literal["model"]
    model: ModelBinding
    provider: Provider = "anthropic"
    system: Text | None = None
    prompt: Label = "{task}"

    @field_validator("prompt")
    @classmethod
    def _shows_the_case(cls, prompt: str) -> str:
        if not template_of(prompt).names:
            raise ValueError("The prompt must hold {task}, {input} or a {column}. Instructions alone go in `system`")
        return prompt


class HttpHarnessSpec(HarnessBase):
    kind: Literal["http"]
    url: Url
    headers: Headers = Field(default_factory=dict)
    query: Query = Field(default_factory=dict)
    body: Body = Field(default_factory=lambda: {"messages": "{messages}"})
    stream: StreamSpec = StreamSpec()
    timeout_sec: Seconds = DEFAULT_TIMEOUT_SEC

    @property
    def secrets(self) -> list[str]:
        return list(filter(None, map(secret_of, leaves([self.headers, self.query, self.body]))))


HarnessSpec: TypeAlias = Annotated[
    PythonHarnessSpec | ModelHarnessSpec | CommandHarnessSpec | HttpHarnessSpec, Field(discriminator="kind")
]
