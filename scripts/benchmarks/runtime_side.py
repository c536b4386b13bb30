"""ONNX Runtime and OpenVINO on the file that torch_encoder_side.py saved, each in its fastest arrangement."""

import functools
import importlib.metadata
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import Work, serve, take_turns

CORES = len(os.sched_getaffinity(0))
Run = Callable[[np.ndarray], np.ndarray]
_pool = ThreadPoolExecutor(CORES)


def _onnxruntime(path: str, shape: tuple[int, ...], streams: int) -> list[Run]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES // streams
    options.add_free_dimension_override_by_name("n", shape[0])
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the next side's turn
    session = onnxruntime.InferenceSession(path, options)
    return [lambda part: session.run(None, {"images": part})[0]] * streams


def _openvino(path: str, shape: tuple[int, ...], streams: int, **precision: str) -> list[Run]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it then reports nothing
    import openvino

    core = openvino.Core()
    (model := core.read_model(path)).reshape(list(shape))
    options = {"INFERENCE_NUM_THREADS": CORES, "NUM_STREAMS": str(streams), "ENABLE_HYPER_THREADING": True}
    compiled = core.compile_model(model, "CPU", options | precision)
    requests = [compiled.create_infer_request() for _ in range(streams)]
    return [lambda part, own=own: own.infer(part, share_inputs=True)[0] for own in requests]


RUNTIMES = {
    "onnxruntime": _onnxruntime,
    "openvino": _openvino,
    "openvino float32": functools.partial(_openvino, INFERENCE_PRECISION_HINT="f32"),
}


def _encode(runs: list[Run], batch: int, images: np.ndarray) -> np.ndarray:
    def share(run: Run, own: np.ndarray) -> np.ndarray:
        return np.concatenate([run(own[first : first + batch]) for first in range(0, len(own), batch)])

    return np.concatenate(list(_pool.map(share, runs, np.split(images, len(runs)))))


def _seconds_a_frame(runs: list[Run], batch: int, images: np.ndarray) -> float:
    """The best of a few calls, each with one batch for each stream."""
    few = images[: batch * len(runs)]
    runs[0](few[:batch])  # OpenVINO can deadlock if two threads make its first call at once.
    times: list[float] = []
    while len(times) < 2 or sum(times) < 0.3:
        started = time.perf_counter()
        _encode(runs, batch, few)
        times.append(time.perf_counter() - started)
    return min(times) / len(few)


def turns(folder: str) -> str:
    def prepare(case: str, runtime: str) -> Work:
        """All cores work on one batch, or each on a batch of its own, of several sizes."""
        images = np.load(f"{folder}/images.npy")
        streams = CORES if len(images) % CORES == 0 else 1
        share = len(images) // streams
        arrangements = {(1, len(images))} | {(streams, batch) for batch in (1, 4, share) if share % batch == 0}
        loaded = (
            (RUNTIMES[runtime](f"{folder}/encoder.onnx", (batch, *images.shape[1:]), streams), batch)
            for streams, batch in arrangements
        )
        runs, batch = min(loaded, key=lambda each: _seconds_a_frame(*each, images))
        return Work(lambda: _encode(runs, batch, images))

    take_turns(prepare)
    version = importlib.metadata.version
    return f"ONNX Runtime {version('onnxruntime')}, OpenVINO {version('openvino')}"


if __name__ == "__main__":
    serve(globals())
