"""`everdict import`: recorded runs in, to their scorecard."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.traces.reading import read_runs
from everdict_dagster.operations.build import datasets
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.complete import complete
from everdict_dagster.operations.evaluation.intake import store_recorded
from everdict_dagster.operations.evaluation.plan import Plan, make_plan
from everdict_dagster.providers.prices import fill_list_prices
from everdict_dagster.records.base.errors import EverdictWarning
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.records.specs.project import SuiteSpec


def import_runs(
    context: Context,
    suite: SuiteSpec,
    files: Sequence[Path],
    *,
    name: str,
    mapping: Mapping[str, str],
    where: Mapping[str, str],
    fresh: bool,
    baseline: str | None,
) -> Scorecard:
    plan = make_plan(context, suite, evaluations=[name], baseline=baseline, fresh=fresh)
    plan.prepare(plan.judges)
    return complete(plan, bring_in(plan, name, read_runs(files, mapping, where, suite.traces, suite.labels)))


def bring_in(plan: Plan, name: str, runs: Iterable[Recorded]) -> Evaluation:
    context, dataset = plan.context, plan.suite.dataset
    recorded = _priced(runs)
    if dataset is None:
        return store_recorded(plan, name, _counting_tasks(recorded))
    cases = {case.id: case for case in datasets.cases_of(context, dataset)}
    return store_recorded(
        plan, name, _counting_tasks(_joined(recorded, cases)), cases, datasets.judged_set(context, dataset)
    )


def _counting_tasks(runs: Iterable[Recorded]) -> Iterator[Recorded]:
    lacking = 0
    for recorded in runs:
        lacking += not recorded.run.case.task.strip()
        yield recorded
    if lacking:
        problem = f"Runs with no task, which are judged without one: {lacking}. Name its column with --map task=COLUMN."
        warnings.warn(problem, EverdictWarning, stacklevel=1)


def _priced(runs: Iterable[Recorded]) -> Iterator[Recorded]:
    for recorded in runs:
        fill_list_prices(recorded.run.trace)
        yield recorded


def _joined(runs: Iterable[Recorded], cases: Mapping[str, Case]) -> Iterator[Recorded]:
    """A run gets its case of the dataset, with what its own row says on top. A row number alone proves nothing."""
    by_task = {case.task.strip(): case for case in cases.values()}
    strangers = reworded = 0
    for recorded in runs:
        run = recorded.run
        case = cases.get(run.case.id)
        if not recorded.has_case_id and run.case.task and not (case and case.task == run.case.task):
            case = by_task.get(run.case.task.strip())
        if case:
            reworded += run.has_fixed_task and run.case.task.strip() not in ("", case.task.strip())
            own = {field: value for field in ("expected", "milestones", "tags") if (value := getattr(run.case, field))}
            if case.choices and own.get("expected", "").isdigit():  # the dataset has settled which choice that is
                del own["expected"]
            run.case, run.has_fixed_task = case.replace(**own, metadata=case.metadata | run.case.metadata), True
            if not traces.first_request(run.trace):
                run.trace.insert(0, traces.message("user", case.task))
        strangers += case is None
        yield recorded
    if strangers:
        problem = f"Runs that match no case of the dataset by id or task, and are judged without one: {strangers}."
        warnings.warn(problem, EverdictWarning, stacklevel=1)
    if reworded:
        problem = f"Runs whose own task is not that of the dataset's case with their id, which is used: {reworded}."
        warnings.warn(problem, EverdictWarning, stacklevel=1)
