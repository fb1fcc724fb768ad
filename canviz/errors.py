"""The exceptions that are shown to users as a line of text."""

import re

from pydantic import ValidationError
from pydantic_core import ErrorDetails

# Pydantic adds the branch of a union that it tried to the key, such as "dict[str,int]".
_UNION_BRANCH = re.compile(r"constrained-\w+|[\w-]+\[.*\]")


class InputError(Exception):
    """A file, option or argument that canviz cannot use. The message names the cause."""


class WriteError(InputError):
    """The disk refused a write: it is full or read-only, say."""

    @classmethod
    def of(cls, path: object, cause: Exception) -> WriteError:
        """The error for `path`, with the system's reason from `cause`."""
        return cls(f"{path} could not be written: {getattr(cause, 'strerror', None) or cause}.")


def first_problem(error: ValidationError) -> str:
    """One line for a pydantic failure, leading with the offending key."""
    problems = error.errors()
    problem = problems[0]
    if _misses_branch(problem):
        # Another branch of the union may take this type of value, and know what is wrong with it.
        option = problem["loc"][:-1]
        tried = (other for other in problems if other["loc"][: len(option)] == option)
        problem = next((other for other in tried if not _misses_branch(other)), problem)
    key = ".".join(str(part) for part in problem["loc"] if not _UNION_BRANCH.fullmatch(str(part)))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        message = "no such option"
    return f"{key}: {message}" if key else message


def is_out_of_memory(error: BaseException) -> bool:
    """Whether `error` is a failed allocation. Torch reports one as a plain RuntimeError."""
    said = re.search("out of memory|can't allocate memory|not enough memory|bad_alloc", str(error))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and bool(said))


def _misses_branch(problem: ErrorDetails) -> bool:
    """Whether the value is merely of another type than this branch of a union takes."""
    last = str(problem["loc"][-1]) if problem["loc"] else ""
    return problem["type"].endswith("_type") and bool(_UNION_BRANCH.fullmatch(last))
