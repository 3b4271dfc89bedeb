"""`everdict judge align`: a judge that agrees better with people, or costs less, with held-out evidence of it."""

import re
from collections.abc import Sequence
from dataclasses import replace

from everdict_dagster.operations.build.models import Resolved, bind_model
from everdict_dagster.operations.context import Context, spec_adapter
from everdict_dagster.operations.people.alignment import choosing, figures
from everdict_dagster.operations.people.alignment.choosing import Candidate
from everdict_dagster.operations.people.alignment.labelled import (
    SPLITS,
    Labelled,
    labelled_runs,
    runs_of,
    shared_task_notes,
    splits_by_task,
)
from everdict_dagster.operations.people.alignment.looks import note_look
from everdict_dagster.operations.people.alignment.scoring import Scorer, limit_for, usable
from everdict_dagster.operations.people.alignment.search import CURRENT, Search, scored_by
from everdict_dagster.operations.people.calibrate import named_judge
from everdict_dagster.providers.model import Model
from everdict_dagster.providers.prices import price_of
from everdict_dagster.providers.protocols import Tokens
from everdict_dagster.records.base.errors import InputError, NotFoundError, SetupError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.names import split_reference
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.alignment import Alignment, Tried
from everdict_dagster.records.results.calibration import Split
from everdict_dagster.records.results.spend import Spend
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.records.specs.models import ModelRef
from everdict_dagster.records.specs.project import BudgetSpec, SuiteSpec
from everdict_dagster.records.specs.prompted_judges import ModelJudgeSpec
from everdict_dagster.reports.alignment import summary_of

_FEWEST_CASES = 8
_SEARCH_SHARE = 0.7
"""The rest of the budget is kept for test."""
_USUAL_CALL = Tokens(input=1000, output=100)


def align(
    context: Context,
    suite: SuiteSpec,
    wanted: str | JudgeSpec,
    *,
    evaluation: str | None,
    models: Sequence[str] | None,
    budget: BudgetSpec | None,
    ignore_cost: bool = False,
) -> Alignment:
    if context.caller:
        raise InputError("Only the operator can align a judge.")
    judge, spec = _judge(context, suite, wanted)
    everything = labelled_runs(context, suite, evaluation)
    labelled = [one for one in everything if one.people.passed is not None]
    parts = _parts(suite, labelled)
    train, dev, test = parts.values()
    others = _other_models(context, spec, models)
    specs = [spec, *(spec.replace(model=model) for model in others)] if spec else []
    limit = limit_for(suite, [usable(context, one) for one in specs], budget if specs else BudgetSpec())

    scorer = Scorer(context, suite, everything)
    search = Search(scorer, judge, train, dev)
    scorer.allow(limit)
    search.add(CURRENT, spec)
    if len({one.case_id for one in dev if one.run_id in search.candidates[0].reading.scores}) < _FEWEST_CASES:
        why = " ".join(search.notes)
        raise InputError(f"{search.candidates[0].reading.name} has scored too few of the labelled runs. {why}".strip())
    if not search.candidates[0].reading.said:
        search.notes.append("As it stands it has no pass mark, so it passes and fails nothing.")
    tasks = splits_by_task(everything, scorer.runs)
    search.notes += shared_task_notes(tasks)
    if isinstance(spec, ModelJudgeSpec):
        scorer.allow(_share_of(limit, _SEARCH_SHARE))
        if evaluation:  # the proposal will be held against the other evaluations' labels too
            everything = labelled_runs(context, suite, None)
            tasks = splits_by_task(everything, runs_of(context, suite, everything))
        search.vary(spec, others, {task for task, splits in tasks.items() if splits != {"train"}})
    else:
        search.notes.append("Only a threshold was tried: examples, rubrics and models are for a `model` judge.")
    choice = choosing.choice(search.candidates, dev, ignore_cost=ignore_cost)
    chosen, test = choice.chosen, test if choice.is_worth_testing else []

    def on_test(one: Candidate) -> Candidate:
        return replace(one, reading=scored_by(scorer, judge, one.spec, test, one.fitted, one.reading.basis)[0])

    scorer.allow(limit)
    before = on_test(search.candidates[0])
    after = before if chosen is search.candidates[0] else on_test(chosen)
    outcome = choosing.outcome_of(before, after, test)
    gain, gain_ci = (None, None) if after is before else choosing.gain(before, after, test)
    shared = after.reading.comparable(before.reading.comparable(test) or test)
    if not choosing.measures_enough(before, after, test) and after is not before:
        search.notes.append(f"{after.name} left too many test runs unscored to be proposed.")
    # A wording with no pass mark is a candidate only with its fitted threshold.
    shown = [one for one in search.candidates if one.name == CURRENT or one.reading.said or not one.reading.scores]
    result = Alignment(
        suite=suite.id,
        judge=before.reading.name,
        outcome=outcome,
        summary="",
        splits={name: len(runs) for name, runs in parts.items()},
        candidates=[_tried(one, dev, len(dev), suite) for one in shown],
        chosen=chosen.name,
        best=choice.best.name,
        gap=choice.gap,
        tested=choice.is_worth_testing,
        runs_backwards=choosing.runs_backwards(search.candidates[0].reading, train, dev),
        before=_tried(before, shared, len(test), suite),
        after=None if after is before else _tried(after, shared, len(test), suite),
        gain=gain,
        gain_ci=gain_ci,
        spec=None if outcome == "keep" else _proposal(context, chosen),
        threshold=None if outcome == "keep" else chosen.fitted,
        notes=search.notes,
        looks=note_look(scorer.logs, "judge align", [before.reading, after.reading], test),
        usage=Spend.of(scorer.budget.spent),
    )
    return result.replace(summary=summary_of(result))


