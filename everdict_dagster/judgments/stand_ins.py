"""A model's labels for the items that nobody has judged. They are never stored in a judged set."""

from collections.abc import Mapping
from dataclasses import replace

from everdict_dagster.judgments.items import OutputItem, key_text, own_id
from everdict_dagster.judgments.matching import Match, OutputScore
from everdict_dagster.records.base.json import canonical, fingerprint
from everdict_dagster.records.data.judgments import WHOLE_KEYS
from everdict_dagster.records.data.labels import Label


def open_items(score: OutputScore) -> dict[str, OutputItem]:
    """By name, those of the top k that have no label; or the whole output, if nothing here is about a list.

    A repeat of an item earns nothing, so it is not among them.
    """
    has_list = score.top or any(label.key not in WHOLE_KEYS.values() for label in score.labels)
    shown = score.top if has_list else score.matches
    judged = {label.key for label in score.labels} | {_name(found.item) for found in score.judged}
    items: dict[str, OutputItem] = {}
    for found in shown:
        if not found.label and (found.item.rank is None or _name(found.item) not in judged):
            items.setdefault(_name(found.item), found.item)
    return items


def _name(item: OutputItem) -> str:
    """The same wherever it is ranked, and in any agent's output."""
    return own_id(item.value) or key_text(item.value) or fingerprint(canonical(item.value))


def content_key(item: OutputItem) -> str:
    return fingerprint(canonical(item.value))


def with_stand_ins(score: OutputScore, said: Mapping[str, bool], pool: Mapping[str, bool]) -> OutputScore:
    """`said` is by content. `pool` has every agent's ranked items by name, so that all share one ideal ranking."""
    given = {
        item.pointer: _label(name, said[content_key(item)])
        for name, item in open_items(score).items()
        if content_key(item) in said
    }
    matches = [Match(found.item, found.label or given.get(found.item.pointer)) for found in score.matches]
    return replace(score, matches=matches, labels=[*score.labels, *(_label(*entry) for entry in pool.items())])


def _label(name: str, is_yes: bool) -> Label:
    return Label(key=name, yes_weight=float(is_yes), total_weight=1)
