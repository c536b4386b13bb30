"""`jaxtd COMMAND`. Each command's module parses, calls and prints, and imports JAX only when it runs."""

import atexit
import contextlib
import gc
import importlib
import io
import os
import sys
import time
from collections.abc import Sequence

from jaxtd import __version__
from jaxtd.cli.arguments import Parser
from jaxtd.errors import Interrupted, JaxtdError, did_you_mean
from jaxtd.runtime import startup
from jaxtd.runtime.terminal import printable

COMMANDS = {
    "train": "learn from labelled videos or tracks; the same command again resumes",
    "sweep": "train recipes over settings, folds and seeds, and rank them",
    "eval": "score a trained model",
    "score": "say how well coders, or two lists of labels in time, agree",
    "predict": "label new clips, or find events in long recordings",
    "bouts": "count and time each label's bouts, and draw ethograms",
    "review": "list the labels most likely to be wrong, and what to label next",
    "embed": "write clips' features, for clustering or another model",
    "example": "make recordings and labels for the tutorial",
    "inspect": "say what a data set holds",
    "prepare": "decode the videos into the cache, ahead of training",
    "cache": "show, prune or clear the cache",
    "doctor": "check the machine; with a config, find the bottleneck",
    "monitor": "watch the GPUs, under any program",
    "report": "write one HTML page about one run or several",
    "import": "turn a saved Keras model into a run",
    "export": "write a run's model for use without jaxtd",
}


def main(argv: Sequence[str] | None = None) -> int:
    started = time.perf_counter()
    startup.own_process()
    atexit.register(gc.freeze)  # Collecting JAX's modules on the way out would take a fifth of a second.
    if isinstance(sys.stdout, io.TextIOWrapper):  # names in any script, on any terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in ("-h", "--help", "--version"):
        listed = "\n".join(f"  {command:9}{does}" for command, does in COMMANDS.items())
        print(f"jaxtd {__version__}" if name == "--version" else f"usage: jaxtd COMMAND [--help]\n\n{listed}")
        return 0
    try:
        if name not in COMMANDS:
            raise JaxtdError(f"There is no command {name}.{did_you_mean(name, COMMANDS)} `jaxtd --help` lists them.")
        command = importlib.import_module(f"jaxtd.cli.{'import_keras' if name == 'import' else name}")
        parser = Parser(f"jaxtd {name}", COMMANDS[name])
        command.declare(parser)
        arguments = parser.read(rest)
        arguments.started = started
        arguments.stdout = sys.stdout
        # Whatever a config file or a library prints must not end up in the JSON.
        with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
            return command.run(arguments) or 0
    except JaxtdError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:  # as where the monitor alone was installed
        print(f"error: {error}. Install it, or jaxtd with all that it needs: pip install .", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        return 128 + (stop.signal if isinstance(stop, Interrupted) else 2)
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
