"""Messages and progress on standard error: a live bar on a terminal, plain lines elsewhere.

A notebook gets a bar of its own, and messages on standard output, since it paints the other red.
"""

import functools
import html
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

PLAIN_LINE_SECONDS = 5.0
NOTEBOOK_SECONDS = 0.25  # between two drawings of its bar
Show = Callable[[int, str, bool], None]
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
Watch = Callable[[str, int], Callable[[int], None]]  # from the title and total of a progress to what takes its counts
_overall: list[Watch] = []
_unmentioned: list[str] = []


@functools.cache
def _in_notebook() -> bool:
    return Console().is_jupyter


@functools.cache
def _console() -> Console:
    return Console(
        stderr=not _in_notebook(), force_jupyter=False, markup=False, highlight=False, emoji=False, soft_wrap=True
    )


def printable(text: str) -> str:
    """`text` without the control codes and undecodable bytes that a file's name can hold."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def say(message: str) -> None:
    if lines := [line for line in message.split("\n") if not any(name in line for name in _unmentioned)]:
        _console().print(printable("\n".join(lines)))


@contextmanager
def without_lines_on(name: str) -> Iterator[None]:
    """For the name of a temporary folder, which will be gone before anyone could look."""
    _unmentioned.append(name)
    try:
        yield
    finally:
        _unmentioned.remove(name)


def warn(message: str) -> None:
    _console().print(printable(f"warning: {message}"), style="yellow")
    if (collected := _collected.get()) is not None:
        collected.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """The list gets those that this thread gives, which are still shown."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def amount(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            digits = 1 if size < 100 and unit != "B" else 0
            return f"{size:.{digits}f} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"


def aligned(table: Sequence[Sequence[str]], are_figures: bool = False) -> list[str]:
    """Figures stand to the right, after a first column of names. Chinese letters are two cells wide."""
    widths = [max(map(cell_len, column)) for column in zip(*table)]

    def padded(place: int, cell: str) -> str:
        gap = " " * (widths[place] - cell_len(cell))
        return gap + cell if are_figures and place else cell + gap

    return ["  ".join(padded(place, cell) for place, cell in enumerate(row)).rstrip() for row in table]


def shown(value: float | None, spec: str, unit: str = "") -> str:
    """A measurement, or "n/a" for one that was not made."""
    return "n/a" if value is None else f"{value:{spec}}{unit}"


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yields `update(done, detail="", line=False)`. `line` marks one to keep: as a plain line, or a notebook's bar."""
    if _overall:
        reached = _overall[-1](title, total)
        yield lambda count, detail="", line=False: reached(count)
        return
    first: list[tuple[float, int]] = []  # the first update, which may have waited for a compilation
    with _display()(title, total, done) as show:

        def update(count: int, detail: str = "", line: bool = False) -> None:
            now = time.monotonic()
            first[:] = first or [(now, count)]
            since, before = first[0]
            if count > before:
                left = timedelta(seconds=round((now - since) * (total - count) / (count - before)))
                detail = f"{detail}  {left} left".strip()
            show(count, detail, line)

        yield update


@contextmanager
def overall(started: float, seconds: float, watch: Watch) -> Iterator[Callable[[str], None]]:
    """One display for a command that has so long. Within it, `progress` only tells `watch`."""
    with _display()("seconds", round(seconds), 0) as show:

        def doing(what: str) -> None:
            used = min(round(time.perf_counter() - started), round(seconds))
            show(used, f"{what}; at most {timedelta(seconds=round(seconds) - used)} left", False)

        _overall.append(watch)
        try:
            yield doing
        finally:
            _overall.pop()


def _display() -> Callable[[str, int, int], AbstractContextManager[Show]]:
    return _notebook_bar if _in_notebook() else _bar if sys.stderr.isatty() and _console().is_interactive else _lines


@contextmanager
def _bar(title: str, total: int, done: int) -> Iterator[Show]:
    text = TextColumn("{task.description}", markup=False)
    columns = TextColumn(title), BarColumn(bar_width=None), MofNCompleteColumn(), text
    bar = Progress(*columns, console=_console(), transient=True)
    task = bar.add_task("", total=total, completed=done)
    with bar:
        yield lambda count, detail, line: bar.update(task, completed=count, description=detail)


@contextmanager
def _lines(title: str, total: int, done: int) -> Iterator[Show]:
    printed = time.monotonic()

    def show(count: int, detail: str, line: bool) -> None:
        nonlocal printed
        if line or time.monotonic() - printed > PLAIN_LINE_SECONDS:
            printed = time.monotonic()
            say(f"{title} {count}/{total}  {detail}")

    yield show


@contextmanager
def _notebook_bar(title: str, total: int, done: int) -> Iterator[Show]:
    """Plain HTML, since rich's own bar needs ipywidgets there."""
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    latest = (done, "")
    sent = time.monotonic()
    keep = False

    def drawn(count: int, detail: str) -> dict[str, str]:
        text = f"{title} {count}/{total}  {detail}"
        bar = f'<progress value="{count}" max="{total}"></progress> <code>{html.escape(text)}</code>'
        return {"text/plain": text, "text/html": bar}

    def show(count: int, detail: str, line: bool) -> None:
        nonlocal latest, sent, keep
        latest = (count, detail)
        keep = keep or line
        if time.monotonic() - sent > NOTEBOOK_SECONDS:
            sent = time.monotonic()
            handle.update(drawn(*latest), raw=True)

    if total:
        handle.display(drawn(*latest), raw=True)
    try:
        yield show
    finally:
        if total:
            handle.update(drawn(*latest) if keep else {"text/plain": "", "text/html": ""}, raw=True)