def _judge(context: Context, suite: SuiteSpec, wanted: str | JudgeSpec) -> tuple[JudgeRef, JudgeSpec | None]:
    judge, source = named_judge(context, suite, wanted)
    if judge.is_intrinsic:
        return judge, None
    spec = context.resolve("judge", source) if isinstance(source, str) else source
    return usable(context, spec).ref, spec


def _parts(suite: SuiteSpec, labelled: list[Labelled]) -> dict[Split, list[Labelled]]:
    if not labelled:
        hint = "" if suite.labels.is_yes_or_no else " Its `labels` need values and a `passThreshold`."
        raise InputError(f"People have passed or failed no run of the suite {suite.id!r}.{hint}")
    parts = {name: [one for one in labelled if one.split == name] for name in SPLITS}
    for name, runs in parts.items():
        cases, passes = len({one.case_id for one in runs}), sum(bool(one.people.passed) for one in runs)
        if cases < _FEWEST_CASES or passes in (0, len(runs)):
            raise InputError(
                f"Train, dev and test each need {_FEWEST_CASES} labelled cases, with both passes and fails. In {name} "
                f"there are {cases}, and people passed {passes} of {len(runs)} runs. Cases that share a task share "
                "a split, so label more tasks: 100 is a start."
            )
    return parts


def _other_models(context: Context, spec: JudgeSpec | None, named: Sequence[str] | None) -> list[ModelRef]:
    """Those named. By default, the project's that have a key and a lower price, the cheapest first."""
    if not isinstance(spec, ModelJudgeSpec):
        if named:
            raise InputError("Other models can be tried only for a judge of the kind `model`.")
        return []

    def model_of(reference: str) -> Model:
        return Model(context.resolve("model", reference), context.scrub)

    if named is None:
        own = price_of(bind_model(context, spec.model, spec.provider, Resolved()).spec, _USUAL_CALL) or 0
        prices = {
            reference: price
            for declared in context.config.models
            if (price := price_of(declared, _USUAL_CALL)) is not None
            and price < own
            and not model_of(reference := declared.reference).missing_key
        }
        named = sorted(prices, key=prices.__getitem__)
    for reference in named:
        if missing := model_of(reference).missing_key:
            raise SetupError(missing)
    return [ModelRef(ref=name, version=version) for name, version in map(split_reference, dict.fromkeys(named))]


def _share_of(limit: BudgetSpec, share: float) -> BudgetSpec:
    return BudgetSpec(usd=limit.usd and limit.usd * share, tokens=limit.tokens and int(limit.tokens * share))


def _tried(candidate: Candidate, runs: Sequence[Labelled], total: int, suite: SuiteSpec) -> Tried:
    found = dict(figures.agreement_of(candidate.reading, runs, suite.labels, {}))
    found |= {"name": candidate.name, "threshold": candidate.fitted, "usd_per_run": candidate.usd_per_run}
    return Tried(**{name: found[name] for name in Tried.model_fields} | {"unmeasured": total - found["n"]})


def _proposal(context: Context, chosen: Candidate) -> dict[str, Json] | None:
    if (spec := chosen.spec) is None or "pass_threshold" not in type(spec).model_fields:
        return None
    threshold = chosen.fitted if chosen.fitted is not None else chosen.reading.threshold
    if threshold is not None:
        spec = spec.replace(pass_threshold=threshold)
    proposed = spec.replace(version=_next_version(context, spec)).to_json()
    spec_adapter("judge").validate_python(proposed)
    return {key: value for key, value in proposed.items() if key != "sourceDigest"}


def _next_version(context: Context, spec: JudgeSpec) -> str | None:
    """The next free one. With none, the judge's digest serves."""
    if not (match := re.fullmatch(r"(\d+)\.(\d+)\.\d+", spec.version or "")):
        return None
    minor = int(match[2])
    while True:
        version = f"{match[1]}.{(minor := minor + 1)}.0"
        try:
            context.find("judge", f"{spec.id}@{version}")
        except NotFoundError:
            return version
