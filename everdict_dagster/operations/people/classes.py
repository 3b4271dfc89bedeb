"""Judge classes: named groups of people whose judgments carry a weight."""

from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import ConflictError, InputError, NotFoundError, suggest
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.data.judgments import JudgeClass, NewJudgeClass
from everdict_dagster.records.data.runs import new_id


def create(context: Context, new: NewJudgeClass) -> JudgeClass:
    def add(classes: list[JudgeClass]) -> JudgeClass:
        for other in _named(classes, new.name):
            if (other.suite, other.harness_id) == (new.suite, new.harness_id):
                raise ConflictError(f"The class `name` {new.name!r} is taken in that scope.")
        return JudgeClass(id=new_id(), **dict(new))

    if new.suite:
        context.suite(new.suite)
    return context.store.judgments.change_class(add)


def update(
    context: Context, name: str, *, weight: float | None, description: str | None, retire: bool = False
) -> JudgeClass:
    def change(classes: list[JudgeClass]) -> JudgeClass:
        old = find(classes, name)
        given = {"weight": weight, "description": description}
        changes = {field: value for field, value in given.items() if value is not None}
        validated(NewJudgeClass, {"name": old.name, "weight": old.weight} | changes)
        return old.replace(**changes, retired=retire)

    return context.store.judgments.change_class(change)


def _named(classes: list[JudgeClass], name: str) -> list[JudgeClass]:
    return [
        known
        for known in classes
        if not known.retired and (known.id == name or known.name.casefold() == name.casefold())
    ]


def find(classes: list[JudgeClass], name: str, *, retired_too: bool = False) -> JudgeClass:
    found = _named(classes, name) or [known for known in classes if retired_too and known.id == name]
    if len(found) > 1:
        raise InputError(f"Several classes are named {name!r}. Use an id: {', '.join(known.id for known in found)}.")
    if not found:
        raise NotFoundError("live class", name, (known.name for known in classes if not known.retired))
    return found[0]


def applicable(classes: list[JudgeClass], name: str, suite: str, harness_id: str | None) -> JudgeClass:
    """The live class of that name or id with the narrowest scope that covers the run."""
    usable = [known for known in classes if not known.retired and known.covers(suite, harness_id)]
    if found := _named(usable, name):
        return max(found, key=lambda known: (known.harness_id is not None, known.suite is not None))
    hint = suggest(name, (known.name for known in usable)) or " Create it with `everdict judgments class create`."
    raise InputError(f"No live class {name!r} (`judgeClassId`) applies to this run.{hint}")
