"""The random sample that people judge, and the pass rate that it corrects."""

import random
from collections import defaultdict

import numpy as np
import pyarrow as pa

from everdict_dagster.judgments.sets import deciding, weight_of
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.judgments import Judgment, JudgmentFilter
from everdict_dagster.records.results.calibration import CorrectedRate
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.stats.agreement import corrected_rate
from everdict_dagster.stats.estimates import Estimate
from everdict_dagster.store.parquet import Row
from everdict_dagster.store.run_index import PASSED, UNDECIDED, index_of

SMALLEST_SAMPLE = 10


def whole_judgments(context: Context, suite: str, evaluation: str | None = None) -> dict[str, list[Judgment]]:
    """The live judgments of whole outputs, by run."""
    by_run = defaultdict(list)
    for judgment in context.store.judgments.all(JudgmentFilter(suite=suite, evaluation=evaluation)):
        if judgment.is_of_whole:
            by_run[judgment.run_id].append(judgment)
    return dict(by_run)


def majority(judgments: list[Judgment], weights: dict[str, float]) -> bool | None:
    """None for a tie."""
    lead = sum(weight_of(one, weights) * (1 if one.verdict == "yes" else -1) for one in deciding(judgments))
    return None if abs(lead) < 1e-9 else lead > 0


def draw_sample(context: Context, evaluation: Evaluation, size: int) -> list[str]:
    """One run each of random cases. A sample only ever grows, so it cannot be drawn again until it suits."""
    store = context.store
    if size < SMALLEST_SAMPLE:
        raise InputError(f"A sample needs {SMALLEST_SAMPLE} runs or more. About 100 give a useful interval.")
    if store.scorecard(evaluation.suite, evaluation.name) is None:
        raise InputError(f"The evaluation {evaluation.name!r} is unfinished. Resume it first.")
    with store.read(evaluation) as reader:
        index = reader.run_index()

    def extend(_: pa.Table) -> tuple[list[Row], list[str]]:
        drawn, chance = store.sample(evaluation), random.SystemRandom()
        taken = set(drawn)
        left = [list(trials.values()) for trials in index.values() if taken.isdisjoint(trials.values())]
        more = [chance.choice(runs) for runs in chance.sample(left, max(0, min(len(left), size - len(drawn))))]
        rows = [{"suite": evaluation.suite, "evaluation": evaluation.name, "run_id": run_id} for run_id in more]
        return rows, drawn + more

    return store.suite_log("samples", evaluation.suite).commit(extend)


def with_correction(context: Context, card: Scorecard) -> Scorecard:
    """The sample counts in the order drawn, up to the first run that nobody has judged: skipping would bias it."""
    store = context.store
    evaluation = store.evaluation(card.suite, card.evaluation)
    if not (sample := store.sample(evaluation)):
        return card
    index, weights = index_of(store, evaluation, card.judges, card.voting), store.judgments.weights()
    judgments = store.judgments.by_run(sample, whole_only=True)
    people, judge, used, done = [], [], [], 0
    for run_id in sample:
        row = index.row_of.get(run_id)
        if row is not None and index.verdicts[row] != UNDECIDED:
            passed, has_output = bool(index.verdicts[row] == PASSED), index.has_output[row]
            if has_output and run_id not in judgments:
                break
            said = majority(judgments[run_id], weights) if has_output else passed
            people.append(0.5 if said is None else float(said))
            judge.append(float(passed))
            used.append(index.positions[row])
        done += 1
    passes, failures = (np.delete(counts, used) for counts in index.case_counts[:2])
    is_decided = passes + failures > 0
    unsampled = passes[is_decided] / (passes + failures)[is_decided]
    rate = (
        corrected_rate(np.array(people), np.array(judge), unsampled) if len(people) >= SMALLEST_SAMPLE else Estimate()
    )
    counted = (one for run_id in sample[:done] for one in judgments.get(run_id, ()))
    newest = max(counted, key=lambda one: one.created_at, default=None)
    held_back = sum(run_id in judgments for run_id in sample[done:])
    return card.replace(
        corrected=CorrectedRate(
            pass_rate=rate.mean,
            stderr=rate.stderr,
            ci=rate.ci,
            judged=done,
            drawn=len(sample),
            last_judgment=newest.id if newest else None,
            held_back=held_back,
            held_by=sample[done] if held_back else None,
        )
    )
