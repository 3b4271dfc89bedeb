"""The specs of the agents under test."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_serializer, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from everdict_dagster.records.base.errors import suggest
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.names import check_entrypoint
from everdict_dagster.records.base.record import Label, Seconds, Text
from everdict_dagster.records.base.templates import column_key, template_of
from everdict_dagster.records.data.cases import DEFAULT_TIMEOUT_SEC
from everdict_dagster.records.specs.commands import CommandHarnessSpec
from everdict_dagster.records.specs.models import ModelBinding, Provider, secrets_in
from everdict_dagster.records.specs.pointers import ReplyPointers, StreamSpec
from everdict_dagster.records.specs.requests import Body, Headers, Query, Url, leaves, secret_of, slots_in
from everdict_dagster.records.specs.variants import Varied


class HarnessBase(ReplyPointers, Varied):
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
        return check_entrypoint(entrypoint, "my_agent:answer")

    @field_serializer("entrypoint")
    def _by_name(self, entrypoint: str | Callable[..., Any]) -> str:
        if isinstance(entrypoint, str):
            return entrypoint
        named = entrypoint if hasattr(entrypoint, "__qualname__") else type(entrypoint)
        return f"{named.__module__}:{named.__qualname__}"


class ModelHarnessSpec(HarnessBase):
    varied_fields = ("model", "system", "prompt")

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

    @model_validator(mode="before")
    @classmethod
    def _model_may_be_in_the_matrix(cls, data: Any) -> Any:
        match data:
            case {"matrix": {"model": [first, *_]}}:
                return {"model": first, **data}
        return data

    @model_validator(mode="after")
    def _params_have_slots(self) -> Self:
        """One that fills nothing would give variants that differ only by chance."""
        texts = [self.prompt, self.system, *self.matrix.get("prompt", ()), *self.matrix.get("system", ())]
        slots = {name for text in texts if isinstance(text, str) for name in template_of(text).names}
        for name in (*self.params, *(name for name in self.matrix if name not in self.varied_fields)):
            if name in ("task", "input", "choices", "context"):
                raise ValueError(f"The case fills {{{name}}}, so it cannot be a parameter")
            if name not in slots:
                raise ValueError(
                    f"Neither `prompt` nor `system` holds {{{name}}}. A model's own parameters, such as `temperature`, "
                    f"go in its entry under `models`.{suggest(name, slots)}"
                )
        return self


class HttpHarnessSpec(HarnessBase):
    kind: Literal["http"]
    url: Url
    headers: Headers = Field(default_factory=dict)
    query: Query = Field(default_factory=dict)
    body: Body = Field(default_factory=lambda: {"messages": "{messages}"})
    stream: StreamSpec = StreamSpec.defaults()
    timeout_sec: Seconds = DEFAULT_TIMEOUT_SEC

    @property
    def secrets(self) -> list[str]:
        return [*secrets_in(self.headers, self.query), *filter(None, map(secret_of, leaves(self.body)))]

    @model_validator(mode="after")
    def _matrix_has_slots(self) -> Self:
        slots = set(map(column_key, slots_in([self.url, self.headers, self.query, self.body])))
        for name in self.matrix:
            if column_key(name) not in slots:
                raise ValueError(f"`matrix` has {name!r}, and the request has no {{{name}}} for it to fill")
        return self


HarnessSpec = Annotated[
    PythonHarnessSpec | ModelHarnessSpec | CommandHarnessSpec | HttpHarnessSpec, Field(discriminator="kind")
]
