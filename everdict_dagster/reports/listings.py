"""The list of evaluations, for a terminal and a notebook."""

from collections.abc import Iterable, Sequence

from everdict_dagster.records.results.scorecards import Listing, VerdictSummary
from everdict_dagster.reports.page import NOTHING, Page, Table, percent, percent_range
from everdict_dagster.reports.shown import Row, ShownList, flat


def listing_page(listings: Sequence[Listing]) -> Page:
    rows = [
        (
            item.suite,
            item.evaluation,
            percent(item.verdict.pass_rate) if item.verdict else NOTHING,
            percent_range(item.verdict.ci) if item.verdict else NOTHING,
            f"{item.runs:,}",
            item.status,
            "baseline" if item.is_baseline else item.decision or "",
            f"{item.created_at:%Y-%m-%d %H:%M}",
        )
        for item in listings
    ]
    columns = ("Suite", "Evaluation", "Pass rate", "95% interval", "Runs", "Status", "Gate", "Began (UTC)")
    return Page("", [] if rows else ["There are no evaluations yet."], [Table("", columns, rows, (2, 3, 4))])


class ShownListings(ShownList[Listing]):
    _item = Listing

    def _page(self) -> Page:
        return listing_page(self)

    def _rows(self) -> Iterable[Row]:
        for listing in self:
            verdict = dict(listing.verdict) if listing.verdict else dict.fromkeys(VerdictSummary.model_fields)
            yield {name: value for name, value in listing if name != "verdict"} | verdict

    def _columns(self) -> Sequence[str]:
        names = [name for name in Listing.model_fields if name != "verdict"]
        return list(flat(dict.fromkeys([*names, *VerdictSummary.model_fields])))
