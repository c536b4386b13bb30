"""ONNX Runtime and OpenVINO on the file that encoder_side.py saved, in float32, each in its fastest arrangement."""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from common import serve, take_turns

CORES = len(os.sched_getaffinity(0))
Run = Callable[[np.ndarray], np.ndarray]


def _onnxruntime(path: str, shape: tuple[int, ...], streams: int) -> tuple[str, list[Run]]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = CORES // streams
    options.add_free_dimension_override_by_name("n", shape[0])
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the next side's turn
    session = onnxruntime.InferenceSession(path, options)
    return f"ONNX Runtime {onnxruntime.__version__}", [lambda part: session.run(None, {"images": part})[0]] * streams


def _openvino(path: str, shape: tuple[int, ...], streams: int) -> tuple[str, list[Run]]:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it then reports nothing
    import openvino

    core = openvino.Core()
    (model := core.read_model(path)).reshape(list(shape))
    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": CORES, "NUM_STREAMS": str(streams)}
    compiled = core.compile_model(model, "CPU", options | {"ENABLE_HYPER_THREADING": True})
    requests = [compiled.create_infer_request() for _ in range(streams)]
    runs: list[Run] = [lambda part, own=own: own.infer(part, share_inputs=True)[0] for own in requests]
    return f"OpenVINO {openvino.__version__.partition('-')[0]}", runs


def _arrangements(runtime: str, folder: str, images: np.ndarray) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    """All cores on one batch, or a batch on each, and batches of several sizes."""
    pool = ThreadPoolExecutor(CORES)

    def encode(runs: list[Run], batch: int) -> np.ndarray:
        def share(run: Run, own: np.ndarray) -> np.ndarray:
            return np.concatenate([run(own[first : first + batch]) for first in range(0, len(own), batch)])

        return np.concatenate(list(pool.map(share, runs, np.split(images, len(runs)))))

    for streams in {1, CORES if len(images) % CORES == 0 else 1}:
        for batch in {size for size in (1, 4, len(images) // streams) if len(images) // streams % size == 0}:
            load = _openvino if runtime == "openvino" else _onnxruntime
            name, runs = load(f"{folder}/m.onnx", (batch, *images.shape[1:]), streams)
            yield name, functools.partial(encode, runs, batch)


def turns(runtime: str, folder: str) -> str:
    stored = dict(np.load(f"{folder}/m.npz"))
    names, arrangements = zip(*_arrangements(runtime, folder, stored["images"]))
    seconds = np.zeros((4, len(arrangements)))
    for turn, number in np.ndindex(seconds.shape):
        started = time.perf_counter()
        features = arrangements[number]()
        seconds[turn, number] = time.perf_counter() - started
        if np.abs(features - stored["features"]).max() > 1e-4 * np.abs(features).max():
            sys.exit(f"{names[0]} and jaxtd give other features from the same weights.")
    take_turns(arrangements[np.median(seconds[1:], 0).argmin()])
    return names[0]


if __name__ == "__main__":
    serve(globals())
