"""A bound model: the key, retries, pacing, and the account of each call."""

import asyncio
import os
import random
import re
from collections.abc import Iterator
from contextlib import suppress

from everdict_dagster.providers.budget import current_budget
from everdict_dagster.providers.pace import Pace
from everdict_dagster.providers.prices import list_price, price_of
from everdict_dagster.providers.protocols import DIALECTS, Answer, Request
from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.providers.transport import LATE, NO_ANSWER, Response, Transport
from everdict_dagster.records.base.json import Json, dump, load
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.models import ModelSpec

ATTEMPTS = 6
ATTEMPTS_WHEN_RATE_LIMITED = 12
FIRST_WAIT_SECONDS = 0.25
LONGEST_WAIT_SECONDS = 120
FAILURES_THAT_STOP = 5
ATTEMPTS_WHEN_LATE = 2
_MAY_BE_ABOUT_CONTENT = (400, 403, 413, 422)
_PROBE = [{"role": "user", "content": "Say OK."}]
_PUSHBACK = (429, 503, 529, NO_ANSWER)
_ABOUT_ONE_REQUEST = re.compile(r"context|too long|too large|content.?(filter|management)|usage polic", re.IGNORECASE)
_ABOUT_SCHEMAS = re.compile(r"response_format|json_schema|output_config|output.format|structured.output", re.IGNORECASE)


class ModelError(Exception):
    """A call that failed for good. Its text holds no key."""

    def __init__(self, message: str, status: int = 502, body: str | None = None) -> None:
        super().__init__(message)
        self.status, self.body = status, body


