"""All the commands as one, and how it ends."""

import copy
import ctypes
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import typer
from typer.models import CommandInfo

from everdict_dagster.cli import (
    browsing,
    calibrating,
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
from everdict_dagster.records.base.errors import EverdictError, StoppedError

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
    browsing.commands,
    pruning.commands,
    calibrating.commands,
    serving.commands,
):
    app.add_typer(_commands)
app.add_typer(comparing.baseline, name="baseline")
app.add_typer(browsing.dataset, name="dataset")
app.add_typer(judges.commands, name="judge")
app.add_typer(judgments.commands, name="judgments")
app.add_typer(judged_sets.commands, name="judged-set")
app.add_typer(serving.tokens, name="token")
app.add_typer(setup.image, name="image")

_INTERRUPTIONS = (signal.SIGINT, signal.SIGTERM)


class _Interrupted(BaseException):
    """Not a KeyboardInterrupt, which Typer would turn into its own exit status."""


def _interrupt(*_: object) -> NoReturn:
    for interruption in _INTERRUPTIONS:
        signal.signal(interruption, signal.SIG_DFL)  # a second one does not wait
    raise _Interrupted


def _handle_once(interruption: signal.Signals) -> None:
    """Python runs a handler only when it gets the interpreter, which an agent's C code can hold for hours.

    System V's `signal` has the kernel restore the default as it delivers the first, so the second always ends it.
    """
    signal.signal(interruption, _interrupt)
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "sysv_signal"):
        handler_of = ctypes.pythonapi.PyOS_getsig
        handler_of.restype = ctypes.c_void_p
        libc.sysv_signal(interruption, ctypes.c_void_p(handler_of(interruption)))


def handle_interruptions() -> None:
    for interruption in _INTERRUPTIONS:
        _handle_once(interruption)


def run(arguments: Sequence[str]) -> int:
    """One command, to its exit status."""
    try:
        _narrowed(arguments)(arguments, prog_name="everdict")
    except SystemExit as ending:
        return _status_of(ending)
    except shell.GateClosedError:
        return shell.EXIT_GATE
    except _Interrupted:
        shell.say("Interrupted. What was finished is stored; the same command resumes it.")
        return shell.EXIT_STOPPED
    except StoppedError as stop:
        shell.say(str(stop))
        return shell.EXIT_STOPPED
    except EverdictError as error:
        shell.say(f"Error: {error}")
        return shell.EXIT_BAD_INPUT
    except BaseException:
        traceback.print_exc()
        print("This is a fault of everdict's. What was finished is stored.", file=sys.stderr)
    return shell.EXIT_CRASH


def _narrowed(arguments: Sequence[str]) -> typer.Typer:
    """Typer prepares every command that it has, so it gets only the command or the group that is named."""
    narrowed, name = copy.copy(app), next(iter(arguments), None)
    for group in app.registered_groups:
        assert group.typer_instance is not None
        if isinstance(group.name, str):
            narrowed.registered_groups = [group] if group.name == name else []
        else:
            narrowed.registered_groups = []
            narrowed.registered_commands = [
                command for command in group.typer_instance.registered_commands if _name_of(command) == name
            ]
        if narrowed.registered_groups or narrowed.registered_commands:
            return narrowed
    return app


def _name_of(command: CommandInfo) -> str:
    return command.name or getattr(command.callback, "__name__", "")


def _status_of(ending: SystemExit) -> int:
    """Typer ends every command this way, and with 1 if, say, stdout was closed."""
    if ending.code in (0, shell.EXIT_BAD_INPUT):
        return int(ending.code)
    return shell.EXIT_CRASH
