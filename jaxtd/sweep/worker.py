"""Inside a worker's process. JAX is imported only once the process is set up for it."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from multiprocessing.connection import Connection

from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError, writing
from jaxtd.runs.directory import Run
from jaxtd.runs.sweep import log_of
from jaxtd.runtime import startup

Failure = str | None


def serve(pipe: Connection) -> None:
    """Answer each config and run with why it failed, or None."""
    startup.own_process()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job begins by ignoring it
    threading.Thread(target=_end_with_the_sweep, daemon=True).start()
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt):
        while True:
            pipe.send(_train(*pipe.recv()))


def _end_with_the_sweep() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _train(config: Config, run: Run) -> Failure:
    try:
        log = log_of(run)
        with writing(log):
            log.parent.mkdir(exist_ok=True)
            with open(log, "ab") as file:
                for stream in (sys.stdout, sys.stderr):
                    stream.flush()
                    os.dup2(file.fileno(), stream.fileno())
        from jaxtd.training.train import fit

        fit(config, run.path)
    except JaxtdError as error:
        print(f"error: {error}", file=sys.stderr)
        return str(error)
    except Exception as error:
        traceback.print_exc()
        return traceback.format_exception_only(error)[0].splitlines()[0]
    return None
