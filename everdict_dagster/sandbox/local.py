"""The local runtime: the same worker with no container around it. For code that the operator trusts."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from everdict_dagster.records.base.errors import SetupError
from everdict_dagster.sandbox.box import BoxSpec, Channel
from everdict_dagster.sandbox.inside.processes import kill_group
from everdict_dagster.sandbox.launch import worker_arguments


class LocalRuntime:
    name = "local"

    def has(self, spec: BoxSpec) -> bool | None:
        return True

    def prepare(self, spec: BoxSpec) -> None:
        if not hasattr(os, "fork"):
            raise SetupError("The local runtime needs Linux or macOS. Use Docker, or WSL.")

    def start(self, spec: BoxSpec) -> Channel:
        return _Process(spec)


class _Process:
    def __init__(self, spec: BoxSpec) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="everdict-", ignore_cleanup_errors=True)
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        path = os.pathsep.join((os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)))
        self._process = subprocess.Popen(
            [sys.executable, *worker_arguments(spec, root=self._folder.name, contained=False)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            cwd=self._folder.name,
            # With no proxy variable at all, `getproxies()` asks macOS, which is not safe after a fork.
            env={"PATH": path, "LANG": "C.UTF-8", "PYTHONUTF8": "1", "NO_PROXY": "127.0.0.1"},
            start_new_session=True,
            bufsize=0,
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._input, self._output = self._process.stdin, self._process.stdout

    def chunks(self) -> Iterator[bytes]:
        with self._output:
            yield from iter(lambda: self._output.read(1 << 20), b"")

    def write(self, data: bytes) -> None:
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[self._input.write(remaining) :]

    def last_words(self) -> str:
        return os.pread(self._stderr.fileno(), 4000, 0).decode(errors="replace").strip()

    def check_runtime(self) -> None:
        """The runtime is this machine."""

    def close(self, process_groups: list[int]) -> None:
        for group in process_groups:
            kill_group(group)
        self._input.close()  # on which the worker ends its commands and itself
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._process.kill()
        self._process.wait()
        self._folder.cleanup()

    def __del__(self) -> None:
        self._stderr.close()
