"""The authoring loop for judges: list, show, validate, preview and try. Nothing here writes to the store."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from everdict_dagster.importers.documents import read_document
from everdict_dagster.importers.text import read_text
from everdict_dagster.judges import evidence, exhibits
from everdict_dagster.judges.prompt import Prompt
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.operations.authoring import catalog
from everdict_dagster.operations.build.judges import JUDGE_KINDS, build_judge
from everdict_dagster.operations.context import Context, spec_adapter
from everdict_dagster.operations.evaluation import loop
from everdict_dagster.operations.evaluation.judge import Judging
from everdict_dagster.operations.results import aliases
from everdict_dagster.records.base.errors import EverdictError, InputError, NotFoundError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.results.authoring import Preview, RunChoice, RunName, Trial, Validation
from everdict_dagster.records.results.scorecards import Spend
from everdict_dagster.records.specs.judges import JudgeSpec

_LANGUAGES = {".py": "python", ".mjs": "node", ".js": "node"}
_SPEC_FILES = (".json", ".yaml", ".yml")


def is_draft_file(judge: str) -> bool:
    return Path(judge).suffix in (*_LANGUAGES, *_SPEC_FILES)


def draft(context: Context, judge: str) -> JudgeSpec:
    """A reference, a spec file, or just a script."""
    path = Path(judge)
    spec: JudgeSpec
    if language := _LANGUAGES.get(path.suffix):
        for declared in context.config.judges:  # a declared judge's file keeps its model and image
            if declared.source_file and context.folder / declared.source_file == path.resolve():
                return context.resolve("judge", declared.reference)
        script = {"id": "draft", "version": "0", "kind": "code", "language": language, "code": read_text(path) or " "}
        spec = spec_adapter("judge").validate_python(script)
    elif path.suffix in _SPEC_FILES:
        document = read_document(path)
        spec = context.frozen(document.validate(spec_adapter("judge"), document.data, [], lenient=True))
    else:
        spec = context.resolve("judge", judge)
    return spec


def validate_judge(context: Context, spec: JudgeSpec) -> Validation:
    problems, notes = [], []
    try:
        judge, entries = build_judge(context, spec)
        problems += [judge.unavailable] if judge.unavailable else []
        notes += [judge.model.missing_key] if judge.model and judge.model.missing_key else []
        problems += loop.wait_for(judge.problems())
        catalog.check_free(context, "judge", spec.replace(version=judge.ref.version))
        context.store.registry.check(entries)
    except EverdictError as problem:
        problems.append(str(problem))
    problems += spec.code_problems()
    return Validation(reference=spec.reference, valid=not problems, problems=problems, notes=notes)


def find_run(context: Context, choice: RunChoice, judge_id: str | None = None) -> tuple[RunName, Run]:
    """What is left open defaults to the first run of the newest evaluation, in a suite of this judge's if any."""
    store = context.store
    suites = [choice.suite] if choice.suite else store.suites()
    own = {suite.id for suite in context.config.suites if judge_id in suite.judge_ids}
    if choice.evaluation:
        found = [evaluation for suite in suites if (evaluation := _find(context, suite, choice.evaluation))]
    else:
        found = [evaluation for suite in suites for evaluation in store.evaluations(suite, last=1)]
    if not found and choice.evaluation:
        raise NotFoundError(
            "evaluation", choice.evaluation, (name for s in suites for name in store.evaluation_names(s))
        )
    if not found:
        raise InputError("There is no stored run to use. Make some with `everdict eval` or `everdict import`.")
    evaluation = max(found, key=lambda header: (header.suite in own, header.created_at))
    with store.read(evaluation) as reader:
        run_ids = reader.run_ids(choice.case_id, choice.trial)
    if not run_ids:
        raise NotFoundError(f"such run in {evaluation.name!r} of the case", choice.case_id or "")
    run = next(store.stream_runs(evaluation, {run_ids[0]}))
    return RunName(
        suite=evaluation.suite, evaluation=evaluation.name, case_id=run.case.id, trial=run.trial, run_id=run.id
    ), run


def _find(context: Context, suite: str, name: str) -> Evaluation | None:
    with suppress(InputError):  # this suite has none by that alias
        return context.store.find(suite, aliases.named(context, suite, name))
    return None


def preview_judge(context: Context, spec: JudgeSpec, choice: RunChoice) -> Preview:
    name, run = find_run(context, choice, spec.id)
    judge, _ = build_judge(context, spec)
    run = evidence.seen_by(judge, run)
    available = exhibits.evidence_of(run, ["trace", "dom"], spec.requires)
    preview = Preview(
        judge=spec.reference,
        run=name,
        unmet=evidence.unmet(spec.requires, run),
        evidence={slot: len(text) for slot, text in available.items()},
        notes=[] if run.status == "completed" else [f"The run did not complete, so it would be skipped: {run.error}"],
    )
    try:
        shown: Json = judge.shown(run)
    except CannotJudgeError as skip:
        return preview.replace(notes=[*preview.notes, skip.detail])
    if isinstance(shown, Prompt):
        evidence_shown = (
            dict.fromkeys(available, 0) | shown.evidence | ({"screenshot": len(shown.image[1])} if shown.image else {})
        )
        notes = [*preview.notes, *shown.notes]
        return preview.replace(
            system=shown.system, prompt=shown.user, evidence=evidence_shown, cuts=shown.cuts, notes=notes
        )
    is_result = JUDGE_KINDS[spec.kind].is_instant
    return preview.replace(context={"answer": run.answer, "result": shown} if is_result else shown)


def try_judge(context: Context, spec: JudgeSpec, choice: RunChoice, on_stderr: Callable[[str], None] | None) -> Trial:
    name, run = find_run(context, choice, spec.id)
    judge, _ = build_judge(context, spec)
    judge.on_stderr = on_stderr
    judge.prepare()

    async def once() -> Trial:
        try:
            done = await Judging(judge).score(run)
        finally:
            await judge.close()
        return Trial(
            judge=spec.reference,
            run=name,
            scores=done.scores,
            raw=done.raw,
            stderr=done.stderr,
            latency_ms=done.latency_ms,
            usage=Spend.of(done.usage),
        )

    return loop.wait_for(once())
