"""The program inside a box. It starts a fresh process in a fresh folder for each request.

It is sent as source and runs on the image's own Python, so it uses the standard library alone. It has one
thread, because it forks. A frame on stdin or stdout is two lengths, a JSON header and a body.
"""

from __future__ import annotations

import atexit
import builtins
import contextlib
import functools
import gc
import json
import os
import selectors
import shutil
import signal
import struct
import sys
import tempfile
import time
import types
from typing import Any, NoReturn

LENGTHS = struct.Struct("!II")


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
        frames.append((json.loads(buffer[LENGTHS.size : split]), bytes(buffer[split:end])))
        del buffer[:end]
    return frames


class Job:
    def __init__(self, request: dict[str, Any], folder: str) -> None:
        self.request, self.folder = request, folder
        self.deadline = time.monotonic() + request["timeout"]
        self.pid = 0
        self.pipes: dict[int, str] = {}
        self.output = {"stdout": bytearray(), "stderr": bytearray()}
        self.stopped: str | None = None


class Worker:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        # kill(-1) is right only where every other process is the judge's.
        self.alone_in_container = settings["contained"] and not settings["shared"] and os.getpid() == 1
        self.root = settings["root"]
        self.jobs: dict[int, Job] = {}
        self.inbox = bytearray()
        self.selector = selectors.DefaultSelector()
        # Off 0 and 1, so that nothing that is imported or run can touch the frames.
        self.input, self.output = os.dup(0), os.dup(1)
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 1)

    def send(self, header: dict[str, Any], body: bytes = b"") -> None:
        data = memoryview(pack(header, body))
        while data:
            data = data[os.write(self.output, data) :]

    def serve(self) -> None:
        woken, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # which process 1 ignores
        self.selector.register(woken, selectors.EVENT_READ, lambda: os.read(woken, 4096))
        self.selector.register(self.input, selectors.EVENT_READ, self.read_requests)
        self.send({"op": "ready"})
        try:
            while True:
                deadlines = [job.deadline for job in self.jobs.values() if not job.stopped]
                wait = max(0, min(deadlines) - time.monotonic()) if deadlines else None
                for key, _ in self.selector.select(wait):
                    if self.selector.get_map().get(key.fd) is key:
                        key.data()
                self.reap()
        except (EOFError, BrokenPipeError):
            pass  # the host has gone
        finally:
            for job in self.jobs.values():
                kill_group(job.pid)
            if not self.settings["contained"]:
                remove(self.root)

    def read_requests(self) -> None:
        data = os.read(self.input, 1 << 20)
        if not data:
            raise EOFError
        self.inbox += data
        for header, body in unpack(self.inbox):
            getattr(self, "on_" + header["op"])(header, body)

    def on_exec(self, request: dict[str, Any], body: bytes) -> None:
        job = Job(request, os.path.join(self.root, f"case-{request['id']}"))
        work, temporary = os.path.join(job.folder, "work"), os.path.join(job.folder, "tmp")
        os.makedirs(work)
        os.mkdir(temporary)
        files, offset = {}, 0
        for name, size in request["files"]:
            files[name], offset = body[offset : offset + size], offset + size
            with open(os.path.join(work, name), "wb") as file:
                file.write(files[name])
        environment = {"HOME": temporary, "TMPDIR": temporary, **request["env"]}
        script = os.path.join(work, request["argv"][1]) if request["fork"] else ""
        code = compiled(files[request["argv"][1]]) if script and request["argv"][1] in files else None

        pipes = os.pipe(), os.pipe()
        job.pid = os.fork()
        if job.pid == 0:
            self.become(request, work, environment, (pipes[0][1], pipes[1][1]), script, code)
        self.jobs[job.pid] = job
        for name, (ours, theirs) in zip(job.output, pipes):  # noqa: B905 (older Pythons have no `strict`)
            os.close(theirs)
            os.set_blocking(ours, False)
            job.pipes[ours] = name
            self.selector.register(ours, selectors.EVENT_READ, functools.partial(self.collect, job, ours))

    def become(
        self,
        request: dict[str, Any],
        work: str,
        environment: dict[str, str],
        pipes: tuple[int, int],
        script: str,
        code: types.CodeType | None,
    ) -> NoReturn:
        status = 127
        try:
            os.setpgid(0, 0)
            if not self.settings["contained"]:  # so that the host can end it if this worker is killed
                self.send({"op": "started", "id": request["id"], "pid": os.getpid()})
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            os.dup2(pipes[0], 1)
            os.dup2(pipes[1], 2)
            os.closerange(3, 4096)
            os.chdir(work)
            os.environ.update(environment)
            limit_memory(self.settings)
            if script:
                status = run_as_main(request["argv"][1:], script, code)
            else:
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)
                os.execvp(request["argv"][0], request["argv"])
        except OSError as cause:
            os.write(2, f"Cannot start {request['argv'][0]}: {cause}\n".encode())
        finally:
            os._exit(status)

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
            self.close_pipe(job, pipe)
        return bool(data) and not flooded

    def close_pipe(self, job: Job, pipe: int) -> None:
        self.selector.unregister(pipe)
        os.close(pipe)
        del job.pipes[pipe]

    def stop(self, job: Job, why: str) -> None:
        job.stopped = job.stopped or why
        kill_group(job.pid)
        if job.pid in self.jobs:  # not yet reaped, so the id is still its own
            os.kill(job.pid, signal.SIGKILL)

    def reap(self) -> None:
        for job in self.jobs.values():
            if not job.stopped and time.monotonic() >= job.deadline:
                self.stop(job, "timeout")
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if pid == 0:
                    return
                if pid in self.jobs:
                    self.finish(self.jobs.pop(pid), status)

    def finish(self, job: Job, status: int) -> None:
        kill_group(job.pid)
        if self.alone_in_container:
            kill_everything_else()
        for pipe in list(job.pipes):
            while self.collect(job, pipe):
                pass
            if pipe in job.pipes:
                self.close_pipe(job, pipe)
        leftovers = [job.folder]
        if self.alone_in_container:
            leftovers = [entry.path for folder in ("/tmp", "/dev/shm") for entry in os.scandir(folder)]
        clean = all([remove(path) for path in leftovers])  # noqa: C419 (go on after a failure)
        stdout = bytes(job.output["stdout"])
        stderr = bytes(job.output["stderr"][-job.request["keep_stderr"] :])
        code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
        header = {"op": "done", "id": job.request["id"], "code": code, "stopped": job.stopped, "clean": clean}
        self.send({**header, "stdout": len(stdout)}, stdout + stderr)


