"""The pages of a comparison, a judge diff and a backfill."""

from collections.abc import Iterator

from everdict_dagster.records.results.comparisons import Comparison, Difference, JudgeDiff
from everdict_dagster.records.results.rejudging import Rejudging
from everdict_dagster.reports.page import NOTHING, Page, Table, brief, counted, dollars, number, percent
from everdict_dagster.reports.preferences import losses_table, preference_lines

_MOST_CASES = 15
_MOST_FLIPS = 50
_TESTS = {None: "", "cases": "", "trials": " over these cases' trials", "sequence": ", valid at any stop"}


def comparison_page(comparison: Comparison) -> Page:
    title = f"{comparison.suite}: {comparison.baseline} → {comparison.candidate}"
    return Page(title, list(comparison_lines(comparison)), comparison_tables(comparison))


def is_with_itself(comparison: Comparison) -> bool:
    return comparison.baseline in (None, comparison.candidate)


def comparison_lines(comparison: Comparison) -> Iterator[str]:
    yield f"Gate: {comparison.decision}. {' '.join(comparison.reasons)}"
    if not is_with_itself(comparison):
        yield from _changes(comparison)
    if comparison.preference:
        yield from preference_lines(comparison.preference, _level(comparison))


def change_lines(comparison: Comparison) -> list[str]:
    """Of a comparison that decides nothing."""
    if comparison.decision == "not_comparable":
        return [f"It cannot be compared with {comparison.baseline}. {' '.join(comparison.reasons)}"]
    moved = [
        one for one in comparison.metrics if one.reading in ("improved", "regressed") and not comparison.verdict.pairs
    ]
    of_metrics = [f"Against {comparison.baseline}, {one.metric} {one.reading}: {_signed(one.delta)}." for one in moved]
    lines = [*of_metrics, *_changes(comparison)]
    if comparison.preference and comparison.preference.cases:
        lines += preference_lines(comparison.preference, _level(comparison))
    return lines


def _changes(comparison: Comparison) -> Iterator[str]:
    verdict = comparison.verdict
    if verdict.delta is not None and verdict.ci:
        low, high = (_signed_points(end) for end in verdict.ci)
        yield (
            f"Against {comparison.baseline}, over {counted(verdict.pairs, 'shared case')}: "
            f"{percent(verdict.baseline)} → {percent(verdict.candidate)}, {100 * verdict.delta:+.1f} points "
            f"({_level(comparison)} {low} to {high}, p = {verdict.adjusted_p_value:.2g}{_TESTS[verdict.basis]}), "
            f"{_reading(verdict)}."
        )
    groups = {
        "Broke": comparison.broke,
        "Fixed": comparison.fixed,
        "Missing": comparison.missing,
        "New": comparison.new,
    }
    for title, ids in groups.items():
        if ids:
            yield f"{title} ({len(ids):,}): {', '.join(ids[:_MOST_CASES])}{', …' * (len(ids) > _MOST_CASES)}"


def _level(comparison: Comparison) -> str:
    return f"{100 * (1 - comparison.alpha):g}% interval"


def _signed_points(share: float) -> str:
    """An end that is just off 0 must not look like 0."""
    return f"{100 * share:+.1f}" if abs(share) >= 0.0005 or not share else f"{100 * share:+.1g}"


def _reading(difference: Difference) -> str:
    return difference.reading.replace("_", " ") + (
        f"; less was measured in {counted(difference.lost, 'case')}" if difference.lost else ""
    )


def _signed(value: float | None) -> str:
    return f"+{number(value)}" if value and value > 0 else number(value)


def comparison_tables(comparison: Comparison) -> list[Table]:
    if is_with_itself(comparison):
        return []
    milestones = [metric for metric in comparison.metrics if ":milestone:" in metric.metric]
    changes = [
        (
            metric.metric,
            number(metric.baseline),
            number(metric.candidate),
            _signed(metric.delta),
            " to ".join(map(_signed, metric.ci)) if metric.ci else NOTHING,
            NOTHING if metric.adjusted_p_value is None else f"{metric.adjusted_p_value:.2g}",
            f"{metric.pairs:,}",
            _reading(metric),
        )
        for metric in comparison.metrics
        if metric not in milestones
    ]
    moved = [
        (
            step.metric,
            percent(step.baseline),
            percent(step.candidate),
            f"{step.cases_down:,}",
            f"{step.cases_up:,}",
            _reading(step),
        )
        for step in milestones
        if step.cases_up or step.cases_down or step.lost
    ]
    columns = ("Metric", "Baseline", "Candidate", "Change", _level(comparison), "p (Holm)", "Cases", "Reading")
    return [
        Table("Against the baseline", columns, changes, range(1, 7)),
        Table(
            "Milestones that moved",
            ("Milestone", "Baseline", "Candidate", "Cases down", "Cases up", "Reading"),
            moved,
            range(1, 5),
        ),
        *([losses_table(comparison.preference)] if comparison.preference else []),
    ]


