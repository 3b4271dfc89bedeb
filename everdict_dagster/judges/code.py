"""`code` judges: the user's Python or Node script, run in the sandbox once for each run."""

import ast
import asyncio
import sys
import time
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from everdict_dagster.judges.printed import read_scores
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.providers.model import Model
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.records.base.json import Json, dump_bytes
from everdict_dagster.records.data.judge_context import judge_context
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Exchange, Execution, JudgeRef, Reason, Score
from everdict_dagster.records.specs.judges import CodeJudgeSpec
from everdict_dagster.records.specs.models import ModelRef
from everdict_dagster.sandbox.box import BoxSpec, Command, Outcome, Runtime
from everdict_dagster.sandbox.node_contexts import NodeContexts
from everdict_dagster.sandbox.pool import Pool
from everdict_dagster.sandbox.relay import Relay

CONTEXT_FILE = "judge-context.json"
SHARED_SLOTS = 32
_PROGRAMS = {"python": ("python3", "judge.py"), "node": ("node", "judge.mjs")}
_KEPT_STDOUT_CHARS = 16_000
_MEGABYTES_A_SLOT = 32


class CodeJudge(Judge):
    def __init__(
        self, ref: JudgeRef, spec: CodeJudgeSpec, runtime: Runtime, model: Model | None, folder: Path, scrub: Scrubber
    ) -> None:
        """`spec.path` has been read into `spec.code`."""
        self.ref, self.requires, self.model = ref, spec.requires, model
        self._spec, self._runtime, self._folder, self._scrub = spec, runtime, folder, scrub
        self._recorded: Mapping[str, Exchange] = {}
        imports = _imports(spec)
        sdk = model.spec.provider if model and spec.language == "python" else None
        box = BoxSpec(
            spec.image,
            spec.network,
            spec.memory_mb,
            # Other packages may not survive a fork, and multiprocessing notes its process when it is imported.
            preload=tuple(
                name for name in imports if name.partition(".")[0] in sys.stdlib_module_names - {"multiprocessing"}
            ),
            warm_sdk=sdk if not spec.code or sdk in {name.partition(".")[0] for name in imports} else None,
        )
        self._alone = Pool(runtime, box)
        # A judge that waits on a model leaves its box idle, so many share one.
        shared = replace(box, shared=True, memory_mb=spec.memory_mb + SHARED_SLOTS * _MEGABYTES_A_SLOT)
        self._usual = Pool(runtime, shared, slots=SHARED_SLOTS) if model else self._alone
        self._contexts = NodeContexts(runtime, box) if spec.language == "node" and spec.code and not model else None

    def prepare(self) -> None:
        self._runtime.prepare(self._alone.spec)

    async def problems(self) -> list[str]:
        """No image is fetched or baked for this, and an engine that cannot be reached tells nothing."""
        spec, box = self._spec, self._alone.spec
        is_ready = await asyncio.to_thread(self._runtime.has, box)
        if is_ready is False and (spec.image or "").startswith("everdict-"):
            return [f"There is no image {spec.image}. Make it with `everdict image bake --tag {spec.image}`."]
        if not (is_ready and spec.code and spec.language == "node"):
            return []
        program, script = _PROGRAMS[spec.language]
        try:
            outcome = await self._alone.run(Command([program, "--check", script], 60, {script: spec.code.encode()}))
        finally:
            await self._alone.close()
        said = next((line for line in outcome.stderr.splitlines() if line.startswith("SyntaxError")), None)
        return [f"Its code does not parse as JavaScript: {said}."] if said else []

    def concurrency(self, asked: int) -> int:
        return min(asked, self._usual.capacity)

    def remember(self, exchanges: Mapping[str, Exchange]) -> None:
        self._recorded = exchanges

    def shown(self, run: Run) -> Json:
        return judge_context(run)

    async def score(self, shown: Json) -> Execution:
        first = await self._execute(shown, self._usual, self._recorded)
        if self._usual is self._alone or not first.retryable or first.tried_enough:
            return first
        # Its neighbours may be to blame, so it gets a box to itself, and the replies that are already paid for.
        paid = {exchange.key: exchange for exchange in first.exchanges}
        second = await self._execute(shown, self._alone, ChainMap(paid, self._recorded))  # type: ignore[arg-type]
        second.usage.add(first.usage)
        second.saved = first.saved
        return second

    async def _execute(self, context: Json, pool: Pool, recorded: Mapping[str, Exchange]) -> Execution:
        relay = Relay(self.model, recorded, network=self._spec.network) if self.model else None
        command, started = self._command(context, relay), time.perf_counter()
        try:
            outcome = (self._contexts and await self._contexts.run(command)) or await pool.run(command)
            if relay:
                await relay.finish()
        finally:
            if relay:
                relay.cancel()
        # Under the local runtime, it can read whatever the operator can.
        outcome = replace(outcome, stdout=self._scrub(outcome.stdout), stderr=self._scrub.after_cut(outcome.stderr))
        execution = Execution(
            self._scores(command, outcome, pool.spec),
            raw=outcome.stdout[-_KEPT_STDOUT_CHARS:],
            stderr=outcome.stderr or None,
            latency_ms=(time.perf_counter() - started) * 1000,
        )
        if relay and self.model:
            execution.model, execution.usage, execution.exchanges = self.model.spec.model, relay.usage, relay.exchanges
            execution.saved = execution.cost_of(relay.replayed)
            if relay.outage:
                # A judge that catches the error and prints 0 would turn an outage into a failing grade.
                execution.scores = [Score.unmeasured(self.ref.metric, "grader_error", str(relay.outage))]
                execution.tried_enough = True
        return execution

    def _command(self, context: Json, relay: Relay | None) -> Command:
        spec = self._spec
        program, script = _PROGRAMS[spec.language]
        files = {CONTEXT_FILE: dump_bytes(context)}
        if spec.code:
            files[script] = spec.code.encode()
        elif spec.entrypoint:
            # With no image to hold the file, it is in the project. In an image, a relative path starts at /.
            script = ((self._folder if self._runtime.name == "local" else Path("/")) / spec.entrypoint).as_posix()
        return Command(
            [program, script, CONTEXT_FILE],
            spec.timeout_sec,
            files,
            env=relay.environment(spec.model.env if isinstance(spec.model, ModelRef) else None) if relay else {},
            fork=spec.language == "python",
            on_stderr=self.on_stderr,
            tunnel=relay.receive if relay else None,
        )

    def _scores(self, command: Command, outcome: Outcome, box: BoxSpec) -> list[Score]:
        if failure := outcome.failure(command, box):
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
        await asyncio.gather(*(boxes.close() for boxes in {self._alone, self._usual, self._contexts} if boxes))
        if self.model:
            await self.model.close()


def _quoted(stream: str, text: str, last_chars: int) -> str:
    return f"\n{stream}: {text.strip()[-last_chars:]}" if text.strip() else ""


def _imports(spec: CodeJudgeSpec) -> list[str]:
    names: list[str] = []
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for node in ast.walk(ast.parse(spec.code if spec.code and spec.language == "python" else "")):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module:
                names.append(node.module)
    return names
