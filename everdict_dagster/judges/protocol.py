"""What the evaluation loop needs of a judge."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Exchange, Execution, JudgeRef, Reason, Score
from everdict_dagster.records.specs.judge_base import Requirement

if TYPE_CHECKING:
    from everdict_dagster.providers.model import Model


class CannotJudgeError(Exception):
    """The run gets a visible skip, and the judge is not called."""

    def __init__(self, reason: Reason, detail: str) -> None:
        self.reason, self.detail = reason, detail


class Judge(Protocol):
    ref: JudgeRef
    requires: list[Requirement]
    model: "Model | None" = None
    """The one that it calls, directly or not."""
    parts: Sequence[str] = ("*",)
    """The names that it can give metrics under its own. `*` stands for any ending."""
    unavailable: str | None = None
    """Set if something that it refers to is not to be found."""
    reads_stored_output: bool = False
    """It looks up what people said of that very text, so reasoning is not taken out for it."""
    template: str | None = None
    """Its own prompt, whose slots the runs must be able to fill."""
    batch: bool = False
    """An evaluation asks its model through the provider's batch API. `score` itself always asks at once."""
    on_stderr: Callable[[str], None] | None = None
    """Set by whoever wants to watch what it logs."""

    def shown(self, run: Run) -> Any:
        """All that its scores may depend on: what a preview shows, and what an earlier verdict is found by."""

    async def score(self, shown: Any) -> Execution:
        """What goes wrong in one run is recorded in its execution, not raised."""

    @property
    def models(self) -> "list[Model]":
        """Every model that it may call."""
        return [self.model] if self.model else []

    @property
    def required_columns(self) -> Sequence[str]:
        """Those that it cannot do without, besides its template's."""
        return ()

    @property
    def stretch(self) -> int:
        """How many runs it takes in turn. Over 1 only if, as far as it can tell now, they take next to no time."""
        return 1

    async def score_in_turn(self, shown: Sequence[Any]) -> list[Execution]:
        """A `stretch` of them. It stops early if they turn out to take time."""
        return [await self.score(one) for one in shown]

    def prepare(self) -> None:
        """Raise SetupError if it cannot run at all, before any agent does."""
        return

    async def problems(self) -> list[str]:
        """What is sure to be wrong with it, as far as can be told with no run and at no cost."""
        return []

    def concurrency(self, asked: int) -> int:
        """How many runs it is worth giving it at once."""
        return asked

    def remember(self, exchanges: Mapping[str, Exchange]) -> None:
        """Offer it the replies that its own model calls got before."""
        return

    def has_replies_for(self, shown: Any) -> bool:
        """Whether it is sure that the replies that it remembers will do, so that scoring costs nothing."""
        return False

    def recalled(self, shown: Any) -> list[Score] | None:
        """Its scores, where a reply that it remembers gives them."""
        return None

    async def close(self) -> None:
        return
