"""Resolving what a spec refers to, and keeping track of it for the digest and the registry."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import NotFoundError
from everdict_dagster.records.base.json import Json, dump
from everdict_dagster.records.base.versioned import Kind, Versioned
from everdict_dagster.records.specs.models import VARIABLE, ModelBinding, ModelRef, ModelSpec, Provider
from everdict_dagster.store.registry import Entry

if TYPE_CHECKING:
    from everdict_dagster.providers.model import Model


@dataclass
class Resolved:
    parts: list[Json] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)

    def add(self, kind: Kind, spec: Versioned) -> None:
        self.parts.append(spec.to_json())
        self.entries.append(Entry(kind, spec.to_json()))


def bind_model(context: Context, binding: ModelBinding, provider: Provider, resolved: Resolved) -> "Model":
    from everdict_dagster.providers.model import Model

    if isinstance(binding, ModelRef):
        spec = context.resolve("model", binding.reference)
    else:
        try:
            spec = context.resolve("model", binding)
        except NotFoundError:
            if any(binding.startswith(f"{model.id}@") for model in context.config.models):
                raise
            return Model(
                ModelSpec.model_construct(id=binding, version="0", provider=provider, model=binding), context.scrub
            )
    resolved.add("model", spec)
    model = Model(spec, context.scrub)
    if VARIABLE.search(dump([spec.base_url, spec.model, spec.to_json().get("headers"), spec.to_json().get("query")])):
        resolved.parts.append(model.identity)  # one version can then mean several models, which share no result
    return model
