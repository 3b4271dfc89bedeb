"""An alert as a webhook's message."""

import html

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.results.explanations import Explanation
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports.explanations import links_of
from everdict_dagster.reports.markdown import unlinked
from everdict_dagster.reports.page import brief
from everdict_dagster.reports.scorecards import headline

_MOST_CASES = 100
_REASON_CHARS = 1500


def webhook_message(card: Scorecard, explanation: Explanation | None = None) -> Json:
    """`text` is for a chat, where nothing but our own address may link, and nothing notify."""
    gate = card.gate
    assert gate is not None
    lines = [
        f"{card.suite} / {card.evaluation}: {gate.decision if card.runs else 'no result'}",
        brief(" ".join(gate.reasons), _REASON_CHARS),
    ]
    if card.runs:
        lines.append(headline(card.verdict))
    if gate.baseline not in (None, card.evaluation):
        lines.append(f"Baseline: {gate.baseline}")
    changes = explanation.changes if explanation else []
    if changes:
        lines.append(f"Changed: {brief('; '.join(changes), _REASON_CHARS)}")
    text, url = unlinked(html.escape("\n".join(lines), quote=False)), None
    if explanation:
        links = links_of(explanation)
        url = links.run(explanation.cases[0].case_id) if explanation.cases else links.runs()
    return {
        "text": f"{text}\nSee why: {url}" if url else text,
        "mrkdwn": False,
        "suite": card.suite,
        "evaluation": card.evaluation,
        "decision": gate.decision,
        "reasons": list(gate.reasons),
        "baseline": gate.baseline,
        "changes": changes,
        "url": url,
        "runs": card.runs,
        "passRate": card.verdict.pass_rate,
        "broke": len(gate.broke),
        "brokeCases": list(gate.broke[:_MOST_CASES]),
    }
