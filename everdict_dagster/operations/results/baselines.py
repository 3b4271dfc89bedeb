"""The pinned baseline: finding it, promoting one, and carrying it as a file."""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from everdict_dagster.importers.text import read_text
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.outcomes import BASELINE_FORMAT, BaselineFile, Outcomes
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.store import tallies


def find(context: Context, suite: SuiteSpec, named: str | None) -> Evaluation | Outcomes | None:
    """The one named here, else in the suite, else the pinned one. A name that ends in .json is a file."""
    name = named or suite.baseline or context.store.baseline(suite.id)
    if name is None:
        return None
    may_be_file = not (context.store.find(suite.id, name) or (named and context.caller))
    if may_be_file and (name.endswith(".json") or os.path.isfile(name)):
        return _read_file(Path(name) if named else context.folder / name)
    return _whole(context.store.evaluation(suite.id, name))


def recorded_name(evaluation: Evaluation) -> str | None:
    """For an evaluation over a judged set, the name of the evaluation that holds the judged outputs."""
    dataset = evaluation.dataset
    return f"recorded-{dataset.id}-{dataset.version}" if dataset and dataset.judged_from else None


def check_exists(context: Context, suite: SuiteSpec, named: str | None, making: str | None) -> None:
    """Before anything is paid for. The evaluation that is being made may itself be the baseline."""
    if (named or suite.baseline) not in (None, making):
        find(context, suite, named)


def _whole(evaluation: Evaluation) -> Evaluation:
    if evaluation.subset:
        raise InputError(f"{evaluation.name!r} ran a subset of the cases, so it cannot be a baseline.")
    return evaluation


def outcomes_of(context: Context, evaluation: Evaluation, like: Sequence[JudgeRef] | None = None) -> Outcomes:
    """Under the judges of `like` if they have all scored it, and else under those of its own scorecard."""
    store, suite = context.store, context.suite(evaluation.suite)
    own = store.scorecard(suite.id, evaluation.name)
    if like is not None and all(store.has_scores(evaluation, judge) for judge in like if not judge.is_intrinsic):
        judges = [*evaluation.recorded, *(judge for judge in like if not judge.is_intrinsic)]
    elif own:
        judges = own.judges
    else:
        raise InputError(f"The evaluation {evaluation.name!r} is unfinished. Resume it first.")
    with store.read(evaluation, judges) as reader:
        return tallies.outcomes(reader, suite.verdict)


def promote(context: Context, suite: SuiteSpec, name: str) -> Evaluation:
    evaluation = _whole(context.store.evaluation(suite.id, name))
    if suite.baseline not in (None, name):
        raise InputError(
            f"The suite {suite.id!r} sets `baseline: {suite.baseline}`, which wins. Change or remove that."
        )
    if context.store.scorecard(suite.id, name) is None:
        raise InputError(f"The evaluation {name!r} is unfinished. Resume it first.")
    context.store.pin_baseline(suite.id, name, replace=True)
    return evaluation


def export(context: Context, suite: SuiteSpec, name: str | None) -> BaselineFile:
    """Ids, digests and sums by case. It holds no task and no output."""
    found = find(context, suite, name)
    if found is None:
        raise InputError(f"The suite {suite.id!r} has no baseline yet. Its first complete evaluation will be.")
    return BaselineFile(outcomes=found if isinstance(found, Outcomes) else outcomes_of(context, found))


def _read_file(path: Path) -> Outcomes:
    try:
        return BaselineFile.model_validate_json(read_text(path)).outcomes
    except ValidationError as cause:
        problem = cause.errors()[0]
        raise InputError(
            f"{path} is not a baseline of format {BASELINE_FORMAT}, as `everdict baseline export` writes: "
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."
        ) from cause
