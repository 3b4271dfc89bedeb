"""The page of a backfill, with what it would cost in batches."""

from dataclasses import replace

from everdict_dagster.records.results.rejudging import Rejudging
from everdict_dagster.reports.comparisons import rejudging_page
from everdict_dagster.reports.page import Page, dollars


def backfill_page(done: Rejudging) -> Page:
    page, lines = rejudging_page(done), []
    if done.estimated_batch_usd != done.estimated_direct_usd:
        direct, batch = dollars(done.estimated_direct_usd), dollars(done.estimated_batch_usd)
        lines.append(f"Asked at once: {direct}. In batches (--batch), which can take 24 hours: {batch}.")
    if submitted := sum(work.submitted for work in done.judges):
        lines.append(f"Already submitted in a batch, and so not in the estimate: {submitted:,}.")
    return replace(page, lines=[*page.lines, *lines])
