"""Telling a provider's outage from the agent's own failure, without importing any SDK."""

from dataclasses import dataclass
from typing import Any

from everdict_dagster.providers.transport import retry_after
from everdict_dagster.records.base.errors import OutageError

_DROPPED = {
    "APIConnectionError",  # OpenAI, Anthropic, LiteLLM and the SDKs made like them
    *("NetworkError", "TimeoutException", "RemoteProtocolError", "ProxyError"),  # httpx
    *("ConnectionError", "Timeout", "ChunkedEncodingError", "ProtocolError"),  # built in, requests, urllib3, botocore
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    *("HTTPClientError", "ServiceRequestError", "ServiceResponseError"),  # botocore, Azure
    *("IncompleteRead", "gaierror"),  # urllib
}
_CODES = {"overloaded_error", "api_error", "rate_limit_error", "server_error", "rate_limit_exceeded"}
"""For a stream that broke off after its status of 200."""
_AWS_CODES = {"throttlingexception", "serviceunavailableexception", "internalserverexception"}
_SLIPS = (NameError, AttributeError, TypeError, LookupError, AssertionError, ArithmeticError)
"""Raised while an outage was being handled, these are bugs of the handler and no wrappers of the outage."""
_DEEPEST = 20


@dataclass(frozen=True)
class Outage:
    retry_after: float = 0
    """The seconds that the provider asked for, if it did."""


def outage_behind(failure: BaseException | None, depth: int = 0) -> Outage | None:
    """The outermost exception that tells decides. A group is an outage only if all its members are."""
    if not isinstance(failure, Exception | BaseExceptionGroup | SystemExit) or depth > _DEEPEST:
        return None
    if isinstance(failure, OutageError):
        return Outage(failure.retry_after or 0)
    if isinstance(failure, BaseExceptionGroup):
        found = [outage_behind(member, depth + 1) for member in failure.exceptions]
        return max(filter(None, found), key=lambda outage: outage.retry_after) if all(found) else None
    status = _status_of(failure)
    if status in (408, 429) or (status or 0) >= 500 or _has_outage_code(failure):
        return Outage(_asked_wait(failure))
    if status:
        return None
    if _DROPPED & {kind.__name__ for kind in type(failure).__mro__} and not isinstance(failure, BrokenPipeError):
        return Outage()
    handled = None if type(failure).__module__ == "builtins" and isinstance(failure, _SLIPS) else failure.__context__
    return outage_behind(failure.__cause__ or handled, depth + 1)


def _at(value: Any, path: str) -> Any:
    try:
        for name in path.split("."):
            value = value[name] if isinstance(value, dict) else getattr(value, name)
    except Exception:  # a property of somebody's exception may raise anything
        return None
    return value


def _status_of(failure: BaseException) -> int | None:
    places = ("status_code", "status", "http_status", "code", "response.status_code")
    found = (_at(failure, place) for place in (*places, "response.ResponseMetadata.HTTPStatusCode"))
    return next((status for status in found if isinstance(status, int) and 400 <= status < 600), None)


def _has_outage_code(failure: BaseException) -> bool:
    places = ("body.error.type", "body.type", "body.code", "response.Error.Code")
    return any(str(_at(failure, place)).lower() in _CODES | _AWS_CODES for place in places)


def _asked_wait(failure: BaseException) -> float:
    headers = _at(failure, "response.headers") or _at(failure, "headers")
    if not hasattr(headers, "items"):
        return 0
    return retry_after({str(name).lower(): str(value) for name, value in headers.items()}) or 0
