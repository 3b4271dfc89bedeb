"""Passing every text of a run through a function."""

from collections.abc import Callable
from dataclasses import replace

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import SENT_IMAGES, Run
from everdict_dagster.records.data.traces import USER_COST

EXPECTED_REDACTED = "expectedRedacted"
"""In a run's evidence: answers that differed may now look alike."""
SECRETS_REMOVED = "secretsRemoved"
"""In a run's evidence: which of "answer" and "calls" held a secret, and so are not quite what the agent gave."""
_STRUCTURE = frozenset({"kind", "role", "stream", "id", "stopped", "screenshot"})
_CASE_TEXTS = ("task", "input", "choices", "expected", "metadata", "tags")


def texts_of(run: Run) -> list[Json]:
    """All that `redacted` looks at."""
    case = [getattr(run.case, name) for name in (*_CASE_TEXTS, "messages")]
    return [case, run.trace, run.output, run.error, run.snapshot, run.evidence, run.graded]


def redacted(run: Run, redact: Callable[[str], str]) -> Run:
    def anywhere(value: Json) -> Json:
        if isinstance(value, dict):
            return {redact(key): anywhere(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(anywhere, value))
        return redact(value) if isinstance(value, str) else value

    def fields(record: Json) -> Json:
        """Our own field names, and the values that give a record its shape, are not users' text."""
        return record and {
            key: value if key in _STRUCTURE or key in ("cost", USER_COST) else field(key, value)
            for key, value in record.items()
        }

    def field(key: str, value: Json) -> Json:
        if key == SENT_IMAGES:  # an address may hold a secret, but an image's bytes are no text
            return [url if url.startswith("data:") else redact(url) for url in value]
        return anywhere(value)

    case: Case = run.case.replace(
        **{name: anywhere(getattr(run.case, name)) for name in _CASE_TEXTS},
        messages=list(map(fields, run.case.messages)),
    )
    return replace(
        run,
        case=case,
        trace=list(map(fields, run.trace)),
        output=anywhere(run.output),
        error=anywhere(run.error),
        snapshot=fields(run.snapshot),
        evidence=fields(run.evidence)
        if case.expected == run.case.expected
        else (fields(run.evidence) or {}) | {EXPECTED_REDACTED: True},
        graded=list(map(fields, run.graded)),
    )
