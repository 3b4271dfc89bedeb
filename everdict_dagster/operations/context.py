"""What every operation works in: the project's specs and its store."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from pydantic import TypeAdapter

from everdict_dagster.harnesses.cleaning import Cleaner
from everdict_dagster.importers.text import read_text
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.records.base import names
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.base.on_demand import adapter_for
from everdict_dagster.records.base.once import MadeOnce
from everdict_dagster.records.base.versioned import Kind, Versioned
from everdict_dagster.records.data.evaluations import DatasetRef
from everdict_dagster.records.specs.function_judges import PythonJudgeSpec
from everdict_dagster.records.specs.harnesses import HarnessSpec
from everdict_dagster.records.specs.judges import BuiltinJudgeSpec, JudgeSpec
from everdict_dagster.records.specs.models import ModelSpec
from everdict_dagster.records.specs.project import LISTS, GateSpec, ProjectConfig, SuiteSpec
from everdict_dagster.records.specs.rubrics import BUNDLED, RubricSpec
from everdict_dagster.sandbox.runtimes import Runtimes
from everdict_dagster.store import Store
from everdict_dagster.store.registry import Entry

if TYPE_CHECKING:
    from everdict_dagster.records.data.judgments import Principal

type Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
"""Given a title and a total, a context whose value is called once for each item done."""


@contextmanager
def no_progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    yield lambda: None


def spec_adapter(kind: Kind, data: object = None) -> TypeAdapter[Any]:
    """Given the data that it is for, it is quicker to make."""
    return adapter_for(ProjectConfig.item_type(LISTS[kind]), data)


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
    caller: "Principal | None" = None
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

    def stored_suite(self, name: str) -> SuiteSpec:
        """For reading. One that has left the project file has no settings."""
        try:
            return self.suite(name)
        except NotFoundError:
            if name in self.store.suites():
                return SuiteSpec(id=name)
            raise

    def stored_suites(self, name: str | None) -> list[SuiteSpec]:
        """The one named, or all that have evaluations. One that has left the project file has no settings."""
        stored, declared = self.store.suites(), {suite.id: suite for suite in self.config.suites}
        if name is not None and name not in stored:
            return [self.suite(name)]
        return [declared.get(one) or SuiteSpec(id=one) for one in stored if name in (None, one)]

    def registered_dataset(self, reference: str) -> DatasetRef:
        found = self.find("dataset", reference)
        assert isinstance(found, Entry)
        return DatasetRef(**found.spec)

    def find(self, kind: Kind, reference: str) -> Versioned | Entry:
        """The project's own spec, else a registered one. `latest` is the project's highest, if it has any."""
        if kind == "rubric" and reference.startswith(BUNDLED):
            from everdict_dagster.judges.library.rubrics import bundled

            return bundled(reference)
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
        if kind == "rubric":
            from everdict_dagster.judges.library.rubrics import RUBRICS

            known += [rubric.id for rubric in RUBRICS]
        raise NotFoundError(kind, name, known)

    def variants(self, reference: str) -> list[str]:
        """The references that a harness with a matrix stands for. Any other harness stands for itself."""
        name, wanted = names.split_reference(reference)
        family = [spec for spec in self.config.harnesses if spec.declared_id == name]
        versions = [spec.version or names.LATEST for spec in family]
        if family and wanted == names.LATEST and wanted not in versions:
            wanted = names.latest(versions)
        chosen = [spec for spec in family if (spec.version or names.LATEST) == wanted]
        return [spec.reference for spec in chosen] if any(spec.matrix for spec in chosen) else [reference]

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
        if isinstance(found, Entry):
            return spec_adapter(kind, found.spec).validate_python(found.spec)
        return self.frozen(found)

    def frozen(self, spec: Any) -> Any:
        """With the text of its file in it, as that is now."""
        if isinstance(spec, PythonJudgeSpec):
            from everdict_dagster.judges.function_sources import with_source_digest

            return with_source_digest(spec, self.folder)
        if spec.source_file is None:
            return spec
        if not (text := read_text(path := self.folder / spec.source_file)).strip():
            raise InputError(f"{path}, the code of the judge {spec.reference}, is empty.")
        return spec.with_source(text)

    @MadeOnce
    def scrub(self) -> Scrubber:
        from everdict_dagster.providers.protocols import DIALECTS

        providers = [dialect.key_variable for dialect in DIALECTS.values()]
        return Scrubber([*providers, *(secret for model in self.config.models for secret in model.secrets)])

    def cleaner(self, secrets: Sequence[str] = ()) -> Cleaner:
        """`secrets` names the variables that a harness is given as such."""
        return Cleaner(self.scrub.also(named=secrets), self.config.redact, self.folder)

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
                yield ["suites", position, "harnesses", index], "harness", self.variants(reference)[0]
            for index, reference in enumerate(suite.judges):
                yield ["suites", position, "judges", index], "judge", reference
            if preference := suite.policy.preference:
                yield ["suites", position, "gate", "preference", "judge"], "judge", preference.judge
