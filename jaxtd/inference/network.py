"""A run's model with its weights, ready on the devices."""

import functools
import math
import os
from collections.abc import Mapping, Sequence

import jax
import numpy as np
from jax import lax

from jaxtd import tasks, transforms
from jaxtd.config import custom, ensembles, planning
from jaxtd.config.loading import validate
from jaxtd.config.schema import Config
from jaxtd.data import timing
from jaxtd.errors import JaxtdError, some
from jaxtd.media import crops
from jaxtd.models import encoders
from jaxtd.models.ensemble import Ensemble, Model
from jaxtd.models.model import Inputs, Mask, VideoModel
from jaxtd.models.weights import HostWeights, Shapes, Weights
from jaxtd.runs import checkpoints
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Record
from jaxtd.runtime import startup
from jaxtd.runtime.devices import AXIS, Devices
from jaxtd.runtime.programs import Program
from jaxtd.runtime.terminal import say
from jaxtd.tasks.task import Task
from jaxtd.transforms import stream
from jaxtd.transforms.stream import Frames

CHUNK = 16  # frames of 224², or windows, in one call, so that any number of them needs one program
ROWS_AT_ONCE = 512  # frames of tracks


def model_of(record: Record, precision: str = "float32", cached: bool = False) -> VideoModel:
    """With `cached`, one that takes a frozen encoder's features."""
    config = record.config
    outputs = tasks.of(record).outputs
    dtype = jax.numpy.dtype(precision)
    streams = tuple(transforms.of(config).values())
    return VideoModel(
        config.model,
        outputs,
        streams,
        record.preprocessing,
        record.layout,
        dtype,
        per_frame=config.task.per_frame,
        cached=cached,
        window=record.window,
    )


def model_on(device: jax.Device, record: Record, cached: bool = False) -> VideoModel:
    """In the form that is fastest on `device`."""
    config = record.config
    precision = startup.precision(config, device)
    # On a CPU, `auto` is whatever a frozen encoder is fastest in. Training would gain little.
    is_open = device.platform == "cpu" and config.train.precision == "auto" and record.narrow_on_cpu
    if is_open and config.model.freeze == "all" and not custom.is_code(config.model.encoder):
        precision = encoders.entry(config.model.encoder).cpu_precision()
    narrow = is_open and precision != "float32"
    return model_of(record, precision, cached).clone(narrow=narrow, on_gpu=device.platform == "gpu")


def whole_model(record: Record, device: jax.Device | None = None, looped: bool = True) -> Model:
    """For predicting, in the precision of `device` or else in float32. Unlike `model_of`, it may be an ensemble."""

    def one(own: Record) -> VideoModel:
        return model_on(device, own) if device else model_of(own)

    if not record.members:
        return one(record)
    members = record.of_members()
    shares = ensembles.shares([member.config for member in members], len(record.classes))

    def combine(outputs: list[jax.Array]) -> jax.Array:
        each = [tasks.of(member).activate(own) for member, own in zip(members, outputs)]
        mean = jax.numpy.stack([np.array(share, np.float32) * own for share, own in zip(shares, each)]).sum(0)
        return tasks.of(record).outputs_for(mean) / record.config.model.temperature

    models = list(map(one, members))
    encoders = [member.encoder for member in record.members]
    return Ensemble(models, encoders, transforms.of(record.config), combine, looped)


