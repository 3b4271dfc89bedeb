"""Keeping this process's calls within its part of a budget."""

import asyncio
from contextvars import ContextVar
from typing import Protocol

from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.project import BudgetSpec

UNPRICED = "A budget in dollars cannot be kept, since a model call had no known price"
_NOTHING, _NO_LIMIT = BudgetSpec.model_construct(usd=0, tokens=0), BudgetSpec.model_construct()


class Account(Protocol):
    """A ledger that other processes draw on too."""

    spent: Usage

    def draw(self, spent: Usage) -> BudgetSpec:
        """Enter what this process has spent, and get what it may spend in all. It blocks."""


class Budget:
    """Calls are admitted one by one and charged afterwards, so only those in flight can overshoot."""

    def __init__(self, limit: BudgetSpec | None = None, account: Account | None = None) -> None:
        self._limit, self._account = limit or _NO_LIMIT, account
        self._allowed = _NOTHING if account else self._limit
        self._drawing = asyncio.Lock()
        self.spent = account.spent if account else Usage()
        self.refusal: str | None = None

    @property
    def has_limit(self) -> bool:
        return self._limit.usd is not None or self._limit.tokens is not None

    def charge(self, usage: Usage) -> None:
        self.spent.add(usage)

    async def correct(self, estimate: Usage, cost: Usage) -> None:
        """Put what a call cost in place of the estimate that was charged for it earlier, perhaps by another process."""
        async with self._drawing:
            if self._account and self._allowed is _NOTHING:  # an account counts only once it has been drawn on
                self._allowed = await asyncio.to_thread(self._account.draw, self.spent.copy())
        self.spent.add(cost)
        self.spent.known_usd -= estimate.known_usd
        self.spent.input_tokens -= estimate.tokens

    async def admit(self) -> bool:
        if self._limit.usd is not None and self.spent.unpriced_calls:
            self.refusal = self.refusal or UNPRICED
        while not self.refusal and self._shortfall(self.spent):
            async with self._drawing:
                if self.refusal or not self._shortfall(spent := self.spent.copy()):
                    continue
                if self._account:
                    self._allowed = await asyncio.to_thread(self._account.draw, spent)
                self.refusal = self._shortfall(spent)
        return not self.refusal

    def _shortfall(self, spent: Usage) -> str | None:
        limit, allowed = self._limit, self._allowed
        if limit.usd is not None and (over := spent.known_usd - (allowed.usd or 0)) >= 0:
            return f"The budget of ${limit.usd:g} is used up (${limit.usd + over:.4f} spent)"
        if limit.tokens is not None and (excess := spent.tokens - (allowed.tokens or 0)) >= 0:
            return f"The budget of {limit.tokens:,} tokens is used up ({limit.tokens + excess:,} spent)"
        return None


_current: ContextVar[Budget | None] = ContextVar("everdict_budget", default=None)


def spend_from(budget: Budget) -> None:
    """For the rest of this task, and for the tasks and agent threads that it starts."""
    _current.set(budget)


def current_budget() -> Budget:
    return _current.get() or Budget()
