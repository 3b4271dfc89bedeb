"""A limit on what one evaluation may spend."""

from contextvars import ContextVar

from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.project import BudgetSpec


class Budget:
    """Calls are admitted one by one and settled afterwards, so only those in flight can overshoot."""

    def __init__(self, limit: BudgetSpec | None = None, spent: Usage | None = None, *, shares: int = 1) -> None:
        """Processes that work side by side each get one of the `shares` of what is left."""
        self.limit, self.spent = limit, spent or Usage()
        self._shares, self._own = shares, Usage()
        self.refused = False

    def charge(self, usage: Usage) -> None:
        self.spent.add(usage)
        self._own.add(usage)

    def admit(self) -> bool:
        self.refused = self.refused or self._reason() is not None
        return not self.refused

    def _reason(self) -> str | None:
        if self.limit is None:
            return None
        others = self._shares - 1
        usd = self.spent.known_usd + others * self._own.known_usd
        if self.limit.usd is not None and usd >= self.limit.usd:
            return f"The budget of ${self.limit.usd:g} is used up (${self.spent.known_usd:.4f} spent)"
        if self.limit.usd is not None and self.spent.unpriced_calls:
            return "A budget in dollars cannot be kept, since a model call had no known price"
        if self.limit.tokens is not None and self.spent.tokens + others * self._own.tokens >= self.limit.tokens:
            return f"The budget of {self.limit.tokens:,} tokens is used up ({self.spent.tokens:,} spent)"
        return None

    def __str__(self) -> str:
        return self._reason() or "The budget is not used up"


_current: ContextVar[Budget | None] = ContextVar("everdict_budget", default=None)


def spend_from(budget: Budget) -> None:
    """For the rest of this task, and for the tasks and agent threads that it starts."""
    _current.set(budget)


def current_budget() -> Budget:
    return _current.get() or Budget()
