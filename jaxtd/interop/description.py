"""What an export says of itself: enough to feed it and to read its outputs without jaxtd."""

import dataclasses
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from jaxtd import tasks, transforms
from jaxtd.config.schema import DataConfig
from jaxtd.data.sampling import MUCH_LONGER, Sampler
from jaxtd.data.windows import hop
from jaxtd.inference.export_inputs import Input, inputs_of
from jaxtd.media.keypoints import LIKELY
from jaxtd.runs.record import Record
from jaxtd.tasks.frames_to_events import TRANSITIONS, VITERBI
from jaxtd.tasks.regress import Regress, scaling
from jaxtd.tasks.task import Task
from jaxtd.transforms.hub.features import HubFeatures

FORMAT = 1
_ALWAYS = ("frames", "fps", "size", "resize", "range", "cover", "min_fps", "max_frames")
_WHERE_SET = ("crop", "rate", "tracks", "channels", "per_animal", "flow", "flow_grid")
_TRACKS = (
    "Give float32 [batch, time, channels], in the order of `channels`, with NaN for what is missing and 1 for a "
    "likelihood that the tracker does not give. The features are derived inside."
)
_POOLED = (
    "Each frame is a block, so the shape is [batch, time, pool, channels]: `pool` readings that are evenly spread "
    "since the frame before, and end with the frame's own. The first frame repeats its own."
)
_ANIMALS = (
    "It answers for one animal at a time, whose keypoints go into the channels named `subject`. In each reading, "
    "`other` is the nearest other animal, by the mean of each animal's keypoints that have a "
    f"likelihood of {LIKELY} or more. Give NaN for an animal that has no such keypoint or is not there, and for both "
    "where the subject has none."
)
_BLENDING = (
    "Start a window every `step` frames, and end the last one with the recording. Average each frame's logits over "
    "its windows, weighing place i (from 0) of a window by min(i + 1, `frames` - i). Then apply the task's activation."
)
_VITERBI = (
    "Take the sequence of classes with the highest sum of each frame's log probability and `weight` times the log of "
    "transitions[class before][class after]."
)


def describe(record: Record, resizing: bool) -> dict[str, object]:
    """With `resizing`, the export takes frames of any size, if it takes frames."""
    task = tasks.of(record)
    described = {"format": FORMAT, "classes": record.classes, "input": _input(record, resizing), "task": _task(task)}
    if record.config.task.per_frame:
        frames = record.config.data.frames
        described["window"] = {"frames": frames, "step": hop(frames), "blending": _BLENDING}
    return described


def _input(record: Record, resizing: bool) -> dict[str, object]:
    data = record.config.data
    inputs = list(inputs_of(transforms.of(record.config), resizing).values())
    given = {name: getattr(data, name) for name in _ALWAYS}
    given["fewest_frames"] = transforms.extra_frames(record.config) + 1
    given["timing"] = dataclasses.asdict(record.timing)
    given["frame_spacing"] = record.frame_spacing
    given["sampling"] = _sampling(record)
    given["resizing"] = _preparing(data, inputs)
    given |= {name: getattr(data, name) for name in _WHERE_SET if getattr(data, name)}
    if data.tracks and data.pool > 1:
        given["pool"] = data.pool
    if data.tracks and data.per_animal:
        given["animals"] = _ANIMALS
    if computed := [each for each in inputs if each.stream.recipe]:
        given["streams"] = {
            name: {"shape": shape, "type": np.dtype(stream.dtype).name, "recipe": stream.recipe}
            for name, stream, shape, _ in computed
        }
    if not resizing and len(inputs) > 1:
        given["order"] = {each.name: each.shape for each in inputs}
    return given


def _preparing(data: DataConfig, inputs: Sequence[Input]) -> str:
    """What the user must do to a frame before the export takes it."""
    if data.tracks:
        return f"{_TRACKS} {_POOLED}" if data.pool > 1 else _TRACKS
    if all(isinstance(each.stream, HubFeatures) for each in inputs):
        return "It takes no frames, but their features, as `streams` says."
    if any(each.is_resized for each in inputs):
        crop = " The crop is taken inside." if data.crop else ""
        return f"Give RGB frames as they were decoded, of any size.{crop}"
    crop = " First cut out `crop`: x, y, width, height." if data.crop else ""
    return _resizing(data) + crop


class _EventRule(msgspec.Struct):
    threshold: float
    shortest: float


class _Decoding(msgspec.Struct):
    weight: float
    transitions: list[list[float]]


