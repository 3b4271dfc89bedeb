"""Comparing two evaluations, and deciding whether the candidate may pass."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from everdict_dagster.records.data.scores import Role
from everdict_dagster.records.results.comparisons import Comparison, Decision, Difference
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.records.results.preferences import Preference
from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats import floors, paired, preference
from everdict_dagster.stats.figures import SLACK, Figure
from everdict_dagster.stats.pairing import Pairing

FLIP = 0.5
"""A case broke, or was fixed, if its share of passing trials moved by this much."""

_Ruling = tuple[Decision, list[str]]
_WHAT_A_FALL_MEANS = {
    "coverage": "Judge the new items and build the set again.",
    "retention": "Items that people judged were dropped or reworded.",
}


def compare(baseline: Outcomes, candidate: Outcomes, gate: GateSpec) -> Comparison:
    return Gate(baseline, candidate, gate).comparison()


_WORST_FIRST = ("block", "not_comparable", "blocked_missing", "inconclusive", "pass")


def with_preference(
    baseline: Outcomes, candidate: Outcomes, gate: GateSpec, preferred: Preference, *, is_gated: bool
) -> Comparison:
    """Where nothing else could decide, the preference does, gated or not."""
    others = Gate(baseline, candidate, gate)
    comparison = others.comparison().replace(preference=preferred.replace(pairs=[]))
    rulings = [(comparison.decision, comparison.reasons)]
    if others.has_nothing_to_read:
        by_floors = _by_the_floors(candidate, gate)
        rulings = [by_floors] if by_floors else []
    elif not is_gated:
        worse = [f"Not gated, and worse: the preference of {preferred.judge}."]
        return (
            comparison.replace(reasons=comparison.reasons + worse) if preferred.reading == "regressed" else comparison
        )
    rulings.append(preference.ruling(preferred, gate))
    rulings.sort(key=lambda ruling: _WORST_FIRST.index(ruling[0]))
    decision = rulings[0][0]
    reasons = [reason for ruled, why in rulings if ruled != "pass" or decision == "pass" for reason in why]
    return comparison.replace(decision=decision, reasons=reasons)


def without_baseline(candidate: Outcomes, gate: GateSpec, *, is_baseline: bool) -> Comparison:
    """Nothing can be said to have got worse, so only the floors can block."""
    reasons = ["This is the baseline." if is_baseline else "There is no baseline yet."]
    reasons.append("It was compared with nothing, so only the floors apply.")
    ruling = _by_the_floors(candidate, gate) or ("no_baseline", reasons)
    return _bare(candidate, candidate.evaluation.name if is_baseline else None, gate, ruling)


def of_traffic(baseline: Outcomes, candidate: Outcomes, gate: GateSpec) -> Comparison:
    """Production traffic brings new cases, and repeats a few by chance. Only a replay of the baseline is paired."""
    if is_replay(baseline, candidate, gate):
        return compare(baseline, candidate, gate)
    shared = _same_cases(baseline, candidate)
    overlap = f"only {shared:,} of its {len(candidate.case_ids):,} cases" if shared else "no case"
    why = f"This is new traffic, which shares {overlap} with the baseline, so only the floors apply."
    met: _Ruling = ("pass", ["The floors are met."]) if gate.floors else ("no_baseline", ["The gate has no floors."])
    decision, reasons = _by_the_floors(candidate, gate) or met
    return _bare(candidate, None, gate, (decision, [*reasons, why]))


def is_replay(baseline: Outcomes, candidate: Outcomes, gate: GateSpec) -> bool:
    shared, before = _same_cases(baseline, candidate), len(baseline.case_ids)
    is_mostly_the_same = 2 * shared > max(before, len(candidate.case_ids))
    return bool(shared) and (is_mostly_the_same or before - shared <= gate.max_missing_fraction * before + SLACK)


def _same_cases(baseline: Outcomes, candidate: Outcomes) -> int:
    """An id that only counts a file's rows or conversations proves nothing without a task."""
    before, after = (set(zip(side.case_ids, side.case_digests, strict=True)) for side in (baseline, candidate))
    digests = [digest for case_id, digest in before & after if digest or not case_id.startswith("conversation-")]
    are_rows_without_tasks = len(digests) > 1 and len(set(digests)) == 1 and digests[0]
    return 0 if are_rows_without_tasks else len(digests)


