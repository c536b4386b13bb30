"""Every setting: its type, default, limits and help. Flags and the config reference come from here.

A new setting is one field. One that changes what the model is given may also belong in `planning._INHERITED` and
`ensembles._SHARED`, and one that says how labels or files are read belongs in `selection.job._READING`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

# Your own code: a class or function, or its name as "file.py:Name" or "package.module:Name".
Code = str | Callable[..., object]
T = TypeVar("T")

DEFAULT_EPOCHS = 30
SIGNALS = ("body", "heading", "place", "pixels", "size", "identity")  # of keypoints
# Either of these stands alone, in place of those.
DISTANCES = "distances"
READINGS = "readings"
HUB = "hf:"  # begins the name of an encoder on the Hugging Face Hub


class HashableDict(dict[str, T]):
    """A setting's dictionary, which is never changed. Flax hashes a module's settings."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


Decoding = HashableDict[tuple[float, ...]]  # the rule for each label
Metrics = HashableDict[Code]  # by name
Members = tuple[HashableDict[object], ...]  # the settings of each model's own


def _setting(
    default: T, help: str, within: tuple[float, float] | None = None, free: bool = False, path: bool = False
) -> T:
    """`free` settings may change when a run resumes; `path` settings are stored as absolute paths."""
    return field(default=default, metadata={"help": help, "within": within, "free": free, "path": path})


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """Where the clips are, and how their frames are chosen."""

    path: str | None = _setting(
        None,
        "Class folders, a list, an annotation tool's file or an .npz. Unset with a config: generated clips.",
        path=True,
    )
    val_path: str | None = _setting(None, "Validation clips. Unset: split from `path`.", path=True)
    test_path: str | None = _setting(None, "Test clips, scored once at the end.", path=True)
    root: str | None = _setting(None, "Folder of a list's videos. Unset: the list's folder.", path=True)
    columns: str | None = _setting(None, "A list's columns by role, as in path=clip,label=tag. Unset: by their names.")
    labels: str | None = _setting(
        None, "A folder or pattern of label files, one for each video, matched by name. Unset: beside them.", path=True
    )
    corrections: str | None = _setting(
        None, "A list whose rows replace the labels where they lie, such as review.html saves.", path=True
    )
    coder: str | None = _setting(
        None, "Whose labels to use where a recording has several coders, observations or lists. * stands for any text."
    )
    label_fps: float | None = _setting(
        None,
        "The rate at which the labels count frames. Unset: what the export says, or the video's own.",
        (0.001, 1e6),
    )
    layout: str | None = _setting(None, "What each level of folders means: group/label or label/group.")
    range: tuple[float, ...] | None = _setting(
        None, "Values that become black and white, as in 0,4095, for data that is not 8-bit. Unset: the training set's."
    )
    crop: tuple[int, int, int, int] | None = _setting(
        None, "The region that is used, as x,y,width,height in the upright frame's pixels.", (0, 2**16)
    )
    rate: float | None = _setting(
        None, "Frames a second of tracks, or of other files without timestamps.", (0.001, 1e6)
    )
    tracks: bool = _setting(False, "The clips are tracks or sensors' readings, and not pictures.")
    channels: str | None = _setting(None, "The keypoints or columns of tracks to use, as in nose,tail. Unset: all.")
    signals: str | None = _setting(
        None,
        "What the model sees of keypoints: any of body, heading, place, pixels, size and identity, "
        "as in body,place. Instead, distances gives only those, and readings the numbers as they are. "
        "Unset: body, and what helps on held-out clips.",
    )
    per_animal: bool | None = _setting(
        None,
        "Answer for each animal of the tracks, which the model sees first, with the others around it. "
        "Unset: if the labels say which animal did it.",
    )
    pool: int = _setting(
        1, "Readings of tracks that are pooled into each frame, as their mean and deviation. Needs `fps`.", (1, 1024)
    )
    adapt: bool = _setting(
        False, "Choose fps, frames, size and train.steps from the recordings and their labels, unless you give them."
    )
    frames: int = _setting(
        3, "Frames that the model sees of a short clip, or in each window of a recording.", (1, 4096)
    )
    fps: float | None = _setting(None, "Take frames at this rate. Unset: spread them over the clip.", (0.001, 10_000))
    min_fps: float = _setting(
        2.0,
        "Without `fps`, a long clip gives more than `frames`: this many a second. "
        "It is 0 if you give `frames` or `max_frames`.",
        (0, 10_000),
    )
    size: int | tuple[int, int] = _setting(
        224, "Pixels of the frames that the model sees: a square's side, or height and width, as in 120x160.", (8, 4096)
    )
    resize: Literal["crop", "letterbox", "stretch"] = _setting(
        "stretch", "How frames get the shape of `size`. crop cuts off their edges."
    )
    flow: bool = _setting(False, "The model sees the optical flow between frames. Needs `fps`, and the extra `flow`.")
    flow_grid: int | tuple[int, int] | None = _setting(
        None, "Beside the frames, give the model their optical flow, averaged over a grid such as 6x8.", (1, 64)
    )
    flip: bool = _setting(
        False,
        "Mirror half of the training clips, or of keypoints, hide which side is which. "
        "Use it only if left and right cannot matter.",
    )
    zoom: float = _setting(0.0, "Enlarge or shrink training clips, by a factor of up to 1 plus this.", (0, 3))
    shift: float = _setting(0.0, "Move training clips by up to this share of their height and width.", (0, 0.5))
    speed: float = _setting(0.0, "Play training clips faster or slower, by a factor of up to 1 plus this.", (0, 3))
    brightness: float = _setting(0.0, "Brighten or darken training clips, by a factor of up to 1 plus this.", (0, 3))
    contrast: float = _setting(0.0, "Raise or lower their contrast, by a factor of up to 1 plus this.", (0, 3))
    augment: Code | None = _setting(None, "Your function (clip, rng) -> clip, applied to training clips.")
    max_frames: Literal["all"] | int | None = _setting(
        None,
        "Frames kept of each clip, to sample from. Unset: 4 x `frames`, at least 16. "
        "With `fps` or task.per_frame: all.",
        (1, 65_536),
    )
    val_share: float = _setting(0.2, "Share of clips held out for validation, if none are given.", (0, 0.9))
    merge_val: bool = _setting(False, "Treat the validation clips that the data names as training clips.")
    folds: int | None = _setting(None, "Cross-validate in this many folds.", (2, 1000))
    fold: int = _setting(0, "The fold, from 0, that is held out as test clips.", (0, 999))
    split_seed: int = _setting(0, "Seed of the split and the folds.", (0, 2**32 - 1))
    group_pattern: str | None = _setting(
        None, "Regular expression on file names; clips with the same match stay in one split."
    )
    max_bad_share: float = _setting(0.2, "Stop if a larger share of clips is unusable.", (0, 1), free=True)
    workers: int | None = _setting(
        None, "Loader threads; 0 loads one batch at a time. Unset: by cores and memory.", (0, 1024), free=True
    )
    cache: str = _setting("auto", "Where decoded frames are kept: auto, off or a folder.", free=True)
    cache_format: Literal["raw", "jpeg"] = _setting(
        "raw",
        "jpeg is about a tenth of the size. It changes the pixels, so a run cannot resume in the other format.",
        free=True,
    )
    # These are no settings. Only a run from an earlier release has stored other values, which it needs to predict.
    cover: bool = True  # An answer rests on all of a clip, and all recordings are seen at one rate.
    square_pixels: bool = True  # Video has the shape that a player shows.
    generator: int = 2  # the version of the generated clips

    @property
    def shape(self) -> tuple[int, int]:
        """`size` as height and width."""
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    @property
    def own_rate(self) -> float | None:
        """Of files without timestamps. Unless `adapt` chose `fps`, they are taken to be at that."""
        return self.rate or (None if self.adapt else self.fps)


