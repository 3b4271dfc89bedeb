"""Keeping what was worked out from the store, for as long as what it came from stays the same."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any


@dataclass
class _Entry:
    state: object
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_made: bool = False
    value: Any = None


class Memo:
    """The most recently used few. Of several threads that want the same, one makes it and the others wait."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._entries: dict[Hashable, _Entry] = {}

    def get[T](self, key: Hashable, make: Callable[[], T], state: object = None) -> T:
        """It is made again if `state` has changed."""
        with self._lock:
            entry = self._entries.pop(key, None)
            if entry is None or entry.state != state:
                entry = _Entry(state)
            self._entries[key] = entry
            if len(self._entries) > self._size:
                del self._entries[next(iter(self._entries))]
        with entry.lock:
            if not entry.is_made:
                entry.value, entry.is_made = make(), True
        value: T = entry.value
        return value
