"""A judge's scores, read in the form in which people were asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from everdict_dagster.operations.people.alignment.labelled import Labelled
from everdict_dagster.operations.people.alignment.scoring import Scored
from everdict_dagster.operations.results.sample import Consensus
from everdict_dagster.records.data.scores import JudgeRef, Score
from everdict_dagster.records.specs.label_form import LabelForm
from everdict_dagster.reports.page import brief, counted, exact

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
    basis: dict[str, Score] = field(default_factory=dict)
    """The scores that decided how it is read, so that every split is read alike."""

    @property
    def name(self) -> str:
        return self.judge.id if self.judge.is_recorded else str(self.judge)

    @property
    def sign(self) -> int:
        return -1 if self.judge.direction_of(self.judge.metric) == "lower_is_better" else 1

    def cut_at(self, threshold: float) -> Reading:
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
    reading, basis = Reading(judge, scored.scores, basis=scored.basis), scored.basis
    for why, count in scored.failures.most_common(2):
        reading.notes.append(f"{reading.name} did not score {counted(count, 'run')}: {brief(why)}")
    labels = _labels(reading, form)
    if labels and judge.is_recorded and isinstance(form.choices, dict) and (as_verdicts or threshold is not None):
        worth = {run_id: form.choices[label] for run_id, label in labels.items()}  # its number may be only a name
        reading.scores, basis = (
            {
                run_id: replace(score, value=worth[run_id], passed=bool(form.passes(worth[run_id])))
                for run_id, score in scores.items()
                if run_id in worth
            }
            for scores in (reading.scores, basis)
        )
    elif labels and threshold is None and not as_verdicts:
        reading.said, reading.by_label = {run_id: labels[run_id] for run_id in reading.scores if run_id in labels}, True
        if others := len(reading.scores) - len(reading.said):
            reading.notes.append(f"Left out: {counted(others, 'score')} of {reading.name} that name no choice.")
        return reading
    has_verdicts = any(score.passed is not None for score in basis.values())
    values = [score.value for score in basis.values() if score.value is not None]
    if form.bounds and values:
        if not (why_not := _why_off_scale(reading, values, *form.bounds)):
            values = _place_on_scale(reading, values, *form.bounds)
        elif not has_verdicts:
            reading.notes.append(f"{reading.name} is not read on people's scale: {why_not}.")
    if threshold is None and not has_verdicts and reading.is_on_scale and form.pass_threshold is not None:
        threshold = form.pass_threshold
        reading.notes.append(f"{reading.name} has no pass mark, so it is cut as people are: at {exact(threshold)}.")
    if threshold is not None and values and not min(values) <= threshold <= max(values):
        reading.notes.append(
            f"The cut at {exact(threshold)} lies outside the values of {reading.name}, {exact(min(values))} to "
            f"{exact(max(values))}, so it says the same of every run."
        )
    reading.said = {run_id: score.passed for run_id, score in reading.scores.items() if score.passed is not None}
    return reading if threshold is None else reading.cut_at(threshold)


def _labels(reading: Reading, form: LabelForm) -> dict[str, str]:
    """A judge names a choice by its label. A recorded number names it by its name or, failing that, by its value."""
    if not form.choices:
        return {}
    scores, basis = (reading.basis | reading.scores).items(), reading.basis
    ways = [{run_id: form.choice_named(score.label) for run_id, score in scores if score.label}]
    if reading.judge.is_recorded:
        values = {run_id: score.value for run_id, score in scores if score.value is not None}
        ways.append({run_id: form.choice_named(f"{value:g}") for run_id, value in values.items()})
        if isinstance(form.choices, dict) and all(score.passed is None for score in basis.values()):
            names = {value: name for name, value in form.choices.items()}
            if len(names) == len(form.choices):
                ways.append({run_id: names.get(value) for run_id, value in values.items()})

    def reach(way: Mapping[str, str]) -> int:
        return len(way.keys() & basis.keys())

    named = [{run_id: label for run_id, label in way.items() if label is not None} for way in ways]
    best = max(named, key=reach)
    return best if best is named[0] or reach(best) >= _MOSTLY * len(basis) else {}


def _why_off_scale(reading: Reading, values: Sequence[float], low: float, high: float) -> str | None:
    """A score declares no scale, so its values must show that it shares people's."""
    if reading.sign < 0:
        return "lower is better for it"
    if max(values) <= 1 < high:
        return f"none of its values is over 1, and the scale goes to {exact(high)}"
    if (inside := sum(low <= value <= high for value in values)) < _MOSTLY * len(values):
        outside = f"{len(values) - inside:,} of its {len(values):,} values"
        return f"{outside} lie outside {exact(low)} to {exact(high)}, which is over a tenth"
    return None


def _place_on_scale(reading: Reading, values: list[float], low: float, high: float) -> list[float]:
    """It returns the values that still count."""
    reading.is_on_scale = True
    if not reading.judge.is_recorded:
        return values
    scores = reading.scores
    reading.scores = {run_id: one for run_id, one in scores.items() if one.value is None or low <= one.value <= high}
    if outside := len(scores) - len(reading.scores):
        reading.notes.append(
            f"Left out as failed: {counted(outside, 'score')} of {reading.name} outside {exact(low)} to {exact(high)}."
        )
    return [value for value in values if low <= value <= high]