def frames_at_once(record: Record, devices: Devices) -> int:
    """That each device encodes. It takes more of small frames, since it reads all weights once for each call."""
    if record.config.data.tracks:
        return ROWS_AT_ONCE
    pixels = (record.config.model.focus or 0) ** 2 or math.prod(record.config.data.shape)
    frames = CHUNK * min(max(224**2 // pixels, 1), 4)
    frames *= 2 if str(record.config.model.encoder).startswith("resnet") else 1  # Its maps are small.
    # Several CPU devices share the same cores, and would only encode more padding. A card needs more to be full.
    return -(-frames // len(devices.local)) if devices.on_cpu else 4 * frames


def batch_size(record: Record, windows: int, devices: int) -> int:
    """For that many windows: training's, or less where they are long."""
    each = -(-min(record.config.train.batch_size, windows) // devices)
    return each // timing.parts(record.config, record.timing, each) * devices


def forward(model: Model, devices: Devices, parts: int = 1) -> Program:
    """From weights, inputs and a mask to the whole batch's outputs. A device takes its clips in so many `parts`."""
    return devices.map(functools.partial(_forward, model.clone(fused=devices.on_cpu), parts))


def _forward(model: Model, parts: int, weights: Weights, inputs: Inputs, mask: Mask) -> jax.Array:
    """The outputs of the whole batch, on every device."""
    if parts == 1:
        outputs = model.run(weights, inputs, mask)
    else:
        split = jax.tree.map(lambda rows: rows.reshape(parts, -1, *rows.shape[1:]), (inputs, mask))
        outputs = lax.collapse(lax.map(lambda part: model.run(weights, *part), split), 0, 2)
    return lax.all_gather(outputs, AXIS, tiled=True)


def weight_shapes(record: Record) -> Shapes:
    return whole_model(record).shapes()


def check_weights(record: Record, weights: HostWeights, source: object) -> None:
    """Orbax restores whatever is stored, so it is compared with what the model needs."""
    shapes = weight_shapes(record)
    wrong = [name for name, shape in shapes.items() if name not in weights or weights[name].shape != shape.shape]
    if wrong:
        raise JaxtdError(
            f"The weights in {source} do not fit its model: {some(wrong)}. Were its config.json or its code edited?"
        )


def load(path: str | os.PathLike[str], checkpoint: str | None, trust_code: bool) -> tuple[Record, HostWeights]:
    """Without a `checkpoint`, the one whose scores the run reported."""
    run = Run(path)
    record = run.trusted_record(trust_code)
    startup.start()
    stored = checkpoints.load(run.checkpoints, checkpoint or run.reported_checkpoint(), only=record.step)
    check_weights(record, stored.weights, run.source)
    return record.at_step(stored.progress.step), stored.weights


def for_new_clips(path: str | os.PathLike[str], record: Record, given: Mapping[str, object]) -> Record:
    """With settings such as the clips' crop or rate."""
    config = validate(record.with_given(given).config)
    return record.with_config(with_crop(config, Run(path)))


def with_crop(config: Config, run: Run) -> Config:
    """For whole frames. A run that learnt only from crops cannot answer for those, so it needs a crop."""
    boxes = {crops.box_in(row.name) for row in run.split() if row.split == "train"}
    if config.data.crop or not boxes or None in boxes:
        return config
    if len(boxes) > 1:
        known = some([",".join(map(str, box)) for box in sorted(filter(None, boxes))], 4).replace(", ", "; ")
        raise JaxtdError(
            f"The run learnt from crops ({known}), so it cannot answer for whole frames. Say which region to look "
            "at: --data.crop X,Y,WIDTH,HEIGHT, a list's column `crop`, or in Python, Predictor's `crop`."
        )
    (box,) = filter(None, boxes)
    say(f"The run learnt from the crop {','.join(map(str, box))}, so it looks there. --data.crop gives another.")
    return planning.with_settled(config, {"data.crop": box})


class Network:
    """With `embed`, a method gives what the head sees in place of the head's result."""

    def __init__(self, record: Record, weights: HostWeights, devices: Sequence[jax.Device] = ()) -> None:
        self.devices = Devices(devices or startup.start())
        first = self.devices.local[0]
        count = len(self.devices.local)
        model = whole_model(record, first).clone(fused=self.devices.on_cpu)
        self.record = record
        self.task = tasks.of(record)
        self.streams = transforms.of(record.config)
        self.extra_frames = model.extra_frames
        self.per_frame = record.config.task.per_frame
        self.weights = jax.device_put(weights, first)
        self._pack = model.packed
        self._each = frames_at_once(record, self.devices)
        self.chunk = self._each * count

        headless = model.clone(headless=True)
        encode, read = (functools.partial(model.run, method=method) for method in ("encode", "read"))
        self._encode = jax.jit(encode)
        self._read = {False: jax.jit(read), True: jax.jit(functools.partial(headless.run, method="read"))}
        self._read_held = jax.jit(functools.partial(_read_held, model, self.task))
        self._encode_on_all = self.devices.map(encode, local=True)
        self.forward = forward(model, self.devices)
        self._embed = forward(headless, self.devices)

    def encode(self, frames: Frames) -> jax.Array:
        """Features for a clip's streams, still on their way from the device."""
        clips = {name: rows[None] for name, rows in frames.items()}
        return self._encode(self._with_packed, clips, np.ones((1, stream.length(frames)), bool))

    def encode_any(self, frames: Frames) -> np.ndarray:
        """`encode` for up to `chunk` steps, on all devices, in a call of one shape."""
        extra = self.extra_frames
        each = self._each
        places = np.arange(0, self.chunk, each)[:, None] + np.arange(each + extra)
        parts = {name: padded(rows, self.chunk + extra)[places] for name, rows in frames.items()}
        features = self._encode_on_all(self.replicated, *self.devices.split((parts, np.ones(places.shape, bool))))
        return np.asarray(features).reshape(self.chunk, -1)[: stream.length(frames) - extra]

    def send(self, clips: Frames, mask: np.ndarray, embed: bool = False) -> jax.Array:
        """Queue a batch that the devices share equally. Each of them gets all its outputs."""
        return (self._embed if embed else self.forward)(self.replicated, *self.devices.split((clips, mask)))

    def read(self, features: np.ndarray | jax.Array, mask: np.ndarray, embed: bool = False) -> np.ndarray:
        """The head's outputs for features `[clips, time, features]`."""
        return np.asarray(self._read[embed](self.weights, features, mask))

    def read_held(self, features: Sequence[jax.Array]) -> tuple[jax.Array, jax.Array]:
        """The outputs for one window, from results of `encode` that stay on the device; and the same activated."""
        return self._read_held(self.weights, tuple(features))

    def of_clip(self, frames: Frames, embed: bool = False) -> np.ndarray:
        length = self.record.window
        features = self.encode({name: padded(rows, length) for name, rows in frames.items()})
        return self.read(features, np.arange(length)[None] < stream.length(frames), embed)[0]

    @functools.cached_property
    def replicated(self) -> Weights:
        return self.devices.replicate(self._with_packed)

    @functools.cached_property
    def _with_packed(self) -> Weights:
        return self.weights | self._pack(self.weights)


def _read_held(
    model: Model, task: Task, weights: Weights, features: tuple[jax.Array, ...]
) -> tuple[jax.Array, jax.Array]:
    mask = jax.numpy.ones((1, len(features) + model.extra_frames), bool)
    outputs = model.run(weights, jax.numpy.concatenate(features, 1), mask, method="read")[0]
    return outputs, task.activate(outputs)


def padded(rows: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([rows, np.zeros((length - len(rows), *rows.shape[1:]), rows.dtype)])
