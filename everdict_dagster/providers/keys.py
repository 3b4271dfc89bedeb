"""Keeping the models' keys out of text that is stored or shown."""

import os
from collections.abc import Iterable

from everdict_dagster.providers.protocols import DIALECTS
from everdict_dagster.records.specs.models import ModelSpec

_SHORTEST_KEY = 8  # a shorter one is a stand-in, and would match ordinary text


def in_environment(models: Iterable[ModelSpec]) -> list[str]:
    names = {dialect.key_variable for dialect in DIALECTS.values()} | {model.api_key_secret for model in models}
    return [key for name in names if name and (key := os.environ.get(name, "").strip())]


def scrubbed(text: str, keys: Iterable[str]) -> str:
    for key in keys:
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, "[key]")
    return text
