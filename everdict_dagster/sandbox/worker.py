"""The program inside a box. It starts a fresh process in a fresh folder for each request.

It is sent as source and runs on the image's own Python, so it uses the standard library alone. It has one thread,
because it forks. After a fork, each memory page that either side touches costs a fault, and those faults are most
of what a case costs: hence few imports, and system calls in place of their friendlier wrappers.

A frame on stdin or stdout is two lengths, a JSON header and a body.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import atexit
import builtins
import gc
import json
import os
import select
import struct
import sys
import time
from contextlib import suppress
from functools import lru_cache, partial

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable
    from types import CodeType
    from typing import Any, NoReturn

LENGTHS = struct.Struct("!II")
PORT_MARK = "<port>"
MAX_TUNNELLED_BYTES = 256 << 20
QUIET_SECONDS = 0.02
"""A command's pipes are not watched until it is this old. Most have ended by then, and wake the worker only once."""


def pack(header: dict[str, Any], body: bytes = b"") -> bytes:
    head = json.dumps(header).encode()
    return LENGTHS.pack(len(head), len(body)) + head + body


def unpack(buffer: bytearray) -> list[tuple[dict[str, Any], bytes]]:
    """Take the whole frames off the front of `buffer`."""
    frames = []
    while len(buffer) >= LENGTHS.size:
        head, body = LENGTHS.unpack_from(buffer)
        split, end = LENGTHS.size + head, LENGTHS.size + head + body
        if len(buffer) < end:
            break
        frames.append((json.loads(buffer[LENGTHS.size : split].decode()), bytes(buffer[split:end])))
        del buffer[:end]
    return frames


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


class Job:
    def __init__(self, request: dict[str, Any], folder: str) -> None:
        self.request, self.folder = request, folder
        self.work, self.temporary = folder + "/work", folder + "/tmp"
        self.wake_at = time.monotonic() + QUIET_SECONDS
        self.deadline = time.monotonic() + request["timeout"]
        self.pid = 0
        self.pipes: dict[int, str] = {}
        self.output = {"stdout": bytearray(), "stderr": bytearray()}
        self.stopped: str | None = None
        self.tunnelled = 0
        self.sockets: dict[int, socket.socket] = {}
        """The tunnel: 0 listens, and the others are connections."""

    def files(self, body: bytes) -> dict[str, bytes]:
        files, offset = {}, 0
        for name, size in self.request["files"]:
            files[name], offset = body[offset : offset + size], offset + size
        return files

    def make_folder(self, body: bytes) -> dict[str, bytes]:
        for folder in (self.folder, self.work, self.temporary):
            os.mkdir(folder)
        files = self.files(body)
        for name, content in files.items():
            file = os.open(f"{self.work}/{name}", os.O_WRONLY | os.O_CREAT, 0o644)
            write_all(file, content)
            os.close(file)
        return files

    def place_files(self, body: bytes) -> None:
        """In a lasting box."""
        self.work = os.path.join(os.path.dirname(self.folder), self.request["cwd"])
        os.makedirs(self.work, exist_ok=True)
        for name, content in self.files(body).items():
            os.makedirs(os.path.dirname(path := os.path.join(self.work, name)), exist_ok=True)
            with open(path, "wb") as file:
                file.write(content)

    def remove_folder(self) -> bool:
        try:
            for name, _ in self.request["files"]:
                os.unlink(f"{self.work}/{name}")
            for folder in (self.work, self.temporary, self.folder):
                os.rmdir(folder)
        except OSError:
            return remove(self.folder)
        return True


