"""`everdict judgments`: people's labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from everdict_dagster.cli.shell import JsonOption, ProjectOption, SuiteArgument, open_project, show, show_lines

if TYPE_CHECKING:
    from everdict_dagster.records.data.judgments import JudgeClass, Recording

commands = typer.Typer(help="People's judgments of runs.", no_args_is_help=True)
classes = typer.Typer(help="Groups of people whose judgments carry a weight.", no_args_is_help=True)
commands.add_typer(classes, name="class")

ClassArgument = Annotated[str, typer.Argument(metavar="CLASS")]
TextOption = Annotated[str | None, typer.Option()]
NewestOption = Annotated[str | None, typer.Option(help="Default: the newest.")]


def _show_recording(done: "Recording", as_json: bool) -> None:
    from everdict_dagster.reports.people import recording_page

    show(as_json, done, lambda: recording_page(done))


@commands.command()
def record(
    suite: SuiteArgument,
    evaluation: Annotated[str, typer.Argument(metavar="EVALUATION")],
    case: Annotated[str, typer.Argument(metavar="CASE")],
    answer: Annotated[str, typer.Argument(metavar="ANSWER", help="yes or no, or what the suite's `labels` ask for.")],
    trial: Annotated[int | None, typer.Option()] = None,
    item: Annotated[
        str | None, typer.Option(help="An element's id or JSON Pointer. Default: the whole output.")
    ] = None,
    reason: TextOption = None,
    mode: Annotated[list[str] | None, typer.Option(help="A failure mode. Repeat for several.")] = None,
    judge_class: Annotated[str | None, typer.Option("--class")] = None,
    participant: Annotated[str | None, typer.Option(help="Whose opinion you are passing on.")] = None,
    settles: Annotated[bool, typer.Option("--settles", help="It ends a dispute, and alone counts.")] = False,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record your answer on one item of a run. It supersedes your earlier one."""
    from everdict_dagster.records.base.record import validated
    from everdict_dagster.records.data.judgments import NewJudgment

    run = {"suite": suite, "evaluation": evaluation, "case_id": case, "trial": trial, "item": item and {"key": item}}
    said = {"label": answer, "reason": reason, "judge_class_id": judge_class, "participant_id": participant}
    new = validated(NewJudgment, run | said | {"settles": settles, "modes": mode})
    _show_recording(open_project(project).judgments.record_all([new]), as_json)


@commands.command("list")
def list_judgments(
    suite: Annotated[str | None, typer.Argument(metavar="[SUITE]")] = None,
    evaluation: TextOption = None,
    case: TextOption = None,
    verdict: Annotated[Literal["yes", "no", "neither"] | None, typer.Option()] = None,
    participant: TextOption = None,
    history: Annotated[bool, typer.Option("--history", help="With superseded and removed ones.")] = False,
    limit: int = 25,
    cursor: TextOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """List live judgments, newest first."""
    from everdict_dagster.reports.people import judgments_page

    page = open_project(project).judgments.page(
        limit=limit,
        cursor=cursor,
        suite=suite,
        evaluation=evaluation,
        case_id=case,
        verdict=verdict,
        participant_id=participant,
        history=history,
    )
    show(as_json, page, lambda: judgments_page(page))


@commands.command()
def remove(
    judgment: Annotated[str, typer.Argument(metavar="ID")], project: ProjectOption = None, as_json: JsonOption = False
) -> None:
    """Withdraw a judgment. It stays in the history."""
    removed = open_project(project).judgments.remove(judgment)
    show_lines(as_json, {"unregistered": removed}, "Removed." if removed else "It was no longer live.")


@commands.command()
def export(
    suite: SuiteArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    evaluation: NewestOption = None,
    reviewer: Annotated[list[str] | None, typer.Option(help="Who will fill it in. Repeat for a sheet each.")] = None,
    queue: Annotated[
        Literal["runs", "items", "sample", "new", "disagreements", "teach"], typer.Option(help="What to ask.")
    ] = "runs",
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a CSV sheet to fill in."""
    paths = open_project(project).judgments.export_sheets(
        suite, file, evaluation=evaluation, queue=queue, reviewers=reviewer or ()
    )
    own = [] if reviewer else ["It is for you. For someone else's opinion, export with --reviewer NAME."]
    show_lines(as_json, {"files": paths}, *(f"Wrote {path}" for path in paths), *own)


@commands.command("import")
def import_sheet(
    suite: SuiteArgument,
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Record a sheet's judgments, all or none. It needs the columns evaluation, case_id, and verdict or label."""
    _show_recording(open_project(project).judgments.import_sheet(suite, file), as_json)


@commands.command()
def sample(
    suite: SuiteArgument,
    evaluation: NewestOption = None,
    size: int = 100,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw the random runs whose judgments correct an evaluation's pass rate."""
    run_ids = open_project(project).judgments.draw_sample(suite, evaluation, size=size)
    advice = "Judge them in order, with `everdict view` or `everdict judgments export --queue sample`."
    show_lines(as_json, {"runIds": run_ids}, f"The sample has {len(run_ids):,} runs. {advice}")


@commands.command()
def modes(
    suite: SuiteArgument,
    evaluation: Annotated[str | None, typer.Option(help="Default: all of them.")] = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count the failure modes that people have marked."""
    from everdict_dagster.reports.modes import modes_page

    found = open_project(project).judgments.modes(suite, evaluation)
    show(as_json, found, lambda: modes_page(found))


def _show_classes(found: "list[JudgeClass] | JudgeClass", as_json: bool) -> None:
    from everdict_dagster.reports.people import classes_page

    show(as_json, found, lambda: classes_page(found if isinstance(found, list) else [found]))


@classes.command()
def create(
    name: ClassArgument,
    weight: Annotated[float, typer.Option(help="A judgment with no class weighs 1.")],
    suite: Annotated[str | None, typer.Option(help="Only for this suite.")] = None,
    harness: Annotated[str | None, typer.Option(help="Only for this harness of the suite.")] = None,
    description: TextOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a class."""
    _show_classes(
        open_project(project).judgments.create_class(
            name, weight, suite=suite, harness_id=harness, description=description
        ),
        as_json,
    )


@classes.command("list")
def list_classes(project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """List the classes."""
    _show_classes(open_project(project).judgments.classes(retired=True), as_json)


@classes.command()
def update(
    name: ClassArgument,
    weight: Annotated[float | None, typer.Option()] = None,
    description: TextOption = None,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change a class. Judged sets that are built keep the weight that it had."""
    _show_classes(open_project(project).judgments.update_class(name, weight=weight, description=description), as_json)


@classes.command()
def retire(name: ClassArgument, project: ProjectOption = None, as_json: JsonOption = False) -> None:
    """Stop new judgments from naming a class. Earlier ones keep it."""
    _show_classes(open_project(project).judgments.retire_class(name), as_json)
