"""Giving each run that arrives in a watched folder to one evaluation.

The store logs every state in which a file was found, so that neither a sensor's cursor nor a Dagster run's tags
are needed to know what has been taken, or what an evaluation is to import.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pyarrow as pa

from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.tables import READERS
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation import imports
from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.evaluation.watched_files import (
    DIGEST_IN_NAME,
    Copy,
    File,
    RunMark,
    copy_of,
    list_files,
)
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import fingerprint
from everdict_dagster.records.data.arrivals import Arrival
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.store.parquet import Row

SETTLED_SECONDS = 5
OPEN_ROW_SECONDS = 60
"""Nothing tells half a row of a CSV file from a last row with no line end, so such a file must rest longer."""
MOST_AT_ONCE = 50
READING_SECONDS = 20
"""After which a tick starts on no further file: Dagster gives it 60."""
_NAMED_AFTER_A_FILE = re.compile(rf"[A-Za-z0-9-]+-[0-9a-f]{{{DIGEST_IN_NAME}}}")


class Watch:
    def __init__(self, context: Context, suite: SuiteSpec) -> None:
        assert suite.watch is not None
        self._store, self._folder, self._suite, self._spec = context.store, context.folder, suite, suite.watch
        self._log = context.store.suite_log("arrivals", suite.id)
        self._parsed: list[Arrival] = []

    def waiting(self, seen: set[str]) -> tuple[dict[str, Arrival], set[str]]:
        """What is to be imported, by a key for each attempt, and the marks to pass as `seen` next time."""
        files, began = self._files(), time.monotonic()
        marks = seen & {file.mark for file in files}
        for file in [file for file in files if file.mark not in seen and file.age >= SETTLED_SECONDS]:
            try:
                if time.monotonic() - began < READING_SECONDS and self._look_at(file):
                    marks.add(file.mark)
            except PermissionError:  # it must hold up no other file, and may be mended with no change to its mark
                self._note_refusal(file)
        done = self._store.pruned(self._suite.id) | set(self._store.scorecards(self._suite.id))
        found: dict[str, Arrival] = {}
        for name, arrival in self._by_evaluation().items():
            attempt = f"{name}:{arrival.digest[:DIGEST_IN_NAME]}"
            if name in done or (attempt not in seen and len(found) == MOST_AT_ONCE):
                continue
            if attempt not in seen:
                found[attempt] = arrival
            marks.add(attempt)
        return found, marks

    def owns(self, name: str, stored: Evaluation | None) -> bool:
        """Whether the name is that of a file's evaluation, for which no agent may run."""
        if stored:
            return name in self._by_evaluation()
        return _NAMED_AFTER_A_FILE.fullmatch(name) is not None

    def sampled(self, name: str) -> tuple[int, int] | None:
        """How many runs the evaluation took, and of how many. None unless it left some out."""
        table = self._log.table()
        rows = [row for row, evaluation in enumerate(table["evaluation"].to_pylist()) if evaluation == name]
        arrival = Arrival.model_validate_json(table["arrival"][rows[-1]].as_py()) if rows else None
        return (len(arrival.taken), len(arrival.new)) if arrival and len(arrival.taken) < len(arrival.new) else None

    def bring_in(self, plan: Plan, name: str) -> Evaluation:
        """Once its runs are stored, the file is no longer needed."""
        if stored := self._store.find(self._suite.id, name):
            with self._store.read(stored) as reader:
                has_runs = sum(reader.run_statuses().values()) == stored.runs
            # Scores that came with the runs are written after them, and only a scorecard shows that they were.
            if has_runs and (not stored.recorded_scores or self._store.scorecard(self._suite.id, name)):
                return stored
        return imports.bring_in(plan, name, self._runs(name))

    def _runs(self, name: str) -> Iterator[Recorded]:
        """Those of the evaluation, from wherever its file is now."""
        arrival = self._by_evaluation().get(name)
        if arrival is None or arrival.unreadable:
            arrival = self._read_again(name, arrival)
        others = [file.location for file in self._files() if file.location != arrival.location]
        for location in (arrival.location, *others):
            with copy_of(location) as copy:
                if copy and copy.starts_with(arrival.size, arrival.digest):
                    with copy.start(arrival.size) as start:
                        yield from (run for place, run in enumerate(start.runs(self._suite)) if place in arrival.taken)
                    return
                if copy and (places := self._places(copy, set(arrival.taken.values()))):
                    yield from (run for place, run in enumerate(copy.runs(self._suite)) if place in places)
                    return
        raise InputError(
            f"{arrival.location} was removed or rewritten, and no watched file has the runs of {name!r} any more. "
            "Put it back to import them. What a file holds now is imported under a key of its own."
        )

    def _places(self, copy: Copy, keys: set[str]) -> set[int]:
        """Empty unless the file has all of these runs."""
        with suppress(InputError):
            places = {place for place, mark in enumerate(copy.marks(self._suite)) if mark.key in keys}
            if len(places) == len(keys):
                return places
        return set()

    def _read_again(self, name: str, failed: Arrival | None) -> Arrival:
        """The file or the suite's `map` may have been mended. Release 0.1.0 logged no failure."""
        for file in self._files():
            is_namesake = name.rpartition("-")[0] == _short_stem(file.location)
            if (file.location == failed.location) if failed else is_namesake:
                with copy_of(file.location) as copy:
                    if copy and (failed or name.endswith(copy.digest(copy.size)[:DIGEST_IN_NAME])):
                        self._note(copy, self._whole_runs(copy), name)
        arrival = self._by_evaluation().get(name)
        if arrival is None or arrival.unreadable:
            raise InputError(f"{name!r} is named after a watched file, which is gone or has no new run to import.")
        return arrival

    def _files(self) -> list[File]:
        return list_files(self._folder, self._spec.path)

    def _arrivals(self, table: pa.Table | None = None) -> list[Arrival]:
        rows = (self._log.table() if table is None else table)["arrival"].slice(len(self._parsed))
        self._parsed += map(Arrival.model_validate_json, rows.to_pylist())
        return self._parsed

    def _by_evaluation(self) -> dict[str, Arrival]:
        return {arrival.evaluation: arrival for arrival in self._arrivals() if arrival.evaluation}

    def _newest(self, location: str) -> Arrival | None:
        return next((arrival for arrival in reversed(self._arrivals()) if arrival.location == location), None)

    def _look_at(self, file: File) -> bool:
        """False if it must be looked at again, even if it does not change."""
        with copy_of(file.location) as copy:
            if copy is None:
                return False
            newest = self._newest(file.location)
            if newest and newest.size == copy.size and copy.starts_with(newest.size, newest.digest):
                return True
            if _has_open_row(copy) and file.age < OPEN_ROW_SECONDS:
                return False
            # A file that could not be read keeps its key, which turns green once the file is mended.
            name = newest.evaluation if newest and newest.unreadable else None
            try:
                marks = self._whole_runs(copy)
            except InputError:  # the Dagster run will fail with it, where people look
                marks = None
            self._note(copy, marks, name)
        return True

    def _note_refusal(self, file: File) -> None:
        """Its content is unknown, so its mark stands for its state."""
        newest, digest = self._newest(file.location), fingerprint(file.mark.encode())
        if newest and newest.digest == digest:
            return
        name = (
            newest.evaluation if newest and newest.unreadable else f"{_stem(file.location)}-{digest[:DIGEST_IN_NAME]}"
        )
        state = Arrival(location=file.location, size=0, digest=digest, evaluation=name, unreadable=True)
        self._log.commit(lambda _: ([self._row(state)], None))

    def _row(self, arrival: Arrival) -> Row:
        return {"suite": self._suite.id, "evaluation": arrival.evaluation, "arrival": arrival.model_dump_json()}

    def _whole_runs(self, copy: Copy) -> list[RunMark]:
        """Takes a half-written line off the copy."""
        newest = self._newest(copy.location)
        ends_its_rows = newest and copy.starts_with(newest.size, newest.digest) and copy.ends_a_line(newest.size)
        if _has_open_row(copy) and ends_its_rows:
            copy.drop_open_line()
        try:
            return copy.marks(self._suite)
        except InputError:
            if copy.ends_a_line(copy.size) or not _is_written_by_line(copy):
                raise
        copy.drop_open_line()
        return copy.marks(self._suite)

    def _note(self, copy: Copy, marks: Sequence[RunMark] | None, name: str | None) -> None:
        """`marks` is None if it cannot be read."""
        if marks == []:
            return
        state = Arrival(location=copy.location, size=copy.size, digest=copy.digest(copy.size))
        name = name or f"{_stem(copy.location)}-{state.digest[:DIGEST_IN_NAME]}"

        def decide(table: pa.Table) -> tuple[list[Row], None]:
            log = list(self._arrivals(table))
            if marks is None:
                added = [state.replace(evaluation=name, unreadable=True)]
            else:
                added = self._states(copy, state, marks, name, log)
            return list(map(self._row, added)), None

        self._log.commit(decide)

    def _states(
        self, copy: Copy, state: Arrival, marks: Sequence[RunMark], name: str, log: list[Arrival]
    ) -> list[Arrival]:
        keys, before = [mark.key for mark in marks], len(log)
        continues, known = self._continued(copy, keys, log)
        if continues is None and (unlogged := self._imported_unlogged(copy, log)):
            continues, known = len(log), set(unlogged.new)
            log.append(unlogged)
        new = {place: mark for place, mark in enumerate(marks) if mark.key not in known}
        taken = {place: mark.key for place, mark in new.items() if mark.draw < self._spec.sample}
        if any(arrival.evaluation == name and not arrival.unreadable for arrival in log):
            taken = {}  # the file is back to what it once was
        state = state.replace(continues=continues, first=keys[0], last=keys[-1], new=[m.key for m in new.values()])
        return [*log[before:], state.replace(evaluation=name if taken else None, taken=taken)]

    def _continued(self, copy: Copy, keys: Sequence[str], log: Sequence[Arrival]) -> tuple[int | None, set[str]]:
        """The arrival that the file has grown from, if any, and the keys of the runs that are not new."""
        for number in self._candidates(copy.location, keys[0], log):
            earlier, known = log[number], _known(log, number)
            if copy.starts_with(earlier.size, earlier.digest):
                if not known <= set(keys):  # a trace has gained spans, or the suite now reads its files another way
                    with suppress(InputError), copy.start(earlier.size) as start:
                        known |= {mark.key for mark in start.marks(self._suite)}
                return number, known
            old = [key for key in keys if key in known]
            lost_its_start = old == keys[: len(old)] and earlier.last in old
            if len(old) in (len(known), len(keys)) or lost_its_start:
                return number, known
        return None, set()

    def _candidates(self, location: str, first: str, log: Sequence[Arrival]) -> Iterator[int]:
        """The file's own last states, and then those of files that have left their place."""
        own = [number for number, one in enumerate(log) if one.location == location and not one.unreadable]
        number = own[-1] if own else None
        while number is not None:
            yield number
            name = log[number].evaluation
            # Runs whose import failed may have been mended, which does not make the ones before them new.
            number = log[number].continues if name and not self._store.find(self._suite.id, name) else None
        continued = {arrival.continues for arrival in log}
        for number, other in reversed(list(enumerate(log))):
            if other.first == first and other.location != location and number not in continued:
                with copy_of(other.location) as there:
                    has_left = not (there and there.starts_with(other.size, other.digest))
                if has_left:
                    yield number

    def _imported_unlogged(self, copy: Copy, log: Sequence[Arrival]) -> Arrival | None:
        """Release 0.1.0 imported whole files, and the only trace of that is the evaluation's name."""
        names = {*self._store.evaluation_names(self._suite.id), *self._store.pruned(self._suite.id)}
        names -= {arrival.evaluation for arrival in log}
        stem = _short_stem(copy.location)
        digests = {name.rpartition("-")[2] for name in names if name.rpartition("-")[0] == stem}
        if not (digests and (size := copy.longest_start(digests))):
            return None
        with suppress(InputError), copy.start(size) as start:
            keys, digest = [mark.key for mark in start.marks(self._suite)], start.digest(size)
            state = Arrival(location=copy.location, size=size, digest=digest, new=keys, taken=dict(enumerate(keys)))
            return state.replace(evaluation=f"{stem}-{digest[:DIGEST_IN_NAME]}")
        return None


def _known(log: Sequence[Arrival], number: int | None) -> set[str]:
    keys: set[str] = set()
    while number is not None:
        keys.update(log[number].new)
        number = log[number].continues
    return keys


def _has_open_row(copy: Copy) -> bool:
    return copy.path.suffix.lower() in (".csv", ".tsv") and not copy.ends_a_line(copy.size)


def _is_written_by_line(copy: Copy) -> bool:
    """Collectors also write a document a line to a `.json` file."""
    if copy.path.suffix.lower() == ".json":
        with copy.path.open("rb") as file:
            return file.readline().endswith((b"}\n", b"}\r\n"))
    return copy.path.suffix.lower() in (".jsonl", ".ndjson", ".csv", ".tsv")


def _stem(location: str) -> str:
    """The file's name without the parts that tell its format."""
    first, *others = location.rpartition("/")[2].split(".")
    formats = {*READERS, ".gz", ".eval", ".log", ".txt"}
    return _as_name("-".join([first, *(part for part in others if f".{part.lower()}" not in formats)]))


def _short_stem(location: str) -> str:
    """As release 0.1.0 named a file."""
    return _as_name(location.rpartition("/")[2].partition(".")[0])


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:80] or "file"