class Worker:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        # kill(-1) is right only where every other process is the judge's.
        self.alone_in_container = (
            settings["contained"] and os.getpid() == 1 and not (settings["shared"] or settings["lasting"])
        )
        self.lingering: list[int] = []
        self.jobs: dict[int, Job] = {}
        self.connections = 0
        self.inbox = bytearray()
        self.poller = select.poll()
        self.watched: dict[int, Callable[[], object]] = {}
        # Off 0 and 1, so that nothing that is imported or run can touch the frames.
        self.input, self.output = os.dup(0), os.dup(1)
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)

    def send(self, header: dict[str, Any], body: bytes = b"") -> None:
        write_all(self.output, pack(header, body))

    def watch(self, descriptor: int, when_readable: Callable[[], object]) -> None:
        self.watched[descriptor] = when_readable
        self.poller.register(descriptor, select.POLLIN)

    def close(self, descriptor: int) -> None:
        if self.watched.pop(descriptor, None):
            self.poller.unregister(descriptor)
        os.close(descriptor)

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # which process 1 ignores
        self.watch(woken, partial(os.read, woken, 256))
        self.watch(self.input, self.read_requests)
        self.send({"op": "ready"})
        try:
            while True:
                soonest = min([job.wake_at for job in self.jobs.values()], default=time.monotonic() + 3600)
                ready = self.poller.poll(min(max(0, soonest - time.monotonic()), 3600) * 1000)
                # Looked up first, since a number that one handler closes may be opened again by the next.
                for descriptor, handler in [(descriptor, self.watched[descriptor]) for descriptor, _ in ready]:
                    if self.watched.get(descriptor) is handler:
                        handler()
                self.reap()
                self.keep_time()
        except (EOFError, BrokenPipeError):
            pass  # the host has gone
        finally:
            for pid in [*self.jobs, *self.lingering]:
                kill_group(pid)
            if not self.settings["contained"]:
                remove(self.settings["root"])

    def read_requests(self) -> None:
        data = os.read(self.input, 1 << 16)
        if not data:
            raise EOFError
        self.inbox += data
        for header, body in unpack(self.inbox):
            getattr(self, "on_" + header["op"])(header, body)

    def on_exec(self, request: dict[str, Any], body: bytes) -> None:
        job = Job(request, f"{self.settings['root']}/case-{request['id']}")
        if self.settings["lasting"]:
            files, job.temporary = {}, self.settings["root"]
            job.place_files(body)
        else:
            files = job.make_folder(body)
        code = compiled(files[request["argv"][1]]) if request["fork"] and request["argv"][1] in files else None
        stdout, stderr = os.pipe(), os.pipe()
        job.pipes = {stdout[0]: "stdout", stderr[0]: "stderr"}
        for pipe in job.pipes:
            os.set_blocking(pipe, False)
        if request["tunnel"]:
            self.listen(job)
        job.pid = os.fork()
        if job.pid == 0:
            self.become(job, stdout[1], stderr[1], code)
        self.jobs[job.pid] = job
        # A group that has ended gives its id up, and some other process may get it.
        self.lingering = [pid for pid in self.lingering if group_exists(pid)]
        os.close(stdout[1])
        os.close(stderr[1])

    def listen(self, job: Job) -> None:
        """A port of the job's own on the loopback, whose bytes go to the host and back."""
        import socket

        job.sockets[0] = listener = socket.create_server(("127.0.0.1", 0))
        port = str(listener.getsockname()[1])
        job.request["env"] = {name: value.replace(PORT_MARK, port) for name, value in job.request["env"].items()}
        self.watch(listener.fileno(), partial(self.accept, job))

    def accept(self, job: Job) -> None:
        self.connections += 1
        job.sockets[self.connections] = connection = job.sockets[0].accept()[0]
        connection.settimeout(10)
        self.watch(connection.fileno(), partial(self.pass_on, job, self.connections))

    def pass_on(self, job: Job, number: int) -> None:
        data = b""
        with suppress(OSError):
            data = job.sockets[number].recv(1 << 16)
        job.tunnelled += len(data)
        if job.tunnelled > MAX_TUNNELLED_BYTES:
            self.stop(job, "flood")
        self.send({"op": "data", "id": job.request["id"], "connection": number}, data)
        if not data:
            self.close(job.sockets.pop(number).detach())

    def on_data(self, header: dict[str, Any], body: bytes) -> None:
        for job in self.jobs.values():
            if job.request["id"] == header["id"] and header["connection"] in job.sockets:
                with suppress(OSError):
                    job.sockets[header["connection"]].sendall(body)
                if not body:
                    self.close(job.sockets.pop(header["connection"]).detach())

    def become(self, job: Job, stdout: int, stderr: int, code: CodeType | None) -> NoReturn:
        status, argv = 127, job.request["argv"]
        try:
            os.setpgid(0, 0)
            if self.settings["contained"]:
                set_dumpable(True)
            else:  # the host ends it if this worker is killed
                self.send({"op": "started", "id": job.request["id"], "pid": os.getpid()})
                limit_memory(self.settings["memory"])
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            os.dup2(stdout, 1)
            os.dup2(stderr, 2)
            os.closerange(3, 4096)
            os.chdir(job.work)
            if not (self.settings["lasting"] and self.settings["contained"]):  # an agent's image has its own
                os.environ["HOME"] = os.environ["TMPDIR"] = job.temporary
            for name, value in job.request["env"].items():
                os.environ[name] = value
            if job.request["fork"]:
                status = run_as_main(argv[1:], argv[1] if argv[1][0] == "/" else f"{job.work}/{argv[1]}", code)
            else:
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)
                os.execvp(argv[0], argv)
        except OSError as cause:
            os.write(2, f"Cannot start {argv[0]}: {cause}\n".encode())
        finally:
            os._exit(status)

    def keep_time(self) -> None:
        now = time.monotonic()
        for job in self.jobs.values():
            if now >= job.deadline:
                self.stop(job, "timeout")
                job.wake_at = job.deadline = float("inf")
            elif now >= job.wake_at:
                job.wake_at = job.deadline
                for pipe in job.pipes:
                    self.watch(pipe, partial(self.collect, job, pipe))

    def collect(self, job: Job, pipe: int) -> bool:
        """Read what is waiting. Returns whether there may be more."""
        try:
            data = os.read(pipe, 1 << 16)
        except BlockingIOError:
            return False
        name = job.pipes[pipe]
        job.output[name] += data
        if data and name == "stderr" and job.request["live"]:
            self.send({"op": "stderr", "id": job.request["id"]}, data)
        flooded = len(job.output[name]) > job.request["max_output"]
        if flooded:
            self.stop(job, "flood")
        if flooded or not data:
            self.close(pipe)
            del job.pipes[pipe]
        return bool(data) and not flooded

    def stop(self, job: Job, why: str) -> None:
        job.stopped = job.stopped or why
        if job.pid in self.jobs:  # not yet reaped, so the id is still its own
            os.kill(job.pid, signal.SIGKILL)

    def reap(self) -> None:
        while self.jobs:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid == 0:
                return
            if pid in self.jobs:
                self.finish(self.jobs.pop(pid), status)

    def finish(self, job: Job, status: int) -> None:
        lasting = self.settings["lasting"]
        if lasting and not job.stopped:
            self.lingering.append(job.pid)  # a server that the set-up started is there for the agent
        elif self.alone_in_container:
            kill_everything_else()
        else:
            kill_group(job.pid)
        for pipe in list(job.pipes):
            while self.collect(job, pipe):
                pass
        for descriptor in [*job.pipes, *(connection.detach() for connection in job.sockets.values())]:
            self.close(descriptor)
        clean = lasting or job.remove_folder()
        if self.alone_in_container:
            for folder in ("/tmp", "/dev/shm"):
                clean = clean and all(remove(f"{folder}/{name}") for name in os.listdir(folder))
        stdout, stderr = job.output["stdout"], job.output["stderr"][-job.request["keep_stderr"] :]
        code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
        header = {"op": "done", "id": job.request["id"], "code": code, "stopped": job.stopped, "clean": clean}
        self.send({**header, "stdout": len(stdout)}, bytes(stdout + stderr))


def kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def group_exists(pid: int) -> bool:
    try:
        os.killpg(pid, 0)
    except OSError:
        return False
    return True


def kill_everything_else() -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        while True:
            os.kill(-1, signal.SIGKILL)
            os.wait()


def remove(path: str) -> bool:
    import shutil

    try:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
    except (OSError, RecursionError):
        return not os.path.lexists(path)
    return True


def limit_memory(limit: int) -> None:
    import resource

    with suppress(OSError, ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))


@lru_cache(maxsize=4)
def compiled(source: bytes) -> CodeType | None:
    """None if it does not compile; the child then compiles it again, and reports why."""
    try:
        return compile(source, "judge.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def run_as_main(argv: list[str], script: str, code: CodeType | None) -> int:
    """What `python3 SCRIPT` does, without the cost of starting and ending an interpreter."""
    main = type(sys)("__main__")
    main.__dict__.update(__file__=script, __builtins__=builtins)
    sys.modules["__worker__"], sys.modules["__main__"] = sys.modules["__main__"], main
    sys.argv, sys.path[0] = argv, script.rpartition("/")[0]
    status = 0
    try:
        if code is None:
            with open(script, "rb") as file:
                code = compile(file.read(), script, "exec", dont_inherit=True)
        exec(code, main.__dict__)
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
        if leaving.code is not None and not isinstance(leaving.code, int):
            print(leaving.code, file=sys.stderr)
    except BaseException as failure:
        failure.__traceback__ = failure.__traceback__ and failure.__traceback__.tb_next
        sys.excepthook(type(failure), failure, failure.__traceback__)
        status = 1
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    main.__dict__.clear()  # closes the files that it left open
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        with suppress(OSError, ValueError, AttributeError):
            stream.flush()  # type: ignore[union-attr]
    return status & 0xFF


@lru_cache(maxsize=1)
def prctl() -> Any:
    import ctypes

    return ctypes.CDLL(None).prctl


def set_dumpable(dumpable: bool) -> None:
    """Judges run as the worker's user. While it is not dumpable, they cannot reach its stream through /proc."""
    pr_set_dumpable = 4
    prctl()(pr_set_dumpable, int(dumpable), 0, 0, 0)


def main() -> None:
    worker = Worker(json.loads(sys.argv[1]))
    if worker.settings["contained"]:
        set_dumpable(False)
    for module in worker.settings["preload"]:
        with suppress(Exception):  # the judge's own import will report it
            __import__(module)
    if worker.settings["warm"]:
        with suppress(Exception):
            exec(worker.settings["warm"], {"__name__": "warmup"})
    if "tempfile" in sys.modules:  # it may have settled on a folder, and each case has its own
        sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]
    sys.stdout.flush()
    gc.collect()
    gc.freeze()  # children then share these pages instead of copying them
    worker.serve()


if __name__ == "__main__":
    main()
