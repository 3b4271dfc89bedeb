"""`everdict dataset add`: a stored run's case, added to a dataset's file so that it is asked again."""

import shutil
import threading
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from everdict_dagster.importers.appending import with_case
from everdict_dagster.importers.datasets import read_cases
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import aliases
from everdict_dagster.records.base.errors import ConflictError, InputError, NotFoundError
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import new_id
from everdict_dagster.records.results.authoring import AddedCase
from everdict_dagster.records.specs.datasets import DatasetSpec
from everdict_dagster.reports.exports import writing

_ASKED = ("task", "messages", "input", "choices", "images")
_one_at_a_time = threading.Lock()


def add_case(context: Context, dataset: str, source: str, expected: str | None) -> AddedCase:
    """The file is replaced only once a copy has been read back with all its cases and the new one as they should be."""
    spec, case = context.find("dataset", dataset), _stored_case(context, source)
    if not (isinstance(spec, DatasetSpec) and spec.path):
        raise InputError(f"The dataset {dataset!r} is not a file of this project, so nothing can be added to it.")
    path = (context.folder / spec.path).resolve()
    with _one_at_a_time:
        earlier = list(read_cases(spec, context.folder))
        if same := next((one for one in earlier if _asked(one) == _asked(case)), None):
            raise ConflictError(f"The dataset {spec.id!r} already asks this, as the case {same.id!r}.")
        taken = {one.id for one in earlier}
        case = case.replace(id=next(one for one in _ids(case.id) if one not in taken), judged=None)
        case = case if expected is None else case.replace(expected=expected or None)
        columns = {name for one in earlier for name in one.metadata}
        own = case.replace(metadata={name: value for name, value in case.metadata.items() if name in columns})
        copy = path.with_name(f".{new_id()}{path.suffix}")  # beside it, since its images are named from there
        with writing(path):
            try:
                copy.write_bytes(with_case(path, spec, own))
                *kept, added = read_cases(spec.replace(path=str(copy)), context.folder)
                _check(path, kept == earlier, case, added)
                shutil.copymode(path, copy)
                copy.replace(path)
            finally:
                copy.unlink(missing_ok=True)
    return AddedCase(dataset=spec.id, file=spec.path, case=added.to_json(), notes=list(_notes(spec, case, added)))


def _stored_case(context: Context, source: str) -> Case:
    suite, name, case_id = [*source.split("/", 2), "", ""][:3]
    if not (suite and name and case_id):
        raise InputError(f"Name the case as SUITE/EVALUATION/CASE, not {source!r}.")
    evaluation = context.store.evaluation(context.stored_suite(suite).id, aliases.named(context, suite, name))
    with context.store.read(evaluation) as reader:
        index = reader.run_index()
    if case_id not in index:
        raise NotFoundError(f"case in {evaluation.name!r} named", case_id, index)
    case = next(context.store.stream_runs(evaluation, {next(iter(index[case_id].values()))})).case
    if not case.task.strip():
        raise InputError(f"The case {case_id!r} was imported with no task, so it cannot be asked again.")
    return case


def _asked(case: Case) -> list[object]:
    return [getattr(case, field) for field in _ASKED]


def _ids(first: str) -> Iterator[str]:
    yield first
    yield from (f"{first}-{number}" for number in count(2))


def _check(path: Path, keeps_the_others: bool, case: Case, added: Case) -> None:
    if not keeps_the_others:
        raise InputError(f"With this case in it, {path} would give its other cases otherwise. Nothing was changed.")
    for field in (*_ASKED, "expected", "milestones", "graders", "env"):
        if getattr(added, field) != getattr(case, field):
            raise InputError(f"{path} has no column that holds this case's `{field}`. Add one. Nothing was changed.")


def _notes(spec: DatasetSpec, case: Case, added: Case) -> Iterator[str]:
    if added.expected is None:
        yield "It has no expected answer, so a judge that needs one will leave it undecided."
    if lost := [*(case.metadata.keys() - added.metadata.keys()), *(["tags"] if case.tags != added.tags else [])]:
        yield f"Left out, since the dataset has no such column: {', '.join(sorted(lost))}."
    if spec.version:
        yield f"Raise the dataset's `version`, which is {spec.version}, since a version never changes."
