"""What every run passes through before it is stored or shown to a judge."""

import threading
import warnings
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from pydantic_core import PydanticSerializationError

from everdict_dagster.harnesses import sources
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.base.json import dump
from everdict_dagster.records.data.redaction import SECRETS_REMOVED, redacted, texts_of
from everdict_dagster.records.data.runs import SENT_IMAGES, Run
from everdict_dagster.records.data.traces import of_kind

_one_at_a_time = threading.Lock()  # a project's hook need not be safe for threads


class Cleaner:
    """Removes secrets, then calls the project's `redact` hook."""

    def __init__(self, scrub: Scrubber, hook: str | Callable[[str], str] | None, folder: Path) -> None:
        self.scrub, self._named_hook, self._folder = scrub, hook, folder
        self.has_hook = hook is not None

    def check(self) -> None:
        """A hook that cannot work must not cost a run."""
        self.text("")

    def run(self, run: Run) -> Run:
        if not (self.has_hook or self._needs_scrubbing(run)):
            return run
        cleaned = redacted(run, self.text)
        parts = {"answer": run.answer or "", "calls": repr(of_kind(run.trace, "tool_call"))}
        if changed := [name for name, text in parts.items() if self.scrub(text) != text]:
            cleaned.evidence = (cleaned.evidence or {}) | {SECRETS_REMOVED: changed}
        return cleaned

    def imported(self, run: Run) -> Run:
        """Text from a file has been decoded, so only secrets and the hook are left to see to."""
        if self.has_hook and run.evidence and run.evidence.pop(SENT_IMAGES, None):
            problem = (
                "The project's `redact` cannot look into images, so those in messages are neither stored nor judged."
            )
            warnings.warn(problem, EverdictWarning, stacklevel=1)
        return self.run(run)

    def is_idle(self) -> bool:
        """Whether it would leave every imported run as it is."""
        return not self.has_hook and self.scrub.is_idle()

    def _needs_scrubbing(self, run: Run) -> bool:
        try:
            return self.scrub.finds_in_json(dump(texts_of(run)))
        except PydanticSerializationError:  # half of a surrogate pair, which UTF-8 cannot hold
            return True

    def text(self, text: str) -> str:
        text = self.scrub(_whole_characters(text))
        if not self.has_hook:
            return text
        hook = self._hook
        try:
            with _one_at_a_time:
                result = hook(text)
        except (Exception, SystemExit) as failure:  # its message may quote the text
            raise InputError(
                f"The project's `redact` raised {type(failure).__name__}, so nothing more is stored."
            ) from None
        if not isinstance(result, str):
            raise InputError(f"The project's `redact` must return text, not {type(result).__name__}.")
        return _whole_characters(result)

    @cached_property
    def _hook(self) -> Callable[[str], str]:
        if isinstance(self._named_hook, str):
            return sources.load_function(self._named_hook, self._folder, "the project's `redact`")
        return self._named_hook or str


def _whole_characters(text: str) -> str:
    return text.encode(errors="replace").decode()
