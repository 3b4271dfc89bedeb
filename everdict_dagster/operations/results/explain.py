"""Why a gate decided as it did: what changed from the baseline, and the cases that it turned on."""

from collections import defaultdict
from itertools import islice

import numpy as np

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.baselines import outcomes_of
from everdict_dagster.operations.results.changes import changes
from everdict_dagster.operations.results.details import details
from everdict_dagster.operations.results.sides import sides_of
from everdict_dagster.records.results.details import RunDetail
from everdict_dagster.records.results.explanations import DecidingCase, Explanation
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec

MOST_CASES = 10
_WORST_FIRST = {False: 0, None: 1, True: 2}


def explain(context: Context, suite: SuiteSpec, card: Scorecard) -> Explanation:
    """Of its gate, or where it has none, of what it is shown against."""
    sides = sides_of(context, card, card.gate or card.against)
    baseline = sides.baseline
    deciding = _deciding(context, suite, card, baseline)
    shown = dict(islice(deciding.items(), MOST_CASES))
    now = _runs_by_case(context, card, set(shown))
    before = _runs_by_case(context, baseline, set(shown)) if baseline else {}
    return Explanation(
        context.store.evaluation(suite.id, card.evaluation),
        context.store.scorecard(suite.id, baseline.evaluation) if baseline else None,
        changes=list(changes(context, suite.id, baseline.evaluation, card.evaluation)) if baseline else [],
        cases=[DecidingCase(case, why, now.get(case, []), before.get(case, [])[::-1]) for case, why in shown.items()],
        more_cases=len(deciding) - len(shown),
        site=context.config.site_url,
        began=context.store.began(suite.id),
    )


def _deciding(context: Context, suite: SuiteSpec, card: Scorecard, baseline: Scorecard | None) -> dict[str, str]:
    """Why each case counts, the weightiest first."""
    gate = card.gate
    if gate is None:
        return dict.fromkeys(card.against.broke, "broke") if card.against else {}
    found = [(case, "broke") for case in gate.broke]
    if gate.is_red and gate.decision != "not_comparable":
        if baseline:
            sides = [context.store.evaluation(suite.id, side.evaluation) for side in (baseline, card)]
            before, after = (outcomes_of(context, suite, side, card.judges, sides[1]) for side in sides)
            for figure in _gated_figures(card):
                why = "passes less often" if figure == "verdict" else f"is worse in {figure}"
                found += [(case, why) for case in _worse(figure, before, after)]
        found += (
            [(pair.case_id, "lost to the baseline") for pair in gate.preference.first_losses] if gate.preference else []
        )
        critical = set(card.gate_policy.critical if card.gate_policy else ())
        found = [(case, f"is critical, and {why}") for case, why in found if case in critical] + found
        missing = [(case, "is absent, changed or undecided") for case in gate.missing]
        found = missing + found if gate.decision == "blocked_missing" else found + missing
        if not found or card.unfit or (card.gate_policy and card.gate_policy.floors):
            found += [(case.case_id, "fails") for case in card.worst_cases]
    deciding: dict[str, str] = {}
    for case, why in found:
        deciding.setdefault(case, why)
    return deciding


def _gated_figures(card: Scorecard) -> list[str]:
    """The verdict, and the metrics that the gate's reasons are about."""
    assert card.gate is not None
    reasons = " ".join(card.gate.reasons)
    return ["verdict", *(one.metric for one in card.gate.metrics if f"{one.metric} got worse" in reasons)]


def _worse(figure: str, before: Outcomes, after: Outcomes) -> list[str]:
    """The unchanged cases that lost in it, by how much."""

    def by_case(side: Outcomes) -> dict[tuple[str, str], float]:
        if figure == "verdict":
            values = side.verdict.values
        elif metric := (side.metrics | side.measures).get(figure):
            values = -metric.tally.values if metric.direction == "lower_is_better" else metric.tally.values
        else:
            return {}
        return dict(zip(zip(side.case_ids, side.case_digests, strict=True), values.tolist(), strict=True))

    was = by_case(before)
    losses = {case[0]: was.get(case, np.nan) - value for case, value in by_case(after).items()}
    return sorted((case for case, loss in losses.items() if loss > 1e-9), key=lambda case: -losses[case])


def _runs_by_case(context: Context, card: Scorecard, cases: set[str]) -> dict[str, list[RunDetail]]:
    found = defaultdict(list)
    runs = details(context, card, cases) if cases else ()
    for detail in sorted(runs, key=lambda detail: (_WORST_FIRST[detail.passed], detail.run.trial)):
        found[detail.run.case.id].append(detail)
    return found
