"""Asking a judge about items that nobody has judged. Each is a run of a suite of its own, so it is paid for once."""

from collections.abc import Mapping

from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.judgments.items import OutputItem
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.budget import raise_refusals
from everdict_dagster.operations.evaluation.intake import store_recorded
from everdict_dagster.operations.evaluation.pipeline import fill
from everdict_dagster.operations.evaluation.plan import Plan, make_plan
from everdict_dagster.records.base.errors import ConflictError, InputError, SetupError
from everdict_dagster.records.base.json import as_text, canonical, fingerprint
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import Case, case_digest
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.specs.project import SuiteSpec


def plan_for(context: Context, set_id: str, judge: str) -> Plan:
    """With the budget and the pace of the set's suite."""
    own, name = context.suite(set_id), f"{set_id}.stand-in"
    if any(suite.id == name for suite in context.config.suites):
        raise ConflictError(f"The suite {name!r} has the name under which a stand-in's labels are kept. Rename it.")
    plan = make_plan(context, SuiteSpec(id=name, judges=[judge], concurrency=own.concurrency, budget=own.budget))
    if plan.judges[0].ref.gives_verdict is False:
        raise InputError(f"The judge {plan.judges[0].ref} gives no pass or fail, so it cannot stand in for people.")
    return plan


def as_run(case: Case, item: OutputItem) -> Run:
    """The item as the whole answer to its case. The judge is shown none of people's labels."""
    asked = case.replace(judged=None, graders=[])
    key = fingerprint(canonical([case_digest(asked.to_json()), case.metadata, item.value]))
    trace = [*opening(asked), traces.message("assistant", as_text(item.value))]
    return Run(asked.replace(id=f"{case.id}~{key}"), trace, item.value)


def ask(plan: Plan, runs: Mapping[str, Run]) -> dict[str, Score]:
    """The overall score of each run, by its case's id."""
    [judge], store = plan.judges, plan.context.store
    scores: dict[str, Score] = {}
    holding: list[tuple[Evaluation, set[str]]] = []
    for evaluation in store.evaluations(plan.suite.id):
        scores |= {key: score for key, score in _scores(plan, evaluation).items() if score.status == "measured"}
        with store.read(evaluation) as reader:
            holding.append((evaluation, {key for (key,) in reader.rows(f"SELECT case_id FROM {reader.runs}")}))
    if not (lacking := runs.keys() - scores.keys()):
        return scores
    if judge.model and judge.model.missing_key:
        raise SetupError(judge.model.missing_key)
    plan.prepare(plan.judges)
    # One that also holds items that are no longer wanted would have those paid for too.
    asking = []
    for evaluation, keys in holding:
        if (unscored := keys - scores.keys()) and unscored <= lacking:
            asking.append(evaluation)
            lacking -= unscored
    if lacking:
        name = f"items-{fingerprint(canonical(sorted(lacking)))[:12]}"
        asking.append(store_recorded(plan, name, (Recorded(name, runs[key]) for key in sorted(lacking))))
    store.registry.register(plan.entries)
    fill(plan, asking, plan.judges)
    for evaluation in asking:
        plan.finish(evaluation)
        scores = _scores(plan, evaluation) | scores
    raise_refusals([judge.model])
    return scores


def _scores(plan: Plan, evaluation: Evaluation) -> dict[str, Score]:
    judge = plan.judges[0].ref
    with plan.context.store.read(evaluation, [judge]) as reader:
        return {one.case_id: one.score for one in reader.score_records() if one.score.metric == judge.metric}
