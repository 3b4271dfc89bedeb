"""What the commands share: their common options, opening the project, and printing."""

import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from everdict_dagster.cli import garbage
from everdict_dagster.records.base.errors import InputError

if TYPE_CHECKING:
    from everdict_dagster.project import Project
    from everdict_dagster.reports.page import Page

EXIT_GATE, EXIT_BAD_INPUT, EXIT_STOPPED, EXIT_CRASH = 1, 2, 3, 4
_SECONDS_BETWEEN_LINES = 10

ProjectOption = Annotated[
    Path | None, typer.Option("--project", "-p", help="everdict.yaml, or its folder. Default: the current folder.")
]
RuntimeOption = Annotated[
    str | None, typer.Option(help="Where code runs: docker, local (no container), or a runtime of the project.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SuiteArgument = Annotated[str, typer.Argument(metavar="SUITE")]


@dataclass
class _Command:
    """The command that is running: the options given before its name, and the stdout that it has taken."""

    project: Path | None = None
    runtime: str | None = None
    as_json: bool = False
    output: TextIO | None = None


_command = _Command()


class GateClosedError(Exception):
    """The only way to exit with EXIT_GATE, which Python, Typer and Rich all use for failures of their own."""


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("everdict-dagster"))
        raise typer.Exit


def before_command(
    context: typer.Context,
    project: ProjectOption = None,
    runtime: RuntimeOption = None,
    as_json: JsonOption = False,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    global _command
    _command = _Command(project, runtime, as_json)
    context.call_on_close(_close_output)
    context.with_resource(_notices_on_stderr())


@contextmanager
def _notices_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("everdict_dagster"), logging.StreamHandler()
    level, show_warning = logger.level, warnings.showwarning
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        warnings.showwarning = show_warning


def output() -> TextIO:
    """The real stdout. From here on, whatever an agent or its children print goes to stderr."""
    if _command.output is None:
        sys.stdout.flush()
        _command.output = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
    return _command.output


def _close_output() -> None:
    """Stdout is not handed back, since an agent's thread that was given up on may print until the process exits."""
    if _command.output is not None:
        _command.output.close()


def open_project(
    path: Path | None,
    runtime: str | None = None,
    *,
    optional: bool = False,
    workspace: str | None = None,
    keep_stdout: bool = False,
) -> "Project":
    """With `optional`, a folder that has no project file gives an empty project."""
    from everdict_dagster.project import Project, load_project

    garbage.pass_over_imports()
    if not keep_stdout:
        output()
    path = path or _command.project
    runtime = runtime or _command.runtime
    if optional and path is None and not Path("everdict.yaml").exists():
        return Project({}, runtime=runtime)
    return load_project(
        path or ".", runtime=runtime, workspace=workspace, progress=_bar if sys.stderr.isatty() else _lines
    )


@contextmanager
def _bar(title: str, total: int) -> Iterator[Callable[[], None]]:
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with progress.Progress(progress.TextColumn(title), *columns, console=Console(stderr=True)) as bars:
        task = bars.add_task(title, total=total)
        yield lambda: bars.advance(task)


@contextmanager
def _lines(title: str, total: int) -> Iterator[Callable[[], None]]:
    """For a log, where a bar would be noise."""
    done, said = 0, time.monotonic()

    def advance() -> None:
        nonlocal done, said
        done += 1
        if done == total or time.monotonic() - said > _SECONDS_BETWEEN_LINES:
            said = time.monotonic()
            print(f"{title}: {done:,} of {total:,}", file=sys.stderr)

    yield advance


def say(message: str) -> None:
    from everdict_dagster.reports.page import printable

    print(printable(message), file=sys.stderr)


def wants_json(as_json: bool) -> bool:
    """The option may also stand before the command's name."""
    return as_json or _command.as_json


def show(as_json: bool, value: object, page: "Callable[[], Page]") -> None:
    """`value` is a record, a list of records, or JSON."""
    stream = output()
    if wants_json(as_json):
        from pydantic_core import to_jsonable_python

        print(json.dumps(to_jsonable_python(_dumped(value), inf_nan_mode="null"), indent=2), file=stream)
    else:
        from rich.console import Console

        from everdict_dagster.reports.terminal import print_page

        print_page(Console(file=stream, width=None if stream.isatty() else 160), page())
    stream.flush()


def _dumped(value: object) -> object:
    """Older Pydantic cannot dump a record whose class is not built yet, except through the record's own method."""
    from pydantic import BaseModel

    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, dict):
        return {key: _dumped(item) for key, item in value.items()}
    return list(map(_dumped, value)) if isinstance(value, list | tuple) else value


def show_lines(as_json: bool, value: object, *lines: str) -> None:
    from everdict_dagster.reports.page import Page

    show(as_json, value, lambda: Page("", lines))


def pairs(option: str, given: Sequence[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not (equals and name):
            raise InputError(f"{option} takes NAME=VALUE, not {text!r}.")
        if found.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name!r} twice.")
    return found
