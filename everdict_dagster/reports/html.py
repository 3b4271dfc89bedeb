"""An evaluation as one HTML file that works offline."""

import base64
import hashlib
from collections.abc import Sequence

from everdict_dagster.records.results.details import RunDetail
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.reports.scorecards import scorecard_page
from everdict_dagster.reports.templating import render

MOST_RUNS = 2000


def report(card: Scorecard, runs: Sequence[RunDetail], baseline_runs: Sequence[RunDetail], chart: str) -> str:
    changes = dict.fromkeys(card.gate.fixed, "fixed") | dict.fromkeys(card.gate.broke, "broke") if card.gate else {}
    by_trial = {(detail.run.case.id, detail.run.trial): detail for detail in baseline_runs}
    by_case = {detail.run.case.id: detail for detail in baseline_runs}
    rows = [
        (detail, by_trial.get((case_id, detail.run.trial)) or by_case.get(case_id), changes.get(case_id, ""))
        for detail in runs
        if (case_id := detail.run.case.id)
    ]
    rows.sort(
        key=lambda row: (row[2] != "broke", ["failed", "undecided", "passed"].index(row[0].outcome), row[0].run.case.id)
    )
    # The page's policy lets this one script run and nothing load, whatever a trace might hold.
    script = render("report.js")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = scorecard_page(card.replace(worst_cases=[]))
    return render("report.html", card=card, page=page, rows=rows, chart=chart, script=script, script_hash=script_hash)
