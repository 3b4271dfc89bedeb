"""The registry of people's judgments: an ordered log, copies of the judged runs, and the classes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from json import loads

import numpy as np
import pyarrow as pa

from everdict_dagster.records.base.errors import ConflictError, InputError, NotFoundError
from everdict_dagster.records.base.json import Json, dump
from everdict_dagster.records.data.evaluations import Evaluation, now
from everdict_dagster.records.data.judgments import (
    WHOLE_KEYS,
    Item,
    JudgeClass,
    Judgment,
    JudgmentFilter,
    JudgmentPage,
    Principal,
    Recording,
)
from everdict_dagster.records.data.runs import Run, new_id
from everdict_dagster.records.results.outcomes import Floats
from everdict_dagster.store import parquet, tables
from everdict_dagster.store.files import Files
from everdict_dagster.store.log import Log
from everdict_dagster.store.parquet import Row, array_of, rows_of
from everdict_dagster.store.staged import Staged

_PLAIN = ("id", "suite", "evaluation", "case_id", "trial", "run_id", "subject", "harness_id", "harness_version")
_SAID = ("verdict", "value", "label", "grade", "reason", "judge_class_id")
_WHOLE = frozenset(WHOLE_KEYS.values())
_ONE_LIVE_PER = ("run_id", "item_key", "principal_kind", "principal_id", "participant_id")


@dataclass(frozen=True)
class Pending:
    judgment: Judgment
    evaluation: Evaluation
    run: Run


def _row(judgment: Judgment) -> Row:
    return {name: getattr(judgment, name) for name in (*_PLAIN, *_SAID, "participant_id")} | {
        "settles": judgment.settles or None,
        "teaches": judgment.teaches or None,
        "modes": judgment.modes or None,
        "item_key": judgment.item.key,
        "item_pointer": judgment.item.pointer,
        "item_rank": judgment.item.rank,
        "item_value": dump(judgment.item_value),
        "principal_kind": judgment.asserted_by.kind,
        "principal_id": judgment.asserted_by.id,
    }


def _judgment(row: Row, ending: Row | None = None) -> Judgment:
    return Judgment.model_construct(
        **{name: row[name] for name in (*_PLAIN, *_SAID, "participant_id", "supersedes", "created_at")},
        item=Item.model_construct(key=row["item_key"], pointer=row["item_pointer"], rank=row["item_rank"]),
        item_value=loads(row["item_value"]),
        modes=row["modes"] or [],
        teaches=bool(row["teaches"]),
        settles=bool(row["settles"]),
        asserted_by=Principal.model_construct(kind=row["principal_kind"], id=row["principal_id"]),
        superseded_by=ending["id"] if ending and ending["verdict"] else None,
        unregistered_at=ending["created_at"] if ending else None,
    )


def _where(table: pa.Table, column: str, values: Iterable[Json]) -> pa.Table:
    import pyarrow.compute as pc

    return table.filter(pc.is_in(table[column], array_of(values, table[column].type))).combine_chunks()


def _having(table: pa.Table, wanted: Mapping[str, list[Json]], columns: list[str]) -> pa.Table:
    """These columns of the rows that have one of the wanted values in each of those."""
    import pyarrow.compute as pc

    tests = [pc.is_in(table[column], array_of(values, table[column].type)) for column, values in wanted.items()]
    return table.select(columns).filter(reduce(pc.and_, tests))


def _live(table: pa.Table, endings: pa.Table | None = None) -> pa.Table:
    """A row ends the one that it supersedes. A row with no verdict does nothing else: it is a removal."""
    import pyarrow.compute as pc

    ended = (table if endings is None else endings)["supersedes"].drop_null()
    if len(ended):  # of none, this would import pandas
        ended = ended.combine_chunks()
    return table.filter(pc.and_(pc.is_valid(table["verdict"]), pc.invert(pc.is_in(table["id"], ended))))


class Judgments:
    def __init__(self, files: Files, workspace: str) -> None:
        self._files, self._copies = files, f"{workspace}/judged_runs"
        self.log = Log(files, f"{workspace}/judgments", tables.JUDGMENTS)
        self.class_log = Log(files, f"{workspace}/judge_classes", tables.JUDGE_CLASSES)

    def record(self, pending: Sequence[Pending], replacing: Collection[str] | None = None) -> Recording:
        """All in one commit. One that says what its author already says adds nothing.

        If `replacing` is given, only the judgments with those ids may be superseded.
        """
        run_ids = {one.run.id for one in pending}
        so_far = self.log.table()
        known = _where(so_far, "run_id", run_ids)
        copies = self._copy_runs(pending, known)

        def decide(table: pa.Table) -> tuple[list[Row], Recording]:
            since = table.slice(so_far.num_rows)
            of_these = pa.concat_tables([known, _where(since, "run_id", run_ids)]) if since.num_rows else known
            live = {tuple(map(row.get, _ONE_LIVE_PER)): row for row in rows_of(_live(of_these))}
            added, results, superseded = [], [], []
            for one in pending:
                row = _row(one.judgment) | {"copy_file": copies[one.run.id], "created_at": now()}
                earlier = live.get(key := tuple(map(row.get, _ONE_LIVE_PER)))
                if not earlier or any(earlier[name] != row[name] for name in (*_SAID, "settles", "modes", "teaches")):
                    if earlier and replacing is not None and earlier["id"] not in replacing:
                        raise ConflictError(
                            f"You have answered {_judgment(earlier).answer} to this since, which stands."
                        )
                    live[key] = row = row | {"supersedes": earlier and earlier["id"]}
                    added.append(row)
                    superseded += [_judgment(earlier, row)] if earlier else []
                results.append(_judgment(live[key]))
            return added, Recording(
                judgments=results, added=len(added), unchanged=len(pending) - len(added), superseded=superseded
            )

        return self.log.commit(decide)

    def _copy_runs(self, pending: Sequence[Pending], known: pa.Table) -> dict[str, str]:
        """Before the judgment, so that none is ever without its run. `known` has these runs' earlier judgments."""
        copies = dict(zip(known["run_id"].to_pylist(), known["copy_file"].to_pylist(), strict=True))
        if lacking := {one.run.id: one for one in pending if one.run.id not in copies}:
            name = new_id()
            with Staged(tables.RUNS) as staged:
                for one in lacking.values():
                    staged.add(tables.run_columns(one.evaluation, [one.run]))
                staged.publish(self._files, self._copy_path(name))
            copies |= dict.fromkeys(lacking, name)
        return copies

    def _copy_path(self, name: str) -> str:
        return f"{self._copies}/{name[:2]}/{name}.parquet"

    def copies(self, run_ids: Iterable[str]) -> Iterator[Run]:
        known = _where(self.log.table().select(["run_id", "copy_file"]), "run_id", run_ids)
        files = dict(zip(known["run_id"].to_pylist(), known["copy_file"].to_pylist(), strict=True))
        for name, group in groupby(sorted(files, key=files.__getitem__), files.__getitem__):
            rows = parquet.rows_with(self._files, self._copy_path(name), "run_id", set(group), tables.RUN_FIELDS)
            yield from map(tables.run_of, rows)

    def remove(self, judgment_id: str, by: Principal) -> bool:
        """False if it was no longer live. It stays in the history."""
        target = self.get(judgment_id)

        def decide(table: pa.Table) -> tuple[list[Row], bool]:
            if not (found := rows_of(_live(_where(table, "id", [judgment_id]), table))):
                return [], False
            who = {"principal_kind": by.kind, "principal_id": by.id, "copy_file": found[0]["copy_file"]}
            return [{"id": new_id(), "run_id": target.run_id, "supersedes": judgment_id, **who}], True

        return self.log.commit(decide)

    def get(self, judgment_id: str) -> Judgment:
        table = self.log.table()
        for row in rows_of(_where(table, "id", [judgment_id])):
            if row["verdict"]:
                return _judgment(row, next(iter(rows_of(_where(table, "supersedes", [judgment_id]))), None))
        raise NotFoundError("judgment", judgment_id)

    def _filtered(self, table: pa.Table, wanted: JudgmentFilter, endings: pa.Table, columns: list[str]) -> pa.Table:
        given = {column: [value] for column, value in wanted if value is not None and column != "history"}
        table = _having(table, {"verdict": ["yes", "no", "neither"]} | given, columns)
        return table if wanted.history else _live(table, endings)

    def all(self, wanted: JudgmentFilter) -> list[Judgment]:
        """Newest first."""
        return self.page(wanted, limit=None).data

    def page(self, wanted: JudgmentFilter, *, limit: int | None, cursor: str | None = None) -> JudgmentPage:
        """Newest first. A cursor is the last judgment seen, so later ones never shift a page."""
        whole = table = self.log.table()
        if cursor is not None:
            if (position := whole["id"].index(cursor).as_py()) < 0:
                raise InputError(f"The `cursor` {cursor!r:.60} is not one that a page gave.")
            table = whole.slice(0, position)
        ids = self._filtered(table, wanted, whole, ["id", "verdict"])["id"]
        if skipped := 0 if limit is None else max(0, len(ids) - limit):
            table = table.slice(table["id"].index(ids[skipped]).as_py())  # so that only this page's rows are copied
        rows = rows_of(self._filtered(table, wanted, whole, table.column_names))[::-1]
        endings = rows_of(_where(whole, "supersedes", [row["id"] for row in rows])) if wanted.history else []
        ended = {row["supersedes"]: row for row in endings}
        data = [_judgment(row, ended.get(row["id"])) for row in rows]
        return JudgmentPage.model_construct(
            data=data, has_more=skipped > 0, next_cursor=data[-1].id if skipped else None
        )

    def by_run(
        self, run_ids: Iterable[str], *, whole_only: bool = False, history: bool = False
    ) -> dict[str, list[Judgment]]:
        """Each run's, newest first."""
        if not (table := self.log.table()).num_rows:
            return {}
        rows = rows_of(_where(table, "run_id", list(run_ids)))
        endings, found = {row["supersedes"]: row for row in rows}, defaultdict(list)
        for row in reversed(rows):
            if (
                row["verdict"]
                and (history or row["id"] not in endings)
                and (row["item_key"] in _WHOLE or not whole_only)
            ):
                found[row["run_id"]].append(_judgment(row, endings.get(row["id"])))
        return dict(found)

    def _live_in(self, evaluation: Evaluation, columns: list[str], **wanted: list[Json]) -> pa.Table:
        """Only these columns are copied, since there may be a great many rows."""
        whole = self.log.table()
        wanted |= {"suite": [evaluation.suite], "evaluation": [evaluation.name]}
        return _live(_having(whole, wanted, ["id", "verdict", *columns]), whole)

    def answered(
        self, evaluation: Evaluation, by: Principal, keep: Callable[[str], bool], *, teaching_too: bool = True
    ) -> dict[str, set[str]]:
        """By run, the keys to `keep` of the items that they have judged. The latest is last."""
        own: dict[str, list[Json]] = {"principal_id": [by.id], "principal_kind": [by.kind], "participant_id": [None]}
        if not teaching_too:
            own["teaches"] = [None]
        table, found = self._live_in(evaluation, ["run_id", "item_key"], **own), dict[str, set[str]]()
        for run_id, key in zip(table["run_id"].to_pylist(), table["item_key"].to_pylist(), strict=True):
            if keep(key):
                found[run_id] = found.pop(run_id, set())
                found[run_id].add(key)
        return found

    def settled(self, evaluation: Evaluation) -> dict[str, set[str]]:
        table = self._live_in(evaluation, ["run_id", "item_key"], settles=[True], item_key=list(_WHOLE))
        return {row["run_id"]: {row["item_key"]} for row in table.to_pylist()}

    def judged(self, evaluation: Evaluation, *, to_teach: bool) -> dict[str, set[str]]:
        """The runs whose whole output anyone has judged, in the queue `teach` or outside it."""
        table = self._live_in(evaluation, ["run_id", "item_key"], teaches=[to_teach or None], item_key=list(_WHOLE))
        return {row["run_id"]: {row["item_key"]} for row in table.to_pylist()}

    def newest_by(self, by: Principal, suite: str) -> Judgment | None:
        """Live or not."""
        own = _having(
            self.log.table(), {"principal_id": [by.id], "principal_kind": [by.kind], "suite": [suite]}, ["id"]
        )
        return self.get(own["id"][-1].as_py()) if own.num_rows else None

    def votes(self, evaluation: Evaluation, run_ids: pa.Array) -> tuple[Floats, Floats, Floats]:
        """Of each of these whole outputs: how many say yes, how many no, and by what weight yes leads."""
        import pyarrow.compute as pc

        table, weights = self._live_in(evaluation, ["run_id", "judge_class_id"], item_key=list(_WHOLE)), self.weights()
        rows = pc.index_in(table["run_id"], run_ids).fill_null(len(run_ids)).to_numpy()
        classes = pc.index_in(table["judge_class_id"], pa.array(weights, pa.string())).fill_null(-1).to_numpy()
        is_yes, weight = pc.equal(table["verdict"], "yes").to_numpy(), np.array([*weights.values(), 1.0])[classes]
        is_no = pc.equal(table["verdict"], "no").to_numpy()
        yes, no, lead = (
            np.bincount(rows, each, len(run_ids) + 1)[:-1].astype(float)
            for each in (is_yes, is_no, weight * is_yes - weight * is_no)
        )
        return yes, no, lead

    def classes(self) -> list[JudgeClass]:
        """Each as it is now, retired ones too, oldest first."""
        return _classes(self.class_log.table())

    def weights(self) -> dict[str, float]:
        """By class id. A retired class still weighs the judgments that name it."""
        return {known.id: known.weight for known in self.classes()}

    def change_class(self, change: Callable[[list[JudgeClass]], JudgeClass]) -> JudgeClass:
        """`change` sees the classes as they stand at the commit."""
        return self.class_log.commit(lambda table: ([dict(changed := change(_classes(table)))], changed))


def _classes(table: pa.Table) -> list[JudgeClass]:
    return list({row["id"]: JudgeClass.model_validate(row) for row in rows_of(table)}.values())
