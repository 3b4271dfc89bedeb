"""Learning whether a batch has ended, also one whose id was never recorded, and waiting until it has."""

import logging
import time
from collections.abc import Mapping
from datetime import timedelta

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation import loop
from everdict_dagster.providers.batches import batch_api
from everdict_dagster.providers.failures import ModelError, is_passing
from everdict_dagster.providers.model import Model
from everdict_dagster.records.base.errors import SetupError, StoppedError
from everdict_dagster.store.batches import Batch, Batches

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 60.0
SETTLING_SECONDS = 20.0
"""A request whose sender has died may still be on its way, so one look at the provider's list proves nothing."""
_KEPT_SECONDS = 31 * 24 * 3600
"""Neither provider keeps results for longer."""
_FAILED_LOOKS = 10
_SECONDS_BETWEEN_NOTICES = 60

_log = logging.getLogger(__name__)


class AwaitingBatchError(StoppedError):
    """For a caller that does not wait."""

    def __init__(self, batches: list[Batch]) -> None:
        names = ", ".join(batch.name for batch in batches)
        super().__init__(f"The scores await a batch ({names}). Ask again once it has ended, and it is collected.")
        self.tokens = [batch.token for batch in batches]


class Tracker:
    """Of the batches of one model. With `gives_up`, one that the provider will not show is taken for lost."""

    def __init__(self, context: Context, suite: str, model: Model, *, gives_up: bool = False) -> None:
        self.model, self.api, self.batches = model, batch_api(model), Batches(context.store, suite)
        self._work, self._gives_up = context.store.work(suite), gives_up

    async def has_ended(self, token: str) -> bool:
        """Whether there is nothing more to wait for. Raises ModelError after an outage, else SetupError."""
        batch = self.batches.get(token)
        if not (batch.id or batch.failure or batch.is_closed):
            living, _ = self._work.workers(self._work.log.table())
            if any(row["worker"] == batch.worker for row in living):
                return False
            batch = self.batches.get(token)  # it may have finished just now
        if batch.failure or batch.is_closed:
            return True
        try:
            return await (self.api.has_ended(batch.id) if batch.id else self._recover(batch))
        except ModelError as failure:
            self.give_up_or_raise(batch, failure)
            return True

    def give_up_or_raise(self, batch: Batch, failure: ModelError) -> None:
        if is_passing(failure.status):
            raise failure
        if self.model.missing_key:
            raise SetupError(f"The batch {batch.name} cannot be collected. {self.model.missing_key}")
        if not (self._gives_up or time.time() - batch.at > _KEPT_SECONDS):
            raise SetupError(
                f"It cannot be told what became of the batch {batch.name}, which may be paid for, so its requests are "
                f"not sent again. {str(failure).rstrip('.')}. Use the key that submitted it, or give it up with "
                "`everdict rejudge --fresh`."
            )
        self.batches.note(batch, failure=f"was given up. {failure}")

    async def _recover(self, batch: Batch) -> bool:
        others = {other.id for other in self.batches.all() if other.id and other.token != batch.token}
        search = await self.api.find(batch.token, batch.clue, batch.requests, batch.at, others)
        if search.id:
            self.batches.note(batch, id=search.id)
            _log.info(f"Found the batch {search.id}, which was submitted and not recorded.")
            return await self.api.has_ended(search.id)
        if search.may_yet_tell or self.batches.note_missed(batch) < SETTLING_SECONDS:
            return False
        if batch.error:
            self.batches.note(batch, failure=f"could not be submitted. {batch.error}")
        else:
            self.batches.close(batch)
        return True

    def look(self, token: str) -> bool:
        """`has_ended`, from outside the event loop."""

        async def ask() -> bool:
            try:
                return await self.has_ended(token)
            finally:
                await self.model.close()

        return loop.wait_for(ask())


def wait_until_ended(awaited: Mapping[str, Tracker], *, waits: bool) -> None:
    """`awaited` is by token. No claim is held meanwhile, so another process may do the collecting."""
    left, pause, failed_looks = dict(awaited), FIRST_PAUSE, 0
    began, told = time.monotonic(), None
    while True:
        try:
            left = {token: tracker for token, tracker in left.items() if not tracker.look(token)}
            failed_looks = 0
        except ModelError as outage:
            failed_looks += 1
            if failed_looks >= _FAILED_LOOKS:
                raise StoppedError(f"{str(outage).rstrip('.')}. The same command collects the batch.") from outage
            _log.warning(f"It will be asked again. {outage}")
        if not left:
            return
        batches = [tracker.batches.get(token) for token, tracker in left.items()]
        if not waits:
            raise AwaitingBatchError(batches)
        if told is None or time.monotonic() - told > max(_SECONDS_BETWEEN_NOTICES, (told - began) / 4):
            told = time.monotonic()
            _log.info(_notice(batches))
        time.sleep(pause)
        pause = min(pause * 1.5, LONGEST_PAUSE)


def _notice(batches: list[Batch]) -> str:
    names = ", ".join(batch.id or "one whose id is not yet known" for batch in batches)
    age = timedelta(seconds=round(max(0, time.time() - min(batch.at for batch in batches))))
    return (
        f"Waiting for {'the batch' if len(batches) == 1 else 'the batches'} {names}, submitted {age} ago. "
        "That can take 24 hours. After Ctrl-C, the same command collects the results."
    )
