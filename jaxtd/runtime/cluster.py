"""A job of several processes: joining it, sharing a node's cards, and leaving."""

import atexit
import contextlib
import math
import os
import signal
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from jaxtd.config.schema import DevicesConfig
from jaxtd.errors import Interrupted, JaxtdError

# A process that sends no heartbeat for this long is taken for dead, which ends the others.
HEARTBEAT_SECONDS = 30


@dataclass
class _Membership:
    joined: bool = False
    failure: int | None = None  # an exit code


_membership = _Membership()


def is_joined() -> bool:
    return _membership.joined


def cards_of_task(config: DevicesConfig, gpus: int) -> list[int] | None:
    """Which of the `gpus` that it sees a Slurm task takes. Left alone, JAX would take one a task."""
    if config.coordinator != "slurm":
        return None
    if "SLURM_STEP_NODELIST" not in os.environ:
        raise JaxtdError("devices.coordinator is slurm, but this is no Slurm step. Start it with srun.")
    if not gpus or "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    chosen = len(config.visible.split(",")) if config.visible else gpus
    if _has_own_cards(gpus):
        return list(range(chosen))
    tasks = _tasks_on_node()
    task = int(os.environ["SLURM_LOCALID"])
    if chosen < tasks or (chosen % tasks and not config.count):
        raise JaxtdError(
            f"{tasks} Slurm tasks cannot share this node's {chosen} GPU(s) equally. Use --ntasks-per-node=1."
        )
    each = chosen // tasks
    return list(range(task * each, (task + 1) * each))


def _has_own_cards(gpus: int) -> bool:
    """Whether Slurm shows each task only the cards that are its own, as under --gpus-per-task."""
    each = os.environ.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2]  # it may name a type, as in v100:4
    on_node = int(os.environ.get("SLURM_GPUS_ON_NODE", 0))
    return "CUDA_VISIBLE_DEVICES" in os.environ and (gpus == 1 or each == str(gpus) or gpus < on_node)


def _tasks_on_node() -> int:
    if "SLURM_GTIDS" in os.environ:
        return len(os.environ["SLURM_GTIDS"].split(","))
    return math.ceil(int(os.environ["SLURM_NTASKS"]) / int(os.environ["SLURM_STEP_NUM_NODES"]))


def join(config: DevicesConfig, cards: list[int] | None) -> None:
    """Wait for the other processes."""
    import jax

    address = None if config.coordinator == "slurm" else config.coordinator
    # The service would take over SIGTERM and only note it, for a question that jaxtd never asks.
    jax.config.update("jax_enable_preemption_service", False)
    with _ending_at_ctrl_c():
        jax.distributed.initialize(
            address,
            config.processes if address else None,
            config.process_id if address else None,
            cards,
            cluster_detection_method="deactivate" if address else "slurm",
            coordinator_bind_address=address if address and address.startswith(("127.", "localhost:")) else None,
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        )
    _membership.joined = True
    atexit.register(_leave)  # the last registered runs first, so before JAX's own


@contextlib.contextmanager
def _ending_at_ctrl_c() -> Iterator[None]:
    """Python's handler would not run until JAX's wait of five minutes is over."""
    before = signal.getsignal(signal.SIGINT)
    if before is not signal.default_int_handler or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def leaving_on_failure() -> Iterator[None]:
    """On exit JAX would wait five minutes for the others, which are dead, or are waiting for this one's step."""
    _membership.failure = None
    try:
        yield
    except Interrupted:  # all processes stop at the same step
        raise
    except KeyboardInterrupt:
        _membership.failure = 128 + signal.SIGINT
        raise
    except Exception as error:
        _membership.failure = 2 if isinstance(error, JaxtdError) else 1
        raise


def _leave() -> None:
    if _membership.failure:
        with contextlib.suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(_membership.failure)
