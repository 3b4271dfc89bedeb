"""`everdict judge`: the authoring loop."""

import json
import sys
from typing import Annotated

import typer

from everdict_dagster.cli.calibrating import align
from everdict_dagster.cli.shell import (
    EXIT_BAD_INPUT,
    JsonOption,
    ProjectOption,
    RuntimeOption,
    SuiteArgument,
    open_project,
    show,
    show_lines,
)

commands = typer.Typer(help="Write judges. Only `register` and `tag` change the registry.", no_args_is_help=True)
commands.command()(align)

JudgeArgument = Annotated[str, typer.Argument(metavar="JUDGE", help="ID, ID@VERSION, a spec file, or a script.")]
SuiteOption = Annotated[str | None, typer.Option(help="Default: one that the judge is in.")]
EvaluationOption = Annotated[str | None, typer.Option(help="Default: the newest.")]
CaseOption = Annotated[str | None, typer.Option(help="Default: the first.")]
TrialOption = Annotated[int | None, typer.Option(help="Default: the first.")]


@commands.command("list")
def list_judges(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """List the judges of the project and of the store."""
    from everdict_dagster.reports.judges import judges_page

    judges = open_project(project).judges.all()
    show(as_json, judges, lambda: judges_page(judges))


@commands.command("show")
def show_judge(judge: JudgeArgument, project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Show a judge's spec and code."""
    from everdict_dagster.reports.page import Page

    spec = open_project(project).judges.get(judge).to_json()
    settings = json.dumps({key: value for key, value in spec.items() if key != "code"}, indent=2, ensure_ascii=False)
    show(as_json, spec, lambda: Page("", [settings, *([spec["code"]] if "code" in spec else [])]))


@commands.command()
def validate(
    judges: Annotated[
        list[str] | None, typer.Argument(metavar="[JUDGE]...", help="Default: all the project's.")
    ] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check specs, what they refer to, and that they conflict with no registered version."""
    from everdict_dagster.reports.judges import validation_page

    opened = open_project(project)
    results = [opened.judges.validate(judge) for judge in judges or [spec.reference for spec in opened.config.judges]]
    show(as_json, results, lambda: validation_page(results))
    if not all(result.valid for result in results):
        raise typer.Exit(EXIT_BAD_INPUT)


@commands.command()
def preview(
    judge: JudgeArgument,
    suite: SuiteOption = None,
    evaluation: EvaluationOption = None,
    case: CaseOption = None,
    trial: TrialOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show exactly what the judge would be given for one stored run. It costs nothing."""
    from everdict_dagster.reports.judges import preview_page

    shown = open_project(project).judges.preview(judge, suite=suite, evaluation=evaluation, case_id=case, trial=trial)
    show(as_json, shown, lambda: preview_page(shown))


@commands.command("try")
def try_judge(
    judge: JudgeArgument,
    suite: SuiteOption = None,
    evaluation: EvaluationOption = None,
    case: CaseOption = None,
    trial: TrialOption = None,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the judge, as it is now, on one stored run, with its stderr live."""
    from everdict_dagster.reports.judges import trial_page
    from everdict_dagster.reports.page import printable

    result = open_project(project, runtime).judges.try_on(
        judge,
        suite=suite,
        evaluation=evaluation,
        case_id=case,
        trial=trial,
        on_stderr=lambda text: print(printable(text), end="", file=sys.stderr, flush=True),
    )
    show(as_json, result, lambda: trial_page(result))


@commands.command()
def diff(
    suite: SuiteArgument,
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="ID@VERSION")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="ID@VERSION")],
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show which verdicts flipped between two versions, and whether the ranking of evaluations changed."""
    from everdict_dagster.reports.comparisons import judge_diff_page

    found = open_project(project).judges.diff(suite, before, after)
    show(as_json, found, lambda: judge_diff_page(found))


@commands.command()
def register(
    judge: JudgeArgument,
    workspace: Annotated[str | None, typer.Option(help="`_shared` offers it to every workspace.")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Register a judge now, and not at its first use."""
    listing = open_project(project, workspace=workspace).judges.register(judge)
    show_lines(as_json, listing, f"{listing.id}@{listing.version} is registered in {listing.owner}.")


@commands.command()
def tag(
    judge: Annotated[str, typer.Argument(metavar="REF")],
    tags: Annotated[list[str] | None, typer.Argument(metavar="[TAG]...")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replace a version's tags."""
    listing = open_project(project).judges.set_tags(judge, tags or ())
    show_lines(as_json, listing, f"{listing.id}@{listing.version}: {', '.join(listing.version_tags) or 'no tags'}")
