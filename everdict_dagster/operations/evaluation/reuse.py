"""Paying once for a verdict: a judge that is shown the same thing again gets the scores that it gave before."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from everdict_dagster.records.base.json import dump, fingerprint
from everdict_dagster.records.data.scores import Exchange, Execution

RECENT_EVALUATIONS = 10


class Verdicts:
    """One judge's measured results, by what it was shown."""

    def __init__(self, earlier: Iterable[Execution]) -> None:
        self._known: dict[str, Execution] = {}
        self._under_way: dict[str, asyncio.Event] = {}
        self.exchanges: dict[str, Exchange] = {}
        for execution in earlier:
            self._keep(execution)

    def _keep(self, execution: Execution) -> None:
        self._known.setdefault(execution.shown_key or "", execution.for_reuse())
        self.exchanges.update((exchange.key, exchange) for exchange in execution.exchanges)

    def find(self, key: str) -> Execution | None:
        return self._known.get(key)

    async def get(self, key: str, score: Callable[[], Awaitable[Execution]]) -> Execution:
        """Of several equal runs in flight, one is judged and the others wait for it."""
        while key in self._under_way:
            await self._under_way[key].wait()
        if known := self._known.get(key):
            return known
        self._under_way[key] = asyncio.Event()
        try:
            execution = await score()
            if execution.measured:
                self._keep(execution)
            return execution
        finally:
            self._under_way.pop(key).set()


def key_of(shown: object) -> str:
    return fingerprint(dump(shown).encode())
