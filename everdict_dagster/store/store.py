"""One workspace's part of a store."""

import io
import json
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path

import duckdb
import pyarrow as pa

from everdict_dagster.records.base.errors import NotFoundError, StoreError
from everdict_dagster.records.base.names import check_name
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import Evaluation, run_id_prefix
from everdict_dagster.records.data.extents import Extent
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import REPLY_KEY, UNREADABLE, Exchange, Execution, JudgeRef
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.results.preferences import Pair
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.store import parquet, preferences, sql, tables
from everdict_dagster.store.files import open_root
from everdict_dagster.store.judgments import Judgments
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
from everdict_dagster.store.parquet import Row, Staged
from everdict_dagster.store.reader import Reader, naming_damage
from everdict_dagster.store.registry import Registry
from everdict_dagster.store.results import Key, Results
from everdict_dagster.store.views import VIEWS
from everdict_dagster.store.work import Work

_FORMAT_FILE = "format.json"
_KEPT_IN_MEMORY = 16
_SUITE_LOGS = {
    "evaluations": tables.EVALUATIONS,
    "scorecards": tables.SCORECARDS,
    "other_scorecards": tables.SCORECARDS,
    "work": tables.WORK,
    "extents": tables.EXTENTS,
    "baselines": tables.BASELINES,
    "alerts": tables.ALERTS,
    "samples": tables.SAMPLES,
    "arrivals": tables.ARRIVALS,
    "opened_files": tables.OPENED_FILES,
}


