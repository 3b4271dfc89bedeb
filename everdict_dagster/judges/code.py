"""`code` judges: the user's Python or Node script, run in the sandbox once for each run."""

import ast
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from everdict_dagster.judges.printed import read_scores
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.records.canonical import Json, digest, dump
from everdict_dagster.records.errors import NotFoundError
from everdict_dagster.records.runs import Run
from everdict_dagster.records.scores import Execution, JudgeRef, Reason, Score
from everdict_dagster.records.specs import CodeJudgeSpec
from everdict_dagster.records.wire import judge_context
from everdict_dagster.sandbox.box import BoxSpec, Command, Outcome, Runtime
from everdict_dagster.sandbox.pool import Pool
from everdict_dagster.sandbox.runtimes import Runtimes

CONTEXT_FILE = "judge-context.json"
_PROGRAMS = {"python": ("python3", "judge.py"), "node": ("node", "judge.mjs")}
_KEPT_STDOUT_CHARS = 16_000


class CodeJudge:
    def __init__(self, spec: CodeJudgeSpec, runtimes: Runtimes, folder: Path) -> None:
        """`spec.path` has been read into `spec.code`."""
        self._spec, self._folder = spec, folder
        self.requires = spec.requires
        self.ref = JudgeRef(
            id=spec.id,
            version=spec.version,
            digest=digest(spec.to_json()),
            kind=spec.kind,
            direction=spec.direction or "higher_is_better",
        )
        self.on_stderr: Callable[[str], None] | None = None
        self._box = BoxSpec(spec.image, spec.network, spec.memory_mb, _standard_imports(spec))
        self._runtime: Runtime | NotFoundError
        try:
            self._runtime = runtimes.choose(spec.runtime)
        except NotFoundError as unknown:
            self._runtime = unknown
        self._pool: Pool | None = None

    def prepare(self) -> None:
        if not isinstance(self._runtime, NotFoundError):
            self._runtime.prepare(self._box)

    def concurrency(self, asked: int) -> int:
        return min(asked, Pool.capacity())

    def shown(self, run: Run) -> Json:
        if isinstance(self._runtime, NotFoundError):
            raise CannotJudgeError("unsupported", str(self._runtime))
        return judge_context(run)

    async def score(self, shown: Json) -> Execution:
        assert not isinstance(self._runtime, NotFoundError)
        self._pool = self._pool or Pool(self._runtime, self._box)
        command = self._command(shown, self._runtime)
        started = time.perf_counter()
        outcome = await self._pool.run(command)
        return Execution(
            self._scores(command, outcome),
            raw=outcome.stdout[-_KEPT_STDOUT_CHARS:],
            stderr=outcome.stderr or None,
            latency_ms=(time.perf_counter() - started) * 1000,
        )

    def _command(self, context: Json, runtime: Runtime) -> Command:
        program, script = _PROGRAMS[self._spec.language]
        files = {CONTEXT_FILE: dump(context).encode()}
        if self._spec.code:
            files[script] = self._spec.code.encode()
        elif self._spec.entrypoint:
            # With no image to hold the file, it is in the project. In an image, a relative path starts at /.
            script = str((self._folder if runtime.name == "local" else Path("/")) / self._spec.entrypoint)
        return Command(
            [program, script, CONTEXT_FILE],
            self._spec.timeout_sec,
            files,
            fork=self._spec.language == "python",
            on_stderr=self.on_stderr,
        )

    def _scores(self, command: Command, outcome: Outcome) -> list[Score]:
        if failure := outcome.failure(command, self._box):
            reason: Reason = "grader_timeout" if outcome.stopped == "timeout" else "grader_error"
            scores = [Score.unmeasured(self.ref.metric, reason, f"The judge {failure}.")]
        else:
            try:
                scores = read_scores(outcome.stdout, self.ref.metric)
            except (ValueError, RecursionError) as problem:
                detail = f"The judge's output {problem}.{_quoted('stdout', outcome.stdout, 500)}"
                scores = [Score.unmeasured(self.ref.metric, "grader_error", detail)]
        for score in scores:
            if score.status != "measured":
                score.detail = (score.detail or "") + _quoted("stderr", outcome.stderr, 2000)
        return scores

    async def close(self) -> None:
        if pool := self._pool:
            self._pool = None
            await pool.close()


def _quoted(stream: str, text: str, last_chars: int) -> str:
    return f"\n{stream}: {text.strip()[-last_chars:]}" if text.strip() else ""


def _standard_imports(spec: CodeJudgeSpec) -> tuple[str, ...]:
    """The script's imports from the standard library. Other packages may not survive a fork."""
    names: list[str] = []
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for node in ast.parse(spec.code if spec.code and spec.language == "python" else "").body:
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module:
                names.append(node.module)
    # multiprocessing notes its process and folder when it is imported.
    return tuple(name for name in names if name.partition(".")[0] in sys.stdlib_module_names - {"multiprocessing"})