def kill_group(pid: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def kill_everything_else() -> None:
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        while True:
            os.kill(-1, signal.SIGKILL)
            os.wait()


def remove(path: str) -> bool:
    try:
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        else:
            os.unlink(path)
    except (OSError, RecursionError):
        return False
    return True


def limit_memory(settings: dict[str, Any]) -> None:
    with contextlib.suppress(OSError, ValueError):
        if settings["contained"]:  # the container has the limit: let it end the judge, not the worker
            set_dumpable(True)
            with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
                file.write(b"1000")
        else:
            import resource

            resource.setrlimit(resource.RLIMIT_DATA, (settings["memory"], settings["memory"]))


@functools.lru_cache(maxsize=4)
def compiled(source: bytes) -> types.CodeType | None:
    """None if it does not compile; the child then compiles it again, and reports why."""
    try:
        return compile(source, "judge.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def run_as_main(argv: list[str], script: str, code: types.CodeType | None) -> int:
    """What `python3 SCRIPT` does, without the cost of starting and ending an interpreter."""
    main = types.ModuleType("__main__")
    main.__dict__.update(__file__=script, __builtins__=builtins)
    sys.modules["__worker__"], sys.modules["__main__"] = sys.modules["__main__"], main
    sys.argv, sys.path[0] = argv, os.path.dirname(script)
    tempfile.tempdir = None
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
    flush_streams()
    main.__dict__.clear()  # closes the files that it left open
    flush_streams()
    return status & 0xFF


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stream.flush()  # type: ignore[union-attr]


@functools.lru_cache(maxsize=1)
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
        with contextlib.suppress(Exception):  # the judge's own import will report it
            __import__(module)
    flush_streams()
    gc.freeze()  # children then share these pages instead of copying them
    worker.serve()


if __name__ == "__main__":
    main()
