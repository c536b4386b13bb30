"""What every side of the benchmark shares. A side is a script whose functions `run.py` calls in fresh processes."""

import json
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from jaxtd import Loader


class Shape(NamedTuple):
    clips: int
    frames: int
    size: int
    width: float
    preset: str = "vgg_gru"


SHAPES = {
    "reference": Shape(2, 3, 224, 1),
    "half width": Shape(4, 5, 112, 0.5),
    "odd size": Shape(4, 5, 90, 0.5),
    "narrow": Shape(16, 4, 64, 0.25),
    "small frames": Shape(8, 3, 32, 1),
    "motion": Shape(16, 9, 64, 0.125, "motion"),
}
GROUPS = ((2, 64), (2, 128), (3, 256), (3, 512), (3, 512))
ENCODERS = (
    "resnet18@224",
    "resnet18@160",
    "resnet18@112",
    "resnet50@224",
    "mobilenetv3_large@224",
    "mobilenetv3_large@112",
    "vgg16_bn@112",
    "dinov2_small@224",
    "vit_base@224",
)
LOADER_BATCH = 64


def time_steps(step: Callable[[], object], seconds: float = 4) -> dict[str, object]:
    """`step` must wait for its result. The first five are left out of `steps`: they compile and warm up."""
    step()
    first = time.time() - float(os.environ["BENCHMARK_STARTED"])
    for _ in range(4):
        step()
    times: list[float] = []
    while len(times) < 6 or sum(times) < seconds:
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    return {
        "steps": times,
        "first_step": first,
        "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }


class Work(NamedTuple):
    step: Callable[[], object]  # It waits for its result.
    gradient: Callable[[], Iterable[np.ndarray]] | None = None  # after the first step. Without it, the step's result


def take_turns(prepare: Callable[[str, str], Work], seconds: float = 0.4) -> None:
    """Answer each line of input, which names a case and a variant.

    If it also names a file, the work is prepared, and what its first step gives is saved there. Otherwise the answer
    is the times of at least one more step.
    """
    answers = sys.stdout
    sys.stdout = sys.stderr  # Libraries print too.
    prepared: dict[tuple[str, str], Work] = {}
    for line in sys.stdin:
        asked = json.loads(line)
        key = asked["case"], asked["variant"]
        times: list[float] = []
        if "saved" in asked:
            prepared = {other: work for other, work in prepared.items() if other[0] == asked["case"]}
            step, gradient = prepared[key] = prepare(*key)
            result = step()
            np.save(asked["saved"], np.concatenate([np.ravel(each) for each in gradient()]) if gradient else result)
        else:
            step = prepared[key].step
            step()  # While this side waited, a virtual machine may have given its free memory back to the host.
            while sum(times) < seconds:
                started = time.perf_counter()
                step()
                times.append(time.perf_counter() - started)
        print(json.dumps(times), file=answers, flush=True)
    sys.stdout = answers


def time_start(step: Callable[[], object]) -> dict[str, float]:
    """Seconds from the start of the process to the end of its first step, and its peak memory after three."""
    step()
    first = time.time() - float(os.environ["BENCHMARK_STARTED"])
    step(), step()
    return {"first_step": first, "peak_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}


def labelled_videos(folder: str) -> list[tuple[str, int]]:
    classes = sorted(path for path in Path(folder).iterdir() if path.is_dir())
    return [(str(video), label % 2) for label, path in enumerate(classes) for video in sorted(path.iterdir())]


def opencv_frames(path: str, count: int, size: int) -> np.ndarray:
    """The usual loop: decode through the file, and convert, crop and scale only the wanted frames."""
    import cv2

    capture = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    wanted = ((np.arange(count) + 0.5) / count * capture.get(cv2.CAP_PROP_FRAME_COUNT)).astype(int).tolist()
    frames = []
    for number in range(wanted[-1] + 1):
        if capture.grab() and number in wanted:
            frame = capture.retrieve()[1]
            side = min(frame.shape[:2])
            top = (frame.shape[0] - side) // 2
            left = (frame.shape[1] - side) // 2
            square = cv2.resize(frame[top : top + side, left : left + side], (size, size), interpolation=cv2.INTER_AREA)
            frames += [cv2.cvtColor(square, cv2.COLOR_BGR2RGB)] * wanted.count(number)
    return np.stack(frames + frames[-1:] * (count - len(frames)))


def narrow_loader(videos: str) -> "Loader":
    import jaxtd

    shape = SHAPES["narrow"]
    settings = {"data.frames": shape.frames, "data.size": shape.size, "train.batch_size": shape.clips}
    return jaxtd.Loader(labelled_videos(videos), settings | {"data.val_share": 0})


def own_loop_figures(
    decoding: Callable[[object, int], object],
    fed: Callable[[], float],
    resident: Callable[[], float],
    clips: int,
    rounds: int,
) -> dict[str, object]:
    """`decoding` takes a `watch` and a number of workers. The others train on `clips`, and give their seconds."""
    import jaxtd

    fed(), resident()  # to compile and warm up
    turns = [(fed(), resident()) for _ in range(rounds)]
    verdicts = []
    for workers in (0, len(os.sched_getaffinity(0))):
        with jaxtd.watch() as watched:
            decoding(watched, workers)
        verdicts.append((watched.summary["clips_per_second"], watched.summary["verdict"]["bound"]))
    return {
        "decoding": verdicts,
        "fed": clips / statistics.median(seconds for seconds, _ in turns),
        "resident": clips / statistics.median(seconds for _, seconds in turns),
    }


def serve(functions: dict[str, Callable[..., object]]) -> None:
    """Call the function that the command line names with its JSON arguments, and print the result last.

    Without a command line, each line of input is such a name with its arguments, and gets one line as its answer.
    """
    if sys.argv[1:]:
        print(json.dumps(functions[sys.argv[1]](**json.loads(sys.argv[2]))))
        return
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)  # Libraries print too.
        for name, arguments in map(json.loads, sys.stdin):
            print(json.dumps(functions[name](**arguments)), file=answers, flush=True)
