"""The recipes that a search tries, cheapest first. A new one is an entry in `built_in`."""

import importlib.util
import math
from collections.abc import Callable
from typing import NamedTuple

from jaxtd.config import planning, rates, settings
from jaxtd.config.loading import load_config
from jaxtd.config.schema import DISTANCES, HUB, READINGS, Config, ModelConfig
from jaxtd.errors import JaxtdError
from jaxtd.models import encoders, sequence
from jaxtd.models.encoders import ENCODERS
from jaxtd.models.parts import Use
from jaxtd.models.sequence import SEQUENCE_MODELS
from jaxtd.selection.job import Job, Settings
from jaxtd.training.signals import PLACES
from jaxtd.transforms.hub import features as hub_features
from jaxtd.transforms.tracks import split_channels

FEWEST_STEPS = 200
BRIEF = 0.55  # of the usual steps. With more, a network learns a few recordings of animals by heart.
SMALL_FRAMES = 64 * 64  # pixels, up to which a network that learnt from photographs is of little use


class Recipe(NamedTuple):
    stage: int  # The recipes of a stage share one pass over the files.
    name: str
    about: str  # "{encoder}" and "{cell}" stand for their names
    suits: Callable[[Job], bool]
    settings: Settings  # beside those of its preset
    pixels: int | None = None  # of a frame, which keeps the recordings' proportions
    preset: str = "vgg_gru"
    length: float = 1.0  # as a share of the usual steps
    sees_body: bool = True  # of keypoints. Its many signals can drown a place

    def in_words(self, encoder: object = None, cell: object = None) -> str:
        """With its own encoder and sequence model, unless others are given."""
        preset = load_config(self.preset).model
        encoder = encoder or self.settings.get("model.encoder", preset.encoder)
        cell = cell or self.settings.get("model.cell", preset.cell)
        return self.about.format(encoder=encoders.described(encoder).title, cell=sequence.described(cell).title)


def has_opencv() -> bool:
    return importlib.util.find_spec("cv2") is not None


def _tracks(job: Job) -> bool:
    return job.shape is None


def _keypoints(job: Job) -> bool:
    """Whether the model sees them in the body's own frame. The first pass over the files settles that."""
    return _tracks(job) and job.signals not in (None, DISTANCES, READINGS)


def _clips_of_keypoints(job: Job) -> bool:
    return _keypoints(job) and not job.per_frame


def _clips_of_sensors(job: Job) -> bool:
    return _tracks(job) and not job.per_frame and job.recordings.are_sensors


def _places(job: Job) -> bool:
    return bool(PLACES.intersection(split_channels(job.signals)))


def _video(job: Job) -> bool:
    return job.shape is not None


def _large(job: Job) -> bool:
    return math.prod(job.shape or [0]) > SMALL_FRAMES


def _probed(job: Job) -> bool:
    return _large(job) or (_video(job) and _users_encoder(job.settings).get("model.freeze") == "all")


def _accelerated(job: Job) -> bool:
    return _large(job) and job.has_gpu and hub_features.is_installed() and not _users_encoder(job.settings)


def _flow(job: Job) -> bool:
    return _large(job) and has_opencv()


def _clips(job: Job) -> bool:
    return _video(job) and not job.per_frame


def _frames(job: Job) -> bool:
    return _video(job) and job.per_frame


def _flow_clips(job: Job) -> bool:
    return _clips(job) and _flow(job)


def _flow_frames(job: Job) -> bool:
    return _frames(job) and _flow(job)


def _plain_clips(job: Job) -> bool:
    return _clips(job) and not _flow(job)


def _large_clips(job: Job) -> bool:
    return _large(job) and not job.per_frame


def _distant(job: Job) -> bool:
    """Whether the frames have enough pixels for a crop to show more."""
    return _clips(job) and math.prod(job.shape or [0]) > 176**2


def _events(job: Job) -> bool:
    return _frames(job) and not job.has_numbers


def _large_events(job: Job) -> bool:
    return _events(job) and _large(job)


def _flow_events(job: Job) -> bool:
    return _events(job) and _flow(job)


def _numbers(job: Job) -> bool:
    return _frames(job) and job.has_numbers


def _with_each(use: Use, *recipes: Recipe) -> list[Recipe]:
    """The recipes with each part that suits `use`. After the first part, their names end in the part's."""
    choices: dict[str, Settings] = {}
    for name, part in ENCODERS.items():
        if part.suits is use:
            frozen: Settings = {"model.weights": part.weights, "model.freeze": "all"}
            choices[name] = {"model.encoder": name} | ({} if use is Use.SCRATCH else frozen)
    choices |= {name: {"model.cell": name} for name, part in SEQUENCE_MODELS.items() if part.suits is use}
    return [
        recipe._replace(name=f"{recipe.name}-{name}" if number else recipe.name, settings=recipe.settings | choice)
        for number, (name, choice) in enumerate(choices.items())
        for recipe in recipes
    ]


