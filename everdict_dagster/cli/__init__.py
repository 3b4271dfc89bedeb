"""The `everdict` command. Commands import the rest of the package when they run, so that `--help` is quick."""

import atexit
import gc
import signal
import sys
from typing import NoReturn

import typer

from everdict_dagster.cli import (
    comparing,
    evaluating,
    judged_sets,
    judges,
    judgments,
    pruning,
    reading,
    serving,
    setup,
    shell,
)
from everdict_dagster.records.errors import EverdictError, StoppedError

app = typer.Typer(
    help="Tells you whether your AI agent got better or worse.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(shell.before_command)
for _commands in (
    setup.commands,
    evaluating.commands,
    comparing.commands,
    reading.commands,
    pruning.commands,
    judged_sets.calibration,
    serving.commands,
):
    app.add_typer(_commands)
app.add_typer(comparing.baseline, name="baseline")
app.add_typer(judges.commands, name="judge")
app.add_typer(judgments.commands, name="judgments")
app.add_typer(judged_sets.commands, name="judged-set")
app.add_typer(serving.tokens, name="token")
app.add_typer(setup.image, name="image")


class _Interrupted(BaseException):
    """Not a KeyboardInterrupt, which Typer would turn into its own exit status."""


def _interrupt(*_: object) -> NoReturn:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C does not wait
    raise _Interrupted


def main() -> None:
    # Importing makes many objects and little garbage, and nothing needs collecting at exit: a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for interruption in (signal.SIGINT, signal.SIGTERM):
        signal.signal(interruption, _interrupt)
    try:
        app(prog_name="everdict")
    except _Interrupted:
        shell.say("Interrupted. What was finished is stored; the same command resumes it.")
        sys.exit(shell.EXIT_STOPPED)
    except EverdictError as error:
        stopped = isinstance(error, StoppedError)
        shell.say(str(error) if stopped else f"Error: {error}")
        sys.exit(shell.EXIT_STOPPED if stopped else shell.EXIT_BAD_INPUT)