def _by_the_floors(candidate: Outcomes, gate: GateSpec) -> _Ruling | None:
    """None if nothing stands against it."""
    undecided = int(np.isnan(candidate.verdict.values).sum()) if candidate.voters else 0
    if ruling := _of_the_unfit(candidate):
        return ruling
    if unmet := list(floors.unmet(candidate, gate)):
        return "block", unmet
    if undecided > gate.max_missing_fraction * len(candidate.runs) + SLACK:
        return "blocked_missing", [f"{undecided:,} of {len(candidate.runs):,} cases are undecided."]
    if unmet := list(floors.unmet(candidate, gate, worst=True)):
        return "blocked_missing", [f"{_IF_FAILURES} {unmet[0]}"]
    return None


_IF_FAILURES = "Results are missing, and if they are failures this is no pass."


def _bare(candidate: Outcomes, baseline: str | None, gate: GateSpec, ruling: _Ruling) -> Comparison:
    return Comparison(
        suite=candidate.evaluation.suite,
        baseline=baseline,
        candidate=candidate.evaluation.name,
        decision=ruling[0],
        reasons=ruling[1],
        alpha=gate.alpha,
        verdict=Difference(metric="verdict", direction="higher_is_better", pairs=0, lost=0),
    )


def _of_the_unfit(candidate: Outcomes) -> _Ruling | None:
    if (why := candidate.why_unfit) is None:
        return None
    return "block" if 2 * candidate.crashed > candidate.evaluation.runs else "blocked_missing", [why]


