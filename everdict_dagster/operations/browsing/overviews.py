"""Suites and evaluations at a glance, and several evaluations side by side."""

from collections.abc import Sequence

import numpy as np

from everdict_dagster.operations.browsing.opened import Opened, open_evaluation
from everdict_dagster.operations.browsing.runs import row_facts
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results.changes import changes
from everdict_dagster.operations.results.details import TREND_LENGTH
from everdict_dagster.operations.results.listings import listings_of
from everdict_dagster.operations.results.scorecard import read_scorecard
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.results.overviews import CaseAcross, EvaluationOverview, SideBySide, SuiteOverview
from everdict_dagster.records.specs.project import SuiteSpec
from everdict_dagster.store.run_index import RunIndex

MOST_SIDE_BY_SIDE = 8


def suite_overviews(context: Context) -> list[SuiteOverview]:
    """Those with a red gate come first, and then the one that was evaluated last."""
    found = [_overview(context, suite) for suite in context.stored_suites(None)]
    return sorted(
        (one for one in found if one.recent), key=lambda one: (one.is_red, one.recent[-1].created_at), reverse=True
    )


def _overview(context: Context, suite: SuiteSpec) -> SuiteOverview:
    recent = listings_of(context, suite, last=TREND_LENGTH)
    finished = [one for one in recent if one.status != "unfinished"]
    newest = ([one for one in finished if not one.is_subset] or finished)[-1:]
    return SuiteOverview(
        suite=suite.id,
        description=suite.description,
        evaluations=len(context.store.evaluation_names(suite.id)),
        recent=recent,
        latest=read_scorecard(context, suite.id, newest[0].evaluation) if newest else None,
    )


def evaluation_overview(opened: Opened) -> EvaluationOverview:
    context, suite, name = opened.context, opened.evaluation.suite, opened.evaluation.name
    [listing] = listings_of(context, context.stored_suite(suite), only=opened.evaluation)
    baseline = opened.sides.baseline.evaluation if opened.sides.baseline else None
    scored = context.store.scored_names(suite)
    return EvaluationOverview(
        listing if opened.is_finished else listing.replace(status="unfinished"),
        opened.card,
        opened.sides.comparison,
        baseline,
        list(changes(context, suite, baseline, name)) if baseline else [],
        [other for other in reversed(context.store.evaluation_names(suite)) if other != name and other in scored],
    )


def side_by_side(context: Context, suite: str, names: Sequence[str], offset: int, limit: int) -> SideBySide:
    """Each by its own judges."""
    if not 2 <= len(names) <= MOST_SIDE_BY_SIDE:
        raise InputError(f"Choose 2 to {MOST_SIDE_BY_SIDE} evaluations to put side by side, not {len(names)}.")
    opened = [open_evaluation(context, suite, name) for name in names]
    indexes = [one.index for one in opened]
    case_ids, differing = indexes[0].facts.get("side by side", lambda: _most_different_first(indexes), indexes)
    shown = case_ids[offset : offset + limit]
    tasks: dict[str, str] = {}
    for index in indexes:
        lacking = [case for case in shown if case not in tasks and case in index.position_of]
        rows = index.positions.searchsorted([index.position_of[case] for case in lacking]).tolist()
        tasks |= {case: facts["task"] for case, facts in zip(lacking, row_facts(index, rows), strict=True)}
    return SideBySide(
        suite=suite,
        scorecards=[one.card for one in opened],
        differing=differing,
        total=len(case_ids),
        offset=offset,
        cases=[
            CaseAcross(case_id=case, task=tasks[case], results=[_result(one, case) for one in indexes])
            for case in shown
        ],
    )


def _result(index: RunIndex, case_id: str) -> tuple[int, int, int] | None:
    if (position := index.position_of.get(case_id)) is None:
        return None
    passed, failed, runs = (int(counts[position]) for counts in index.case_counts)
    return passed, failed, runs


def _most_different_first(indexes: list[RunIndex]) -> tuple[list[str], int]:
    """With how many differ at all."""
    case_ids = list(dict.fromkeys(case for index in indexes for case in index.position_of))
    rates = np.full((len(indexes), len(case_ids)), np.nan)
    for side, index in enumerate(indexes):
        passed, failed, _ = index.case_counts
        by_position = np.divide(passed, passed + failed, out=np.full(len(passed), np.nan), where=passed + failed > 0)
        rates[side] = np.append(by_position, np.nan)[[index.position_of.get(case, -1) for case in case_ids]]
    spread = np.nan_to_num(np.fmax.reduce(rates) - np.fmin.reduce(rates))
    return [case_ids[place] for place in np.argsort(-spread, kind="stable")], int((spread > 0).sum())
