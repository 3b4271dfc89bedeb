"""For an orchestrator, which does not wait: the evaluations that await a batch, and those that can now be finished."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.build.judges import build_judge
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation.batch_status import Tracker
from everdict_dagster.providers.failures import ModelError
from everdict_dagster.records.base.errors import EverdictError, SetupError
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.store.batches import Batch, Batches

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sequel:
    """What it takes to finish an evaluation whose batches have ended."""

    tokens: tuple[str, ...]
    versions: tuple[str, ...]
    """Of the judges that submitted them, where those are not the suite's."""
    backfill: str | None
    """None for an evaluation that is still being made, and so may get more trials."""


def awaiting(context: Context, suite: str, names: Sequence[str], judges: Sequence[JudgeRef]) -> list[str]:
    """Those of these evaluations that lack scores which a batch is to bring."""
    batches = Batches(context.store, suite).open()

    def awaits(name: str, judge: JudgeRef) -> bool:
        digests = {batch.digest for batch in batches if batch.is_of(judge) and name in batch.evaluations}
        if judge.digest in digests:
            return _lacks(context, suite, name, judge)
        if not digests:
            return False
        # Another version's batch may have the same prompts. If it has not, this one has had its own try.
        with context.store.read(context.store.evaluation(suite, name), [judge]) as reader:
            return not reader.is_scored()

    return [name for name in names if any(awaits(name, judge) for judge in judges)]


def _lacks(context: Context, suite: str, name: str, judge: JudgeRef) -> bool:
    with context.store.read(context.store.evaluation(suite, name), [judge]) as reader:
        return bool(reader.unjudged(judge))


def to_collect(context: Context, suite: str, judges: Sequence[JudgeRef], busy: set[str]) -> dict[str, Sequel]:
    """By evaluation. It asks the providers, but only about batches that an orchestrator has left."""
    store, current = context.store, {judge.digest for judge in judges}
    left = [batch for batch in Batches(store, suite).all() if batch.is_left and any(map(batch.is_of, judges))]
    stored = set(store.evaluation_names(suite)) - busy
    by_evaluation: dict[str, list[Batch]] = {}
    for batch in left:
        for name in stored.intersection(batch.evaluations):
            by_evaluation.setdefault(name, []).append(batch)
    cards = store.scorecards(suite, set(by_evaluation)) if by_evaluation else {}
    submitters = {batch.token: _submitter(context, batch, judges) for batch in left if not batch.is_closed}

    @cache
    def has_ended(token: str) -> bool:
        judge = submitters[token]
        assert judge is not None
        assert judge.model is not None
        try:
            return Tracker(context, suite, judge.model).look(token)
        except ModelError as outage:
            _log.warning(str(outage))
            return False
        except SetupError:  # the run may have a key that is absent here, and else fails where people will see it
            return True

    due = {}
    for name, batches in by_evaluation.items():
        open_ones = {batch.token: judge.ref for batch in batches if (judge := submitters.get(batch.token))}
        scored_by = {judge.digest for judge in cards[name].judges} if name in cards else set()
        is_unfinished = name not in cards or any(batch.digest in current - scored_by for batch in batches)
        lacking = {token: ref for token, ref in open_ones.items() if _lacks(context, suite, name, ref)}
        if (lacking or is_unfinished) and all(map(has_ended, open_ones)):
            versions = {ref.id: str(ref) for ref in lacking.values() if ref.digest not in current}
            tokens = tuple(lacking) or (batches[-1].token,)
            backfill = batches[-1].backfill or (tokens[-1] if name in cards else None)
            due[name] = Sequel(tokens, tuple(versions.values()), backfill)
    return due


def _submitter(context: Context, batch: Batch, judges: Sequence[JudgeRef]) -> Judge | None:
    """None if it can no longer be built as it was."""
    [now] = filter(batch.is_of, judges)
    reference = now.id if now.digest == batch.digest and now.is_draft else batch.judge
    try:
        judge = build_judge(context, context.resolve("judge", reference))[0]
    except EverdictError:
        return None
    is_the_same = judge.ref.digest == batch.digest and judge.model and digest(judge.model.identity) == batch.model
    return judge if is_the_same else None
