"""What a recipe of the search is, which jobs it suits, and the config that it comes to for one."""

import enum
import importlib.util
import math
from typing import NamedTuple

from jaxtd.config import planning, rates, settings
from jaxtd.config.loading import load_config, validate
from jaxtd.config.schema import DISTANCES, HUB, READINGS, Config
from jaxtd.errors import JaxtdError
from jaxtd.media.keypoints import split_channels
from jaxtd.models import encoders, sequence
from jaxtd.models.parts import Paper
from jaxtd.selection.job import SMALL_FRAMES, Job, Settings
from jaxtd.training.names import check_can_learn
from jaxtd.training.signals import PLACES
from jaxtd.transforms.hub import features as hub_features

FEWEST_STEPS = 200
DISTANT_FRAMES = 176 * 176  # pixels, above which a crop can show more


class Trait(enum.Flag):
    """Of a job. A recipe suits the jobs that have all of its traits."""

    CLIPS = enum.auto()  # There is one answer for each clip.
    FRAMES = enum.auto()  # There is one for each frame.
    LABELS = enum.auto()
    NUMBERS = enum.auto()
    TRACKS = enum.auto()
    SENSORS = enum.auto()
    KEYPOINTS = enum.auto()  # The model sees them in the body's own frame.
    PLACES = enum.auto()  # It helps to know where the animals are.
    VIDEO = enum.auto()
    LARGE = enum.auto()  # The frames are large enough for a network that learnt from photographs.
    FROZEN = enum.auto()  # That is so, or the user has named a frozen encoder.
    DISTANT = enum.auto()  # They are large enough for a crop to show more.
    FLOW = enum.auto()  # They are large, and OpenCV is there for their optical flow.
    NO_FLOW = enum.auto()
    HUB = enum.auto()  # There is a GPU for a large encoder from the Hub, and the user has named no other.


class Recipe(NamedTuple):
    stage: int  # The recipes of a stage share one pass over the files.
    name: str
    about: str  # "{encoder}" and "{cell}" stand for their names
    suits: Trait
    settings: Settings  # beside those of its preset
    pixels: int | None = None  # of a frame, which keeps the recordings' proportions
    preset: str = "vgg_gru"
    length: float = 1.0  # as a share of the usual steps
    sees_body: bool = True  # of keypoints. Its many signals can drown a place
    paper: Paper | None = None  # that the methods cite, beside those of its encoder and its sequence model

    def in_words(self, encoder: object = None, cell: object = None) -> str:
        """With its own encoder and sequence model, unless others are given."""
        preset = load_config(self.preset).model
        encoder = encoder or self.settings.get("model.encoder", preset.encoder)
        cell = cell or self.settings.get("model.cell", preset.cell)
        return self.about.format(encoder=encoders.described(encoder).title, cell=sequence.described(cell).title)


def has_opencv() -> bool:
    return importlib.util.find_spec("cv2") is not None


def traits_of(job: Job) -> Trait:
    is_tracks = job.shape is None
    pixels = math.prod(job.shape or [0])
    is_large = pixels > SMALL_FRAMES
    has_flow = is_large and has_opencv()
    encoder = users_encoder(job)
    has = {
        Trait.CLIPS: not job.per_frame,
        Trait.FRAMES: job.per_frame,
        Trait.LABELS: not job.has_numbers,
        Trait.NUMBERS: job.has_numbers,
        Trait.TRACKS: is_tracks,
        Trait.SENSORS: is_tracks and job.recordings.are_sensors,
        Trait.KEYPOINTS: is_tracks and job.signals not in (None, DISTANCES, READINGS),
        Trait.PLACES: PLACES.intersection(split_channels(job.signals)),
        Trait.VIDEO: not is_tracks,
        Trait.LARGE: is_large,
        Trait.FROZEN: is_large or (not is_tracks and encoder.get("model.freeze") == "all"),
        Trait.DISTANT: pixels > DISTANT_FRAMES,
        Trait.FLOW: has_flow,
        Trait.NO_FLOW: not (is_tracks or has_flow),
        Trait.HUB: is_large and job.has_gpu and hub_features.is_installed() and not encoder,
    }
    return Trait(sum(trait.value for trait in Trait if has[trait]))


