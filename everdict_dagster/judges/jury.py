"""Several model judges as one. A run passes if more than half of all the members pass it."""

import asyncio
import time
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from everdict_dagster.judges.protocol import Judge
from everdict_dagster.providers.model import Model
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Exchange, Execution, JudgeRef, Score

DISAGREEMENT = "disagreement"
_VERDICTS = {True: "pass", False: "fail", None: "score"}


@dataclass(frozen=True)
class Member:
    name: str
    judge: Judge


@dataclass(frozen=True)
class _Ballot:
    name: str
    execution: Execution
    scores: dict[str, Score]
    """By what follows the member's own metric, so the overall score is under the empty string."""

    @property
    def overall(self) -> Score:
        return self.scores[""]

    @property
    def is_heard(self) -> bool:
        return self.overall.status == "measured"

    def line(self, part: str = "") -> str:
        score = self.scores[part]
        if score.status != "measured":
            return f"{self.name}: not heard. {score.detail}"
        value = score.label or ("" if score.value is None else f"{score.value:g}")
        return f"{self.name}: {_VERDICTS[score.passed]} ({value}). {score.detail or ''}".rstrip()


class Jury(Judge):
    def __init__(self, ref: JudgeRef, members: Sequence[Member]) -> None:
        first = members[0].judge
        self.ref, self.members = ref, members
        self.requires, self.template, self.parts = first.requires, first.template, [*first.parts, DISAGREEMENT]
        self.majority = len(members) // 2 + 1
        self._undecided: dict[str, Exchange] = {}

    @property
    def model(self) -> Model:  # type: ignore[override]
        """The one that has something wrong with it, if any has, so that whoever checks one model checks them all."""
        models = self.models
        lacking, refused = [one for one in models if one.missing_key], [one for one in models if one.refusal]
        return (lacking or refused or models)[0]

    @property
    def models(self) -> list[Model]:
        return [model for member in self.members for model in member.judge.models]

    def shown(self, run: Run) -> Any:
        return self.members[0].judge.shown(run)

    def prepare(self) -> None:
        for member in self.members:
            member.judge.prepare()

    def remember(self, exchanges: Mapping[str, Exchange]) -> None:
        """With its own from undecided runs, so that a second try asks only those who were not heard."""
        for member in self.members:
            member.judge.remember(ChainMap(self._undecided, exchanges))  # type: ignore[arg-type]

    def has_replies_for(self, shown: Any) -> bool:
        return not self.yet_to_ask(shown)

    def yet_to_ask(self, shown: Any) -> list[Judge]:
        """The members that scoring may pay for. None, if the replies that it remembers settle the run."""
        ballots: list[_Ballot] = []
        while asked := self._next(ballots):
            for member in asked:
                if (scores := member.judge.recalled(shown)) is None:
                    return [one.judge for one in self.members if not one.judge.has_replies_for(shown)]
                ballots.append(_ballot(member, Execution(scores)))
        return []

    def _next(self, ballots: list[_Ballot]) -> Sequence[Member]:
        return self.members[len(ballots) : len(ballots) + self._still_needed(ballots)]

    async def score(self, shown: Any) -> Execution:
        started = time.perf_counter()
        ballots: list[_Ballot] = []
        while asked := self._next(ballots):
            ballots += await asyncio.gather(*(_ask(member, shown) for member in asked))
        execution = _account_of(ballots)
        if self._is_decided(ballots):
            execution.scores = self._scores(ballots)
        else:
            execution.scores = [self._no_verdict(ballots)]
        if not self._is_decided(ballots) or self._open_parts(ballots):
            execution.tried_enough = any(ballot.execution.tried_enough for ballot in ballots)
            execution.unreadable = [exchange for ballot in ballots for exchange in ballot.execution.unreadable]
            self._undecided |= {exchange.key: exchange for exchange in execution.exchanges}
        execution.latency_ms = (time.perf_counter() - started) * 1000
        return execution

    def _still_needed(self, ballots: list[_Ballot]) -> int:
        """The fewest further members that could settle it."""
        if not ballots:
            return self.majority
        if any(ballot.is_heard and ballot.overall.passed is None for ballot in ballots):
            return len(self.members)  # values alone settle nothing
        return max(0, self._short_by(ballots), *self._open_parts(ballots).values())

    def _open_parts(self, ballots: list[_Ballot]) -> dict[str, int]:
        """The criteria that further votes could turn, each with the fewest that could settle it."""
        heard, short_by = [ballot.scores for ballot in ballots if ballot.is_heard], {}
        for part in {part for scores in heard for part in scores if part}:
            votes = Counter(scores[part].passed if part in scores else None for scores in heard)
            voters = len(self.members) - votes[None]
            needed = min(voters // 2 + 1 - votes[True], voters - voters // 2 - votes[False])
            if needed > 0 and votes[None] < len(heard):
                short_by[part] = needed
        return short_by

    def _short_by(self, ballots: list[_Ballot]) -> int:
        """Counted against all the members, so no vote of one who was not heard could change a verdict."""
        votes = Counter(ballot.overall.passed for ballot in ballots if ballot.is_heard)
        return min(self.majority - votes[True], len(self.members) - self.majority + 1 - votes[False])

    def _is_decided(self, ballots: list[_Ballot]) -> bool:
        return self._short_by(ballots) <= 0 or sum(ballot.is_heard for ballot in ballots) == len(self.members)

    def _scores(self, ballots: list[_Ballot]) -> list[Score]:
        heard = [ballot for ballot in ballots if ballot.is_heard]
        parts = dict.fromkeys(part for ballot in heard for part in ballot.scores if part)
        overall = _merged(self.ref.metric, "", heard)
        count, open_parts = self._count(ballots), self._open_parts(ballots)
        if overall.passed is not None:
            overall.passed = sum(ballot.overall.passed is True for ballot in heard) >= self.majority
        overall.detail = "\n".join([count, *(ballot.line() for ballot in ballots)])
        return [
            overall,
            *(
                self._no_verdict(ballots, part) if part in open_parts else _merged(self.ref.metric, part, heard)
                for part in parts
            ),
            Score(f"{self.ref.metric}:{DISAGREEMENT}", _disagreement(heard), detail=count),
        ]

    def _count(self, ballots: list[_Ballot]) -> str:
        counts = Counter(_VERDICTS[ballot.overall.passed] if ballot.is_heard else "not heard" for ballot in ballots)
        counts["not asked"] = len(self.members) - len(ballots)
        return f"Of {len(self.members)} members: {', '.join(f'{n} {what}' for what, n in counts.items() if n)}."

    def _no_verdict(self, ballots: list[_Ballot], part: str = "") -> Score:
        failures = [ballot.overall for ballot in ballots if not ballot.is_heard]
        cause = next((failure for failure in failures if failure.retryable), failures[0])
        lines = [f"Those who were not heard could decide it. {self._count(ballots)}", *(one.line() for one in ballots)]
        return replace(cause, metric=self.ref.metric + part, detail="\n".join(lines))

    async def close(self) -> None:
        await asyncio.gather(*(member.judge.close() for member in self.members))


def models_to_pay(judge: Judge, shown: Any) -> list[Model]:
    """Those that it may call for one run."""
    callers = judge.yet_to_ask(shown) if isinstance(judge, Jury) else [judge]
    return [caller.model for caller in callers if caller.model]


async def _ask(member: Member, shown: Any) -> _Ballot:
    return _ballot(member, await member.judge.score(shown))


def _ballot(member: Member, execution: Execution) -> _Ballot:
    own = member.judge.ref.metric
    return _Ballot(member.name, execution, {score.metric.removeprefix(own): score for score in execution.scores})


def _account_of(ballots: list[_Ballot]) -> Execution:
    models = dict.fromkeys(filter(None, (ballot.execution.model for ballot in ballots)))
    replies = [f"{ballot.name}: {ballot.execution.raw}" for ballot in ballots if ballot.execution.raw]
    whole = Execution([], raw="\n\n".join(replies) or None, model=", ".join(models), cut=ballots[0].execution.cut)
    for ballot in ballots:
        whole.usage.add(ballot.execution.usage)
        whole.saved.add(ballot.execution.saved)
        whole.exchanges += ballot.execution.exchanges
    return whole


def _merged(overall: str, part: str, heard: list[_Ballot]) -> Score:
    """The mean value and the majority's verdict, among those who scored this part."""
    giving = [ballot for ballot in heard if part in ballot.scores]
    scores = [ballot.scores[part] for ballot in giving if ballot.scores[part].status == "measured"]
    if not scores:
        return replace(giving[0].scores[part], metric=overall + part)
    values = [score.value for score in scores if score.value is not None]
    votes = [score.passed for score in scores if score.passed is not None]
    passed = 2 * sum(votes) > len(votes) if votes else None
    labels = Counter(score.label for score in scores if score.passed == passed)
    return Score(
        overall + part,
        round(fmean(values), 12) if values else None,
        passed,
        label=max(labels, key=labels.__getitem__, default=None),
        detail="\n".join(ballot.line(part) for ballot in giving),
    )


def _disagreement(heard: list[_Ballot]) -> float:
    """The share of those heard who are in the minority. With no pass or fail, the mean distance from their mean."""
    if votes := [ballot.overall.passed for ballot in heard if ballot.overall.passed is not None]:
        return min(sum(votes), len(votes) - sum(votes)) / len(votes)
    values = [ballot.overall.value or 0.0 for ballot in heard]
    return round(fmean(abs(value - fmean(values)) for value in values), 12)
