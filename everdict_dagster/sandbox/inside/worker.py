"""The program inside a box. It starts a fresh process in a fresh folder for each request.

It has one thread, because it forks.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import gc
import json
import os
import select
import sys
import time
from contextlib import suppress
from functools import partial

from everdict_dagster.sandbox.inside.child import Child, compiled
from everdict_dagster.sandbox.inside.forker import Forker
from everdict_dagster.sandbox.inside.frames import pack, unpack, write_all
from everdict_dagster.sandbox.inside.jobs import Job, remove
from everdict_dagster.sandbox.inside.processes import (
    group_exists,
    kill_everything_else,
    kill_group,
    limit_memory,
    set_dumpable,
)
from everdict_dagster.sandbox.inside.tunnel import Tunnel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType
    from typing import Any


class Worker:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        # kill(-1) is right only where every other process is the judge's.
        self.alone_in_container = (
            settings["contained"] and os.getpid() == 1 and not (settings["shared"] or settings["lasting"])
        )
        self.lingering: list[int] = []
        self.jobs: dict[int, Job] = {}
        """By the process that is to be waited for, or killed to stop them: their own, or the forker."""
        self.tunnels: dict[int, Tunnel] = {}
        self.forker: Forker | None = None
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
        # The forker sets the paths once, so each job's new folder has the name of the last.
        name = "case" if self.alone_in_container else f"case-{request['id']}"
        job = Job(request, f"{self.settings['root']}/{name}")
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
            self.tunnels[request["id"]] = Tunnel(self, job)
        if self.forker and not self.forker.suits(job, code):
            self.clear_container()
        if self.alone_in_container and request["fork"] and not request["tunnel"]:
            job.pid = self.ask_forker(job, code, stdout[1], stderr[1])
        else:
            job.pid = self.fork(job, code, stdout[1], stderr[1])
        self.jobs[job.pid] = job
        # A group that has ended gives its id up, and some other process may get it.
        self.lingering = [pid for pid in self.lingering if group_exists(pid)]
        os.close(stdout[1])
        os.close(stderr[1])

    def on_data(self, header: dict[str, Any], body: bytes) -> None:
        if header["id"] in self.tunnels:
            self.tunnels[header["id"]].answer(header["connection"], body)

    def fork(self, job: Job, code: CodeType | None, stdout: int, stderr: int) -> int:
        if pid := os.fork():
            return pid
        try:
            os.setpgid(0, 0)
            if not self.settings["contained"]:  # the host ends it if this worker is killed
                self.send({"op": "started", "id": job.request["id"], "pid": os.getpid()})
                limit_memory(self.settings["memory"])
            Child(job, code, self.settings).run(stdout, stderr)
        finally:
            os._exit(127)

    def ask_forker(self, job: Job, code: CodeType | None, stdout: int, stderr: int) -> int:
        if self.forker is None:
            self.forker = Forker(job, code, self.settings)
            self.watch(self.forker.channel.fileno(), partial(self.hear_from, self.forker))
        self.forker.start(stdout, stderr)
        return self.forker.pid

    def hear_from(self, forker: Forker) -> None:
        status, left_some = forker.report() or (signal.SIGKILL, True)
        job = self.jobs.pop(forker.pid, None)
        if left_some or job is None or job.stopped:
            self.clear_container()
        if job:
            self.finish(job, status)

    def clear_container(self) -> None:
        kill_everything_else()
        if self.forker:
            self.close(self.forker.channel.detach())
            self.forker = None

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
                job = self.jobs.pop(pid)
                self.end_leftovers(job)
                self.finish(job, status)

    def end_leftovers(self, job: Job) -> None:
        if self.settings["lasting"] and not job.stopped:
            self.lingering.append(job.pid)  # a server that the set-up started is there for the agent
        elif self.alone_in_container:
            self.clear_container()
        else:
            kill_group(job.pid)

    def finish(self, job: Job, status: int) -> None:
        for pipe in list(job.pipes):
            while self.collect(job, pipe):
                pass
        for pipe in job.pipes:
            self.close(pipe)
        if tunnel := self.tunnels.pop(job.request["id"], None):
            tunnel.close()
        clean = self.settings["lasting"] or job.remove_folder()
        if self.alone_in_container:
            for folder in ("/tmp", "/dev/shm"):
                clean = clean and all(remove(f"{folder}/{name}") for name in os.listdir(folder))
        stdout, stderr = job.output["stdout"], job.output["stderr"][-job.request["keep_stderr"] :]
        code = os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)
        header = {"op": "done", "id": job.request["id"], "code": code, "stopped": job.stopped, "clean": clean}
        self.send({**header, "stdout": len(stdout)}, bytes(stdout + stderr))


def hand_over_to_node(settings: dict[str, Any]) -> None:
    if os.environ.get("NODE_OPTIONS"):
        sys.exit("NODE_OPTIONS may load code that a context would lack.")
    if not settings["contained"]:
        limit_memory(settings["memory"])
    os.execvp("node", settings["node"])


def main() -> None:
    settings = json.loads(sys.argv[1])
    if settings["node"]:
        hand_over_to_node(settings)
    worker = Worker(settings)
    if settings["contained"]:
        set_dumpable(False)
    for module in settings["preload"]:
        with suppress(Exception):  # the judge's own import will report it
            __import__(module)
    if settings["warm"]:
        with suppress(Exception):
            exec(settings["warm"], {"__name__": "warmup"})
    if "tempfile" in sys.modules:  # it may have settled on a folder, and each case has its own
        sys.modules["tempfile"].tempdir = None  # type: ignore[attr-defined]
    sys.stdout.flush()
    gc.collect()
    gc.freeze()  # children then share these pages instead of copying them
    worker.serve()