@dataclass(frozen=True, kw_only=True)
class TaskConfig:
    """What the model is to predict."""

    kind: str = _setting("classify", "classify (one class), multilabel (any number of labels) or regress (numbers).")
    per_frame: bool = _setting(False, "An answer for each frame of a recording, not one for a clip.")
    background: Literal["auto"] | bool = _setting(
        "auto",
        "Whether frames that no row covers are a class. If not, they are unknown. auto: if the labels leave gaps.",
    )
    targets: str | None = _setting(None, "The list's columns to predict, as in angle,throttle. Unset: its label.")
    decoding: Decoding | None = _setting(
        None, "How frames become events, as the search for a recipe writes it. Unset: chosen after training."
    )

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name.strip() for name in (self.targets or "").split(",") if name.strip())


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """An encoder on each frame, a cell across frames, and a linear head."""

    encoder: Code = _setting(
        "vgg16",
        "The network that sees each frame, such as vgg16, resnet18, small or none; your own Flax module; "
        "or hf:NAME, a frozen model on Hugging Face.",
    )
    whole_frames: bool = _setting(
        False, "With hf:NAME, bring frames to the model's size by data.resize. Its own preprocessing may crop them."
    )
    width: float = _setting(1.0, "Multiplier of the encoder's channels.", (0.001, 8))
    weights: str | None = _setting(None, "Pretrained encoder: a Hugging Face name, .safetensors or .h5.")
    freeze: Literal["none", "all"] | int = _setting(
        "none", "Keep the encoder fixed: none, all, or this many of its five blocks.", (0, 5)
    )
    cache_features: bool = _setting(
        True, "With freeze=all, encode each frame once. Faster, but clips are then augmented only in time."
    )
    features: Literal["flatten", "average", "max", "moments"] = _setting(
        "flatten", "How a frame's last map becomes a vector. moments: each channel's average, and where it lies."
    )
    differences: Literal["none", "frames", "features", "both", "signed"] = _setting(
        "none",
        "frames: encode the change between frames. features: give the cell how much their features change, too. "
        "both: frames, and then features. "
        "signed: the cell gets the size and direction of each feature's change, and the last layer gets the features.",
    )
    focus: int | None = _setting(
        None, "Crop each difference or flow field to where it moves, and scale that to this side.", (8, 4096)
    )
    centre: bool = _setting(False, "Give the encoder each frame less its mean, and that mean to the cell alone.")
    standardise: Literal["readout"] | bool = _setting(
        False,
        "Give the cell all its inputs at one scale, by batch norm, so that small ones count. "
        "readout: do that for the last layer instead.",
    )
    instance_norm: bool = _setting(
        False,
        "Also give the cell each feature as it stands out within its window, which differs less between subjects.",
    )
    cell: Code = _setting(
        "gru",
        "What relates the frames over time: gru, lstm, tcn, attention, none or your own Flax module; "
        "or ridge, a regression that is solved in seconds.",
    )
    hidden: int = _setting(6, "The size of the cell's memory.", (1, 16_384))
    bidirectional: bool = _setting(
        False, "Use later frames too: by a second cell that runs backwards, or in tcn, by looking both ways."
    )
    readout: Literal["last", "mean", "max"] = _setting(
        "last", "What a clip's answer rests on: the cell's last output, or the mean or the highest of all."
    )
    dropout: float = _setting(0.0, "Dropout before and after the cell.", (0, 0.99))
    channel_dropout: float = _setting(
        0.0, "Share of the features that a training clip loses in all its frames.", (0, 0.99)
    )
    temperature: float = _setting(1.0, "Outputs are divided by this, which calibrates probabilities.", (0.01, 1000))
    share: float | tuple[float, ...] = _setting(
        1.0, "For a model of `ensemble`: its weight in their mean, or one for each target.", (0, 1e6)
    )
    ensemble: Members | None = _setting(
        None, "Average several models. For each, the settings of its own, as in 'train.seed=1; model.cell=tcn'."
    )

    @property
    def is_solved(self) -> bool:
        return self.cell == "ridge"

    @property
    def is_from_hub(self) -> bool:
        return str(self.encoder).startswith(HUB)

    @property
    def encodes_differences(self) -> bool:
        return self.differences in ("frames", "both")


