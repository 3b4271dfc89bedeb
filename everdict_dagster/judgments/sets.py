"""Judged sets: cases from judgments, and a new output measured against such a case."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from everdict_dagster.judgments.items import OutputItem, key_text, run_items
from everdict_dagster.judgments.matching import Match, OutputScore, match, weights
from everdict_dagster.records.base.json import Json, load
from everdict_dagster.records.data import chat
from everdict_dagster.records.data.judgments import WHOLE_KEYS, Judgment
from everdict_dagster.records.data.labels import ItemLimits, Judged, Label, RecordedCall, Said
from everdict_dagster.records.data.traces import Event


def weight_of(judgment: Judgment, class_weights: Mapping[str, float]) -> float:
    return class_weights.get(judgment.judge_class_id or "", 1.0)


def deciding(judgments: list[Judgment]) -> list[Judgment]:
    """Of one item's judgments, newest first, those that count: all, unless one has settled a dispute."""
    return next(([one] for one in judgments if one.settles), judgments)


def labels_of(judgments: Iterable[Judgment], class_weights: Mapping[str, float]) -> list[Label]:
    """One run's judgments, newest first, by item: ranked items in order, then the others."""
    groups: dict[str, list[Judgment]] = defaultdict(list)
    for judgment in judgments:
        groups[judgment.item.key].append(judgment)
    groups = {key: deciding(group) for key, group in groups.items()}
    groups = {
        key: valued for key, group in groups.items() if (valued := [one for one in group if one.share is not None])
    }
    labels = [
        Label(
            key=key,
            pointer=group[0].item.pointer,
            rank=group[0].item.rank,
            yes=sum(one.verdict == "yes" for one in group),
            no=sum(one.verdict == "no" for one in group),
            yes_weight=sum(weight_of(one, class_weights) * (one.share or 0) for one in group),
            total_weight=sum(weight_of(one, class_weights) for one in group),
            reasons=[Said(verdict=one.verdict, reason=one.reason) for one in group if one.reason],
        )
        for key, group in groups.items()
    ]
    # A judgment that weighs nothing must not make its item count as judged.
    return sorted(
        (label for label in labels if label.total_weight), key=lambda label: (label.rank is None, label.rank, label.key)
    )


def recorded_calls(trace: Sequence[Event]) -> list[RecordedCall]:
    """Calls with their results. Where an id is used again, they pair in order."""
    waiting: dict[str, list[Event]] = defaultdict(list)
    calls = []
    for event in trace:
        if event["kind"] == "tool_call":
            waiting[event["id"]].append(event)
        elif event["kind"] == "tool_result" and waiting[event["id"]]:
            call, text = waiting[event["id"]].pop(0), event["output"]
            result = load(text) if event.get("json") else text
            if "json" not in event:  # an imported result does not say which it was
                result = chat.decoded(text)
            calls.append(RecordedCall(name=call["name"], args=call.get("args"), result=result, ok=event["ok"]))
    return calls


def score_against(
    output: Json, judged: Judged, *, k: int, limits: ItemLimits | None = None, only_list: str | None = None
) -> OutputScore:
    found = run_items(output, judged.subject, limits or judged.limits)
    items = [item for item in found.items if only_list is None or item.pointer.rpartition("/")[0] == only_list]
    if judged.outputs[0].output is None:
        items = _keyed_by_content(items, {label.key for label in judged.outputs[0].items})
    matches = [Match(item, None) for item in items]
    labels: dict[str, Label] = {}
    for earlier in judged.outputs:
        carried = match(items, earlier.items, earlier.output)
        matches = [old if old.label else new for old, new in zip(matches, carried, strict=True)]
        for label in earlier.items:
            in_scope = only_list is None or label.pointer is None or label.pointer.rpartition("/")[0] == only_list
            held = labels.get(label.key)
            if in_scope and (held is None or (held.grade is None and label.yes_weight > held.yes_weight)):
                labels[label.key] = label
    return OutputScore(matches, list(labels.values()), k, found.left_out)


def _keyed_by_content(items: list[OutputItem], keys: set[str]) -> list[OutputItem]:
    """Golden labels name things, and a list of plain ids holds those names. One that is repeated counts once."""
    unused = keys - {item.key for item in items if item.own_key}
    keyed = []
    for item in items:
        text = None if item.own_key else key_text(item.value)
        keyed.append(replace(item, key=text, own_key=True) if text in unused else item)
        unused.discard(text)
    return keyed


def ratios(score: OutputScore, judged: Judged) -> dict[str, tuple[float, float]]:
    """Each metric's numerator and denominator, which pool over cases. `recall` cannot be raised by leaving out."""
    top, recorded = score.top, judged.outputs[0]
    listed = [label for label in score.labels if label.key not in WHOLE_KEYS.values()]
    gains = [found.label.gain if found.label else 0.0 for found in top]
    ideal = _discounted(sorted((label.gain for label in listed), reverse=True)[: score.k])
    was_there = {label.key for label in recorded.items if recorded.output is not None} & {
        label.key for label in score.labels
    }
    coverable = score.matches
    if recorded.output is None and len(listed) == len(score.labels) and top:
        # Golden labels of a list's items say nothing of the output as a whole, and nobody is asked to.
        coverable = [found for found in coverable if found.item.key not in WHOLE_KEYS.values()]
    return {
        "recall": (weights(score.matches)[0], sum(label.yes_weight for label in score.labels)),
        "weightedYesShare": weights(score.matches),
        "judgedCoverage": (len(score.judged), len(coverable)),
        "keptShare": (len(was_there & {found.item.key for found in score.judged}), len(was_there)),
        "weightedPrecisionAtK": weights(top),
        "recallAtK": (weights(top)[0], sum(label.yes_weight for label in listed)),
        "ndcgAtK": (_discounted(gains) / ideal, 1) if ideal else (0, 0),
        "coverageAtK": (sum(found.label is not None for found in top), len(top)),
    }


def _discounted(gains: Sequence[float]) -> float:
    return sum(gain / math.log2(place + 2) for place, gain in enumerate(gains))
