"""The pinned baseline: finding it, promoting one, and carrying it as a file."""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from everdict_dagster.importers.text import read_text
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.config import SuiteSpec
from everdict_dagster.records.errors import InputError
from everdict_dagster.records.evaluations import Evaluation
from everdict_dagster.records.outcomes import BASELINE_FORMAT, BaselineFile, Outcomes
from everdict_dagster.records.scores import JudgeRef
from everdict_dagster.store import tallies


def find(workspace: Workspace, suite: SuiteSpec, named: str | None) -> Evaluation | Outcomes | None:
    """The one named here, else in the suite, else the pinned one. A name that ends in .json is a file."""
    name = named or suite.baseline or workspace.store.baseline(suite.id)
    if name is None:
        return None
    may_be_file = not (workspace.store.find(suite.id, name) or (named and workspace.caller))
    if may_be_file and (name.endswith(".json") or os.path.isfile(name)):
        return _read_file(Path(name) if named else workspace.folder / name)
    return _whole(workspace.store.evaluation(suite.id, name))


def recorded_name(evaluation: Evaluation) -> str | None:
    """For an evaluation over a judged set, the name of the evaluation that holds the judged outputs."""
    dataset = evaluation.dataset
    return f"recorded-{dataset.id}-{dataset.version}" if dataset and dataset.judged_from else None


def check_exists(workspace: Workspace, suite: SuiteSpec, named: str | None, making: str | None) -> None:
    """Before anything is paid for. The evaluation that is being made may itself be the baseline."""
    if (named or suite.baseline) not in (None, making):
        find(workspace, suite, named)


def _whole(evaluation: Evaluation) -> Evaluation:
    if evaluation.subset:
        raise InputError(f"{evaluation.name!r} ran a subset of the cases, so it cannot be a baseline.")
    return evaluation


def outcomes_of(workspace: Workspace, evaluation: Evaluation, like: Sequence[JudgeRef] | None = None) -> Outcomes:
    """Under the judges of `like` if they have all scored it, and else under those of its own scorecard."""
    store, suite = workspace.store, workspace.suite(evaluation.suite)
    own = store.scorecard(suite.id, evaluation.name)
    if like is not None and all(store.has_scores(evaluation, judge) for judge in like if not judge.is_intrinsic):
        judges = [*evaluation.recorded, *(judge for judge in like if not judge.is_intrinsic)]
    elif own:
        judges = own.judges
    else:
        raise InputError(f"The evaluation {evaluation.name!r} is unfinished. Resume it first.")
    with store.read(evaluation, judges) as reader:
        return tallies.outcomes(reader, suite.verdict)


def promote(workspace: Workspace, suite: SuiteSpec, name: str) -> Evaluation:
    evaluation = _whole(workspace.store.evaluation(suite.id, name))
    if suite.baseline not in (None, name):
        raise InputError(
            f"The suite {suite.id!r} sets `baseline: {suite.baseline}`, which wins. Change or remove that."
        )
    if workspace.store.scorecard(suite.id, name) is None:
        raise InputError(f"The evaluation {name!r} is unfinished. Resume it first.")
    workspace.store.pin_baseline(suite.id, name, replace=True)
    return evaluation


def export(workspace: Workspace, suite: SuiteSpec, name: str | None) -> BaselineFile:
    """Ids, digests and sums by case. It holds no task and no output."""
    found = find(workspace, suite, name)
    if found is None:
        raise InputError(f"The suite {suite.id!r} has no baseline yet. Its first complete evaluation will be.")
    return BaselineFile(outcomes=found if isinstance(found, Outcomes) else outcomes_of(workspace, found))


def _read_file(path: Path) -> Outcomes:
    try:
        return BaselineFile.model_validate_json(read_text(path)).outcomes
    except ValidationError as cause:
        problem = cause.errors()[0]
        raise InputError(
            f"{path} is not a baseline of format {BASELINE_FORMAT}, as `everdict baseline export` writes: "
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."
        ) from cause
