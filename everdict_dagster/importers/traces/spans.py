"""A span, whichever format it came from, and the tree of one run's spans."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from everdict_dagster.records.base.json import Json, first_of, load
from everdict_dagster.records.data.scores import Score

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
"""What reading JSON of an unexpected shape raises."""
MAX_DEPTH = 1000

_HEX = re.compile(r"(?:0x)?([0-9a-f]+)", re.IGNORECASE)
_LONG_ID = re.compile(r"(tr-)?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
"""A trace id as a UUID, or as MLflow writes it."""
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
    case: dict[str, Json] = field(default_factory=dict)
    """The `id` and `expected` of the dataset's row that was run, where the format has them."""
    child_ids: list[str] = field(default_factory=list)
    is_scorer: bool = False
    """It and the spans under it judge the run, and are no part of it."""
    is_update: bool = False
    """It holds only what was added to the span with its id."""

    def updated(self, update: Span) -> Span:
        return replace(
            self,
            name=self.name or update.name,
            end=max(self.end, update.end),
            attributes=self.attributes | update.attributes,
            error=self.error if update.error is None else update.error,
            scores=self.scores + update.scores,
            case=self.case | update.case,
        )

    def first(self, *keys: str) -> Json:
        for source in (self.attributes, self.resource):
            if (value := first_of(source, *keys)) is not None:
                return value
        return None


def present(record: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in record.items() if value is not None}


def unquoted(value: Json) -> Json:
    """Text that was written as JSON."""
    with suppress(ValueError):
        return load(value) if isinstance(value, str) and (value.startswith('"') or value == "null") else value
    return value


def shape_of(value: Json) -> str:
    """Names a value that was not understood, without quoting what people wrote."""
    if isinstance(value, dict):
        return f"an object with {', '.join(sorted(value)[:8])[:200] or 'no keys'}"
    if isinstance(value, list) and value:
        return f"a list that starts with {shape_of(value[0])}"
    return "nothing" if value is None else f"a value of the type {type(value).__name__}"


def hex_id(given: Json, size: int) -> str:
    """An id of `size` bytes as lower-case hex. One in no known form stays as it is."""
    text = str(given or "")
    if match := _HEX.fullmatch(text.removeprefix("tr-").replace("-", "") if _LONG_ID.fullmatch(text) else text):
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


def moment(given: Json) -> int:
    """Nanoseconds, from ISO text or a count since 1970 whose size tells the unit: pandas writes any of four."""
    if not given or (isinstance(given, str) and not given.replace(".", "", 1).isdigit()):
        return nanoseconds(given)
    count = Decimal(str(given))
    return int(count * next((10**power for power in (9, 6, 3) if count * 10**power < 10**19), 1))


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