class Model:
    def __init__(self, spec: ModelSpec, scrub: Scrubber) -> None:
        self.spec, self.dialect = spec, DIALECTS[spec.provider]
        # The provider's own key goes to another address only if the binding names it.
        self._key_variable = spec.api_key_secret or (None if spec.base_url else self.dialect.key_variable)
        self._key = os.environ.get(self._key_variable, "").strip() if self._key_variable else "no-key"
        self._scrub = scrub.also(keys=filter(None, [self._key_variable]))  # providers quote a wrong key back
        self._url = self.dialect.base_url(spec)
        self._transport = Transport(self._url, self.dialect.headers(spec, self._key), spec.timeout_sec, self._scrub)
        self.pace = Pace()
        self.has_measured = False
        """Set if the store shows that this very set-up has worked."""
        self._probe: asyncio.Future[bool] | None = None
        self._takes_schemas = True
        self._failures = 0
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
        return [self.endpoint, self.spec.params]

    def warm_up(self) -> None:
        """Do the slow imports now, and not while calls are in flight."""
        if not self.missing_key:
            self._transport.warm_up()
            _ = self.has_price

    @property
    def missing_key(self) -> str | None:
        if not self._key:
            return f"The environment variable {self._key_variable}, the key of the model {self.spec.id}, is not set."
        if not (self._key.isascii() and self._key.isprintable()):
            return f"The environment variable {self._key_variable} holds characters that no key has."
        return None

    @property
    def refusal(self) -> str | None:
        """Why calls were stopped or none was answered, if the cause is the set-up and not an outage."""
        cause = self._stopped or (None if self._has_answered else self._last_failure)
        return str(cause) if cause and not _is_passing(cause.status, "") else None

    @property
    def has_price(self) -> bool:
        return self.spec.price is not None or list_price(self.spec.model, 1, 1) is not None

    async def close(self) -> None:
        await self._transport.close()

    def parameters(self) -> dict[str, Json]:
        """Only those that the user set."""
        names = {"maxTokens": self.dialect.token_limit_fields[0]}
        return {names.get(name, name): value for name, value in self.spec.params.items()}

    async def ask(self, request: Request, usage: Usage) -> Answer:
        """Adds what the call cost to `usage`, whatever becomes of it."""
        body: dict[str, Json] = self.dialect.body(request) | {"model": self.spec.model}
        field = self.dialect.schema_field
        ours = body.pop(field, None)
        body |= self.parameters()
        if ours and self._takes_schemas and not (field == "response_format" and field in body):
            try:
                return self._read(await self.send(body | {field: ours | body.get(field, {})}, usage, optional=True))
            except _SchemaRefusedError:
                self._takes_schemas = False  # it was our addition, and the prompt asks for the same form
        return self._read(await self.send(body, usage))

    def _read(self, response: Response) -> Answer:
        try:
            return self.dialect.answer(load(response.text))
        except (ValueError, LookupError, TypeError, AttributeError):
            return Answer(response.text, f"is not a reply of the {self.spec.provider} API", malformed=True)

    async def send(
        self, body: dict[str, Json], usage: Usage, *, headers: dict[str, str] | None = None, optional: bool = False
    ) -> Response:
        """One inference request, tried until it succeeds or cannot. With `optional`, its schema may be refused."""
        budget, content = current_budget(), dump(body).encode()
        attempt = 0
        while True:
            attempt += 1
            async with self.pace.turn():
                if self._stopped:
                    raise ModelError(str(self._stopped), self._stopped.status, self._stopped.body)
                if not await budget.admit():
                    raise ModelError(f"{budget.refusal}.", 402)
                response = await self._transport.post(self.dialect.route, content, headers or {})
                if response.status < 300:
                    self._answered(response, usage)
                    return response
                if optional and response.status in (400, 422, 500, 501) and _ABOUT_SCHEMAS.search(response.text):
                    raise _SchemaRefusedError
                wait = self._wait_before_retry(response, attempt)
                if wait is None:
                    raise self._give_up(response, await self._is_about_content(response, body, usage))
                if response.status in _PUSHBACK:
                    self.pace.push_back(wait)
            await asyncio.sleep(wait)

    def _answered(self, response: Response, usage: Usage) -> None:
        self._failures, self._has_answered = 0, True
        self.pace.succeeded()
        usage.add(cost := self._usage_of(response))
        current_budget().charge(cost)

    async def _is_about_content(self, refused: Response, body: dict[str, Json], usage: Usage) -> bool:
        """Whether only this request was refused. Its words seldom tell, so one harmless request is sent to see."""
        if refused.status not in _MAY_BE_ABOUT_CONTENT or "insufficient_quota" in refused.text:
            return False
        if self._has_answered:
            return True
        if refused.status != 403 and (self.has_measured or _ABOUT_ONE_REQUEST.search(refused.text)):
            return True
        self._probe = self._probe or asyncio.ensure_future(self._takes(body | {"messages": _PROBE}, usage))
        return await asyncio.shield(self._probe) or self._has_answered

    async def _takes(self, probe: dict[str, Json], usage: Usage) -> bool:
        response = await self._transport.post(self.dialect.route, dump(probe).encode(), {})
        if response.status < 300:
            self._answered(response, usage)
        return response.status < 300 or _is_passing(response.status, response.text)

    def _wait_before_retry(self, response: Response, attempt: int) -> float | None:
        limit = ATTEMPTS_WHEN_RATE_LIMITED if response.status == 429 and response.retry_after is not None else ATTEMPTS
        limit = ATTEMPTS_WHEN_LATE if response.status == LATE else limit
        if attempt >= limit or not _is_passing(response.status, response.text):
            return None
        if response.retry_after is not None:
            return (
                max(response.retry_after, FIRST_WAIT_SECONDS) if response.retry_after <= LONGEST_WAIT_SECONDS else None
            )
        return FIRST_WAIT_SECONDS * 2.0 ** (attempt - 1) * random.uniform(0.75, 1)

    def _give_up(self, response: Response, about_content: bool) -> ModelError:
        status = 402 if "insufficient_quota" in response.text else response.status
        told = "gave no answer" if status in (LATE, NO_ANSWER) else f"answered {response.status}"
        error = ModelError(f"The model {self.spec.model} {told}: {_message(response.text)}", status, response.text)
        if not about_content:
            self._failures, self._last_failure = self._failures + 1, error
        probe_refused = not about_content and status in _MAY_BE_ABOUT_CONTENT
        if probe_refused or self._failures >= FAILURES_THAT_STOP:
            self._stopped = self._stopped or error
        return error

    def _usage_of(self, response: Response) -> Usage:
        counts: dict[str, Json] = {}
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            for event in _events(response):
                reported = event.get("usage") or event.get("message", {}).get("usage") or {}
                counts |= {name: count for name, count in reported.items() if count is not None}
            tokens = self.dialect.tokens(counts)
            return Usage.of_call(tokens.input, tokens.output, price_of(self.spec, tokens))
        return Usage.of_call(0, 0, None)


class _SchemaRefusedError(Exception):
    pass


def _is_passing(status: int, text: str) -> bool:
    return (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in text


def _events(response: Response) -> Iterator[Json]:
    if "event-stream" not in response.content_type:
        yield load(response.text)
        return
    for line in response.text.split("\n"):
        if line.startswith("data:") and '"usage"' in line:
            yield load(line.removeprefix("data:"))


def _message(text: str) -> str:
    with suppress(ValueError, LookupError, TypeError):
        text = str(load(text)["error"]["message"])
    return " ".join(text.split())[:500]
