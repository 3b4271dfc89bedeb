"""`everdict trend`: a suite's scorecards in the order that their evaluations began."""

from everdict_dagster.operations.browsing.leaderboard import usd_per_run
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.listings import listings_of
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.results.leaderboards import TrendPoint
from everdict_dagster.records.results.scorecards import Listing, Scorecard
from everdict_dagster.records.specs.project import SuiteSpec


def trend(context: Context, suite: SuiteSpec, harness: str | None, last: int | None) -> list[TrendPoint]:
    if last is not None and last < 1:
        raise InputError(f"`last` must be 1 or more, not {last}.")
    every = listings_of(context, suite)
    listings = [one for one in every if harness is None or harness in _names(one)]
    if harness and not listings:
        raise NotFoundError("evaluated harness", harness, {name for one in every for name in _names(one)})
    listings = listings[-last if last else 0 :]
    cards = context.store.scorecards(suite.id, {one.evaluation for one in listings})
    sets = {one.name: one.judged_set.digest for one in context.store.evaluations(suite.id) if one.judged_set}
    points: list[TrendPoint] = []
    before: dict[str, object] = {}
    for listing in listings:
        point = TrendPoint(
            evaluation=listing.evaluation,
            began=listing.created_at,
            harness=listing.harness,
            variant=listing.variant,
            status=listing.status,
            is_subset=listing.is_subset,
            is_baseline=listing.is_baseline,
            cases=listing.cases,
        )
        if listing.status != "unfinished" and (card := cards.get(listing.evaluation)):
            now = _footing(card, sets.get(listing.evaluation))
            changed = [name for name in now if before and now[name] != before[name]]
            point, before = _with_figures(point, card, changed), now
        points.append(point)
    return points


def _names(listing: Listing) -> set[str]:
    """A variant's id is that of its matrix, and then its values after a `+`."""
    own = (listing.harness or "").partition("@")[0]
    return {name for name in (listing.harness, own, own.partition("+")[0]) if name}


def _with_figures(point: TrendPoint, card: Scorecard, changed: list[str]) -> TrendPoint:
    return point.replace(
        pass_rate=card.verdict.pass_rate,
        ci=card.verdict.ci,
        undecided=card.verdict.undecided,
        decision=card.gate.decision if card.gate else None,
        usd_per_run=usd_per_run(card),
        latency_ms=card.latency_ms.mean if card.latency_ms else None,
        changed=changed,
        means={metric.metric: metric.mean for metric in card.metrics},
    )


def _footing(card: Scorecard, judged_set: str | None) -> dict[str, object]:
    return {
        "judges": ({judge.digest for judge in card.judges}, set(card.voters)),
        "cases": (card.dataset.digest if card.dataset else judged_set, card.subset, card.cases),
    }
