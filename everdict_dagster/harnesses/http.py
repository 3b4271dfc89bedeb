"""The `http` harness: an agent in any language, behind a URL."""

import asyncio
import time
import uuid

from everdict_dagster.harnesses import http_replies
from everdict_dagster.harnesses.http_requests import Request, RequestTemplate
from everdict_dagster.harnesses.pointers import read_reply
from everdict_dagster.harnesses.protocol import opening
from everdict_dagster.harnesses.turns import CONVERSATION_ID, TURN, add_turn
from everdict_dagster.providers import failures
from everdict_dagster.providers.model import FAILURES_THAT_STOP
from everdict_dagster.providers.pace import Pace
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.providers.transport import LATE, NO_ANSWER, Response, Transport
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import UNOBSERVED, Run
from everdict_dagster.records.specs.harnesses import HttpHarnessSpec

_TURNED_AWAY = (429, 503, 529)
"""The service has not taken the request in, so it can always be sent again."""
_ABOUT_ONE_REQUEST = (400, 409, 413, 422)
_CRASHED = 500


class _NoReplyError(Exception):
    """The agent was not reached, so nothing is known of it."""


class HttpHarness:
    def __init__(self, spec: HttpHarnessSpec, scrub: Scrubber) -> None:
        self._spec, self._template = spec, RequestTemplate(spec)
        self._scrub = scrub.also(named=spec.secrets)
        self._transport = Transport(self._template.origin, {}, spec.timeout_sec, scrub)
        self.settings = self._template.settings
        self.is_told_of_turns = self._template.has_history or self._template.has_conversation_id
        self._pace = Pace()
        self._failures = 0
        self._has_answered = False
        self._stopped: str | None = None
        self._refused: str | None = None

    @property
    def refusal(self) -> str | None:
        """Why the service took no request, if the cause is the set-up and not an outage."""
        return None if self._has_answered else self._refused

    def prepare(self) -> None:
        self._template.check_environment()
        self._transport.warm_up()

    def why_not_runnable(self, case: Case) -> str | None:
        return self._template.why_not_runnable(case)

    async def run(self, case: Case) -> Run:
        turns, conversation = self._turns(case), case.metadata.get(CONVERSATION_ID)
        if len(turns) > 1:
            conversation = conversation or str(uuid.uuid4())
        whole = None
        for turn in turns:
            run = await self._exchange(turn, conversation)
            whole = add_turn(whole, run, turn)
            if run.status != "completed":
                break
        assert whole is not None
        whole.case = case
        return whole

    def _turns(self, case: Case) -> list[Case]:
        """A service that keeps the history itself can only be told it turn by turn."""
        if self._template.has_history or not case.messages or case.metadata.get(TURN, 1) > 1:
            return [case]
        said = [chat.said_in(message) for message in case.messages if chat.role_of(message) == "user"]
        earlier = [case.replace(task=text, messages=[], choices=[], images=[]) for text in said if text]
        return [*earlier, case.replace(messages=[])]

    async def _exchange(self, case: Case, conversation: str | None) -> Run:
        run = Run(case, opening(case), evidence={UNOBSERVED: True})
        try:
            response, run.duration_ms = await self._send(case, conversation)
            if response.status == LATE:
                run.error = f"The agent did not finish in {case.timeout_sec or self._spec.timeout_sec:g} s."
            elif response.status == _CRASHED:
                run.error = self._told(response)
            else:
                read_reply(run, *http_replies.read(response, self._spec), self._spec.subject)
                return run
            run.status = "failed"
            run.trace.append(traces.error(run.error, run.duration_ms))
        except _NoReplyError as cause:
            run.status, run.error = "infra_failed", str(cause)
        except http_replies.BrokenReplyError as cause:
            run.status, run.error = "infra_failed", f"The service's reply is not whole: {cause}."
        return run

    async def _send(self, case: Case, conversation: str | None) -> tuple[Response, float]:
        """The agent's own response, and its milliseconds without the waits."""
        attempt = 0
        while True:
            attempt += 1
            request = self._request(case, conversation or str(uuid.uuid4()))
            async with self._pace.turn():
                if self._stopped:
                    raise _NoReplyError(self._stopped)
                started = time.perf_counter()
                response = await self._transport.post(request.route, request.content, request.headers, case.timeout_sec)
                if response.status < 300 or response.status in (_CRASHED, LATE):
                    self._failures, self._has_answered = 0, True
                    self._pace.succeeded()
                    return response, round((time.perf_counter() - started) * 1000, 3)
                # A turn that was lost on its way back would be in the service's history twice.
                may_repeat = response.status in _TURNED_AWAY or conversation is None
                wait = failures.wait_before_retry(response, attempt) if may_repeat else None
                if wait is None:
                    raise self._give_up(response)
                self._pace.push_back(wait)
            await asyncio.sleep(wait)

    def _request(self, case: Case, conversation: str) -> Request:
        try:
            return self._template.fill(case, conversation)
        except ValueError as cause:
            raise _NoReplyError(f"The case cannot be run: {cause}.") from None

    def _give_up(self, response: Response) -> _NoReplyError:
        told = self._told(response)
        if response.status not in _ABOUT_ONE_REQUEST:
            self._failures += 1
            if not failures.is_passing(response.status):
                self._refused = told
        if self._failures >= FAILURES_THAT_STOP:
            self._stopped = self._stopped or told
        return _NoReplyError(told)

    def _told(self, response: Response) -> str:
        how = "gave no answer" if response.status == NO_ANSWER else f"answered {response.status}"
        return f"The service of {self._spec.id} {how}: {failures.message_of(self._scrub(response.text))}"

    async def close(self) -> None:
        await self._transport.close()
