"""Carrying judgments over to a new output, and the sums that its metrics are made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from everdict_dagster.judgments.items import OutputItem, output_items
from everdict_dagster.records.base.json import ABSENT, Json, canonical, resolve
from everdict_dagster.records.data.labels import ItemLimits, Label


@dataclass(frozen=True)
class Match:
    item: OutputItem
    label: Label | None


def match(items: Sequence[OutputItem], labels: Sequence[Label], judged_output: Json) -> list[Match]:
    """An item with its own id is matched by that. Any other must also have the content that was judged."""
    by_key = {label.key: label for label in labels}
    return [
        Match(
            item,
            label
            if (label := by_key.get(item.key)) and (item.own_key or same_content(item, label, judged_output))
            else None,
        )
        for item in items
    ]


def same_content(item: OutputItem, label: Label, judged_output: Json) -> bool:
    before = ABSENT if label.pointer is None else resolve(judged_output, label.pointer)
    return before is not ABSENT and canonical(before) == canonical(item.value)


def weights(matches: Sequence[Match]) -> tuple[float, float]:
    """The weight of yes, and of all judgments."""
    labels = [found.label for found in matches if found.label]
    return sum(label.yes_weight for label in labels), sum(label.total_weight for label in labels)


@dataclass(frozen=True)
class OutputScore:
    matches: list[Match]
    labels: Sequence[Label]
    k: int
    left_out: list[str]

    @property
    def judged(self) -> list[Match]:
        return [found for found in self.matches if found.label]

    @property
    def top(self) -> list[Match]:
        """The first k of all ranked items. One that nobody judged takes a place too."""
        ranked = (found for found in self.matches if found.item.rank is not None)
        return sorted(ranked, key=lambda found: found.item.rank or 0)[: self.k]

    def changes(self) -> dict[str, list[dict[str, Json]]]:
        kept = {found.item.key for found in self.judged}
        return {
            "kept": [
                _given(key=found.item.key, rankBefore=found.label.rank, rank=found.item.rank)
                for found in self.matches
                if found.label
            ],
            "dropped": [_given(key=label.key, rankBefore=label.rank) for label in self.labels if label.key not in kept],
            "new": [
                _given(key=found.item.key, pointer=found.item.pointer, rank=found.item.rank)
                for found in self.matches
                if not found.label
            ],
        }

    def to_json(self) -> dict[str, Json]:
        names = ("yesWeight", "totalWeight")
        items = [found.item for found in self.matches]
        return {
            "items": [
                _given(key=item.key, pointer=item.pointer, rank=item.rank, ownKey=item.own_key) for item in items
            ],
            "score": {
                **dict(zip(names, weights(self.matches), strict=True)),
                "items": len(items),
                "judgedItems": len(self.judged),
                "topK": dict(zip(names, weights(self.top), strict=True)),
            },
            "changes": self.changes(),
        }


def _given(**fields: Json) -> dict[str, Json]:
    return {name: value for name, value in fields.items() if value is not None}


def score_output(
    output: Json,
    *,
    judged: Sequence[dict[str, Json]],
    judged_output: Json = None,
    agent_turn: bool = False,
    k: int = 10,
    max_list: int = 100,
    max_depth: int = 3,
) -> OutputScore:
    """Score an output by the judgments of an earlier one. All are JSON values in Kindgi's wire form.

    The result's `left_out` names the lists that the two limits excluded.
    """
    labels = [Label.model_validate(label) for label in judged]
    found = output_items(output, agent_turn=agent_turn, limits=ItemLimits(max_list=max_list, max_depth=max_depth))
    return OutputScore(match(found.items, labels, judged_output), labels, k, found.left_out)
