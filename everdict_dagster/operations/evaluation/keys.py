"""The names under which an orchestrator offers to evaluate a suite's harnesses as they are now."""

import re
from collections.abc import Collection
from functools import cached_property
from itertools import count

from everdict_dagster.operations.build import datasets
from everdict_dagster.operations.build.harnesses import Agent, build_agent, default_harness
from everdict_dagster.operations.build.users import with_user
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.opened_files import OpenedFiles
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.names import check_name
from everdict_dagster.records.data.evaluations import DatasetRef, Evaluation, HarnessRef
from everdict_dagster.records.specs.project import SuiteSpec

_NAMES_A_HARNESS = re.compile(r"([^@]+@(?:latest|[0-9a-f]{12}|v?[0-9]{1,3}(?:\.[0-9]+)*))(?:@|$)")
"""An id and what looks like a version. `nightly@monday` and `nightly@20270101` are only names."""


def _references(context: Context, suite: SuiteSpec) -> list[str]:
    return [variant for harness in suite.harnesses for variant in context.variants(harness)]


def harness_refs(context: Context, suite: SuiteSpec) -> list[HarnessRef]:
    return [build_agent(context, reference).ref for reference in _references(context, suite)]


def current_keys(context: Context, suite: SuiteSpec) -> list[str]:
    """One for each harness: `ID@VERSION`, and once that stands for an earlier state, `ID@VERSION@2` and so on."""
    taken = {*context.store.evaluation_names(suite.id), *context.store.pruned(suite.id)}
    keys, present = [], Present(context, suite)
    for agent in map(present.agent, _references(context, suite)):
        last, free = _last_and_free(str(agent.ref), taken)
        stored = context.store.find(suite.id, last) if last else None
        keys.append(stored.name if stored and not present.changes(stored, agent) else free)
    return keys


class Present:
    """The suite's agents and dataset as they are now, each read once."""

    def __init__(self, context: Context, suite: SuiteSpec) -> None:
        self._context, self._suite = context, suite
        self._agents: dict[str, Agent] = {}

    def agent(self, reference: str) -> Agent:
        if reference not in self._agents:
            agent, user = build_agent(self._context, reference), self._suite.user
            self._agents[reference] = with_user(self._context, agent, user) if user else agent
        return self._agents[reference]

    @cached_property
    def _dataset(self) -> DatasetRef:
        with datasets.read_dataset(self._context, self._suite) as dataset:
            return dataset.ref

    def changes(self, stored: Evaluation, agent: Agent) -> list[str]:
        """What keeps the evaluation from being resumed."""
        now = stored.replace(
            harness=agent.ref,
            dataset=self._dataset,
            user=agent.user.digest if agent.user else None,
            trials=self._suite.first_trials,
            auto_trials=self._suite.has_auto_trials,
        )
        return stored.differences(now) or OpenedFiles(self._context, stored).changed()

    def why_cannot_run(self, key: str) -> str | None:
        """For a key that lacks runs, and is not a watched file's."""
        context = self._context
        stored = context.store.find(self._suite.id, key)
        if stored and not stored.harness:
            return f"The import {key!r} is unfinished. Import its files again."
        try:
            check_name("an evaluation", key)
            # Any other name would run the suite's own harness, which nobody who types this one means.
            if not stored and (named := _NAMES_A_HARNESS.match(key)):
                self.agent(named[1])
            agent = self.agent(default_harness(context, self._suite, key))
        except InputError as cause:
            return str(cause)
        if stored and (changes := self.changes(stored, agent)):
            return f"The evaluation {key!r} cannot be resumed: {', '.join(changes)} changed since it began."
        return None


def _last_and_free(first: str, taken: Collection[str]) -> tuple[str | None, str]:
    last, key, numbers = None, first, count(2)
    while key in taken:
        last, key = key, f"{first}@{next(numbers)}"
    return last, key
