"""A port of a job's own on the loopback, whose bytes go to the host and back."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

from everdict_dagster.sandbox.inside.frames import PORT_MARK

TYPE_CHECKING = False
if TYPE_CHECKING:
    from everdict_dagster.sandbox.inside.jobs import Job
    from everdict_dagster.sandbox.inside.worker import Worker

MAX_TUNNELLED_BYTES = 256 << 20


class Tunnel:
    def __init__(self, worker: Worker, job: Job) -> None:
        import socket

        self.worker, self.job = worker, job
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.connections: dict[int, socket.socket] = {}
        self.accepted = self.passed_on = 0
        port = str(self.listener.getsockname()[1])
        job.request["env"] = {name: value.replace(PORT_MARK, port) for name, value in job.request["env"].items()}
        worker.watch(self.listener.fileno(), self.accept)

    def accept(self) -> None:
        self.accepted += 1
        self.connections[self.accepted] = connection = self.listener.accept()[0]
        connection.settimeout(10)
        self.worker.watch(connection.fileno(), partial(self.pass_on, self.accepted))

    def pass_on(self, number: int) -> None:
        data = b""
        with suppress(OSError):
            data = self.connections[number].recv(1 << 16)
        self.passed_on += len(data)
        if self.passed_on > MAX_TUNNELLED_BYTES:
            self.worker.stop(self.job, "flood")
        self.worker.send({"op": "data", "id": self.job.request["id"], "connection": number}, data)
        if not data:
            self.worker.close(self.connections.pop(number).detach())

    def answer(self, number: int, data: bytes) -> None:
        if number in self.connections:
            with suppress(OSError):
                self.connections[number].sendall(data)
            if not data:
                self.worker.close(self.connections.pop(number).detach())

    def close(self) -> None:
        for opened in (self.listener, *self.connections.values()):
            self.worker.close(opened.detach())
