"""The baseline: which one it is, promoting another, and carrying it as a file."""

import os
import warnings
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from pydantic import ValidationError

from everdict_dagster.importers.text import read_text
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.outcomes import BASELINE_FORMAT, BaselineFile, Outcomes
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.store.work import claim


def name_of(
    context: Context, suite: SuiteSpec, evaluation: Evaluation | None = None, chosen: str | None = None
) -> str | None:
    """The one answer to "which baseline": for an evaluation, or with none for the suite as it stands."""
    store, variant = context.store, evaluation.variant if evaluation else None

    def pinned(*, promoted_only: bool) -> str | None:
        """A variant has its own, or else the suite's, and never another variant's."""
        own = variant and store.baseline(suite.id, variant=variant, promoted_only=promoted_only)
        return own or store.baseline(suite.id, promoted_only=promoted_only)

    if name := chosen or suite.baseline or pinned(promoted_only=True):
        return name
    # The newest may itself hold the recorded outputs, which are stored just after the first to need them.
    for one in [evaluation] if evaluation else reversed(store.evaluations(suite.id, last=2)):
        if (recorded := recorded_name(one)) and store.find(suite.id, recorded):
            return recorded
    return pinned(promoted_only=False)


def of_variants(context: Context, suite: SuiteSpec) -> set[str]:
    """The evaluations that are pinned for one variant of a matrix."""
    variants = {evaluation.variant for evaluation in context.store.evaluations(suite.id)}
    return {name for variant in variants if variant and (name := context.store.baseline(suite.id, variant=variant))}


def chosen_for(context: Context, evaluation: Evaluation, chosen: str | None) -> str | None:
    """A baseline that was once chosen for an evaluation stays its baseline, while it is stored or its file is there."""
    earlier = None if chosen else context.store.scorecard(evaluation.suite, evaluation.name)
    if not (earlier and (name := earlier.chosen_baseline)):
        return chosen
    is_there = context.store.find(evaluation.suite, name) or (not context.caller and os.path.isfile(name))
    return name if is_there else None


def recorded_name(evaluation: Evaluation) -> str | None:
    """For an evaluation over a judged set, the name of the evaluation that holds the judged outputs."""
    judged_set = evaluation.judged_set
    return f"recorded-{judged_set.id}-{judged_set.version}" if judged_set else None


def find(
    context: Context, suite: SuiteSpec, evaluation: Evaluation | None = None, chosen: str | None = None
) -> Evaluation | Outcomes | None:
    """A name that ends in .json is a file."""
    if (name := name_of(context, suite, evaluation, chosen)) is None:
        return None
    may_be_file = not (context.store.find(suite.id, name) or (chosen and context.caller))
    if may_be_file and (name.endswith(".json") or os.path.isfile(name)):
        return _read_file(Path(name) if chosen else context.folder / name)
    if name in context.store.pruned(suite.id):
        raise InputError(f"The baseline {name!r} was pruned. Choose another: no run or score is lost by that.")
    return _whole(context.store.evaluation(suite.id, name))


def check_usable(context: Context, suite: SuiteSpec, chosen: str | None, making: Collection[str | None]) -> None:
    """Before anything is paid for. An evaluation that is being made may itself be the baseline."""
    if (name := chosen or suite.baseline) and name not in making:
        found = find(context, suite, chosen=chosen)
        if isinstance(found, Evaluation):
            _require_finished(context, found)


def _whole(evaluation: Evaluation) -> Evaluation:
    if evaluation.subset:
        raise InputError(f"{evaluation.name!r} ran a subset of the cases, so it cannot be a baseline.")
    if evaluation.stopped_early:
        raise InputError(f"{evaluation.name!r} stopped early, so it cannot be a baseline. Resume it to complete it.")
    return evaluation


def is_finished(context: Context, evaluation: Evaluation) -> bool:
    """It has a scorecard, and has been given no more runs since."""
    card = context.store.scorecard(evaluation.suite, evaluation.name)
    return card is not None and card.runs == evaluation.runs


def _require_finished(context: Context, evaluation: Evaluation) -> None:
    card = next(context.store.scorecards_by_any_judges(evaluation.suite, evaluation.name), None)
    if card is None or card.runs != evaluation.runs:
        raise _unfinished(evaluation)
    if card.unfit:
        raise InputError(f"{evaluation.name!r} cannot be a baseline. {card.unfit}")


def _unfinished(evaluation: Evaluation) -> InputError:
    return InputError(f"The evaluation {evaluation.name!r} is unfinished. Resume it first.")


