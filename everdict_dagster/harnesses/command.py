"""The `command` harness: any program, in a box of its own for each run."""

import asyncio
import os
import secrets
import time
from dataclasses import replace

from everdict_dagster.harnesses import grading, repos
from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.harnesses.workbench import SetUpFailedError, Workbench
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.records.base.errors import InputError, SetupError
from everdict_dagster.records.base.json import Json, dump, load
from everdict_dagster.records.base.templates import fill_slots
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.reasoning import as_judged
from everdict_dagster.records.data.runs import UNOBSERVED, Run
from everdict_dagster.records.data.traces import Event, checked_event
from everdict_dagster.records.specs.commands import SLOT, TASK_VARIABLE, CommandHarnessSpec
from everdict_dagster.records.specs.models import SecretRef
from everdict_dagster.sandbox.box import Box, BoxSpec, Outcome, Runtime

_DEFAULT_MEMORY_MB = 4096
_LONGEST_VARIABLE_BYTES = 120_000  # Linux takes 128 KiB in one argument
_SECONDS_TO_COLLECT = 60
_KEPT_LOG_CHARS = 32_000


def why_not_runnable(case: Case) -> str | None:
    if case.env and case.env.kind not in ("prompt", "repo"):
        return f"it has a {case.env.kind} environment. Such runs can be imported and judged, but not made"
    if case.fixtures:
        return "it has store fixtures, which are not supported"
    if case.network and case.network.mode == "allowlist":
        return "it has a network allowlist, which cannot be enforced"
    return None


