"""`everdict calibrate`: a judge against people."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from everdict_dagster.operations.browsing.columns import groups_by
from everdict_dagster.operations.browsing.opened import open_evaluation
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.people.alignment import figures
from everdict_dagster.operations.people.alignment.labelled import (
    SPLITS,
    Labelled,
    by_evaluation,
    labelled_runs,
    shared_task_notes,
    splits_by_task,
)
from everdict_dagster.operations.people.alignment.looks import note_look
from everdict_dagster.operations.people.alignment.reading import Reading, read
from everdict_dagster.operations.people.alignment.scoring import Scorer, limit_for, usable
from everdict_dagster.operations.results.judge_diff import stored_judge
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.calibration import Calibration, SliceAgreement
from everdict_dagster.records.results.scorecards import Spend
from everdict_dagster.records.specs.judges import JudgeSpec
from everdict_dagster.records.specs.project import BudgetSpec, SuiteSpec


def calibrate(
    context: Context,
    suite: SuiteSpec,
    wanted: Sequence[str | JudgeSpec],
    *,
    evaluation: str | None = None,
    split: str | None = None,
    by: str | None = None,
    threshold: float | None = None,
    budget: BudgetSpec | None = None,
    routine: bool = False,
) -> Calibration:
    """One judge is shown beside its other versions. Several are shown beside each other."""
    if split is not None and split not in SPLITS:
        raise NotFoundError("split", split, SPLITS)
    if threshold is not None and not math.isfinite(threshold):
        raise InputError(f"The threshold must be a number, not {threshold}.")
    everything, form = labelled_runs(context, suite, evaluation), suite.labels
    labelled = [one for one in everything if split in (None, one.split)]
    judges, drafts = _judges(context, suite, wanted, has_threshold=threshold is not None)
    if routine:
        drafts = {}
    groups = _groups(context, suite, labelled, by) if by else {}
    scorer = Scorer(context, suite, everything)
    if drafts:
        scorer.allow(limit_for(suite, [usable(context, spec) for spec in drafts.values()], budget))

    readings = []
    for judge in judges:
        spec = drafts.get(judge.digest)
        scored = scorer.score(spec, labelled) if spec else scorer.stored(judge, labelled)
        readings.append(reading := read(judge, scored, form, threshold))
        if labelled and not spec and not scored.scores:
            reading.notes.append(
                f"{reading.name} has no stored score of these runs, and nothing was scored now."
                + ("" if judge.is_recorded else f" `everdict rejudge {suite.id} --judge {judge}` scores them.")
            )
    first = readings[0]
    results = [figures.agreement_of(reading, labelled, form, scorer.runs) for reading in readings]
    for place, reading in enumerate(readings[1:], 1):
        if same := figures.same_runs(first, reading, labelled):
            delta = same.accuracy - same.first_accuracy
            results[place] = results[place].replace(same_runs=same, accuracy_delta=delta, p_value=same.p_value)
    notes = [note for reading in readings for note in reading.notes]
    notes += shared_task_notes(splits_by_task(everything, scorer.runs))
    if routine:
        results = [one.replace(disagreements=[d for d in one.disagreements if d.split != "test"]) for one in results]
        notes.append("A routine check counts as no look at test, so test's disagreements are not listed.")
    people, persons = figures.among_people(labelled, first, form, context.store.judgments.weights())
    has_answers = bool(first.by_label or form.is_yes_or_no or people.majorities)
    sizes = Counter(one.split for one in everything)
    return Calibration(
        **dict(results[0]),
        suite=suite.id,
        split=split,
        splits={name: sizes[name] for name in SPLITS},
        ties=sum(first.answer_of(one.people) is None for one in labelled) if has_answers else 0,
        people=people,
        persons=persons,
        by=by,
        slices=[_slice(value, first, runs, suite) for value, runs in groups.items()],
        others=results[1:],
        notes=notes,
        looks=scorer.logs.looks() if routine else note_look(scorer.logs, "calibrate", readings, labelled),
        usage=Spend.of(scorer.budget.spent),
    )


def used_judges(context: Context, suite: SuiteSpec) -> dict[str, JudgeRef]:
    return {judge.digest: judge for card in context.store.scorecards_by_any_judges(suite.id) for judge in card.judges}


def named_judge(context: Context, suite: SuiteSpec, wanted: str | JudgeSpec) -> tuple[JudgeRef, str | JudgeSpec]:
    """With the spec, or the reference that the suite's own name for it stands for."""
    if not isinstance(wanted, str):
        judge = usable(context, wanted).ref
        if any(str(one) == str(judge) and one.digest != judge.digest for one in used_judges(context, suite).values()):
            wanted = wanted.replace(version=None)  # an edited copy must not pass for the version that it came from
            judge = usable(context, wanted).ref
        return judge, wanted
    reference = dict(zip(suite.judge_ids, suite.judges, strict=True)).get(wanted, wanted)
    return stored_judge(context, suite, reference), reference


def _judges(
    context: Context, suite: SuiteSpec, wanted: Sequence[str | JudgeSpec], *, has_threshold: bool
) -> tuple[list[JudgeRef], dict[str, JudgeSpec]]:
    """The judges to show and, by digest, the specs of those that are to score the runs now."""

    def can_agree(judge: JudgeRef) -> bool:
        return judge.gives_verdict is not False or has_threshold or not suite.labels.is_yes_or_no

    used = used_judges(context, suite)
    usual = [
        judge
        for judge in used.values()
        if judge.gives_verdict is not False or (can_agree(judge) and not (judge.unbounded or judge.is_pooled))
    ]
    if not (references := wanted or list(dict.fromkeys(judge.id for judge in usual))):
        raise InputError(f"No judge has passed or failed a run of the suite {suite.id!r} yet.")
    named, drafts = [], {}
    for reference in references:
        judge, source = named_judge(context, suite, reference)
        if not can_agree(judge):
            raise InputError(
                f"{judge} gives no pass or fail, so there is nothing to hold against people's yes or no. "
                "Give a `--threshold`, or let `everdict judge align` fit one."
            )
        named.append(judge)
        if context.caller:  # a viewer's request must cost nothing
            continue
        if not isinstance(source, str):
            drafts[judge.digest] = source
        elif wanted and judge.digest not in used:
            drafts[judge.digest] = context.resolve("judge", source)
    versions = [judge for judge in usual if judge.id == named[0].id] if len(named) == 1 else []
    return list({judge.digest: judge for judge in (*named, *versions)}.values()), drafts


def _groups(context: Context, suite: SuiteSpec, labelled: list[Labelled], by: str) -> dict[str | None, list[Labelled]]:
    groups: dict[str | None, list[Labelled]] = defaultdict(list)
    if by in ("split", "evaluation"):
        for one in labelled:
            groups[getattr(one, by)].append(one)
        return groups
    runs = {one.run_id: one for one in labelled}
    for name in by_evaluation(labelled):
        if context.store.find(suite.id, name):
            opened = open_evaluation(context, suite.id, name)
            for value, rows in groups_by(opened, by).items():
                groups[value] += [runs[run_id] for row in rows if (run_id := opened.index.run_ids[row]) in runs]
    return {value: found for value, found in groups.items() if found}


def _slice(value: str | None, reading: Reading, runs: list[Labelled], suite: SuiteSpec) -> SliceAgreement:
    found = dict(figures.agreement_of(reading, runs, suite.labels, {}))
    return SliceAgreement(value=value, **{name: found[name] for name in SliceAgreement.model_fields if name in found})
