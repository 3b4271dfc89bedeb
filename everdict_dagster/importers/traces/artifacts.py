"""Fetching evidence that a trace only points to, from the hosts that the suite allows."""

import re
import time
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from everdict_dagster.importers.traces.runs import Notes
from everdict_dagster.records.specs.trace_mapping import TraceMapping

MAX_TEXT_BYTES = 1 << 20
MAX_IMAGE_BYTES = 4 << 20
MAX_REDIRECTS = 5
TIMEOUT_SECONDS = 20

_URL = re.compile(r"https?://\S+", re.IGNORECASE)


class Artifact(NamedTuple):
    content: bytes
    media_type: str


def fetch(value: str, limit: int, mapping: TraceMapping, notes: Notes) -> Artifact | None:
    """None if the value is no URL, or with a note of why it was not fetched."""
    from http.client import HTTPException

    url = mapping.artifact_base_url.rstrip("/") + value if mapping.artifact_base_url and value[0] == "/" else value
    if not _URL.fullmatch(url):
        return None
    try:
        return _download(url, limit, mapping.artifact_hosts)
    except (OSError, ValueError, HTTPException) as cause:
        notes[f"Evidence that stays a URL, since {cause}"] += 1
        return None


def _check_allowed(url: str, hosts: list[str]) -> None:
    parts = urlsplit(url)
    # The whole authority is compared, so that `allowed@other` cannot pass for `allowed`.
    authority = parts.netloc.lower()
    if parts.scheme not in ("http", "https") or not {authority, re.sub(r":\d+$", "", authority)} & set(hosts):
        raise ValueError(f"{authority.rpartition('@')[2] or parts.scheme} is not in `traces.artifactHosts`")


def _download(url: str, limit: int, hosts: list[str]) -> Artifact:
    from urllib import request

    opener = request.OpenerDirector()  # with no handler that would follow a redirect unchecked
    for handler in (request.ProxyHandler(), request.HTTPHandler(), request.HTTPSHandler()):
        opener.add_handler(handler)
    deadline = time.monotonic() + TIMEOUT_SECONDS
    for _ in range(MAX_REDIRECTS + 1):
        _check_allowed(url, hosts)
        with opener.open(url, timeout=TIMEOUT_SECONDS) as response:
            if 300 <= response.status < 400 and "Location" in response.headers:
                url = urljoin(url, response.headers["Location"])
                continue
            if response.status != 200:
                raise ValueError(f"its host answered with status {response.status}")
            content = bytearray()
            while chunk := response.read1(1 << 16):
                content += chunk
                if len(content) > limit or time.monotonic() > deadline:
                    raise ValueError(f"it is over the limit of {limit >> 20} MiB or {TIMEOUT_SECONDS} s")
            if response.length:
                raise ValueError("its download was cut off")
            return Artifact(bytes(content), response.headers.get_content_type())
    raise ValueError(f"it redirects more than {MAX_REDIRECTS} times")
