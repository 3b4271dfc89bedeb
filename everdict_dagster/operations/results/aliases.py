"""`latest`, `previous` and `baseline`, which stand for an evaluation wherever one is read."""

from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import baselines
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.data.evaluations import Evaluation

ALIASES = ("latest", "previous", "baseline")


def named(context: Context, suite: str, name: str, beside: str | None = None) -> str:
    """Beside an evaluation, they are its own previous one and its own baseline. A real name wins."""
    store = context.store
    if name not in ALIASES or store.find(suite, name):
        return name
    own = store.find(suite, beside) if beside else None
    if name == "baseline":
        chosen = baselines.chosen_for(context, own, None) if own else None
        found = baselines.name_of(context, context.stored_suite(suite), own, chosen)
    elif name == "previous" and own:
        found = previous(context, own)
    else:
        newest = _made(context, suite)[-1:]
        found = next((one.name if name == "latest" else previous(context, one) for one in newest), None)
    if found is None:
        raise InputError(f"The suite {context.stored_suite(suite).id!r} has no {name} evaluation yet.")
    return found


def for_new(context: Context, suite: str, name: str | None, making: str | None) -> str | None:
    """Beside an evaluation that may be yet to begin, whose previous one is the newest that is finished and whole."""
    if (
        name == "previous"
        and not context.store.find(suite, name)
        and not (making and context.store.find(suite, making))
    ):
        finished = (
            one.name
            for one in reversed(_made(context, suite))
            if not one.is_partial and baselines.is_finished(context, one)
        )
        if found := next(finished, None):
            return found
    return name and named(context, suite, name, making)


def previous(context: Context, evaluation: Evaluation) -> str | None:
    """The newest before it that is finished. Each variant of a matrix has its own.

    One that took other cases on purpose is passed over, if any took the same or all.
    """
    made = _made(context, evaluation.suite)
    names = [one.name for one in made]
    earlier = made[: names.index(evaluation.name)] if evaluation.name in names else []
    alike = [one for one in reversed(earlier) if one.variant == evaluation.variant]
    alike.sort(key=lambda one: one.is_partial and (one.subset, one.stopped_early) != (evaluation.subset, None))
    return next((one.name for one in alike if baselines.is_finished(context, one)), None)


def _made(context: Context, suite: str) -> list[Evaluation]:
    """Without those that only hold a judged set's outputs."""
    evaluations = context.store.evaluations(suite)
    recorded = set(map(baselines.recorded_name, evaluations))
    return [one for one in evaluations if one.name not in recorded]
