"""Inside a worker's process. JAX is imported only once the process is set up for it."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection

from jaxtd.config import custom
from jaxtd.errors import JaxtdError, writing
from jaxtd.runs.sweep import log_of
from jaxtd.runtime import startup
from jaxtd.sweep.grid import GridPoint

Failure = str | None


def serve(pipe: Connection) -> None:
    """Answer each point with why it failed, or None."""
    startup.own_process()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job begins by ignoring it
    threading.Thread(target=_end_with_the_sweep, daemon=True).start()
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        while True:
            pipe.send(_train(*pipe.recv()))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The sweep passes on the Ctrl-C that the terminal has sent too.


def _end_with_the_sweep() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _train(point: GridPoint, code: list[tuple[str, str]]) -> Failure:
    try:
        log = log_of(point.run)
        with writing(log):
            log.parent.mkdir(exist_ok=True)
            with open(log, "ab") as file:
                for stream in (sys.stdout, sys.stderr):
                    stream.flush()
                    os.dup2(file.fileno(), stream.fileno())
        started = time.perf_counter()
        from jaxtd.training.plan import make_plan
        from jaxtd.training.train import fit_since

        for source, name in code:
            custom.defined_by(source, name)
        with startup.explaining_failures():
            fit_since(started, make_plan(point.config), point.run.path)
    except JaxtdError as error:
        print(f"error: {error}", file=sys.stderr)
        return str(error)
    except Exception as error:
        traceback.print_exc()
        return traceback.format_exception_only(error)[0].splitlines()[0]
    return None
