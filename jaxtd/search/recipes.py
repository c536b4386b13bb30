"""The recipes that suit a job, in the order in which they are tried, and variations on whichever leads."""

import contextlib
import importlib.util
import math
import re
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from jaxtd.config import settings
from jaxtd.config.loading import load_config, validate
from jaxtd.config.schema import Config
from jaxtd.data import adapting
from jaxtd.errors import JaxtdError
from jaxtd.search.job import WINDOW, Job, Settings

FEWEST_STEPS = 200
RIDGE = 200  # the weight of the penalty on a linear model, against the sum of its losses
SMALL_FRAMES = 64 * 64  # pixels, up to which a network that learnt from photographs is of little use
LONG_SEARCH = 20  # minutes on two cores, from which larger encoders are tried
_LARGER = ("resnet50", "dinov2_small")
_WEIGHTS = {
    "mobilenetv3_large": "timm/mobilenetv3_large_100.ra_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "dinov2_small": "facebook/dinov2-small",
    "vit_base": "google/vit-base-patch16-224",
}
_MOVED: Settings = {"data.shift": 0.15, "data.zoom": 0.15}
_GIGAFLOPS = {"resnet18": 3.6, "resnet50": 12.0, "dinov2_small": 24.0, "mobilenetv3_large": 1.8}  # as if, at 224²
_GIGAFLOPS_A_SECOND = 330  # on two cores


class Recipe(NamedTuple):
    name: str
    about: str
    config: Config  # for training on all clips
    varies: str | None = None  # the recipe of which this is a variation

    def encoding_seconds(self, frames: float, power: float) -> float:
        """A rough guess, for that many frames through a pretrained encoder."""
        model = self.config.model
        pixels = (model.focus or 0) ** 2 or math.prod(self.config.data.shape)
        return frames * _GIGAFLOPS.get(str(model.encoder), 0) * pixels / 224**2 / _GIGAFLOPS_A_SECOND / power


def has_opencv() -> bool:
    return importlib.util.find_spec("cv2") is not None


def lacks_flow(job: Job) -> bool:
    """Whether optical flow would be tried if OpenCV were there."""
    suits = not (job.per_frame and job.settings["task.kind"] == "regress")
    return suits and math.prod(job.shape or [0]) > SMALL_FRAMES and not has_opencv()


def for_job(job: Job) -> list[Recipe]:
    """Cheap and often right first. One that needs no download is always among them."""
    found: list[Recipe] = []
    errors, encoder = list[JaxtdError](), _users_encoder(job.settings)
    for name, about, preset, own in _candidates(job):
        if encoder:
            about = re.sub("MobileNetV3|ResNet-18|a small network", str(encoder["model.encoder"]), about)
        elif "model.weights" in job.settings and load_config(preset).model.weights:  # They are none.
            continue
        try:
            config = _config(job, preset, own | encoder)
        except JaxtdError as error:  # The user's settings rule it out.
            errors.append(error)
            continue
        if config not in [recipe.config for recipe in found]:
            found.append(Recipe(name, about, config))
    if not found:
        raise errors[0]
    return found


def _users_encoder(given: Settings) -> Settings:
    """Either of an encoder and its weights brings the other with it."""
    weights = settings.convert("model.weights", given.get("model.weights"))
    encoder = given.get("model.encoder") or next((name for name in _WEIGHTS if _WEIGHTS[name] == weights), None)
    if weights and not encoder:
        raise JaxtdError(f"Say which network {weights} is, as in --model.encoder resnet18.")
    weights = weights if "model.weights" in given else _WEIGHTS.get(str(encoder))
    own: Settings = {"model.encoder": encoder, "model.weights": weights, "model.freeze": "all" if weights else "none"}
    return own | ({"model.width": 1, "model.centre": False} if weights else {}) if encoder else {}


def variations(job: Job, leader: Recipe, minutes: float) -> Iterator[Recipe]:
    """What is only sometimes right. `minutes` are as if on two cores."""
    model, changes = leader.config.model, list[tuple[str, str, Settings]]()
    if job.shape and not model.weights:
        changes.append(("mirrored", "with mirrored clips", {"data.flip": True}))
        changes.append(("moved", "with shifted and zoomed clips", _MOVED))
    if model.weights and minutes >= LONG_SEARCH:
        changes += [
            (name, f"with {name}", {"model.encoder": name, "model.weights": _WEIGHTS[name]}) for name in _LARGER
        ]
    if model.weights:
        learning: Settings = {"model.freeze": 4, "optim.encoder_lr_scale": 0.1}
        changes.append(("unfrozen", "whose encoder's last block learns too", learning))
    else:
        # For numbers it goes first: a mean of two lowers the squared error, and mirroring may turn a sign.
        place = 0 if job.settings["task.kind"] == "regress" else len(changes)
        changes.insert(place, ("again", "from other first weights", {"train.seed": leader.config.train.seed + 1}))
    for name, about, change in changes:
        if not change.keys() & job.settings.keys() and not change.items() <= settings.flatten(leader.config).items():
            with contextlib.suppress(JaxtdError):
                config = validate(settings.override(leader.config, change))
                yield Recipe(f"{leader.name}-{name}", f"{leader.about}, {about}", config, leader.name)


