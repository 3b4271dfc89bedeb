"""The template of a request to a service: its slots and its secrets."""

import re
from collections.abc import Iterator
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator

from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.record import Text, validated
from everdict_dagster.records.specs.models import CREDENTIAL, HEADER_NAME, VARIABLE, SecretRef

SLOT = re.compile(r"(?<!\$)\{([^\W\d][\w-]*)\}")
_DOUBLED = re.compile(r"\{\{\s*([^\W\d][\w-]*)\s*\}\}")
_CREDENTIAL_IN_BODY = re.compile(r"(^|[-_])(authorization|api[-_]?key|token|secret|password)$", re.IGNORECASE)


def secret_of(value: Json) -> str | None:
    """The variable that `{secretRef: NAME}` names."""
    if isinstance(value, dict) and "secretRef" in value:
        try:
            return validated(SecretRef, value).secret_ref
        except InputError as cause:
            raise ValueError(str(cause)) from None
    return value.secret_ref if isinstance(value, SecretRef) else None


def leaves(template: Json) -> Iterator[Json]:
    """Its texts, numbers and secrets."""
    if isinstance(template, dict | list) and not secret_of(template):
        for item in template.values() if isinstance(template, dict) else template:
            yield from leaves(item)
    else:
        yield template


def slots_in(template: Json) -> list[str]:
    return [name for leaf in leaves(template) if isinstance(leaf, str) for name in SLOT.findall(leaf)]


def _checked(template: Json, credential: re.Pattern[str] = CREDENTIAL) -> Json:
    for leaf in leaves(template):
        if isinstance(leaf, str) and (doubled := _DOUBLED.search(leaf)):
            raise ValueError(f"A slot has single braces: write {{{doubled[1]}}}")
    for name, value in template.items() if isinstance(template, dict) else ():
        if isinstance(value, dict) and list(value.values()) == [None]:
            raise ValueError(f'YAML reads {{{min(value)}}} as an object. Put the slot in quotes: "{{{min(value)}}}"')
        is_literal = isinstance(value, str) and not (SLOT.search(value) or VARIABLE.search(value))
        if is_literal and credential.search(name):
            raise ValueError(f"The spec is stored, so give {name!r} as {{secretRef: NAME}}, naming a variable")
    return template


def _body(body: Json) -> Json:
    for leaf in leaves(body):
        if isinstance(leaf, str) and (variable := VARIABLE.search(leaf)):
            raise ValueError(f"A body is given a variable as {{secretRef: {variable[1]}}}, or a setting as a param")
    return _checked(body, _CREDENTIAL_IN_BODY)


def _fields(fields: Json) -> Json:
    return _checked(fields)


def _url(url: str) -> str:
    check_url(f"http://{url}" if VARIABLE.match(url) else url)
    return str(_checked(url))


def check_url(url: str) -> None:
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.netloc or any(map(str.isspace, url)):
        raise ValueError("Expected a URL that starts with http:// or https://")
    if "@" in address.netloc or any(CREDENTIAL.search(name) for name, _ in parse_qsl(address.query)):
        raise ValueError("The URL is stored, so it may hold no password or key. Use `headers` or `query`")


def _header_names(headers: dict[str, Json]) -> dict[str, Json]:
    for name in headers:
        if not HEADER_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not the name of a header")
    return headers


Url = Annotated[str, AfterValidator(_url)]
Body = Annotated[dict[str, Json] | list[Json], AfterValidator(_body)]
Query = Annotated[dict[str, Text | SecretRef], AfterValidator(_fields)]
Headers = Annotated[Query, AfterValidator(_header_names)]
