"""A process that does nothing but fork one script, over and over, in a container that runs one job at a time.

A worker that forks takes a fault for every page that it then writes to, about 190 a case. This one takes about 30, and
has the next process ready before it is asked for.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import _socket as socket
import os
import struct

from everdict_dagster.sandbox.inside.child import Child
from everdict_dagster.sandbox.inside.processes import others_exist

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from everdict_dagster.sandbox.inside.jobs import Job

_PIPES = struct.Struct("ii")
_REPORT = struct.Struct("i?")


class Forker:
    def __init__(self, job: Job, code: CodeType | None, settings: dict[str, Any]) -> None:
        self._command = (job.request["argv"], job.request["env"], code)
        self.channel, theirs = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                child = Child(job, code, settings)
                os.closerange(3, theirs.fileno())
                os.closerange(theirs.fileno() + 1, 4096)
                _serve(child, theirs)
            finally:
                os._exit(127)
        theirs.close()

    def suits(self, job: Job, code: CodeType | None) -> bool:
        return self._command == (job.request["argv"], job.request["env"], code)

    def start(self, stdout: int, stderr: int) -> None:
        self.channel.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, _PIPES.pack(stdout, stderr))])

    def report(self) -> tuple[int, bool] | None:
        """The script's wait status, and whether it left processes behind. None if the forker has died."""
        try:
            return _REPORT.unpack(self.channel.recv(_REPORT.size))
        except (OSError, struct.error):
            return None


def _serve(child: Child, channel: socket.socket) -> None:
    room = socket.CMSG_SPACE(_PIPES.size)
    while pid := os.fork():
        status, left_some = os.waitpid(pid, 0)[1], others_exist()
        channel.send(_REPORT.pack(status, left_some))
        while left_some:  # the worker ends them, and this process with them
            signal.pause()
    os.setpgid(0, 0)
    child.run(*_PIPES.unpack(channel.recvmsg(1, room)[1][0][2]))
