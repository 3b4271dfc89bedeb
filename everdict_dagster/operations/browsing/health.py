"""`everdict health`: which cases never pass, always pass, are flaky, or tell systems apart."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

import numpy as np

from everdict_dagster.operations.browsing.alike import alike
from everdict_dagster.operations.browsing.runs import row_facts
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.results.leaderboards import CaseHealth, Health, SuiteHealth
from everdict_dagster.records.results.outcomes import Outcomes
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.stats import ranking
from everdict_dagster.store.run_index import index_of


def suite_health(context: Context, suite: SuiteSpec, names: Sequence[str]) -> SuiteHealth:
    found = alike(context, suite, names)
    newest = found.outcomes[-1]
    if not newest.voters:
        raise InputError("No judge passes or fails these runs. Give one a `passThreshold`, and rejudge.")
    systems: dict[str, list[Outcomes]] = {}
    for one in found.outcomes:  # two evaluations of one version of an agent are repeats of one system
        systems.setdefault(str(one.evaluation.harness or one.evaluation.name), []).append(one)
    passed, failed, runs = (
        np.array([sum(getattr(one, counts) for one in repeats) for repeats in systems.values()])
        for counts in ("passed", "failed", "runs")
    )
    shares = ranking.rates(passed, failed)
    cases = [
        CaseHealth(
            case_id=case_id,
            health=ranking.health(passed[:, place], failed[:, place], suite.policy.alpha),
            passed=int(passed[:, place].sum()),
            failed=int(failed[:, place].sum()),
            undecided=int((runs[:, place] - passed[:, place] - failed[:, place]).sum()),
            discrimination=discrimination,
            task=task,
            pass_rates={
                system: None if np.isnan(share) else share
                for system, share in zip(systems, shares[:, place].tolist(), strict=True)
            },
        )
        for place, (case_id, task, discrimination) in enumerate(
            zip(newest.case_ids, _tasks(context, newest), ranking.discrimination(shares), strict=True)
        )
    ]
    counts = Counter(case.health for case in cases)
    return SuiteHealth(
        suite=suite.id,
        systems={system: [one.evaluation.name for one in repeats] for system, repeats in systems.items()},
        counts={health: counts[health] for health in get_args(Health)},
        has_repeats=bool((passed + failed > 1).any()),
        cases_left_out=found.cases_left_out,
        left_out=found.left_out,
        cases=cases,
    )


def _tasks(context: Context, outcomes: Outcomes) -> list[str]:
    index = index_of(context.store, outcomes.evaluation, outcomes.judges, outcomes.voters)
    rows = index.positions.searchsorted([index.position_of[case] for case in outcomes.case_ids]).tolist()
    return [facts["task"] for facts in row_facts(index, rows)]
