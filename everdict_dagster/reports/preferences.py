"""What a pairwise judge prefers, as lines and a table."""

from collections.abc import Iterator

from everdict_dagster.records.results.preferences import Pair, Preference
from everdict_dagster.reports.page import NOTHING, Table, brief, counted, dollars, percent


def preference_lines(preference: Preference, level: str) -> Iterator[str]:
    losses = f"{preference.losses:,} {'loss' if preference.losses == 1 else 'losses'}"
    line = f"By {preference.judge}: {counted(preference.wins, 'win')}, {counted(preference.ties, 'tie')}, {losses}."
    if preference.ci:
        low, high = map(percent, preference.ci)
        line += (
            f" Win rate {percent(preference.win_rate)} over {counted(preference.cases, 'case')}, a tie as half "
            f"({level} {low} to {high}, p = {preference.p_value:.2g}), {preference.reading.replace('_', ' ')}."
        )
    yield line
    if preference.position_bias is not None and preference.position_bias_ci:
        low, high = (f"{100 * end:+.1f}" for end in preference.position_bias_ci)
        yield (
            f"The two orders agree in {percent(preference.agreement)} of {counted(preference.judged, 'judged pair')}. "
            f"Position bias: {100 * preference.position_bias:+.1f} points for the run shown first ({low} to {high})."
        )
    counts = {
        "Equal pairs, which tie": preference.equal,
        "Pairs with a crashed run": preference.crashed,
        "Changed cases, left out": preference.changed,
        "Absent cases": preference.absent,
    }
    notes = [f"{what}: {count:,}." for what, count in counts.items() if count]
    if preference.calls:
        notes.append(f"Cost: {dollars(preference.usd)} for {counted(preference.calls, 'call')}.")
    if notes:
        yield " ".join(notes)
    if preference.unmeasured:
        yield f"Unmeasured: {counted(preference.unmeasured, 'pair')}. {brief(preference.problem or '')}"


def losses_table(preference: Preference) -> Table:
    rows = [(pair.case_id, str(pair.trial), *_reasons(pair)) for pair in preference.first_losses]
    title = "Pairs lost" if len(rows) == preference.losses else f"The first {len(rows)} pairs lost"
    return Table(title, ("Case", "Trial", "With the baseline as A", "With the baseline as B"), rows)


def _reasons(pair: Pair) -> tuple[str, str]:
    if pair.basis == "crash":
        return "The candidate crashed.", NOTHING
    return brief(pair.reason or NOTHING), brief(pair.swapped_reason or NOTHING)
