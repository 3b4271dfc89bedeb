"""`everdict calibrate` and `everdict judge align`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from everdict_dagster.cli.shell import JsonOption, ProjectOption, RuntimeOption, SuiteArgument, open_project, say, show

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


def align(
    suite: SuiteArgument,
    judge: Annotated[str, typer.Argument(metavar="JUDGE", help="A judge, a recorded score or a draft's file.")],
    evaluation: EvaluationOption = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="REF", help="A model to try. Default: the project's cheaper ones.")
    ] = None,
    budget: BudgetOption = None,
    budget_tokens: TokensOption = None,
    ignore_cost: Annotated[
        bool, typer.Option("--ignore-cost", help="Test the best on dev, not a cheaper one.")
    ] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the proposed spec here, as YAML.")] = None,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Look for a judge that agrees better with people, or costs less, and test it on held-out cases."""
    from everdict_dagster.reports.alignment import alignment_page, spec_text
    from everdict_dagster.reports.exports import writing

    result = open_project(project, runtime).judges.align(
        suite,
        judge,
        evaluation=evaluation,
        models=model,
        budget_usd=budget,
        budget_tokens=budget_tokens,
        ignore_cost=ignore_cost,
    )
    show(as_json, result, lambda: alignment_page(result))
    if out and result.spec:
        with writing(out):
            out.write_text(spec_text(result), encoding="utf-8")
    elif out:
        older = " The file that is there is not from this run." if out.exists() else ""
        say(f"Nothing was written to {out}: no spec is proposed.{older}")
