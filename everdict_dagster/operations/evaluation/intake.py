"""Storing runs that were made elsewhere as an evaluation, whole or not at all."""

import re
import warnings
from array import array
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import batched, islice

from everdict_dagster.harnesses.cleaning import Cleaner
from everdict_dagster.importers.label_columns import GivenLabel
from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.judges.slots import check_graders
from everdict_dagster.operations.evaluation.import_content import Content
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.base.json import digest, dump_bytes, fingerprint
from everdict_dagster.records.data.evaluations import DatasetRef, Evaluation, run_id_prefix
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import RECORDED, Direction, Execution, JudgeRef, Score
from everdict_dagster.records.specs.label_form import LabelForm
from everdict_dagster.store import tables
from everdict_dagster.store.parquet import STRETCH_BYTES
from everdict_dagster.store.staged import Staged
from everdict_dagster.store.stretches import Columns

_LONGEST_STRETCH = 64
_SMALL_RUN_BYTES, _MOST_BYTES_AT_HAND = 16 << 10, 48 << 20
_FAULT = re.compile(
    r"toxic|hallucinat|harmful|unsafe|violat|jailbr|injection|profan|offensive|off ?topic|frustrat|incorrect|refus"
    r"|\b(pii|leak\w*|bias(ed)?|errors?|fail(ed|ure)?|flagged)\b"
)
_NO_FAULT = re.compile(r"\b(no|not|non|without|free|safe|avoid\w*|handl\w*|correct(ly)?)\b|\bnon")


def store_recorded(
    plan: Plan,
    name: str,
    runs: Iterable[Recorded],
    expected: Collection[str] = (),
    judged_set: DatasetRef | None = None,
) -> Evaluation:
    """`expected` has the ids of the cases that a whole import would cover."""
    store, suite, cleaner = plan.context.store, plan.suite, plan.context.cleaner()
    directions: dict[str, Direction] | None = None
    with Staged(tables.RUNS) as staged:
        batch = _Batch(suite.id, name, staged, suite.directions)
        slots = plan.open_slots()
        remaining = iter(runs)
        while stretch := list(islice(remaining, batch.stretch)):
            if not cleaner.is_idle():
                _clean(stretch, cleaner)
            for recorded in stretch if slots.are_open else ():
                slots.note(recorded.run)
            for run in (recorded.run for recorded in stretch if recorded.run.case.graders):
                check_graders(run)
                for grader in run.case.graders:
                    directions = (directions or {}) | grader.directions
            batch.add(stretch)
        staged.flush()
        store.queries.warm_up()  # while the last rows are compressed
        batch.settle_choices(suite.labels)
        header = batch.header(expected).replace(imported_into=judged_set)
        if header.absent:
            problem = f"Cases of the dataset that the import has no run of: {header.absent}."
            warnings.warn(problem, EverdictWarning, stacklevel=1)
        if directions is not None:
            header.recorded.append(plan.graders.ref.replace(directions=directions))
        plan.check_new(header)
        slots.check()
        is_new = store.check_resumes(header) is None
        store.registry.register(plan.entries)
        evaluation = store.begin(header)
        staged.publish(store.files, store.runs.path(suite.id, name, "part-import.parquet"))
    if is_new and batch.at_hand is not None:
        plan.at_hand[name] = batch.at_hand
    for judge in evaluation.recorded_scores:
        with Staged(tables.EXECUTIONS) as staged:
            for columns in batch.score_columns(judge):
                staged.add(columns)
            staged.publish(store.files, store.scores.path(suite.id, name, judge.digest, "part-import.parquet"))
    if batch.labels:
        from everdict_dagster.operations.evaluation.labelled import record_labels

        record_labels(plan.context, evaluation, batch.labels)
    return evaluation


def _clean(stretch: list[Recorded], cleaner: Cleaner) -> None:
    for recorded in stretch:
        recorded.run = cleaner.imported(recorded.run)
        for score in recorded.scores:
            score.detail = score.detail and cleaner.text(score.detail)


