"""The settings in which two evaluations' agents differ."""

from collections.abc import Iterator

from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.data.evaluations import HarnessRef
from everdict_dagster.records.results.cases import Setting


def changed_settings(context: Context, suite: str, baseline: str, candidate: str) -> list[Setting]:
    """Of the two harnesses, as they were registered."""
    before, after = (context.store.evaluation(suite, name).harness for name in (baseline, candidate))
    if not (before and after):
        return []
    was, now = _settings(context, before), _settings(context, after)
    return [
        Setting(name=name, before=was.get(name), after=now.get(name))
        for name in was | now
        if was.get(name) != now.get(name) and name not in ("id", "version")
    ]


def _settings(context: Context, harness: HarnessRef) -> dict[str, str]:
    entries = context.store.registry.entries("harness", harness.id)
    return dict(_flattened(next((one.spec for one in entries if one.spec["version"] == harness.version), {})))


def _flattened(spec: dict[str, Json], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in spec.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, as_text(value)
