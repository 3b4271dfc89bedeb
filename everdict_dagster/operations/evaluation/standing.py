"""How far a pipeline has come, for whoever watches it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from everdict_dagster.records.results.standing import Standing

type Watcher = Callable[[Standing], AbstractContextManager[None]]
"""A context that is open while the pipeline fills the standing in, from another thread."""

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """For every pipeline that this thread runs in the block."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def standing_of(title: str, total: int) -> Iterator[Standing | None]:
    """None if nobody watches, so that nothing is added up in vain."""
    if (watcher := _watcher.get()) is None:
        yield None
        return
    with watcher(standing := Standing(title, total)):
        yield standing
