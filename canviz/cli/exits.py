"""How a command ends. Status 1 means that `check` found a fault, so nothing else may give it."""

import errno
import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress

import typer

from canviz.cli.terminal import say
from canviz.errors import InputError, is_out_of_memory

BAD_INPUT = 2
INCOMPLETE = 3  # results were written, but a model is missing from them, or they are elsewhere
CRASHED = 70
INTERRUPTED = 130
PIPE_CLOSED = 141

_REFUSALS = ("ENOSPC", "EDQUOT", "EFBIG", "EROFS", "EACCES", "EPERM", "ENAMETOOLONG", "ELOOP")


def exit_status(command: Callable[[], object]) -> int:
    """Run `command`, say on standard error why it failed if it did, and return the status."""
    try:
        try:
            command()
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except BaseException as error:
        status, message = _verdict(error)
        with suppress(OSError, KeyboardInterrupt):
            if message:
                say(message, error=True)
        _drop_unwritable_output()
        return status
    return 0


def _verdict(error: BaseException) -> tuple[int, str]:
    if isinstance(error, SystemExit):
        # Typer and Rich exit with 1 for a closed pipe or an EOFError, and so may an adapter.
        meant = isinstance(error.__context__, typer.Exit)
        if error.code is None or (isinstance(error.code, int) and (meant or error.code != 1)):
            return error.code or 0, ""
        if error.__context__ is None:
            return CRASHED, f"Error: the command was ended by sys.exit({error.code!r})."
        return _verdict(error.__context__)
    if isinstance(error, BrokenPipeError):
        return PIPE_CLOSED, ""
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED, ""
    if isinstance(error, InputError):
        return BAD_INPUT, f"Error: {error}"
    if isinstance(error, OSError) and errno.errorcode.get(error.errno or 0) in _REFUSALS:
        return BAD_INPUT, f"Error: {error.filename or 'The output'}: {error.strerror}."
    if is_out_of_memory(error):
        return BAD_INPUT, "Error: there is not enough memory for this. Try it on less data."
    details = "".join(traceback.format_exception(error))
    return CRASHED, f"{details}Error: canviz stopped unexpectedly, for the reason above."


def _drop_unwritable_output() -> None:
    """Or Python would try it again as it exits, complain, and change the status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
