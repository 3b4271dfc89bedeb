"""Counting the failure modes that people have marked."""

from collections import defaultdict

from everdict_dagster.judgments.sets import deciding
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import aliases
from everdict_dagster.records.data.judgments import FailureMode, Judgment, JudgmentFilter

_EXAMPLES = 5


def count_modes(context: Context, suite: str, evaluation: str | None) -> list[FailureMode]:
    """The commonest first. A run counts once, however many people marked it; a settled one as it was settled."""
    declared = context.suite(suite).labels.modes
    name = evaluation and context.store.evaluation(suite, aliases.named(context, suite, evaluation)).name
    by_item: dict[tuple[str, str], list[Judgment]] = defaultdict(list)
    for one in context.store.judgments.all(JudgmentFilter(suite=suite, evaluation=name)):
        by_item[one.run_id, one.item.key].append(one)
    marked: dict[str, list[Judgment]] = {mode: [] for mode in declared}
    spelling = {mode.casefold(): mode for mode in declared}
    for group in by_item.values():
        for one in deciding(group):
            for mode in one.modes:
                marked.setdefault(spelling.setdefault(mode.casefold(), mode), []).append(one)
    judged = len({run_id for run_id, _ in by_item})
    found = [
        FailureMode(
            mode=mode,
            runs=len({one.run_id for one in marks}),
            judged_runs=judged,
            marks=len(marks),
            examples=list(dict.fromkeys(f"{one.evaluation}/{one.case_id}" for one in marks))[:_EXAMPLES],
        )
        for mode, marks in marked.items()
    ]
    return sorted(found, key=lambda one: (-one.runs, one.mode))
