"""A `multiprocessing` child that is not forked starts afresh and tells nothing, so giving it work is noted."""

import functools
from collections.abc import Callable
from typing import Any

import wrapt

from everdict_dagster.harnesses.recorder import current, note_missed


def _start_method_of_process(process: Any) -> str:
    import multiprocessing

    return getattr(process, "_start_method", None) or str(multiprocessing.get_start_method())


def _start_method_of_pool(pool: Any) -> str | None:
    from multiprocessing.pool import ThreadPool

    return None if isinstance(pool, ThreadPool) else str(pool._ctx.get_start_method())


_HAND_OVERS: list[tuple[str, str, Callable[[Any], str | None]]] = [
    ("multiprocessing.process", "BaseProcess.start", _start_method_of_process),
    ("multiprocessing.pool", "Pool._check_running", _start_method_of_pool),  # each way to give it work begins here
    ("concurrent.futures.process", "ProcessPoolExecutor.submit", lambda pool: pool._mp_context.get_start_method()),
]


@functools.cache
def listen() -> None:
    for module, method, start_method_of in _HAND_OVERS:
        wrapt.register_post_import_hook(functools.partial(_watch, method, start_method_of), module)


def _watch(method: str, start_method_of: Callable[[Any], str | None], module: Any) -> None:
    def hand_over(wrapped: Callable[..., Any], instance: Any, args: Any, kwargs: Any) -> Any:
        if current.get() and start_method_of(instance) not in (None, "fork"):
            note_missed()
        return wrapped(*args, **kwargs)

    wrapt.wrap_function_wrapper(module, method, hand_over)
