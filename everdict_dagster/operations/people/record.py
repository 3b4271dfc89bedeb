"""Recording people's judgments."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from everdict_dagster.importers.sheets import read_judgments
from everdict_dagster.judgments.items import OutputItem
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.people import classes
from everdict_dagster.operations.results import aliases
from everdict_dagster.operations.results.sample import form_of
from everdict_dagster.operations.results.subjects import items_of as items_of
from everdict_dagster.operations.results.subjects import judgment_of
from everdict_dagster.operations.results.subjects import local_user as local_user
from everdict_dagster.operations.results.subjects import subject_of as subject_of
from everdict_dagster.records.base.errors import InputError, NotFoundError, suggest
from everdict_dagster.records.base.json import ABSENT, resolve
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.judgments import (
    WHOLE_KEYS,
    Item,
    JudgeClass,
    Judgment,
    JudgmentWithCopy,
    NewJudgment,
    Principal,
    Recording,
    RunCopy,
)
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.specs.label_form import Answer, LabelForm
from everdict_dagster.store.judgments import Pending


@contextmanager
def _at(place: str | None) -> Iterator[None]:
    try:
        yield
    except InputError as cause:
        if place is None:
            raise
        raise InputError(f"{place}: {cause} Nothing was imported.") from cause


def record_judgments(
    context: Context, given: Sequence[tuple[str | None, NewJudgment]], by: Principal, replacing: list[str] | None = None
) -> Recording:
    """All or none. Each comes with its place in a file, if it is from one."""
    finder, located = _RunFinder(context), []
    for place, new in given:
        with _at(place):
            located.append(finder.locate(new))
    runs, known_classes = finder.load(located), context.store.judgments.classes()
    pending: dict[tuple[str, str, str | None], tuple[str | None, Pending]] = {}
    for (place, new), (evaluation, run_id) in zip(given, located, strict=True):
        with _at(place):
            if run_id not in runs:
                raise NotFoundError("run", run_id)
            judgment = _judgment(context, evaluation, runs[run_id], new, by, known_classes)
            key = (run_id, judgment.item.key, judgment.participant_id)
            if key in pending and pending[key][1].judgment.answer != judgment.answer:
                raise InputError(
                    f"it contradicts {pending[key][0]}. If these are two people, name them in `participant`."
                )
            pending[key] = (place, Pending(judgment, evaluation, runs[run_id]))
    return context.store.judgments.record([one for _, one in pending.values()], replacing)


def import_sheet(context: Context, suite: str, path: Path, by: Principal) -> Recording:
    rows = list(read_judgments(path, context.suite(suite).id, form_of(context, suite)))
    filled = [(place, new) for place, new in rows if new]
    return record_judgments(context, filled, by).replace(blank=len(rows) - len(filled))


def with_copy(context: Context, judgment_id: str) -> JudgmentWithCopy:
    judgment = context.store.judgments.get(judgment_id)
    [run] = context.store.judgments.copies([judgment.run_id])
    return JudgmentWithCopy(**dict(judgment), run=RunCopy(case=run.case.to_json(), output=run.output, trace=run.trace))


class _RunFinder:
    def __init__(self, context: Context) -> None:
        self._context, self._store = context, context.store
        self._evaluations: dict[tuple[str, str], tuple[Evaluation, dict[str, dict[int, str]]]] = {}

    def locate(self, new: NewJudgment) -> tuple[Evaluation, str]:
        if new.run_id:
            return self._store.evaluation_of_run(new.run_id), new.run_id
        key = (new.suite or "", new.evaluation or "")
        if key not in self._evaluations:
            evaluation = self._store.evaluation(key[0], aliases.named(self._context, *key))
            with self._store.read(evaluation) as reader:
                self._evaluations[key] = evaluation, reader.run_index()
        evaluation, index = self._evaluations[key]
        if not (trials := index.get(new.case_id or "")):
            raise NotFoundError(f"case in {evaluation.name!r} named", new.case_id or "", index)
        if new.trial is None and len(trials) > 1:
            raise InputError(f"The case {new.case_id!r} has {len(trials)} trials. Say which in `trial`.")
        if (run_id := next(iter(trials.values())) if new.trial is None else trials.get(new.trial)) is None:
            raise NotFoundError(f"trial of the case {new.case_id!r} numbered", str(new.trial), map(str, trials))
        return evaluation, run_id

    def load(self, located: Sequence[tuple[Evaluation, str]]) -> dict[str, Run]:
        wanted: dict[tuple[str, str], set[str]] = defaultdict(set)
        headers = {(evaluation.suite, evaluation.name): evaluation for evaluation, _ in located}
        for evaluation, run_id in located:
            wanted[evaluation.suite, evaluation.name].add(run_id)
        return {
            run.id: run for key, run_ids in wanted.items() for run in self._store.stream_runs(headers[key], run_ids)
        }


def _judgment(
    context: Context, evaluation: Evaluation, run: Run, new: NewJudgment, by: Principal, known_classes: list[JudgeClass]
) -> Judgment:
    if run.status != "completed" or run.output is None:
        raise InputError(
            f"The run of the case {run.case.id!r} did not finish with an output, so it has nothing to judge."
        )
    item, form = _item(context, evaluation, run, new.item), form_of(context, evaluation.suite)
    answer = _answer(form if item.key in WHOLE_KEYS.values() else LabelForm(), new)
    judgment = judgment_of(evaluation, run, item, answer, new.replace(modes=form.modes_named(new.modes)), by)
    return judgment.replace(
        judge_class_id=new.judge_class_id
        and classes.applicable(known_classes, new.judge_class_id, evaluation.suite, judgment.harness_id).id,
        settles=new.settles,
        teaches=new.teaches,
    )


def _answer(form: LabelForm, new: NewJudgment) -> Answer:
    if new.value is None:
        return form.read(new.label or new.verdict or "")
    if not form.scale:
        raise InputError(f"`value` is for a scale. Here the answer must be {form.wanted}.")
    return form.read(repr(new.value))


def _item(context: Context, evaluation: Evaluation, run: Run, named: Item | None) -> OutputItem:
    """Our own key and pointer where it is one of our items, so that the judgment can carry over."""
    items, left_out = items_of(context, evaluation, run)
    if named and named.pointer is not None:
        if (value := resolve(run.output, named.pointer)) is ABSENT:
            raise InputError(f"The `item.pointer` {named.pointer!r} leads to nothing in the output.")
        return next(
            (item for item in items if item.pointer == named.pointer),
            OutputItem(named.key, named.pointer, value, named.rank),
        )
    whole = named is None or named.key in WHOLE_KEYS.values()
    for item in items:
        if item.rank is None if whole else named and named.key in (item.key, item.pointer):
            return item
    key = named.key if named else "answer"
    hint = "".join(f" {sentence}" for sentence in left_out) or suggest(key, (item.key for item in items))
    raise InputError(f"The output of the case {run.case.id!r} has no `item` {key!r}.{hint}")
