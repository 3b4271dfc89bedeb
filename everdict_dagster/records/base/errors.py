"""Every error that the package raises on purpose. A message names the cause and, where it can, the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class EverdictError(Exception):
    """The base of all our errors."""


class InputError(EverdictError):
    """A file, a spec or an argument is wrong."""


class NotFoundError(InputError):
    """A name refers to nothing."""

    def __init__(self, what: str, name: str, known: Iterable[str] = ()) -> None:
        super().__init__(f"There is no {what} {name!r}.{suggest(name, known)}")


class ConflictError(InputError):
    """A name or version is already taken by other content."""


class SetupError(EverdictError):
    """Something that the work needs is absent or refuses: an engine, an image, a key."""


class StoreError(EverdictError):
    """The store cannot be read or written."""


class StoppedError(EverdictError):
    """The work stopped early. What was finished is stored, and the same call resumes it."""


class NoRoomError(StoreError, StoppedError):
    """The store's disk is full."""


class OutageError(EverdictError):
    """For an agent to raise when something that it depends on is down. Its run is undecided, and is tried again."""

    def __init__(self, message: str = "", retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = None if retry_after is None else float(retry_after)


class EverdictWarning(UserWarning):
    """Something in the input was passed over."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to follow a complaint about `name`, with its leading space."""
    choices = sorted(set(known))
    if close := get_close_matches(name, choices, n=1):
        return f" Did you mean {close[0]!r}?"
    if not choices:
        return ""
    return f" Known: {', '.join(choices[:20])}{', ...' if len(choices) > 20 else ''}."
