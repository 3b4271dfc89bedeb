"""Replaying a judged run's world: tool calls get their recorded results, and none may change anything."""

import builtins
from dataclasses import dataclass
from typing import Literal

from everdict_dagster.records.base.json import Json, canonical, plain
from everdict_dagster.records.data.labels import Judged, RecordedCall

ToolKind = Literal["write", "read", "retrieval", "approval"]


class StoppedAtToolError(Exception):
    """A flow cannot go on past a call that was refused."""


@dataclass(frozen=True)
class Substitute:
    source: Literal["recorded", "refused", "skipped"]
    value: Json = None
    error: Exception | None = None


class Replay:
    def __init__(self, judged: Judged) -> None:
        self._unused, self._is_flow = list(judged.calls), judged.subject == "flow"
        self.ended = False
        self._last: dict[bytes, RecordedCall] = {}

    def substitute(self, name: str, args: Json, kind: ToolKind) -> Substitute | None:
        """What the call gets in place of running, or None if it may run. Equal calls take their recordings in order."""
        key = canonical([name, args])
        named = [call for call in self._unused if call.name == name]
        found = next((call for call in named if canonical([name, call.args]) == key), None)
        if found is None and kind in ("retrieval", "approval"):  # these are the run's context, however it is asked for
            found = next(iter(named), None)
        if found:
            self._unused.remove(found)
            self._last[key] = found
        if found := found or (self._last.get(key) if kind != "write" else None):
            return (
                Substitute("recorded", plain(found.result))
                if found.ok
                else Substitute("recorded", error=_error(str(found.result)))
            )
        if kind == "approval":
            return Substitute("skipped", True)  # safe, since whatever it would allow is refused
        if kind != "write":
            return None
        reason = f"{name} may change something and was not recorded with these arguments, so a replay does not run it."
        if self._is_flow:
            return Substitute("refused", error=StoppedAtToolError(reason))
        return Substitute("refused", {"status": "not-executed", "reason": reason})


def _error(recorded: str) -> Exception:
    """Of the recorded class if that is built in, so that the agent's own handler catches it."""
    name, _, message = recorded.partition(": ")
    kind = getattr(builtins, name, None)
    usable = (
        isinstance(kind, type) and issubclass(kind, Exception) and not issubclass(kind, UnicodeError | ExceptionGroup)
    )
    return kind(message) if kind and usable else RuntimeError(recorded)
