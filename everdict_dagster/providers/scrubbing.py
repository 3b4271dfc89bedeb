"""Keeping the environment's secrets out of all that is stored or shown."""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote, quote_plus, unquote

from everdict_dagster.records.base.json import dump

MARK = "[key]"
_SECRET_NAME = re.compile(
    r"(KEYS?|TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|(\b|_)PASS|_PWD|_PAT|CREDENTIALS?|AUTH|AUTHORIZATION|COOKIE|DSN)"
    r"(?![A-Z])|WEBHOOK",
    re.IGNORECASE,
)
_NAME_OF_A_SETTING = re.compile(
    r"_(FILE|PATH|DIR|SOCK|NAME|TYPE|METHOD|MODE|HOST|DOMAIN|ENDPOINT|SCOPES?|UR[LI])$", re.I
)
_ORDINARY = re.compile(r".{0,7}|[A-Za-z_ -]{0,15}|[0-9.]{0,15}|[\w./-]+\.[a-z]{2,4}", re.DOTALL)
"""Words and numbers that an answer may well hold, such as `postgres`. Removing those would change verdicts."""
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:(\S+)@")
_URL_TOKEN = re.compile(r"://([^\s/:@]{16,})(?::\S*)?@")
_JSON_FIELD = re.compile(r'"(\w+)"\s*:\s*("(?:\\.|[^"\\])*")')
_SETTING = re.compile(r"(?:password|pwd|key|token|secret|authorization)=(?:Bearer(?: |%20))?([^\s&;,]+)", re.IGNORECASE)
_SHORTEST_KEY = 8  # a shorter one is a stand-in for a server that wants none
_SHORTEST_PIECE = 4
_FRESH_SECONDS = 0.1


class Scrubber:
    """Replaces the values of secret-looking environment variables, as they are typed, escaped or URL-encoded."""

    def __init__(self, keys: Iterable[str] = (), named: Iterable[str] = ()) -> None:
        """`keys` and `named` are variables that hold secrets whatever they look like. `named` ones leave their name."""
        self._keys, self._named = set(keys), set(named)
        self._marks: dict[str, str] = {}
        self._as_json: list[str] = []
        self._environment: dict[str, str] = {}
        self._variables, self._read_at = -1, 0.0

    def also(self, *, keys: Iterable[str] = (), named: Iterable[str] = ()) -> Scrubber:
        return Scrubber({*self._keys, *keys}, {*self._named, *named})

    def __call__(self, text: str) -> str:
        self._refresh()
        for secret, mark in self._marks.items():
            text = text.replace(secret, mark)
        return text

    def after_cut(self, text: str) -> str:
        """For text that was cut before it reached us, perhaps through a secret."""
        text = self(text)
        for secret, mark in self._marks.items():
            for length in range(len(secret) - 1, _SHORTEST_PIECE - 1, -1):
                if text.startswith(secret[-length:]):
                    text = mark + text[length:]
                if text.endswith(secret[:length]):
                    text = text[:-length] + mark
        return text

    def is_idle(self) -> bool:
        self._refresh()
        return not self._marks

    def finds_in_json(self, json_text: str) -> bool:
        """One search of a whole value is far quicker than scrubbing each of its strings."""
        self._refresh()
        return any(secret in json_text for secret in self._as_json)

    def _refresh(self) -> None:
        """An agent may load its keys at any time. Reading the whole environment for each run would be slow."""
        if len(os.environ) == self._variables and time.monotonic() - self._read_at < _FRESH_SECONDS:
            return
        environment = dict(os.environ)
        if environment != self._environment:
            found = {form: mark for secret, mark in self._secrets(environment) for form in _forms(secret)}
            marks = sorted((self._marks | found).items(), key=lambda item: -len(item[0]))  # one may hold another
            self._marks, self._as_json = dict(marks), [dump(form)[1:-1] for form, _ in marks]
        self._environment, self._variables, self._read_at = environment, len(environment), time.monotonic()

    def _secrets(self, environment: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        for name, value in environment.items():
            value = value.strip().encode(errors="replace").decode()
            for password in _URL_PASSWORD.findall(value):
                yield f":{password}@", f":{MARK}@"
            for part in _secret_parts(name, value):
                yield from ((form, MARK) for form in (part, unquote(part)) if not _ORDINARY.fullmatch(form))
            if name in self._named and value:
                yield value.removeprefix("Bearer "), f"[{name}]"  # last, since a part may be the whole
            elif (name in self._keys and len(value) >= _SHORTEST_KEY) or _looks_secret(name, value):
                yield value.removeprefix("Bearer "), MARK


def _secret_parts(name: str, value: str) -> Iterator[str]:
    for pattern in (_URL_PASSWORD, _URL_TOKEN, _SETTING):
        yield from pattern.findall(value)
    if fields := _JSON_FIELD.findall(value):
        with suppress(ValueError):
            yield from (text for field, quoted in fields if _looks_secret(field, text := json.loads(quoted)))
    elif _looks_secret(name, value):  # perhaps a list of keys, or the lines of a long one
        yield from (part for part in re.split(r"[,;\s]+", value) if not part.strip("-").isalpha())


def _looks_secret(name: str, value: str) -> bool:
    if not _SECRET_NAME.search(name) or (_NAME_OF_A_SETTING.search(name) and "WEBHOOK" not in name):
        return False
    return not (_ORDINARY.fullmatch(value) or os.path.exists(value))


def _forms(secret: str) -> set[str]:
    encoded = [quote(secret), quote(secret, safe=""), quote_plus(secret)] if len(secret) >= _SHORTEST_KEY else []
    return {secret, *encoded, repr(secret)[1:-1], dump(secret)[1:-1], json.dumps(secret)[1:-1]}
