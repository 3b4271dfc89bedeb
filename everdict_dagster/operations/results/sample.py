"""The random sample that people judge, and the pass rate that it corrects."""

import random
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from everdict_dagster.judgments.sets import deciding, weight_of
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.judgments import Judgment, JudgmentFilter
from everdict_dagster.records.results.scorecards import CorrectedRate, Scorecard
from everdict_dagster.records.specs.label_form import LabelForm
from everdict_dagster.stats.agreement import corrected_rate
from everdict_dagster.stats.estimates import Estimate
from everdict_dagster.store.parquet import Row
from everdict_dagster.store.run_index import PASSED, UNDECIDED, index_of

SMALLEST_SAMPLE = 10
_TIE = 1e-9


class Consensus(NamedTuple):
    value: float | None
    """People's weighted mean, on the form's scale. Under yes or no, the share of yes."""
    label: str | None
    """The choice that has the most weight, or `yes` or `no`. None for a tie, and on a scale."""
    passed: bool | None


def whole_judgments(context: Context, suite: str, evaluation: str | None = None) -> dict[str, list[Judgment]]:
    """The live judgments of whole outputs, by run."""
    by_run = defaultdict(list)
    for judgment in context.store.judgments.all(JudgmentFilter(suite=suite, evaluation=evaluation)):
        if judgment.is_of_whole:
            by_run[judgment.run_id].append(judgment)
    return dict(by_run)


def majority(judgments: list[Judgment], weights: Mapping[str, float]) -> bool | None:
    """None for a tie."""
    signs = {"yes": 1, "no": -1, "neither": 0}
    lead = sum(weight_of(one, weights) * signs[one.verdict] for one in deciding(judgments))
    return None if abs(lead) < _TIE else lead > 0


def form_of(context: Context, suite: str) -> LabelForm:
    """Yes or no for a judged set, and for a suite that has left the project file."""
    return next((spec.labels for spec in context.config.suites if spec.id == suite), LabelForm())


def consensus(judgments: list[Judgment], weights: Mapping[str, float], form: LabelForm | None) -> Consensus:
    """Of one item's judgments, newest first. A yes or no from before the form is a vote, and no point on its scale."""
    counted = [(one, weight) for one in deciding(judgments) if (weight := weight_of(one, weights)) > 0]
    passed = majority(judgments, weights)
    if form is None or form.is_yes_or_no:
        shares = [(one.share, weight) for one, weight in counted if one.share is not None]
        return Consensus(_mean(shares), {True: "yes", False: "no", None: None}[passed], passed)
    label = _leading([(one.label, weight) for one, weight in counted if one.label is not None])
    values = [(value, weight) for one, weight in counted if (value := value_in(form, one)) is not None]
    mean = _mean(values)
    if mean is not None and len(values) == len(counted):
        chosen = form.choices.get(label or "") if isinstance(form.choices, dict) else None
        passed = form.passes(mean if chosen is None else chosen)
    return Consensus(mean, label, passed)


def value_in(form: LabelForm, judgment: Judgment) -> float | None:
    """A 5 out of 5 is still the top once the scale goes to 10."""
    if isinstance(form.choices, dict) and judgment.label in form.choices:
        return form.choices[judgment.label or ""]
    if judgment.grade is None or form.bounds is None:
        return None
    low, high = form.bounds
    return round(low + judgment.grade * (high - low), 10)


def _mean(weighted: list[tuple[float, float]]) -> float | None:
    """Rounded, so that equal means tie in a ranking whatever order they were summed in."""
    total = sum(weight for _, weight in weighted)
    return round(sum(value * weight for value, weight in weighted) / total, 10) if weighted else None


def _leading(weighted: list[tuple[str, float]]) -> str | None:
    totals: dict[str, float] = defaultdict(float)
    for label, weight in weighted:
        totals[label] += weight
    leaders = [label for label, total in totals.items() if total > max(totals.values()) - _TIE]
    return leaders[0] if len(leaders) == 1 else None


def draw_sample(context: Context, evaluation: Evaluation, size: int) -> list[str]:
    """One run each of random cases. A sample only ever grows, so it cannot be drawn again until it suits."""
    store = context.store
    if size < SMALLEST_SAMPLE:
        raise InputError(f"A sample needs {SMALLEST_SAMPLE} runs or more. About 100 give a useful interval.")
    if (form := form_of(context, evaluation.suite)).passes_nothing:
        lacking = "a `passThreshold`" if form.scale else "values for their `choices`"
        raise InputError(f"A sample corrects the pass rate, so the suite's `labels` need {lacking}.")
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
    form = form_of(context, card.suite)
    if not (sample := store.sample(evaluation)) or form.passes_nothing:
        return card
    index, weights = index_of(store, evaluation, card.judges, card.voting), store.judgments.weights()
    judgments = {
        run_id: kept
        for run_id, group in store.judgments.by_run(sample, whole_only=True).items()
        if (kept := [one for one in group if not one.teaches])
    }
    people, judge, used, done = [], [], [], 0
    for run_id in sample:
        row = index.row_of.get(run_id)
        if row is not None and index.verdicts[row] != UNDECIDED:
            passed, has_output = bool(index.verdicts[row] == PASSED), index.has_output[row]
            if has_output and run_id not in judgments:
                break
            said = consensus(judgments[run_id], weights, form).passed if has_output else passed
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