def users_encoder(job: Job) -> Settings:
    """Either of an encoder and its weights brings the other with it."""
    weights = job.shared.model.weights
    encoder = job.given.get("model.encoder") or next(
        (name for name, each in encoders.ENCODERS.items() if weights and each.weights == weights), None
    )
    if weights and not encoder:
        raise JaxtdError(f"Say which network {weights} is, as in --model.encoder resnet18.")
    if not encoder:
        return {}
    if str(encoder).startswith(HUB):
        return {"model.encoder": encoder, "model.weights": None, "model.freeze": "all"}
    weights = weights if "model.weights" in job.given else encoders.described(encoder).weights
    own: Settings = {"model.encoder": encoder, "model.weights": weights, "model.freeze": "all" if weights else "none"}
    return own | ({"model.width": 1, "model.centre": False} if weights else {})


def config_of(recipe: Recipe, job: Job) -> Config:
    """The preset, under the recipe's settings, under the job's. An error says why the user's settings rule it out."""
    preset = load_config(recipe.preset)
    encoder = users_encoder(job)
    own = recipe.settings | encoder
    model = settings.to_config(settings.flatten(preset) | own).model
    if encoder and job.shape and not encoders.described(recipe.settings.get("model.encoder")).is_network:
        raise JaxtdError(f"It has no place for {encoder['model.encoder']}.")
    if (cell := job.given.get("model.cell")) and model.is_solved != job.shared.model.is_solved:
        raise JaxtdError(f"It is {'solved' if model.is_solved else 'trained'}, and model.cell is given as {cell}.")
    if "model.weights" in job.given and not encoder and (model.weights or model.is_from_hub):
        raise JaxtdError("It needs pretrained weights, and model.weights is none.")
    # Given outright, these are not adapted again, so that every recipe sees the same frames.
    own |= {"data.min_fps": 2, "data.max_frames": None, "data.size": own.get("data.size", preset.data.size)}
    if recipe.pixels and job.shape and not model.is_from_hub:
        own["data.size"] = rates.fitted_size(job.shape, recipe.pixels, encoders.described(model.encoder).shortest_side)
    if job.signals:
        own["data.signals"] = job.signals if recipe.sees_body else job.signals.removeprefix("body,")
    if Trait.KEYPOINTS in traits_of(job) and preset.data.tracks and not (encoder or job.shared.data.augment):
        own["model.freeze"] = "all"  # The signals are then derived once, and not in every step.
    if job.has_numbers:
        own["train.label_smoothing"] = 0
    batch_size = planning.with_settled(preset, own).train.batch_size
    own["train.batch_size"] = -(-batch_size // job.devices) * job.devices
    config = validate(planning.with_settled(preset, own | job.settings))
    config = planning.without(config, ["model.temperature"])  # It applies once, to the blend.
    check_can_learn(config)
    if not (config.model.is_solved or job.has_given_length):
        config = with_steps(config, round(recipe.length * _steps(job, config)))
    return settings.anchor(config)


def with_steps(config: Config, steps: int) -> Config:
    return planning.with_settled(config, {"train.steps": steps})


def on_all_clips(config: Config) -> Config:
    """With as many steps for each clip as a fold's network takes."""
    return with_steps(config, round((config.train.steps or 1) / (1 - 1 / config.train.folds)))


def _steps(job: Job, config: Config) -> int:
    """Each copy learns from all folds but one."""
    windows = len(job.training) * (math.ceil(job.frames / config.data.frames) if job.per_frame else 1)
    steps = math.ceil((config.train.epochs or planning.EPOCHS) * windows / config.train.batch_size)
    return round(max(steps, config.train.steps or FEWEST_STEPS) * (1 - 1 / config.train.folds))