class Store:
    """Opening and reading write nothing. Call `prepare` before the first write."""

    def __init__(self, root: str, *, workspace: str = "default", relative_to: Path = Path()) -> None:
        self.files = open_root(root, relative_to)
        self.workspace = workspace
        self._check_format()
        self._logs: dict[str, Log] = {}
        self._lock = threading.Lock()
        self.memo = Memo(_KEPT_IN_MEMORY)
        self.registry = Registry(self.files, workspace)
        self.judgments = Judgments(self.files, workspace)
        self.runs = Results(self.files, f"{workspace}/runs", tables.RUNS, depth=2)
        self.scores = Results(self.files, f"{workspace}/scores", tables.EXECUTIONS, depth=3)
        self.preferences = Results(self.files, f"{workspace}/preferences", tables.PREFERENCES, depth=4)

    def _check_format(self) -> None:
        if not self.files.exists(_FORMAT_FILE):
            return
        try:
            with self.files.open(_FORMAT_FILE) as file:
                found = int(json.load(file)["format"])
        except (ValueError, KeyError, TypeError) as cause:
            raise StoreError(f"{self.files.locate(_FORMAT_FILE)} is damaged: {cause!r}.") from cause
        if found > tables.FORMAT:
            raise StoreError(
                f"The store {self.files.root} has format {found}, and this release reads up to format "
                f"{tables.FORMAT}. Upgrade everdict-dagster."
            )

    def prepare(self) -> None:
        if not self.files.exists(_FORMAT_FILE):
            self.files.create(_FORMAT_FILE, io.BytesIO(json.dumps({"format": tables.FORMAT}).encode()))

    def log(self, folder: str, schema: pa.Schema) -> Log:
        with self._lock:
            return self._logs.setdefault(folder, Log(self.files, f"{self.workspace}/{folder}", schema))

    def suite_log(self, table: str, suite: str) -> Log:
        return self.log(f"{table}/{check_name('a suite', suite)}", _SUITE_LOGS[table])

    def work(self, suite: str) -> Work:
        return Work(self.files, self.suite_log("work", suite), f"{self.workspace}/work/{suite}")

    def _headers(self, suite: str) -> Log:
        return self.suite_log("evaluations", suite)

    def _across_suites(self, table: str) -> pa.Table:
        logs = [without(self.suite_log(table, suite).table(), self.pruned(suite)) for suite in self.suites()]
        return pa.concat_tables([pa.Table.from_batches([], _SUITE_LOGS[table]), *logs])

    def suites(self) -> list[str]:
        return self.files.names(f"{self.workspace}/evaluations")

    def evaluation_names(self, suite: str) -> list[str]:
        """Oldest first."""
        names: list[str] = unpruned(self._headers(suite).table())["evaluation"].to_pylist()
        return names

    def began(self, suite: str) -> dict[str, datetime]:
        """When each evaluation was first stored. No header is parsed."""
        headers = unpruned(self._headers(suite).table())
        return dict(zip(headers["evaluation"].to_pylist(), headers["created_at"].to_pylist(), strict=True))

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
        staged.publish(self.files, self._dataset_path(digest))

    def case_tags(self, digest: str) -> Iterator[tuple[str, list[str]]]:
        for group in self._dataset_groups(digest, ["case_id", "tags"]):
            yield from zip(group["case_id"].to_pylist(), group["tags"].to_pylist(), strict=True)

    def cases(self, digest: str) -> Iterator[Case]:
        for group in self._dataset_groups(digest, ["case_json"]):
            yield from map(tables.case_of, group["case_json"].to_pylist())

    def _dataset_groups(self, digest: str, columns: list[str]) -> Iterator[pa.Table]:
        try:
            yield from parquet.row_groups(self.files, self._dataset_path(digest), columns)
        except FileNotFoundError as cause:
            raise StoreError(f"{self.files.locate(self._dataset_path(digest))} is missing.") from cause

    def _dataset_path(self, digest: str) -> str:
        return f"{self.workspace}/datasets/{digest}.parquet"

    def stream_runs(self, evaluation: Evaluation, run_ids: set[str]) -> Iterator[Run]:
        rows = self.runs.rows((evaluation.suite, evaluation.name), "run_id", run_ids, tables.RUN_FIELDS)
        return map(tables.run_of, rows)

    @cached_property
    def _database(self) -> duckdb.DuckDBPyConnection:
        return sql.connect(self.files)

    def warm_up(self) -> None:
        """DuckDB takes a moment to start, which can pass while Python does other work."""
        threading.Thread(target=lambda: self._database).start()

    @contextmanager
    def read(
        self,
        evaluation: Evaluation,
        judges: Sequence[JudgeRef] = (),
        *,
        cases: Collection[str] | None = None,
        positions: Collection[int] | None = None,
    ) -> Iterator[Reader]:
        """All of it, or only the cases with these ids or at these positions."""
        only = None
        if cases is not None:
            only = sql.among("case_id", map(sql.literal, cases))
        elif positions is not None:
            only = sql.among("position", map(str, positions))
        with naming_damage(), self._database.cursor() as cursor:
            yield Reader(cursor, self.runs, self.scores, evaluation, judges, only)

    def cost(self, evaluation: Evaluation) -> Usage:
        """Of its agent, and of every judge that has ever scored it."""
        with naming_damage(), self._database.cursor() as cursor:
            reader = Reader(cursor, self.runs, self.scores, evaluation, None)
            spent = reader.harness_usage()
            spent.add(reader.user_usage())
            spent.add(reader.judge_usage())
        return spent

    def reusable(self, suite: str, names: Sequence[str], judge: JudgeRef) -> tuple[list[Execution], list[Exchange]]:
        """From these evaluations: its best settled execution for each thing shown, and any version's other replies."""
        with naming_damage(), self._database.cursor() as cursor:
            stored = sql.scan(cursor, self.scores, [(suite, name) for name in names], "temp")
            own = f"judge_digest = {sql.literal(judge.digest)} AND settled AND shown_key IS NOT NULL"
            executions = f"""SELECT {tables.REUSED_COLUMNS} FROM {stored} WHERE {own}
                QUALIFY 1 = row_number() OVER (PARTITION BY shown_key ORDER BY measured DESC, created_at)"""
            replies = f"""SELECT arg_min(exchange, (exchange.content_type = '{UNREADABLE}', created_at)) FROM (
                    SELECT unnest(exchanges) AS exchange, created_at FROM {stored}
                    WHERE judge_id = {sql.literal(judge.id)} AND NOT ({own})
                ) WHERE starts_with(exchange.key, '{REPLY_KEY}') GROUP BY exchange.key"""
            return (
                list(map(tables.reusable_of, cursor.execute(executions).fetchall())),
                [Exchange(**exchange) for (exchange,) in cursor.execute(replies).fetchall()],
            )

    def pairs(self, key: Key) -> tuple[list[Pair], Usage]:
        """What a pairwise judge has said of two evaluations, and what that cost."""
        with naming_damage(), self._database.cursor() as cursor:
            return preferences.read(cursor, sql.scan(cursor, self.preferences, [key], "temp"))

    def exchanges(self, suite: str, names: Collection[str], prefix: str) -> dict[str, str]:
        """The replies that these evaluations' scores hold under keys with this beginning."""
        with naming_damage(), self._database.cursor() as cursor:
            stored = sql.scan(cursor, self.scores, [(suite, name) for name in names], "temp")
            query = f"""SELECT exchange.key, exchange.reply FROM (SELECT unnest(exchanges) AS exchange FROM {stored})
                WHERE starts_with(exchange.key, {sql.literal(prefix)})"""
            return dict(cursor.execute(query).fetchall())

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

    def usual_cost(self, suite: str, judge_id: str) -> float | None:
        """What one run has cost with any version of the judge, lately."""
        with naming_damage(), self._database.cursor() as cursor:
            stored = sql.scan(
                cursor, self.scores, [(suite, name) for name in self.evaluation_names(suite)[-10:]], "temp"
            )
            query = f"SELECT avg(known_usd) FROM {stored} WHERE calls > 0 AND unpriced_calls = 0 AND judge_id = ?"
            cost: float | None = cursor.execute(query, [judge_id]).fetchall()[0][0]
            return cost

    def scorecard_count(self, suite: str) -> int:
        return int(self.suite_log("scorecards", suite).table().num_rows)

    def connect(self, *within: str) -> duckdb.DuckDBPyConnection:
        """A connection with the views, which sees the store as it is now and never meets a writer.

        With a suite, or a suite and an evaluation, it sees only their runs and scores.
        """
        connection = sql.connect(self.files)
        with naming_damage():
            connection.execute("CREATE SCHEMA stored")
            # Scorecards, scores, runs, headers: what a row refers to was written before it.
            scorecards, keys = self._across_suites("scorecards"), self._keys(within)
            stored = {
                "scorecards": sql.hold(connection, scorecards),
                "preferences": sql.scan(connection, self.preferences, keys),
                "scores": sql.scan(connection, self.scores, keys),
                "runs": sql.scan(connection, self.runs, keys),
                "other_scorecards": sql.hold(connection, self._across_suites("other_scorecards")),
                "evaluations": sql.hold(connection, self._across_suites("evaluations")),
                "extents": sql.hold(connection, self._across_suites("extents")),
                "baselines": sql.hold(connection, self._across_suites("baselines")),
                "judgments": sql.hold(connection, self.judgments.log.table()),
                "judge_classes": sql.hold(connection, self.judgments.class_log.table()),
                "versions": sql.hold(connection, self.registry.log.table()),
            }
            for name, relation in stored.items():
                connection.execute(f"CREATE VIEW stored.{name} AS FROM {relation}")
            for name, query in VIEWS.items():
                connection.execute(f"CREATE VIEW {name} AS {query}")
        return connection

    def _keys(self, within: tuple[str, ...]) -> list[tuple[str, ...]]:
        """By the log and not by the folders, where a pruned evaluation's files may linger."""
        if len(within) == 2:
            refuse_pruned(self._headers(within[0]).table(), within[1])
            return [within]
        return [(suite, name) for suite in within or self.suites() for name in self.evaluation_names(suite)]
