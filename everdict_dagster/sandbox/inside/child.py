"""What a forked process does to become a job's command."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import atexit
import builtins
import os
import sys
from functools import lru_cache

from everdict_dagster.sandbox.inside.processes import set_dumpable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, NoReturn

    from everdict_dagster.sandbox.inside.jobs import Job


@lru_cache(maxsize=4)
def compiled(source: bytes) -> CodeType | None:
    """None if it does not compile; the child then compiles it again, and reports why."""
    try:
        return compile(source, "judge.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class Child:
    def __init__(self, job: Job, code: CodeType | None, settings: dict[str, Any]) -> None:
        """Changes this process in the ways that a further fork would inherit."""
        self.argv, self.work, self.code = job.request["argv"], job.work, code
        self.contained = settings["contained"]
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if not (settings["lasting"] and self.contained):  # an agent's image has its own
            os.environ["HOME"] = os.environ["TMPDIR"] = job.temporary
        for name, value in job.request["env"].items():
            os.environ[name] = value
        self.main: dict[str, Any] | None = None
        if job.request["fork"]:
            script = self.argv[1] if self.argv[1][0] == "/" else f"{job.work}/{self.argv[1]}"
            module = type(sys)("__main__")
            self.main = module.__dict__
            self.main.update(__file__=script, __builtins__=builtins)
            sys.modules["__worker__"], sys.modules["__main__"] = sys.modules["__main__"], module
            sys.argv, sys.path[0] = self.argv[1:], script.rpartition("/")[0]

    def run(self, stdout: int, stderr: int) -> NoReturn:
        status = 127
        try:
            if self.contained:
                set_dumpable(True)
            os.dup2(stdout, 1)
            os.dup2(stderr, 2)
            os.closerange(3, 4096)
            os.chdir(self.work)
            if self.main is not None:
                status = run_as_main(self.main, self.code)
            else:
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)
                os.execvp(self.argv[0], self.argv)
        except OSError as cause:
            os.write(2, f"Cannot start {self.argv[0]}: {cause}\n".encode())
        finally:
            os._exit(status)


def run_as_main(main: dict[str, Any], code: CodeType | None) -> int:
    """What `python3 SCRIPT` does, without the cost of starting and ending an interpreter."""
    status = 0
    try:
        if code is None:
            with open(main["__file__"], "rb") as file:
                code = compile(file.read(), main["__file__"], "exec", dont_inherit=True)
        exec(code, main)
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
    main.clear()  # closes the files that it left open
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        try:  # noqa: SIM105 (`suppress` would touch more pages)
            stream.flush()  # type: ignore[union-attr]
        except (OSError, ValueError, AttributeError):
            pass
    return status & 0xFF
