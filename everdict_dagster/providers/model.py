"""A bound model: the key, retries, pacing, and the account of each call."""

import asyncio
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from everdict_dagster.providers import additions, environment, failures
from everdict_dagster.providers.budget import current_budget
from everdict_dagster.providers.failures import ModelError, is_passing
from everdict_dagster.providers.pace import Pace
from everdict_dagster.providers.prices import BATCH_SHARE, price_of, provider_at
from everdict_dagster.providers.protocols import Answer, Request, Tokens, dialect_of, for_responses
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.providers.transport import LATE, NO_ANSWER, Response, Transport
from everdict_dagster.providers.usage import read_usage
from everdict_dagster.records.base.json import Json, dump_bytes
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.models import ModelSpec

FAILURES_THAT_STOP = 5
_MAY_BE_ABOUT_CONTENT = (400, 403, 413, 422)
_PROBE = [{"role": "user", "content": "Say OK."}]
_SENDING_SECONDS = 0.01
_PUSHBACK = (429, 503, 529, NO_ANSWER)
_ABOUT_ONE_REQUEST = re.compile(r"context|too long|too large|content.?(filter|management)|usage polic", re.IGNORECASE)


@dataclass(frozen=True)
class Call:
    route: str
    body: dict[str, Json]
    headers: dict[str, str]
    extras: Sequence[additions.Addition] = ()
    resumable: bool = False
    """The caller can carry a paused turn on."""