_SOLVED: Settings = {"model.cell": "ridge", "model.encoder": "none"}
_BARE: Settings = _SOLVED | {"data.signals": READINGS}
_CHANGES: Settings = _SOLVED | {"model.features": "average", "model.differences": "frames"}
_FOCUS: Settings = _CHANGES | {"model.focus": 128}
_WIDE_FOCUS: Settings = _CHANGES | {"model.focus": 176}
_FLIPPED: Settings = {"data.flip": True}
_CENTRED: Settings = {"model.centre": True}
_LOOKS: Settings = _SOLVED | {"model.features": "moments"}
_VIDEO: Settings = {"model.encoder": f"{HUB}facebook/vjepa2-vitl-fpc64-256", "model.whole_frames": True}
_ANYWHERE: Settings = {"data.shift": 0.15, "data.zoom": 0.15, "model.features": "max", "data.flip": True}
_MOVED: Settings = {"data.shift": 0.08, "data.flip": True, "train.seed": 1}
_PLAIN: Settings = {"model.features": "moments", "model.differences": "signed", "model.standardise": True}

_FLOW: Settings = {"data.flow": True, "data.size": (24, 32), "model.encoder": "histograms"}
_MIRRORED: Settings = {"data.flip": True, "model.channel_dropout": 0.25}
_RELATIVE: Settings = {"model.instance_norm": True}
_ON_FEATURES: Settings = {"model.cell": ModelConfig.cell, "data.flow_grid": None, "model.features": "moments"}


def built_in() -> list[Recipe]:
    statistics = "statistics and random convolutions"
    on_frames = "{encoder} on the frames"
    on_differences = "{encoder} on the frames' differences"
    recipes = [
        Recipe(1, "readings", f"{statistics} of the readings", _clips_of_sensors, _BARE),
        Recipe(1, "signals", f"{statistics} of the tracks", _tracks, _SOLVED),
        Recipe(1, "signals-mirrored", "statistics that ignore sides", _clips_of_keypoints, _SOLVED | _FLIPPED),
        Recipe(1, "places", "statistics of where the animals are", _places, _SOLVED, sees_body=False),
        Recipe(1, "pixels", "statistics of a small copy of the frames", _plain_clips, _SOLVED, 16**2),
        Recipe(1, "pixels", "statistics of a small copy of the frames", _frames, _SOLVED | _CENTRED, 16**2),
        Recipe(1, "flow-statistics", "statistics of the optical flow", _flow, _SOLVED | _FLOW),
        Recipe(1, "flow-map", "statistics of the optical flow at each place", _flow_frames, _FLOW | _SOLVED),
        *_with_each(Use.LOOKS, Recipe(2, "probe", on_frames, _probed, _LOOKS, 128**2)),
        *_with_each(
            Use.MOTION,
            Recipe(1, "focus", "{encoder} on where things move", _distant, _FOCUS, 256**2),
            Recipe(2, "differences", on_differences, _large_clips, _CHANGES, 128**2),
            Recipe(2, "focus-wide", "{encoder} around where things move", _distant, _WIDE_FOCUS, 256**2),
        ),
        Recipe(3, "places-gru", "{cell} on where the animals are", _places, {}, None, "tracks", BRIEF, sees_body=False),
        *_with_each(
            Use.TRACKS,
            Recipe(3, "mirrored", "{cell} that ignores sides", _keypoints, _MIRRORED, None, "tracks", BRIEF),
            Recipe(3, "tracks", "{cell} on the tracks", _tracks, {}, preset="tracks"),
        ),
        Recipe(3, "tracks-relative", "{cell} on how the tracks stand out", _tracks, _RELATIVE, preset="tracks"),
        Recipe(3, "segment", "{cell} on {encoder} and optical flow", _flow_events, {}, 120 * 160, "segment"),
        Recipe(3, "segment-gru", "{cell} on {encoder}", _large_events, _ON_FEATURES, 128**2, "segment"),
        Recipe(4, "events", on_frames, _events, {}, 32**2, "events"),
        Recipe(
            4, "events-anywhere", "{encoder} that ignores places and mirroring", _events, _ANYWHERE, 32**2, "events"
        ),
        Recipe(4, "events-mirrored", "{encoder} on mirrored and shifted frames", _events, _MOVED, 32**2, "events"),
        Recipe(4, "regress", on_frames, _numbers, {"train.steps": 800}, 48 * 64, "regress"),
        Recipe(4, "flow", "{encoder} on optical flow", _flow_clips, {"train.steps": 450}, preset="flow"),
        *_with_each(Use.DETAILS, Recipe(5, "details", on_frames, _large, _LOOKS, 224**2)),
        Recipe(6, "vjepa2", "V-JEPA 2 on short runs of frames", _accelerated, _LOOKS | _VIDEO),
        *_with_each(
            Use.SCRATCH, Recipe(7, "small", on_frames, _clips, _PLAIN | {"train.batch_size": 16}, 40**2, "regress")
        ),
        Recipe(7, "motion", on_differences, _clips, {}, 48**2, "motion"),
    ]
    return sorted(recipes, key=lambda recipe: recipe.stage)


