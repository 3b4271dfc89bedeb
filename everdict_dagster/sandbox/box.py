"""The host's end of a box: requests to its worker, and their results."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, Self

from everdict_dagster.records.base.errors import SetupError
from everdict_dagster.sandbox.inside import frames

PORT_MARK = frames.PORT_MARK
MAX_OUTPUT_BYTES = 8 << 20
KEPT_STDERR_BYTES = 16_000
_SIGKILL = 9
"""The box's own number for it. A Windows host has no such signal."""
_START_SECONDS = 120
_GRACE_SECONDS = 15
_NEVER_BLOCKS_BYTES = 16_000
"""What any pipe or socket takes at once from an idle box."""


@dataclass(frozen=True)
class BoxSpec:
    image: str | None = None
    network: bool = False
    memory_mb: int = 1024
    preload: tuple[str, ...] = ()
    """Modules that the worker imports once, for all the scripts that it forks."""
    warm_sdk: str | None = None
    """A model SDK to make one dummy call with, for the same reason."""
    shared: bool = False
    """It runs several commands at a time."""
    lasting: bool = False
    """It is one agent's: writable, and with files and processes kept from one command to the next."""
    node_contexts: bool = False
    """It starts no process. It runs each `node SCRIPT FILE` in a new V8 context, or declines to."""


class Channel(Protocol):
    """The streams of a running worker. All of these block."""

    def chunks(self) -> Iterator[bytes]: ...
    def write(self, data: bytes) -> None: ...
    def last_words(self) -> str: ...
    def check_runtime(self) -> None:
        """Raise StoppedError if what runs the workers has itself gone."""

    def close(self, process_groups: list[int]) -> None: ...


class Runtime(Protocol):
    @property
    def name(self) -> str: ...

    def has(self, spec: BoxSpec) -> bool | None:
        """Whether it could start such a box as things are. None if it cannot be reached."""

    def prepare(self, spec: BoxSpec) -> None:
        """Raise SetupError unless such a box can be opened."""

    def start(self, spec: BoxSpec) -> Channel: ...


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    timeout: float
    files: Mapping[str, bytes] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    """In a lasting box: where it runs and where its files go."""
    fork: bool = False
    """`argv` is `python3 SCRIPT ...`, and the worker may run it in a fork of itself."""
    on_stderr: Callable[[str], None] | None = None
    tunnel: Callable[[int, bytes, Callable[[bytes], None]], None] | None = None
    """Takes a connection's number, its bytes, and a way to answer. PORT_MARK in `env` becomes its port."""


@dataclass(frozen=True)
class Outcome:
    code: int
    """Negative for a signal."""
    stdout: str = ""
    stderr: str = ""
    stopped: str | None = None
    """`timeout`, `flood`, `lost` if the worker died, or `declined` by a box of `node_contexts`."""

    def failure(self, command: Command, spec: BoxSpec) -> str | None:
        """What went wrong, to follow the subject of a sentence."""
        if self.stopped:
            return {
                "timeout": f"did not finish in {command.timeout:g} s",
                "flood": f"printed more than {MAX_OUTPUT_BYTES >> 20} MiB",
                "lost": "lost its sandbox: the worker was killed",
            }[self.stopped]
        if self.code == -_SIGKILL:
            return f"was killed, as happens when it runs out of memory (the limit is {spec.memory_mb} MB)"
        if self.code < 0:
            return f"was ended by signal {-self.code}"
        return f"exited with status {self.code}" if self.code else None


@dataclass
class _Request:
    command: Command
    outcome: asyncio.Future[Outcome]
    process_group: int | None = None
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    """The caller's, so that what comes through the tunnel is charged to its budget."""