class _Task(msgspec.Struct):
    kind: str = "classify"
    per_frame: bool = False
    events: dict[str, _EventRule] = msgspec.field(default_factory=dict)
    offset: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    decoding: _Decoding | None = None


class _Description(msgspec.Struct):
    classes: list[str]
    input: dict[str, object]  # mostly settings, which the config checks
    task: _Task = msgspec.field(default_factory=_Task)


def record_of(described: Mapping[str, object]) -> Record:
    """From a folder's description, all that is needed to export its weights again."""
    description = msgspec.convert(described, _Description)
    given = description.input
    task = description.task
    data = {name: given[name] for name in (*_ALWAYS, *_WHERE_SET, "pool") if name in given}
    config = {"data": data, "task": {"kind": task.kind, "per_frame": task.per_frame}, "model": described["model"]}
    learnt: dict[str, Sequence[float]] = {name: (rule.threshold, rule.shortest) for name, rule in task.events.items()}
    learnt |= zip(description.classes, zip(task.offset, task.scale))
    if decoding := task.decoding:
        learnt |= {VITERBI: [decoding.weight], TRANSITIONS: np.ravel(decoding.transitions).tolist()}
    stored = {key: described[key] for key in ("format", "classes", "preprocessing", "layout")}
    stored |= {"config": config, "frame_spacing": given.get("frame_spacing")}
    stored |= {"members": described.get("members", [])}
    return Record.from_json(stored | {"learnt": learnt, "timing": given.get("timing", {})})


def _task(task: Task) -> dict[str, object]:
    """How the outputs are to be read."""
    described: dict[str, object] = {"kind": task.config.task.kind, "per_frame": task.config.task.per_frame}
    if decoder := task.decoder:
        described["events"] = {task.names[k]: decoder.rule(k)._asdict() for k in task.labels}
        if decoder.exclusive:
            described["exclusive_events"] = True
        if (weight := decoder.weight()) is not None:  # which then replaces the thresholds
            table = np.reshape(task.learnt.get(TRANSITIONS, ()), (len(task.names), -1)).tolist()
            described["decoding"] = {
                "method": decoder.method(),
                "weight": weight,
                "transitions": table,
                "how": _VITERBI,
            }
    if isinstance(task, Regress):
        described["offset"], described["scale"] = scaling(task).tolist()
    if task.activation:
        described["activation"] = task.activation
    return described


def _sampling(record: Record) -> str:
    data = record.config.data
    window = record.window
    fps = record.config.data.fps or record.timing.fps
    rate = f"{fps:g} frames a second" if fps else "the rate of the training videos"
    rate = f"1 frame in {record.frame_stride:.3g}" if record.counts_frames else rate
    if record.config.task.per_frame:
        return f"Take the whole recording at {rate}, in windows."
    pooling = "highest" if record.config.task.kind == "multilabel" else "mean"
    more = f" Cover more than {window} frames by evenly spaced windows of that many, and take their {pooling} logits."
    if fps and data.cover:
        return f"Take the whole clip at {rate}.{more}"
    if fps:
        return f"Take the middle {data.frames} frames of the clip at {rate}, or all if there are fewer."
    spread = f"cut these into {data.frames} equal parts, and take the middle frame of each, or all if there are fewer."
    if data.cover and data.min_fps:
        spread += (
            f" A clip of over {data.frames / data.min_fps:g} s has {data.min_fps:g} parts a second instead, and keeps "
            f"at least two frames for each.{more}"
        )
    if (longest := record.timing.longest) and data.frames / longest > data.min_fps:
        spread += (
            f" A clip of over {MUCH_LONGER * longest:g} s has {data.frames / longest:g} parts a second instead."
            + ("" if data.min_fps else more)
        )
    if data.max_frames == "all":
        return f"Take the clip's frames, {spread}"
    most = Sampler(data).most_kept
    return f"Of a clip of over {most} frames, keep the middle one of each of {most} equal spans of time. Then {spread}"


def _resizing(data: DataConfig) -> str:
    height, width = data.shape
    how = {
        "stretch": "Stretch each frame to {}.",
        "letterbox": "Scale each frame to fit inside {}, and centre it on black.",
        "crop": "Shrink each frame to just cover 8/7 of {0}, or enlarge it to just cover {0}, and keep the middle {0}.",
    }[data.resize]
    return (
        f"{how.format(f'{height}x{width}')} Sizes are height x width. Use RGB, and a bilinear filter that antialiases."
    )
