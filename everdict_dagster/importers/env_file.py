"""The `.env` beside the project file."""

import io
import os
import warnings
from dataclasses import dataclass
from pathlib import Path

from everdict_dagster.importers.text import read_text
from everdict_dagster.records.base.errors import EverdictWarning, InputError

FILE_NAME = ".env"


@dataclass(frozen=True)
class _Loaded:
    text: str
    variables: dict[str, str]
    """Those that it put into the environment."""


_loaded: dict[Path, _Loaded] = {}


def load_env_file(folder: Path) -> None:
    """Into the process's environment, where the agent's own SDKs look too. What is set there already wins."""
    path = folder / FILE_NAME
    text = read_text(path) if path.is_file() else ""  # a virtual environment may have the name
    earlier = _loaded.get(path, _Loaded("", {}))
    if text == earlier.text and earlier.variables.keys() <= os.environ.keys():
        return
    from dotenv import dotenv_values, load_dotenv

    if "\0" in text:
        raise InputError(f"{path} holds a NUL character. Save it as UTF-8.")
    for name in _still_set(earlier):  # or a notebook would never see the file's edits
        del os.environ[name]
    for name, value in dotenv_values(stream=io.StringIO(text)).items():
        for other, loaded in _loaded.items():
            if name in _still_set(loaded) and loaded.variables[name] != value:
                warnings.warn(
                    f"{path}: {name} keeps the value that {other} gave it. Open each project in its own process.",
                    EverdictWarning,
                    stacklevel=1,
                )
    before = set(os.environ)
    load_dotenv(stream=io.StringIO(text), override=False)
    _loaded[path] = _Loaded(text, {name: os.environ[name] for name in os.environ.keys() - before})


def _still_set(loaded: _Loaded) -> list[str]:
    return [name for name, value in loaded.variables.items() if os.environ.get(name) == value]
