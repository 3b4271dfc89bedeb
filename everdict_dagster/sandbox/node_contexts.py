"""The quick way to run a Node judge that only reads its input and prints. `inside/contexts.cjs` is the other end."""

from dataclasses import replace

from everdict_dagster.records.base.errors import SetupError
from everdict_dagster.sandbox.box import BoxSpec, Command, Outcome, Runtime
from everdict_dagster.sandbox.pool import MAX_BOXES, Pool

_SPARE_TRIES = 4
_MAX_SECONDS = 0.25
"""A longer case would gain little, and hold up the others."""


class NodeContexts:
    def __init__(self, runtime: Runtime, spec: BoxSpec) -> None:
        # A box takes its commands in turn, and one keeps up with the host.
        self._pool = Pool(runtime, replace(spec, node_contexts=True), slots=MAX_BOXES)
        self._tries_left = _SPARE_TRIES
        """Each case that is answered earns one more, so a script that always needs a process is soon left alone."""

    async def run(self, command: Command) -> Outcome | None:
        """None if it needs a `node` of its own. Every failure does, and is then reported from there."""
        if self._tries_left <= 0:
            return None
        try:
            outcome = await self._pool.run(replace(command, timeout=min(command.timeout, _MAX_SECONDS)))
        except SetupError:  # the image's Node is missing, too old, or has options of its own
            self._tries_left = 0
            return None
        self._tries_left += -1 if outcome.stopped else 1
        return None if outcome.stopped else outcome

    async def close(self) -> None:
        await self._pool.close()