class Gate:
    def __init__(self, baseline: Outcomes, candidate: Outcomes, policy: GateSpec) -> None:
        self.baseline, self.candidate, self.policy = baseline, candidate, policy
        self.pairing = Pairing(baseline, candidate, policy)
        self.verdict, self.metrics = self.pairing.verdict(), self.pairing.metrics()
        self.roles: dict[str, Role] = {name: role for judge in baseline.judges for name, role in judge.roles.items()}

    @cached_property
    def gated_metrics(self) -> list[Figure]:
        """Those that the gate or their role names. Where no judge gives verdicts, each judge's score."""
        named = set(self.policy.metrics)
        if not (named or self.baseline.voters):
            named = {judge.metric for judge in self.baseline.judges if not judge.unbounded}
        named |= {name for name, role in self.roles.items() if role in ("gated", "coverage")}
        return [figure for figure in self.metrics if figure.name in named and figure.direction != "neutral"]

    @cached_property
    def gated(self) -> list[Figure]:
        return [self.verdict, *self.gated_metrics] if self.baseline.voters else self.gated_metrics

    @cached_property
    def lead(self) -> Figure | None:
        """The figure by which a case is missing, or broke."""
        if self.baseline.voters:
            return self.verdict
        covering = [figure for figure in self.gated if self.roles.get(figure.name) == "coverage"]
        return next(iter(covering or self.gated), None)

    @cached_property
    def missing(self) -> list[str]:
        assert self.lead is not None
        lacking = np.isnan(self.lead.after.values)
        return self.pairing.ids(lacking if self.lead is self.verdict else lacking & ~np.isnan(self.lead.before.values))

    @cached_property
    def unmeasured_before(self) -> list[str]:
        """The cases for which the baseline has no result, though the candidate has one or a judge may yet give it."""
        lacking: set[str] = set()
        pooled = tuple(f"{judge.metric}:" for judge in self.baseline.judges if judge.is_pooled)
        for figure in self.gated:
            metric = self.baseline.metrics.get(figure.name)
            # A judged set's ratio has no value where nobody judged an item, and its coverage answers for that.
            if figure is self.verdict or (metric and metric.unmeasured and not f"{figure.name}:".startswith(pooled)):
                lacking.update(self.pairing.ids(np.isnan(figure.before.values) & ~np.isnan(figure.after.values)))
            for judge, cases in self.baseline.unsettled.items():
                if f"{figure.name}:".startswith(f"{judge}:"):
                    lacking.update(set(cases).intersection(self.pairing.ids(np.isnan(figure.before.values))))
        return [case_id for case_id in self.baseline.case_ids if case_id in lacking]

    def comparison(self) -> Comparison:
        bare = _bare(self.candidate, self.baseline.evaluation.name, self.policy, self.ruling).replace(
            baseline_began=self.baseline.evaluation.created_at, judges=[judge.digest for judge in self.candidate.judges]
        )
        if self._obstacle:
            return bare.replace(new=self.pairing.new)
        verdict, adjusted = self.verdict, self._adjusted(self.gated)
        ungated = [figure for figure in self.metrics if figure.name not in adjusted]
        adjusted |= self._adjusted([verdict, *ungated])
        metrics = [figure.difference(adjusted[figure.name]) for figure in self.metrics]
        detectable = self._smallest_detectable_drop()
        return bare.replace(
            reasons=bare.reasons or self._passing_reasons(metrics, detectable),
            verdict=verdict.difference(verdict.p_value),
            broke=self.broke(verdict),
            fixed=self.pairing.ids(verdict.after.values - verdict.before.values >= FLIP - SLACK),
            missing=self.missing,
            new=self.pairing.new,
            metrics=metrics,
            smallest_detectable_drop=detectable,
        )

    def _adjusted(self, figures: list[Figure]) -> dict[str, float]:
        """The verdict stands alone, so that gating a metric never weakens it. The others share Holm's correction."""
        verdict = next((figure for figure in figures if figure.name == self.verdict.name and figure.pairs), None)
        alone = [figure.name for figure in figures if verdict and (figure is verdict or figure.moves_as(verdict))]
        others = [figure for figure in figures if figure.name not in alone]
        corrected = zip(others, paired.holm([figure.p_value for figure in others]), strict=True)
        return {figure.name: p for figure, p in corrected} | dict.fromkeys(alone, verdict.p_value if verdict else 1.0)

    @cached_property
    def ruling(self) -> _Ruling:
        """The decision, and for any but `pass` its reasons."""
        early = self.candidate.evaluation.stopped_early
        unfit = _of_the_unfit(self.candidate)
        if unfit and early and self.candidate.passed.any():  # its first cases may just have been unlucky
            return "inconclusive", unfit[1]
        if self._obstacle:
            return unfit or ("not_comparable", [self._obstacle, *floors.unmet(self.candidate, self.policy)])
        if blocks := [*self._blocks(self.gated), *self._lost_coverage(), *floors.unmet(self.candidate, self.policy)]:
            return "block", [*(unfit[1] if unfit else ()), *blocks]
        return unfit or (self._ruling_on_a_prefix() if early else self._ruling_on_the_whole())

    def _ruling_on_the_whole(self) -> _Ruling:
        if self._lacks_too_many:
            return "blocked_missing", list(self._what_lacks())
        if doubts := list(self._doubts(self.gated)):
            return "inconclusive", doubts
        worst = [figure.worst_case() for figure in self.gated]
        at_worst = [*self._blocks(worst), *self._doubts(worst), *floors.unmet(self.candidate, self.policy, worst=True)]
        return ("blocked_missing", [f"{_IF_FAILURES} {at_worst[0]}"]) if at_worst else ("pass", [])

    def _what_lacks(self) -> Iterator[str]:
        size, limit = self.pairing.size, f"over the limit of {self.policy.max_missing_fraction:.0%}"
        if self.missing and self.unmeasured_before:
            limit = f"and the two sides together are {limit}"
        if cases := self.missing:
            counted = f"{len(cases):,} of {size:,} cases are absent, changed or undecided"
            yield f"{counted} in the candidate, {limit}: {_some(cases)}."
        if cases := self.unmeasured_before:
            counted = f"{len(cases):,} of {size:,} cases are unmeasured in the baseline"
            yield f"{counted} {self.baseline.evaluation.name!r}, {limit}: {_some(cases)}. {_rejudge(self.baseline)}"

    def _ruling_on_a_prefix(self) -> _Ruling:
        """Any of the cases that are left might break, so a limit on how many may is never known to hold."""
        if (
            self.policy.max_regressions is None
            and not self._lacks_too_many
            and all(figure.p_within_max_drop <= self.policy.alpha for figure in self.gated)
            and floors.are_sure(self.candidate, self.policy)
            and not any(self._blocks([figure.worst_case() for figure in self.gated]))
        ):
            return "pass", []
        return "inconclusive", ["The cases taken so far do not settle it. The same command runs more."]

    @property
    def _lacks_too_many(self) -> bool:
        lacking = {*self.missing, *self.unmeasured_before}
        return len(lacking) > self.policy.max_missing_fraction * self.pairing.size + SLACK

    @property
    def has_nothing_to_read(self) -> bool:
        """The two could be compared, but no judge scores them and no rule needs one."""
        needs_verdicts = self.policy.critical or self.policy.max_regressions is not None or self.policy.metrics
        is_comparable = self.pairing.shared and not _why_not_comparable(self.baseline, self.candidate)
        return bool(is_comparable) and self.lead is None and not needs_verdicts

    @cached_property
    def _obstacle(self) -> str | None:
        if reason := _why_not_comparable(self.baseline, self.candidate):
            return reason
        if not self.pairing.shared:
            before, after = (side.evaluation.judged_set for side in (self.baseline, self.candidate))
            if before and after and before.id == after.id and before.digest != after.digest:
                return f"The two share no case: one is over {before} and one over {after}, and every case differs."
            return "The two share no case: none has the same id, task and expected answer in both."
        if self.lead is None or np.isnan(self.lead.before.values).all():
            return f"{self.baseline.evaluation.name!r} has no verdict or score to compare with."
        return None

    def _blocks(self, figures: list[Figure]) -> Iterator[str]:
        policy, adjusted = self.policy, self._adjusted(figures)
        for figure in figures:
            if figure.gain < 0 and adjusted[figure.name] <= policy.alpha:
                how = "is more than these cases' flakiness" if figure.test[1] == "trials" else "is more than noise"
                yield f"{_fall(figure)}, which {how} (p = {adjusted[figure.name]:.2g})."
        for name in set(policy.metrics) - self.candidate.metrics.keys() - self.candidate.measures.keys():
            if not self.candidate.evaluation.stopped_early:
                yield f"The gate names the metric {name!r}, which the candidate does not have."
        [lead] = [figure for figure in figures if self.lead and figure.name == self.lead.name]
        broke = self.broke(lead) if lead.is_rate else []
        if policy.critical:
            never_passes = self.pairing.ids((lead.before.values > 0) & (lead.after.values == 0))
            if critical := sorted(set(policy.critical) & {*broke, *never_passes}):
                yield f"Critical cases broke: {_some(critical)}."
            unknown = set(policy.critical).difference(self.baseline.case_ids, self.candidate.case_ids)
            if unknown and not self.candidate.evaluation.subset:
                yield f"Critical cases are in neither evaluation: {_some(sorted(unknown))}."
        if policy.max_regressions is not None and len(broke) > policy.max_regressions:
            yield f"{len(broke):,} cases broke, over the limit of {policy.max_regressions:,}: {_some(broke)}."

    def _lost_coverage(self) -> Iterator[str]:
        """Rewording or dropping what people rejected would raise the share of yes, with nothing made better."""
        for name, role in self.roles.items():
            if role in ("coverage", "retention") and name in self.baseline.metrics and not self.pairing.prefix:
                before, after = self.pairing.pooled(name)
                if before - after > self.policy.max_drop + SLACK:
                    yield f"{name} fell from {before:.1%} to {after:.1%}. {_WHAT_A_FALL_MEANS[role]}"

    def _doubts(self, figures: list[Figure]) -> Iterator[str]:
        adjusted = self._adjusted(figures)
        for figure in figures:
            if figure.is_beyond_max_drop:
                needed = paired.cases_to_tell(figure.differences, self.policy.alpha)
                why = (
                    f"within noise (p = {adjusted[figure.name]:.2g})"
                    if figure.could_tell
                    else "on too few cases to test"
                )
                trials = ", or more trials" if figure.is_tested_over_trials else ""
                yield f"{_fall(figure)}, more than `maxDrop` but {why}. About {needed:,} cases would tell{trials}."

    def broke(self, figure: Figure) -> list[str]:
        return self.pairing.ids(figure.before.values - figure.after.values >= FLIP - SLACK)

    def _smallest_detectable_drop(self) -> float | None:
        verdict = self.verdict
        if not verdict.pairs or verdict.prefix:
            return None
        drop = paired.smallest_detectable_drop(verdict.differences, self.policy.alpha)
        return drop if drop <= np.nanmean(verdict.before.values) else None  # it cannot fall under 0

    def _passing_reasons(self, metrics: list[Difference], detectable: float | None) -> list[str]:
        if early := self.candidate.evaluation.stopped_early:
            p_value = max(figure.p_within_max_drop for figure in self.gated)
            reasons = [
                f"A drop beyond `maxDrop` is ruled out after {early.taken:,} of {early.of:,} cases "
                f"(one-sided p = {p_value:.2g}).",
                "That is for this suite alone, so an interval, which is for any such cases, may reach further.",
            ]
        elif not any(figure.could_tell for figure in self.gated):
            reasons = ["There is no drop beyond `maxDrop`, on too few cases to tell any from noise."]
        else:
            power = f" These cases could have shown one of {100 * detectable:.1f} points or more." if detectable else ""
            reasons = [f"There is no drop beyond noise or `maxDrop` in what is gated.{power}"]
        if worse := [metric.metric for metric in metrics if metric.reading == "regressed"]:
            reasons.append(f"Not gated, and worse: {_some(worse)}.")
        return reasons


