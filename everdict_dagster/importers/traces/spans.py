"""A span, whichever format it came from, and the tree of one run's spans."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.scores import Score

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What reading JSON of an unexpected shape raises."""
MAX_DEPTH = 1000

_HEX = re.compile(r"(?:0x)?([0-9a-f]+)", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class SpanEvent(NamedTuple):
    name: str
    time: int
    attributes: dict[str, Json]


@dataclass(slots=True, eq=False)
class Span:
    trace_id: str
    id: str
    parent_id: str = ""
    name: str = ""
    start: int = 0
    """Nanoseconds since 1970, or 0 if the format has no times."""
    end: int = 0
    attributes: dict[str, Json] = field(default_factory=dict)
    resource: dict[str, Json] = field(default_factory=dict)
    error: str | None = None
    events: list[SpanEvent] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)

    def first(self, *keys: str) -> Json:
        for source in (self.attributes, self.resource):
            if (value := first_of(source, *keys)) is not None:
                return value
        return None


def first_of(record: dict[str, Json], *keys: str) -> Json:
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def hex_id(given: Json, size: int) -> str:
    """An id of `size` bytes as lower-case hex. One in no known form stays as it is."""
    text = str(given or "")
    if match := _HEX.fullmatch(text):
        return match[1].lower().zfill(2 * size) if match[1].strip("0") else ""  # Jaeger leaves out leading zeros
    with suppress(ValueError):
        if len(raw := base64.b64decode(text + "=" * (-len(text) % 4), b"-_", validate=True)) == size:
            return raw.hex() if any(raw) else ""
    return text


def nanoseconds(given: Json) -> int:
    """From ISO text or a count of nanoseconds."""
    if not isinstance(given, str) or given.isdigit() or not given:
        return int(given or 0)
    moment = datetime.fromisoformat(given)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def milliseconds(duration_ns: int) -> int:
    return max(duration_ns, 0) // 1_000_000


class Tree:
    """The spans of one run, by start time."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: span.start)
        self._by_id = {(span.trace_id, span.id): span for span in self.spans}
        self.start = next((span.start for span in self.spans if span.start), 0)
        self.end = max(span.end for span in self.spans)

    def parent(self, span: Span) -> Span | None:
        parent = self._by_id.get((span.trace_id, span.parent_id))
        return None if parent is span else parent

    def ancestors(self, span: Span) -> Iterator[Span]:
        """The nearest first."""
        for _ in range(MAX_DEPTH):
            if (parent := self.parent(span)) is None:
                return
            yield (span := parent)
        raise ValueError(f"the span {span.id} is its own ancestor, or spans nest deeper than {MAX_DEPTH} levels")
