"""A page of plain text and tables, and how figures are written on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.base.record import Interval
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.results.scorecards import Spend

NOTHING = "–"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    figures: Sequence[int] = ()
    """The columns to align right."""


@dataclass(frozen=True)
class Page:
    title: str
    lines: Sequence[str] = ()
    tables: Sequence[Table] = field(default_factory=list)


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{share:.1%}"


def number(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def percent_range(interval: Interval | None) -> str:
    return " to ".join(map(percent, interval)) if interval else NOTHING


def number_range(interval: Interval | None) -> str:
    return " to ".join(map(number, interval)) if interval else NOTHING


def dollars(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:,.2f}" if usd >= 1 or usd == 0 else f"${usd:.4f}" if usd >= 0.001 else f"${usd:.6f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spending(spend: Spend) -> str:
    cost = dollars(spend.usd) if spend.usd is not None else f"{counted(spend.unpriced_calls, 'call')} of unknown price"
    if spend.usd is None and spend.known_usd:
        cost = f"{dollars(spend.known_usd)} and {cost}"
    tokens = f"{spend.input_tokens:,} tokens in, {spend.output_tokens:,} out"
    return f"{counted(spend.calls, 'model call')}, {tokens}, {cost}"


def brief(text: str, limit: int = 240) -> str:
    """On one line, with its start and its end: a traceback ends in its cause."""
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit // 2]} … {text[-limit // 2 :]}"


def opening(text: str, limit: int) -> str:
    """Its start, on one line and in whole words."""
    text = " ".join(text[: 4 * limit].split())
    return text if len(text) <= limit else f"{text[:limit].rpartition(' ')[0] or text[:limit]} …"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return NOTHING
    return f"{number(milliseconds)} ms" if milliseconds < 999.5 else f"{number(milliseconds / 1000)} s"


def printable(text: str) -> str:
    """An escape sequence in an agent's output must not reach the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def clipped(value: Json, limit: int = 6000) -> str:
    text = as_text(value)
    cut = len(text) - limit
    return text if cut <= 0 else f"{text[: limit // 2]}\n[… {cut:,} characters …]\n{text[-limit // 2 :]}"


def outcome_of(score: Score) -> str:
    if score.status != "measured":
        return f"{score.status}: {score.reason}"
    return {True: "pass", False: "fail", None: score.label or NOTHING}[score.passed]


def exact(value: float) -> str:
    """For a number that someone will copy, such as a threshold."""
    return repr(float(value)).removesuffix(".0")