class Box:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._loop = asyncio.get_running_loop()
        self._ready: asyncio.Future[bool] = self._loop.create_future()
        self._requests: dict[int, _Request] = {}
        self._count = 0
        self._writer = ThreadPoolExecutor(1)  # in order, and never blocking the loop
        self._closing: asyncio.Future[None] | None = None
        self.usable = True
        threading.Thread(target=self._read, daemon=True).start()

    @classmethod
    async def open(cls, runtime: Runtime, spec: BoxSpec) -> Self:
        starting = asyncio.ensure_future(asyncio.to_thread(runtime.start, spec))
        try:
            box = cls(await asyncio.shield(starting))
        except asyncio.CancelledError:
            await cls(await starting).close()  # or it would be left running
            raise
        try:
            await asyncio.wait([box._ready], timeout=_START_SECONDS)
        except asyncio.CancelledError:
            await box.close()
            raise
        if not (box._ready.done() and box._ready.result()):
            await box.close()
            await asyncio.to_thread(box._channel.check_runtime)
            raise SetupError(f"The sandbox did not start: {box._channel.last_words() or 'it said nothing'}")
        return box

    async def run(self, command: Command) -> Outcome:
        outcome = await self._run(command)
        if outcome.stopped and not self.usable:  # the command is not to blame if the whole engine went
            await asyncio.to_thread(self._channel.check_runtime)
        return outcome

    async def _run(self, command: Command) -> Outcome:
        self._count += 1
        request = self._requests[self._count] = _Request(command, self._loop.create_future())
        header = {
            "op": "exec",
            "id": self._count,
            "argv": command.argv,
            "fork": command.fork,
            "cwd": command.cwd,
            "files": [(name, len(content)) for name, content in command.files.items()],
            "env": command.env,
            "timeout": command.timeout,
            "live": command.on_stderr is not None,
            "tunnel": command.tunnel is not None,
            "max_output": MAX_OUTPUT_BYTES,
            "keep_stderr": KEPT_STDERR_BYTES,
        }
        if not self.usable:
            return Outcome(-1, stopped="lost")
        self._send(header, b"".join(command.files.values()))
        try:
            # The worker keeps the time limit. This one is for a worker that has itself been stopped.
            return await asyncio.wait_for(request.outcome, command.timeout + _GRACE_SECONDS)
        except TimeoutError:
            self.usable = False
            return Outcome(-1, stopped="timeout")

    async def close(self) -> None:
        if self._closing is None:
            self.usable = False
            groups = [request.process_group for request in self._requests.values() if request.process_group]
            self._closing = self._loop.run_in_executor(None, self._channel.close, groups)
            self._writer.shutdown(wait=False, cancel_futures=True)
        await asyncio.shield(self._closing)

    def _send(self, header: dict[str, Any], body: bytes = b"") -> None:
        if self._closing is not None:
            return
        frame = frames.pack(header, body)
        if len(frame) <= _NEVER_BLOCKS_BYTES and len(self._requests) == 1 and header["op"] == "exec":
            with suppress(OSError):  # a failure shows as a lost worker
                self._channel.write(frame)
        else:
            self._writer.submit(self._channel.write, frame)

    def _read(self) -> None:
        buffer = bytearray()
        with suppress(RuntimeError):  # the loop has closed
            try:
                for chunk in self._channel.chunks():
                    buffer += chunk
                    for header, body in frames.unpack(buffer):
                        self._loop.call_soon_threadsafe(self._receive, header, body)
            except OSError, ValueError:
                pass
            finally:
                self._loop.call_soon_threadsafe(self._lose)

    def _receive(self, header: dict[str, Any], body: bytes) -> None:
        if header["op"] == "ready":
            self._ready.set_result(True)
        elif (request := self._requests.get(header["id"])) is None:
            return
        elif header["op"] == "started":
            request.process_group = header["pid"]
        elif header["op"] == "stderr" and request.command.on_stderr:
            request.command.on_stderr(body.decode(errors="replace"))
        elif header["op"] == "data" and request.command.tunnel:
            answer = partial(self._send, {"op": "data", "id": header["id"], "connection": header["connection"]})
            request.context.run(request.command.tunnel, header["connection"], body, answer)
        elif header["op"] == "done":
            del self._requests[header["id"]]
            self.usable = self.usable and header["clean"]
            stdout, stderr = (
                part.decode(errors="replace") for part in (body[: header["stdout"]], body[header["stdout"] :])
            )
            if not request.outcome.done():
                request.outcome.set_result(Outcome(header["code"], stdout, stderr, header["stopped"]))

    def _lose(self) -> None:
        self.usable = False
        if not self._ready.done():
            self._ready.set_result(False)
        for request in self._requests.values():
            if not request.outcome.done():
                request.outcome.set_result(Outcome(-1, stderr=self._channel.last_words(), stopped="lost"))
