"""The providers' batch endpoints: submitting requests, finding a batch again, and reading its results."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from urllib.parse import quote

from everdict_dagster.providers import failures
from everdict_dagster.providers.failures import ModelError
from everdict_dagster.providers.model import Model
from everdict_dagster.providers.transport import LATE, NO_ANSWER, Response
from everdict_dagster.records.base.json import Json, dump, dump_bytes, load

_CLOCK_SLACK_SECONDS = 24 * 3600
"""How far our clock may be from the provider's."""

type Result = Response | str
"""A request's reply, or why it has none."""


@dataclass(frozen=True)
class Draft:
    """A batch that is ready to be created. Nothing has been paid for yet."""

    body: bytes
    clue: str
    """What helps to find the batch if its id is lost."""


@dataclass(frozen=True)
class Search:
    id: str | None = None
    may_yet_tell: bool = False
    """A batch that could be the one is still running."""


class BatchApi(ABC):
    """Every method raises ModelError if the provider does not answer as it should.

    A batch has a token of ours, and its requests have the ids `TOKEN-0`, `TOKEN-1` and so on.
    """

    route: str
    most_requests: int
    most_bytes: int
    cursor_field: str

    def __init__(self, model: Model) -> None:
        self._model = model

    @abstractmethod
    async def draft(self, token: str, bodies: Sequence[bytes]) -> Draft: ...

    @abstractmethod
    async def find(self, token: str, clue: str, requests: int, at: float, others: Collection[str]) -> Search:
        """The batch whose creation was asked for at that time. `others` are ids that are known not to be it."""

    @abstractmethod
    def _has_ended(self, batch: Json) -> bool: ...

    @abstractmethod
    async def _results(self, batch: Json) -> tuple[dict[str, Result], str]:
        """By request id, and what became of those that are not among them."""

    async def create(self, draft: Draft) -> str:
        """It is tried again only after a 429: after any other failure that may pass, the batch may exist."""
        response = await self._send("POST", self.route, draft.body, only_if_refused=True)
        with _reading(response.text):
            return str(response.events[0]["id"])

    async def has_ended(self, batch_id: str) -> bool:
        batch = await self._get(f"{self.route}/{quote(batch_id, safe='')}")
        with _reading(batch):
            return self._has_ended(batch)

    async def results(self, batch_id: str, token: str, requests: int) -> list[Result]:
        """Of a batch that has ended, in the order in which the requests were given."""
        batch = await self._get(f"{self.route}/{quote(batch_id, safe='')}")
        with _reading(batch):
            found, of_the_rest = await self._results(batch)
        return [found.get(f"{token}-{number}", of_the_rest) for number in range(requests)]

    async def _listed(self) -> AsyncIterator[Json]:
        """Newest first."""
        query = {"limit": "100"}
        while True:
            page = await self._get(self.route, query)
            for batch in page["data"]:
                yield batch
            if not (page.get("has_more") and page["data"]):
                return
            query[self.cursor_field] = page["data"][-1]["id"]

    async def _get(self, route: str, query: Mapping[str, str] | None = None) -> Json:
        response = await self._send("GET", route, query=query)
        with _reading(response.text):
            return response.events[0]

    async def _lines(self, route: str) -> list[Json]:
        """One that cannot be read leaves its request without a result."""
        lines = []
        for text in (await self._send("GET", route, headers={"accept": "*/*"})).text.split("\n"):
            with suppress(ValueError):
                lines.append(load(text))
        return [line for line in lines if isinstance(line, dict) and isinstance(line.get("custom_id"), str)]

    async def _send(
        self,
        method: str,
        route: str,
        content: bytes | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        query: Mapping[str, str] | None = None,
        only_if_refused: bool = False,
    ) -> Response:
        if self._model.missing_key:
            raise ModelError(self._model.missing_key, 401)
        for attempt in count(1):
            response = await self._model.transport.request(method, route, content, headers or {}, query=query)
            if response.status < 300:
                return response
            wait = None if response.status == 501 else failures.wait_before_retry(response, attempt)
            if wait is None or (only_if_refused and response.status != 429):
                break
            await asyncio.sleep(wait)
        told = "gave no answer" if response.status in (LATE, NO_ANSWER) else f"answered {response.status}"
        message = f"The server of {self._model.spec.model} {told} to {method} {route}"
        raise ModelError(f"{message}: {failures.message_of(response.text)}", response.status, response.text)


@contextmanager
def _reading(reply: Json) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as cause:
        raise ModelError(f"The server's reply is not one of a batch API: {str(reply)[:300]}") from cause


