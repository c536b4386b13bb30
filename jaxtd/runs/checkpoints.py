"""Checkpoints: `checkpoints/STEP/` holds Orbax arrays and `progress.json`, and appears only when whole.

Arrays are unreplicated host arrays under flat names, so they restore on any number of devices.
"""

import contextlib
import errno
import logging
import math
import os
import re
import shutil
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np
import safetensors.numpy
import xxhash

from jaxtd.errors import JaxtdError, PassingFault, is_passing, writing
from jaxtd.runs import fileio
from jaxtd.runs.record import FORMAT
from jaxtd.runtime import late_errors
from jaxtd.runtime.terminal import amount, warn

if TYPE_CHECKING:
    from orbax.checkpoint import Checkpointer

Arrays = dict[str, np.ndarray]
_WEIGHTS_FILE = "weights.safetensors"  # in a saved model, in place of Orbax's folder


class Progress(NamedTuple):
    step: int = 0
    best_step: int | None = None
    best_score: tuple[float, ...] | None = None  # as the task ranks validations
    since_best: int = 0  # validations


class _ProgressFile(msgspec.Struct):
    format: int
    step: int
    best_step: int | None
    best_score: tuple[float | None, ...] | None  # What is not finite is stored as null.
    since_best: int
    checksums: dict[str, str]


class Checkpoint(NamedTuple):
    progress: Progress
    weights: Arrays
    training: Arrays  # the optimiser's state and the loss scale


