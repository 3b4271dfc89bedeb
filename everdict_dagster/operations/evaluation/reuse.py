"""Paying once for a verdict: a judge that is shown the same thing again gets the scores that it gave before."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from everdict_dagster.operations.evaluation.plan import Plan
from everdict_dagster.operations.results import baselines
from everdict_dagster.providers.draws import draw_suffix, suffix_of
from everdict_dagster.records.base.json import dump_bytes, fingerprint
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.reasoning import as_judged
from everdict_dagster.records.data.scores import REPLY_KEY, UNREADABLE, Exchange, Execution, JudgeRef, Score
from everdict_dagster.store.alignment import AlignmentLogs

RECENT_EVALUATIONS = 10


class Verdicts:
    """One judge's settled results by what it was shown, and the replies that it has had."""

    def __init__(self, earlier: Iterable[Execution], replies: Iterable[Exchange]) -> None:
        self._known: dict[str, Execution] = {}
        self._under_way: dict[str, asyncio.Event] = {}
        self.exchanges = {exchange.key: exchange for exchange in replies}
        self.has_measured = bool(self.exchanges)
        for execution in earlier:
            self.keep(execution)

    def keep(self, execution: Execution) -> None:
        """A code judge's calls are kept only if it made something of them: a bad reply must not be replayed."""
        measured = execution.measured
        if execution.shown_key and (measured or execution.settled):
            is_bulky = execution.raw or execution.stderr or execution.trace or execution.exchanges
            self._known.setdefault(execution.shown_key, execution.for_reuse() if is_bulky else execution)
        if measured and execution.model is not None:
            self.has_measured = True
        for exchange in execution.exchanges:
            if exchange.content_type == UNREADABLE:
                self.exchanges.setdefault(exchange.key, exchange)
            elif measured or exchange.key.startswith(REPLY_KEY):
                self.exchanges[exchange.key] = exchange

    def with_drafts(self, drafts: Iterable[tuple[str, Execution]], judge: JudgeRef) -> Self:
        """What calibrating has paid for, by digest: this judge's verdicts, and the replies to its other drafts."""
        for digest, execution in drafts:
            self.keep(execution if digest == judge.digest else replace(execution, shown_key=None))
        return self

    def find(self, key: str) -> Execution | None:
        return self._known[key].for_reuse() if key in self._known else None

    async def get(self, key: str, score: Callable[[], Awaitable[Execution]]) -> Execution:
        """Of several equal runs in flight, one is judged and the others wait for it."""
        while key in self._under_way:
            await self._under_way[key].wait()
        if known := self.find(key):
            return known
        with self._working_on([key]):
            self.keep(execution := await score())
            return execution

    async def get_each(
        self, keys: Mapping[int, str], score: Callable[[list[int]], Awaitable[dict[int, Execution]]]
    ) -> dict[int, Execution]:
        """By place. It waits for none: those that `score` leaves out, or that are in flight, are left out."""
        new = {key: place for place, key in keys.items() if key not in self._known and key not in self._under_way}
        with self._working_on(new):
            scored = await score(list(new.values()))
            for execution in scored.values():
                self.keep(execution)
        return scored | {place: known for place in keys.keys() - scored.keys() if (known := self.find(keys[place]))}

    @contextmanager
    def _working_on(self, keys: Collection[str]) -> Iterator[None]:
        ended = asyncio.Event()
        self._under_way.update(dict.fromkeys(keys, ended))
        try:
            yield
        finally:
            for key in keys:
                del self._under_way[key]
            ended.set()


def earlier_verdicts(plan: Plan, evaluations: Sequence[Evaluation], judge: JudgeRef) -> Verdicts:
    """From these evaluations, the baseline and the suite's last few."""
    store, suite = plan.context.store, plan.suite
    stored = store.evaluation_names(suite.id)
    baseline = baselines.name_of(plan.context, suite, evaluations[0], plan.baseline)
    names = {*stored[-RECENT_EVALUATIONS - 1 :], *(evaluation.name for evaluation in evaluations), baseline}
    recent = [name for name in stored if name in names]
    if judge.is_graders and plan.graders.model:
        for name in recent:
            _carry_inline_verdicts(plan, name)
    drafts = AlignmentLogs(store, suite.id).executions(judge.id)
    return Verdicts(*store.queries.reusable(suite.id, recent, judge)).with_drafts(drafts, judge)


def _carry_inline_verdicts(plan: Plan, name: str) -> None:
    """A change to a built-in's rule changes nothing that the graders' model said."""
    store, graders = plan.context.store, plan.graders
    card = store.scorecard(plan.suite.id, name)
    if card and any(judge.digest == graders.ref.digest for judge in card.judges):
        return
    evaluation = store.evaluation(plan.suite.id, name)
    for former in graders.former:
        scores: dict[str, list[Score]] = defaultdict(list)
        with store.read(evaluation, [former]) as reader:
            for record in reader.score_records():
                scores[record.run_id].append(record.score)
        for run in store.stream_runs(evaluation, set(scores)) if scores else ():
            if as_judged(run) is run:  # else the model saw reasoning
                graders.carry(run, scores[run.id])


def key_of(shown: object, trial: int | None = None) -> str:
    """By default for the trial that is being drawn for."""
    return fingerprint(dump_bytes(shown)) + (draw_suffix() if trial is None else suffix_of(trial))
