"""Posting bytes to a model's endpoint, with the proxies and certificates that the providers' own SDKs would use."""

import asyncio
import io
import ipaddress
import os
import ssl
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from everdict_dagster.providers.scrubbing import Scrubber
from everdict_dagster.records.base.json import Json, load

if TYPE_CHECKING:
    import aiohttp

LATE, NO_ANSWER = 598, 599
"""Statuses of our own, for a reply that never came."""
OWN_CALL = {"caller": "everdict"}
"""Marks our requests, so that they are never observed as an agent's."""
_CONNECT_SECONDS = 10
_SENT_AT_ONCE = 2**20
_HEADERS = {"accept": "application/json", "content-type": "application/json", "user-agent": "everdict"}


@dataclass(frozen=True)
class Response:
    status: int
    text: str
    content_type: str = "application/json"
    retry_after: float | None = None
    should_retry: bool | None = None
    """The server's own word on it."""

    @cached_property
    def events(self) -> list[dict[str, Json]]:
        """The reply's JSON object, or each one of a stream."""
        texts = [self.text]
        if "event-stream" in self.content_type:
            texts = [line.removeprefix("data:") for line in self.text.split("\n") if line.startswith("data:")]
        events = []
        for text in texts:
            with suppress(ValueError):  # such as a stream's closing [DONE]
                events.append(load(text))
        return [event for event in events if isinstance(event, dict)]


class Transport:
    def __init__(
        self,
        base_url: str,
        headers: Mapping[str, str],
        timeout_sec: float,
        scrub: Scrubber,
        query: Mapping[str, str] | None = None,
    ) -> None:
        """The names of `headers` are in lower case."""
        self._base_url, self._headers = base_url, _HEADERS | dict(headers)
        self._timeout_sec, self._scrub, self._query = timeout_sec, scrub, query

    def warm_up(self) -> None:
        import aiohttp  # noqa: F401

    @cached_property
    def _session(self) -> "aiohttp.ClientSession":
        """aiohttp's `trust_env` stays off: it would read .netrc, and look for a proxy in a thread on each call."""
        import aiohttp

        proxy = _proxy_for(self._base_url)
        encrypted = any(url.startswith("https:") for url in (self._base_url, proxy or ""))
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_certificates() if encrypted else True),
            proxy=proxy,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        )

    async def post(
        self, route: str, content: bytes, headers: Mapping[str, str], timeout_sec: float | None = None
    ) -> Response:
        return await self.request("POST", route, content, headers, timeout_sec)

    async def request(
        self,
        method: str,
        route: str,
        content: bytes | None,
        headers: Mapping[str, str],
        timeout_sec: float | None = None,
        query: Mapping[str, str] | None = None,
    ) -> Response:
        """A failure is a response too. Its text holds no key."""
        import aiohttp

        url, sent = self._base_url + route, {**self._headers, **headers}
        seconds = timeout_sec or self._timeout_sec
        try:
            # A redirect would carry the key to another host.
            async with (
                asyncio.timeout(seconds),
                self._session.request(
                    method,
                    url,
                    params={**(self._query or {}), **(query or {})},
                    data=io.BytesIO(content) if content and len(content) > _SENT_AT_ONCE else content,
                    headers=sent,
                    allow_redirects=False,
                    trace_request_ctx=OWN_CALL,
                ) as reply,
            ):
                text = await reply.text(errors="replace")
        except (aiohttp.ClientError, OSError, ValueError) as failure:
            if isinstance(failure, TimeoutError) and not isinstance(failure, aiohttp.ClientError):
                return Response(LATE, f"the reply was not complete after {seconds:g} s (`timeoutSec`)")
            return Response(NO_ANSWER, self._scrub(f"{type(failure).__name__}: {failure}"))
        return Response(
            reply.status,
            self._scrub(text),
            reply.headers.get("content-type", ""),
            retry_after(reply.headers),
            {"true": True, "false": False}.get(reply.headers.get("x-should-retry", "")),
        )

    async def close(self) -> None:
        if session := self.__dict__.pop("_session", None):
            await session.close()


def _proxy_for(url: str) -> str | None:
    from urllib.request import getproxies

    proxies, address = getproxies(), urlsplit(url)
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or any(_exempts(entry.strip().lower(), url) for entry in proxies.get("no", "").split(",")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise ValueError(f"the environment names a {scheme} proxy, and only http and https proxies are supported")
    return proxy


def _exempts(entry: str, url: str) -> bool:
    """Whether one entry of NO_PROXY covers the URL. The standard library's test knows no networks or wildcards."""
    address = urlsplit(url)
    host = address.hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    name = entry.removeprefix(f"{address.scheme}://").removeprefix("*")
    domain = name if name.startswith(".") else f".{name}"
    return entry == "*" or any(form == name or form.endswith(domain) for form in (host, address.netloc.lower()))


def _certificates() -> ssl.SSLContext:
    if file := os.environ.get("SSL_CERT_FILE"):
        return ssl.create_default_context(cafile=file)
    if folder := os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context(capath=folder)
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        return ssl.create_default_context()  # truststore would read the file again for each connection
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def retry_after(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
