"""Which judges have to do with batches, and which batches are open."""

import logging

from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.data.scores import Execution
from everdict_dagster.store.batches import RECEIPT, Batch, Batches


class NotNowError(Exception):
    """The run gets no score in this pass."""


def can_batch(judge: Judge) -> bool:
    return judge.ref.kind == "model" and not judge.unavailable


def open_batches(plan: Plan, judge: Judge) -> list[Batch]:
    """Those that may hold replies for it. Another version of it may have submitted them."""
    if not (can_batch(judge) and judge.model):
        return []
    batches = Batches(plan.context.store, plan.suite.id).open()
    return [batch for batch in batches if batch.is_of(judge.ref) and batch.model == digest(judge.model.identity)]


def mention_orphans(plan: Plan) -> None:
    """The batches that were submitted by a judge which has since been changed or taken out, and so are not awaited."""
    if plan.leaves_batches or not plan.by_own_judges:
        return
    store, suite, current = plan.context.store, plan.suite.id, {judge.ref.digest for judge in plan.judges}
    for batch in Batches(store, suite).open():
        if batch.digest in current or batch.token in plan.mentioned or not batch.id:
            continue
        plan.mentioned.add(batch.token)
        if names := "".join(f" --evaluation {name}" for name in batch.evaluations if store.find(suite, name)):
            logging.getLogger(__name__).warning(
                f"The batch {batch.name} of {batch.judge} is uncollected, so its cost is in no view. "
                f"Collect it with `everdict rejudge {suite} --judge {batch.judge}{names}`."
            )


def keys_in_batches(plan: Plan, judge: Judge) -> set[str]:
    batches = Batches(plan.context.store, plan.suite.id)
    keys: set[str] = set()
    for batch in open_batches(plan, judge):
        if not batch.failure:
            receipts = batches.receipts(batch.evaluations)
            keys.update(item.key for item in batches.items(batch) if batch.receipt(item.key) not in receipts)
    return keys


def uses_batches(plan: Plan, judge: Judge) -> bool:
    return judge.batch or bool(open_batches(plan, judge))


def has_receipt(execution: Execution) -> bool:
    return any(exchange.key.startswith(RECEIPT) for exchange in execution.exchanges)


def refuse_stopping_early(plan: Plan) -> None:
    if plan.stop_early and (judge := next((judge for judge in plan.judges if judge.batch), None)):
        raise InputError(
            f"Stopping early needs verdicts as it goes, and the judge {judge.ref} has `batch: true`, so each look "
            "could take a day. Leave one of the two out."
        )
