"""`everdict show`: an evaluation's runs, filtered, searched and sorted."""

from typing import get_args

import numpy as np
from numpy.typing import NDArray

from everdict_dagster.operations.browsing import columns, failures
from everdict_dagster.operations.browsing.opened import Opened
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.results.details import OUTCOMES, reasons_of
from everdict_dagster.records.results.runs import OF_CASES, RunPage, RunQuery, RunRow, Selection
from everdict_dagster.store import run_facts
from everdict_dagster.store.run_index import FAILED, PASSED, UNDECIDED, Rows, RunIndex

_MOST_READ_BY_POSITION = 2000


def run_page(opened: Opened, query: RunQuery) -> RunPage:
    comparison, why_uncompared = opened.sides.comparison, _why_uncompared(opened)
    if why_uncompared and query.only in ("broke", "fixed"):
        raise InputError(
            f"Nothing can be said to be {'broken' if query.only == 'broke' else 'fixed'}. {why_uncompared}"
        )
    matching = _matching(opened, query)
    selections = {only: _selected(opened, matching, only) for only in get_args(Selection)}
    rows = _sorted(opened, selections[query.only] if query.only else np.flatnonzero(matching), query.sort)
    shown = rows[query.offset :][: query.limit].tolist()
    return RunPage(
        suite=opened.evaluation.suite,
        evaluation=opened.evaluation.name,
        against=comparison.baseline if comparison and not why_uncompared else None,
        is_finished=opened.is_finished,
        runs_asked=opened.evaluation.runs,
        total=len(rows),
        offset=query.offset,
        counts={"all": int(matching.sum())} | {only: len(found) for only, found in selections.items()},
        runs=[_row(opened, row, facts) for row, facts in zip(shown, row_facts(opened.index, shown), strict=True)],
    )


def _why_uncompared(opened: Opened) -> str | None:
    comparison, name = opened.sides.comparison, opened.evaluation.name
    if comparison is None or comparison.baseline in (None, name):
        return f"{name!r} {'has no other to be compared with' if opened.is_finished else 'is unfinished'}."
    return " ".join(comparison.reasons) if comparison.decision == "not_comparable" else None


def _matching(opened: Opened, query: RunQuery) -> NDArray[np.bool_]:
    index, chosen = opened.index, []
    for condition in query.where:
        known = (one for names in columns.column_names(opened).values() for one in names if "=" in one)
        name = next((one for one in known if condition.startswith(f"{one}=")), condition.partition("=")[0])
        equals, value = condition[len(name) : len(name) + 1], condition[len(name) + 1 :]
        if not (name and equals):
            raise InputError(f"A filter is COLUMN=VALUE, not {condition!r}.")
        is_cause = name == failures.CAUSE
        chosen.append(failures.rows_of_group(opened, value) if is_cause else columns.rows_with(opened, name, value))
    if text := (query.search or "").strip():
        chosen.append(index.read(("search", text), lambda reader: index.rows_of(run_facts.mentioning(reader, text))))
    matches = np.zeros(len(index), np.int64)
    for rows in chosen:
        matches[rows] += 1
    is_matching: NDArray[np.bool_] = matches == len(chosen)
    return is_matching


def _changed(opened: Opened, change: str) -> NDArray[np.bool_]:
    index, comparison = opened.index, opened.sides.comparison
    cases: list[str] = getattr(comparison, change, [])

    def make() -> NDArray[np.bool_]:
        return np.isin(index.positions, [index.position_of.get(case, -1) for case in cases])

    return index.facts.get(change, make, cases)


def _selected(opened: Opened, matching: NDArray[np.bool_], only: str) -> Rows:
    index = opened.index
    if only not in OF_CASES:
        return np.flatnonzero(matching & (index.verdicts == {"passed": PASSED, "failed": FAILED}.get(only, UNDECIDED)))
    passes, fails, _ = index.case_counts
    of_case = ((passes > 0) & (fails > 0))[index.positions] if only == "flaky" else _changed(opened, only)
    rows = np.flatnonzero(matching & of_case)
    telling = PASSED if only == "fixed" else FAILED
    telling_first: Rows = rows[np.argsort(index.verdicts[rows] != telling, kind="stable")]
    return telling_first[np.unique(index.positions[telling_first], return_index=True)[1]]


def _sorted(opened: Opened, rows: Rows, sort: str | None) -> Rows:
    if sort:
        ranks = columns.ranks_by(opened, sort.removeprefix("-"))[rows]
        return rows[np.argsort(-ranks if sort.startswith("-") else ranks, kind="stable")]
    verdicts = opened.index.verdicts[rows]
    broke = _changed(opened, "broke")[rows] & (verdicts != PASSED)
    order = np.select([broke, verdicts == FAILED, verdicts == UNDECIDED], [0, 1, 2], 3).astype(np.int8)
    return rows[np.argsort(order, kind="stable")]


def row_facts(index: RunIndex, rows: list[int]) -> list[dict[str, Json]]:
    """The texts and scores of these rows. Only the parts of the files that hold them are read."""

    def read() -> list[dict[str, Json]]:
        positions = set(index.positions[rows].tolist()) if len(rows) <= _MOST_READ_BY_POSITION else None
        with index.store.read(index.evaluation, index.judges, positions=positions) as reader:
            excerpts, results = run_facts.excerpts(reader), reader.run_results(index.voters)
        run_ids = [index.run_ids[row] for row in rows]
        return [excerpts[run_id] | {"scores": results.get(run_id, (None, []))[1]} for run_id in run_ids]

    if len(rows) > _MOST_READ_BY_POSITION:
        return read()
    return index.facts.get(("rows", *rows), read) if rows else []


def _row(opened: Opened, row: int, facts: dict[str, Json]) -> RunRow:
    index = opened.index
    passes, _, runs = (int(counts[index.positions[row]]) for counts in index.case_counts)
    return RunRow.model_construct(
        run_id=index.run_ids[row],
        case_id=index.case_ids[row],
        trial=int(index.trials[row]),
        outcome=OUTCOMES[{PASSED: True, FAILED: False}.get(int(index.verdicts[row]))],
        change=opened.changes.get(index.case_ids[row]),
        case_passed=passes,
        case_runs=runs,
        reasons=reasons_of(facts["error"], facts["scores"]) + opened.losses(index.run_ids[row]),
        **{name: value for name, value in facts.items() if name != "error"},
    )
