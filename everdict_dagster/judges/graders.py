"""The graders that a case declares, as one judge. Those that needed the run's box have left their output with it."""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from everdict_dagster.judges import patterns
from everdict_dagster.judges.checks import CHECKS
from everdict_dagster.judges.evidence import observed
from everdict_dagster.judges.printed import read_scores
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.records.base.json import Json, dump_bytes, fingerprint
from everdict_dagster.records.data import environments as kinds
from everdict_dagster.records.data.builtins import Ceiling
from everdict_dagster.records.data.chat import decoded
from everdict_dagster.records.data.environments import Grader
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Exchange, Execution, JudgeRef, Score, Vote
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.rubrics import Prompted

if TYPE_CHECKING:
    from everdict_dagster.judges.prompt import Prompt
    from everdict_dagster.judges.prompted import PromptedJudge
    from everdict_dagster.providers.model import Model

_EVIDENCE_CHARS = 24_000


@dataclass
class _Graded:
    scores: list[Score]
    votes: bool
    prompt: "Prompt | None" = None
    """An inline judge's, which has no scores until a model has answered."""
    name: str = ""


class GradersJudge(Judge):
    def __init__(self, ref: JudgeRef, model: "Model | None", former: Sequence[JudgeRef] = ()) -> None:
        """`former` are these graders, with the same model, under the built-ins' earlier rules."""
        self.former = former
        self._carried: dict[str, list[Score]] = {}
        self.ref, self.requires, self._model = ref, [], model
        self.model = model if model and not model.missing_key else None
        self._replies: Mapping[str, Exchange] = {}

    def remember(self, exchanges: Mapping[str, Exchange]) -> None:
        self._replies = exchanges

    def carry(self, run: Run, scores: Sequence[Score]) -> None:
        """Keep what the model said of a run under a former rule. Store format 1 has its scores but not its replies."""
        graded = [
            self._grade(one, None, run) for one in run.case.graders if isinstance(one.settings, kinds.InlineJudge)
        ]
        overall = [at for at, score in enumerate(scores) if score.metric.partition("#")[0] == "judge"]
        if len(overall) != len(graded):
            return
        for one, at in zip(graded, overall, strict=True):
            criteria = takewhile(lambda score: score.metric.startswith("judge:"), scores[at + 1 :])
            own = [replace(score, metric=re.sub(r"#\d+$", "", score.metric)) for score in (scores[at], *criteria)]
            if one.prompt and own[0].status == "measured":
                self._carried[_question(one)] = own

    def shown(self, run: Run) -> list[_Graded]:
        results = [*run.graded, *[None] * len(run.case.graders)]
        return [self._grade(grader, result, run) for grader, result in zip(run.case.graders, results, strict=False)]

    def _grade(self, grader: Grader, result: Json, run: Run) -> _Graded:
        settings = grader.settings
        silent = isinstance(settings, kinds.TextMetric) or (isinstance(settings, Ceiling) and settings.max is None)
        votes = not silent and grader.authority != "observational"
        try:
            if isinstance(settings, kinds.InlineJudge):
                return _Graded([], votes, self._prompt(settings, run), settings.id)
            return _Graded(_scores(grader, result, run), votes)
        except CannotJudgeError as skip:
            # Nothing here changes on another try, unless it is the set-up.
            unmeasured = Score(grader.metric, status="unmeasured", reason=skip.reason, detail=skip.detail)
            unmeasured.retryable = isinstance(settings, kinds.InlineJudge)
            return _Graded([unmeasured], votes)

    def _prompt(self, settings: kinds.InlineJudge, run: Run) -> "Prompt":
        from everdict_dagster.judges.prompt import Prompter

        if self._model is None:
            raise CannotJudgeError("unsupported", "An inline `judge` needs the suite's `graderModel`.")
        if self._model.missing_key:
            raise CannotJudgeError("missing_secret", self._model.missing_key)
        try:
            own = Prompted(criteria=settings.criteria, prompt_template=settings.prompt_template)
        except ValidationError as cause:
            raise CannotJudgeError("unsupported", cause.errors()[0]["msg"]) from cause
        inputs = ["trace", "dom", *(["screenshot"] if settings.use_screenshot else [])]
        return Prompter(
            settings.rubric or "", own.criteria or [], own.prompt_template, inputs, [], _EVIDENCE_CHARS
        ).prompt(run)

    def has_replies_for(self, shown: list[_Graded]) -> bool:
        return all(
            self._inline(graded).has_replies_for(graded.prompt) or _question(graded) in self._carried
            for graded in shown
            if graded.prompt
        )

    async def score(self, shown: list[_Graded]) -> Execution:
        execution, voting = Execution([]), []
        for graded in shown:
            scores = await self._ask(graded, execution) if graded.prompt else list(map(replace, graded.scores))
            execution.scores += scores
            voting += [score for score in scores if graded.votes and not score.metric.startswith("judge:")]
        seen: Counter[str] = Counter()
        for score in execution.scores:  # two graders of one kind
            seen[score.metric] += 1
            if seen[score.metric] > 1:
                score.metric += f"#{seen[score.metric]}"
        execution.own_vote = _vote(voting)
        return execution

    def _inline(self, graded: _Graded) -> "PromptedJudge":
        from everdict_dagster.judges.prompted import ModelRespondent, PromptedJudge

        prompt, ref = graded.prompt, JudgeRef(id=graded.name, version="", digest="", kind="model")
        assert self.model is not None
        assert prompt is not None
        judge = PromptedJudge(ref, [], lambda _: prompt, ModelRespondent(self.model), threshold=None, model=self.model)
        judge.remember(self._replies)
        return judge

    async def _ask(self, graded: _Graded, execution: Execution) -> list[Score]:
        assert graded.prompt is not None
        if self._carried and (carried := self._carried.get(_question(graded))):
            execution.saved.add(Usage.of_call(0, 0, None))
            return list(map(replace, carried))
        asked = await self._inline(graded).score(graded.prompt)
        execution.usage.add(asked.usage)
        execution.saved.add(asked.saved)
        execution.exchanges += asked.exchanges
        execution.unreadable += asked.unreadable
        execution.cut += asked.cut
        execution.raw, execution.model = asked.raw, asked.model
        execution.tried_enough |= asked.tried_enough
        asked.scores[0].metric = "judge"
        return asked.scores

    async def close(self) -> None:
        if self.model:
            await self.model.close()


