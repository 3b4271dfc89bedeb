"""A binding with the environment's values in place of its `${VAR}`s and `secretRef`s."""

import os
from dataclasses import dataclass

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.specs.models import CREDENTIAL, VARIABLE, ModelSpec, SecretRef, check_base_url


@dataclass(frozen=True)
class Filled:
    spec: ModelSpec
    """With its `baseUrl` and `model` filled in. It is never stored."""
    headers: dict[str, str]
    """By their names in lower case."""
    query: dict[str, str]
    settings: dict[str, Json]
    """What a reply may depend on, of `api`, `headers` and `query`. A new key changes none of it."""
    problem: str | None
    """Why the model cannot be called."""


def fill(spec: ModelSpec) -> Filled:
    unset = []

    def variable(name: str) -> str:
        if not (value := os.environ.get(name, "").strip()):
            unset.append(name)
        return value or f"${{{name}}}"

    def text(given: str | SecretRef) -> str:
        if isinstance(given, SecretRef):
            return variable(given.secret_ref)
        return VARIABLE.sub(lambda match: variable(match[1]), given)

    def plain(fields: dict[str, str | SecretRef]) -> dict[str, str]:
        return {
            name: text(value)
            for name, value in fields.items()
            if isinstance(value, str) and not CREDENTIAL.search(name)
        }

    filled = spec.replace(base_url=spec.base_url and text(spec.base_url), model=text(spec.model))
    headers = {name.lower(): text(value) for name, value in spec.headers.items()}
    query = {name: text(value) for name, value in spec.query.items()}
    settings = {"responses": spec.api == "responses", "headers": plain(spec.headers), "query": plain(spec.query)}
    if unset:
        problem: str | None = f"The environment variable {unset[0]}, which the model {spec.id} needs, is not set."
    else:
        problem = _problem(spec, filled, headers)
    return Filled(filled, headers, query, {name: value for name, value in settings.items() if value}, problem)


def _problem(given: ModelSpec, filled: ModelSpec, headers: dict[str, str]) -> str | None:
    """No value is repeated, since it may be a key."""
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            return f"The header {name} of the model {given.id} holds characters that no header can."
    try:
        if filled.base_url:
            check_base_url(filled.base_url)
    except ValueError as cause:
        return f"The `baseUrl` of the model {given.id}, {given.base_url}, is wrong once it is filled in. {cause}."
    return None
