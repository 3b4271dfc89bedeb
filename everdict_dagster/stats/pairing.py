"""Lining two evaluations up by case."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from everdict_dagster.records.data.scores import Direction
from everdict_dagster.records.results.comparisons import Difference, Reading
from everdict_dagster.records.results.outcomes import Floats, MetricOutcome, Outcomes, Tally
from everdict_dagster.stats import paired

FLIP = 0.5
"""A case broke, or was fixed, if its share of passing trials moved by this much."""


@dataclass(frozen=True)
class Figure:
    """One figure for each of the baseline's cases, NaN where a side lacks it."""

    name: str
    direction: Direction
    before: Floats
    after: Floats
    at_worst: Floats
    """`after`, with all that the candidate lost counted as badly as anything that was seen."""
    lost: int
    trials: float | None
    """Set if it is a pass rate."""
    unbounded: bool = False

    @cached_property
    def both(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.after - self.before)

    @cached_property
    def differences(self) -> Floats:
        return (self.after - self.before)[self.both]

    @cached_property
    def p_value(self) -> float:
        return paired.sign_flip_p(self.differences)

    @property
    def gain(self) -> float:
        """The mean difference, positive if it is for the better."""
        mean = float(self.differences.mean()) if len(self.differences) else 0.0
        return -mean if self.direction == "lower_is_better" else mean

    def worst_case(self) -> "Figure":
        return Figure(
            self.name, self.direction, self.before, self.at_worst, self.at_worst, 0, self.trials, self.unbounded
        )

    def difference(self, adjusted_p: float, alpha: float) -> Difference:
        counts = Difference(metric=self.name, direction=self.direction, pairs=len(self.differences), lost=self.lost)
        if not counts.pairs:
            return counts
        return counts.replace(
            baseline=float(self.before[self.both].mean()),
            candidate=float(self.after[self.both].mean()),
            delta=float(self.differences.mean()),
            stderr=paired.standard_error(self.differences),
            ci=paired.interval(self.differences, trials=self.trials),
            p_value=self.p_value,
            adjusted_p_value=adjusted_p,
            reading=self._reading(adjusted_p, alpha),
            cases_up=int((self.differences > 1e-12).sum()),
            cases_down=int((self.differences < -1e-12).sum()),
        )

    def _reading(self, adjusted_p: float, alpha: float) -> Reading:
        if adjusted_p > alpha:
            return "within_noise"
        if self.direction == "neutral":
            return "changed"
        if self.gain < 0:
            return "regressed"
        # Losing the hard cases must not look like getting better.
        worst = self.worst_case() if self.lost else self
        return "improved" if worst.gain > 0 and worst.p_value <= alpha else "incomplete"


class Pairing:
    def __init__(self, baseline: Outcomes, candidate: Outcomes) -> None:
        self.baseline, self.candidate = baseline, candidate
        if baseline.case_ids == candidate.case_ids:
            match = np.arange(len(baseline.case_ids))
        else:
            places = {case_id: place for place, case_id in enumerate(candidate.case_ids)}
            match = np.array([places.get(case_id, -1) for case_id in baseline.case_ids], dtype=np.int64)
        # What a subset left out on purpose is not missing.
        self._rows = np.flatnonzero(match >= 0) if candidate.evaluation.subset else np.arange(len(match))
        self._match = match[self._rows]
        self.new = [candidate.case_ids[place] for place in np.setdiff1d(np.arange(len(candidate.case_ids)), match)]
        if baseline.case_digests != candidate.case_digests:
            for position, (row, place) in enumerate(zip(self._rows.tolist(), self._match.tolist(), strict=True)):
                if place >= 0 and "" != baseline.case_digests[row] != candidate.case_digests[place] != "":
                    self._match[position] = -1  # the case was changed, so it is another

    @property
    def size(self) -> int:
        return len(self._rows)

    @property
    def shared(self) -> int:
        return int((self._match >= 0).sum())

    def ids(self, chosen: NDArray[np.bool_]) -> list[str]:
        return [self.baseline.case_ids[row] for row in self._rows[chosen]]

    def _after(self, values: Floats) -> Floats:
        return np.append(values, 0.0)[self._match]  # so that -1, no match, gives 0

    def verdict(self) -> Figure:
        before, after = (
            MetricOutcome(side.verdict, "higher_is_better", 0, lowest=0, highest=1, binary=True)
            for side in (self.baseline, self.candidate)
        )
        return self._figure("verdict", before, after)

    def pooled(self, name: str) -> tuple[float, float]:
        """A metric of the baseline's, pooled over the shared cases on each side; 0 where it was not measured."""
        old, new, shared = (
            self.baseline.metrics[name].tally,
            self.candidate.metrics.get(name),
            self._rows[self._match >= 0],
        )
        after = Tally(self._after(new.tally.total), self._after(new.tally.weight)).mean if new else None
        return Tally(old.total[shared], old.weight[shared]).mean or 0.0, after or 0.0

    def metrics(self) -> list[Figure]:
        before, after = (side.metrics | side.measures for side in (self.baseline, self.candidate))
        return [self._figure(name, metric, after.get(name)) for name, metric in before.items() if metric.count]

    def _figure(self, name: str, old: MetricOutcome, new: MetricOutcome | None) -> Figure:
        old_weight, nothing = old.tally.weight[self._rows], np.zeros(self.size)
        total, weight = (self._after(new.tally.total), self._after(new.tally.weight)) if new else (nothing, nothing)
        runs = np.maximum(
            self._after(self.candidate.runs), self.candidate.evaluation.trials * bool(self.candidate.evaluation.dataset)
        )
        seen = [value for side in (old, new) if side for value in (side.lowest, side.highest) if value is not None]
        rate = old.binary and not old.unbounded and (not new or new.binary or not new.count)
        worst = (max if old.direction == "lower_is_better" else min)(
            seen if old.unbounded or not 0 <= min(seen) <= max(seen) <= 1 else [0, 1]
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            before, after = old.tally.total[self._rows] / old_weight, total / weight
            # The share of its trials that the candidate has the figure for, against the baseline's share.
            kept = np.minimum(1, (weight / runs) / (old_weight / self.baseline.runs[self._rows]))
        kept = np.where(weight > 0, kept, 0.0)
        at_worst = kept * np.nan_to_num(after) + (1 - kept) * worst
        lost = int(((kept < 1 - 1e-9) & (old_weight > 0)).sum())
        trials = max(1.0, float(np.minimum(old_weight, weight).sum()) / max(1, int((old_weight * weight > 0).sum())))
        return Figure(
            name,
            old.direction,
            before,
            after,
            at_worst,
            lost,
            min(trials, float(runs.max(initial=1))) if rate else None,
            old.unbounded,
        )
