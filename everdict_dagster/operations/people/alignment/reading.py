"""A judge's scores, read in the form in which people were asked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from everdict_dagster.operations.people.alignment.labelled import Labelled
from everdict_dagster.operations.people.alignment.scoring import Scored
from everdict_dagster.operations.results.sample import Consensus
from everdict_dagster.records.data.scores import JudgeRef, Score
from everdict_dagster.records.specs.label_form import LabelForm
from everdict_dagster.reports.page import brief, counted

_MOSTLY = 0.9


@dataclass
class Reading:
    judge: JudgeRef
    scores: dict[str, Score]
    said: dict[str, bool | str] = field(default_factory=dict)
    """By run: pass or fail, or with `by_label` one of the suite's choices."""
    by_label: bool = False
    is_on_scale: bool = False
    threshold: float | None = None
    """The cut that was applied here, where the scores' own verdicts were not."""
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.judge.id if self.judge.is_recorded else str(self.judge)

    @property
    def sign(self) -> int:
        return -1 if self.judge.direction_of(self.judge.metric) == "lower_is_better" else 1

    def cut_at(self, threshold: float) -> "Reading":
        values, sign = {run_id: score.value for run_id, score in self.scores.items()}, self.sign
        said: dict[str, bool | str] = {
            run_id: sign * value >= sign * threshold for run_id, value in values.items() if value is not None
        }
        return replace(self, said=said, threshold=threshold)

    def answer_of(self, people: Consensus) -> bool | str | None:
        return people.label if self.by_label else people.passed

    def comparable(self, labelled: Sequence[Labelled]) -> list[Labelled]:
        return [one for one in labelled if one.run_id in self.said and self.answer_of(one.people) is not None]

    def columns(self, runs: Sequence[Labelled]) -> tuple[list[bool | str | None], list[bool | str], list[str]]:
        """What people said, what the judge said, and the cases."""
        people = [self.answer_of(one.people) for one in runs]
        return people, [self.said[one.run_id] for one in runs], [one.case_id for one in runs]


def read(
    judge: JudgeRef, scored: Scored, form: LabelForm, threshold: float | None = None, *, as_verdicts: bool = False
) -> Reading:
    """With `as_verdicts`, a choice counts only as the pass or fail that it is."""
    reading = Reading(judge, scored.scores)
    for why, count in scored.failures.most_common(2):
        reading.notes.append(f"{reading.name} did not score {counted(count, 'run')}: {brief(why)}")
    labels = _labels(reading, form)
    if labels and judge.is_recorded and isinstance(form.choices, dict) and (as_verdicts or threshold is not None):
        worth = {run_id: form.choices[label] for run_id, label in labels.items()}  # its number may be only a name
        reading.scores = {
            run_id: replace(scored.scores[run_id], value=value, passed=bool(form.passes(value)))
            for run_id, value in worth.items()
        }
    elif labels and threshold is None and not as_verdicts:
        reading.said, reading.by_label = dict(labels), True
        if others := len(reading.scores) - len(labels):
            reading.notes.append(f"Left out: {counted(others, 'score')} of {reading.name} that name no choice.")
        return reading
    _place_on_scale(reading, form)
    has_verdicts = any(score.passed is not None for score in reading.scores.values())
    if threshold is None and not has_verdicts and reading.is_on_scale and form.pass_threshold is not None:
        threshold = form.pass_threshold
        reading.notes.append(f"{reading.name} has no pass mark, so it is cut as people are: at {threshold:g}.")
    reading.said = {run_id: score.passed for run_id, score in reading.scores.items() if score.passed is not None}
    return reading if threshold is None else reading.cut_at(threshold)


def _labels(reading: Reading, form: LabelForm) -> dict[str, str]:
    """A judge names a choice by its label. A recorded number names it by its name or, failing that, by its value."""
    if not form.choices:
        return {}
    scores = reading.scores.items()
    ways = [{run_id: form.choice_named(score.label) for run_id, score in scores if score.label}]
    if reading.judge.is_recorded:
        values = {run_id: score.value for run_id, score in scores if score.value is not None}
        ways.append({run_id: form.choice_named(f"{value:g}") for run_id, value in values.items()})
        if isinstance(form.choices, dict) and all(score.passed is None for _, score in scores):
            names = {value: name for name, value in form.choices.items()}
            if len(names) == len(form.choices):
                ways.append({run_id: names.get(value) for run_id, value in values.items()})
    named = [{run_id: label for run_id, label in way.items() if label is not None} for way in ways]
    best = max(named, key=len)
    return best if best is named[0] or len(best) >= _MOSTLY * len(scores) else {}


def _place_on_scale(reading: Reading, form: LabelForm) -> None:
    """A score declares no scale, so its values must show that it shares people's."""
    values = {run_id: score.value for run_id, score in reading.scores.items() if score.value is not None}
    if not (form.bounds and values) or reading.sign < 0:
        return
    low, high = form.bounds
    inside = {run_id for run_id, value in values.items() if low <= value <= high}
    is_a_share = max(values.values()) <= 1 < high
    reading.is_on_scale = len(inside) >= _MOSTLY * len(values) and not is_a_share
    if reading.is_on_scale and reading.judge.is_recorded and (outside := len(values) - len(inside)):
        reading.scores = {run_id: score for run_id, score in reading.scores.items() if run_id in inside}
        reading.notes.append(
            f"Left out as failed: {counted(outside, 'score')} of {reading.name} outside {low:g} to {high:g}."
        )
