"""A model's reply is a draw. Trials of a case must not share one, or a judge's slip would look like it repeats."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_suffix: ContextVar[str] = ContextVar("draw", default="")


def suffix_of(trial: int) -> str:
    return f"#{trial}" if trial else ""


@contextmanager
def drawing_for(trial: int) -> Iterator[None]:
    token = _suffix.set(suffix_of(trial))
    try:
        yield
    finally:
        _suffix.reset(token)


def draw_suffix() -> str:
    """For the key under which a reply is reused."""
    return _suffix.get()
