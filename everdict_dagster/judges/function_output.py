"""What a judge's function prints is kept with its scores, and stays off the terminal and out of `--json`."""

import sys
from collections.abc import Iterable
from typing import Any, TextIO

from everdict_dagster.harnesses.recorder import current


class _Diverting:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if (recorder := current.get()) is None or recorder.printed is None:
            return self._stream.write(text)
        if not isinstance(text, str):  # which is how libraries tell a stream of bytes
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        recorder.printed.append(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def divert() -> None:
    """It is never undone, since a call that was abandoned may print at any time. All else passes through."""
    if type(sys.stdout) is not _Diverting and sys.stdout:
        sys.stdout = _Diverting(sys.stdout)
    if type(sys.stderr) is not _Diverting and sys.stderr:
        sys.stderr = _Diverting(sys.stderr)
