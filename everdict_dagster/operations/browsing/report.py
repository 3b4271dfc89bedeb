"""`everdict report`: an evaluation as a file."""

from pathlib import Path

from everdict_dagster.operations.browsing import columns
from everdict_dagster.operations.browsing.cases import several_cases
from everdict_dagster.operations.browsing.failures import failure_groups, rows_of_group
from everdict_dagster.operations.browsing.opened import Opened, open_evaluation
from everdict_dagster.operations.browsing.overviews import evaluation_overview
from everdict_dagster.operations.browsing.slices import slices
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.compare import compare
from everdict_dagster.operations.results.details import details, trend
from everdict_dagster.operations.results.preferences import deciding_pairs
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.results.scorecards import Listing
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.reports import exports, html
from everdict_dagster.reports.markdown import page_markdown
from everdict_dagster.reports.scorecards import scorecard_page

FORMATS = (".html", ".md", ".xml", ".csv", ".parquet")
_MOST_GROUPS = 15


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a report's name must end in one of {', '.join(FORMATS)} (.xml is JUnit).")


def write_report(context: Context, suite: SuiteSpec, name: str, path: Path, baseline: str | None) -> None:
    check_report_path(path)
    opened = open_evaluation(context, suite.id, name, baseline)
    if opened.against:
        opened.card = opened.card.replace(gate=compare(context, suite, opened.against, opened.evaluation.name))
    card = opened.card
    with exports.writing(path):
        match path.suffix.lower():
            case ".html":
                path.write_text(_html(opened), encoding="utf-8")
            case ".md":
                path.write_text(page_markdown(scorecard_page(card)), encoding="utf-8")
            case ".xml":
                exports.write_junit(path, card, details(context, card), deciding_pairs(context, suite, card))
            case ".csv":
                exports.write_runs_csv(path, card, details(context, card))
            case _:
                exports.write_runs_parquet(path, card, details(context, card))


def _html(opened: Opened) -> str:
    context, index, card = opened.context, opened.index, opened.card
    passes, _, runs = index.case_counts

    def worst_first(case_id: str) -> tuple[bool, float]:
        position = index.position_of[case_id]
        return opened.changes.get(case_id) != "broke", passes[position] / runs[position]

    shown = sorted(index.position_of, key=worst_first)[: max(1, html.MOST_RUNS * card.cases // max(card.runs, 1))]
    groups = failure_groups(opened)[:_MOST_GROUPS]
    by = ["tag", "tool"] if columns.tool_use(index) else ["tag"]
    return html.report(
        evaluation_overview(opened),
        list(several_cases(opened, shown, with_prompts=False)),
        trend=[Listing.of(context.store.evaluation(one.suite, one.evaluation), one) for one in trend(context, card)],
        groups=[
            (one, {index.case_ids[row] for row in rows_of_group(opened, one.where.partition("=")[2])}) for one in groups
        ],
        slices={name: slices(opened, columns.OF_THE_RUN + name) for name in by},
    )