def _question(graded: _Graded) -> str:
    return fingerprint(dump_bytes([graded.name, graded.prompt]))


def _vote(scores: list[Score]) -> Vote:
    if any(score.passed is False for score in scores):
        return "fail"
    if any(score.status != "measured" for score in scores):
        return "unknown"
    return "pass" if any(score.passed for score in scores) else "abstain"


def _scores(grader: Grader, result: Json, run: Run) -> list[Score]:
    settings, metric = grader.settings, grader.metric
    if isinstance(settings, kinds.InBox):
        return _from_box(settings, metric, result)
    if isinstance(settings, kinds.TextMetric):
        return [Score(metric, _captured(settings.pattern, run.answer or "", min))]
    if isinstance(settings, kinds.DomContains | kinds.UrlMatches):
        part = "dom" if isinstance(settings, kinds.DomContains) else "url"
        if not isinstance(seen := observed(run, part), str) or not seen:
            raise CannotJudgeError("missing_evidence", f"The run has no browser snapshot with a `{part}`.")
        found = (
            settings.text in seen
            if isinstance(settings, kinds.DomContains)
            else bool(patterns.search(settings.pattern, seen))
        )
        return [Score(metric, float(found), found)]
    if settings is None:
        raise CannotJudgeError("unsupported", f"The grader {grader.id!r} is not supported.")
    value, passed, detail = CHECKS[grader.id](settings)(run)
    return [Score(metric, float(value), passed, detail=detail)]


def _from_box(settings: kinds.InBox, metric: str, result: Json) -> list[Score]:
    if result is None:
        raise CannotJudgeError("unsupported", "It runs in the run's box, which only a `command` harness has.")
    if "unusable" in result:
        raise CannotJudgeError("grader_error", result["unusable"])
    printed = f"{result['stdout']}\n{result['stderr']}".strip()
    told = f"The grader {result['failure'] or 'finished'}.\n{printed[-2000:]}".strip()
    if result["stopped"] or (result["code"] and isinstance(settings, kinds.Script)):
        raise CannotJudgeError("grader_timeout" if result["stopped"] == "timeout" else "grader_error", told)
    if isinstance(settings, kinds.Script):
        try:
            scores = read_scores(result["stdout"], None)
        except ValueError as problem:
            raise CannotJudgeError("grader_error", f"The grader's output {problem}.\n{printed[-500:]}") from problem
        return [
            Score.invalid(one.metric, "That name is a judge's.") if one.metric.startswith("judge:") else one
            for one in scores
        ]
    if isinstance(settings, kinds.ScriptScore):
        value = _captured(settings.score_pattern, printed, max)
        return [Score(metric, value, value >= settings.pass_threshold)]
    if isinstance(settings, kinds.RewardFile):
        return _rewards(settings, metric, result.get("reward"), told)
    pattern = settings.pass_pattern if isinstance(settings, kinds.CommandCheck) else None
    passed = bool(patterns.search(pattern, printed, multiline=True)) if pattern else result["code"] == 0
    return [Score(metric, float(passed), passed, detail=None if passed else told)]


def _number(text: object) -> float:
    try:
        if math.isfinite(value := float(str(text))):
            return value
    except ValueError:
        pass
    raise CannotJudgeError("grader_error", f"{str(text)[:100]!r} is not a finite number.")


def _captured(pattern: str, text: str, which: Callable[..., Any]) -> float:
    """`which` is min for the first match, or max for the last."""
    found = which(patterns.matches(pattern, text, multiline=True), key=lambda match: match.start(), default=None)
    if found is None:
        raise CannotJudgeError("missing_evidence", f"Nothing matches {pattern} in {text[-300:]!r}.")
    return _number(found[1] if found.re.groups else found[0])


def _rewards(settings: kinds.RewardFile, metric: str, text: str | None, told: str) -> list[Score]:
    if text is None:
        raise CannotJudgeError("missing_evidence", f"No reward file was written. {told}")
    named = decoded(text)
    rewards = {
        key: _number(value) for key, value in (named if isinstance(named, dict) and named else {"reward": text}).items()
    }
    overall = rewards.get("reward", sum(rewards.values()) / len(rewards))
    parts = [Score(f"reward:{key}", value) for key, value in rewards.items() if key != "reward"]
    return [Score(metric, overall, overall >= settings.pass_threshold), *parts]
