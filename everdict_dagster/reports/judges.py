"""The pages of the authoring loop."""

import json
from collections.abc import Sequence

from everdict_dagster.records.base.names import SHARED
from everdict_dagster.records.results.authoring import Preview, Trial, Validation, VersionListing
from everdict_dagster.records.results.scorecards import Spend
from everdict_dagster.reports.page import NOTHING, Page, Table, number, outcome_of, spending


def judges_page(judges: Sequence[VersionListing]) -> Page:
    def state(judge: VersionListing) -> str:
        if judge.owner == SHARED:
            return "shared"
        return "not yet used" if not judge.registered else "registered" if judge.declared else "only in the store"

    rows = [(judge.id, judge.version, judge.kind, state(judge), judge.description or "") for judge in judges]
    return Page(
        "", [] if rows else ["There are no judges."], [Table("", ("Judge", "Version", "Kind", "State", ""), rows)]
    )


def validation_page(results: Sequence[Validation]) -> Page:
    rows = [("ok" if one.valid else "PROBLEM", one.reference, " ".join(one.problems + one.notes)) for one in results]
    return Page("", tables=[Table("", ("", "Judge", ""), rows)])


def preview_page(preview: Preview) -> Page:
    lines = [f"Unmet, so it would be skipped: {', '.join(preview.unmet)}."] if preview.unmet else []
    lines += preview.notes
    context = None if preview.context is None else json.dumps(preview.context, indent=2, ensure_ascii=False)
    for title, text in (("System", preview.system), ("Prompt", preview.prompt), ("Context", context)):
        lines += ["", f"── {title}", text] if text else []
    rows = [
        (slot, f"{size:,}" if size else NOTHING, f"{preview.cuts[slot]:,}" if slot in preview.cuts else "")
        for slot, size in preview.evidence.items()
    ]
    return Page(
        f"{preview.judge} on {preview.run}", lines, [Table("Evidence", ("Slot", "Characters", "Cut"), rows, (1, 2))]
    )


def trial_page(trial: Trial, *, with_stderr: bool = False) -> Page:
    usage: Spend = trial.usage
    rows = [(score.metric, number(score.value), outcome_of(score), score.detail or "") for score in trial.scores]
    lines = [f"{spending(usage)}."] if usage.calls else []
    lines.append("Nothing was stored or registered.")
    lines += ["", "── stderr", trial.stderr] if with_stderr and trial.stderr else []
    return Page(
        f"{trial.judge} on {trial.run}", lines, [Table("Scores", ("Metric", "Value", "", "Detail"), rows, (1,))]
    )
