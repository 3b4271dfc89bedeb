"""The model relay: a judge with no network and no key calls its bound model through the host."""

import asyncio
import secrets
from collections import Counter
from collections.abc import Callable, Mapping

import h11

from everdict_dagster.providers.draws import draw_suffix
from everdict_dagster.providers.failures import ModelError
from everdict_dagster.providers.model import Call, Model
from everdict_dagster.providers.protocols import for_responses
from everdict_dagster.providers.transport import Response
from everdict_dagster.records.base.json import Json, dump, dump_bytes, fingerprint, load
from everdict_dagster.records.data.scores import Exchange
from everdict_dagster.records.data.traces import Usage
from everdict_dagster.records.specs.models import BindingVariables
from everdict_dagster.sandbox.box import PORT_MARK

PLACEHOLDER_KEY = "relay-placeholder"
MAX_REQUEST_BYTES = 32 << 20
MAX_CALLS = 1000
_PASSED_HEADERS = (b"anthropic-beta", b"anthropic-version")


class Relay:
    """For one execution of a judge. It forwards the bound model's inference routes, and nothing else."""

    def __init__(self, model: Model, recorded: Mapping[str, Exchange], *, network: bool) -> None:
        """A request that is among `recorded` gets that reply, and costs nothing."""
        self._model, self._recorded, self._network = model, recorded, network
        self._prefix = f"/{secrets.token_hex(12)}"  # others can reach the port: judges in the box, or users of the host
        self._connections: dict[int, asyncio.Queue[bytes]] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._seen: Counter[str] = Counter()
        self._draw = draw_suffix()
        self.usage = Usage()
        self.exchanges: list[Exchange] = []
        self.replayed: list[Exchange] = []
        self._failed: dict[str, ModelError] = {}
        self._refusal: ModelError | None = None

    @property
    def outage(self) -> ModelError | None:
        """A call that the relay refused, or that failed and was not made good.

        A request that the provider found wrong is the judge's affair.
        """
        failures = self._failed.values()
        return self._refusal or next(
            (failure for failure in failures if failure.status not in (400, 413, 422) or not self.exchanges), None
        )

    def environment(self, aliases: BindingVariables | None) -> dict[str, str]:
        spec, dialect = self._model.spec, self._model.dialect
        url = f"http://127.0.0.1:{PORT_MARK}{self._prefix}{'/v1' if spec.provider == 'openai' else ''}"
        variables = {
            "EVERDICT_JUDGE_MODEL": spec.model,
            "EVERDICT_JUDGE_PROVIDER": spec.provider,
            dialect.key_variable: PLACEHOLDER_KEY,
            dialect.url_variable: url,
        }
        if aliases:
            further = ((aliases.api_key, PLACEHOLDER_KEY), (aliases.base_url, url), (aliases.model, spec.model))
            variables |= {name: value for name, value in further if name}
        return variables

    def receive(self, connection: int, data: bytes, send: Callable[[bytes], None]) -> None:
        """Bytes from the judge; none means that it hung up. Sending none hangs up."""
        if connection not in self._connections:
            self._connections[connection] = asyncio.Queue()
            self._tasks.append(asyncio.create_task(self._serve(self._connections[connection], send)))
        self._connections[connection].put_nowait(data)

    async def finish(self) -> None:
        """A call that is in flight will be billed, so it is waited for and counted."""
        for incoming in self._connections.values():
            incoming.put_nowait(b"")
        await asyncio.gather(*self._tasks)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _serve(self, incoming: asyncio.Queue[bytes], send: Callable[[bytes], None]) -> None:
        http = h11.Connection(h11.SERVER)
        try:
            while received := await _read_request(http, incoming):
                response = await self._answer(*received)
                content = response.text.encode()
                headers = [
                    ("content-type", response.content_type or "application/json"),
                    ("content-length", str(len(content))),
                    ("x-should-retry", "false"),  # the host has already tried again
                ]
                events = (
                    h11.Response(status_code=response.status, headers=headers),
                    h11.Data(content),
                    h11.EndOfMessage(),
                )
                send(b"".join(http.send(event) or b"" for event in events))
                http.start_next_cycle()
        except h11.ProtocolError:
            pass
        except ModelError as refusal:
            self._refusal = self._refusal or refusal
        send(b"")

    async def _answer(self, request: h11.Request, content: bytes) -> Response:
        asked = None
        try:
            route = self._route(request)
            body = self._checked(route, content)
            asked = fingerprint(dump_bytes(body if route == self._model.dialect.route else [route, body]))
            self._seen[asked] += 1
            if self._seen.total() > MAX_CALLS:
                raise ModelError(f"A judge may make {MAX_CALLS:,} model calls for one run.", 403)
            key = f"{asked}-{self._seen[asked]}{self._draw}"  # a judge that samples twice wants two replies
            if exchange := self._recorded.get(key):
                self.replayed.append(exchange)
            else:
                headers = {
                    name.decode(): value.decode("latin-1") for name, value in request.headers if name in _PASSED_HEADERS
                }
                exchange = await self._forward(key, route, body, headers)
        except ModelError as failure:
            if asked:
                self._failed[asked] = failure
            else:
                self._refusal = self._refusal or failure
            error = {"type": "error", "error": {"type": "relay_error", "message": str(failure)}}
            return Response(failure.status if 400 <= failure.status < 599 else 502, dump(error))
        self._failed.pop(asked, None)
        self.exchanges.append(exchange)
        return Response(200, exchange.reply, exchange.content_type)

    async def _forward(self, key: str, route: str, body: dict[str, Json], headers: dict[str, str]) -> Exchange:
        # OpenAI counts a stream's tokens only if asked, in a last chunk that has no choices.
        ours = route == "/chat/completions" and body.get("stream") and "stream_options" not in body
        usage = Usage()
        sent = body | {"stream_options": {"include_usage": True}} if ours else body
        try:
            response = await self._model.send(Call(route, sent, headers, resumable=True), usage)
        finally:
            self.usage.add(usage)  # a call that failed may have been billed
        reply = response.text
        if ours:
            reply = "\n\n".join(event for event in reply.split("\n\n") if '"choices":[]' not in event.replace(" ", ""))
        return Exchange(key, reply, response.content_type, usage.usd)

    def _route(self, request: h11.Request) -> str:
        dialect = self._model.dialect
        routes = {"/v1" + route.removeprefix("/v1"): route for route in (dialect.route, *dialect.further_routes)}
        method, target = request.method.decode(), request.target.partition(b"?")[0].decode()
        path = target.removeprefix(self._prefix)
        if method != "POST" or path == target or path not in routes:
            raise ModelError(
                f"The relay refused {method} {path[:200]}. It forwards only POST {', '.join(routes)}, "
                f"under ${dialect.url_variable}.",
                404,
            )
        return routes[path]

    def _checked(self, route: str, content: bytes) -> dict[str, Json]:
        spec, dialect = self._model.spec, self._model.dialect
        try:
            body = load(content)
        except ValueError as cause:
            raise ModelError(f"The request is not JSON: {cause}.", 400) from cause
        if not isinstance(body, dict) or not isinstance(body.setdefault("model", spec.model), str):
            raise ModelError("The request is not an object with a model's name.", 400)
        if route == "/embeddings":  # a chat model makes none, so the judge names another of the same endpoint
            return body
        if body.get("background"):
            raise ModelError("The relay cannot meter a `background` response.", 403)
        if body["model"] != spec.model:
            raise ModelError(f"This judge is bound to {spec.model}. Use the model in $EVERDICT_JUDGE_MODEL.", 403)
        if not self._network and _reaches_the_web(body):
            raise ModelError("Tools that the provider runs can reach the web, so they need `network: true`.", 403)
        defaults = self._model.parameters()
        if body.keys() & set(dialect.token_limit_fields):
            defaults = {name: value for name, value in defaults.items() if name not in dialect.token_limit_fields}
        return (for_responses(defaults) if route == "/responses" else defaults) | body


def _reaches_the_web(body: dict[str, Json]) -> bool:
    tools = body["tools"] if isinstance(body.get("tools"), list) else []
    kinds = {str(tool.get("type", "custom")) for tool in tools if isinstance(tool, dict)}
    # A stored `prompt` brings tools of its own.
    return bool(kinds - {"function", "custom"} or body.keys() & {"mcp_servers", "web_search_options", "prompt"})


async def _read_request(http: h11.Connection, incoming: asyncio.Queue[bytes]) -> tuple[h11.Request, bytes] | None:
    request, content = None, bytearray()
    while len(content) <= MAX_REQUEST_BYTES:
        event = http.next_event()
        if event is h11.NEED_DATA:
            http.receive_data(await incoming.get())
        elif isinstance(event, h11.Request):
            request = event
        elif isinstance(event, h11.Data):
            content += event.data
        else:
            return (request, bytes(content)) if request and isinstance(event, h11.EndOfMessage) else None
    raise ModelError(f"The relay takes requests of up to {MAX_REQUEST_BYTES >> 20} MiB.", 413)