class Model:
    def __init__(self, spec: ModelSpec, scrub: Scrubber) -> None:
        self._filled = environment.fill(spec)
        spec = self._filled.spec
        self.spec, self.dialect = spec, dialect_of(spec)
        # The provider's own key goes to another address only if the binding names it.
        self._key_variable = spec.api_key_secret or (None if spec.base_url else self.dialect.key_variable)
        self._key = os.environ.get(self._key_variable, "").strip() if self._key_variable else "no-key"
        self._scrub = scrub.also(keys=filter(None, [self._key_variable, *spec.secrets]))
        self._url = self.dialect.base_url(spec)
        headers = self.dialect.headers(spec, self._key)
        if spec.secrets and not self._key_variable:  # beside a real key, a server may refuse the stand-in
            del headers["authorization"]
        headers |= self._filled.headers
        self.transport = Transport(self._url, headers, spec.timeout_sec, self._scrub, self._filled.query)
        self.pace = Pace()
        self.has_measured = False
        """Set if the store shows that this very set-up has worked."""
        self.batch_refusal: str | None = None
        """Why a batch was not taken, if the cause is the set-up."""
        self._probe: asyncio.Future[Response] | None = None
        self._refused_additions: set[str] = set()
        self._failures = self._refusals = 0  # since the last answer
        self._has_answered = False
        self._last_failure: ModelError | None = None
        self._stopped: ModelError | None = None

    @property
    def endpoint(self) -> tuple[str, str, str]:
        """Bindings with the same one share its limits."""
        return self.spec.provider, (self.spec.base_url or "").rstrip("/").removesuffix("/v1"), self.spec.model

    @property
    def identity(self) -> Json:
        """All that a reply depends on, besides the request."""
        settings = [self._filled.settings] if self._filled.settings else []
        return [self.endpoint, self.spec.params, *settings]

    def warm_up(self) -> None:
        """Do the slow imports now, and not while calls are in flight."""
        if not self.missing_key:
            self.transport.warm_up()
            provider_at(self._url)

    @property
    def missing_key(self) -> str | None:
        if not self._key:
            return f"The environment variable {self._key_variable}, the key of the model {self.spec.id}, is not set."
        if not (self._key.isascii() and self._key.isprintable()):
            return f"The environment variable {self._key_variable} holds characters that no key has."
        return self._filled.problem

    @property
    def refusal(self) -> str | None:
        """Why calls were stopped or none was answered, if the cause is the set-up and not an outage."""
        cause = self._stopped or (None if self._has_answered else self._last_failure)
        return str(cause) if cause and not is_passing(cause.status) else self.batch_refusal

    @property
    def has_price(self) -> bool:
        return price_of(self.spec, Tokens(1, 1)) is not None

    async def close(self) -> None:
        await self.transport.close()

    def parameters(self) -> dict[str, Json]:
        """Only those that the user set."""
        names = {"maxTokens": self.dialect.token_limit_fields[0]}
        return {names.get(name, name): value for name, value in self.spec.params.items()}

    async def ask(self, request: Request, usage: Usage) -> Answer:
        """Adds what the call cost to `usage`, whatever becomes of it."""
        return self._read(await self.send(self._call(request), usage))

    def batch_body(self, request: Request) -> dict[str, Json]:
        """What `ask` would send first."""
        call = self._call(request)
        added = [*self._token_limit(call.body), *call.extras]
        return call.body | {name: value for addition in added for name, value in addition.fields.items()}

    def read_batched(self, request: Request, response: Response, usage: Usage) -> Answer:
        """As `ask`, for a reply that a batch brought."""
        if response.status < 300:
            # With its tier, the price list might take the discount a second time.
            cost = read_usage(
                self._url + self.dialect.route,
                response.events,
                model=self.spec.model,
                price=self.spec.price,
                by_tier=False,
            )
            cost.known_usd *= BATCH_SHARE
            failure = failures.failure_within(response, resumable=False)
            if cost.tokens or not failure:
                usage.add(cost)
            if not failure:
                _check_prompt_was_read(self._call(request).body, response, cost)
            response = failure or response
        if response.status >= 300:
            told = f"answered {response.status} in a batch: {failures.message_of(response.text)}"
            raise ModelError(f"The model {self.spec.model} {told}", response.status, response.text)
        if (answer := self._read(response)).malformed:
            raise ModelError(f"The reply {answer.flaw}: {answer.text[:500]}", body=answer.text)
        return answer

    def _call(self, request: Request) -> Call:
        body: dict[str, Json] = self.dialect.body(request) | {"model": self.spec.model}
        field = self.dialect.schema_field
        ours = body.pop(field, None)
        body |= for_responses(self.parameters()) if self.spec.api == "responses" else self.parameters()
        extras = []
        if ours and not (field == "response_format" and field in body):
            extras.append(additions.schema(field, ours | body.get(field, {})))
        return Call(self.dialect.route, body, {}, extras)

    def _read(self, response: Response) -> Answer:
        try:
            return self.dialect.answer(response.events[0])
        except ValueError, LookupError, TypeError, AttributeError:
            return Answer(response.text, f"is not a reply of the {self.spec.provider} API", malformed=True)

    async def send(self, call: Call, usage: Usage) -> Response:
        """One inference request, tried until it succeeds or cannot."""
        budget = current_budget()
        attempt = 0
        while True:
            attempt += 1
            async with self.pace.turn():
                if self._stopped:
                    raise ModelError(str(self._stopped), self._stopped.status, self._stopped.body)
                if not await budget.admit():
                    raise ModelError(f"{budget.refusal}.", 402)
                response = await self._attempt(call, usage)
                if response.status < 300:
                    return response
                wait = failures.wait_before_retry(response, attempt)
                if wait is None:
                    raise self._give_up(call, response, await self._is_about_content(call, response, usage))
                if response.status in _PUSHBACK:
                    self.pace.push_back(wait)
            await asyncio.sleep(wait)

    async def _attempt(self, call: Call, usage: Usage) -> Response:
        """With our additions, and again without each that the server may have refused."""
        offered = [*self._token_limit(call.body), *call.extras]
        kept = [addition for addition in offered if addition.key not in self._refused_additions]
        dropped = []
        while True:
            added = {name: value for addition in kept for name, value in addition.fields.items()}
            response = await self._post(call, call.body | added, usage)
            if not (suspect := next((addition for addition in kept if addition.may_have_caused(response)), None)):
                break
            kept.remove(suspect)
            dropped.append(suspect.key)
        if response.status < 300:
            self._refused_additions.update(dropped)
        return response

    def _token_limit(self, body: dict[str, Json]) -> list[additions.Addition]:
        if "max_completion_tokens" not in body or "max_tokens" in body:
            return []
        if (provider := provider_at(self._url)) and provider.id in ("openai", "azure"):
            return []
        return [additions.older_token_limit(body["max_completion_tokens"])]

    async def _post(self, call: Call, body: dict[str, Json], usage: Usage) -> Response:
        if not self._has_answered:  # the first calls' wait is a free moment to load the prices
            asyncio.get_running_loop().call_later(_SENDING_SECONDS, provider_at, self._url)
        response = await self.transport.post(call.route, dump_bytes(body), call.headers)
        if response.status >= 300:
            return response
        price = self.spec.price if body["model"] == self.spec.model else None
        cost = read_usage(self._url + call.route, response.events, model=body["model"], price=price)
        failure = failures.failure_within(response, resumable=call.resumable)
        if cost.tokens or not failure:
            usage.add(cost)
            current_budget().charge(cost)
        if failure:
            return failure
        self._failures, self._refusals, self._has_answered = 0, 0, True
        self.pace.succeeded()
        _check_prompt_was_read(body, response, cost)
        return response

    async def _is_about_content(self, call: Call, refused: Response, usage: Usage) -> bool:
        """Whether only this request was refused. Its words seldom tell, so one harmless request is sent to see."""
        can_probe = call.route == self.dialect.route
        if refused.status == 500 and can_probe and self._failures + 1 >= FAILURES_THAT_STOP:
            return (await self._probed(call, usage)).status < 300
        if refused.status not in _MAY_BE_ABOUT_CONTENT or "insufficient_quota" in refused.text:
            return False
        if not can_probe or (refused.status != 403 and _ABOUT_ONE_REQUEST.search(refused.text)):
            return True
        self._refusals += 1
        is_a_series = self._refusals >= FAILURES_THAT_STOP  # as when the credit has run out
        if not is_a_series and (self._has_answered or (self.has_measured and refused.status != 403)):
            return True
        probe = await self._probed(call, usage)
        return probe.status < 300 or is_passing(probe.status, probe.text) or (self._has_answered and not is_a_series)

    async def _probed(self, call: Call, usage: Usage) -> Response:
        """Calls that fail at the same time share one probe."""
        if self._probe is None or self._probe.done():
            self._probe = asyncio.ensure_future(
                self._post(call, call.body | {self.dialect.messages_field: _PROBE}, usage)
            )
        return await asyncio.shield(self._probe)

    def _give_up(self, call: Call, response: Response, about_content: bool) -> ModelError:
        status = 402 if "insufficient_quota" in response.text else response.status
        told = "gave no answer" if status in (LATE, NO_ANSWER) else f"answered {response.status}"
        message = f"The model {call.body['model']} {told}: {failures.message_of(response.text)}"
        error = ModelError(message, status, response.text)
        if not about_content:
            self._failures, self._last_failure = self._failures + 1, error
        probe_refused = not about_content and status in _MAY_BE_ABOUT_CONTENT
        if probe_refused or self._failures >= FAILURES_THAT_STOP:
            self._stopped = self._stopped or error
        return error


def _check_prompt_was_read(body: dict[str, Json], response: Response, cost: Usage) -> None:
    if sign := failures.lost_prompt(body, response, cost.input_tokens):
        raise ModelError(
            f"The model {body['model']} {sign}, so its server dropped the rest. Give it a larger context window "
            "(for Ollama, OLLAMA_CONTEXT_LENGTH), or send less (for a judge, `maxEvidenceChars`).",
            body=response.text,
        )
