"""One run's box, with its folder and its clock."""

import posixpath
import time
from collections.abc import Mapping
from dataclasses import replace

from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.sandbox.box import Box, BoxSpec, Command, Outcome


class SetUpFailedError(Exception):
    """Not the agent's fault, so the run is undecided and is tried again."""


class Workbench:
    def __init__(
        self, box: Box, spec: BoxSpec, folder: str, seconds: float, scrub: Scrubber, *, contained: bool
    ) -> None:
        """One clock covers the set-up, the agent and the graders."""
        self._box, self.spec, self.folder, self.contained = box, spec, folder, contained
        self.scrub = scrub
        self._deadline = time.monotonic() + seconds

    async def shell(
        self,
        script: str,
        *arguments: str,
        cwd: str | None = None,
        files: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        limit: float = float("inf"),
    ) -> Outcome:
        """Users' values go in `arguments` or `env`, never into `script`. `files` are written first, under `cwd`."""
        folder = self.folder if cwd in (None, "work") else posixpath.join(self.folder, cwd.removeprefix("work/"))
        seconds = max(0.001, min(limit, self._deadline - time.monotonic()))
        written = {name: text.encode() for name, text in (files or {}).items()}
        return await self._box.run(
            Command(["sh", "-c", script, "sh", *arguments], seconds, written, env or {}, cwd=folder)
        )

    def scrubbed(self, outcome: Outcome) -> Outcome:
        """For output that is about to be cut short. The box has kept only the end of stderr."""
        return replace(outcome, stdout=self.scrub(outcome.stdout), stderr=self.scrub.after_cut(outcome.stderr))

    def failure(self, outcome: Outcome) -> str | None:
        if outcome.stopped == "timeout":
            return "ran out of time"
        return outcome.failure(Command([], 0), self.spec)

    async def must(
        self,
        what: str,
        script: str,
        *arguments: str,
        files: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> str:
        outcome = await self.shell(script, *arguments, files=files, env=env)
        if failure := self.failure(outcome):
            outcome = self.scrubbed(outcome)
            is_offline = self.contained and not self.spec.network
            offline = "\nThe box has no network; `network: true` on the harness gives it one." if is_offline else ""
            raise SetUpFailedError(f"{what} {failure}: {(outcome.stderr or outcome.stdout).strip()[-2000:]}{offline}")
        return outcome.stdout

    async def take(self, path: str) -> Outcome:
        """A file's text, after which the file is removed."""
        return await self.shell('cat -- "$1" && rm -f -- "$1"', path)

    def extend(self, seconds: float) -> None:
        self._deadline = max(self._deadline, time.monotonic() + seconds)
