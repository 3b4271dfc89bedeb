"""What stands behind a scorecard: its runs, and the scorecards before it."""

from collections.abc import Iterator

from everdict_dagster.operations.context import Context
from everdict_dagster.records.results.details import RunDetail
from everdict_dagster.records.results.scorecards import Scorecard

TREND_LENGTH = 30


def details(context: Context, card: Scorecard, only: set[str] | None = None) -> Iterator[RunDetail]:
    """The scorecard's runs, or those of some cases, with their verdicts and scores."""
    evaluation = context.store.evaluation(card.suite, card.evaluation)
    with context.store.read(evaluation, card.judges, cases=only) as reader:
        results = reader.run_results(card.voting)
    for run in context.store.stream_runs(evaluation, set(results)):
        yield RunDetail(run, *results[run.id])


def trend(context: Context, card: Scorecard) -> list[Scorecard]:
    """This evaluation and those before it that the same judges scored. Each variant of a matrix has its own."""
    variant = context.store.evaluation(card.suite, card.evaluation).variant
    names = [one.name for one in context.store.evaluations(card.suite) if one.variant == variant]
    earlier = names[: names.index(card.evaluation)][-TREND_LENGTH:]
    cards = context.store.scorecards(card.suite, set(earlier))
    alike = (cards[name] for name in earlier if name in cards and cards[name].judges == card.judges)
    return [*(other for other in alike if not other.subset), card]
