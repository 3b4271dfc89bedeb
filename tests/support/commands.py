"""The `everdict` command in this process, given what a new process would be given."""

import os
import sys
import tempfile
import warnings
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from everdict_dagster.cli import app


@dataclass
class Finished:
    status: int
    out: str
    err: str
    pid: int

    def checked(self, status):
        assert self.status == status, self.out + self.err
        assert "Traceback" not in self.err
        return self


def run_in_process(arguments, folder, env):
    with tempfile.TemporaryFile("w+", encoding="utf-8") as out, tempfile.TemporaryFile("w+", encoding="utf-8") as err:
        with (
            chdir(folder),
            mock.patch.dict(os.environ, env),
            default_warnings(),
            forgetting_modules_of(folder),
            redirected("stdout", 1, out),
            redirected("stderr", 2, err),
        ):
            status = app.run(arguments)
        out.seek(0)
        err.seek(0)
        return Finished(status, out.read(), err.read(), os.getpid())


@contextmanager
def redirected(name, descriptor, file):
    """Both the stream in `sys` and the descriptor under it, since the command moves both."""
    saved = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    # Left open: a library's logger that is made meanwhile keeps the stream.
    stream = os.fdopen(descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
    try:
        with mock.patch.object(sys, name, stream):
            yield
    finally:
        stream.flush()
        os.dup2(saved, descriptor)
        os.close(saved)


@contextmanager
def default_warnings():
    """Python's own filters in place of pytest's."""
    with warnings.catch_warnings():
        warnings.resetwarnings()
        for category in (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning):
            warnings.simplefilter("ignore", category)
        yield


@contextmanager
def forgetting_modules_of(folder):
    """So that an agent's globals do not last into the next command."""
    before = set(sys.modules)
    try:
        yield
    finally:
        for name in sys.modules.keys() - before:
            if Path(getattr(sys.modules[name], "__file__", None) or "").is_relative_to(folder):
                del sys.modules[name]
