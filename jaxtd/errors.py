"""What goes wrong through no fault of the code, and how it is worded."""

import difflib
import errno
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import TypeVar

T = TypeVar("T")
# The system's errors that say nothing of the file: it is short of something, or a network disk does not answer.
_SHORTAGES = (errno.EINTR, errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOLCK)
_NO_ANSWER = (errno.EBUSY, errno.ETIMEDOUT, errno.ESTALE, errno.ENOTCONN, errno.ECONNRESET, errno.EHOSTDOWN)
_PAUSES = (0.0, 0.05, 0.5)  # the seconds before each further try


class JaxtdError(Exception):
    """A problem that the user can mend. The message names the cause and the fix."""


class PassingFault(JaxtdError):
    """A clip could not be read just now, which is no reason to leave it out."""


class BadClip(JaxtdError):
    """One clip cannot be used; the others may be fine.

    Readers make one of whatever their library raises. If that was a passing fault, a `PassingFault` is raised instead.
    """

    def __init__(self, name: str, reason: str) -> None:
        fault = sys.exception()
        if isinstance(fault, PassingFault):
            raise fault
        if is_passing(fault):
            raise PassingFault(
                f"{name} could not be read just now ({fault!r:.200}). Run the command again, with fewer other programs "
                "or a smaller --data.workers. If it is always this file, it may be damaged: leave it out."
            ) from fault
        super().__init__(f"{name}: {reason}")
        self.name = name
        self.reason = reason


class MissingClip(BadClip):
    """Its file is not there."""


class Interrupted(KeyboardInterrupt):
    """Training stopped at a signal, after writing a checkpoint."""

    def __init__(self, signal: int) -> None:
        super().__init__()
        self.signal = signal


def is_passing(error: BaseException | None) -> bool:
    """Whether it lies with the machine or the interpreter, and not with what was being read."""
    if isinstance(error, OSError):
        return error.errno in _SHORTAGES + _NO_ANSWER
    return isinstance(error, SystemError | MemoryError)


def with_retries(work: Callable[[], T]) -> T:
    """Try again, a few times, after a passing fault."""
    for pause in _PAUSES:
        try:
            return work()
        except Exception as error:
            if not (isinstance(error, PassingFault) or is_passing(error)):
                raise
        time.sleep(pause)
    return work()


def did_you_mean(word: str, known: Iterable[str], prefix: str = "") -> str:
    near = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {prefix}{near[0]}?" if near else ""


def look_up(setting: str, name: object, known: Mapping[str, T], otherwise: str = "") -> T:
    """The entry of a registry that `setting` names."""
    if name not in known:
        choices = " or ".join(filter(None, [*known, otherwise]))
        raise JaxtdError(f"{setting} is {name!r}, but must be {choices}.{did_you_mean(str(name), known)}")
    return known[str(name)]


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some(names: Sequence[str], most: int = 3) -> str:
    """The first few of `names`, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


@contextmanager
def writing(path: str | PathLike[str], otherwise: str = "choose another place") -> Iterator[None]:
    """Turn a failure to write under `path` into advice."""
    try:
        yield
    except OSError as error:
        fix = "Free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Make it writable"
        raise JaxtdError(f"Cannot write to {path}: {error.strerror or error}. {fix}, or {otherwise}.") from error
