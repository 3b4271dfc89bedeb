"""Storing runs that were made elsewhere as an evaluation, whole or not at all."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.operations import grading
from everdict_dagster.operations.panels import Panel, check_voters
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.canonical import digest, dump, fingerprint
from everdict_dagster.records.config import SuiteSpec
from everdict_dagster.records.errors import InputError
from everdict_dagster.records.evaluations import Evaluation
from everdict_dagster.records.scores import Direction, Execution, JudgeRef, Score
from everdict_dagster.store import tables
from everdict_dagster.store.parquet import Row, Staged

_CONTENT_COLUMNS = ("run_id", "case_json", "output", "trace", "snapshot", "evidence", "error")


def store_recorded(
    workspace: Workspace, suite: SuiteSpec, name: str, runs: Iterable[Recorded], panel: Panel
) -> Evaluation:
    store = workspace.store
    directions: dict[str, Direction] | None = None
    with Staged(tables.RUNS) as staged:
        batch = _Batch(suite.id, name, staged)
        for recorded in runs:
            recorded.run = workspace.redact(recorded.run)
            for score in recorded.scores:
                score.detail = score.detail and workspace.redact_text(score.detail)
            for grader in recorded.run.case.graders:
                directions = (directions or {}) | grader.directions
            batch.add(recorded)
        header = batch.header()
        if directions is not None:
            header.recorded.append(grading.graders_ref(workspace, suite, directions))
        check_voters(suite, [*header.recorded, *panel.refs])
        store.check_resumes(header)
        store.prepare()
        store.registry.register(panel.entries)
        evaluation = store.begin(header)
        staged.publish(store.files, store.runs.path(suite.id, name, "part-import.parquet"))
    for judge in (judge for judge in evaluation.recorded if judge.kind == "recorded"):
        with Staged(tables.EXECUTIONS) as staged:
            for row in batch.score_rows(judge):
                staged.add(row)
            staged.publish(store.files, store.scores.path(suite.id, name, judge.digest, "part-import.parquet"))
    return evaluation


class _Batch:
    """An import on its way in. Only the ids and the recorded scores are held in memory."""

    def __init__(self, suite: str, name: str, staged: Staged) -> None:
        self._evaluation = Evaluation(suite=suite, name=name, cases=0, runs=0)
        self._staged = staged
        self._content = hashlib.sha256()
        self._positions: dict[str, int] = {}
        self.trials: dict[str, list[int]] = defaultdict(list)
        self._scores: dict[str, dict[tuple[str, int], Score]] = defaultdict(dict)

    def _run_id(self, case_id: str, trial: int) -> str:
        """The same each time, so that an import that was cut short can be repeated."""
        return self._evaluation.run_id(fingerprint(f"{trial}/{case_id}".encode()))

    def add(self, recorded: Recorded) -> None:
        run = recorded.run
        taken = self.trials[run.case.id]
        run.trial = len(taken) if recorded.trial is None else recorded.trial
        if run.trial in taken:
            raise InputError(f"{recorded.place}: the case {run.case.id!r} already has a trial {run.trial}.")
        taken.append(run.trial)
        run.id = self._run_id(run.case.id, run.trial)
        row = tables.run_row(self._evaluation, run, self._positions.setdefault(run.case.id, len(self._positions)))
        self._staged.add(row)
        self._content.update("\0".join([row[column] or "" for column in _CONTENT_COLUMNS]).encode())
        for score in recorded.scores:
            self._scores[score.metric][run.case.id, run.trial] = score
            self._content.update(dump([score.metric, score.value, score.passed]).encode())

    def header(self) -> Evaluation:
        return self._evaluation.replace(
            cases=len(self.trials),
            runs=sum(map(len, self.trials.values())),
            trials=max(map(len, self.trials.values())),
            import_digest=self._content.hexdigest()[:32],
            recorded=[_recorded_judge(metric, scores.values()) for metric, scores in self._scores.items()],
        )

    def score_rows(self, judge: JudgeRef) -> Iterator[Row]:
        for case_id, trials in self.trials.items():
            for trial in trials:
                score = self._scores[judge.id].get((case_id, trial)) or Score.not_recorded(judge.id)
                if judge.gives_verdict and score.value is not None and score.passed is None:
                    score.passed = score.value == 1
                key = {"suite": self._evaluation.suite, "evaluation": self._evaluation.name, "case_id": case_id}
                key_of_run = key | {"trial": trial, "run_id": self._run_id(case_id, trial)}
                yield tables.execution_row(key_of_run, judge, Execution([score]))


def _recorded_judge(metric: str, scores: Iterable[Score]) -> JudgeRef:
    """A score whose values are all 0 or 1 also passes or fails its run."""
    binary = all(score.value in (None, 0, 1) or score.passed is not None for score in scores)
    return JudgeRef(
        id=metric, version="recorded", digest=digest(["recorded", metric]), kind="recorded", gives_verdict=binary
    )
