"""What an import says in the suite's form of labels: people's judgments, and recorded judges' choices."""

import warnings
from collections import Counter
from collections.abc import Mapping

from everdict_dagster.importers.label_columns import GivenLabel
from everdict_dagster.judgments.items import OutputItem
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.subjects import items_of, judgment_of, local_user, subject_of
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.judgments import WHOLE_KEYS
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.specs.label_form import LabelForm
from everdict_dagster.store.judgments import Pending


def record_labels(context: Context, evaluation: Evaluation, labels: Mapping[str, list[GivenLabel]]) -> None:
    """By run. A table may hold ratings without the outputs that were rated."""
    by, cleaner, pending = context.caller or local_user(), context.cleaner(), []
    for run in context.store.stream_runs(evaluation, set(labels)):
        items = [] if run.output is None else items_of(context, evaluation, run)[0]
        absent = OutputItem(WHOLE_KEYS[subject_of(evaluation, run)], "", run.output, None)
        whole = next((item for item in items if item.rank is None), absent)
        for given in labels[run.id]:
            remarks = given.remarks.replace(reason=given.remarks.reason and cleaner.text(given.remarks.reason))
            pending.append(Pending(judgment_of(evaluation, run, whole, given.answer, remarks, by), evaluation, run))
    if superseded := context.store.judgments.record(pending).superseded:
        problem = f"Earlier judgments that this import's labels supersede: {len(superseded)}."
        warnings.warn(problem, EverdictWarning, stacklevel=1)


def read_choices(form: LabelForm, metric: str, scores: dict[int, Score], cells: Mapping[int, str]) -> bool:
    """Whether most of the column names the suite's choices, in which case its scores become those choices."""
    choices = {text: form.choice_named(text) for text in set(cells.values())}
    if 2 * sum(choices[text] is not None for text in cells.values()) <= len(cells):
        for number, text in cells.items():
            if scores[number].value is None:
                raise InputError(f"The score {metric!r} must be numbers, or else {form.wanted}, not {text[:60]!r}.")
        return False
    for number, text in cells.items():
        if (choice := choices[text]) is None:
            scores[number] = Score.invalid(metric, f"{text[:200]!r} is not {form.wanted}.")
            continue
        answer = form.read(choice)
        value = form.options.index(choice) if answer.value is None else answer.value
        scores[number] = Score(metric, value, {"yes": True, "no": False}.get(answer.verdict), choice)
    if unread := Counter(text for text in cells.values() if choices[text] is None):
        listed = ", ".join(f"{text[:40]!r} ({count})" for text, count in unread.most_common(5))
        problem = f"Values of the score {metric!r} that are no choice, and stay unmeasured: {listed}."
        warnings.warn(f"{problem} `labels: {{aliases}}` can name a choice for one.", EverdictWarning, stacklevel=1)
    return True
