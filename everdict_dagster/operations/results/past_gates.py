"""Past gate decisions, made again with another judge in the place of one. Nothing is run or stored."""

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.sides import sides_of
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.comparisons import Comparison, PastGate
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.stats import gate
from everdict_dagster.store import tallies


class _CannotTellError(Exception):
    pass


def past_gates(context: Context, suite: SuiteSpec, before: JudgeRef, after: JudgeRef) -> list[PastGate]:
    """For each gated evaluation, its last decision by `before`, against the baseline and the rules that it had."""
    found, replay = [], _Replay(context, suite, before, after)
    for name in context.store.evaluation_names(suite.id):
        gated = [card for card in context.store.scorecard_history(suite.id, name) if card.gate]
        card = next((one for one in gated if any(judge.digest == before.digest for judge in one.judges)), None)
        if not (shown := card or next(iter(gated), None)) or not shown.gate:
            continue
        past = PastGate(evaluation=name, baseline=shown.gate.baseline, before=shown.gate.decision)
        try:
            if card is None:
                raise _CannotTellError(f"{before} had no part in it.")
            again = replay.decide(card, shown.gate)
            found.append(past.replace(after=again.decision, reasons=again.reasons))
        except _CannotTellError as why:
            found.append(past.replace(reasons=[str(why)]))
    return found


class _Replay:
    def __init__(self, context: Context, suite: SuiteSpec, before: JudgeRef, after: JudgeRef) -> None:
        self._context, self._suite, self._before, self._after = context, suite, before, after
        self._baselines: dict[tuple[str, ...], Outcomes] = {}

    def decide(self, card: Scorecard, past: Comparison) -> Comparison:
        before, after, policy = self._before, self._after, card.gate_policy or self._suite.policy
        if before.metric != after.metric and any(
            f"{name}:".startswith(f"{before.metric}:") for name in (*policy.metrics, *policy.floors)
        ):
            raise _CannotTellError(f"Its gate names {before.metric}, which {after} does not give.")
        swapped = {one.digest: one for one in (after if old.digest == before.digest else old for old in card.judges)}
        judges = list(swapped.values())
        candidate = self._outcomes(card.evaluation, judges)
        if past.baseline_began is None and past.baseline in (None, card.evaluation):
            alone = gate.without_baseline(candidate, policy, is_baseline=past.baseline is not None)
            # New traffic has no baseline to pair with, and passes by its floors.
            is_met = (past.decision, alone.decision) == ("pass", "no_baseline")
            return alone.replace(decision="pass", reasons=past.reasons) if is_met else alone
        if past.baseline == card.evaluation or (stored := sides_of(self._context, card, past).baseline) is None:
            raise _CannotTellError("Its baseline is a file or was pruned, so it cannot be scored again.")
        if (key := (stored.evaluation, *swapped)) not in self._baselines:
            self._baselines[key] = self._outcomes(stored.evaluation, judges)
        baseline = self._baselines[key]
        if past.preference:
            is_gated = policy.preference is not None
            return gate.with_preference(baseline, candidate, policy, past.preference, is_gated=is_gated)
        return gate.compare(baseline, candidate, policy)

    def _outcomes(self, name: str, judges: list[JudgeRef]) -> Outcomes:
        store, suite, before, after = self._context.store, self._suite, self._before, self._after
        voters = suite.verdict
        if voters and {before.id, before.metric} & set(voters):
            voters = [*voters, after.id]
        with store.read(store.evaluation(suite.id, name), judges) as reader:
            if not reader.is_scored():
                raise _CannotTellError(f"{name} lacks scores. Run `everdict rejudge {suite.id} --judge {after}`.")
            return tallies.outcomes(reader, voters)