def steps(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def has_best(folder: Path) -> bool:
    for step in reversed(steps(folder)):
        with contextlib.suppress(JaxtdError):  # loading says that it is damaged
            return _progress(folder / str(step))[0].best_step is not None
    return False


def load(folder: Path, which: str = "latest", training: bool = False, only: int | None = None) -> Checkpoint:
    """The latest checkpoint that is whole, or the best one that it names."""
    if which not in ("latest", "best"):
        raise JaxtdError(f"The checkpoint is {which!r}, but must be latest or best.")
    if only in steps(folder) and which == "latest":  # A later one belongs to a record that is not written yet.
        return _read(folder / str(only), training)
    for step in reversed(steps(folder)):
        try:
            if which == "latest":
                return _read(folder / str(step), training)
            best = _progress(folder / str(step))[0].best_step
        except PassingFault:
            raise
        except JaxtdError as error:
            warn(f"{error} Trying the one before." if step > steps(folder)[0] else str(error))
            continue
        if best is None:
            raise JaxtdError(f"{folder.parent} was never validated, so it has no best checkpoint. Use the latest.")
        return _read(folder / str(best), training)
    if steps(folder):
        raise JaxtdError(f"Every checkpoint in {folder} is damaged. Restore a copy, or train in another --workdir.")
    raise JaxtdError(f"{folder.parent} has no checkpoint yet. Let it train until its first one.")


def save(folder: Path, checkpoint: Checkpoint, in_use: int | None = None) -> None:
    """Write one, then remove all but it, the one before it, their best, and the one that is `in_use`."""
    progress = checkpoint.progress
    partial = folder / "partial"
    parts = {name: arrays for name in ("weights", "training") if (arrays := getattr(checkpoint, name))}
    with writing(folder, "move the run; its last checkpoint is intact"):
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        try:
            _write(partial, parts)
            sums = {name: checksum(arrays) for name, arrays in parts.items()}
            fileio.write_json(partial / "progress.json", _ProgressFile(FORMAT, *progress, sums))
            for step in steps(folder):
                if step >= progress.step:  # damaged ones, which the run fell back from
                    _remove(folder, step)
            os.rename(partial, folder / str(progress.step))
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        keep = {*steps(folder)[-2:], progress.best_step, in_use}
        for step in steps(folder)[-2:-1]:
            with contextlib.suppress(JaxtdError):
                keep.add(_progress(folder / str(step))[0].best_step)
        for step in set(steps(folder)) - keep:
            _remove(folder, step)


def as_files(checkpoint: Checkpoint) -> dict[str, bytes]:
    """Its weights alone, by their places in a run."""
    step = checkpoint.progress.step
    progress = checkpoint.progress if checkpoint.progress.best_step == step else Progress(step)
    about = _ProgressFile(FORMAT, *progress, {"weights": checksum(checkpoint.weights)})
    weights = {name: np.asarray(array, order="C") for name, array in checkpoint.weights.items()}
    return {
        f"checkpoints/{step}/progress.json": fileio.to_json(about).encode(),
        f"checkpoints/{step}/{_WEIGHTS_FILE}": safetensors.numpy.save(weights),
    }


def keep_only(folder: Path, kept: int) -> None:
    for step in set(steps(folder)) - {kept}:
        _remove(folder, step)


class Saver:
    """Fetches and writes in the background, one at a time. A failure is raised by a later call."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._thread = ThreadPoolExecutor(1, "checkpoint", _yield_cores)
        self._lock = threading.Lock()
        self._pending: list[Future[object]] = [self._thread.submit(_checkpointer)]  # Orbax takes seconds to import

    def save(self, fetch: Callable[[], Checkpoint], is_best: bool) -> None:
        """Never waits. Nothing refers to a checkpoint from before a best one, so those not yet begun are dropped."""
        with self._lock:
            self._pending = [earlier for earlier in self._pending if not (is_best and earlier.cancel())]
            self._pending.append(self._thread.submit(lambda: save(self._folder, fetch())))

    def is_idle(self) -> bool:
        with self._lock:
            while self._pending and self._pending[0].done():
                self._pending.pop(0).result()
            return not self._pending

    def wait(self) -> None:
        while not self.is_idle():
            self._thread.submit(lambda: None).result()

    def close(self) -> None:
        self._thread.shutdown()


def _yield_cores() -> None:
    """The steps and the loader come first. On Linux a priority is a thread's own, and its children's."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.nice(10)


def _checkpointer() -> "Checkpointer":
    import jax
    import orbax.checkpoint as ocp

    # When one array fails, Orbax closes its event loop, to which TensorStore still hands the others' failures.
    late_errors.ignore("BaseEventLoop.call_soon_threadsafe")
    late_errors.ignore_unretrieved("OCDBT database")
    # Each process reads for itself and only the first writes, so none waits for another.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(me, {me}, barrier_sync_key_prefix=f"process{me}")
    # Weights hardly compress, and trying takes the cores from training.
    handler = ocp.PyTreeCheckpointHandler(use_compression=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _write(folder: Path, parts: dict[str, Arrays]) -> None:
    size = sum(array.nbytes for arrays in parts.values() for array in arrays.values())
    if size > shutil.disk_usage(folder).free:
        raise OSError(errno.ENOSPC, f"no space left for a checkpoint of {amount(size)}")
    for name, arrays in parts.items():
        logging.getLogger("absl").addFilter(_is_no_error)  # Orbax logs a failure before it raises it
        try:
            _checkpointer().save(
                folder.absolute() / name, {key.replace("/", "."): array for key, array in arrays.items()}
            )
        except ValueError as error:
            if cause := _system_error(error):
                raise cause from error
            raise
        finally:
            logging.getLogger("absl").removeFilter(_is_no_error)


def _system_error(error: Exception) -> OSError | None:
    """TensorStore reports one only within its message."""
    code = re.search(r"os_error_code='(\d+)'", str(error))
    return OSError(int(code[1]), os.strerror(int(code[1]))) if code else None


def _is_no_error(record: logging.LogRecord) -> bool:
    return record.levelno < logging.ERROR


def _remove(folder: Path, step: int) -> None:
    # Renamed first, so that a kill cannot leave half of one under a step's name.
    shutil.rmtree(folder / "removed", ignore_errors=True)
    shutil.rmtree((folder / str(step)).rename(folder / "removed"))


def checksum(arrays: Arrays) -> str:
    summed = xxhash.xxh3_128()
    for name in sorted(arrays):
        summed.update(np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8).data)
    return summed.hexdigest()


def _progress(path: Path) -> tuple[Progress, dict[str, str]]:
    stored = fileio.read_as(_ProgressFile, path / "progress.json", FORMAT)
    score = tuple(-math.inf if part is None else part for part in stored.best_score or ()) or None
    return Progress(stored.step, stored.best_step, score, stored.since_best), stored.checksums


def _read(path: Path, training: bool) -> Checkpoint:
    progress, sums = _progress(path)
    parts: dict[str, Arrays] = {"training": {}}
    for name in ("weights", "training") if training and "training" in sums else ("weights",):
        try:
            if (path / _WEIGHTS_FILE).exists():
                stored = safetensors.numpy.load_file(path / _WEIGHTS_FILE)
            else:
                stored = _checkpointer().restore(path.absolute() / name)
            parts[name] = {key.replace(".", "/"): np.asarray(array) for key, array in stored.items()}
        except Exception as error:  # Orbax and TensorStore raise many kinds for a damaged file
            if is_passing(cause := _system_error(error) or error):  # Training would delete it as damaged.
                raise PassingFault(f"{path} could not be read just now ({cause!r}). Run the command again.") from error
            raise JaxtdError(f"The checkpoint {path} is damaged ({str(error)[:120]}).") from error
        if checksum(parts[name]) != sums.get(name):
            raise JaxtdError(f"The checkpoint {path} is damaged (its checksum differs).")
    return Checkpoint(progress, **parts)
