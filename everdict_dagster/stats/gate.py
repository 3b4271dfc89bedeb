"""Comparing two evaluations, and deciding whether the candidate may pass."""

from collections.abc import Iterator

import numpy as np

from everdict_dagster.records.data.scores import Role
from everdict_dagster.records.results.comparisons import Comparison, Decision, Difference
from everdict_dagster.records.results.outcomes import Outcomes, Tally
from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats import paired
from everdict_dagster.stats.pairing import FLIP, Figure, Pairing

_SLACK = 1e-9


def compare(baseline: Outcomes | None, candidate: Outcomes, gate: GateSpec) -> Comparison:
    """With no baseline, the candidate is held to the floors and to having its verdicts."""
    pairing = Pairing(baseline or candidate, candidate)
    verdict, metrics = pairing.verdict(), pairing.metrics()
    unjudged = Comparison(
        suite=candidate.evaluation.suite,
        baseline=baseline.evaluation.name if baseline else None,
        candidate=candidate.evaluation.name,
        decision="not_comparable",
        reasons=[],
        verdict=Difference(metric="verdict", direction="higher_is_better", pairs=0, lost=0),
        new=pairing.new,
    )
    gated = _gated(pairing, verdict, metrics, gate)
    if obstacle := _obstacle(pairing, gated):
        return unjudged.replace(reasons=[obstacle])

    missing = pairing.ids(np.isnan(gated[0].after) & (gated[0] is verdict or ~np.isnan(gated[0].before)))
    decision, reasons = _decide(pairing, gated, missing, gate)
    detectable = paired.smallest_detectable_drop(verdict.differences, gate.alpha) if verdict.both.any() else None
    if decision == "pass":
        reasons = [_passing_reason(pairing, baseline, detectable)]
    adjusted = paired.holm([figure.p_value for figure in metrics])
    return unjudged.replace(
        decision=decision,
        reasons=reasons,
        verdict=verdict.difference(verdict.p_value, gate.alpha),
        broke=_broke(pairing, verdict),
        fixed=pairing.ids(verdict.after - verdict.before >= FLIP - _SLACK),
        missing=missing,
        metrics=[figure.difference(p, gate.alpha) for figure, p in zip(metrics, adjusted, strict=True)],
        smallest_detectable_drop=detectable,
    )


def _gated(pairing: Pairing, verdict: Figure, metrics: list[Figure], gate: GateSpec) -> list[Figure]:
    """The verdict and the metrics that the gate names. Where no judge gives verdicts, each judge's score."""
    named = set(gate.metrics)
    if not pairing.baseline.voters:
        named = named or {judge.metric for judge in pairing.baseline.judges if not judge.unbounded}
    roles = _roles(pairing.baseline)
    named |= {name for name, role in roles.items() if role in ("gated", "coverage")}
    chosen = [figure for figure in metrics if figure.name in named and figure.direction != "neutral"]
    chosen.sort(key=lambda figure: roles.get(figure.name) != "coverage")
    return [verdict, *chosen] if pairing.baseline.voters else chosen


def _roles(outcomes: Outcomes) -> dict[str, Role]:
    return {name: role for judge in outcomes.judges for name, role in judge.roles.items() if name in outcomes.metrics}


def _obstacle(pairing: Pairing, gated: list[Figure]) -> str | None:
    baseline, candidate = pairing.baseline, pairing.candidate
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
    if not pairing.shared:
        return "The two share no case: none has the same id, task and expected answer in both."
    if not gated or np.isnan(gated[0].before).all():
        return f"{baseline.evaluation.name!r} has no verdict or score to compare with."
    return None


def _decide(pairing: Pairing, gated: list[Figure], missing: list[str], gate: GateSpec) -> tuple[Decision, list[str]]:
    if blocks := [
        *_lost_coverage(pairing, gate),
        *_blocks(pairing, gated, gate),
        *_unmet_floors(pairing.candidate, gate),
    ]:
        return "block", blocks
    counted = f"{len(missing):,} of {pairing.size:,} cases are absent, changed or undecided in the candidate"
    if len(missing) > gate.max_missing_fraction * pairing.size + _SLACK:
        return "blocked_missing", [f"{counted}, over the limit of {gate.max_missing_fraction:.0%}: {_some(missing)}."]
    if doubts := list(_doubts(gated, gate)):
        return "inconclusive", doubts
    worst = [figure.worst_case() if figure.lost else figure for figure in gated]
    at_worst = [
        *_blocks(pairing, worst, gate),
        *_doubts(worst, gate),
        *_unmet_floors(pairing.candidate, gate, worst=True),
    ]
    if at_worst:
        return "blocked_missing", [f"Results are missing, and if they are failures this is no pass. {at_worst[0]}"]
    return "pass", []


