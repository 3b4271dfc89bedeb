"""Pairing two evaluations' runs, and reading what a pairwise judge has said of the pairs."""

from dataclasses import dataclass

from everdict_dagster.operations.build.judges import judge_refs
from everdict_dagster.operations.context import Context
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.results.preferences import Pair, Preference
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.stats.preference import summarize


@dataclass(frozen=True)
class _Side:
    trial: int
    run_id: str
    case_digest: str


def preference_of(
    context: Context, judge: JudgeRef, baseline: Evaluation, candidate: Evaluation, alpha: float
) -> Preference:
    """From the store alone. A pair that has not been judged is unmeasured."""
    before, after = _runs_by_case(context, baseline), _runs_by_case(context, candidate)
    known, cost = stored_pairs(context, candidate.suite, baseline.name, candidate.name, judge.digest)
    not_yet = f"Run `everdict compare {candidate.suite} {baseline.name} {candidate.name} --judge {judge.id}`."
    pairs, changed = [], 0
    for case_id in filter(before.__contains__, after):
        if len({run.case_digest for run in (before[case_id][0], after[case_id][0])} - {""}) > 1:
            changed += 1
            continue
        pairs += [
            known.get((old.run_id, new.run_id))
            or Pair(
                case_id=case_id,
                trial=new.trial,
                run_id=new.run_id,
                baseline_trial=old.trial,
                baseline_run_id=old.run_id,
                problem=f"It has not been judged. {not_yet}",
            )
            for old, new in _paired(before[case_id], after[case_id])
        ]
    return summarize(judge, pairs, alpha).replace(
        changed=changed,
        absent=0 if candidate.is_partial else len(before.keys() - after.keys()),
        calls=cost.calls,
        usd=None if cost.unpriced_calls else round(cost.known_usd, 10),
    )


def stored_pairs(
    context: Context, suite: str, baseline: str, candidate: str, judge_digest: str
) -> tuple[dict[tuple[str, str], Pair], Usage]:
    """By their runs' ids, and what they cost. Each was asked in both orders, so the reversed comparison's count too."""
    own, cost = context.store.queries.pairs((suite, candidate, baseline, judge_digest))
    known = {pair.run_ids: pair for pair in own}
    if baseline != candidate:
        others, their_cost = context.store.queries.pairs((suite, baseline, candidate, judge_digest))
        cost.add(their_cost)
        for pair in map(Pair.reversed, others):
            if pair.outcome != "unmeasured" or pair.run_ids not in known:
                known[pair.run_ids] = pair
    return known | {pair.run_ids: pair for pair in own if pair.outcome != "unmeasured"}, cost


def deciding_pairs(context: Context, suite: SuiteSpec, card: Scorecard) -> list[Pair] | None:
    """Those of its gate, where no judge gives verdicts and a preference stands in for them."""
    if card.voters or not card.gate or not suite.policy.preference:
        return None
    if not (card.gate.preference and card.gate.baseline):
        return []
    before, after = (context.store.find(suite.id, name) for name in (card.gate.baseline, card.evaluation))
    if not (before and after):
        return []
    [judge] = judge_refs(context, [suite.policy.preference.judge])
    as_it_was = judge.replace(digest=card.gate.preference.judge_digest)
    return preference_of(context, as_it_was, before, after, card.gate.alpha).pairs


def _paired(before: list[_Side], after: list[_Side]) -> list[tuple[_Side, _Side]]:
    """Trial with trial. The side with fewer starts over, so that every run counts."""
    return [(before[n % len(before)], after[n % len(after)]) for n in range(max(len(before), len(after)))]


def _runs_by_case(context: Context, evaluation: Evaluation) -> dict[str, list[_Side]]:
    runs: dict[str, list[_Side]] = {}
    with context.store.read(evaluation) as reader:
        query = f"SELECT case_id, trial, run_id, case_digest FROM {reader.runs} ORDER BY position, trial"
        for case_id, *side in reader.rows(query):
            runs.setdefault(case_id, []).append(_Side(*side))
    return runs
