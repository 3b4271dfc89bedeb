"""What every operation works in: the project's specs and its store."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, TypeAlias, overload

from pydantic import TypeAdapter

from everdict_dagster.harnesses import sources
from everdict_dagster.importers.text import read_text
from everdict_dagster.providers import keys
from everdict_dagster.records.base import names
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.base.json import dump
from everdict_dagster.records.base.versioned import Kind, Versioned
from everdict_dagster.records.data.evaluations import DatasetRef
from everdict_dagster.records.data.judgments import Principal
from everdict_dagster.records.data.redaction import redacted
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.specs.harnesses import HarnessSpec
from everdict_dagster.records.specs.judges import BuiltinJudgeSpec, CodeJudgeSpec, JudgeSpec
from everdict_dagster.records.specs.models import ModelSpec
from everdict_dagster.records.specs.project import LISTS, GateSpec, ProjectConfig, SuiteSpec
from everdict_dagster.records.specs.rubrics import RubricSpec
from everdict_dagster.sandbox.runtimes import Runtimes
from everdict_dagster.store import Store
from everdict_dagster.store.registry import Entry

Progress: TypeAlias = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
"""Given a title and a total, a context whose value is called once for each item done."""


@contextmanager
def no_progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    yield lambda: None


@cache
def spec_adapter(kind: Kind) -> TypeAdapter[Any]:
    return TypeAdapter(ProjectConfig.item_type(LISTS[kind]))


def judged_items_reference(k: int) -> str:
    """A judge that needs no entry in the project file."""
    return f"judged-items@k{k}"


@dataclass
class Context:
    config: ProjectConfig
    folder: Path
    store: Store
    runtimes: Runtimes
    progress: Progress
    caller: Principal | None = None
    """Set when the work is for a caller of the server, who may not name the host's files."""

    def suite(self, name: str) -> SuiteSpec:
        for suite in self.config.suites:
            if suite.id == name:
                return suite
        for entry in self.store.registry.entries("dataset", name):
            if source := entry.spec.get("judgedFrom"):  # a judged set is a suite of its own
                parent = next((suite for suite in self.config.suites if suite.id == source), SuiteSpec(id=name))
                shared = {field: getattr(parent, field) for field in ("harnesses", "concurrency", "budget")}
                return SuiteSpec(id=name, dataset=name, judges=[judged_items_reference(10)], gate=GateSpec(), **shared)
        if self.caller and name in self.store.suites():  # made by another project in the same store
            return SuiteSpec(id=name)
        raise NotFoundError("suite", name, (suite.id for suite in self.config.suites))

    def registered_dataset(self, reference: str) -> DatasetRef:
        found = self.find("dataset", reference)
        assert isinstance(found, Entry)
        return DatasetRef(**found.spec)

    def find(self, kind: Kind, reference: str) -> Versioned | Entry:
        """The project's own spec, else a registered one. `latest` is the project's highest, if it has any."""
        name, wanted = names.split_reference(reference)
        declared = {spec.version or names.LATEST: spec for spec in self.config.declared(kind) if spec.id == name}
        if wanted in declared:
            return declared[wanted]
        if declared and wanted == names.LATEST:
            return declared[names.latest(declared)]
        if kind == "judge" and (k := re.fullmatch(r"judged-items@k([1-9][0-9]{0,8})", reference)):
            return BuiltinJudgeSpec(id=name, version=wanted, kind="builtin", grader=name, config={"k": int(k[1])})
        entries = self.store.registry.entries(kind)
        registered = {entry.spec["version"]: entry for entry in entries if entry.spec["id"] == name}
        if registered and (version := names.latest(registered) if wanted == names.LATEST else wanted) in registered:
            return registered[version]
        if declared or registered:
            raise NotFoundError(f"version of the {kind} {name!r} named", wanted, [*declared, *registered])
        known = [*(spec.id for spec in self.config.declared(kind)), *(entry.spec["id"] for entry in entries)]
        if kind == "dataset" and name in self._declared_sets:
            raise InputError(f"The judged set {name!r} is not built yet. Run `everdict judged-set build {name}`.")
        raise NotFoundError(kind, name, known)

    @property
    def _declared_sets(self) -> set[str]:
        return {spec.id for spec in self.config.judged_sets}

    @overload
    def resolve(self, kind: Literal["judge"], reference: str) -> JudgeSpec: ...
    @overload
    def resolve(self, kind: Literal["harness"], reference: str) -> HarnessSpec: ...
    @overload
    def resolve(self, kind: Literal["model"], reference: str) -> ModelSpec: ...
    @overload
    def resolve(self, kind: Literal["rubric"], reference: str) -> RubricSpec: ...
    def resolve(self, kind: Kind, reference: str) -> Any:
        found = self.find(kind, reference)
        return spec_adapter(kind).validate_python(found.spec) if isinstance(found, Entry) else self.frozen(found)

    def frozen(self, spec: Any) -> Any:
        """With the text of its file in it, as that is now."""
        if not (isinstance(spec, CodeJudgeSpec) and spec.path):
            return spec
        if not (code := read_text(self.folder / spec.path)).strip():
            raise InputError(f"{self.folder / spec.path}, the code of the judge {spec.reference}, is empty.")
        return spec.replace(code=code, path=None)

    def redact(self, run: Run) -> Run:
        return run if self.config.redact is None else redacted(run, self.redact_text)

    def without_keys(self, run: Run) -> Run:
        """An agent in this process can read the models' keys, and its errors often quote them."""
        known = keys.in_environment(self.config.models)
        if not known or keys.scrubbed(told := dump([run.trace, run.output]), known) == told:
            return run
        return redacted(run, lambda text: keys.scrubbed(text, known))

    def redact_text(self, text: str) -> str:
        """Through the project's hook. If that fails the work stops, and the text is not stored."""
        hook = self._redaction_hook
        try:
            result = hook(text)
        except (Exception, SystemExit) as failure:  # its message may quote the text
            raise InputError(
                f"The project's `redact` raised {type(failure).__name__}, so nothing more is stored."
            ) from None
        if not isinstance(result, str):
            raise InputError(f"The project's `redact` must return text, not {type(result).__name__}.")
        return result

    @cached_property
    def _redaction_hook(self) -> Callable[[str], str]:
        named = self.config.redact
        return (
            sources.load_function(named, self.folder, "the project's `redact`")
            if isinstance(named, str)
            else named or str
        )

    def check_references(self, place: Callable[[list[str | int]], str]) -> None:
        for at, kind, reference in self._references():
            try:
                self.find(kind, reference)
            except NotFoundError as cause:
                raise InputError(f"{place(at)}: {cause}") from cause

    def _references(self) -> Iterator[tuple[list[str | int], Kind, str]]:
        for position, suite in enumerate(self.config.suites):
            if suite.dataset and names.split_reference(suite.dataset)[0] not in self._declared_sets:
                yield ["suites", position, "dataset"], "dataset", suite.dataset
            for index, reference in enumerate(suite.harnesses):
                yield ["suites", position, "harnesses", index], "harness", reference
            for index, reference in enumerate(suite.judges):
                yield ["suites", position, "judges", index], "judge", reference