def judge_diff_page(diff: JudgeDiff) -> Page:
    ranks = [
        (
            one.evaluation,
            f"{one.runs:,}",
            number(one.before),
            number(one.after),
            f"{one.rank_before} → {one.rank_after}",
        )
        for one in sorted(diff.evaluations, key=lambda one: one.rank_after)
    ]
    flips = [
        (
            flip.evaluation,
            flip.case_id,
            str(flip.trial),
            "fail → pass" if flip.after else "pass → fail",
            brief(flip.reason_after or flip.reason_before or ""),
        )
        for flip in diff.flips[:_MOST_FLIPS]
    ]
    gates = [
        (past.evaluation, past.baseline or NOTHING, past.before, past.after or "unknown", brief(" ".join(past.reasons)))
        for past in sorted(diff.gates, key=lambda past: past.after is None)
        if past.after != past.before
    ]
    ranking = "changed" if diff.ranking_changed else "is the same"
    return Page(
        f"{diff.suite}: {diff.before} → {diff.after}",
        [
            f"{counted(len(diff.flips), 'verdict')} flipped. The ranking of the evaluations {ranking}.",
            *_gate_lines(diff),
        ],
        [
            Table("Past gate decisions", ("Evaluation", "Baseline", "Was", "Would be", "Why"), gates),
            Table("Evaluations", ("Evaluation", "Runs", "Before", "After", "Rank"), ranks, range(1, 5)),
            Table(
                "Flips" if len(flips) == len(diff.flips) else f"The first {len(flips)} flips",
                ("Evaluation", "Case", "Trial", "", "Reason"),
                flips,
            ),
        ],
    )


def _gate_lines(diff: JudgeDiff) -> Iterator[str]:
    told = [past for past in diff.gates if past.after]
    if told:
        yield f"{sum(past.is_changed for past in told):,} of {counted(len(told), 'past gate decision')} would change."
    if unknown := len(diff.gates) - len(told):
        yield f"{counted(unknown, 'past gate decision')} could not be made again."


def rejudging_page(done: Rejudging) -> Page:
    if done.dry_run:
        rows = [
            (
                work.judge,
                f"{len(work.evaluations):,}",
                f"{work.missing:,}",
                f"{work.calls:,}",
                dollars(work.estimated_usd),
            )
            for work in done.judges
        ]
        line = (
            f"{counted(done.missing, 'score')} missing. Estimated cost: {dollars(done.estimated_usd)}. Nothing was run."
        )
        lines = [line]
        if any((work.calls or 0) < work.missing for work in done.judges):
            lines.append("Fewer are to judge than are missing where runs are equal, already judged, or cannot be.")
        if done.estimated_usd is None:
            lines.append("A cost is unknown for a model with no `price`, and for a function or agent until it has run.")
        return Page(
            "", lines, [Table("", ("Judge", "Evaluations", "Missing", "To judge", "Estimate"), rows, range(1, 5))]
        )
    filled = counted(done.missing - done.unmeasured, "score")
    line = f"Filled in {filled}, and refreshed {counted(len(done.scorecards), 'scorecard')}."
    line += f" Still unmeasured: {done.unmeasured:,}." if done.unmeasured else ""
    rates = [(one.evaluation, percent(one.verdict.pass_rate), one.status) for one in done.scorecards if one.verdict]
    aside = "These are not the suite's judges, so they move no decision. Read them with `everdict scorecard --judge`."
    lines = [line] if done.by_suites_judges else [line, aside]
    return Page("", lines, [Table("", ("Evaluation", "Pass rate", "Status"), rates, (1,))])