def _candidates(job: Job) -> Iterator[tuple[str, str, str, Settings]]:
    """Each one's name, description, preset and changes to that."""
    if job.shape is None:
        yield "tracks", "a GRU on the tracks", "tracks", {}
        yield "tracks-tcn", "a TCN on the tracks", "tracks", {"model.cell": "tcn"}
        return
    shape, is_large = job.shape, math.prod(job.shape) > SMALL_FRAMES

    def size(pixels: int, least: int = 32) -> Settings:
        return {"data.size": adapting.fitted_size(shape, pixels, least)}

    if job.per_frame and job.settings["task.kind"] != "regress":
        if is_large:
            grid: Settings = {} if has_opencv() else {"data.flow_grid": None}
            about = "pretrained features" + " and optical flow" * has_opencv()
            yield "segment", f"a TCN on {about}", "segment", size(120 * 160) | grid
            yield "segment-gru", f"a GRU on {about}", "segment", size(120 * 160) | grid | {"model.cell": "gru"}
        yield "events", "a small network on the frames", "events", size(32 * 32, 8)
        blind = size(32 * 32, 8) | _MOVED | {"model.features": "max", "data.flip": True}
        yield "events-anywhere", "a small network that ignores places and mirroring", "events", blind
        return
    if job.per_frame:
        yield "regress", "a small network on the frames", "regress", size(48 * 64, 8)
        if is_large:
            frozen = {"data.frames": 32, "model.differences": "features", "model.bidirectional": True}
            yield "finetune", "a GRU on pretrained features", "finetune", size(120 * 160) | frozen
        return
    # A few hundred clips are too few for more than a linear model on what a pretrained network finds.
    linear: Settings = {"model.cell": "none", "model.standardise": "readout", "model.dropout": 0, "train.epochs": 20}
    linear |= {"optim.name": "adam", "optim.lr": 3e-3, "optim.weight_decay": RIDGE / len(job.training)}
    moving = linear | {"model.features": "average", "model.differences": "both"}
    light = {"model.encoder": "mobilenetv3_large", "model.weights": _WEIGHTS["mobilenetv3_large"]}
    if can_crop := math.prod(shape) > 176**2:
        yield "focus-light", "MobileNetV3 on where things move", "finetune_focus", size(256**2) | moving | light
    if is_large:
        yield "differences", "ResNet-18 on the frames' differences", "finetune_motion", size(176**2) | moving
        yield "probe", "ResNet-18 on the frames", "probe", size(176**2) | linear
    if is_large and has_opencv():
        yield "flow", "a small network on optical flow", "flow", {"train.steps": 450}
    if can_crop:
        yield "focus", "ResNet-18 on where things move", "finetune_focus", size(256**2) | moving
    plain = {"model.features": "moments", "model.differences": "signed", "model.standardise": True}
    yield "small", "a small network on the frames", "regress", size(40 * 40, 8) | plain | {"train.batch_size": 16}
    yield "motion", "a small network on the frames' differences", "motion", size(48 * 48)


def _config(job: Job, preset: str, own: Settings) -> Config:
    if job.settings["task.kind"] == "regress":
        own = own | {"train.label_smoothing": 0}
    # Given outright, these are not adapted again, so every fold and the last run have the same.
    own = {"data.size": load_config(preset).data.size, "data.max_frames": None, **own}
    config = load_config(preset, {"data.min_fps": 2, **own, **job.settings, "data.max_frames": None})
    frames = config.data.frames
    if job.shape is None or preset == "segment":
        frames = adapting.window_for(config, job.measured)
    elif not job.per_frame:
        usual = statistics.median((timeline.seconds or 0) * job.fps for _, timeline in job.measured)
        frames = min(max(round(usual), 2), WINDOW)
    most = settings.convert("data.max_frames", job.settings.get("data.max_frames"))
    frames = min(frames, most) if isinstance(most, int) else frames
    windows = len(job.training) * (math.ceil(job.frames / frames) if job.per_frame else 1)
    steps = math.ceil((config.train.epochs or adapting.EPOCHS) * windows / config.train.batch_size)
    length = {} if "train.epochs" in job.settings else {"train.steps": max(steps, config.train.steps or FEWEST_STEPS)}
    own = {key: value for key, value in own.items() if key not in ("train.epochs", "train.steps")}
    return settings.anchor(
        load_config(preset, {"data.min_fps": 2, **own, "data.frames": frames, **length, **job.settings})
    )
