"""Starting processes and waiting for them."""

import os
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from functools import partial


def wait_until(condition, seconds=60):
    asked = time.monotonic()
    deadline = asked + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        # A condition that is costly to ask must leave the processor to what it waits for.
        time.sleep(min(max(0.05, 4 * (time.monotonic() - asked)), 1))
        asked = time.monotonic()
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def answers(url):
    try:
        return bool(urllib.request.urlopen(url, timeout=5))
    except OSError:
        return False


@contextmanager
def running(*command, **options):
    """A server in a process group of its own, which ends with the block."""
    # A shell's background job ignores SIGINT. A server would inherit that, and Dagster then ignores SIGTERM too.
    heed_interrupts = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen(list(map(str, command)), start_new_session=True, preexec_fn=heed_interrupts, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, signal.SIGTERM)
            process.wait(20)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