@dataclass(frozen=True, kw_only=True)
class OptimConfig:
    """The optimiser and its schedule."""

    name: Literal["adam", "adamw", "sgd"] | Callable[..., object] = _setting(
        "adam", "sgd has momentum 0.9. Your own is a function from a schedule to an optax optimiser, as optax:lion is."
    )
    lr: float = _setting(5e-5, "Peak learning rate.", (0, 1e30))
    encoder_lr_scale: float = _setting(1.0, "Multiplier of the encoder's learning rate.", (0, 1000))
    weight_decay: float = _setting(0.0, "On kernels only; decoupled for adamw, L2 otherwise.", (0, 1000))
    schedule: Literal["constant", "cosine", "linear"] | Callable[..., object] = _setting(
        "constant",
        "After the warm-up; cosine and linear reach 0 at the run's end. An optax schedule replaces `lr` and `warmup`.",
    )
    warmup: int = _setting(20, "Steps over which the learning rate rises.", (0, 10**9))
    clip_norm: float | None = _setting(1.0, "Limit of the gradient's norm; 0 or unset for none.", (0, 1e30))


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """The loop. Every `*_every` counts steps."""

    batch_size: int = _setting(16, "Clips in a step, over all devices.", (1, 2**20))
    steps: int | None = _setting(None, "Length in steps.", (1, 10**9), free=True)
    epochs: int | None = _setting(
        None, f"Passes over the training clips. Unset: {DEFAULT_EPOCHS}, or train.steps.", (1, 10**6), free=True
    )
    seed: int = _setting(0, "Seed of the weights, the order and the augmentation.", (0, 2**32 - 1))
    folds: int = _setting(5, "Folds of the training clips, for `leave_out` and a ridge's penalty.", (2, 1000))
    leave_out: int | None = _setting(None, "Train without this one of `folds`, counted from 0.", (0, 999))
    precision: Literal["auto", "float32", "bfloat16", "float16"] = _setting(
        "auto", "The encoder's arithmetic; weights stay float32. auto: what is fast on the device."
    )
    class_weights: Literal["none", "balanced"] | tuple[float, ...] = _setting(
        "none", "none, balanced, or a weight for each class, as in 1,3.", (0, 1e9)
    )
    label_smoothing: float = _setting(0.0, "Share of each label that is spread evenly over all classes.", (0, 0.9))
    smoothing: float | None = _setting(
        None,
        "Weight of the loss for changing a label from one frame to the next. Unset: 0.15 with tcn, else 0.",
        (0, 100),
    )
    loss: Code | None = _setting(None, "Your function (logits, labels) -> a loss for each clip.")
    metrics: Metrics | None = _setting(
        None, "Your functions (outputs, targets) -> a number, which are logged as val_NAME.", free=True
    )
    accumulate: int = _setting(1, "Compute each step in this many microbatches, to save memory.", (1, 4096))
    remat: bool = _setting(False, "Recompute the encoder in the backward pass, to save memory.", free=True)
    patience: int | None = _setting(None, "Stop after this many validations without a new best.", (1, 10**6), free=True)
    log_every: int = _setting(10, "Steps between lines of metrics.jsonl.", (1, 10**9), free=True)
    eval_every: int | None = _setting(
        None, "Steps between validations. Unset: an epoch, and at least 50.", (1, 10**9), free=True
    )
    checkpoint_every: int | None = _setting(
        None, "Steps between checkpoints. Unset: every two minutes. A new best is always saved.", (1, 10**9), free=True
    )
    profile: str | None = _setting(None, "Record an XProf trace of steps FIRST:LAST.", free=True)
    restore_best: bool = True  # No setting: a run from an earlier release reports its last step despite `patience`.


