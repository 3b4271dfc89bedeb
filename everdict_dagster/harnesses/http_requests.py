"""A case as a request to a service. What a case says is only ever a value: never JSON, a path or a header."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote, urlencode, urlsplit

from everdict_dagster.harnesses.protocol import unplaced
from everdict_dagster.records.base.errors import InputError, SetupError, suggest
from everdict_dagster.records.base.json import Json, as_text, dump_bytes
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data import chat
from everdict_dagster.records.data.cases import EXPECTED_COLUMNS, Case
from everdict_dagster.records.specs.harnesses import HttpHarnessSpec
from everdict_dagster.records.specs.models import VARIABLE
from everdict_dagster.records.specs.requests import SLOT, check_url, leaves, secret_of, slots_in

CONVERSATION_HEADER = "x-conversation-id"
_SLOT_OR_VARIABLE = re.compile(f"{SLOT.pattern}|{VARIABLE.pattern}")
_CONVERSATION = column_key("conversation_id")


@dataclass(frozen=True)
class Request:
    route: str
    headers: dict[str, str]
    content: bytes


class RequestTemplate:
    def __init__(self, spec: HttpHarnessSpec) -> None:
        self._spec = spec
        self._params = {column_key(name): value for name, value in spec.params.items()}
        self._url = VARIABLE.sub(lambda match: _variable(match[1]), spec.url)
        texts = [leaf for leaf in leaves([spec.url, spec.headers, spec.query]) if isinstance(leaf, str)]
        self._variables = [name for text in texts for name in VARIABLE.findall(text)]
        self.settings = {name: _variable(name) for name in self._variables if name not in spec.secrets}
        """The environment's part in which service it is."""
        address = urlsplit(self._url)
        self._host = f"{address.scheme}://{address.netloc}"
        self._route = address.path + (f"?{address.query}" if address.query else "")
        self._names = slots_in([self._route, spec.headers, spec.query, spec.body])
        self._keys = set(map(column_key, self._names))
        self.has_history = not self._keys.isdisjoint(("messages", "history"))
        self.has_conversation_id = _CONVERSATION in self._keys

    @property
    def origin(self) -> str:
        """Only params fill it, since a case must not choose where the secrets are sent."""
        for name in SLOT.findall(self._host):
            if column_key(name) not in self._params:
                raise InputError(f"Only a param can fill {{{name}}} in the host of the harness {self._spec.id!r}.")
        return _text(self._host, self._params)

    def check_environment(self) -> None:
        spec = self._spec
        for name in (*spec.secrets, *self._variables):
            if not _variable(name):
                role = "a secret" if name in spec.secrets else "a setting"
                raise SetupError(
                    f"The environment variable {name}, {role} of the harness {spec.reference}, is not set."
                )
        try:
            check_url(self._url)
        except ValueError as cause:
            raise SetupError(
                f"The `url` of the harness {spec.reference} is wrong once it is filled in. {cause}."
            ) from None

    def why_not_runnable(self, case: Case) -> str | None:
        values, whose = self._values(case, "id"), f"the request of the harness {self._spec.id!r}"
        for name in self._names:
            if column_key(name) not in values:
                hint = suggest(name, ["task", "messages", "conversation_id", *self._spec.params, *case.metadata])
                if name in EXPECTED_COLUMNS:
                    hint = " An agent is not told the expected answer."
                return f"nothing fills {{{name}}} in {whose}.{hint}".rstrip(".")
        if self._keys <= {_CONVERSATION, *self._params}:
            return f"{whose} holds nothing of it. Add {{task}}"
        if case.images and self._keys.isdisjoint(("messages", "images")):
            return f"it has images, and {whose} has no {{messages}} or {{images}}"
        if case.messages and not self.has_history:
            if not self.has_conversation_id:
                return f"it has earlier turns, and {whose} has no {{messages}}, {{history}} or {{conversation_id}}"
            if "system" in map(chat.role_of, case.messages):
                return f"it has a system message, and {whose} has no {{messages}} or {{history}}"
        try:
            self._route_of(values)
            self._headers_of(values)
        except ValueError as cause:
            return str(cause)
        return None

    def fill(self, case: Case, conversation_id: str) -> Request:
        """Raises ValueError if a value cannot stand where its slot is."""
        values = self._values(case, conversation_id)
        headers = {"accept": "application/json, text/event-stream, */*", CONVERSATION_HEADER: conversation_id}
        body = _filled(self._spec.body, values)
        return Request(self._route_of(values), headers | self._headers_of(values), dump_bytes(body))

    def _values(self, case: Case, conversation_id: str) -> dict[str, Json]:
        columns = case.column_values(self._keys)
        own = {
            "task": "\n\n".join([case.task, *unplaced(case, self._keys, case.columns(self._keys - {"task"}))]),
            "input": case.input,
            "choices": case.choices,
            "images": case.images,
            "messages": case.conversation,
            "history": case.messages,
            _CONVERSATION: conversation_id,
        }
        if case.env and case.env.context:
            own["context"] = case.env.context
        return columns | self._params | own

    def _route_of(self, values: dict[str, Json]) -> str:
        route = _text(self._route, values, partial(quote, safe=""))
        if {".", ".."} & set(route.partition("?")[0].split("/")):
            raise ValueError("it would put `.` or `..` in the URL's path")
        query = urlencode({name: _text(value, values) for name, value in self._spec.query.items()}, quote_via=quote)
        return f"{route}{'&' if '?' in route else '?'}{query}" if query else route

    def _headers_of(self, values: dict[str, Json]) -> dict[str, str]:
        headers = {name.lower(): _text(value, values) for name, value in self._spec.headers.items()}
        for name, value in headers.items():
            if not value.isprintable():
                raise ValueError(f"the header {name} would hold a line break or a control character")
        return headers


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _text(template: Json, values: dict[str, Json], escape: Callable[[str], str] = str) -> str:
    """In one pass, so that what a case says is never searched for variables."""
    if secret := secret_of(template):
        return _variable(secret)

    def value(match: re.Match[str]) -> str:
        slot, variable = match.groups()
        return escape(as_text(values[column_key(slot)])) if slot else _variable(variable)

    return _SLOT_OR_VARIABLE.sub(value, template)


def _filled(template: Json, values: dict[str, Json]) -> Json:
    """A slot that is a whole string keeps its value's type."""
    if isinstance(template, str) and (whole := SLOT.fullmatch(template)):
        return values[column_key(whole[1])]
    if isinstance(template, str) or secret_of(template):
        return _text(template, values)
    if isinstance(template, dict):
        return {key: _filled(item, values) for key, item in template.items()}
    if isinstance(template, list):
        items: list[Json] = []
        for item in template:
            is_turns = item in ("{messages}", "{history}")  # so that a system message can stand before them
            items += _filled(item, values) if is_turns else [_filled(item, values)]
        return items
    return template
