"""Reaching a Docker engine as the docker command would: by a socket, TCP, TLS, ssh or the current context."""

import os
import selectors
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import docker
from docker.utils import kwargs_from_env

from everdict_dagster.records.base.errors import SetupError

_CHUNK_BYTES = 1 << 16


class _Client(docker.APIClient):  # type: ignore[misc]
    def merge_environment_settings(self, url: str, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        """Or REQUESTS_CA_BUNDLE would take the place of the engine's own authority."""
        return super().merge_environment_settings(url, proxies, stream, self.verify, cert)


def connect(host: str | None) -> Any:
    settings = kwargs_from_env(dict(os.environ, DOCKER_HOST=host) if host else None)
    if "base_url" not in settings:
        if not (context := docker.ContextAPI.kwargs_from_context()):  # the SDK would use another engine unasked
            raise SetupError("The current Docker context does not exist. See DOCKER_CONTEXT and `docker context ls`.")
        settings = context | settings
    # The ssh program knows the user's whole configuration, and has no limit on sessions.
    return _Client(**settings, max_pool_size=64, use_ssh_client=True)


class Stream:
    """A container's attached streams. One thread reads while others write."""

    def __init__(self, attached: Any) -> None:
        self._attached = attached  # it keeps the connection open
        self._socket = getattr(attached, "_sock", attached)  # the SDK's wrapper of a Unix socket cannot write
        self._socket.settimeout(None)

    def read(self) -> bytes:
        return bytes(self._socket.recv(_CHUNK_BYTES))

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        with suppress(OSError):
            self._socket.close()


class _SshStream(Stream):
    def read(self) -> bytes:
        """The SDK's `recv` waits for a full chunk."""
        return bytes(self._socket.proc.stdout.read1(_CHUNK_BYTES))


class _TlsStream(Stream):
    """OpenSSL allows one thread at a time on a connection, so the waiting is done outside it."""

    def __init__(self, attached: ssl.SSLSocket) -> None:
        super().__init__(attached)
        self._socket.setblocking(False)
        self._lock = threading.Lock()

    def read(self) -> bytes:
        return bytes(self._when_ready(self._socket.recv, _CHUNK_BYTES))

    def write(self, data: bytes) -> None:
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[self._when_ready(self._socket.send, remaining[:_CHUNK_BYTES]) :]

    def _when_ready(self, operation: Callable[[Any], Any], argument: Any) -> Any:
        while True:
            try:
                with self._lock:
                    return operation(argument)
            except ssl.SSLWantReadError:
                event = selectors.EVENT_READ
            except ssl.SSLWantWriteError:
                event = selectors.EVENT_WRITE
            with selectors.DefaultSelector() as selector:
                selector.register(self._socket, event)
                selector.select(timeout=1)  # closing the socket may not wake it


def attach(api: Any, container: str) -> Stream:
    attached = api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
    if isinstance(attached, ssl.SSLSocket):
        return _TlsStream(attached)
    return _SshStream(attached) if api.base_url == "http+docker://ssh" else Stream(attached)
