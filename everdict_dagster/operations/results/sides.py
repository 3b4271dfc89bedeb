"""The two sides of a comparison, each read as the comparison read it."""

from dataclasses import dataclass

from everdict_dagster.operations.context import Context
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.scorecards import Scorecard


@dataclass(frozen=True)
class Sides:
    card: Scorecard
    comparison: Comparison | None = None
    baseline: Scorecard | None = None
    """None if it was compared with nothing, or with what the store does not hold."""


def sides_of(context: Context, card: Scorecard, comparison: Comparison | None) -> Sides:
    """Only the judges and the voters of the two scorecards are those of the comparison, not their figures."""
    baseline = _stored_baseline(context, card, comparison) if comparison else None
    if not (comparison and baseline) or comparison.decision == "not_comparable":
        return Sides(card, comparison, baseline)
    is_by_baselines = comparison.judges and set(comparison.judges) != {judge.digest for judge in card.judges}
    source = baseline if is_by_baselines else card
    used = {"judges": source.judges, "voters": source.voters}
    return Sides(card.replace(**used), comparison, baseline.replace(**used))


def _stored_baseline(context: Context, card: Scorecard, comparison: Comparison) -> Scorecard | None:
    """A baseline file names the evaluation that it was made from, and another in this store may have that name."""
    stored = context.store.find(card.suite, comparison.baseline) if comparison.baseline else None
    if stored is None or stored.name == card.evaluation:
        return None
    if comparison.baseline_began:
        is_the_one = comparison.baseline_began == stored.created_at
    else:  # the first release did not record it
        is_the_one = (card.chosen_baseline or context.stored_suite(card.suite).baseline) in (None, stored.name)
    return context.store.scorecard(card.suite, stored.name) if is_the_one else None
