"""Model bindings."""

from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, Field, field_validator

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.names import LATEST, Version
from everdict_dagster.records.base.record import Label, Seconds, Spec
from everdict_dagster.records.base.versioned import Versioned

Provider: TypeAlias = Literal["anthropic", "openai"]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def _names_a_secret(name: str) -> str:
    """The value is never repeated: a key pasted here by mistake must not reach a log or the store."""
    if not (name.isascii() and name.isidentifier()) or (len(name) > 30 and not name.isupper()):
        raise ValueError("Give the name of an environment variable, such as OPENAI_API_KEY, and not the key")
    return name


SecretName = Annotated[str, AfterValidator(_names_a_secret)]


class Price(Spec):
    """Dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ModelSpec(Versioned):
    version: Version
    provider: Provider = "anthropic"
    model: Label
    base_url: str | None = None
    api_key_secret: SecretName | None = None
    params: dict[str, Json] = Field(default_factory=dict)
    """`temperature`, `maxTokens`, and any other field of the provider's request under the provider's name for it."""
    price: Price | None = None
    timeout_sec: Seconds = 600
    companions: Json = None

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        scheme, _, rest = (url or "").partition("://")
        if scheme not in ("http", "https") or not rest or any(character.isspace() for character in rest):
            raise ValueError("Expected a URL that starts with http:// or https://")
        if "@" in rest.partition("/")[0] or "?" in rest:
            raise ValueError("The URL is stored, so it may hold no password or query. Use `apiKeySecret`")
        return url

    @field_validator("params")
    @classmethod
    def _own_params(cls, params: dict[str, Json]) -> dict[str, Json]:
        if ours := params.keys() & {"model", "messages", "system", "stream"}:
            raise ValueError(f"{min(ours)!r} is not a parameter that a binding can set")
        temperature, tokens = params.get("temperature", 0), params.get("maxTokens", 1)
        if not isinstance(temperature, int | float) or not 0 <= temperature <= 2:
            raise ValueError("`temperature` must be a number from 0 to 2")
        if not isinstance(tokens, int) or tokens < 1:
            raise ValueError("`maxTokens` must be a whole number from 1")
        return params


class BindingVariables(Spec):
    api_key: VariableName | None = None
    base_url: VariableName | None = None
    model: VariableName | None = None


class ModelRef(Spec):
    ref: Label
    version: Label = LATEST
    env: BindingVariables | None = None
    """Further names under which a code judge finds these in its environment."""

    @property
    def reference(self) -> str:
        return self.ref if self.version == LATEST else f"{self.ref}@{self.version}"


ModelBinding: TypeAlias = str | ModelRef
"""Text is a declared model's reference if there is such a model, and else the provider's name for one."""
