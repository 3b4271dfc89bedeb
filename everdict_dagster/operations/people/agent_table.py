"""Several agents' stored outputs under one version of a judged set. No agent runs, and no scorecard changes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from everdict_dagster.judges.judged_items import matched
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.judgments import sets, stand_ins
from everdict_dagster.judgments.matching import OutputScore
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.people import stand_in
from everdict_dagster.operations.results import aliases, baselines
from everdict_dagster.operations.results.relabel import pooled, stored_runs
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.base.names import split_reference
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.data.builtins import JudgedItems
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import DatasetRef, Evaluation
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.results.judged_sets import AgentRow, AgentTable, SetFigure, StandIn, StandInLabel
from everdict_dagster.records.specs.judges import BuiltinJudgeSpec
from everdict_dagster.stats.summary import metric_estimate

_OF_LISTS = ("ndcgAtK", "weightedPrecisionAtK", "coverageAtK")
_OF_ANSWERS = ("weightedYesShare", "judgedCoverage")


@dataclass
class _Scored:
    evaluation: Evaluation
    runs: list[tuple[Case, OutputScore]] = field(default_factory=list)
    unscored: Counter[str] = field(default_factory=Counter)


def agent_table(
    context: Context, judged_set: DatasetRef, names: Sequence[str], *, k: int | None, judge: str | None
) -> AgentTable:
    evaluations = _evaluations(context, judged_set, names)
    config = _config(context, evaluations, k)
    plan = stand_in.plan_for(context, judged_set.id, judge) if judge else None
    cases = {case.id: case for case in context.store.cases(judged_set.digest)}
    agents = [_score(context, evaluation, cases, config) for evaluation in evaluations]
    rows = [_row(agent) for agent in agents]
    has_lists = any("coverageAtK" in row.metrics for row in rows)
    standing_in = None
    if plan:
        standing_in, completed = _stand_in(plan, agents)
        for place, agent in enumerate(agents):
            figures = _figures([(case, completed(case, score)) for case, score in agent.runs])
            shown = {name: figures[name] for name in (_OF_LISTS if has_lists else _OF_ANSWERS) if name in figures}
            rows[place] = rows[place].replace(with_stand_in=shown)
    lead = "ndcgAtK" if any("ndcgAtK" in row.metrics for row in rows) else "recall"
    rows.sort(key=lambda row: (bool(row.unscored), -row.metrics[lead].mean if lead in row.metrics else 1))
    return AgentTable(judged_set=judged_set, k=config.k, ranked_by=lead, agents=rows, stand_in=standing_in)


def _evaluations(context: Context, judged_set: DatasetRef, names: Sequence[str]) -> list[Evaluation]:
    """By default those over any version of the set, and of recorded outputs only this version's."""
    store = context.store
    using = (suite.id for suite in context.config.suites if split_reference(suite.dataset or "")[0] == judged_set.id)
    suites = list(dict.fromkeys([judged_set.id, *using]))
    if names:
        suites = list(dict.fromkeys([*suites, judged_set.judged_from or judged_set.id]))
        return [_named(context, suites, name) for name in dict.fromkeys(names)]
    over = [one for suite in suites for one in store.evaluations(suite) if one.judged_set]
    over = [one for one in over if one.judged_set and one.judged_set.id == judged_set.id]
    if not over:
        raise InputError(
            f"No evaluation is over {judged_set.id!r} yet. Run `everdict judged-set score {judged_set.id}`, "
            "or name stored ones as SUITE/NAME."
        )
    recorded = {(one.suite, baselines.recorded_name(one)) for one in over if one.judged_set == judged_set}
    return over + [found for suite, name in sorted(recorded) if name and (found := store.find(suite, name))]


def _named(context: Context, suites: list[str], reference: str) -> Evaluation:
    store = context.store
    suite, _, name = reference.rpartition("/")
    if suite or name in aliases.ALIASES:
        suite = suite or next(filter(store.evaluation_names, suites), suites[0])
        return store.evaluation(context.stored_suite(suite).id, aliases.named(context, suite, name))
    found = [one for suite in suites if (one := store.find(suite, name))]
    if len(found) > 1:
        raise InputError(f"Say which {name!r} you mean: {' or '.join(f'{one.suite}/{name}' for one in found)}.")
    if not found:
        raise NotFoundError("evaluation", name, (known for suite in suites for known in store.evaluation_names(suite)))
    return found[0]


