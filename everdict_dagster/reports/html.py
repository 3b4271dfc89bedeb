"""An evaluation as one HTML file that works offline. It is made of the same views as the site."""

import base64
import hashlib
from collections.abc import Mapping, Sequence

from everdict_dagster.records.results.cases import CaseRuns
from everdict_dagster.records.results.overviews import EvaluationOverview
from everdict_dagster.records.results.runs import FailureGroup, RunSlice
from everdict_dagster.records.results.scorecards import Listing
from everdict_dagster.reports.scorecards import scorecard_page
from everdict_dagster.reports.templating import render

MOST_RUNS = 2000


def report(
    overview: EvaluationOverview,
    cases: Sequence[CaseRuns],
    *,
    trend: Sequence[Listing],
    groups: Sequence[tuple[FailureGroup, set[str]]],
    slices: Mapping[str, Sequence[RunSlice]],
) -> str:
    """Each group comes with the ids of its cases."""
    # The page's policy lets this one script run and nothing load, whatever a trace might hold.
    script = render("report.js")
    return render(
        "report.html",
        overview=overview,
        page=scorecard_page(overview.card.replace(worst_cases=[], slices=[])),
        cases=cases,
        trend=trend,
        groups=groups,
        slices=slices,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
