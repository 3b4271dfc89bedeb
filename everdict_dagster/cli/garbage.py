"""Importing makes many objects and little garbage. Looking through them would take a fifth of a short command."""

import atexit
import gc

_OBJECTS_PER_COLLECTION = 300_000


def collect_rarely() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)


def pass_over_imports() -> None:
    """In a process that is the command's own."""
    if gc.get_threshold()[0] == _OBJECTS_PER_COLLECTION:
        gc.freeze()
