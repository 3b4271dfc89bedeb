"""Why a gate decided as it did: what changed from the baseline, and the cases that it turned on."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.baselines import outcomes_of
from everdict_dagster.operations.results.report import details
from everdict_dagster.records.data.evaluations import HarnessRef
from everdict_dagster.records.results.details import RunDetail
from everdict_dagster.records.results.explanations import DecidingCase, Explanation
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec

MOST_CASES = 10
_DERIVED = re.compile(r"[0-9a-f]{12}")
"""The version of a harness that names none. It follows from the source and settings, and tells a person nothing."""
_WORST_FIRST = {False: 0, None: 1, True: 2}


def explain(context: Context, suite: SuiteSpec, card: Scorecard) -> Explanation:
    evaluation = context.store.evaluation(suite.id, card.evaluation)
    name = card.gate.baseline if card.gate else None
    baseline = context.store.scorecard(suite.id, name) if name and name != card.evaluation else None

    deciding = _deciding(context, suite, card, baseline)
    shown = dict(islice(deciding.items(), MOST_CASES))
    now = _runs_by_case(context, card, set(shown))
    before = _runs_by_case(context, _as_compared(card, baseline), set(shown)) if baseline else {}
    return Explanation(
        evaluation,
        baseline,
        changes=list(_changes(context, baseline, card)) if baseline else [],
        cases=[DecidingCase(case, why, now.get(case, []), before.get(case, [])[::-1]) for case, why in shown.items()],
        more_cases=len(deciding) - len(shown),
        began=context.store.began(suite.id),
    )


def _as_compared(card: Scorecard, baseline: Scorecard) -> Scorecard:
    """The gate reads the baseline by the candidate's judges, whichever its own scorecard names."""
    if card.gate and card.gate.decision == "not_comparable":
        return baseline
    return baseline.replace(judges=card.judges, voters=card.voters)


def _deciding(context: Context, suite: SuiteSpec, card: Scorecard, baseline: Scorecard | None) -> dict[str, str]:
    """Why each case counts, the weightiest first."""
    gate = card.gate
    if gate is None:
        return {}
    found = [(case, "broke") for case in gate.broke]
    if gate.is_red and gate.decision != "not_comparable":
        if baseline:
            sides = (context.store.evaluation(suite.id, side.evaluation) for side in (baseline, card))
            before, after = (outcomes_of(context, suite, side, card.judges) for side in sides)
            for figure in _gated_figures(card):
                why = "passes less often" if figure == "verdict" else f"is worse in {figure}"
                found += [(case, why) for case in _worse(figure, before, after)]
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


def _changes(context: Context, baseline: Scorecard, card: Scorecard) -> Iterator[str]:
    before, after = (context.store.evaluation(side.suite, side.evaluation) for side in (baseline, card))
    if before.harness and after.harness:
        yield from _agent_changes(before.harness, after.harness)
    elif before.import_digest != after.import_digest:
        yield "the imported runs"
    if before.dataset and after.dataset and before.dataset.digest != after.dataset.digest:
        yield f"the dataset ({before.dataset.cases:,} → {after.dataset.cases:,} cases)"
    if before.user != after.user:
        yield "the simulated user"
    if {judge.digest for judge in baseline.judges} != {judge.digest for judge in card.judges}:
        was, now = (", ".join(map(str, side.judges)) for side in (baseline, card))
        yield f"the judges ({was} → {now})"


def _agent_changes(before: HarnessRef, after: HarnessRef) -> Iterator[str]:
    if before.source_digest != after.source_digest:
        yield "the agent's source"
    is_unversioned = before.id == after.id and all(_DERIVED.fullmatch(side.version) for side in (before, after))
    if str(before) != str(after) and not is_unversioned:
        yield f"the agent ({before} → {after})"
    elif before.digest != after.digest and not (is_unversioned and before.source_digest != after.source_digest):
        yield "the agent's settings"
    if before.git_revision and after.git_revision and before.git_revision != after.git_revision:
        yield f"the commit ({before.commit} → {after.commit})"
    elif before.git_tree != after.git_tree:
        yield "the files in git"
