"""Several evaluations of one suite, side by side."""

from collections.abc import Sequence

from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports.page import NOTHING, Page, Table, dollars, number, number_range, percent, percent_range

_COLUMNS = (
    "Evaluation",
    "Pass rate",
    "95% interval",
    "Passed",
    "Undecided",
    "Agent's cost",
    "Latency (ms)",
    "95% interval",
    "Gate",
)


def variants_page(cards: Sequence[Scorecard]) -> Page:
    closed = [(card, card.gate) for card in cards if card.gate and card.gate.is_red]
    lines = [
        f"{card.evaluation}, against {gate.baseline or 'no baseline'}: {' '.join(gate.reasons)}"
        for card, gate in closed
    ]
    lines += [f"{card.evaluation}: No result. {card.unfit}" for card in cards if card.unfit and not card.gate]
    lines += [
        f"{card.evaluation} stopped early, so its figures are of some cases only."
        for card in cards
        if card.stopped_early
    ]
    lines += [f"{card.evaluation}: {card.pending:,} runs and scores are pending." for card in cards if card.pending]
    return Page("", lines, [Table(cards[0].suite if cards else "", _COLUMNS, list(map(_row, cards)), range(1, 8))])


def _row(card: Scorecard) -> list[str]:
    verdict, spend, latency = card.verdict, card.usage.harness, card.latency_ms
    return [
        card.evaluation,
        percent(verdict.pass_rate),
        percent_range(verdict.ci),
        f"{verdict.passed:,} of {verdict.passed + verdict.failed:,}",
        f"{verdict.undecided:,}",
        dollars(spend.usd) if spend.calls else NOTHING,
        number(latency.mean if latency else None),
        number_range(latency.ci if latency else None),
        card.gate.decision if card.gate else NOTHING,
    ]
