"""Where an agent's JSON reply has its answer, and what else is read from it."""

from typing import Annotated

from pydantic import AfterValidator, Field

from everdict_dagster.records.base.json import Json, is_pointer
from everdict_dagster.records.base.record import Spec


def _a_pointer(text: str) -> str:
    if not is_pointer(text):
        raise ValueError(f"Expected a JSON Pointer, such as /reply or /choices/0/text, not {text!r}")
    return text


Pointer = Annotated[str, AfterValidator(_a_pointer)]


class ReplyPointers(Spec):
    answer: Pointer | None = None
    messages: Pointer | None = None
    """Chat messages, which tell the tool calls."""
    usage: Pointer | None = None
    """An object of token counts, or a list with one for each model call."""
    contexts: Pointer | None = None
    """The passages that were retrieved."""

    @property
    def has_pointers(self) -> bool:
        return (self.answer, self.messages, self.usage, self.contexts) != (None, None, None, None)


class StreamSpec(Spec):
    """How the events of a streamed reply make up the answer."""

    where: dict[Pointer, Json] = Field(default_factory=dict)
    """Only the events that have these values."""
    last: bool = False
    """Each event has the whole answer so far, and not a piece of it."""
