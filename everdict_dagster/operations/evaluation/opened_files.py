"""The project files that an evaluation's agent opened are part of what the evaluation froze."""

import asyncio
import logging

from everdict_dagster.harnesses.opened import Opened, file_fingerprint
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import ConflictError
from everdict_dagster.records.data.evaluations import Evaluation

_MOST_NAMED = 5
_log = logging.getLogger(__name__)


class OpenedFiles:
    def __init__(self, context: Context, evaluation: Evaluation) -> None:
        self._folder, self._store, self._evaluation = context.folder, context.store, evaluation
        self._log = context.store.suite_log("opened_files", evaluation.suite)
        self._kept = 0
        self._keeping = asyncio.Lock()

    async def keep(self, opened: list[Opened]) -> None:
        """Before a run that may have read them is stored."""
        if self._kept == len(opened):
            return
        async with self._keeping:
            if new := opened[self._kept :]:
                key = {"suite": self._evaluation.suite, "evaluation": self._evaluation.name}
                rows = [key | {"path": path, "fingerprint": content} for path, content in dict.fromkeys(new)]
                await asyncio.to_thread(self._log.commit, lambda _: (rows, None))
                self._kept += len(new)

    def _read(self) -> dict[str, set[str | None]]:
        return self._store.files_read(self._evaluation)

    def changed(self) -> list[str]:
        return [path for path, held in self._read().items() if held != {file_fingerprint(self._folder / path)}]

    def check_unchanged(self) -> None:
        if changed := self.changed():
            raise ConflictError(
                f"The evaluation {self._evaluation.name!r} cannot be resumed: {_listed(changed)}, which the agent "
                "read, changed since it began. Use a new name."
            )

    def warn_if_mixed(self) -> None:
        if self._kept and (mixed := [path for path, held in self._read().items() if len(held) > 1]):
            _log.warning("Warning: %s changed while the agent ran, so its runs read different text.", _listed(mixed))


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(paths[:_MOST_NAMED]) + more
