"""Each judge's work on a run: what it was asked, what it said and what that cost."""

from functools import cached_property

from everdict_dagster.judges.evidence import shown_to
from everdict_dagster.judges.prompt import Prompt
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.operations.build.judges import build_judge, kind_of
from everdict_dagster.operations.context import Context
from everdict_dagster.records.base.errors import EverdictError
from everdict_dagster.records.base.json import dump_bytes, fingerprint
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import UNREADABLE, Execution, JudgeRef
from everdict_dagster.records.results.cases import Lane
from everdict_dagster.records.results.scorecards import Spend


class Lanes:
    """Those of one judge."""

    def __init__(self, context: Context, judge: JudgeRef, *, votes: bool, with_prompts: bool) -> None:
        self._context, self.ref = context, judge
        self._blank = Lane(
            judge=judge.id if judge.is_intrinsic else str(judge), kind=judge.kind, metric=judge.metric, votes=votes
        )
        self._has_prompts = with_prompts and not judge.is_intrinsic and kind_of(judge).has_prompt

    def of(self, run: Run, execution: Execution | None) -> Lane:
        if execution is None:
            return self._blank
        notes = [f"The middle of its {name} was cut." for name in execution.cut]
        if execution.reused:
            notes.append("This verdict was given for an equal run, and not paid for again.")
        prompt = None
        if self._has_prompts and execution.shown_key and not (prompt := self._prompt(run, execution.shown_key)):
            notes.append("Its prompt cannot be made again: this release or this project would now word it otherwise.")
        replies = [exchange.reply for exchange in execution.exchanges if exchange.content_type != UNREADABLE]
        return self._blank.replace(
            vote=execution.vote(self.ref),
            scores=execution.scores,
            prompt=prompt,
            replies=list(dict.fromkeys(filter(None, [*replies, execution.raw]))),
            stderr=execution.stderr,
            model=execution.model,
            usage=Spend.of(execution.usage) if execution.usage.calls else None,
            latency_ms=execution.latency_ms,
            notes=notes,
        )

    @cached_property
    def _judge(self) -> Judge | None:
        try:
            return build_judge(self._context, self._context.resolve("judge", str(self.ref)))[0]
        except EverdictError:
            return None

    def _prompt(self, run: Run, shown_key: str) -> str | None:
        """Prompts are not stored. One that is made again is shown only if it has the key of the one that was sent."""
        try:
            shown = self._judge and shown_to(self._judge, run)
        except CannotJudgeError:
            return None
        is_the_same = isinstance(shown, Prompt) and shown_key.startswith(fingerprint(dump_bytes(shown)))
        return shown.text if is_the_same and shown else None