def outcomes_of(
    context: Context,
    suite: SuiteSpec,
    evaluation: Evaluation,
    like: Sequence[JudgeRef] | None = None,
    beside: Evaluation | None = None,
) -> Outcomes:
    """Under the judges of `like` if they have all scored all of it, and else under those of its own scorecard.

    `beside` one over another version of its judged set, it is also under that version's labels.
    """
    outcomes = _stored_outcomes(context, suite, evaluation, like)
    if not (beside and beside.judged_set):
        return outcomes
    from everdict_dagster.operations.results.relabel import relabelled

    return relabelled(context, outcomes, beside.judged_set)


def _stored_outcomes(
    context: Context, suite: SuiteSpec, evaluation: Evaluation, like: Sequence[JudgeRef] | None
) -> Outcomes:
    from everdict_dagster.store import tallies

    own = context.store.scorecard(suite.id, evaluation.name)
    if like is not None:
        others = [judge for judge in like if not judge.is_recorded and (evaluation.graders or not judge.is_graders)]
        judges = [*evaluation.recorded_scores, *others]
        if not (own and own.judges == judges):
            with context.store.read(evaluation, judges) as reader:
                if reader.is_scored():
                    return tallies.kept_outcomes(context.store.recent_outcomes, reader, suite.verdict)
    if own is None:
        raise _unfinished(evaluation)
    with context.store.read(evaluation, own.judges) as reader:
        return tallies.kept_outcomes(context.store.recent_outcomes, reader, suite.verdict)


def changing(context: Context, suite: str) -> AbstractContextManager[object]:
    """Pinning and pruning are facts in two logs, so they take turns: what is pinned is never pruned."""
    return context.store.work(suite).claiming([claim("baseline")])


def check_promotable(suite: SuiteSpec, evaluation: Evaluation) -> None:
    _whole(evaluation)
    if suite.baseline not in (None, evaluation.name):
        raise InputError(
            f"The suite {suite.id!r} sets `baseline: {suite.baseline}`, which wins. Change or remove that."
        )


def promote(context: Context, suite: SuiteSpec, name: str) -> None:
    evaluation = context.store.evaluation(suite.id, name)
    check_promotable(suite, evaluation)
    with changing(context, suite.id):
        if not is_finished(context, context.store.evaluation(suite.id, name)):
            raise _unfinished(evaluation)
        if why := outcomes_of(context, suite, evaluation).why_unfit:
            raise InputError(f"{name!r} cannot be a baseline. {why}")
        context.store.pin_baseline(suite.id, name, promoted=True)
    if evaluation.auto_trials and evaluation.runs == evaluation.cases:
        problem = f"{name!r} has one trial of each case, and a baseline is never added to."
        advice = f"If the agent is flaky, `everdict eval {suite.id} --promote` makes a steadier one."
        warnings.warn(f"{problem} {advice}", EverdictWarning, stacklevel=1)


def pin_if_due(context: Context, suite: SuiteSpec, fit: Evaluation, *, promote: bool) -> None:
    """The first evaluation that is fit to be one is pinned, and after it unasked only a judged set's newer outputs."""

    def is_due() -> bool:
        if promote:
            return context.store.baseline(suite.id, variant=fit.variant, promoted_only=True) != fit.name
        if fit.variant:
            return name_of(context, suite.replace(baseline=None), fit) is None
        pinned = context.store.baseline(suite.id)
        return pinned is None or (pinned != fit.name and name_of(context, suite.replace(baseline=None)) == fit.name)

    if is_due():
        with changing(context, suite.id):
            if is_due():
                context.store.pin_baseline(suite.id, fit.name, promoted=promote)


def export(context: Context, suite: SuiteSpec, name: str | None, of: Evaluation | None = None) -> BaselineFile:
    """Ids, digests and sums by case. It holds no task and no output."""
    found = find(context, suite, of, name)
    if found is None and (each := of_variants(context, suite)):
        raise InputError(f"Each variant in {suite.id!r} has its own baseline. Name one, such as {min(each)!r}.")
    if found is None:
        raise InputError(f"The suite {suite.id!r} has no baseline yet. Its first complete evaluation will be.")
    outcomes = found if isinstance(found, Outcomes) else outcomes_of(context, suite, found)
    if outcomes.why_unfit:
        raise InputError(f"{outcomes.evaluation.name!r} cannot be a baseline. {outcomes.why_unfit}")
    return BaselineFile(outcomes=outcomes)


def _read_file(path: Path) -> Outcomes:
    try:
        return BaselineFile.model_validate_json(read_text(path)).outcomes
    except ValidationError as cause:
        problem = cause.errors()[0]
        raise InputError(
            f"{path} is not a baseline of format {BASELINE_FORMAT}, as `everdict baseline export` writes: "
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}."
        ) from cause
