"""Warm boxes, opened as they are needed and replaced when they are spoiled."""

import asyncio
import os

from everdict_dagster.sandbox.box import Box, BoxSpec, Command, Outcome, Runtime

MAX_BOXES = 16
_USUAL_BOXES = (os.cpu_count() or 1) + 1  # the extra one works while a result travels
_PATIENCE_SECONDS = 0.5


class Pool:
    """About one box a core. More are opened, up to a limit, only while commands queue behind slow ones."""

    def __init__(self, runtime: Runtime, spec: BoxSpec, *, slots: int = 1) -> None:
        """Each box runs `slots` commands at a time."""
        self._runtime, self.spec, self._slots = runtime, spec, slots
        self._free: asyncio.Queue[Box | Exception] = asyncio.Queue()
        self._boxes: set[Box] = set()
        self._opening: set[asyncio.Task[None]] = set()
        self._busy: dict[Box, int] = {}
        self._wanted = 0

    @property
    def capacity(self) -> int:
        return MAX_BOXES * self._slots

    async def run(self, command: Command) -> Outcome:
        self._wanted += 1
        try:
            box = await self._take()
            self._busy[box] = self._busy.get(box, 0) + 1
            outcome = await box.run(command)
        finally:
            self._wanted -= 1
        self._busy[box] -= 1
        if box.usable:
            self._free.put_nowait(box)
            await asyncio.sleep(0)  # whoever has waited longest takes it, not this task again
        elif not self._busy[box]:
            await box.close()
        return outcome

    async def _take(self) -> Box:
        waited = False
        while True:
            count = len(self._opening) + sum(box.usable for box in self._boxes)
            stuck = waited and not self._opening
            if count < min(MAX_BOXES, count + 1 if stuck else _USUAL_BOXES) and count * self._slots < self._wanted:
                self._opening.add(task := asyncio.create_task(self._open()))
                task.add_done_callback(self._opening.discard)
            starting = bool(self._opening)
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    box = await self._free.get()
            except TimeoutError:
                waited = not starting
                continue
            if isinstance(box, Exception):
                self._free.put_nowait(box)  # for the others who wait
                raise box
            if box.usable:
                return box

    async def _open(self) -> None:
        try:
            box = await Box.open(self._runtime, self.spec)
        except Exception as failure:
            self._free.put_nowait(failure)
            return
        self._boxes.add(box)
        for _ in range(self._slots):
            self._free.put_nowait(box)

    async def close(self) -> None:
        await asyncio.gather(*self._opening)  # one that was abandoned half open would be left running
        await asyncio.gather(*(box.close() for box in self._boxes))
        self._boxes.clear()
