"""Reading a dataset, and freezing it in the store under its digest."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from everdict_dagster.importers.datasets import read_cases
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import DatasetRef, Subset
from everdict_dagster.records.data.scores import Direction
from everdict_dagster.records.specs.datasets import DatasetSpec
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.store import Store, stretches, tables
from everdict_dagster.store.registry import Entry
from everdict_dagster.store.staged import Staged

type Objection = Callable[[Case], str | None]


@dataclass
class Dataset:
    """Checked from end to end, but not yet in the store."""

    ref: DatasetRef
    tags: dict[str, list[str]]
    staged: Staged | None = None
    grader_directions: dict[str, Direction] | None = None
    """None if no case has a grader."""

    def note(self, case: Case) -> None:
        self.tags[case.id] = case.tags
        for grader in case.graders:
            self.grader_directions = (self.grader_directions or {}) | grader.directions

    @property
    def entry(self) -> Entry:
        return Entry("dataset", self.ref.model_dump(exclude_none=True))

    def cases(self, context: Context, reference: str) -> Iterator[Case]:
        """Read again, since they are not held in memory."""
        yield from cases_of(context, reference) if self.staged else context.store.cases(self.ref.digest)

    def publish(self, store: Store) -> None:
        if self.staged:
            store.publish_dataset(self.ref.digest, self.staged)

    def freeze(self, store: Store) -> None:
        store.registry.check([self.entry])
        self.publish(store)
        store.registry.register([self.entry])


def cases_of(context: Context, reference: str) -> Iterator[Case]:
    found = context.find("dataset", reference)
    if isinstance(found, DatasetSpec):
        return read_cases(found, context.folder)
    assert isinstance(found, Entry)
    return context.store.cases(found.spec["digest"])


def judged_set(context: Context, reference: str) -> DatasetRef | None:
    found = context.find("dataset", reference)
    return DatasetRef(**found.spec) if isinstance(found, Entry) and "judgedFrom" in found.spec else None


@contextmanager
def read_dataset(context: Context, suite: SuiteSpec, why_not_runnable: Objection | None = None) -> Iterator[Dataset]:
    if suite.dataset is None:
        raise InputError(
            f"The suite {suite.id!r} has no dataset. Give it one, or bring runs in with `everdict import`."
        )
    found = context.find("dataset", suite.dataset)
    if isinstance(found, Entry):
        dataset = Dataset(DatasetRef(**found.spec), {})
        for case in _runnable(context.store.cases(dataset.ref.digest), why_not_runnable):
            dataset.note(case)
        yield dataset
        return
    with stage(found.id, found.version, _runnable(cases_of(context, suite.dataset), why_not_runnable)) as dataset:
        yield dataset


def _runnable(cases: Iterable[Case], why_not: Objection | None) -> Iterator[Case]:
    for case in cases:
        if why_not and (reason := why_not(case)):
            raise InputError(f"The case {case.id!r} cannot be run: {reason}{'' if reason.endswith('?') else '.'}")
        yield case


@contextmanager
def stage(name: str, version: str | None, cases: Iterable[Case]) -> Iterator[Dataset]:
    content = hashlib.sha256()
    with Staged(tables.CASES) as staged:
        dataset = Dataset(DatasetRef(id=name, version="", digest="", cases=0), {}, staged)
        for case in cases:
            staged.add(stretches.of_row(row := tables.case_row(case)))
            content.update(row["case_json"].encode())
            dataset.note(case)
        digest = content.hexdigest()[:32]
        dataset.ref = dataset.ref.replace(version=version or digest[:12], digest=digest, cases=len(dataset.tags))
        yield dataset


def select(tags: dict[str, list[str]], subset: Subset) -> list[str]:
    """The ids of the cases that are named or have one of the tags, up to the limit."""
    for case_id in subset.cases:
        if case_id not in tags:
            raise NotFoundError("case", case_id, tags)
    known_tags = {tag for case_tags in tags.values() for tag in case_tags}
    for tag in subset.tags:
        if tag not in known_tags:
            raise NotFoundError("tag", tag, known_tags)
    named, wanted = set(subset.cases), set(subset.tags)
    chosen = (
        case_id for case_id, own in tags.items() if not (named or wanted) or case_id in named or wanted & set(own)
    )
    return list(chosen)[: subset.limit]
