"""Filling `{name}` slots in one pass, so that text which holds a slot's name stays text."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

SLOT = re.compile(r"\{([A-Za-z_][A-Za-z0-9_-]*)\}")
_BRACES = re.compile(r"\{([^\W\d][\w -]*)\}")
_LATEX = re.compile(r"(?:\\[A-Za-z]+|(?<=[A-Za-z0-9)])[_^])(?:\{(?:[^{}]|\{[^{}]*\})*\})+")


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """`Case ID`, `case_id` and `caseId` are one column."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def fill_slots(template: str, values: Mapping[str, str], slot: re.Pattern[str] = SLOT) -> str:
    """A name without a value stays as typed."""
    return slot.sub(lambda match: values.get(match[1], match[0]), template)


class Template:
    """A prompt whose slots are filled by built-in names, and else by a case's columns."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names = list(dict.fromkeys(match[1] for match in _BRACES.finditer(text)))
        self._open = {match.start(): match[1] for match in _outside_latex(text)}
        self.column_keys = set(map(column_key, self._open.values()))
        self.required = list(dict.fromkeys(name for at, name in self._open.items() if _is_a_slot(text, at, name)))
        """The names that cannot be meant as text, so that something must fill them."""

    def fill(self, built_in: Mapping[str, str], columns: Mapping[str, str]) -> str:
        """`columns` is by `column_key`."""

        def value(match: re.Match[str]) -> str:
            if match[1] in built_in:
                return built_in[match[1]]
            return columns.get(column_key(match[1]), match[0]) if match.start() in self._open else match[0]

        return _BRACES.sub(value, self.text)


@lru_cache(maxsize=256)
def template_of(text: str) -> Template:
    return Template(text)


def _outside_latex(text: str) -> Iterator[re.Match[str]]:
    return _BRACES.finditer(_LATEX.sub(lambda match: " " * len(match[0]), text))


def _is_a_slot(text: str, start: int, name: str) -> bool:
    """`{two words}`, `${NAME}` and `{{name}}` may be text."""
    is_doubled = text.endswith("{", 0, start) and text.startswith("}}", start + len(name) + 1)
    return not (" " in name or is_doubled or text.endswith("$", 0, start))
