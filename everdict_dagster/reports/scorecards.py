"""The pages of a scorecard and of a list of evaluations."""

from collections.abc import Iterator

from everdict_dagster.records.results.scorecards import Scorecard, VerdictSummary
from everdict_dagster.reports.comparisons import comparison_lines, comparison_tables
from everdict_dagster.reports.page import (
    Page,
    Table,
    brief,
    counted,
    dollars,
    number,
    number_range,
    opening,
    percent,
    percent_range,
    spending,
)

_MOST_SLICES = 30
_MOST_TRIALS = 10
_MOST_WORST = 5


def headline(verdict: VerdictSummary) -> str:
    counts = f"{verdict.passed:,} passed, {verdict.failed:,} failed, {verdict.undecided:,} undecided"
    if verdict.pass_rate is None:
        lack = (
            "There is no pass rate, since only failures could be decided" if verdict.failed else "No run has a verdict"
        )
        return f"{lack}: {counts}"
    return f"Pass rate {percent(verdict.pass_rate)} (95% interval {percent_range(verdict.ci)}): {counts}"


def scorecard_page(card: Scorecard) -> Page:
    against = comparison_tables(card.gate) if card.gate else []
    tables = [*against, metrics_table(card), _trials(card), _slices(card), _worst_cases(card), problems_table(card)]
    return Page(f"{card.suite} / {card.evaluation}", list(_lines(card)), tables)


def _lines(card: Scorecard) -> Iterator[str]:
    if card.unfit and not (card.gate and card.unfit in card.gate.reasons):
        yield f"No result. {card.unfit}"
    if card.voters or card.verdict.failed or not card.metrics:
        yield headline(card.verdict)
    if corrected := card.corrected:
        progress = f"{corrected.judged:,} of {counted(corrected.drawn, 'random run')}"
        if corrected.pass_rate is None:
            yield f"People have judged {progress} in order, too few to correct the pass rate."
        else:
            rate = f"{percent(corrected.pass_rate)} (95% interval {percent_range(corrected.ci)})"
            yield f"Corrected by people's judgments of {progress}: {rate}."
        if corrected.held_back:
            later = counted(corrected.held_back, "later answer")
            yield f"Run {corrected.judged + 1:,} of the sample was skipped, so {later} cannot count yet."
    yield from comparison_lines(card.gate) if card.gate else ()
    if stop := card.stopped_early:
        yield f"Stopped early: it rests on {stop.taken:,} of {counted(stop.of, 'case')}. Resume it to complete it."
    for added in card.added_trials:
        yield f"Added {counted(added.runs, 'run') if added.runs else 'no run'}. {added.reason}"
    source = f"{card.harness} on {'a subset of ' if card.subset else ''}{card.dataset}" if card.dataset else "Imported"
    voters = f"Decided by {', '.join(card.voters)}" if card.voters else "No judge gives a pass or fail"
    yield f"{source}: {counted(card.cases, 'case')}, {counted(card.runs, 'run')}. {voters}."
    yield from _spending_lines(card)


def _spending_lines(card: Scorecard) -> Iterator[str]:
    for who, spend in (("Agent", card.usage.harness), ("User", card.usage.user), ("Judges", card.usage.judges)):
        if spend and spend.calls:
            yield f"{who}: {spending(spend)}."
    if card.cut_off:
        yield (
            f"In {card.cut_off:,} of {counted(card.runs, 'run')} the agent's reply was cut off by length and judged "
            "as it stood. Raise the model's `maxTokens`, or its context window."
        )
    judges = card.usage.judges
    if judges.reused:
        saving = f", saving {dollars(judges.saved_usd)}" if judges.saved_usd else ""
        yield f"{counted(judges.reused, 'verdict')} reused from equal runs{saving}."
    if judges.cut:
        yield f"For {counted(judges.cut, 'verdict')} the middle of long evidence was cut; see `maxEvidenceChars`."
    if card.pending:
        needs_files = any(judge.is_recorded for judge in card.judges)
        when = "the same files are imported again under this name" if needs_files else "this is resumed"
        yield f"Pending: {card.pending:,} runs and scores are absent or will be tried again when {when}."


def metrics_table(card: Scorecard) -> Table:
    rows = [
        (
            metric.metric,
            number(metric.mean),
            number_range(metric.ci),
            percent(metric.pass_rate),
            f"{metric.count:,}",
            f"{metric.unmeasured:,}",
        )
        for metric in card.metrics
    ]
    return Table("Metrics", ("Metric", "Mean", "95% interval", "Passed", "Measured", "Unmeasured"), rows, range(1, 6))


def _trials(card: Scorecard) -> Table:
    trials = card.trials
    rows = [
        (
            k,
            percent(trials.pass_at_k[k]),
            percent_range(trials.pass_at_k_ci[k]),
            percent(trials.pass_pow_k[k]),
            percent_range(trials.pass_pow_k_ci[k]),
            f"{cases:,}",
        )
        for k, cases in trials.cases_at_k.items()
    ]
    return Table(
        f"Trials: {counted(trials.flaky_cases, 'flaky case')}",
        ("k", "Any passes (pass@k)", "95% interval", "All pass (pass^k)", "95% interval", "Cases"),
        rows[:_MOST_TRIALS] if len(rows) > 1 else [],
        range(6),
    )


def _slices(card: Scorecard) -> Table:
    largest = sorted(card.slices, key=lambda part: -part.cases)[:_MOST_SLICES]
    rows = [
        (
            part.tag,
            percent(part.pass_rate),
            percent_range(part.ci),
            f"{part.passed:,}",
            f"{part.failed:,}",
            f"{part.undecided:,}",
        )
        for part in sorted(largest, key=lambda part: part.tag)
    ]
    title = "Tags" if len(largest) == len(card.slices) else f"The {len(largest)} largest of {len(card.slices):,} tags"
    return Table(title, ("Tag", "Pass rate", "95% interval", "Passed", "Failed", "Undecided"), rows, range(1, 6))


def _worst_cases(card: Scorecard) -> Table:
    rows = [
        (case.case_id, f"{case.failed} of {case.runs}", opening(case.task, 60), opening(case.reason, 400))
        for case in card.worst_cases[:_MOST_WORST]
    ]
    return Table("Worst cases", ("Case", "Failed", "Task", "Reason"), rows, (1,))


def problems_table(card: Scorecard) -> Table:
    rows = [
        (problem.source, problem.reason, f"{problem.count:,}", f"{problem.case_id}: {brief(problem.detail)}")
        for problem in card.problems
    ]
    return Table("Failed runs and unmeasured scores", ("Source", "Reason", "Runs", "Example"), rows, (2,))
