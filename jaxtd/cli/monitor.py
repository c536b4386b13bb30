import dataclasses
import os
import signal
import subprocess
import sys
import threading
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from jaxtd.cli.arguments import Parser
from jaxtd.cli.printing import print_result
from jaxtd.diagnostics import monitor_view
from jaxtd.errors import JaxtdError
from jaxtd.profiling.gpu_sampler import INTERVAL
from jaxtd.profiling.history import History, card_in_words
from jaxtd.profiling.nvml import NoDriver, Nvml
from jaxtd.runtime.terminal import PLAIN_LINE_SECONDS, say, shown, warn


def declare(parser: Parser) -> None:
    parser.add_argument(
        "--interval", type=float, default=INTERVAL, metavar="S", help=f"seconds between samples [{INTERVAL}]"
    )
    parser.add_argument(
        "--duration", type=float, metavar="S", help="without a command, stop after this long [until Ctrl-C]"
    )
    parser.add_argument("command", nargs="*", metavar="-- COMMAND", help="a program to run and watch")


def run(arguments: Namespace) -> int:
    if not 0.001 <= arguments.interval <= 3600:
        raise JaxtdError(f"--interval is {arguments.interval}, but must be from 0.001 to 3,600 seconds.")
    try:
        nvml = Nvml()
    except NoDriver as error:
        if not arguments.command:
            raise
        warn(f"{error} The command runs unwatched.")
        with _running(arguments, None) as child:
            return _exit_code(child)
    history = History()
    with (
        closing(nvml),
        _display(arguments, history) as (show, console),
        _running(arguments, console) as child,
    ):
        started = time.monotonic()
        with suppress(KeyboardInterrupt):
            while True:
                seconds = time.monotonic() - started
                cards = nvml.cards()
                history.add(seconds, cards)
                print_result(
                    arguments,
                    {"seconds": round(seconds, 3), "gpus": [dataclasses.asdict(card) for card in cards]},
                    "",
                )
                show()
                if child.poll() is not None if child else seconds >= (arguments.duration or float("inf")):
                    break
                time.sleep(arguments.interval)
        code = _exit_code(child)
    summed = history.to_json()
    say(
        "\n".join(
            [
                f"Over {time.monotonic() - started:.1f} s:",
                *map(card_in_words, summed["cards"]),
                summed["advice"],
            ]
        )
    )
    return code


def _exit_code(child: "subprocess.Popen[bytes] | None") -> int:
    code = child.wait() if child else 0
    return code if code >= 0 else 128 - code


@contextmanager
def _display(arguments: Namespace, history: History) -> Iterator[tuple[Callable[[], None], Console | None]]:
    """A live view on a terminal; elsewhere, a line now and then."""
    console = Console(stderr=True)
    drawn = 0.0
    live = Live(console=console, auto_refresh=False) if sys.stderr.isatty() and not arguments.json else None

    def show() -> None:
        nonlocal drawn
        if arguments.json or time.monotonic() - drawn < (0.2 if live else PLAIN_LINE_SECONDS):
            return
        drawn = time.monotonic()
        if live:
            live.update(
                monitor_view.draw(history, console.width, console.options.ascii_only or console.legacy_windows),
                refresh=True,
            )
        else:
            say(
                "load "
                + "  ".join(f"GPU {i}: {shown(t.card.utilisation, 'd', '%')}" for i, t in history.of_cards.items())
            )

    if live:
        with live:
            yield show, console
    else:
        yield show, None


@contextmanager
def _running(arguments: Namespace, console: Console | None) -> Iterator["subprocess.Popen[bytes] | None"]:
    """Start the command. Under a live view, what it prints to the terminal goes above the view."""
    if not arguments.command:
        yield None
        return
    piped = subprocess.PIPE if console else None
    stdout = sys.stderr if arguments.json else piped if sys.__stdout__ and sys.__stdout__.isatty() else None
    try:
        child = subprocess.Popen(
            arguments.command,
            stdout=stdout,
            stderr=piped,
            env={"PYTHONUNBUFFERED": "1", **os.environ} if console else None,
        )
    except OSError as error:
        raise JaxtdError(
            f"Cannot run {arguments.command[0]}: {error.strerror}. Check the command after `--`."
        ) from error
    relays = [
        threading.Thread(target=_relay, args=(pipe, console), daemon=True)
        for pipe in (child.stdout, child.stderr)
        if pipe
    ]
    for relay in relays:
        relay.start()
    # Ctrl-C reaches the program directly, and the summary follows its end.
    before = (
        signal.signal(signal.SIGINT, lambda *_: None),
        signal.signal(signal.SIGTERM, lambda *_: child.terminate()),
    )
    try:
        yield child
    finally:
        signal.signal(signal.SIGINT, before[0])
        signal.signal(signal.SIGTERM, before[1])
        for relay in relays:
            relay.join(timeout=1)


def _relay(pipe: IO[bytes], console: Console) -> None:
    for line in pipe:
        # A progress bar redraws itself after a carriage return; its last state is kept.
        console.print(Text.from_ansi(line.decode(errors="replace").rstrip().rpartition("\r")[2]), soft_wrap=True)