def _why_not_comparable(baseline: Outcomes, candidate: Outcomes) -> str | None:
    if why := baseline.why_unfit:
        advice = "" if 2 * (baseline.crashed + baseline.spoiled) > baseline.evaluation.runs else _rejudge(baseline)
        return f"{baseline.evaluation.name!r} cannot be a baseline. {why} {advice}".rstrip()
    before, after = ({judge.digest: judge for judge in side.judges} for side in (baseline, candidate))
    if different := [judge for digest, judge in (before | after).items() if (digest in before) != (digest in after)]:
        names = ", ".join(dict.fromkeys(map(str, different)))
        if any(judge.is_recorded for judge in different):
            return f"Only one side has the recorded scores {names}. Import both with the same `score.` columns."
        if bool(baseline.evaluation.graders) != bool(candidate.evaluation.graders):
            return "Only one side's cases have graders. Make and promote a new baseline."
        suite = candidate.evaluation.suite
        return (
            f"The two were scored by different judges ({names}); an upgrade may have changed a built-in's rule. "
            f"Run `everdict rejudge {suite}`. If the baseline is a file, do that in the store that it came from, or "
            f"evaluate that version of the agent again, and replace the file by `everdict baseline export {suite}`."
        )
    if any(judge.gives_verdict != after[digest].gives_verdict for digest, judge in before.items()):
        return "A recorded score is pass or fail on one side and a number on the other."
    if {judge.digest for judge in baseline.voters} - {judge.digest for judge in candidate.voters}:
        return "Different judges decided the verdicts of the two."
    return None


def _rejudge(baseline: Outcomes) -> str:
    return f"`everdict rejudge {baseline.evaluation.suite}` tries its scores again, and with --fresh those given up."


def _fall(figure: Figure) -> str:
    if figure.name == "verdict":
        return f"The pass rate fell by {-100 * figure.gain:.1f} points"
    return f"{figure.name} got worse by {-figure.gain:.3g}"


def _some(ids: list[str], most: int = 10) -> str:
    return ", ".join(ids[:most]) + (f" and {len(ids) - most:,} more" if len(ids) > most else "")
