"""Which alerts are due. The store remembers what was sent, so that a restart repeats none."""

import os
from dataclasses import dataclass
from datetime import datetime, timedelta

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation import loop
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.providers.transport import LATE, NO_ANSWER, Response, Transport
from everdict_dagster.records.base.errors import SetupError
from everdict_dagster.records.base.json import Json, dump_bytes
from everdict_dagster.records.results.scorecards import Scorecard

_LOOK_BACK = timedelta(days=1)
_WEBHOOK_SECONDS = 10


@dataclass(frozen=True)
class Due:
    key: str
    card: Scorecard


class Alerts:
    """Each row of the log is the `key` of an alert that was sent, or how many scorecards have been `seen` to."""

    def __init__(self, context: Context, suite: str) -> None:
        self._store, self._suite, self.scrub = context.store, suite, context.scrub
        self._log = context.store.suite_log("alerts", suite)

    def begin(self, seen: int | None) -> datetime:
        """Returns since when failures are news. Of the scorecards from before the first call, only the newest is."""
        if not self._log.table().num_rows:
            count = self._store.scorecard_count(self._suite)
            self._log.append({"seen": max(0, count - 1) if seen is None else min(seen, count)})
        began: datetime = self._log.table()["created_at"][0].as_py()
        return began - _LOOK_BACK

    def of_gates(self) -> tuple[list[Due], int]:
        """The gates that have come to a new red decision, and what to give `mark_seen` once all are sent."""
        seen, count = self._seen(), self._store.scorecard_count(self._suite)
        due = []
        for card in self._store.scorecards(self._suite, after=seen).values():
            if not (card.gate and card.gate.is_red):
                continue
            earlier = next(self._store.scorecard_history(self._suite, card.evaluation, before=seen), None)
            is_known = earlier and earlier.gate and earlier.gate.decision == card.gate.decision
            key = f"gate/{card.evaluation}/{card.gate.decision}/{seen}"
            if not (is_known or self.was_sent(key)):
                due.append(Due(key, card))
        # One that was stored meanwhile would be sent now, and again under the next count.
        return (due, count) if count == self._store.scorecard_count(self._suite) else self.of_gates()

    def was_sent(self, key: str) -> bool:
        return key in self._log.table()["key"].to_pylist()

    def mark_sent(self, due: Due) -> None:
        self._log.append({"key": due.key})

    def mark_seen(self, count: int) -> None:
        if count > self._seen():
            self._log.append({"seen": count})

    def _seen(self) -> int:
        return int(max(self._log.table()["seen"].drop_null().to_pylist(), default=0))


def post_to_webhook(variable: str, message: Json) -> None:
    """The URL is a secret, so an error holds neither it nor the reply, which may quote a part of it."""
    url = os.environ.get(variable, "").strip()
    if not url.startswith(("https://", "http://")):
        raise SetupError(f"The environment variable {variable} must hold the webhook's http or https URL.")

    async def post() -> Response:
        transport = Transport(url, {}, _WEBHOOK_SECONDS, Scrubber(named=[variable]))
        try:
            return await transport.post("", dump_bytes(message), {})
        finally:
            await transport.close()

    reply = loop.wait_for(post())
    if reply.status == LATE:
        raise SetupError(f"The webhook in {variable} did not answer in {_WEBHOOK_SECONDS} s.")
    if reply.status == NO_ANSWER:
        raise SetupError(f"The webhook in {variable} could not be reached: {reply.text.partition(':')[0]}.")
    if not 200 <= reply.status < 300:
        raise SetupError(f"The webhook in {variable} answered with status {reply.status}.")