class CommandHarness:
    def __init__(self, spec: CommandHarnessSpec, runtime: Runtime, scrub: Scrubber) -> None:
        self._spec, self._runtime, self._scrub = spec, runtime, scrub
        network = bool(spec.secrets) if spec.network is None else spec.network
        self._box = BoxSpec(spec.image, network, spec.resources.memory_mb or _DEFAULT_MEMORY_MB, lasting=True)
        self._prepared: dict[str | None, asyncio.Future[None]] = {}

    def prepare(self) -> None:
        spec = self._spec
        if spec.trace.kind not in ("none", "file"):
            raise InputError(
                f"The harness {spec.reference} pulls traces from {spec.trace.kind}, which is not supported. "
                "Have it write `trace: {kind: file}`, or export the traces and use `everdict import`."
            )
        for secret in spec.secrets:
            if not os.environ.get(secret):
                raise SetupError(
                    f"The environment variable {secret}, a secret of the harness {spec.reference}, is not set."
                )
        self._runtime.prepare(self._box)

    async def run(self, case: Case) -> Run:
        spec = replace(
            self._box,
            image=case.image or self._box.image,
            network=self._box.network and not (case.network and case.network.mode == "none"),
            memory_mb=(case.resources.memory_mb if case.resources else None) or self._box.memory_mb,
        )
        if spec.image not in self._prepared:
            self._prepared[spec.image] = asyncio.ensure_future(asyncio.to_thread(self._runtime.prepare, spec))
        await asyncio.shield(self._prepared[spec.image])
        run, box = Run(case, opening(case)), await Box.open(self._runtime, spec)
        try:
            await self._run_in(self._bench(box, spec, case), run)
        except SetUpFailedError as failure:
            run.status, run.error = "infra_failed", str(failure)
        finally:
            await box.close()
        return run

    def _bench(self, box: Box, spec: BoxSpec, case: Case) -> Workbench:
        folder = (case.env.source.path if case.env and case.env.source else None) or self._spec.work_dir
        contained = self._runtime.name != "local"
        if not contained and (folder.startswith("/") or ".." in folder):
            raise SetUpFailedError(f"The folder {folder} is a path in an image, so this case runs only in a container.")
        return Workbench(
            box, spec, folder, case.timeout_sec or self._spec.timeout_sec, self._scrub, contained=contained
        )

    async def _run_in(self, bench: Workbench, run: Run) -> None:
        spec, env = self._spec, run.case.env
        variables = self._variables(run)
        start = await repos.create(bench, env.source) if env and env.source else None
        for command in (*(env.setup if env else ()), *spec.setup):
            await bench.must(f"The set-up command `{command}`", command, env=variables)
        # What the agent may know: not the expected answer, the graders or the labels.
        fields = {"id", "task", "messages", "input", "choices", "images"}
        told = dump(run.case.model_dump(include=fields) | {"context": run.case.context})
        where = 'f=$(mktemp) && mv case.json.tmp "$f" && printf %s "$f"'
        variables["EVERDICT_CASE_FILE"] = await bench.must("Writing the case", where, files={"case.json.tmp": told})

        slots = spec.params | {
            "task": f'"${TASK_VARIABLE}"',
            "model": spec.model or "",
            "run_id": variables["EVERDICT_RUN_ID"],
        }
        started = time.perf_counter()
        outcome = bench.scrubbed(await bench.shell(fill_slots(spec.template, slots, SLOT), env=variables))
        run.duration_ms = round((time.perf_counter() - started) * 1000, 3)
        if outcome.stopped == "lost":
            raise SetUpFailedError(f"The box ended while the agent ran. {outcome.stderr}")

        bench.extend(_SECONDS_TO_COLLECT)
        self._record(
            run, outcome, bench.failure(outcome), await self._trace_file(bench) if spec.trace.kind == "file" else []
        )
        if start:
            run.snapshot = await repos.snapshot(bench, start)
        if run.status == "completed" and run.case.graders:
            run.graded = await grading.grade(bench, run)

    def _variables(self, run: Run) -> dict[str, str]:
        task, run_id = run.case.question, run.id[:16]
        variables = {
            name: os.environ[value.secret_ref] if isinstance(value, SecretRef) else value
            for name, value in self._spec.env.items()
        }
        variables |= {"EVERDICT_RUN_ID": run_id, "TRACEPARENT": f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"}
        if self._spec.trace.kind != "none":
            variables["OTEL_RESOURCE_ATTRIBUTES"] = f"everdict.run_id={run_id}"
        if "\0" not in task and len(task.encode()) <= _LONGEST_VARIABLE_BYTES:
            variables[TASK_VARIABLE] = task
        elif "{{task}}" in self._spec.command or TASK_VARIABLE in self._spec.command:
            raise SetUpFailedError(
                "The task is too long for an argument, or holds a NUL. Read it from $EVERDICT_CASE_FILE."
            )
        return variables

    async def _trace_file(self, bench: Workbench) -> list[Event]:
        """What cannot be read becomes an `error` event, so that it is not lost unseen."""
        path = self._spec.trace.path
        found = await bench.take(path)
        if failure := bench.failure(found):
            return [
                traces.error(f"Reading the trace file {path} {failure}: {bench.scrubbed(found).stderr.strip()[-200:]}")
            ]
        whole = chat.decoded(found.stdout)
        entries = whole if isinstance(whole, list) else [line for line in found.stdout.split("\n") if line.strip()]
        events = []
        for number, entry in enumerate(entries, 1):
            try:
                events.append(checked_event(load(entry) if isinstance(entry, str) else entry))
            except ValueError as problem:
                events.append(traces.error(f"{path}, entry {number}, was left out: {problem}."))
        return events

    def _record(self, run: Run, outcome: Outcome, failure: str | None, own: list[Event]) -> None:
        t = run.duration_ms or 0
        detail: Json = {"command": self._spec.command, "exitCode": outcome.code, "durationMs": t}
        run.trace.append({"t": t, "kind": "env_action", "action": "command.exit", "detail": detail})
        if failure:
            run.status, run.error = "failed", f"The command {failure}.\n{outcome.stderr.strip()[-2000:]}".strip()
            run.trace.append(traces.error(run.error, t))
        run.trace += own
        if self._spec.trace.kind == "none":
            run.evidence = {UNOBSERVED: True}
        logs = {"stdout": outcome.stdout[-_KEPT_LOG_CHARS:], "stderr": outcome.stderr}
        if traces.final_answer(own) is None:
            run.trace.append(traces.message("assistant", outcome.stdout.removesuffix("\n"), t))
            del logs["stdout"]
        run.trace += [{"t": t, "kind": "log", "stream": stream, "text": text} for stream, text in logs.items() if text]
        run.output = chat.decoded(as_judged(run).answer) if self._spec.subject == "flow" else run.answer

    async def close(self) -> None:
        self._prepared.clear()
