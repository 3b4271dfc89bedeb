"""A project: its specs, its store, and what can be done with them.

Each method imports its operation, so that a command does not wait for all the others to load.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from everdict_dagster.importers.documents import Document, read_document
from everdict_dagster.importers.env_file import load_env_file
from everdict_dagster.importers.project_file import find_project_file, read_config
from everdict_dagster.operations.context import Context, Progress, no_progress
from everdict_dagster.operations.results import baselines
from everdict_dagster.operations.results.listings import listings
from everdict_dagster.project.evaluating import Evaluating
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.once import MadeOnce
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.results.pruning import Pruning
from everdict_dagster.records.results.scorecards import Finding
from everdict_dagster.records.specs.project import ProjectConfig
from everdict_dagster.reports.listings import ShownListings
from everdict_dagster.reports.shown import ShownList
from everdict_dagster.sandbox.runtimes import Runtimes
from everdict_dagster.store import Store

if TYPE_CHECKING:
    import duckdb
    import pandas as pd

    from everdict_dagster.operations.evaluation.steps import Steps
    from everdict_dagster.project.access import AccessControl
    from everdict_dagster.project.judged_sets import JudgedSets
    from everdict_dagster.project.judges import Calibrating, Draft, Judges, Rubrics
    from everdict_dagster.project.people import Judgments
    from everdict_dagster.records.data.access import Access
    from everdict_dagster.reports.calibration import ShownCalibration
    from everdict_dagster.reports.notebook import ShownAddedCase
    from everdict_dagster.reports.shown_scorecards import ShownScorecard

type PathLike = str | os.PathLike[str]

RUNTIME_VARIABLE = "EVERDICT_RUNTIME"
WORKSPACE_VARIABLE = "EVERDICT_WORKSPACE"


def load_project(
    path: PathLike = ".", *, runtime: str | None = None, workspace: str | None = None, progress: Progress = no_progress
) -> Project:
    """Open `everdict.yaml`, given the file or its folder. `runtime` and `workspace` override the file's."""
    file = find_project_file(Path(path))
    read_at = file.stat().st_mtime_ns
    project = Project(read_document(file), folder=file.parent, runtime=runtime, workspace=workspace, progress=progress)
    project.origin = Origin(file.resolve(), read_at, runtime, workspace)
    return project


@dataclass(frozen=True)
class Origin:
    """How a project was loaded, for a process that outlives edits to its file."""

    file: Path
    read_at: int
    runtime: str | None
    workspace: str | None

    @property
    def has_changed(self) -> bool:
        return self.file.exists() and self.file.stat().st_mtime_ns != self.read_at

    def load(self) -> Project:
        return load_project(self.file, runtime=self.runtime, workspace=self.workspace)


