"""The page of `everdict plan`."""

from everdict_dagster.records.results.planning import Planning
from everdict_dagster.reports.page import Page, Table, counted, dollars, percent


def planning_page(plan: Planning) -> Page:
    points = f"{100 * plan.detect:g} points"
    if best := plan.recommended:
        advice = f"To catch a drop of {points}, `trials: {best.trials}` is enough with these cases."
    elif catching := [one for one in plan.settings if one.cases_needed <= plan.cases]:
        calmest = min(catching, key=lambda one: one.red_when_unchanged or 0)
        advice = (
            f"These cases catch a drop of {points}, but an unchanged agent is red on "
            f"{percent(calmest.red_when_unchanged)} of nights at best, with `trials: {calmest.trials}`."
        )
    else:
        fewest = min(plan.settings, key=lambda one: one.cases_needed * one.runs)
        advice = (
            f"These cases cannot be relied on to catch a drop of {points}. "
            f"About {fewest.cases_needed:,} would, with `trials: {fewest.trials}`."
        )
    flakiness = "No case has been run twice, so this takes the agent not to be flaky. Run it again to find out."
    if plan.flip_rate is not None:
        flakiness = f"Two runs of a case differ {percent(plan.flip_rate)} of the time."
    source = counted(len(plan.evaluations), "evaluation")
    basis = f"From {source}: {counted(plan.cases, 'case')}, {percent(plan.pass_rate)} pass."
    rows = [
        (
            str(one.trials),
            f"{one.runs:,.0f}",
            dollars(one.usd),
            percent(one.caught),
            percent(one.red_when_unchanged),
            f"{one.cases_needed:,}",
            dollars(one.usd_with_cases_needed),
        )
        for one in plan.settings
    ]
    columns = ("Trials", "Runs a night", "Cost", "Drop blocked", "Red when unchanged", "Cases needed", "Their cost")
    return Page(
        f"{plan.suite}: a drop of {points}", [advice, f"{basis} {flakiness}"], [Table("", columns, rows, range(7))]
    )
