"""Model bindings."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.names import LATEST, Version
from everdict_dagster.records.base.record import Label, Seconds, Spec, Text
from everdict_dagster.records.base.versioned import Versioned

Provider = Literal["anthropic", "openai"]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
CREDENTIAL = re.compile(r"(key|token|secret|password|auth|authorization|cookie|signature|\bsig)$", re.IGNORECASE)
"""The name of a header or query field that holds one."""
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_TRANSPORT_HEADERS = ("content-length", "content-type", "transfer-encoding", "connection")


def _names_a_secret(name: str) -> str:
    """The value is never repeated: a key pasted here by mistake must not reach a log or the store."""
    if not (name.isascii() and name.isidentifier()) or (len(name) > 30 and not name.isupper()):
        raise ValueError("Give the name of an environment variable, such as OPENAI_API_KEY, and not the key")
    return name


SecretName = Annotated[str, AfterValidator(_names_a_secret)]


class SecretRef(Spec):
    secret_ref: SecretName
    scope: str | None = None


def secrets_in(*fields: dict[str, str | SecretRef]) -> list[str]:
    """The environment variables that hold the secrets of these headers or queries."""
    found = []
    for name, value in (item for given in fields for item in given.items()):
        if isinstance(value, SecretRef):
            found.append(value.secret_ref)
        elif CREDENTIAL.search(name):
            found += VARIABLE.findall(value)
    return found


def check_base_url(url: str) -> None:
    scheme, _, rest = url.partition("://")
    if scheme not in ("http", "https") or not rest or any(character.isspace() for character in rest):
        raise ValueError("Expected a URL that starts with http:// or https://")
    if "@" in rest.partition("/")[0] or "?" in rest:
        raise ValueError("The URL is stored, so it may hold no password or query. Use `apiKeySecret`, or `query`")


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
    """In it, `model`, `headers` and `query`, `${NAME}` is the value of an environment variable."""
    api: Literal["chat", "responses"] = "chat"
    api_key_secret: SecretName | None = None
    headers: dict[str, Text | SecretRef] = Field(default_factory=dict)
    query: dict[str, Text | SecretRef] = Field(default_factory=dict)
    params: dict[str, Json] = Field(default_factory=dict)
    """`temperature`, `maxTokens`, and any other field of the provider's request under the provider's name for it."""
    price: Price | None = None
    timeout_sec: Seconds = 600
    companions: Json = None

    @property
    def secrets(self) -> list[str]:
        """The environment variables that hold its keys."""
        found = [self.api_key_secret] if self.api_key_secret else []
        return found + secrets_in(self.headers, self.query)

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        check_base_url(f"http://{url}" if VARIABLE.match(url) and "://" not in url else url)
        return url

    @field_validator("headers", "query")
    @classmethod
    def _hold_no_key(cls, fields: dict[str, str | SecretRef]) -> dict[str, str | SecretRef]:
        for name, value in fields.items():
            if isinstance(value, str) and CREDENTIAL.search(name) and not VARIABLE.search(value):
                raise ValueError(f"The binding is stored, so give {name!r} as {{secretRef: VARIABLE}}")
        return fields

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, str | SecretRef]) -> dict[str, str | SecretRef]:
        for name in headers:
            if not HEADER_NAME.fullmatch(name) or name.lower() in _TRANSPORT_HEADERS:
                raise ValueError(f"{name!r} is not a header that a binding can set")
        return headers

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for text in (self.base_url, self.model, *self.headers.values(), *self.query.values()):
            if isinstance(text, str) and "${" in VARIABLE.sub("", text):
                raise ValueError("A variable is written ${NAME}, with no default")
        if self.api == "responses":
            if self.provider != "openai":
                raise ValueError("`api: responses` needs `provider: openai`")
            if ours := self.params.keys() & {"input", "instructions", "background"}:
                raise ValueError(f"{min(ours)!r} is not a parameter that a binding can set")
        return self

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


ModelBinding = str | ModelRef
"""Text is a declared model's reference if there is such a model, and else the provider's name for one."""
