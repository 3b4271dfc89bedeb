"""Who judges, and what of a run there is to judge."""

import getpass
import os
from contextlib import suppress

from everdict_dagster.judgments.items import OutputItem, run_items
from everdict_dagster.operations.context import Context
from everdict_dagster.records.data.evaluations import Evaluation, now
from everdict_dagster.records.data.judgments import Item, Judgment, Principal, Remarks, Subject
from everdict_dagster.records.data.runs import Run, new_id
from everdict_dagster.records.specs.label_form import Answer


def local_user() -> Principal:
    """By the process's user id, which unlike $USER cannot be typed."""
    with suppress(ImportError):
        import pwd

        with suppress(KeyError):
            return Principal(kind="user", id=pwd.getpwuid(os.getuid()).pw_name)
        return Principal(kind="user", id=f"uid-{os.getuid()}")
    return Principal(kind="user", id=getpass.getuser())


def subject_of(evaluation: Evaluation, run: Run) -> Subject:
    if run.case.judged:
        return run.case.judged.subject
    if evaluation.harness:
        return evaluation.harness.subject
    return (
        "agent"
        if isinstance(run.output, str) or (isinstance(run.output, dict) and "appended" in run.output)
        else "flow"
    )


def items_of(context: Context, evaluation: Evaluation, run: Run) -> tuple[list[OutputItem], list[str]]:
    """A run's items, and what the suite's limits left out."""
    limits = run.case.judged.limits if run.case.judged else context.suite(evaluation.suite).items
    found = run_items(run.output, subject_of(evaluation, run), limits)
    return found.items, found.left_out


def judgment_of(
    evaluation: Evaluation, run: Run, item: OutputItem, answer: Answer, remarks: Remarks, by: Principal
) -> Judgment:
    harness = evaluation.harness
    return Judgment(
        id=new_id(),
        suite=evaluation.suite,
        evaluation=evaluation.name,
        case_id=run.case.id,
        trial=run.trial,
        run_id=run.id,
        subject=subject_of(evaluation, run),
        harness_id=harness.id if harness else None,
        harness_version=harness.version if harness else None,
        item=Item(key=item.key, pointer=item.pointer, rank=item.rank),
        item_value=item.value,
        **answer._asdict(),
        reason=remarks.reason or None,
        modes=remarks.modes,
        judge_class_id=None,
        asserted_by=by,
        participant_id=remarks.participant_id,
        created_at=now(),
    )
