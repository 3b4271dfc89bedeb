"""Several evaluations made comparable: read by the same judges, and cut down to the cases that all have."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import aliases, baselines
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.outcomes import MetricOutcome, Outcomes
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.stats import gate

MOST_UNNAMED = 50


@dataclass(frozen=True)
class Alike:
    outcomes: list[Outcomes]
    """Oldest first, each with the same cases in the same order."""
    cards: dict[str, Scorecard]
    left_out: dict[str, str]
    """By evaluation, why."""
    cases_left_out: int


def alike(context: Context, suite: SuiteSpec, names: Sequence[str]) -> Alike:
    """The newest sets the judges. With no names it also sets the cases, and one that is unlike it is left out."""
    evaluations = _chosen(context, suite, names)
    cards = context.store.scorecards(suite.id, {one.name for one in evaluations})
    kept: list[Outcomes] = []
    left_out = {}
    for evaluation in reversed(evaluations):
        why = _why_unusable(evaluation, cards.get(evaluation.name), is_named=bool(names))
        if why is None:
            like, beside = (kept[0].judges, kept[0].evaluation) if kept else (None, None)
            found = baselines.outcomes_of(context, suite, evaluation, like, beside)
            if len(kept) == 1 and not (names or found.why_unfit) and _is_a_small_part(kept[0], found):
                left_out[kept.pop().evaluation.name] = f"It has only some of the cases of {evaluation.name}."
                found = baselines.outcomes_of(context, suite, evaluation)
            why = found.why_unfit or (_why_unlike(found, kept[0], suite, is_named=bool(names)) if kept else None)
            if why is None:
                kept.append(found)
                continue
        if names:
            raise InputError(f"{evaluation.name!r} cannot be held against the others. {why}")
        left_out[evaluation.name] = why
    if not kept:
        reasons = "".join(f" {name}: {why}" for name, why in list(left_out.items())[:3])
        raise InputError(f"The suite {suite.id!r} has no finished, usable evaluation of all its cases.{reasons}")
    if not (shared := _shared_cases(kept)):
        raise InputError("No case is in all of these evaluations with the same task and expected answer. Name fewer.")
    every = {case for one in kept for case in one.case_ids}
    return Alike([_only(one, shared) for one in reversed(kept)], cards, left_out, len(every) - len(shared))


def _chosen(context: Context, suite: SuiteSpec, names: Sequence[str]) -> list[Evaluation]:
    store = context.store
    if names:
        wanted = dict.fromkeys(aliases.named(context, suite.id, name) for name in names)
        return sorted((store.evaluation(suite.id, name) for name in wanted), key=lambda one: one.created_at)
    every = store.evaluations(suite.id)
    if len(every) > MOST_UNNAMED:
        problem = f"This is of the newest {MOST_UNNAMED} of {len(every):,} evaluations. Name others to see them."
        warnings.warn(problem, EverdictWarning, stacklevel=1)
    return every[-MOST_UNNAMED:]


def _why_unusable(evaluation: Evaluation, card: Scorecard | None, *, is_named: bool) -> str | None:
    if card is None or card.runs != evaluation.runs:
        return "It is unfinished."
    if evaluation.stopped_early:
        return "It stopped early, at a point that its results chose. Resume it to complete it."
    if evaluation.subset and not is_named:
        return "It ran a subset of the cases."
    return None


def _is_a_small_part(one: Outcomes, other: Outcomes) -> bool:
    return 2 * len(one.case_ids) <= len(other.case_ids) and set(one.case_ids) <= set(other.case_ids)


def _why_unlike(one: Outcomes, newest: Outcomes, suite: SuiteSpec, *, is_named: bool) -> str | None:
    name = newest.evaluation.name
    if _digests(one) != _digests(newest):
        if any(judge.is_recorded for judge in (*one.judges, *newest.judges)):
            return f"Its judges or recorded scores are not those of {name}."
        return f"Its judges are not those of {name}. Run `everdict rejudge {suite.id}`."
    if not (is_named or gate.is_replay(newest, one, suite.policy)):
        return f"Most of its cases are not those of {name}."
    return None


def _digests(outcomes: Outcomes) -> tuple[set[str], set[str]]:
    return {judge.digest for judge in outcomes.judges}, {judge.digest for judge in outcomes.voters}


def _shared_cases(every: Sequence[Outcomes]) -> list[str]:
    """A case that was changed is another. One that came with no task has no digest, and goes by its id."""
    digests = [dict(zip(one.case_ids, one.case_digests, strict=True)) for one in every]
    return [
        case
        for case in every[0].case_ids
        if all(case in one for one in digests) and len({one[case] for one in digests} - {""}) <= 1
    ]


def _only(whole: Outcomes, cases: list[str]) -> Outcomes:
    if whole.case_ids == cases:
        return whole
    place_of = {case: place for place, case in enumerate(whole.case_ids)}
    places = [place_of[case] for case in cases]

    def cut(metrics: dict[str, MetricOutcome]) -> dict[str, MetricOutcome]:
        return {name: replace(metric, tally=metric.tally.of(places)) for name, metric in metrics.items()}

    return replace(
        whole,
        case_ids=cases,
        case_digests=[whole.case_digests[place] for place in places],
        runs=whole.runs[places],
        passed=whole.passed[places],
        failed=whole.failed[places],
        metrics=cut(whole.metrics),
        measures=cut(whole.measures),
        tags={},
        tagged_trials={},
    )
