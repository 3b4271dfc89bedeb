"""Which replies are failures, whatever their status says, and whether and when to try again."""

import random
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from everdict_dagster.providers.transport import LATE, Response
from everdict_dagster.records.base.json import Json, dump, load

ATTEMPTS = 6
ATTEMPTS_WHEN_RATE_LIMITED = 12
"""Their waits add up to more than a minute, which is what most quotas count by."""
ATTEMPTS_WHEN_LATE = 2
FIRST_WAIT_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 120
_MOST_DOUBLINGS = 6
_BROKEN_ENDINGS = ("error", "abort", "insufficient_system_resource", "schema_enforcement_failed", "server_timeout")
_UNFINISHED_ENDINGS = ("pause_turn", "compaction")
_WORD = re.compile(r"[^\W_]+")
_FEWEST_TOKENS_A_WORD = 0.8
_FEWEST_LOST_WORDS = 1000
_OLLAMA_WINDOWS = [2**power for power in range(11, 21)]


class ModelError(Exception):
    """A call that failed for good. Its text holds no key."""

    def __init__(self, message: str, status: int = 502, body: str | None = None) -> None:
        super().__init__(message)
        self.status, self.body = status, body


def is_passing(status: int, text: str = "") -> bool:
    return (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in text


def wait_before_retry(response: Response, attempt: int) -> float | None:
    """Seconds, or None to give up."""
    limit = {429: ATTEMPTS_WHEN_RATE_LIMITED, LATE: ATTEMPTS_WHEN_LATE}.get(response.status, ATTEMPTS)
    worth_it = is_passing(response.status, response.text) if response.should_retry is None else response.should_retry
    if attempt >= limit or not worth_it:
        return None
    if response.retry_after is not None:
        return max(response.retry_after, FIRST_WAIT_SECONDS) if response.retry_after <= LONGEST_WAIT_SECONDS else None
    return FIRST_WAIT_SECONDS * 2.0 ** min(attempt - 1, _MOST_DOUBLINGS) * random.uniform(0.75, 1)


def message_of(text: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        text = str(load(text)["error"]["message"])
    return " ".join(text.split())[:500]


def failure_within(response: Response, *, resumable: bool) -> Response | None:
    """The failure that a 200 holds: once a server has begun its reply, it cannot change the status.

    With `resumable`, the caller can carry a paused turn on.
    """
    endings = _BROKEN_ENDINGS if resumable else _BROKEN_ENDINGS + _UNFINISHED_ENDINGS
    for part in _parts(response.events):
        if error := part.get("error") or (part if part.get("type") == "error" else None):
            code = str(error.get("code")) if isinstance(error, dict) else ""
            status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
            return replace(response, status=status, text=dump({"error": error}))
        if (ending := part.get("finish_reason") or part.get("stop_reason")) in endings:
            return replace(response, status=502, text=f"its reply ended with `{ending}`: {response.text}")
    return None


def _parts(events: Sequence[dict[str, Json]]) -> Iterator[dict[str, Json]]:
    """Each object in which one of the APIs tells an error or an ending."""
    for event in events:
        choices = event["choices"] if isinstance(event.get("choices"), list) else []
        parts = (event, event.get("response"), event.get("delta"), *choices)
        yield from (part for part in parts if isinstance(part, dict))


def lost_prompt(body: dict[str, Json], response: Response, tokens_read: int) -> str | None:
    """How it shows that the server dropped part of the prompt, as Ollama does without a word."""
    if not tokens_read or "context_management" in body:  # it told no count, or was asked to drop some
        return None
    by_ollama = any(event.get("system_fingerprint") == "fp_ollama" for event in response.events)
    if by_ollama and tokens_read in _OLLAMA_WINDOWS:
        return f"read exactly {tokens_read:,} tokens of the prompt, the size of a context window"
    text = " ".join(_texts([body.get(name) for name in ("system", "messages", "instructions", "input")]))
    if len(text) < 2 * (tokens_read + _FEWEST_LOST_WORDS):  # a word and what ends it are two characters at least
        return None
    words = len(_WORD.findall(text))
    if tokens_read < min(words * _FEWEST_TOKENS_A_WORD, words - _FEWEST_LOST_WORDS):
        return f"read only {tokens_read:,} tokens of a prompt of {words:,} words"
    return None


def _texts(content: Json) -> Iterator[str]:
    """Not images, files or earlier reasoning, whose length says nothing of their tokens."""
    if isinstance(content, str):
        yield content
    elif isinstance(content, list):
        for part in content:
            yield from _texts(part)
    elif isinstance(content, dict) and content.get("type") in (None, "message", "text", "input_text", "tool_result"):
        yield from _texts(content.get("content") or content.get("text"))
