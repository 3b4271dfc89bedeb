"""`everdict compare`, and the difference between two versions of a judge."""

from everdict_dagster.operations.build.judges import judge_refs
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import baselines
from everdict_dagster.operations.results.preferences import preference_of
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.records.results.preferences import Preference
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.stats import gate
from everdict_dagster.store import tallies


def against_baseline(
    context: Context, suite: SuiteSpec, candidate: Outcomes, chosen: str | None, asked: Preference | None = None
) -> Comparison:
    """`asked` is a preference that the caller wants to see, whether or not the gate has one."""
    found = baselines.find(context, suite, candidate.evaluation, chosen)
    if found is None or (isinstance(found, Evaluation) and found.name == candidate.evaluation.name):
        return gate.without_baseline(candidate, suite.policy, is_baseline=found is not None)
    if isinstance(found, Evaluation):
        found = baselines.outcomes_of(context, suite, found, like=candidate.judges, beside=candidate.evaluation)
    elif suite.policy.preference:
        comparison = gate.compare(found, candidate, suite.policy)
        decision = "block" if comparison.decision == "block" else "not_comparable"
        reasons = comparison.reasons if comparison.decision == "block" else []
        return comparison.replace(decision=decision, reasons=[*reasons, str(file_has_no_outputs())])
    if _is_traffic(suite, candidate.evaluation, chosen) and not gate.is_replay(found, candidate, suite.policy):
        return gate.of_traffic(found, candidate, suite.policy)
    return _gated(context, suite, found, candidate, asked)


def _gated(
    context: Context, suite: SuiteSpec, baseline: Outcomes, candidate: Outcomes, asked: Preference | None
) -> Comparison:
    policy = suite.policy
    if policy.preference:
        [judge] = judge_refs(context, [policy.preference.judge])
        asked = preference_of(context, judge, baseline.evaluation, candidate.evaluation, policy.alpha)
    if asked is None:
        return gate.compare(baseline, candidate, policy)
    return gate.with_preference(baseline, candidate, policy, asked, is_gated=policy.preference is not None)


def file_has_no_outputs() -> InputError:
    return InputError(
        "A pairwise judge reads the baseline's outputs, and a baseline file holds none. Compare with an evaluation "
        "in the store: evaluate that version of the agent there, or share the store."
    )


def _is_traffic(suite: SuiteSpec, candidate: Evaluation, chosen: str | None) -> bool:
    """Whoever names a baseline wants a comparison, and is told if there can be none."""
    return bool(suite.watch and not suite.dataset and candidate.import_digest and not chosen)


def is_paired(
    context: Context, suite: SuiteSpec, baseline: Evaluation, candidate: Evaluation, chosen: str | None
) -> bool:
    """Whether the gate holds the two against each other case by case."""
    if not _is_traffic(suite, candidate, chosen):
        return True
    with context.store.read(baseline) as before, context.store.read(candidate) as after:
        return gate.is_replay(tallies.outcomes(before, None), tallies.outcomes(after, None), suite.policy)


def compare(
    context: Context, suite: SuiteSpec, baseline: str, candidate: str, asked: Preference | None = None
) -> Comparison:
    """Under the candidate's judges, or failing that the baseline's."""
    evaluation = context.store.evaluation(suite.id, candidate)
    outcomes = baselines.outcomes_of(context, suite, evaluation)
    if baseline == candidate:
        return _gated(context, suite, outcomes, outcomes, asked)
    comparison = against_baseline(context, suite, outcomes, baseline, asked)
    if comparison.decision == "not_comparable" and (card := context.store.scorecard(suite.id, baseline)):
        alike = baselines.outcomes_of(context, suite, evaluation, like=card.judges)
        if alike.judges == card.judges:
            return against_baseline(context, suite, alike, baseline, asked)
    return comparison


def compare_freely(context: Context, suite: SuiteSpec, other: str, candidate: str) -> Comparison:
    """Only to look at, so the other may be one that ran some of the cases and could be no baseline."""
    store = context.store
    cards = store.scorecards(suite.id, {other, candidate})

    def make() -> Comparison:
        if (stored := store.find(suite.id, other)) is None or not stored.is_partial:
            return compare(context, suite, other, candidate)
        outcomes = baselines.outcomes_of(context, suite, store.evaluation(suite.id, candidate))
        before = baselines.outcomes_of(context, suite, stored, like=outcomes.judges, beside=outcomes.evaluation)
        return gate.compare(before, outcomes, suite.policy)

    if other not in cards:
        return make()
    state = [
        suite,
        *(card.created_at for card in cards.values()),
        *(store.scores.paths(suite.id, name) for name in cards),
        [store.preferences.paths(suite.id, name) for name in cards] if suite.policy.preference else None,
    ]
    return store.memo.get(("comparison", suite.id, other, candidate), make, state)