class Project(Evaluating):
    origin: Origin | None = None

    def __init__(
        self,
        config: Mapping[str, Any] | Document,
        *,
        folder: PathLike = ".",
        runtime: str | None = None,
        workspace: str | None = None,
        progress: Progress = no_progress,
    ) -> None:
        """`config` has the keys of everdict.yaml, and its paths are relative to `folder`."""
        self.folder = Path(folder).resolve()
        load_env_file(self.folder)
        document = config if isinstance(config, Document) else Document(Path(folder, "<project>"), dict(config))
        read = read_config(document)
        if workspace := workspace or os.environ.get(WORKSPACE_VARIABLE):
            read = read.replace(workspace=validated(ProjectConfig, {"workspace": workspace}).workspace)
        hosts = {named.id: named.docker_host for named in read.runtimes}
        runtimes = Runtimes(runtime or os.environ.get(RUNTIME_VARIABLE) or read.runtime, hosts)
        self._enter(Context(read, self.folder, self._store_of(read), runtimes, progress))
        self._context.check_references(document.place)

    def __repr__(self) -> str:
        return f"<Project in {self.folder}, with the suites {[suite.id for suite in self.config.suites]}>"

    def _store_of(self, config: ProjectConfig) -> Store:
        return Store(config.store, workspace=config.workspace, relative_to=self.folder)

    def _enter(self, context: Context) -> None:
        self._context, self.config, self.folder = context, context.config, context.folder

    @cached_property
    def judges(self) -> "Judges":
        from everdict_dagster.project.judges import Judges

        return Judges(self._context)

    @cached_property
    def rubrics(self) -> "Rubrics":
        from everdict_dagster.project.judges import Rubrics

        return Rubrics(self._context)

    @cached_property
    def judgments(self) -> "Judgments":
        from everdict_dagster.project.people import Judgments

        return Judgments(self._context)

    @cached_property
    def judged_sets(self) -> "JudgedSets":
        from everdict_dagster.project.judged_sets import JudgedSets

        return JudgedSets(self._context)

    @MadeOnce
    def access(self) -> "AccessControl":
        from everdict_dagster.project.access import AccessControl

        return AccessControl(self._context.store)

    def for_caller(self, access: "Access") -> Project:
        """The project as a caller of the server has it. Another workspace gets its suites' rules and models only."""
        context = replace(self._context, caller=access.principal, progress=no_progress)
        if access.workspace != self.workspace:
            unshared: dict[str, list[object]] = {
                name: [] for name in ("judges", "rubrics", "harnesses", "datasets", "judged_sets")
            }
            context.config = self.config.replace(workspace=access.workspace, **unshared)
            context.store = self._store_of(context.config)
        project = object.__new__(Project)  # a copy would bring what this one has cached for its own caller
        project._enter(context)
        project.origin = self.origin
        return project

    @property
    def store_root(self) -> str:
        return self._context.store.files.root

    @property
    def runtime(self) -> str:
        return self._context.runtimes.default

    @property
    def workspace(self) -> str:
        return self.config.workspace

    def scorecard(self, suite: str, name: str, *, judge: str | None = None) -> "ShownScorecard":
        """The newest, or the newest that the judge `ID@VERSION` scored."""
        from everdict_dagster.operations.results.scorecard import read_scorecard
        from everdict_dagster.reports.shown_scorecards import ShownScorecard

        return ShownScorecard.of(read_scorecard(self._context, suite, self._named(suite, name), judge))

    def calibrate(self, suite: str, *judges: "Draft", **options: "Unpack[Calibrating]") -> "ShownCalibration":
        """How far judges, drafts or recorded scores agree with people. One judge is shown beside its other versions."""
        return self.judges.calibrate(suite, *judges, **options)

    def promote_baseline(self, suite: str, name: str) -> None:
        baselines.promote(self._context, self._context.suite(suite), self._named(suite, name))

    def export_baseline(self, suite: str, name: str | None = None, path: PathLike | None = None) -> str:
        """The baseline file's text, which is also written to `path` if that is given."""
        from everdict_dagster.reports.exports import writing

        text = baselines.export(
            self._context, self._context.suite(suite), name and self._named(suite, name)
        ).model_dump_json()
        if path is not None:
            with writing(Path(path)):
                Path(path).write_text(text + "\n", encoding="utf-8")
        return text

    def report(self, suite: str, name: str, path: PathLike, *, baseline: str | None = None) -> None:
        """Write .html, .md, .xml (JUnit), .csv or .parquet, by the name's ending."""
        from everdict_dagster.operations.browsing.report import write_report

        write_report(self._context, self._context.suite(suite), name, Path(path), baseline)

    def evaluations(self, suite: str | None = None) -> ShownListings:
        """Oldest first."""
        return ShownListings(listings(self._context, suite))

    def prune(
        self,
        suite: str | None = None,
        *,
        keep: int | None = None,
        older_than: float | None = None,
        dry_run: bool = False,
    ) -> ShownList[Pruning]:
        """Remove all but each suite's newest `keep` evaluations, or those `older_than` so many days. Baselines stay."""
        from everdict_dagster.operations.results import prune

        return ShownList(prune.prune(self._context, suite, keep=keep, older_than=older_than, dry_run=dry_run))

    def connect(self) -> "duckdb.DuckDBPyConnection":
        """A DuckDB connection with the views. It sees the store as it is now: connect again for newer results."""
        return self._context.store.connect()

    def sql(self, query: str) -> "pd.DataFrame":
        from everdict_dagster.operations.results.query import run_query

        return run_query(self._context, query, lambda result: result.df())

    def frame(self, view: str, suite: str | None = None, evaluation: str | None = None) -> "pd.DataFrame":
        """A view as a DataFrame. Naming the suite and evaluation spares reading the others."""
        from everdict_dagster.operations.results.query import view_frame

        return view_frame(
            self._context, view, suite, self._named(suite, evaluation) if suite and evaluation else evaluation
        )

    def rows(self, query: str) -> tuple[list[str], list[list[Json]]]:
        """A query's column names, and its rows as JSON values."""
        from everdict_dagster.operations.results.query import json_rows, run_query

        return run_query(self._context, query, json_rows)

    def add_case(self, dataset: str, source: str, *, expected: str | None = None) -> "ShownAddedCase":
        """Add the case `SUITE/EVALUATION/CASE` to the dataset's file, with its own expected answer or this one."""
        from everdict_dagster.operations.authoring.regression_cases import add_case
        from everdict_dagster.reports.notebook import ShownAddedCase

        return ShownAddedCase.of(add_case(self._context, dataset, source, expected))

    def steps(self, suite: str) -> "Steps":
        from everdict_dagster.operations.evaluation.steps import Steps

        return Steps(self._context, suite)

    def doctor(self) -> ShownList[Finding]:
        from everdict_dagster.operations.setup import doctor

        return ShownList(doctor.examine(self._context))

    def bake_image(
        self,
        *,
        base: str | None = None,
        tag: str | None = None,
        pip: Sequence[str] = (),
        npm: Sequence[str] = (),
        network: str | None = None,
        log: Callable[[str], None] = lambda _: None,
    ) -> str:
        """Build a judge image and return its tag. Without `tag`, it becomes the default image."""
        from everdict_dagster.operations.setup.images import bake_image

        return bake_image(self._context, base=base, tag=tag, pip=pip, npm=npm, network=network, log=log)
