"""A cached property for what threads share, of which a second copy would do harm."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, overload


class MadeOnce[T](cached_property[T]):
    """`cached_property` alone lets each of several threads make its own."""

    def __init__(self, make: Callable[[Any], T]) -> None:
        super().__init__(make)
        self._lock = threading.RLock()

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T: ...
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T | Self:
        with self._lock:
            return super().__get__(instance, owner)
