"""`everdict report`: an evaluation as a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import baselines
from everdict_dagster.operations.results.compare import compare
from everdict_dagster.operations.results.scorecard import read_scorecard
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.results.details import RunDetail
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.reports import charts, exports, html
from everdict_dagster.reports.markdown import page_markdown
from everdict_dagster.reports.scorecards import scorecard_page

FORMATS = (".html", ".md", ".xml", ".csv", ".parquet")
TREND_LENGTH = 30


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"{path}: a report's name must end in one of {', '.join(FORMATS)} (.xml is JUnit).")


def write_report(context: Context, suite: SuiteSpec, name: str, path: Path, baseline: str | None) -> None:
    check_report_path(path)
    card = read_scorecard(context, suite.id, name)
    if baseline:
        card = card.replace(gate=compare(context, suite, baseline, name))
    with writing(path):
        match path.suffix.lower():
            case ".html":
                path.write_text(_html(context, suite, card), encoding="utf-8")
            case ".md":
                path.write_text(page_markdown(scorecard_page(card)), encoding="utf-8")
            case ".xml":
                exports.write_junit(path, card, details(context, card))
            case ".csv":
                exports.write_runs_csv(path, card, details(context, card))
            case _:
                exports.write_runs_parquet(path, card, details(context, card))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as cause:
        raise InputError(f"Cannot write {path}: {cause.strerror or cause}.") from cause


def details(context: Context, card: Scorecard, only: set[str] | None = None) -> Iterator[RunDetail]:
    """The scorecard's runs, or those of some cases, with their verdicts and scores."""
    evaluation = context.store.evaluation(card.suite, card.evaluation)
    with context.store.read(evaluation, card.judges) as reader:
        results = reader.run_results(card.voting, only)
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


def _html(context: Context, suite: SuiteSpec, card: Scorecard) -> str:
    shown = None
    if card.runs > html.MOST_RUNS:  # those that broke, then those that pass least
        outcomes = baselines.outcomes_of(
            context, suite, context.store.evaluation(suite.id, card.evaluation), card.judges
        )
        worst_first = (outcomes.case_ids[place] for place in (outcomes.passed / outcomes.runs).argsort(kind="stable"))
        ordered = dict.fromkeys([*(card.gate.broke if card.gate else ()), *worst_first])
        shown = set(islice(ordered, max(1, html.MOST_RUNS * card.cases // card.runs)))
    runs = list(details(context, card, shown))
    before: list[RunDetail] = []
    if card.gate and card.gate.baseline not in (None, card.evaluation):
        stored = context.store.scorecard(suite.id, card.gate.baseline or "")
        before = list(details(context, stored, {detail.run.case.id for detail in runs})) if stored else []
    return html.report(card, runs, before, charts.trend_chart(trend(context, card)))
