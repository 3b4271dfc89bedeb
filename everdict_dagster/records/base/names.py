"""Names that become paths, references to versions, and the order of versions."""

import re
from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.record import Text

LATEST = "latest"
DERIVED_VERSION = re.compile(r"[0-9a-f]{12}")
"""That of a spec which names none. It follows from the content, and tells a person nothing."""

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._@+-]{0,198}[A-Za-z0-9_+-])?")
_NAME_RULE = "use up to 200 letters, digits and . _ - + @, starting with a letter or digit"


def is_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None and ".." not in name


def check_name(what: str, name: str) -> str:
    if not is_name(name):
        raise InputError(f"{name!r} cannot name {what}: {_NAME_RULE}.")
    return name


def _identifier(text: str) -> str:
    if not is_name(text) or "@" in text:
        raise ValueError(f"{text!r} is not allowed: {_NAME_RULE.replace(' @', '')}")
    return text


def _version(text: str) -> str:
    if text == LATEST:
        raise ValueError("'latest' refers to a version and cannot be one")
    return _identifier(text)


Identifier = Annotated[Text, AfterValidator(_identifier)]
Version = Annotated[Text, AfterValidator(_version)]


SHARED = "_shared"
"""The workspace whose judges, rubrics and models every other one falls back on."""


def _workspace(text: str) -> str:
    return text if text == SHARED else _identifier(text)


WorkspaceName = Annotated[Text, AfterValidator(_workspace)]


def split_reference(reference: str) -> tuple[str, str]:
    """`id` or `id@version` as (id, version)."""
    name, _, version = reference.partition("@")
    return name, version or LATEST


def latest(versions: Iterable[str]) -> str:
    """The highest by semver (`2` is 2.0.0). Other text ranks under all of those, and the last given wins."""
    if len(given := list(versions)) == 1:
        return given[0]
    import semver

    def rank(numbered: tuple[int, str]) -> tuple[bool, semver.Version, int]:
        position, text = numbered
        try:
            return True, semver.Version.parse(text.removeprefix("v"), optional_minor_and_patch=True), position
        except ValueError:
            return False, semver.Version(0), position

    return max(enumerate(given), key=rank)[1]


def next_version(versions: Iterable[str]) -> str:
    """The next whole number."""
    majors = [int(major) for version in versions if (major := version.partition(".")[0]).isdecimal() and len(major) < 9]
    return f"{max(majors, default=0) + 1}.0.0"


def check_entrypoint(entrypoint: object, example: str) -> object:
    if isinstance(entrypoint, str):
        module, _, function = entrypoint.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), *function.split("."))):
            raise ValueError(f"Expected `module:function`, such as `{example}`, not {entrypoint!r}")
    return entrypoint
