"""One workspace's part of a store."""

import io
import json
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from everdict_dagster.records.base.errors import NotFoundError, StoreError
from everdict_dagster.records.base.names import check_name
from everdict_dagster.records.base.once import MadeOnce
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import Evaluation, run_id_prefix
from everdict_dagster.records.data.extents import Extent
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.store import parquet, tables
from everdict_dagster.store.files import open_root
from everdict_dagster.store.log import Log
from everdict_dagster.store.lookups import (
    extents_in,
    header_in,
    newest_first,
    pruned_in,
    refuse_pruned,
    resumed,
    unpruned,
    without,
)
from everdict_dagster.store.memo import Memo
from everdict_dagster.store.parquet import Row
from everdict_dagster.store.registry import Registry
from everdict_dagster.store.results import Results
from everdict_dagster.store.staged import Staged
from everdict_dagster.store.work import Work

if TYPE_CHECKING:
    import duckdb

    from everdict_dagster.store.judgments import Judgments
    from everdict_dagster.store.queries import Queries
    from everdict_dagster.store.reader import Reader

_FORMAT_FILE = "format.json"
_KEPT_IN_MEMORY = 16


class Store:
    """Opening and reading write nothing."""

    def __init__(self, root: str, *, workspace: str = "default", relative_to: Path = Path()) -> None:
        self.files = open_root(root, relative_to)
        self.workspace = workspace
        self._has_this_format = self._check_format() == tables.FORMAT
        self.files.before_writing = self._write_format
        self._logs: dict[str, Log] = {}
        self._lock = threading.Lock()
        self.memo = Memo(_KEPT_IN_MEMORY)
        self.recent_outcomes = Memo(4)  # apart, so that they push out nothing that is dearer to make
        self.registry = Registry(self.files, workspace)
        self.runs = Results(self.files, f"{workspace}/runs", tables.RUNS, depth=2)
        self.scores = Results(self.files, f"{workspace}/scores", tables.EXECUTIONS, depth=3)
        self.preferences = Results(self.files, f"{workspace}/preferences", tables.PREFERENCES, depth=4)

    @MadeOnce
    def judgments(self) -> "Judgments":
        from everdict_dagster.store.judgments import Judgments

        return Judgments(self.files, self.workspace)

    def _check_format(self) -> int | None:
        """None for a store that nothing has written to."""
        if not self.files.exists(_FORMAT_FILE):
            return None
        try:
            with self.files.open(_FORMAT_FILE) as file:
                found = int(json.load(file)["format"])
        except FileNotFoundError:  # another process is raising it
            return None
        except (ValueError, KeyError, TypeError) as cause:
            raise StoreError(f"{self.files.locate(_FORMAT_FILE)} is damaged: {cause!r}.") from cause
        if found > tables.FORMAT:
            raise StoreError(
                f"The store {self.files.root} has format {found}, and this release reads up to format "
                f"{tables.FORMAT}. Upgrade everdict-dagster."
            )
        return found

    def _write_format(self, path: str) -> None:
        """An older store needs only its number raised, so that an older release does not misread what is added."""
        if path == _FORMAT_FILE or self._has_this_format:
            return
        if (found := self._check_format()) != tables.FORMAT:
            self.files.remove([_FORMAT_FILE] if found else [])
            self.files.create(_FORMAT_FILE, io.BytesIO(json.dumps({"format": tables.FORMAT}).encode()))
        self._has_this_format = True

    def log(self, folder: str, schema: pa.Schema) -> Log:
        with self._lock:
            if folder not in self._logs:
                is_work = schema is tables.WORK
                self._logs[folder] = Log(self.files, f"{self.workspace}/{folder}", schema, may_be_deleted=is_work)
            return self._logs[folder]

    def suite_log(self, table: str, suite: str) -> Log:
        return self.log(f"{table}/{check_name('a suite', suite)}", tables.SUITE_LOGS[table])

    def work(self, suite: str) -> Work:
        return Work(self.files, self.suite_log("work", suite), f"{self.workspace}/work/{suite}")

    def _headers(self, suite: str) -> Log:
        return self.suite_log("evaluations", suite)

    def suites(self) -> list[str]:
        return self.files.names(f"{self.workspace}/evaluations")

    def evaluation_names(self, suite: str) -> list[str]:
        """Oldest first."""
        names: list[str] = unpruned(self._headers(suite).table())["evaluation"].to_pylist()
        return names

    def began(self, suite: str) -> dict[str, datetime]:
        """When each evaluation was first stored. No header is parsed."""
        headers = unpruned(self._headers(suite).table()).select(["evaluation", "created_at"])
        return {row["evaluation"]: row["created_at"] for row in parquet.rows_of(headers)}

    def evaluations(self, suite: str, last: int | None = None) -> list[Evaluation]:
        headers = unpruned(self._headers(suite).table())["header"].to_pylist()
        return self._extended(suite, list(map(Evaluation.model_validate_json, headers[-last if last else 0 :])))

    def _extended(self, suite: str, headers: list[Evaluation]) -> list[Evaluation]:
        extents = extents_in(self.suite_log("extents", suite).table(), {header.name for header in headers})
        return [header.with_extents(extents.get(header.name, [])) for header in headers]

    def extend(self, evaluation: Evaluation, extent: Extent) -> Evaluation:
        """Returns it as it is now. If another process has extended it meanwhile, that one's choice stands."""
        header = header_in(self._headers(evaluation.suite).table(), evaluation.name)
        assert header is not None

        def decide(table: pa.Table) -> tuple[list[Row], Evaluation]:
            earlier = extents_in(table, {header.name}).get(header.name, [])
            if (current := header.with_extents(earlier)).last_extent != evaluation.last_extent:
                return [], current
            extended = header.with_extents([*earlier, extent])
            sizes = {"cases": extended.cases, "runs": extended.runs, "trials": extended.trials}
            return [
                {"suite": header.suite, "evaluation": header.name, "extent": extent.model_dump_json(), **sizes}
            ], extended

        return self.suite_log("extents", evaluation.suite).commit(decide)

    def evaluations_ever(self, suite: str) -> list[Evaluation]:
        """The pruned ones too."""
        headers = self._headers(suite).table()["header"].to_pylist()
        return [Evaluation.model_validate_json(header) for header in headers if header]

    def pruned(self, suite: str) -> set[str]:
        return pruned_in(self._headers(suite).table())

    def prune(self, suite: str, names: Sequence[str]) -> None:
        """The fact comes first and hides the files. Whatever an interrupted pruning left behind goes too."""

        def decide(headers: pa.Table) -> tuple[list[Row], set[str]]:
            earlier = pruned_in(headers)
            return [{"suite": suite, "evaluation": name} for name in names if name not in earlier], {*earlier, *names}

        pruned = self._headers(suite).commit(decide)
        for results in (self.preferences, self.scores, self.runs):
            for name in pruned.intersection(self.files.names(results.path(suite))):
                self.files.remove_folder(results.path(suite, name))
        for name in self.files.names(self.preferences.path(suite)):
            for baseline in pruned.intersection(self.files.names(self.preferences.path(suite, name))):
                self.files.remove_folder(self.preferences.path(suite, name, baseline))

    def find(self, suite: str, name: str) -> Evaluation | None:
        headers = self._headers(suite).table()
        header = None if name in pruned_in(headers) else header_in(headers, name)
        return header and self._extended(suite, [header])[0]

    def evaluation(self, suite: str, name: str) -> Evaluation:
        if found := self.find(suite, name):
            return found
        refuse_pruned(self._headers(suite).table(), name)
        raise NotFoundError(f"evaluation in the suite {suite!r} named", name, self.evaluation_names(suite))

    def evaluation_of_run(self, run_id: str) -> Evaluation:
        for suite in self.suites():
            for name in reversed(self._headers(suite).table()["evaluation"].to_pylist()):
                if run_id.startswith(run_id_prefix(suite, name)):
                    return self.evaluation(suite, name)
        raise NotFoundError("run", run_id)

    def sample(self, evaluation: Evaluation) -> list[str]:
        """The ids of the runs that were drawn at random for people, in the order drawn."""
        drawn = self.suite_log("samples", evaluation.suite).table().select(["evaluation", "run_id"]).to_pylist()
        return [row["run_id"] for row in drawn if row["evaluation"] == evaluation.name]

    def files_read(self, evaluation: Evaluation) -> dict[str, set[str | None]]:
        """What each project file held when its agent read it. The agent's own logs and caches are left out."""
        contents: dict[str, set[str | None]] = {}
        log = self.suite_log("opened_files", evaluation.suite)
        for row in log.table().select(["evaluation", "path", "fingerprint"]).to_pylist():
            if row["evaluation"] == evaluation.name:
                contents.setdefault(row["path"], set()).add(row["fingerprint"])
        return {path: held for path, held in contents.items() if None not in held}

    def check_resumes(self, header: Evaluation) -> Evaluation | None:
        """The stored evaluation that `header` would resume. Raises if its name is taken by another."""
        return resumed(self._headers(header.suite).table(), header)

    def begin(self, header: Evaluation) -> Evaluation:
        def decide(headers: pa.Table) -> tuple[list[Row], Evaluation]:
            if stored := resumed(headers, header):
                return [], stored
            return [{"suite": header.suite, "evaluation": header.name, "header": header.model_dump_json()}], header

        return self._extended(header.suite, [self._headers(header.suite).commit(decide)])[0]

    def publish_dataset(self, digest: str, staged: Staged) -> None:
        staged.publish(self.files, self.dataset_path(digest))

    def case_tags(self, digest: str) -> Iterator[tuple[str, list[str]]]:
        for group in self._dataset_groups(digest, ["case_id", "tags"]):
            yield from zip(group["case_id"].to_pylist(), group["tags"].to_pylist(), strict=True)

    def cases(self, digest: str) -> Iterator[Case]:
        for group in self._dataset_groups(digest, ["case_json"]):
            yield from map(tables.case_of, group["case_json"].to_pylist())

    def _dataset_groups(self, digest: str, columns: list[str]) -> Iterator[pa.Table]:
        try:
            yield from parquet.row_groups(self.files, self.dataset_path(digest), columns)
        except FileNotFoundError as cause:
            raise StoreError(f"{self.files.locate(self.dataset_path(digest))} is missing.") from cause

    def dataset_path(self, digest: str) -> str:
        return f"{self.workspace}/datasets/{digest}.parquet"

    def stream_runs(self, evaluation: Evaluation, run_ids: set[str]) -> Iterator[Run]:
        rows = self.runs.rows((evaluation.suite, evaluation.name), "run_id", run_ids, tables.RUN_FIELDS)
        return map(tables.run_of, rows)

    @MadeOnce
    def queries(self) -> "Queries":
        from everdict_dagster.store.queries import Queries  # a command that reads only logs needs no DuckDB

        return Queries(self)

    def read(
        self,
        evaluation: Evaluation,
        judges: Sequence[JudgeRef] = (),
        *,
        cases: Collection[str] | None = None,
        positions: Collection[int] | None = None,
    ) -> "AbstractContextManager[Reader]":
        """All of it, or only the cases with these ids or at these positions."""
        return self.queries.read(evaluation, judges, cases, positions)

    def connect(self, *within: str, query: str | None = None) -> "duckdb.DuckDBPyConnection":
        from everdict_dagster.store import snapshot

        return snapshot.connect(self, within, query)

    def save_scorecard(self, scorecard: Scorecard, *, own: bool = True) -> Scorecard:
        """Returns the stored one instead, if that says the same. Only one by the suite's judges is its `own`."""
        row = {
            "suite": scorecard.suite,
            "evaluation": scorecard.evaluation,
            "voter_digests": [judge.digest for judge in scorecard.voting],
            "scorecard": scorecard.model_dump_json(),
        }

        def decide(table: pa.Table) -> tuple[list[Row], Scorecard]:
            stored = next(newest_first(table, scorecard.evaluation), None)
            if stored and stored.replace(created_at=scorecard.created_at).to_json() == scorecard.to_json():
                return [], stored
            return [row], scorecard

        return self.suite_log("scorecards" if own else "other_scorecards", scorecard.suite).commit(decide)

    def scorecards(self, suite: str, names: Collection[str] | None = None, *, after: int = 0) -> dict[str, Scorecard]:
        """Each evaluation's newest, leaving out the first `after` that the suite ever had."""
        table, pruned = self.suite_log("scorecards", suite).table().slice(after), self.pruned(suite)
        newest = {
            name: row
            for row, name in enumerate(table["evaluation"].to_pylist())
            if (names is None or name in names) and name not in pruned
        }
        return {name: Scorecard.model_validate_json(table["scorecard"][row].as_py()) for name, row in newest.items()}

    def scorecard(self, suite: str, name: str) -> Scorecard | None:
        return self.scorecards(suite, {name}).get(name)

    def scored_names(self, suite: str) -> set[str]:
        """The evaluations that have, or before they were pruned had, a scorecard. None is parsed."""
        return set(self.suite_log("scorecards", suite).table()["evaluation"].to_pylist())

    def scorecard_history(
        self, suite: str, name: str | None = None, *, before: int | None = None
    ) -> Iterator[Scorecard]:
        """Newest first, of one evaluation or of all, out of the first `before` that the suite ever had."""
        return self._history(self.suite_log("scorecards", suite).table().slice(0, before), suite, name)

    def scorecards_by_any_judges(self, suite: str, name: str | None = None) -> Iterator[Scorecard]:
        """The evaluations' own, newest first, and then those by other judges than the suite's."""
        yield from self.scorecard_history(suite, name)
        yield from self._history(self.suite_log("other_scorecards", suite).table(), suite, name)

    def _history(self, scorecards: pa.Table, suite: str, name: str | None) -> Iterator[Scorecard]:
        headers = self._headers(suite).table()
        refuse_pruned(headers, name)
        return newest_first(without(scorecards, pruned_in(headers)), name)

    def baseline(self, suite: str, *, variant: str | None = None, promoted_only: bool = False) -> str | None:
        """The last that was pinned among the variant's evaluations, or else among those of no variant."""
        pins = self.suite_log("baselines", suite).table().select(["evaluation", "promoted"]).to_pylist()
        headers = self._headers(suite).table()
        for pin in reversed(pins):
            header = header_in(headers, pin["evaluation"])
            if (header and header.variant) == variant:
                return pin["evaluation"] if pin["promoted"] or not promoted_only else None
        return None

    def pin_baseline(self, suite: str, name: str, *, promoted: bool) -> None:
        refuse_pruned(self._headers(suite).table(), name)
        self.suite_log("baselines", suite).append({"suite": suite, "evaluation": name, "promoted": promoted})

    def scorecard_count(self, suite: str) -> int:
        return int(self.suite_log("scorecards", suite).table().num_rows)
