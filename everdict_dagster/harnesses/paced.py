"""Slowing an agent's runs down while its provider has an outage."""

import time

from everdict_dagster.harnesses.protocol import Harness
from everdict_dagster.providers import failures
from everdict_dagster.providers.pace import Pace
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run

_MOST_PAUSES = 7
"""In a row, about half a minute in all. After them the provider is down, and waiting only delays saying so."""


class PacedHarness:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self.prepare, self.close = harness.prepare, harness.close
        self._pace = _open_pace()
        self._pauses = 0
        self._paused_at = 0.0

    async def run(self, case: Case) -> Run:
        async with self._pace.turn():
            started = time.monotonic()
            run = await self._harness.run(case)
            if run.retry_after is None:
                self._pauses = 0
                self._pace.succeeded()
            elif self._pauses < _MOST_PAUSES and run.retry_after <= failures.LONGEST_WAIT_SECONDS:
                run.most_tries = failures.ATTEMPTS
                if started > self._paused_at:  # runs that were in flight together count once
                    self._pauses, self._paused_at = self._pauses + 1, time.monotonic()
                doubled = failures.FIRST_WAIT_SECONDS * 2 ** max(self._pauses - 1, 0)
                self._pace.push_back(max(run.retry_after or doubled, failures.FIRST_WAIT_SECONDS))
            else:
                self._pace = _open_pace()
        return run


def _open_pace() -> Pace:
    """With no slow start, since a run may take minutes."""
    pace = Pace()
    pace.succeeded()
    return pace
