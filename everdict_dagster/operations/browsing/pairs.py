"""What pairwise judges have said of an evaluation's runs, beside those of the evaluation that it is held against."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from everdict_dagster.operations.build.judges import judge_refs
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.preferences import stored_pairs
from everdict_dagster.operations.results.sides import Sides
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.results.cases import Lane
from everdict_dagster.records.results.preferences import Pair


@dataclass(frozen=True)
class JudgedPair:
    judge: str
    baseline: str
    pair: Pair

    @property
    def loss(self) -> str | None:
        return f"{self.judge} prefers {self.baseline}: {self.pair.why_lost}" if self.pair.outcome == "loss" else None

    @property
    def lane(self) -> Lane:
        pair, metric = self.pair, f"{self.judge} against {self.baseline}"
        if pair.baseline_trial != pair.trial:
            metric += f", trial {pair.baseline_trial}"
        said = {"Shown as B": pair.reason, "Shown as A": pair.swapped_reason}
        unasked = {"equal": "The two runs are equal.", "crash": "A run that crashed loses."}.get(pair.basis)
        detail = unasked or "\n".join(f"{place}: {reason}" for place, reason in said.items() if reason)
        if pair.outcome == "unmeasured":
            score = Score.unmeasured(metric, "grader_error", pair.problem or "")
        else:
            score = Score(metric, label=pair.outcome, detail=detail)
        return Lane(judge=metric, kind="pairwise", metric=metric, votes=False, scores=[score])


def pairs_by_run(context: Context, sides: Sides) -> dict[str, list[JudgedPair]]:
    found = defaultdict(list)
    for one in _judged_pairs(context, sides):
        found[one.pair.run_id].append(one)
    return dict(found)


def _judged_pairs(context: Context, sides: Sides) -> Iterator[JudgedPair]:
    """By the project's pairwise judges, and by the gate's as it was then."""
    if sides.baseline is None:
        return
    declared = [spec.reference for spec in context.config.judges if spec.kind == "pairwise"]
    judges = {judge.digest: str(judge) for judge in judge_refs(context, declared)}
    if sides.comparison and (preference := sides.comparison.preference):
        judges[preference.judge_digest] = preference.judge
    baseline = sides.baseline.evaluation
    for digest, judge in judges.items():
        pairs, _ = stored_pairs(context, sides.card.suite, baseline, sides.card.evaluation, digest)
        yield from (JudgedPair(judge, baseline, pair) for pair in sorted(pairs.values(), key=_trials))


def _trials(pair: Pair) -> tuple[int, int]:
    return pair.trial, pair.baseline_trial
