"""Gathering a judge's requests, and submitting them so that no batch can be paid for and forgotten."""

import logging
import tempfile
import time
from collections.abc import Iterator
from functools import cached_property
from typing import IO

from everdict_dagster.operations.evaluation.batch_status import Tracker
from everdict_dagster.providers.failures import ModelError, is_passing
from everdict_dagster.records.base.json import Json, digest, dump_bytes
from everdict_dagster.records.data.runs import new_id
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.store.batches import Batch, Item

_BYTES_AROUND_A_REQUEST = 200
_NO_SUCH_ROUTE = (404, 405, 501)

_log = logging.getLogger(__name__)


class Outbox:
    def __init__(self, tracker: Tracker, judge: JudgeRef, worker: str, backfill: str | None, *, is_left: bool) -> None:
        self._is_left = is_left
        self._tracker, self._judge, self._worker, self._backfill = tracker, judge, worker, backfill
        self._items: list[tuple[Item, int]] = []  # with the length of its body
        self._refusal: str | None = None
        self.askers: dict[str, set[str]] = {}
        """For each key, the evaluations that await its reply."""

    @cached_property
    def _bodies(self) -> IO[bytes]:
        """On disk, since a backfill's prompts can fill gigabytes."""
        return tempfile.TemporaryFile()

    def add(self, item: Item, body: Json) -> None:
        self._items.append((item, self._bodies.write(dump_bytes(body))))
        self.askers[item.key] = {item.evaluation}

    async def submit(self) -> list[str]:
        """Returns the batches' tokens. One that is refused is recorded too, so that each run gets the reason."""
        if not self._items:
            return []
        with self._bodies as file:
            file.seek(0)
            return [
                await self._submit([item for item, _ in part], [file.read(length) for _, length in part])
                for part in self._parts()
            ]

    def _parts(self) -> Iterator[list[tuple[Item, int]]]:
        api, first, size = self._tracker.api, 0, 0
        for place, (_, length) in enumerate(self._items):
            size += length + _BYTES_AROUND_A_REQUEST
            if place > first and (place - first >= api.most_requests or size > api.most_bytes):
                yield self._items[first:place]
                first, size = place, length + _BYTES_AROUND_A_REQUEST
        yield self._items[first:]

    async def _submit(self, items: list[Item], bodies: list[bytes]) -> str:
        api, batches, model, judge = self._tracker.api, self._tracker.batches, self._tracker.model, self._judge
        batch = Batch(
            token=new_id(),
            judge=str(judge),
            digest=judge.digest,
            model=digest(model.identity),
            requests=len(items),
            worker=self._worker,
            backfill=self._backfill,
            at=time.time(),
            is_left=self._is_left,
            evaluations=sorted({name for item in items for name in self.askers[item.key]}),
        )
        try:
            draft = await api.draft(batch.token, bodies)
        except ModelError as failure:
            batch.failure = self._refused(failure)
            batches.intend(batch, items)
            return batch.token
        batch.clue = draft.clue
        batches.intend(batch, items)
        try:
            batches.note(batch, id=await api.create(draft))
            _log.info(f"Submitted the batch {batch.id} for {judge}. Requests: {len(items):,}.")
        except ModelError as failure:
            if failure.status in (429, 501) or not is_passing(failure.status):
                batches.note(batch, failure=self._refused(failure))
            else:
                batches.note(batch, error=str(failure))
        return batch.token

    def _refused(self, failure: ModelError) -> str:
        cause = str(failure).rstrip(".")
        if failure.status in _NO_SUCH_ROUTE:
            cause += ". It seems to have no batch endpoint: judge without `batch`"
        if failure.status in _NO_SUCH_ROUTE or not is_passing(failure.status, failure.body or ""):
            self._tracker.model.batch_refusal = cause
        return f"could not be submitted. {cause}."