RECIPES = built_in()


class Planned(NamedTuple):
    """A recipe, for one job."""

    name: str
    about: str
    stage: int
    config: Config

    @property
    def download(self) -> str | None:
        """What it needs from the Hub."""
        return str(self.config.model.encoder) if self.config.model.is_from_hub else self.config.model.weights


def for_job(job: Job) -> tuple[list[Planned], dict[str, str]]:
    """Those that suit it, and by name, why the user's settings rule others out."""
    found: list[Planned] = []
    reasons = {}
    encoder = _users_encoder(job.settings)
    for recipe in filter(lambda each: each.suits(job), RECIPES):
        try:
            config = _config(job, recipe, encoder)
        except JaxtdError as error:
            reasons[recipe.name] = str(error)
            continue
        about = recipe.in_words(config.model.encoder, config.model.cell)
        if config not in [each.config for each in found]:
            found.append(Planned(recipe.name, about, recipe.stage, config))
    if not found:
        raise JaxtdError(next(iter(reasons.values())))
    return found, reasons


def lacks_flow(job: Job) -> bool:
    """Whether optical flow would be tried if OpenCV were there."""
    return _large(job) and not has_opencv()


def _users_encoder(given: Settings) -> Settings:
    """Either of an encoder and its weights brings the other with it."""
    weights = settings.to_config(given).model.weights
    encoder = given.get("model.encoder") or next(
        (name for name, each in ENCODERS.items() if weights and each.weights == weights), None
    )
    if weights and not encoder:
        raise JaxtdError(f"Say which network {weights} is, as in --model.encoder resnet18.")
    if not encoder:
        return {}
    if str(encoder).startswith(HUB):
        return {"model.encoder": encoder, "model.weights": None, "model.freeze": "all"}
    weights = weights if "model.weights" in given else encoders.described(encoder).weights
    own: Settings = {"model.encoder": encoder, "model.weights": weights, "model.freeze": "all" if weights else "none"}
    return own | ({"model.width": 1, "model.centre": False} if weights else {})


def _config(job: Job, recipe: Recipe, encoder: Settings) -> Config:
    own = recipe.settings | encoder
    if encoder and not (_tracks(job) or encoders.described(recipe.settings.get("model.encoder")).is_network):
        raise JaxtdError(f"It has no place for {encoder['model.encoder']}.")
    is_solved = recipe.settings.get("model.cell") == "ridge"
    if (cell := job.settings.get("model.cell")) and is_solved != (cell == "ridge"):
        raise JaxtdError(f"It is {'solved' if is_solved else 'trained'}, and model.cell is given as {cell}.")
    is_from_hub = str(own.get("model.encoder")).startswith(HUB)
    is_pretrained = own.get("model.weights") or recipe.preset == "segment" or is_from_hub
    if "model.weights" in job.settings and not encoder and is_pretrained:
        raise JaxtdError("It needs pretrained weights, and model.weights is none.")
    preset = load_config(recipe.preset, {"model.encoder": "none"} if _tracks(job) else {})
    # Given outright, these are not adapted again, so that every recipe sees the same frames.
    own |= {"data.min_fps": 2, "data.max_frames": None, "data.size": own.get("data.size", preset.data.size)}
    if recipe.pixels and job.shape and not is_from_hub:
        least = encoders.described(own.get("model.encoder", preset.model.encoder)).shortest_side
        own["data.size"] = rates.fitted_size(job.shape, recipe.pixels, least)
    if job.signals:
        own["data.signals"] = job.signals if recipe.sees_body else job.signals.removeprefix("body,")
    if _keypoints(job) and recipe.preset == "tracks" and not (encoder or job.settings.get("data.augment")):
        own["model.freeze"] = "all"  # The signals are then derived once, and not in every step.
    if job.has_numbers:
        own["train.label_smoothing"] = 0
    batch_size = settings.to_config({"train.batch_size": preset.train.batch_size} | own).train.batch_size
    own["train.batch_size"] = -(-batch_size // job.devices) * job.devices
    config = load_config(recipe.preset, own | job.settings)
    if not (config.model.is_solved or job.has_given_length):
        steps = round(recipe.length * _steps(job, config))
        config = load_config(recipe.preset, own | job.settings | {"train.steps": steps})
    return settings.anchor(config)


def _steps(job: Job, config: Config) -> int:
    """Each copy learns from all folds but one."""
    windows = len(job.training) * (math.ceil(job.frames / config.data.frames) if job.per_frame else 1)
    steps = math.ceil((config.train.epochs or planning.EPOCHS) * windows / config.train.batch_size)
    return round(max(steps, config.train.steps or FEWEST_STEPS) * (1 - 1 / config.train.folds))


def steps_on_all(config: Config) -> int:
    return round((config.train.steps or 1) / (1 - 1 / config.train.folds))
