"""Building a judged set: a dataset whose cases carry people's labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime

from everdict_dagster.importers.golden import GoldenLabel, read_golden_labels
from everdict_dagster.judgments import sets
from everdict_dagster.judgments.conversations import at_last_turn
from everdict_dagster.judgments.labelled import case_changes, label_changes
from everdict_dagster.operations.build import datasets
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.sample import consensus, form_of
from everdict_dagster.records.base.errors import ConflictError, InputError, NotFoundError
from everdict_dagster.records.base.json import fingerprint
from everdict_dagster.records.base.names import next_version, split_reference
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import DatasetRef
from everdict_dagster.records.data.judgments import Judgment, JudgmentFilter
from everdict_dagster.records.data.labels import Judged, Label, LabelledOutput, Said
from everdict_dagster.records.results.judged_sets import SetDiff
from everdict_dagster.records.specs.project import JudgedSetSpec


def list_sets(context: Context) -> list[DatasetRef]:
    refs = (DatasetRef(**entry.spec) for entry in context.store.registry.entries("dataset"))
    return [ref for ref in refs if ref.judged_from]


def build(context: Context, spec: JudgedSetSpec) -> DatasetRef:
    """Without a version it takes the next whole number, unless its content is that of the newest."""
    plain = [entry for entry in context.store.registry.entries("dataset", spec.id) if "judgedFrom" not in entry.spec]
    if plain or spec.id in (spec.suite, *(dataset.id for dataset in context.config.datasets)):
        raise ConflictError(f"{spec.id!r} already names a dataset or the set's own suite. Choose another id.")
    earlier = [ref for ref in list_sets(context) if ref.id == spec.id]
    cases = _from_labels(context, spec) if spec.labels else _from_judgments(context, spec)
    with datasets.stage(spec.id, spec.version, cases) as dataset:
        if not dataset.ref.cases:
            raise InputError(f"No judgment of the suite {spec.suite!r} fits the judged set {spec.id!r}.")
        if not spec.version and earlier and earlier[-1].digest == dataset.ref.digest:
            return earlier[-1]
        version = spec.version or next_version(ref.version for ref in earlier)
        dataset.ref = dataset.ref.replace(version=version, judged_from=spec.suite)
        dataset.freeze(context.store)
    return dataset.ref


def _from_judgments(context: Context, spec: JudgedSetSpec) -> Iterator[Case]:
    registry, weights = context.store.judgments, context.store.judgments.weights()
    harness, version = split_reference(spec.harness) if spec.harness else (None, None)
    wanted = JudgmentFilter(
        suite=spec.suite,
        evaluation=spec.evaluation,
        harness_id=harness,
        harness_version=None if version == "latest" else version,
    )
    judged = {
        run_id: group
        for run_id, group in _by_run(context, spec, wanted).items()
        if len(group) >= spec.min_judgments
        and _in_period(spec, group[-1].created_at)
        and sets.labels_of(group, weights)
    }
    case_ids = _distinct_ids({run_id: group[0].case_id for run_id, group in judged.items()})
    form = form_of(context, spec.suite)
    later = _judged_later(context, spec)
    limits = spec.items or context.suite(spec.suite).items
    for run in sorted(registry.copies(judged), key=lambda run: (run.case.id, run.id)):
        group = judged[run.id]
        labels = sets.labels_of(group, weights)
        if not form.is_yes_or_no and (whole := [one for one in group if one.is_of_whole]):
            verdict = {True: "yes", False: "no", None: "neither"}[consensus(whole, weights, form).passed]
            labels = [one.replace(verdict=verdict) if one.key == whole[0].item.key else one for one in labels]
        recorded = LabelledOutput(output=run.output, items=labels)
        case, calls = at_last_turn(run, is_imported=group[0].harness_id is None)
        outputs = [recorded, *(output for task, output in later.get(run.case.id, ()) if task == case.task)]
        carried = Judged(subject=group[0].subject, limits=limits, outputs=outputs, calls=calls)
        yield case.replace(id=case_ids[run.id], judged=carried)


def _distinct_ids(cases: dict[str, str]) -> dict[str, str]:
    """By run. The ids of imported runs of one case end alike, whatever their evaluations."""
    uses = Counter(cases.values())
    ids = {run: case if uses[case] == 1 else f"{case}~{run[-8:]}" for run, case in cases.items()}
    uses = Counter(ids.values())
    return {run: own if uses[own] == 1 else f"{cases[run]}~{fingerprint(run.encode())[:8]}" for run, own in ids.items()}


def _in_period(spec: JudgedSetSpec, first_judged: datetime) -> bool:
    since, until = (moment and moment.replace(tzinfo=moment.tzinfo or UTC) for moment in (spec.since, spec.until))
    return (since is None or first_judged >= since) and (until is None or first_judged < until)


def _by_run(context: Context, spec: JudgedSetSpec, wanted: JudgmentFilter) -> dict[str, list[Judgment]]:
    known = context.store.judgments.classes()
    for name in spec.classes:
        if not any(name in (one.id, one.name) for one in known):
            raise NotFoundError("class", name, (one.name for one in known))
    chosen = {one.id for one in known if {one.id, one.name} & set(spec.classes)}
    groups = defaultdict(list)
    for judgment in context.store.judgments.all(wanted):
        if not chosen or judgment.judge_class_id in chosen:
            groups[judgment.run_id].append(judgment)
    return groups


def _judged_later(context: Context, spec: JudgedSetSpec) -> dict[str, list[tuple[str, LabelledOutput]]]:
    """By original case id, what people said of the new items of runs over this very set."""
    replaying = {
        spec.id,
        *(suite.id for suite in context.config.suites if split_reference(suite.dataset or "")[0] == spec.id),
    }
    weights, found = context.store.judgments.weights(), defaultdict(list)
    for suite in sorted(replaying - {spec.suite}):
        groups = _by_run(context, spec, JudgmentFilter(suite=suite))
        for run in sorted(context.store.judgments.copies(groups), key=lambda run: run.id):
            output = LabelledOutput(output=run.output, items=sets.labels_of(groups[run.id], weights))
            for case_id in {run.case.id, run.case.id.rpartition("~")[0]}:
                found[case_id].append((run.case.task, output))
    return found


def _from_labels(context: Context, spec: JudgedSetSpec) -> Iterator[Case]:
    suite = context.suite(spec.suite)
    by_case: dict[str, dict[str, list[GoldenLabel]]] = defaultdict(lambda: defaultdict(list))
    for label in read_golden_labels(context.folder / (spec.labels or "")):
        by_case[label.case_id][label.item].append(label)
    from_dataset = suite.dataset and split_reference(suite.dataset)[0] != spec.id
    known = {case.id: case for case in datasets.cases_of(context, suite.dataset or "")} if from_dataset else {}
    later = _judged_later(context, spec)
    for case_id, items in by_case.items():
        rows = [row for group in items.values() for row in group]
        task = next((row.task for row in rows if row.task), None)
        if known and case_id not in known and task is None:
            raise InputError(
                f"{rows[0].place}: {NotFoundError(f'case in the dataset {suite.dataset!r} named', case_id, known)}"
            )
        case = known.get(case_id) or Case(id=case_id, task=task or case_id)
        golden = LabelledOutput(items=[_golden(key, group) for key, group in items.items()])
        outputs = [golden, *(output for _, output in later.get(case_id, ()))]
        yield case.replace(judged=Judged(subject="flow", limits=spec.items or suite.items, outputs=outputs))


def _golden(key: str, rows: list[GoldenLabel]) -> Label:
    yes = sum(row.verdict == "yes" for row in rows)
    reasons = [Said(verdict=row.verdict, reason=row.reason) for row in rows if row.reason]
    grades = [row.grade for row in rows if row.grade is not None]
    return Label(
        key=key,
        yes=yes,
        no=len(rows) - yes,
        yes_weight=yes,
        total_weight=len(rows),
        reasons=reasons,
        grade=sum(grades) / len(grades) if grades else None,
    )


def diff(context: Context, before: DatasetRef, after: DatasetRef) -> SetDiff:
    old, new = ({case.id: case for case in context.store.cases(ref.digest)} for ref in (before, after))
    return SetDiff(before=before, after=after, cases=list(case_changes(old, new)), labels=list(label_changes(old, new)))
