"""Nights of an agent that passes each case by chance, through the gate and the spending of real ones."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.extents import Extent, trials_by_case
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.comparisons import Decision
from everdict_dagster.records.results.outcomes import Floats, Outcomes
from everdict_dagster.records.specs.project import GateSpec
from everdict_dagster.stats import spending
from everdict_dagster.stats.gate import Gate

_JUDGES = [JudgeRef(id="simulated", version="1", digest="", kind="builtin", gives_verdict=True)]


@dataclass(frozen=True)
class Night:
    decision: Decision
    runs: int


class Simulation:
    def __init__(self, gate: GateSpec, trials: int | None, chance: np.random.Generator) -> None:
        """With None for `trials`, they are `auto`."""
        self._gate, self._trials, self._chance = gate, trials, chance

    def baseline(self, chances: Floats) -> Outcomes:
        agent = self._agent(chances)
        outcomes = agent.extended(None)
        while self._trials is None and (extent := spending.for_a_baseline(outcomes, self._gate)):
            outcomes = agent.extended(extent)
        return outcomes

    def night(self, baseline: Outcomes, chances: Floats, *, stop_early: bool = False) -> Night:
        agent = self._agent(chances)
        outcomes = agent.extended(spending.first_look(len(chances), self._trials or 1, []) if stop_early else None)
        while extent := spending.for_a_candidate(baseline, outcomes, self._gate):
            outcomes = agent.extended(extent)
        return Night(Gate(baseline, outcomes, self._gate).ruling[0], outcomes.evaluation.runs)

    def _agent(self, chances: Floats) -> _Agent:
        cases, trials, name = len(chances), self._trials or 1, str(self._chance.integers(1 << 62))
        header = Evaluation(
            suite="s", name=name, cases=cases, runs=cases * trials, trials=trials, auto_trials=self._trials is None
        )
        return _Agent(header, chances, self._chance)


@lru_cache(maxsize=1)
def _case_ids(cases: int) -> list[str]:
    """Lists of the very same texts are told to be equal at once."""
    return list(map(str, range(cases)))


class _Agent:
    def __init__(self, header: Evaluation, chances: Floats, chance: np.random.Generator) -> None:
        self._header, self._chances, self._chance = header, chances, chance
        self._ids = _case_ids(len(chances))
        self._extents: list[Extent] = []
        self._runs, self._passed = np.zeros(len(chances)), np.zeros(len(chances))

    def extended(self, extent: Extent | None) -> Outcomes:
        self._extents += [extent] if extent else []
        evaluation = self._header.with_extents(self._extents)
        runs = np.full(len(self._ids), float(evaluation.extent.trials))
        if not evaluation.extent.is_even:
            runs[:] = trials_by_case(evaluation.name, self._ids, evaluation.extent)
        self._passed = self._passed + self._chance.binomial((runs - self._runs).astype(int), self._chances)
        self._runs, taken = runs, np.flatnonzero(runs)
        ids = self._ids if len(taken) == len(self._ids) else [self._ids[place] for place in taken]
        passed = self._passed[taken]
        return Outcomes(
            evaluation, _JUDGES, _JUDGES, ids, [""] * len(ids), runs[taken], passed, runs[taken] - passed, {}
        )
