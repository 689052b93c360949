"""The exceptions and the warning that users are expected to handle.

Messages name Python parameters in backticks, as `name` or `name=literal`, where a field of a
parameter is written `roles.ignore`. The CLI translates these to its flags.
"""

import errno
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# C0, DEL, C1, the line and paragraph separators, and the bidirectional controls.
_CONTROL_CHARACTERS = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"
)


class _PrintableError(Exception):
    """An exception whose message is safe to print, whatever file names or values it quotes."""

    def __str__(self) -> str:
        return escape_line(super().__str__())


class InputError(_PrintableError, ValueError):
    """A file, column, setting or model directory is invalid. The message names the cause."""


class NotPublished(Exception):
    """The new model is clearly worse than the newest version or a baseline. It is in `path`."""

    def __init__(self, message: str, path: Path) -> None:
        super().__init__(message, path)
        self.path = path

    def __str__(self) -> str:
        return escape_line(str(self.args[0]))


class WorkerLostError(ConnectionError):
    """Another worker of the cluster stopped or is unreachable."""


class InputWarning(_PrintableError, UserWarning):
    """The input is unusual but usable. The message says how it was interpreted."""


def escape_line(text: str) -> str:
    """Replaces control characters, including newlines, so that data cannot drive a terminal."""
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def format_argument(parameter: str, value: object) -> str:
    """Formats an argument for a message, so that the CLI can translate it to a flag.

    Args:
        parameter: Such as `"kinds"` or `"roles.ignore"`.
        value: A Python literal: a string, a number, a boolean, or a list or dict of them.
    """
    return f"`{parameter}={value!r}`"


@contextmanager
def translate_disk_errors(directory: Path) -> Iterator[None]:
    """Raises `InputError` if the block fails because the disk of `directory` is full.

    TensorFlow, HDF5 and Arrow use different exception types, so the message is matched.
    """
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if any(os.strerror(code) in str(cause) for code in (errno.ENOSPC, errno.EDQUOT)):
                raise InputError(
                    f"The disk of {directory} is full. Free some space, and run the same command "
                    "again. No published version was changed."
                ) from None
            cause = cause.__context__ if not isinstance(cause, InputError) else None
        raise


@contextmanager
def deduplicate_warnings(seen: set[str]) -> Iterator[None]:
    """Suppresses the block's warnings that are in `seen`, and adds the others to it.

    Two messages are equal if they differ only in their counts or example values.
    """
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield
    for warning in caught:
        key = re.sub(r"(?<=\s)\d[\d,.]*|(such as|as with) .*", "", str(warning.message))
        if key not in seen:
            seen.add(key)
            warnings.warn(warning.message, stacklevel=2)
