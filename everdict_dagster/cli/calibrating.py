"""`everdict calibrate` and `everdict judge align`."""

from typing import Annotated, Literal

import typer

from everdict_dagster.cli.shell import JsonOption, ProjectOption, RuntimeOption, SuiteArgument, open_project, show

commands = typer.Typer()

EvaluationOption = Annotated[str | None, typer.Option(help="Default: all.")]
BudgetOption = Annotated[
    float | None, typer.Option(metavar="USD", help="Default: the suite's `backfillBudget`, else $5.")
]
TokensOption = Annotated[int | None, typer.Option(help="A budget for a model that has no price.")]


@commands.command()
def calibrate(
    suite: SuiteArgument,
    judge: Annotated[
        list[str] | None, typer.Option(metavar="REF", help="A judge, a recorded score or a draft's file. Default: all.")
    ] = None,
    evaluation: EvaluationOption = None,
    split: Annotated[Literal["train", "dev", "test"] | None, typer.Option(help="Default: all three.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Also show agreement for each value.")] = None,
    threshold: Annotated[float | None, typer.Option(help="Cut the scores here, whatever their own verdicts.")] = None,
    budget: BudgetOption = None,
    budget_tokens: TokensOption = None,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show how far a judge agrees with people. A draft scores the labelled runs first; no scorecard changes."""
    from everdict_dagster.reports.calibration import calibration_page

    result = open_project(project, runtime).calibrate(
        suite,
        *(judge or ()),
        evaluation=evaluation,
        split=split,
        by=by,
        threshold=threshold,
        budget_usd=budget,
        budget_tokens=budget_tokens,
    )
    show(as_json, result, lambda: calibration_page(result))
