"""The labels of a judged set's case, flat, and how two versions of a set differ."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from everdict_dagster.records.base.json import ABSENT, Json, canonical, resolve
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.judgments import WHOLE_KEYS
from everdict_dagster.records.data.labels import Label
from everdict_dagster.records.results.judged_sets import CaseChange, LabelChange


@dataclass(frozen=True)
class LabelledItem:
    label: Label
    source: Literal["golden", "recorded", "later"]
    value: Json
    """What was judged. A golden label has only its key."""


def labelled_items(case: Case) -> dict[tuple[str, bytes], LabelledItem]:
    """By what a label carries over to: its key, and its content too unless that key is the item's own id."""
    found: dict[tuple[str, bytes], LabelledItem] = {}
    for place, output in enumerate(case.judged.outputs if case.judged else ()):
        for label in output.items:
            if label.pointer is None:
                found.setdefault((label.key, b""), LabelledItem(label, "golden", None))
                continue
            value = resolve(output.output, label.pointer)
            value = None if value is ABSENT else value
            by_content = label.key == label.pointer or label.key in WHOLE_KEYS.values()
            item = LabelledItem(label, "later" if place else "recorded", value)
            found.setdefault((label.key, canonical(value) if by_content else b""), item)
    return found


def case_changes(before: dict[str, Case], after: dict[str, Case]) -> Iterator[CaseChange]:
    for case_id in before | after:
        if case_id not in before or case_id not in after:
            yield CaseChange(case_id=case_id, change="added" if case_id in after else "removed")
            continue
        was, now = _fields(before[case_id]), _fields(after[case_id])
        if fields := [name for name in was | now if canonical(was.get(name)) != canonical(now.get(name))]:
            yield CaseChange(case_id=case_id, change="changed", fields=fields)


def _fields(case: Case) -> dict[str, Json]:
    """All but its labels."""
    fields = case.to_json()
    judged = fields.pop("judged", {})
    outputs = judged.pop("outputs", [{}])
    return {**fields, **judged, "output": outputs[0].get("output")}


def label_changes(before: dict[str, Case], after: dict[str, Case]) -> Iterable[LabelChange]:
    for case_id in before | after:
        old, new = (labelled_items(side[case_id]) if case_id in side else {} for side in (before, after))
        for key in old | new:
            was, now = (side[key].label if key in side else None for side in (old, new))
            if was is None or now is None:
                change: Literal["added", "removed", "changed"] = "added" if now else "removed"
            elif _said(was) != _said(now):
                change = "changed"
            else:
                continue
            yield LabelChange(case_id=case_id, item=key[0], change=change, before=was, after=now)


def _said(label: Label) -> Label:
    return label.replace(pointer=None, rank=None)
