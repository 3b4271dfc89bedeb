"""Messages between this process and a worker: pickled batches on a socket pair, each after its length."""

import asyncio
import pickle
import socket
from collections.abc import Callable
from typing import Any

_LENGTH_BYTES = 8


def _framed(value: object) -> bytes:
    body = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return len(body).to_bytes(_LENGTH_BYTES) + body


def send(link: socket.socket, value: object) -> None:
    """For the greeting, which comes before either side has an event loop."""
    link.sendall(_framed(value))


def receive(link: socket.socket) -> Any:
    """Raises EOFError if the other side has gone."""
    with link.makefile("rb") as stream:  # nothing follows a greeting unasked, so its buffer takes no more
        return pickle.loads(stream.read(int.from_bytes(stream.read(_LENGTH_BYTES))))


class Channel(asyncio.Protocol):
    def __init__(self, on_message: Callable[..., None], on_end: Callable[[], None]) -> None:
        self._on_message, self._on_end = on_message, on_end
        self._received = bytearray()
        self._unsent: list[tuple[Any, ...]] = []

    async def connect(self, link: socket.socket) -> None:
        await asyncio.get_running_loop().create_connection(lambda: self, sock=link)

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def post(self, *message: object) -> None:
        """It goes with all others of this turn of the loop."""
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self.flush)
        self._unsent.append(message)

    def flush(self) -> None:
        batch, self._unsent = self._unsent, []
        if batch and not self._transport.is_closing():
            self._transport.write(_framed(batch))

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        while len(received) >= (end := _LENGTH_BYTES + int.from_bytes(received[:_LENGTH_BYTES])):
            batch = pickle.loads(received[_LENGTH_BYTES:end])
            del received[:end]
            for message in batch:
                self._on_message(*message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_end()
