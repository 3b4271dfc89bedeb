"""The one wrapper round every harness, whether it is under test or a judge: metering, scrubbing and redaction."""

import asyncio
from collections.abc import Callable

from everdict_dagster.harnesses.cleaning import Cleaner
from everdict_dagster.harnesses.protocol import Harness
from everdict_dagster.providers.budget import Budget, current_budget, spend_from
from everdict_dagster.providers.prices import fill_list_prices
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.traces import Usage, of_kind

KEPT_ERROR_CHARS = 8000


class GuardedHarness:
    def __init__(self, harness: Harness, cleaner: Cleaner) -> None:
        self._harness, self._cleaner = harness, cleaner

    @property
    def scrub(self) -> Scrubber:
        return self._cleaner.scrub

    def with_inner(self, wrap: Callable[[Harness], Harness]) -> GuardedHarness:
        return GuardedHarness(wrap(self._harness), self._cleaner)

    def prepare(self) -> None:
        self._cleaner.check()
        try:
            self._harness.prepare()
        except InputError as failure:
            if (told := self._cleaner.scrub(str(failure))) == str(failure):
                raise
            raise InputError(told) from None  # its cause quotes the secret too

    async def run(self, case: Case) -> Run:
        budget = current_budget()
        spend_from(Budget())  # the run is charged once, as its trace tells it
        try:
            run = await self._harness.run(case)
        finally:
            spend_from(budget)
        fill_list_prices(run.trace)
        budget.charge(Usage.of_trace(run.trace))
        if run.user_digest:
            budget.charge(Usage.of_user(run.trace))
        if self._cleaner.has_hook:  # which may be slow
            run = await asyncio.to_thread(self._cleaner.run, run)
        else:
            run = self._cleaner.run(run)
        if run.error:  # only now, since a cut through a secret would leave a piece that nothing recognises
            run.error = _shortened(run.error)
            for event in of_kind(run.trace, "error"):
                event["message"] = _shortened(event["message"])
        return run

    async def close(self) -> None:
        await self._harness.close()


def _shortened(error: str) -> str:
    """The start has the message, and the end the place."""
    if (cut := len(error) - KEPT_ERROR_CHARS) <= 0:
        return error
    return f"{error[: KEPT_ERROR_CHARS // 2]}\n[... {cut:,} characters cut ...]\n{error[-KEPT_ERROR_CHARS // 2 :]}"
