"""Lining two evaluations up by case."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from everdict_dagster.records.data.extents import in_order
from everdict_dagster.records.results.outcomes import Floats, MetricOutcome, Outcomes, Tally
from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats.figures import SLACK, Figure, Prefix, Side


class Pairing:
    def __init__(self, baseline: Outcomes, candidate: Outcomes, gate: GateSpec) -> None:
        self.baseline, self.candidate, self.gate = baseline, candidate, gate
        if baseline.case_ids == candidate.case_ids:
            match = np.arange(len(baseline.case_ids))
        else:
            places = {case_id: place for place, case_id in enumerate(candidate.case_ids)}
            match = np.array([places.get(case_id, -1) for case_id in baseline.case_ids], dtype=np.int64)
        # What was left out on purpose is not missing.
        self._rows = np.flatnonzero(match >= 0) if candidate.evaluation.is_partial else np.arange(len(match))
        self.prefix = self._put_in_order()
        self._match = match[self._rows]
        is_new = np.ones(len(candidate.case_ids), bool)
        is_new[match[match >= 0]] = False
        self.new = [candidate.case_ids[place] for place in np.flatnonzero(is_new)]
        if baseline.case_digests != candidate.case_digests:
            for position, (row, place) in enumerate(zip(self._rows.tolist(), self._match.tolist(), strict=True)):
                if place >= 0 and "" != baseline.case_digests[row] != candidate.case_digests[place] != "":
                    self._match[position] = -1  # the case was changed, so it is another

    def _put_in_order(self) -> Prefix | None:
        if (stop := self.candidate.evaluation.stopped_early) is None:
            return None
        rows = {self.baseline.case_ids[row]: row for row in self._rows}
        ordered = in_order(self.candidate.evaluation.name, rows, stop.first)
        self._rows = np.array([rows[case_id] for case_id in ordered], dtype=np.int64)
        return Prefix(len(rows.keys() & set(stop.first)), len(self.baseline.case_ids))

    @property
    def size(self) -> int:
        return len(self._rows)

    @property
    def shared(self) -> int:
        return int((self._match >= 0).sum())

    def ids(self, chosen: NDArray[np.bool_]) -> list[str]:
        return [self.baseline.case_ids[row] for row in np.sort(self._rows[chosen]).tolist()]

    def _before(self, tally: Tally) -> Side:
        return Side(tally.values[self._rows], tally.case_weights[self._rows], tally.trial_counts[self._rows])

    def _after(self, tally: Tally) -> Side:
        return Side(
            self._matched(tally.values, np.nan), self._matched(tally.case_weights), self._matched(tally.trial_counts)
        )

    def _matched(self, values: Floats, absent: float = 0.0) -> Floats:
        return np.append(values, absent)[self._match]  # where -1, no match, gives `absent`

    def verdict(self) -> Figure:
        before, after = (
            MetricOutcome(side.verdict, "higher_is_better", 0, lowest=0, highest=1, binary=True)
            for side in (self.baseline, self.candidate)
        )
        figure = self._figure("verdict", before, after)
        if self.baseline.failure_weight == self.candidate.failure_weight == 1:
            return figure
        # A pair is seen only if both sides were decided, so each side's correction applies to both.
        weights = np.where(figure.after.weights > 0, figure.after.weights, 1) * figure.before.weights
        return replace(
            figure, before=replace(figure.before, weights=weights), after=replace(figure.after, weights=weights)
        )

    def pooled(self, name: str) -> tuple[float, float]:
        """A metric of the baseline's over the shared cases on each side; 0 where it was not measured."""

        def mean(side: Side | None) -> float:
            weights = side.weights * (self._match >= 0) if side else np.zeros(1)
            return float(np.nan_to_num(side.values) @ weights / weights.sum()) if side and weights.any() else 0.0

        new = self.candidate.metrics.get(name)
        return mean(self._before(self.baseline.metrics[name].tally)), mean(self._after(new.tally) if new else None)

    def metrics(self) -> list[Figure]:
        before, after = (side.metrics | side.measures for side in (self.baseline, self.candidate))
        return [self._figure(name, metric, after.get(name)) for name, metric in before.items() if metric.count]

    def _figure(self, name: str, old: MetricOutcome, new: MetricOutcome | None) -> Figure:
        nothing = np.zeros(len(self.candidate.case_ids))
        before, after = self._before(old.tally), self._after(new.tally if new else Tally(nothing, nothing))
        seen = [value for side in (old, new) if side for value in (side.lowest, side.highest) if value is not None]
        is_share = not old.unbounded and 0 <= min(seen) <= max(seen) <= 1
        worst = (max if old.direction == "lower_is_better" else min)([0, 1] if is_share else seen)
        evaluation = self.candidate.evaluation
        runs = np.maximum(self._matched(self.candidate.runs), evaluation.trials if evaluation.dataset else 0)
        # Coverage is over the output's own items, so a shorter output lacks nothing of it.
        by_items = old.tally.is_pooled and all(judge.roles.get(name) != "coverage" for judge in self.baseline.judges)
        had, has = (side.weights if by_items else side.trials for side in (before, after))
        with np.errstate(invalid="ignore", divide="ignore"):
            # The trials, or the items, that the candidate has the figure for in a run, against the baseline's.
            kept = np.minimum(1, (has / runs) / (had / self.baseline.runs[self._rows]))
        kept = np.where(np.isnan(after.values), 0.0, kept)
        return Figure(
            name,
            old.direction,
            before,
            after,
            at_worst=kept * np.nan_to_num(after.values) + (1 - kept) * worst,
            lost=int(((kept < 1 - SLACK) & ~np.isnan(before.values)).sum()),
            gate=self.gate,
            is_rate=is_share and old.binary and (not new or new.binary or not new.count),
            is_share=is_share,
            unbounded=old.unbounded,
            prefix=self.prefix,
            span=None if old.unbounded or old.tally.is_pooled else (min(seen), max(seen)),
        )