def _blocks(pairing: Pairing, gated: list[Figure], gate: GateSpec) -> Iterator[str]:
    for figure, p_value in zip(gated, paired.holm([figure.p_value for figure in gated]), strict=True):
        if figure.gain < 0 and p_value <= gate.alpha:
            yield f"{_fall(figure)}, which is more than noise (p = {p_value:.2g})."
    for name in set(gate.metrics) - pairing.candidate.metrics.keys() - pairing.candidate.measures.keys():
        yield f"The gate names the metric {name!r}, which the candidate does not have."
    first = gated[0]
    broke = _broke(pairing, first) if first.trials else []
    if gate.critical:
        never_passes = pairing.ids((first.before > 0) & (first.after == 0))
        if critical := sorted(set(gate.critical) & {*broke, *never_passes}):
            yield f"Critical cases broke: {_some(critical)}."
        unknown = set(gate.critical).difference(pairing.baseline.case_ids, pairing.candidate.case_ids)
        if unknown and not pairing.candidate.evaluation.subset:
            yield f"Critical cases are in neither evaluation: {_some(sorted(unknown))}."
    if gate.max_regressions is not None and len(broke) > gate.max_regressions:
        yield f"{len(broke):,} cases broke, over the limit of {gate.max_regressions:,}: {_some(broke)}."


def _lost_coverage(pairing: Pairing, gate: GateSpec) -> Iterator[str]:
    """Rewording or dropping what people rejected would raise the share of yes, with nothing made better."""
    for name, role in _roles(pairing.baseline).items():
        if role in ("coverage", "retention"):
            before, after = pairing.pooled(name)
            if before - after > gate.max_drop + _SLACK:
                yield f"{name} fell from {before:.1%} to {after:.1%}. Judge the new items and build the set again."


def _unmet_floors(candidate: Outcomes, gate: GateSpec, *, worst: bool = False) -> Iterator[str]:
    tallies = {name: metric.tally for name, metric in (candidate.metrics | candidate.measures).items()}
    tallies |= {judge.id: tallies[judge.metric] for judge in candidate.judges if judge.metric in tallies}
    tallies["verdict"] = Tally(candidate.passed, candidate.runs) if worst else candidate.verdict
    for name, floor in gate.floors.items():
        if (value := tallies[name].mean if name in tallies else None) is None:
            yield f"{name} has a floor, but was not measured."
        elif value < floor - _SLACK:
            yield f"{name} is {value:.4g}, under its floor of {floor:g}."


def _doubts(gated: list[Figure], gate: GateSpec) -> Iterator[str]:
    for figure in gated:
        # A figure that is no share is held to the same fraction of its baseline.
        scale = max(0.0 if figure.unbounded else 1.0, float(np.nanmean(np.abs(figure.before))))
        if -figure.gain > gate.max_drop * scale + _SLACK:
            cases, needed = len(figure.differences), paired.cases_to_tell(figure.differences, gate.alpha)
            yield (
                f"{_fall(figure)}, more than `maxDrop` but within noise (p = {figure.p_value:.2g}). About {needed:,} "
                f"cases would tell, or {-(-needed // cases)} times the trials if the flips are flakiness."
            )


def _broke(pairing: Pairing, figure: Figure) -> list[str]:
    return pairing.ids(figure.before - figure.after >= FLIP - _SLACK)


def _fall(figure: Figure) -> str:
    if figure.name == "verdict":
        return f"The pass rate fell by {-100 * figure.gain:.1f} points"
    return f"{figure.name} got worse by {-figure.gain:.3g}"


def _passing_reason(pairing: Pairing, baseline: Outcomes | None, detectable: float | None) -> str:
    if baseline is None or baseline.evaluation == pairing.candidate.evaluation:
        return f"{'This is the baseline' if baseline else 'There is no baseline yet'}, so only the floors apply."
    power = f" These cases could have shown one of {100 * detectable:.1f} points or more." if detectable else ""
    return f"There is no drop beyond noise or `maxDrop`.{power}"


def _some(ids: list[str], most: int = 10) -> str:
    return ", ".join(ids[:most]) + (f" and {len(ids) - most:,} more" if len(ids) > most else "")
