"""One case: its runs beside the baseline's, and its results over the suite's evaluations."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from everdict_dagster.judges.exhibits import screenshot_of
from everdict_dagster.operations.browsing.lanes import Lanes
from everdict_dagster.operations.browsing.opened import Opened
from everdict_dagster.operations.browsing.settings import changed_settings
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.results import baselines
from everdict_dagster.operations.results.changes import changes
from everdict_dagster.operations.results.details import details
from everdict_dagster.records.base.errors import NotFoundError
from everdict_dagster.records.base.json import as_text
from everdict_dagster.records.data.cases import case_digest
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.results.cases import CaseHistory, CaseResult, CaseRuns, WholeRun
from everdict_dagster.records.results.details import OUTCOMES, reasons_of
from everdict_dagster.records.results.scorecards import Scorecard, Spend
from everdict_dagster.reports.steps import parting
from everdict_dagster.store import run_facts

HISTORY_LENGTH = 20
_WORST_FIRST = {"failed": 0, "undecided": 1, "passed": 2}


def case_runs(opened: Opened, case_id: str) -> CaseRuns:
    for found in several_cases(opened, [case_id], with_prompts=True):
        return found
    raise NotFoundError(f"case in {opened.evaluation.name!r} named", case_id, opened.index.position_of)


def several_cases(opened: Opened, case_ids: Collection[str], *, with_prompts: bool) -> Iterator[CaseRuns]:
    """In the order given. One that only the baseline has comes with no runs of its own."""
    context, sides, name = opened.context, opened.sides, opened.evaluation.name
    suite, baseline = opened.evaluation.suite, sides.baseline.evaluation if sides.baseline else None
    ours = _whole_runs(context, sides.card if opened.against else opened.card, case_ids, with_prompts)
    theirs = _whole_runs(context, sides.baseline, case_ids, with_prompts) if sides.baseline else {}
    shared = {
        "suite": suite,
        "evaluation": name,
        "baseline": baseline,
        "is_gates_baseline": bool(opened.card.gate and opened.card.gate.baseline == baseline),
        "changes": list(changes(context, suite, baseline, name)) if baseline else [],
        "settings": changed_settings(context, suite, baseline, name) if baseline else [],
    }
    for case_id in case_ids:
        now, before = ours.get(case_id, []), theirs.get(case_id, [])
        if now or before:
            change, others = opened.changes.get(case_id), [whole for _, whole in before]
            runs = sorted(
                (_beside(_with_pairs(opened, whole), others) for _, whole in now),
                key=lambda run: _WORST_FIRST[run.outcome],
                reverse=change == "fixed",
            )
            yield CaseRuns(
                case=(now or before)[0][0].case.to_json(),
                change=change,
                runs=runs,
                baseline_runs=others,
                notes=list(_notes(opened, [run for run, _ in now], [run for run, _ in before])),
                **shared,
            )


def _notes(opened: Opened, now: list[Run], before: list[Run]) -> Iterator[str]:
    comparison, baseline = opened.sides.comparison, opened.sides.baseline
    if comparison and not baseline and comparison.baseline not in (None, comparison.candidate):
        yield f"The baseline, {comparison.baseline}, is a file or was pruned, so its runs are not here."
    elif baseline and not before:
        yield f"{baseline.evaluation} does not have this case."
    elif not now:
        yield f"{opened.evaluation.name} has no run of this case."
    elif before and not _is_same_case(now[0], before[0]):
        yield "The case itself was changed between the two, so they are not compared."


def _is_same_case(one: Run, other: Run) -> bool:
    is_known = one.has_fixed_task and other.has_fixed_task
    return not is_known or case_digest(one.case.to_json()) == case_digest(other.case.to_json())


def _with_pairs(opened: Opened, run: WholeRun) -> WholeRun:
    lanes = [one.lane for one in opened.pairs.get(run.run_id, ())]
    return run.replace(judges=run.judges + lanes, reasons=run.reasons + opened.losses(run.run_id)) if lanes else run


def _beside(run: WholeRun, others: list[WholeRun]) -> WholeRun:
    """A trial that ended otherwise shows the most, and failing that the same trial."""
    if not others:
        return run
    other = min(others, key=lambda one: (one.outcome in (run.outcome, "undecided"), one.trial != run.trial))
    return run.replace(beside=other.trial, parts_at=parting(run.trace, other.trace))


def _whole_runs(
    context: Context, card: Scorecard, case_ids: Collection[str], with_prompts: bool
) -> dict[str, list[tuple[Run, WholeRun]]]:
    store = context.store
    evaluation = store.evaluation(card.suite, card.evaluation)
    with store.read(evaluation, card.judges, cases=case_ids) as reader:
        results, executions = reader.run_results(card.voting), reader.whole_executions()
    lanes = [Lanes(context, judge, votes=judge in card.voting, with_prompts=with_prompts) for judge in card.judges]
    judgments = store.judgments.by_run(results, history=True)
    found = defaultdict(list)
    for run in sorted(store.stream_runs(evaluation, set(results)), key=lambda run: run.trial):
        passed, scores = results[run.id]
        screenshot = screenshot_of(run)
        whole = WholeRun.model_construct(
            run_id=run.id,
            trial=run.trial,
            outcome=OUTCOMES[passed],
            reasons=reasons_of(run.error, scores),
            error=run.error,
            output=run.output,
            trace=run.trace,
            contexts=list(map(as_text, (run.evidence or {}).get("contexts") or ())),
            screenshot=screenshot and "data:{};base64,{}".format(*screenshot),
            snapshot={key: value for key, value in (run.snapshot or {}).items() if key != "screenshot"} or None,
            duration_ms=run.duration_ms,
            usage=Spend.of(Usage.of_trace(run.trace)),
            judges=[lane.of(run, executions.get((run.id, lane.ref.digest))) for lane in lanes],
            judgments=judgments.get(run.id, []),
        )
        found[run.case.id].append((run, whole))
    return found


def case_history(context: Context, suite: str, case_id: str, offset: int = 0) -> CaseHistory:
    """Each evaluation by its own judges."""
    store, baseline = context.store, baselines.name_of(context, context.stored_suite(suite))
    evaluations = store.evaluations(suite)[::-1]
    looked_at = evaluations[offset : offset + HISTORY_LENGTH]
    cards = store.scorecards(suite, {evaluation.name for evaluation in looked_at})
    results, newest = [], None
    for evaluation in looked_at:
        runs = list(details(context, card, {case_id})) if (card := cards.get(evaluation.name)) else []
        if not runs:
            continue
        worst = min(runs, key=lambda one: (_WORST_FIRST[one.outcome], one.run.trial))
        newest = newest or worst.run
        results.append(
            CaseResult(
                evaluation=evaluation.name,
                began=evaluation.created_at,
                is_baseline=evaluation.name == baseline,
                is_changed=not _is_same_case(worst.run, newest),
                outcomes={one.run.trial: one.outcome for one in sorted(runs, key=lambda one: one.run.trial)},
                output=None if worst.run.output is None else as_text(worst.run.output)[: run_facts.EXCERPT_CHARS],
                reasons=worst.reasons,
            )
        )
    older = max(0, len(evaluations) - offset - HISTORY_LENGTH)
    if not (results or older or offset):
        raise NotFoundError(f"case in a finished evaluation of {suite!r} named", case_id)
    return CaseHistory(
        suite=suite,
        case_id=case_id,
        task=newest.case.task if newest else "",
        results=results,
        older=older,
        next_offset=offset + len(looked_at),
    )
