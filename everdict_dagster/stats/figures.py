"""One figure on both sides of a comparison: its change, its test and its reading."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.data.scores import Direction
from everdict_dagster.records.results.comparisons import Basis, Difference, Reading
from everdict_dagster.records.results.outcomes import Floats
from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats import paired, repeats
from everdict_dagster.stats.repeats import Counts
from everdict_dagster.stats.sequential import Draw

SLACK = 1e-9


@dataclass(frozen=True)
class Side:
    """For each of the baseline's cases."""

    values: Floats
    """NaN where it was not measured."""
    weights: Floats
    trials: Floats


@dataclass(frozen=True)
class Prefix:
    """Of a candidate that stopped early, whose cases are then in the order taken."""

    chosen: int
    population: int


@dataclass(frozen=True)
class Figure:
    name: str
    direction: Direction
    before: Side
    after: Side
    at_worst: Floats
    """The values of `after`, with all that the candidate lost counted as badly as anything that was seen."""
    lost: int
    gate: GateSpec
    is_rate: bool
    is_share: bool
    """Its values lie between 0 and 1."""
    unbounded: bool = False
    prefix: Prefix | None = None
    span: Interval | None = None
    """The lowest and highest score of any run. None for a count, a cost or a pooled ratio."""

    @cached_property
    def both(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.after.values - self.before.values)

    @cached_property
    def pairs(self) -> int:
        return int(self.both.sum())

    def _mean(self, side: Side) -> float:
        return float(np.average(side.values[self.both], weights=side.weights[self.both]))

    @cached_property
    def _is_weighted(self) -> bool:
        weights = np.concatenate([self.before.weights[self.both], self.after.weights[self.both]])
        return bool(self.pairs and np.ptp(weights) > SLACK * weights.max())

    @cached_property
    def differences(self) -> Floats:
        """What each case adds to the change. Their mean is the change, and one that did not move adds nothing."""
        was, now = self.before.values[self.both], self.after.values[self.both]
        if not self._is_weighted:
            return now - was
        earlier, later = self.before.weights[self.both], self.after.weights[self.both]
        centre = (was @ earlier + now @ later) / (earlier.sum() + later.sum())
        scale = self.pairs * (1 / earlier.sum() + 1 / later.sum()) / 2
        differences: Floats = ((now - centre) * later - (was - centre) * earlier) * scale
        return differences

    @property
    def _sign(self) -> int:
        return -1 if self.direction == "lower_is_better" else 1

    @cached_property
    def gain(self) -> float:
        """The change, positive if it is for the better."""
        return self._sign * float(self.differences.mean()) if self.pairs else 0.0

    @cached_property
    def allowed_drop(self) -> float:
        """A figure that is no share is held to the same fraction of its baseline."""
        scale = max(0.0 if self.unbounded else 1.0, float(np.nanmean(np.abs(self.before.values))))
        return self.gate.max_drop * scale

    @property
    def is_beyond_max_drop(self) -> bool:
        return -self.gain > self.allowed_drop + SLACK

    @cached_property
    def _counts(self) -> tuple[Counts, Counts] | None:
        """Of a plain pass rate with more than one trial somewhere."""
        if not self.is_rate or self._is_weighted:
            return None
        before, after = (
            Counts(np.round((side.values * side.trials)[self.both]), side.trials[self.both])
            for side in (self.before, self.after)
        )
        return (before, after) if (before.trials + after.trials > 2).any() else None

    @property
    def is_tested_over_trials(self) -> bool:
        return (self.is_rate or self.span is not None) and not self._is_weighted

    def _scores_repeat_p(self) -> float:
        before, after = self.before.trials[self.both], self.after.trials[self.both]
        if self.span is None or self._is_weighted or not (before + after > 2).any():
            return 1.0
        width = float(np.ptp([*self.span, *self.after.values[self.both]]))  # the worst case may lie outside it
        return repeats.scores_repeat_p(self.differences, before, after, width)

    @cached_property
    def _draw(self) -> Draw | None:
        if self.prefix is None or not self.is_share or self._is_weighted or not self.pairs:
            return None
        chosen = int(self.both[: self.prefix.chosen].sum())
        return Draw(self.differences, -1, 1, chosen, self.prefix.population)

    @cached_property
    def test(self) -> tuple[float, Basis | None]:
        """The p-value, and what it rests on."""
        if self.prefix:  # a test for a fixed number of cases would be misled by our having looked again and again
            return (self._draw.p_value(), "sequence") if self._draw else (1.0, None)
        over_cases = paired.sign_flip_p(self.differences)
        is_large = self.pairs > 0 and abs(self.gain) > self.allowed_drop + SLACK
        is_large_but_unproven = is_large and over_cases > self.gate.alpha
        if self._counts is None:
            over_trials = self._scores_repeat_p() if is_large_but_unproven else 1.0
            return (over_trials, "trials") if over_trials <= self.gate.alpha else (over_cases, "cases")
        before, after = self._counts
        if is_large_but_unproven:
            return repeats.repeats_p(before, after), "trials"
        if (before.trials != after.trials).any():  # then a difference is not as likely with the other sign
            return max(over_cases, repeats.repeats_p(before, after)), "cases"
        return over_cases, "cases"

    @property
    def p_value(self) -> float:
        return self.test[0]

    @property
    def could_tell(self) -> bool:
        """Whether any result at all would have been beyond noise."""
        smallest = repeats.smallest_p(*self._counts) if self._counts else 2 * 0.5**self.pairs
        return min(smallest, self.p_value) <= self.gate.alpha and self.test[1] is not None

    @cached_property
    def p_within_max_drop(self) -> float:
        """Against the claim that the whole of a candidate that stopped early would be beyond `maxDrop`, at worst."""
        if (draw := self.worst_case()._draw) is None:
            return 1.0
        return (draw if self._sign > 0 else -draw).p_all_above(-self.allowed_drop)

    def worst_case(self) -> Self:
        if not self.lost:
            return self
        lacking = np.isnan(self.after.values)
        weights = np.where(lacking, self.before.weights, self.after.weights)
        return replace(self, after=Side(self.at_worst, weights, np.maximum(self.after.trials, 1)), lost=0)

    def moves_as(self, other: Figure) -> bool:
        """As a suite's only judge moves with its verdict."""
        alike = self.direction == other.direction and np.array_equal(self.both, other.both)
        return alike and np.allclose(self.differences, other.differences, rtol=0, atol=SLACK)

    def difference(self, adjusted_p: float) -> Difference:
        counts = Difference(metric=self.name, direction=self.direction, pairs=self.pairs, lost=self.lost)
        if not self.pairs:
            return counts
        tested = self.test[1] is not None
        moved = (self.after.values - self.before.values)[self.both]
        return counts.replace(
            baseline=self._mean(self.before),
            candidate=self._mean(self.after),
            delta=float(self.differences.mean()),
            stderr=paired.standard_error(self.differences),
            ci=self._interval(adjusted_p) if tested else None,
            p_value=self.p_value if tested else None,
            adjusted_p_value=adjusted_p if tested else None,
            basis=self.test[1],
            reading=self._reading(adjusted_p),
            cases_up=int((moved > SLACK).sum()),
            cases_down=int((moved < -SLACK).sum()),
        )

    def _interval(self, adjusted_p: float) -> Interval | None:
        alpha = self.gate.alpha
        ends = (
            self._draw.interval(alpha) if self._draw else paired.interval(self.differences, alpha, is_rate=self.is_rate)
        )
        if ends and self.is_share:
            ends = max(ends[0], -1.0), min(ends[1], 1.0)
        return ends and paired.agreeing_with_test(ends, float(self.differences.mean()), adjusted_p, alpha)

    def _reading(self, adjusted_p: float) -> Reading:
        if adjusted_p > self.gate.alpha:
            return "within_noise" if self.could_tell else "too_few_cases"
        if self.direction == "neutral":
            return "changed"
        if self.gain < 0:
            return "regressed"
        worst = self.worst_case()  # losing the hard cases must not look like getting better
        return "improved" if worst.gain > 0 and worst.p_value <= self.gate.alpha else "incomplete"
