"""The one exception that is shown to users as a line of text."""

from pydantic import ValidationError


class InputError(Exception):
    """A file, option or argument that canviz cannot use. The message names the cause."""


def first_problem(error: ValidationError) -> str:
    """One line for a pydantic failure, leading with the offending key."""
    problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = "no such option"
    return f"{key}: {message}" if key else message
