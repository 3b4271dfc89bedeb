"""The answer inside what an agent framework returns. No framework is imported."""

import dataclasses
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from everdict_dagster.harnesses.sources import is_installed


class Result(NamedTuple):
    answer: Any
    messages: Any = None
    """This run's, if the framework keeps them."""


def _agents_sdk(result: Any) -> Result:
    if not getattr(result, "is_complete", True):
        raise TypeError("The streamed run is not over. Go through its `stream_events()` before you return it.")
    return Result(result.final_output, [item.to_input_item() for item in result.new_items])


_READERS: dict[tuple[str, str], Callable[[Any], Result]] = {
    ("agents", "RunResultBase"): _agents_sdk,
    ("pydantic_ai", "AgentRunResult"): lambda result: Result(result.output, result.new_messages()),
    ("crewai", "CrewOutput"): lambda result: Result(result.pydantic or result.json_dict or result.raw),
    ("crewai", "LiteAgentOutput"): lambda result: Result(result.pydantic or result.raw),
}
"""By package and class."""


def result_in(returned: object) -> Result | None:
    for kind in type(returned).__mro__:
        if reader := _READERS.get((kind.__module__.partition(".")[0], kind.__name__)):
            return reader(returned)
    if isinstance(returned, dict) and "messages" in returned and returned.get("structured_response") is not None:
        return Result(returned["structured_response"], returned["messages"])  # the state of a LangChain agent
    return None


def check_is_an_answer(value: object) -> None:
    """A model or dataclass of the user's is a structured answer. A library's holds more, such as the instructions."""
    for item in value if isinstance(value, list | tuple) else [value]:
        if (isinstance(item, BaseModel) or dataclasses.is_dataclass(item)) and _is_from_a_library(type(item)):
            raise TypeError(
                f"The agent returned a {type(item).__module__}.{type(item).__name__}, and where its answer is, is not "
                "known. Return the answer itself: text, a JSON value such as `model_dump()`, or chat messages."
            )


def check_is_no_stream(value: object) -> None:
    if isinstance(value, Iterator | AsyncIterator):
        raise TypeError(f"The agent returned a stream ({type(value).__name__}). Read it, and return the whole answer.")


def _is_from_a_library(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return is_installed(file)