class _Batch:
    """An import on its way in. Of a large one, only the ids, the labels and the recorded scores are held in memory."""

    def __init__(self, suite: str, name: str, staged: Staged, declared: Mapping[str, Direction]) -> None:
        self._declared = declared
        self._evaluation = Evaluation(suite=suite, name=name, cases=0, runs=0)
        self._staged = staged
        self.stretch = 1
        """How many runs to give it next."""
        self.at_hand: deque[Run] | None = deque()
        """The runs as they are stored, while they are few and small enough that this beats reading them back."""
        self._content, self._bytes = Content(run_id_prefix(suite, name)), 0
        self._positions: dict[str, int] = {}
        self._trials = array("q")  # how many each case has, by position
        self._tasks = array("q")  # a hash of each case's task, or 0 if its runs may each open differently
        self._runs = array("q"), array("q")  # each run's position and trial
        self._out_of_turn: set[tuple[int, int]] = set()
        self._in_turn = array("q")  # each case's trials from 0 that came in order, which need no set
        self._scores: dict[str, dict[int, Score]] = defaultdict(dict)
        self._cells: dict[str, dict[int, str]] = defaultdict(dict)
        self.labels: dict[str, list[GivenLabel]] = {}
        self._explaining: set[str] = set()
        self._directions: dict[str, Direction] = {}

    def _run_id(self, case_id: str, trial: int) -> str:
        """The same each time, so that an import that was cut short can be repeated."""
        return self._evaluation.run_id(fingerprint(f"{trial}/{case_id}".encode()))

    def add(self, stretch: list[Recorded]) -> None:
        """Each step is taken for all of them before the next, which is far quicker than all steps for each."""
        first = len(self._runs[0])
        for recorded in stretch:
            self._place(recorded)
        runs = [recorded.run for recorded in stretch]
        columns = tables.run_columns(self._evaluation, runs)
        size = self._staged.add(columns)
        for number, (recorded, content) in enumerate(zip(stretch, self._content.of_runs(columns), strict=True), first):
            self._content.add_run(content)
            if recorded.scores or recorded.labels or recorded.explaining or recorded.directions:
                self._keep_scores(number, recorded)
        self.stretch = max(1, min(_LONGEST_STRETCH, STRETCH_BYTES * len(stretch) // size))
        self._bytes += size
        if self._bytes > min(_MOST_BYTES_AT_HAND, _SMALL_RUN_BYTES * len(self._runs[0])):
            self.at_hand = None
        if self.at_hand is not None:
            self.at_hand += [tables.as_stored(run, columns, place) for place, run in enumerate(runs)]

    def _place(self, recorded: Recorded) -> None:
        run = recorded.run
        position = run.position = self._positions.setdefault(run.case.id, len(self._positions))
        task = hash(run.case.task.strip()) if run.has_fixed_task else 0
        if position == len(self._trials):
            self._tasks.append(task)
            self._trials.append(0)
            self._in_turn.append(0)
        elif task and self._tasks[position] not in (0, task):
            raise InputError(f"{recorded.place}: the case id {run.case.id!r} is already used for another task.")
        trial = run.trial = self._trials[position] if recorded.trial is None else recorded.trial
        if trial < self._in_turn[position] or (position, trial) in self._out_of_turn:
            raise InputError(f"{recorded.place}: the case {run.case.id!r} already has a trial {trial}.")
        if trial == self._in_turn[position]:
            self._in_turn[position] += 1
        else:
            self._out_of_turn.add((position, trial))
        self._trials[position] += 1
        self._runs[0].append(position)
        self._runs[1].append(trial)
        run.id = self._run_id(run.case.id, trial)

    def _keep_scores(self, number: int, recorded: Recorded) -> None:
        run = recorded.run
        self._explaining.update(recorded.explaining)
        self._directions.update(recorded.directions or ())
        for score in recorded.scores:
            self._scores[score.metric][number] = score
            self._content.add(dump_bytes([score.metric, score.value, score.passed]))
        for metric, text in (recorded.score_cells or {}).items():
            self._cells[metric][number] = text
            if self._scores[metric][number].value is None:
                self._content.add(dump_bytes([metric, text]))
        if recorded.labels:  # not part of the content, so that the same runs can come again with more labels
            if run.status != "completed":
                raise InputError(f"{recorded.place}: the run has a label, but ended in an error. Clear the label.")
            self.labels[run.id] = list(recorded.labels)

    def settle_choices(self, form: LabelForm) -> None:
        """A recorded judge that can answer with a tie passes and fails no run."""
        for metric, cells in self._cells.items():
            from everdict_dagster.operations.evaluation.labelled import read_choices

            if read_choices(form, metric, self._scores[metric], cells):
                if any(form.read(choice).verdict == "neither" for choice in form.options):
                    self._explaining.add(metric)
                if form.bounds is None:
                    self._directions[metric] = "neutral"

    def header(self, expected: Collection[str]) -> Evaluation:
        """Once, after the last run."""
        for metric, direction in sorted(self._declared.items()):
            if metric in self._scores:  # which changes what the same file says
                self._content.add(dump_bytes([metric, direction]))
            elif close := get_close_matches(metric, self._scores.keys() - self._declared.keys(), n=1, cutoff=0.8):
                raise InputError(f"The suite's `directions` names {metric!r}, but the runs' score is {close[0]!r}.")
        return self._evaluation.replace(
            cases=len(self._trials),
            runs=sum(self._trials),
            trials=max(self._trials),
            absent=sum(case_id not in self._positions for case_id in expected),
            import_digest=self._content.digest,
            import_checksum=self._content.checksum,
            recorded=list(map(self._recorded_judge, self._scores)),
        )

    def score_columns(self, judge: JudgeRef) -> Iterator[Columns]:
        case_ids = list(self._positions)
        for numbers in batched(range(len(self._runs[0])), _LONGEST_STRETCH, strict=False):
            positions, trials = ([column[number] for number in numbers] for column in self._runs)
            cases = [case_ids[position] for position in positions]
            keys: Columns = {
                "suite": [self._evaluation.suite] * len(numbers),
                "evaluation": [self._evaluation.name] * len(numbers),
                "case_id": cases,
                "trial": trials,
                "run_id": list(map(self._run_id, cases, trials, strict=True)),
                "position": positions,
            }
            yield tables.execution_columns(keys, judge, [Execution([self._score(judge, number)]) for number in numbers])

    def _score(self, judge: JudgeRef, number: int) -> Score:
        score = self._scores[judge.id].get(number) or Score.not_recorded(judge.id)
        if judge.gives_verdict and score.value is not None and score.passed is None:
            score.passed = score.value == (0 if self._declared.get(judge.id) == "lower_is_better" else 1)
        return score

    def _recorded_judge(self, metric: str) -> JudgeRef:
        """A score whose values are all 0 or 1 also passes or fails its run."""
        scores = self._scores[metric].values()
        binary = all(score.value in (None, 0, 1) or score.passed is not None for score in scores)
        votes = binary and metric not in self._explaining
        direction = self._directions.get(metric, "higher_is_better")
        identity = ["recorded", metric]
        if declared := self._declared.get(metric):
            votes, direction = votes and declared != "neutral", declared
            if declared == "lower_is_better":  # its 1 is no longer a pass, so earlier imports do not compare
                identity.append(declared)
        elif votes and metric not in self._directions and _may_flag_a_fault(metric, scores):
            votes, direction = False, "neutral"
            problem = f"The score {metric!r} passes or fails no run, since its 1 may mark a fault."
            advice = f"Say which in the suite: `directions: {{{metric}: lower_is_better}}`, or `higher_is_better`."
            warnings.warn(f"{problem} {advice}", EverdictWarning, stacklevel=1)
        return JudgeRef(
            id=metric,
            version="recorded",
            digest=digest(identity),
            kind=RECORDED,
            gives_verdict=votes,
            direction=direction,
        )


def _may_flag_a_fault(metric: str, scores: Iterable[Score]) -> bool:
    """Tools differ on whether a `hallucination` of 1 is good. A score that says whether it passed leaves no doubt."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", metric).lower()
    is_unsaid = all(score.passed is None for score in scores)
    return bool(_FAULT.search(words)) and not _NO_FAULT.search(words) and is_unsaid
