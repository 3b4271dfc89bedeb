"""Users' regular expressions, under a deadline. `re` cannot be interrupted, and one pattern can take hours."""

import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING

from everdict_dagster.judges.protocol import CannotJudgeError

if TYPE_CHECKING:
    from regex import Match


CHECK_SECONDS = 2.0
_GLANCE_SECONDS = 0.01

_glance_ends: ContextVar[float | None] = ContextVar("everdict_glance", default=None)


class TakesLongerError(BaseException):
    """Ends a glance. It is no failure, so nothing that handles failures may catch it."""


def at_a_glance[T](work: Callable[..., T], *arguments: object) -> T:
    """For the event loop, which may not be held up. What raises TakesLongerError is done again in a thread."""
    token = _glance_ends.set(time.monotonic() + _GLANCE_SECONDS)
    try:
        return work(*arguments)
    finally:
        _glance_ends.reset(token)


def leave_glance() -> None:
    """Before work that may take long."""
    if _glance_ends.get() is not None:
        raise TakesLongerError


def search(pattern: str, text: str, *, multiline: bool = False) -> "Match[str] | None":
    return next(matches(pattern, text, multiline=multiline), None)


def matches(pattern: str, text: str, *, multiline: bool = False) -> "Iterator[Match[str]]":
    import regex

    compiled = regex.compile(pattern, regex.MULTILINE if multiline else 0, cache_pattern=True)
    ends = _glance_ends.get()
    seconds = CHECK_SECONDS if ends is None else max(ends - time.monotonic(), 1e-6)
    try:
        yield from compiled.finditer(text, timeout=seconds, concurrent=ends is None)
    except TimeoutError:
        if ends is not None:
            raise TakesLongerError from None
        raise CannotJudgeError(
            "grader_timeout",
            f"The pattern {pattern} did not finish in {CHECK_SECONDS:g} s. "
            "A repetition of a repetition is the usual cause.",
        ) from None
