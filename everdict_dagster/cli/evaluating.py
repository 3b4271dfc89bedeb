"""Commands that make scorecards."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from everdict_dagster.cli.shell import (
    GateClosedError,
    JsonOption,
    ProjectOption,
    RuntimeOption,
    SuiteArgument,
    open_project,
    pairs,
    say,
    show,
)

if TYPE_CHECKING:
    from everdict_dagster.project import Project
    from everdict_dagster.records.results.scorecards import Scorecard
    from everdict_dagster.reports.page import Page

commands = typer.Typer()

BaselineOption = Annotated[str | None, typer.Option(metavar="NAME-OR-FILE", help="Gate against this one.")]
AgainstOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Show what changed from it, such as `previous`. It gates nothing.")
]
ReportOption = Annotated[
    list[Path] | None, typer.Option(help="Also write .html, .md, .xml, .csv or .parquet. Repeatable.")
]
FreshOption = Annotated[
    bool, typer.Option("--fresh", help="Ask the judges anew where an equal run has their verdict, or they gave up.")
]


def show_scorecard(project: "Project", card: "Scorecard", as_json: bool, *, is_new: bool = False) -> None:
    """A new one that has no gate says what changed since the last."""

    def page() -> "Page":
        from everdict_dagster.reports.decisions import decision_page

        shown = project.held_against(card) if is_new and not (card.gate or card.against) else card
        return decision_page(shown, project.explain(shown))

    show(as_json, card, page)


def finish(
    project: "Project",
    make: "Callable[[], Scorecard | list[Scorecard]]",
    reports: list[Path] | None,
    as_json: bool,
    *,
    makes_baseline: bool = False,
) -> None:
    from everdict_dagster.project import RefusedError, UnfinishedError

    for path in reports or ():
        from everdict_dagster.project import check_report_path

        check_report_path(path)
    try:
        card = make()
    except RefusedError as refusal:
        if refusal.scorecard and as_json:
            show_scorecard(project, refusal.scorecard, as_json)
        raise
    except UnfinishedError as failure:
        _finish_several(project, failure.scorecards, reports, as_json)
        raise
    if isinstance(card, list):
        _finish_several(project, card, reports, as_json)
        for one in card:
            _hold_to_gate(one, makes_baseline)
        return
    for path in reports or ():
        project.report(card.suite, card.evaluation, path)
    show_scorecard(project, card, as_json, is_new=True)
    _hold_to_gate(card, makes_baseline)


def _hold_to_gate(card: "Scorecard", makes_baseline: bool) -> None:
    if card.unfit or (card.gate and card.gate.is_red):
        raise GateClosedError
    # On a runner whose store is new each time, every evaluation would be a first one, and none would ever fail.
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    if card.gate and card.gate.decision == "no_baseline" and in_ci and not makes_baseline:
        say("In CI a gate needs a baseline: keep the store, or pass --baseline FILE. To make one, use --promote.")
        raise GateClosedError


def _finish_several(project: "Project", cards: "list[Scorecard]", reports: list[Path] | None, as_json: bool) -> None:
    from everdict_dagster.reports.variants import variants_page

    ids = [card.harness.id for card in cards if card.harness]
    for card in cards:
        which = card.harness.id if card.harness and ids.count(card.harness.id) == 1 else card.harness
        for path in reports or ():
            project.report(card.suite, card.evaluation, path.with_stem(f"{path.stem}-{which}"))
    show(as_json, cards, lambda: variants_page(cards))


@commands.command("eval")
def evaluate(
    suite: SuiteArgument,
    harness: Annotated[
        list[str] | None, typer.Option(metavar="REF", help="ID or ID@VERSION. Default: the suite's. Repeatable.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The evaluation's name. One that exists is resumed.")] = None,
    limit: Annotated[int | None, typer.Option(help="Run only the first N cases.")] = None,
    case: Annotated[list[str] | None, typer.Option(help="Run this case. Repeatable.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Run the cases with this tag. Repeatable.")] = None,
    baseline: BaselineOption = None,
    against: AgainstOption = None,
    stop_early: Annotated[
        bool | None, typer.Option(help="Stop once the gate's decision is clear. Default: the gate's `stopEarly`.")
    ] = None,
    promote: Annotated[bool, typer.Option("--promote", help="Make it as the suite's next baseline.")] = False,
    report: ReportOption = None,
    fresh: FreshOption = False,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a harness over the suite's dataset, and judge it."""
    opened = open_project(project, runtime)
    finish(
        opened,
        lambda: opened.evaluate(
            suite,
            harness=harness[0] if harness and len(harness) == 1 else harness,
            name=name,
            limit=limit,
            cases=case or (),
            tags=tag or (),
            fresh=fresh,
            baseline=baseline,
            against=against,
            stop_early=stop_early,
            promote=promote,
        ),
        report,
        as_json,
        makes_baseline=promote,
    )


@commands.command("import")
def import_runs(
    suite: SuiteArgument,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    name: Annotated[str, typer.Option(help="The evaluation's name.")],
    mapping: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="FIELD=SOURCE",
            help="Read a field, such as task, output, score.METRIC or label.PERSON, from a column or JSON Pointer.",
        ),
    ] = None,
    where: Annotated[list[str] | None, typer.Option(metavar="SOURCE=VALUE", help="Keep only such rows.")] = None,
    baseline: BaselineOption = None,
    report: ReportOption = None,
    fresh: FreshOption = False,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Bring in recorded runs, and judge them."""
    opened, fields, filters = open_project(project, runtime), pairs("--map", mapping), pairs("--where", where)
    finish(
        opened,
        lambda: opened.import_runs(
            suite, *files, name=name, mapping=fields, where=filters, fresh=fresh, baseline=baseline
        ),
        report,
        as_json,
    )


@commands.command()
def rejudge(
    suite: SuiteArgument,
    evaluation: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Default: all. Repeatable.")] = None,
    judge: Annotated[list[str] | None, typer.Option(metavar="REF", help="Another version, or a further judge.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the work and estimate its cost.")] = False,
    budget: Annotated[
        float | None, typer.Option(metavar="USD", help="For the whole backfill, in place of each evaluation's.")
    ] = None,
    batch: Annotated[
        bool, typer.Option("--batch", help="Use the provider's batch API: half the price, within a day.")
    ] = False,
    fresh: FreshOption = False,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fill in the missing scores of stored evaluations, and refresh their scorecards. No agent runs."""
    from everdict_dagster.reports.rejudging import backfill_page

    done = open_project(project, runtime).rejudge(
        suite,
        evaluations=evaluation or (),
        judges=judge or (),
        dry_run=dry_run,
        fresh=fresh,
        budget_usd=budget,
        batch=batch,
    )
    show(as_json, done, lambda: backfill_page(done))