class OpenAIBatches(BatchApi):
    route, cursor_field = "/batches", "after"
    most_requests, most_bytes = 50_000, 200_000_000

    async def draft(self, token: str, bodies: Sequence[bytes]) -> Draft:
        await self._get(self.route, {"limit": "1"})  # a server may take files and yet have no batches
        endpoint = f"/v1{self._model.dialect.route}"
        form = [
            f'--{token}--form\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n--{token}--form\r\n'
            f'Content-Disposition: form-data; name="file"; filename="everdict-{token}.jsonl"\r\n'
            "Content-Type: application/jsonl\r\n\r\n".encode()
        ]
        for number, body in enumerate(bodies):
            form += [f'{{"custom_id":"{token}-{number}","method":"POST","url":"{endpoint}","body":'.encode(), body]
            form.append(b"}\n")
        form.append(f"\r\n--{token}--form--\r\n".encode())
        kind = {"content-type": f"multipart/form-data; boundary={token}--form"}
        uploaded = await self._send("POST", "/files", b"".join(form), headers=kind)
        with _reading(uploaded.text):
            file = str(uploaded.events[0]["id"])
        asked = {"input_file_id": file, "endpoint": endpoint, "completion_window": "24h"}
        return Draft(dump_bytes(asked | {"metadata": {"everdict": token}}), file)

    async def find(self, token: str, clue: str, requests: int, at: float, others: Collection[str]) -> Search:
        """By its file too, since another server of this protocol may keep no metadata."""
        with _reading("its list of batches"):
            async for batch in self._listed():
                if (batch.get("metadata") or {}).get("everdict") == token or batch["input_file_id"] == clue:
                    return Search(batch["id"])
                if batch["created_at"] < at - _CLOCK_SLACK_SECONDS:
                    break
        return Search()

    def _has_ended(self, batch: Json) -> bool:
        return batch["status"] in ("completed", "failed", "expired", "cancelled")

    async def _results(self, batch: Json) -> tuple[dict[str, Result], str]:
        """One that expired or was cancelled still has the replies that were finished, which are paid for."""
        found: dict[str, Result] = {}
        for file in filter(None, (batch.get("error_file_id"), batch.get("output_file_id"))):
            for line in await self._lines(f"/files/{quote(file, safe='')}/content"):
                match line:
                    case {"response": {"status_code": int(status), "body": body}} if status:
                        found[line["custom_id"]] = Response(status, dump(body))
                    case {"error": error} if error:
                        found[line["custom_id"]] = f"did not answer it: {failures.message_of(dump(line))}"
        errors = [str(error.get("message")) for error in (batch.get("errors") or {}).get("data") or ()]
        return found, " ".join([f"ended as `{batch['status']}`, with no result for it.", *errors[:3]])


class AnthropicBatches(BatchApi):
    route, cursor_field = "/v1/messages/batches", "after_id"
    most_requests, most_bytes = 100_000, 256_000_000

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._strangers: set[str] = set()

    async def draft(self, token: str, bodies: Sequence[bytes]) -> Draft:
        """The clue is when the newest batch so far was made, by the provider's own clock."""
        page = await self._get(self.route, {"limit": "1"})
        with _reading(page):
            newest = dump([[batch["id"], _created(batch)] for batch in page["data"][:1]])
        requests = (b'{"custom_id":"%s-%d","params":%s}' % (token.encode(), *one) for one in enumerate(bodies))
        return Draft(b'{"requests":[%s]}' % b",".join(requests), newest)

    async def find(self, token: str, clue: str, requests: int, at: float, others: Collection[str]) -> Search:
        """The list shows only times and counts. Whose a batch is shows in its results, once it has ended."""
        [(before, since)] = load(clue) or [(None, 0)]
        may_yet_tell, unreadable = False, None
        with _reading("its list of batches"):
            async for batch in self._listed():
                if batch["id"] == before or _created(batch) < since:
                    break
                is_like_it = sum(batch["request_counts"].values()) == requests
                is_too_late = _created(batch) > at + _CLOCK_SLACK_SECONDS
                if not is_like_it or is_too_late or batch["id"] in others or batch["id"] in self._strangers:
                    continue
                if not self._has_ended(batch):
                    may_yet_tell = True
                    continue
                try:
                    ids = [line["custom_id"] for line in await self._lines(self._results_route(batch))]
                    if not ids:
                        raise ModelError(f"The results of the batch {batch['id']} cannot be read.")
                except ModelError as failure:
                    unreadable = failure
                    continue
                if ids[0].startswith(token):
                    return Search(batch["id"])
                self._strangers.add(batch["id"])
        if unreadable and not may_yet_tell:
            raise unreadable
        return Search(may_yet_tell=may_yet_tell)

    def _has_ended(self, batch: Json) -> bool:
        return bool(batch["processing_status"] == "ended")

    def _results_route(self, batch: Json) -> str:
        """Not its `results_url`, which could take the key to another host."""
        return f"{self.route}/{quote(batch['id'], safe='')}/results"

    async def _results(self, batch: Json) -> tuple[dict[str, Result], str]:
        if batch.get("archived_at"):
            return {}, "was archived before its results were collected."
        found: dict[str, Result] = {}
        for line in await self._lines(self._results_route(batch)):
            match line.get("result"):
                case {"type": "succeeded", "message": message}:
                    found[line["custom_id"]] = Response(200, dump(message))
                case {"type": "errored", "error": error}:
                    found[line["custom_id"]] = f"did not answer it: {failures.message_of(dump(error))}"
                case {"type": ending}:
                    found[line["custom_id"]] = f"did not answer it: {ending}."
        return found, "ended with no result for it."


def _created(batch: Json) -> float:
    return datetime.fromisoformat(batch["created_at"]).timestamp()


def batch_api(model: Model) -> BatchApi:
    return {"openai": OpenAIBatches, "anthropic": AnthropicBatches}[model.spec.provider](model)
