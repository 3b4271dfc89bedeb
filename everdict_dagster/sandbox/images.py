"""Judge images: python3, node and both model SDKs on a base."""

import io
import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from everdict_dagster.records.base.errors import SetupError

DEFAULT_IMAGE = "everdict-judge:1"
DEFAULT_BASE = "python:3.15-slim"
BASE_VARIABLE = "EVERDICT_BASE_IMAGE"

# Each step installs only what the base lacks, so a base that has it all needs no network.
_SYSTEM = """
need=""
command -v python3 >/dev/null || need="$need python3"
python3 -m pip --version >/dev/null 2>&1 || need="$need python3-pip"
command -v node >/dev/null || need="$need nodejs"
command -v git >/dev/null || need="$need git"
[ -z "$need" ] || {
  if command -v apk >/dev/null; then apk add --no-cache $(echo $need | sed s/python3-pip/py3-pip/)
  else apt-get update && apt-get install -y --no-install-recommends ca-certificates $need && rm -rf /var/lib/apt/lists/*
  fi
}"""
# /node_modules is found from any folder, but npm fails when its project is the root itself.
_NPM = """
mkdir -p /tmp/npm /node_modules
npm install --prefix /tmp/npm --cache /tmp/npm/cache --no-audit --no-update-notifier -- "$@"
cp -a /tmp/npm/node_modules/. /node_modules
rm -r /tmp/npm"""
# The root is read-only when judges run, so bytecode that is not there now is compiled again on each start.
_BYTECODE = "python3 -m compileall -q -j 0 $(python3 -c 'import sys; print(*sys.path[1:])') >/dev/null || true"


def default_base() -> str:
    return os.environ.get(BASE_VARIABLE) or DEFAULT_BASE


def dockerfile(base: str, pip: Sequence[str] = (), npm: Sequence[str] = ()) -> str:
    if not base or any(character.isspace() for character in base):
        raise SetupError(f"{base!r} is not the name of an image.")
    install = ["env", "PIP_BREAK_SYSTEM_PACKAGES=1", "python3", "-m", "pip", "install", "--no-cache-dir", "--"]
    steps = [["sh", "-ec", _SYSTEM], [*install, "anthropic", "openai", *pip], ["sh", "-c", _BYTECODE]]
    if npm:
        steps.append(
            ["sh", "-ec", "command -v npm || apk add --no-cache npm || (apt-get update && apt-get install -y npm)"]
        )
        steps.append(["sh", "-ec", _NPM, "sh", *npm])
    return "\n".join([f"FROM {base}", "USER root", *(f"RUN {json.dumps(step)}" for step in steps)])


def _error_in(entry: dict[str, Any]) -> str:
    """The engine tells of a failure in its progress, after it has answered 200."""
    return str(entry.get("error") or entry.get("errorDetail", {}).get("message") or "").strip()


def pull(api: Any, image: str) -> None:
    for entry in api.pull(image, stream=True, decode=True):
        if error := _error_in(entry):
            raise SetupError(f"Docker cannot pull the image {image}: {error}")


def bake(api: Any, recipe: str, tag: str, *, network: str | None, log: Callable[[str], None]) -> None:
    said: list[str] = []
    build = api.build(fileobj=io.BytesIO(recipe.encode()), tag=tag, forcerm=True, network_mode=network, decode=True)
    for entry in build:
        if error := _error_in(entry):
            raise SetupError(
                f"Cannot bake the image {tag}: {error}\n{''.join(said[-5:])}"
                f"To start from another base, run `everdict image bake --base IMAGE` or set {BASE_VARIABLE}."
            )
        if line := entry.get("stream"):
            said.append(line)
            log(line)