def _config(context: Context, evaluations: list[Evaluation], k: int | None) -> JudgedItems:
    """One for all rows: that of the newest evaluation that `judged-items` scored."""
    given = {} if k is None else {"k": k}
    for evaluation in sorted(evaluations, key=lambda one: one.created_at, reverse=True):
        card = context.store.scorecard(evaluation.suite, evaluation.name)
        for ref in card.judges if card else ():
            if ref.is_pooled and isinstance(spec := context.resolve("judge", str(ref)), BuiltinJudgeSpec):
                return validated(JudgedItems, spec.config | given)
    return validated(JudgedItems, given)


def _score(context: Context, evaluation: Evaluation, cases: dict[str, Case], config: JudgedItems) -> _Scored:
    scored, seen = _Scored(evaluation), set()
    to_come = evaluation.runs
    made_from = defaultdict(list)  # a case that was judged in several runs is several of the set's
    for case in cases.values():
        made_from[case.id.rpartition("~")[0]].append(case)
    for run in stored_runs(context, evaluation):
        to_come -= 1
        for case in [cases[run.case.id]] if run.case.id in cases else made_from.get(run.case.id, ()):
            seen.add(case.id)
            _add(scored, run, case, config)
    if absent := len(cases) - len(seen):
        scored.unscored["The case has no run."] = absent
    elif to_come > 0:
        scored.unscored["The run is yet to be made."] = to_come
    return scored


def _add(scored: _Scored, run: Run, case: Case, config: JudgedItems) -> None:
    if _asked(case) != _asked(run.case) and not _only_named(case):
        scored.unscored["The case asks something else now."] += 1
    elif run.status != "completed":
        scored.unscored["The run did not complete."] += 1
    else:
        try:
            score = matched(run.output, case.judged, config)
        except CannotJudgeError as skip:
            scored.unscored[skip.detail] += 1
        else:
            scored.runs.append((run.case.replace(judged=case.judged) if _only_named(case) else case, score))


def _asked(case: Case) -> tuple[object, ...]:
    return case.request.strip(), case.messages, case.images


def _only_named(case: Case) -> bool:
    """Golden labels that came with no task know their case by its id alone."""
    return case.request == case.id


def _row(agent: _Scored) -> AgentRow:
    evaluation = agent.evaluation
    dataset = evaluation.dataset or evaluation.imported_into
    return AgentRow(
        suite=evaluation.suite,
        evaluation=evaluation.name,
        harness=evaluation.harness and str(evaluation.harness),
        ran_on=dataset and str(dataset),
        cases=len({case.id for case, _ in agent.runs}),
        unscored=dict(agent.unscored),
        metrics=_figures(agent.runs),
    )


def _figures(runs: list[tuple[Case, OutputScore]]) -> dict[str, SetFigure]:
    places: dict[str, int] = {}
    scores = [
        (places.setdefault(case.id, len(places)), Score(name, min(1.0, part / whole), weight=whole))
        for case, score in runs
        if case.judged
        for name, (part, whole) in sets.ratios(score, case.judged).items()
        if whole
    ]
    figures = {}
    for name, metric in pooled(scores, len(places)).items():
        if (estimate := metric_estimate(metric)).mean is not None:
            figures[name] = SetFigure(mean=estimate.mean, ci=estimate.ci, cases=int((metric.tally.weight > 0).sum()))
    return figures


def _stand_in(plan: Plan, agents: list[_Scored]) -> tuple[StandIn, Callable[[Case, OutputScore], OutputScore]]:
    """What the judge said, and a function that fills it in."""
    asked = [
        (case, name, item, stand_in.as_run(case, item))
        for agent in agents
        for case, score in agent.runs
        for name, item in stand_ins.open_items(score).items()
    ]
    scores = stand_in.ask(plan, {run.case.id: run for *_, run in asked})
    said: dict[str, dict[str, bool]] = defaultdict(dict)
    pool: dict[str, dict[str, bool]] = defaultdict(dict)
    labels = {}
    for case, name, item, run in asked:
        score = scores.get(run.case.id) or Score.not_recorded("")
        labels[run.case.id] = StandInLabel(case_id=case.id, item=item.value, passed=score.passed, reason=score.detail)
        if score.passed is not None:
            said[case.id][stand_ins.content_key(item)] = score.passed
            if item.rank is not None:
                pool[case.id][name] = score.passed or pool[case.id].get(name, False)

    def completed(case: Case, score: OutputScore) -> OutputScore:
        return stand_ins.with_stand_ins(score, said[case.id], pool[case.id])

    return StandIn(judge=str(plan.judges[0].ref), labels=list(labels.values())), completed
