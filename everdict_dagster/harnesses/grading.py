"""Running the graders that need the run's box. What they printed is stored with the run, and read as scores later."""

import posixpath

from everdict_dagster.harnesses.workbench import Workbench
from everdict_dagster.records.base.json import Json, dump
from everdict_dagster.records.data.environments import CommandCheck, InBox, RewardFile, Script
from everdict_dagster.records.data.judge_context import judge_context
from everdict_dagster.records.data.reasoning import as_judged
from everdict_dagster.records.data.runs import Run
from everdict_dagster.sandbox.box import Outcome

_KEPT_CHARS = 200_000
_SCRIPTS = {"python": ("python3", "grader.py"), "node": ("node", "grader.mjs")}


async def grade(bench: Workbench, run: Run) -> list[Json]:
    """An entry for each of the case's graders: None for one that needs no box."""
    results: list[Json] = []
    for grader in run.case.graders:
        settings = grader.settings
        results.append(await _run(bench, settings, run) if isinstance(settings, InBox) else None)
    return results


async def _run(bench: Workbench, settings: InBox, run: Run) -> dict[str, Json]:
    if isinstance(settings, RewardFile):
        return await _reward_file(bench, settings)
    if isinstance(settings, CommandCheck) and settings.apply_patch:
        patch = {"grader.patch": settings.apply_patch}
        applied = await bench.shell(
            "git apply grader.patch; s=$?; rm grader.patch; exit $s", cwd=settings.cwd, files=patch
        )
        if applied.code:
            return {"unusable": f"The grader's patch does not apply: {bench.scrubbed(applied).stderr.strip()[-500:]}"}
    if isinstance(settings, Script):
        program, name = _SCRIPTS[settings.language]
        files = {"grader-context.json": dump(judge_context(as_judged(run)))} | (
            {name: settings.code} if settings.code else {}
        )
        arguments = (
            name if settings.code else settings.entrypoint or "",
            settings.context_path or "grader-context.json",
        )
        outcome = await bench.shell(
            f'{program} "$@"', *arguments, cwd=settings.cwd, files=files, limit=settings.timeout_sec
        )
    else:
        outcome = await bench.shell(settings.cmd, cwd=settings.cwd, limit=settings.timeout_sec)
    return _result(bench, outcome)


async def _reward_file(bench: Workbench, settings: RewardFile) -> dict[str, Json]:
    if not bench.contained and any(map(posixpath.isabs, (settings.tests_dir, settings.reward_dir))):
        return {"unusable": "It writes to absolute paths, so it runs only in a container."}
    rewards = [posixpath.join(settings.reward_dir, name) for name in ("reward.json", "reward.txt")]
    tests = {posixpath.join(settings.tests_dir, name): text for name, text in settings.files.items()}
    # A reward that the agent left there must not count.
    await bench.shell('mkdir -p -- "$1" && rm -f -- "$2" "$3"', settings.reward_dir, *rewards, files=tests)
    command = settings.cmd or 'bash "$1/test.sh"'
    outcome = await bench.shell(
        command, settings.tests_dir, cwd=settings.cwd, env=settings.env, limit=settings.timeout_sec
    )
    for path in rewards:
        if not (found := await bench.take(path)).code:
            return _result(bench, outcome) | {"reward": bench.scrub(found.stdout)[:_KEPT_CHARS]}
    return _result(bench, outcome)


def _result(bench: Workbench, outcome: Outcome) -> dict[str, Json]:
    outcome = bench.scrubbed(outcome)
    return {
        "code": outcome.code,
        "stopped": outcome.stopped,
        "failure": bench.failure(outcome),
        "stdout": outcome.stdout[-_KEPT_CHARS:],
        "stderr": outcome.stderr,
    }
