"""One person's way through a queue: what to ask next, and what to make of the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from everdict_dagster.judgments.items import OutputItem
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.people import queues
from everdict_dagster.operations.people.queues import QueueKind
from everdict_dagster.operations.people.record import record_judgments
from everdict_dagster.operations.results.details import details
from everdict_dagster.operations.results.sample import form_of, with_correction
from everdict_dagster.records.base.errors import InputError, NotFoundError
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.judgments import WHOLE_KEYS, Judgment, NewJudgment, Principal
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.results.details import RunDetail
from everdict_dagster.records.results.scorecards import CorrectedRate
from everdict_dagster.records.specs.label_form import LabelForm


@dataclass(frozen=True)
class Asked:
    """One run, with the items of it that are asked about."""

    run: Run
    items: list[OutputItem]
    others: list[OutputItem]
    """The other elements of their lists, so that each is seen in its place."""
    left_out: list[str]
    mine: dict[str, Judgment]
    """By item, the reviewer's latest, even if it was withdrawn."""
    opinions: list[Judgment]
    """Everyone's, with those that have ended. Only a dispute shows them."""
    result: RunDetail | None
    """What the judges made of it. Only a dispute shows that before the answer."""

    @property
    def lists(self) -> dict[str, list[OutputItem]]:
        """By each list's pointer, its elements in order. Those that are asked come in the order of `items`."""
        found: dict[str, list[OutputItem]] = {}
        for item in (*self.items, *self.others):
            found.setdefault("" if item.rank is None else item.pointer.rpartition("/")[0], []).append(item)
        return {
            name: sorted(items, key=lambda item: -1 if item.rank is None else item.rank)
            for name, items in found.items()
        }

    @property
    def seen(self) -> list[str]:
        return [one.id for one in self.mine.values() if not one.unregistered_at]


@dataclass(frozen=True)
class ReviewStep:
    asked: Asked | None
    done: int
    total: int
    last: list[Judgment]
    """The reviewer's live answers about the run of this queue that they answered last."""
    last_result: RunDetail | None
    judge_class_id: str | None
    """The one that the reviewer chose last."""
    corrected: CorrectedRate | None
    """In the queue of the sample."""


@dataclass(frozen=True)
class Review:
    context: Context
    principal: Principal
    evaluation: Evaluation
    kind: QueueKind

    @property
    def form(self) -> LabelForm:
        return form_of(self.context, self.evaluation.suite)

    def step(self, skip: int, run_id: str | None) -> ReviewStep:
        """The run that is named, or else the next after `skip` others that are waiting."""
        store, evaluation = self.context.store, self.evaluation
        order = queues.run_order(self.context, evaluation, self.kind, settled_too=True)
        mine = store.judgments.answered(
            evaluation, self.principal, keep=self._is_of_its_kind, teaching_too=self.kind != "sample"
        )
        done = store.judgments.settled(evaluation) if self.kind == "disagreements" else mine
        if self.kind == "teach":  # a second opinion teaches less than a first
            done = store.judgments.judged(evaluation, to_teach=True)
        waiting = [one for one in order if not self._is_done(one, done)] if done else order
        members = set(order) if mine else set()
        last = self._mine(next((one for one in reversed(mine) if one in members and one in done), None), live=True)
        run_id = run_id or next(iter(waiting[skip:]), None)
        card = store.scorecard(evaluation.suite, evaluation.name)
        newest = store.judgments.newest_by(self.principal, evaluation.suite)
        return ReviewStep(
            self._asked(run_id) if run_id else None,
            len(order) - len(waiting),
            len(order),
            last,
            self._result(last[0].case_id, last[0].run_id) if last and last[0].run_id != run_id else None,
            newest.judge_class_id if newest else None,
            with_correction(self.context, card).corrected if card and self.kind == "sample" else None,
        )

    def _is_done(self, run_id: str, done: Mapping[str, set[str]]) -> bool:
        if run_id not in done or self.kind not in queues.OF_ITEMS:
            return run_id in done
        return queues.item_keys(self.context, self.evaluation, self.kind).get(run_id, set()) <= done[run_id]

    def _mine(self, run_id: str | None, *, live: bool) -> list[Judgment]:
        """Of the kind that this queue asks for, newest first."""
        found = self.context.store.judgments.by_run([run_id], history=not live).get(run_id, []) if run_id else []
        return [
            one
            for one in found
            if one.asserted_by == self.principal and not one.participant_id and self._is_of_its_kind(one.item.key)
        ]

    def _is_of_its_kind(self, key: str) -> bool:
        return self.kind == "new" or (key in WHOLE_KEYS.values()) != (self.kind == "items")

    def _run(self, run_id: str) -> Run:
        for run in self.context.store.stream_runs(self.evaluation, {run_id}):
            return run
        raise NotFoundError(f"run in {self.evaluation.name!r} with the id", run_id)

    def _asked(self, run_id: str) -> Asked:
        run = self._run(run_id)
        items, others, left_out = queues.on_the_page(self.context, self.evaluation, run, self.kind)
        mine = {one.item.key: one for one in reversed(self._mine(run_id, live=False))}
        if self.kind != "disagreements":
            return Asked(run, items, others, left_out, mine, [], None)
        opinions = self.context.store.judgments.by_run([run_id], whole_only=True, history=True).get(run_id, [])
        return Asked(run, items, others, left_out, mine, opinions, self._result(run.case.id, run_id))

    def _result(self, case_id: str, run_id: str) -> RunDetail | None:
        card = self.context.store.scorecard(self.evaluation.suite, self.evaluation.name)
        found = details(self.context, card, {case_id}) if card and card.voters else ()
        return next((one for one in found if one.run.id == run_id), None)

    def answer(
        self,
        run_id: str,
        verdicts: Mapping[int, str],
        reason: str,
        judge_class: str | None,
        seen: list[str],
        modes: Sequence[str] = (),
    ) -> None:
        """`verdicts` is by the place among the items asked. `seen` has the answers of theirs that the page showed."""
        items = queues.on_the_page(self.context, self.evaluation, self._run(run_id), self.kind)[0]
        if not verdicts or max(verdicts) >= len(items):
            raise InputError(f"Choose {(LabelForm() if self.kind == 'items' else self.form).wanted} first.")
        said: dict[str, object] = {
            "reason": reason,
            "judge_class_id": judge_class,
            "settles": self.kind == "disagreements",
        }
        said |= {"modes": list(modes), "teaches": self.kind == "teach"}
        given = [
            validated(NewJudgment, {"run_id": run_id, "item": {"key": items[place].key}, "label": verdict, **said})
            for place, verdict in verdicts.items()
        ]
        record_judgments(self.context, [(None, new) for new in given], self.principal, replacing=seen)

    def undo(self, run_id: str, seen: list[str]) -> None:
        for judgment in self._mine(run_id, live=True):
            if judgment.id in seen:
                self.context.store.judgments.remove(judgment.id, self.principal)
