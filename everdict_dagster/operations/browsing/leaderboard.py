"""`everdict leaderboard`: evaluations ranked on the same cases, and which of them cannot be told apart."""

from collections.abc import Sequence
from dataclasses import replace

from everdict_dagster.operations.browsing.alike import alike
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.results.leaderboards import Entry
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import GateSpec, SuiteSpec
from everdict_dagster.stats import ranking
from everdict_dagster.stats.estimates import Estimate
from everdict_dagster.stats.figures import SLACK
from everdict_dagster.stats.pairing import Pairing
from everdict_dagster.stats.summary import metric_estimate, verdict_summary


def leaderboard(context: Context, suite: SuiteSpec, names: Sequence[str], metric: str | None) -> list[Entry]:
    found, policy = alike(context, suite, names), suite.policy
    metric = _ranked_by(found.outcomes, metric)
    sides = {one.evaluation.name: _with_only(one, metric) for one in found.outcomes}
    is_lower_better = any(
        figure.direction == "lower_is_better" for side in sides.values() for figure in side.metrics.values()
    )

    def merit(entry: Entry) -> float:
        value = (entry.mean if metric else entry.pass_rate) or 0.0
        return -value if is_lower_better else value

    entries, left_out = [], dict(found.left_out)
    for name, side in sides.items():
        entry = _entry(side, found.cards[name], metric, policy)
        if (entry.mean if metric else entry.pass_rate) is None:
            left_out[name] = f"It has no {metric or 'pass rate'} on these cases."
        else:
            entries.append(entry)
    entries.sort(key=merit, reverse=True)

    def p_value(one: int, other: int) -> float:
        pairing = Pairing(sides[entries[other].evaluation], sides[entries[one].evaluation], policy)
        return (pairing.metrics()[0] if metric else pairing.verdict()).p_value

    tied = ranking.ties(len(entries), p_value, policy.alpha)
    ranked = [
        entry.replace(
            rank=1 + sum(merit(other) > merit(entry) + SLACK for other in entries),
            groups=letters,
            tied_with=[other.evaluation for other, tie in zip(entries, row, strict=True) if tie and other is not entry],
        )
        for entry, letters, row in zip(entries, ranking.groups(tied), tied, strict=True)
    ]
    return ranked + [Entry(evaluation=name, note=why) for name, why in left_out.items()]


def _ranked_by(every: Sequence[Outcomes], asked: str | None) -> str | None:
    """None for the pass rate."""
    newest, known = every[-1], {name: one for side in every for name, one in (side.metrics | side.measures).items()}
    if asked is None and not newest.voters:
        scores = [judge.metric for judge in newest.judges if not judge.unbounded and judge.metric in known]
        if len(scores) != 1:
            choices = f" Choose a `metric` to rank by: {', '.join(known)}." if known else ""
            raise InputError(f"No judge passes or fails these runs, so they have no pass rate.{choices}")
        asked = scores[0]
    if asked in (None, "verdict"):
        return None
    name = next((one for one in (asked, f"judge:{asked}") if one in known), None)
    if name is None:
        raise NotFoundError("metric", str(asked), known)
    if known[name].direction == "neutral":
        raise InputError(f"Neither more nor less of {name} is better, so nothing can be ranked by it.")
    return name


def _with_only(outcomes: Outcomes, metric: str | None) -> Outcomes:
    every = outcomes.metrics | outcomes.measures
    return replace(outcomes, metrics={name: one for name, one in every.items() if name == metric}, measures={})


def _entry(side: Outcomes, card: Scorecard, metric: str | None, policy: GateSpec) -> Entry:
    runs, latency = int(side.runs.sum()), card.latency_ms
    verdict = verdict_summary(side.passed, side.failed, runs, side.failure_weight)
    figure = side.metrics.get(metric or "")
    estimate = metric_estimate(figure) if figure else Estimate()
    lacking = runs - int(figure.tally.trial_counts.sum()) if figure else verdict.undecided
    is_thin = lacking > policy.max_missing_fraction * runs
    return Entry(
        evaluation=card.evaluation,
        pass_rate=verdict.pass_rate,
        ci=verdict.ci,
        passed=verdict.passed,
        failed=verdict.failed,
        undecided=verdict.undecided,
        cases=len(side.case_ids),
        cases_left_out=card.cases - len(side.case_ids),
        metric=metric,
        mean=estimate.mean,
        mean_ci=estimate.ci,
        is_share=not figure or (not figure.unbounded and 0 <= (figure.lowest or 0) <= (figure.highest or 0) <= 1),
        usd_per_run=usd_per_run(card),
        latency_ms=latency.mean if latency else None,
        latency_ci=latency.ci if latency else None,
        harness=str(card.harness) if card.harness else None,
        note=f"{lacking:,} of its {runs:,} runs have no result, and might change its rank." if is_thin else None,
    )


def usd_per_run(card: Scorecard) -> float | None:
    usd = card.usage.harness.usd
    return usd / card.runs if usd is not None and card.runs else None
