"""A scorecard as a test's assertion."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from everdict_dagster.records.results.scorecards import Scorecard

_MOST_NAMED = 20
_NO_VERDICTS = "No judge passed or failed them. One that gives a number needs a `passThreshold`."


def why_not_passed(card: "Scorecard") -> str | None:
    """With a baseline the gate decides. Without one, every run must pass."""
    gate, verdict = card.gate, card.verdict
    counts = f"{verdict.failed:,} of {card.runs:,} runs failed, and {verdict.undecided:,} are undecided."
    if gate and (found := gate.preference) and not card.voters:
        counts = (
            f"Pairs: {found.wins:,} won, {found.ties:,} tied, {found.losses:,} lost, {found.unmeasured:,} unmeasured."
        )
    is_compared = gate is not None and gate.decision != "no_baseline" and gate.baseline not in (None, card.evaluation)
    if gate and gate.is_red:
        lines = [f"the gate's decision is {gate.decision}.", *gate.reasons, *filter(None, [card.unfit]), counts]
    elif card.unfit:
        lines = [f"it is unfit. {card.unfit}", counts]
    elif is_compared or (verdict.passed and not verdict.failed and not verdict.undecided):
        return None
    else:
        lines = [f"with no {'baseline' if gate else 'gate'}, every run must pass.", counts]
        if not (verdict.passed or verdict.failed or card.problems):
            lines.append(_NO_VERDICTS)
    more = f"For every reason in full: everdict show {card.suite} {card.evaluation}"
    return f"{card.suite}/{card.evaluation} did not pass: " + "\n".join(dict.fromkeys([*lines, *_cases(card), more]))


def _cases(card: "Scorecard") -> list[str]:
    lines = []
    for title, cases in (("Broke", card.gate.broke), ("Missing", card.gate.missing)) if card.gate else ():
        if cases:
            rest = f" and {len(cases) - _MOST_NAMED:,} more" if len(cases) > _MOST_NAMED else ""
            lines.append(f"{title}: {', '.join(cases[:_MOST_NAMED])}{rest}")
    if card.gate and (preference := card.gate.preference):
        lines += [f"  {pair.case_id} lost: {_indented(pair.why_lost)}" for pair in preference.first_losses]
        if more := preference.losses - len(preference.first_losses):
            lines.append(f"  and {more:,} more lost")
    lines += [
        f"  {case.case_id} failed {case.failed} of {case.runs}: {_indented(case.reason)}" for case in card.worst_cases
    ]
    lines += [
        f"  {problem.source}, {problem.reason} in {problem.count:,}, such as {problem.case_id}: "
        + _indented(problem.detail)
        for problem in card.problems[:_MOST_NAMED]
    ]
    return lines


def _indented(text: str) -> str:
    return text.strip().replace("\n", "\n    ")