@dataclass(frozen=True, kw_only=True)
class DevicesConfig:
    """Which devices to use. These take effect before JAX starts."""

    count: int | None = _setting(
        None, "Devices of each process; on a CPU, that many host devices. Unset: all.", (1, 256), free=True
    )
    visible: str | None = _setting(None, "GPUs by index or UUID, as in 0,2.", free=True)
    memory: Literal["grow"] | float | None = _setting(
        None, "grow, or the share of each GPU to reserve. Unset: JAX's default.", (0.01, 1), free=True
    )
    allocator: Literal["bfc", "cuda_async", "platform"] | None = _setting(
        None, "JAX's GPU memory allocator.", free=True
    )
    deterministic: bool = _setting(
        False, "Use only GPU kernels that give the same result on every run. They can be much slower.", free=True
    )
    coordinator: str | None = _setting(None, "For many machines: HOST:PORT of process 0, or slurm.", free=True)
    processes: int | None = _setting(None, "With HOST:PORT: the number of processes.", (1, 65_536), free=True)
    process_id: int | None = _setting(None, "With HOST:PORT: this process, from 0.", (0, 65_535), free=True)


@dataclass(frozen=True)
class Preset:
    """The file that a config was loaded from. A setting counts as given unless it has its value in `values`."""

    name: str = "run"  # begins the name of the run's directory
    values: Mapping[str, object] | None = None  # of the settings that were not given. None: the defaults
    builtin: str | None = None  # jaxtd's own preset that those come from. None: they are the user's


@dataclass(frozen=True, kw_only=True)
class Config:
    """All of a run's settings. The defaults are the reference model.

    Example:
        Config(data=DataConfig(path="videos", frames=8), optim=OptimConfig(lr=1e-4))
    """

    data: DataConfig = DataConfig()
    task: TaskConfig = TaskConfig()
    model: ModelConfig = ModelConfig()
    optim: OptimConfig = OptimConfig()
    train: TrainConfig = TrainConfig()
    devices: DevicesConfig = DevicesConfig()
    preset: Preset = field(default=Preset(), compare=False, repr=False)

    @property
    def has_fixed_rate(self) -> bool:
        """Otherwise the frames are spread over each clip, however long it is."""
        return bool(self.data.fps) or self.task.per_frame


SECTIONS: dict[str, type] = {
    "data": DataConfig,
    "task": TaskConfig,
    "model": ModelConfig,
    "optim": OptimConfig,
    "train": TrainConfig,
    "devices": DevicesConfig,
}
