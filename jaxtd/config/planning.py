"""Who chooses a setting. Nothing here reads a file or the data.

A recipe gives each setting a value, and `with_given` lays the user's over those. `planned` then fills in what the user
has left open, from facts about earlier runs, the machine and the data. What follows from no rule here, such as a
blend's shares or a recipe of the search, comes through `with_settled`.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from jaxtd.config import custom, rates, settings
from jaxtd.config.schema import DEFAULT_EPOCHS, Config, ModelConfig
from jaxtd.config.settings import LENGTHS, Settings
from jaxtd.errors import JaxtdError

EPOCHS = 20  # at least, for a recipe whose steps are left to the data
DEMONSTRATION = {"data.size": 32, "train.batch_size": 8, "train.steps": 160}
# What a search tunes for one model of one data set, and so holds for no other.
TUNED = ("model.temperature", "task.decoding")
# The user's own optimiser is used as it is given, and the stored settings say so.
NO_ADDITIONS = {"optim.clip_norm": None, "optim.weight_decay": 0.0, "optim.encoder_lr_scale": 1.0}
_ADAPTABLE = ("task.per_frame", "data.fps", "data.frames", "data.size", "data.pool", *LENGTHS)
# The model's settings that say how it is trained or blended, and not what it is.
_OF_TRAINING = ("weights", "freeze", "cache_features", "dropout", "channel_dropout", "temperature", "share", "ensemble")
# What --init takes from its run.
_INHERITED = (
    *(f"model.{each.name}" for each in dataclasses.fields(ModelConfig) if each.name not in _OF_TRAINING),
    "data.size",
    "data.frames",
    "data.fps",
    "data.flow",
    "data.flow_grid",
    "data.tracks",
    "data.channels",
    "data.signals",
    "data.per_animal",
    "data.pool",
    "data.rate",
    "data.crop",
)
# These can cut off parts of a clip, which a new run does only at the user's word.
_INHERITED_IF_GIVEN = ("data.resize", "data.min_fps")


class Init(NamedTuple):
    """The model that a new run starts from."""

    config: Config
    given: Settings


@dataclass(frozen=True)
class Facts:
    """What has been found out. The data is read in passes, and each pass knows only its own facts."""

    kept: Settings = field(default_factory=dict)  # where the plan of an earlier run of this command differs
    init: Init | None = None
    revisions: Mapping[str, str] = field(default_factory=dict)  # the full name of each encoder from the Hub
    demonstration_shares: int | None = None  # that a batch divides into, where there is no data and no accelerator
    # From the labels and the files' headers:
    has_times: bool = True  # whether any label says when
    recordings: rates.Recordings | None = None
    shape: tuple[int, int] | None = None  # of the usual picture
    channels: str | None = None  # of tracks: all that the setting stands for
    per_animal: bool | None = None
    # From the decoded clips:
    range: tuple[float, ...] | None = None
    window: int = 0  # the frames that the model takes at once
    signals: str | None = None  # of keypoints: those that help on held-out clips


def with_given(config: Config, given: Settings) -> Config:
    """With the user's settings, which may be a flag's text. They hold for all models of an ensemble."""
    given = {key: settings.convert(key, value) for key, value in given.items()}
    if given.keys() & {"data.frames", "data.max_frames"}:  # Whoever asks for a number of frames gets that number.
        given = {"data.min_fps": 0.0, **given}
    if config.data.path and "data.path" in given and not _is_same_path(config.data.path, given["data.path"]):
        config = without(config, TUNED)
    return with_settled(config, given)


def with_settled(config: Config, values: Settings) -> Config:
    """With just those values, which no rule then chooses again. They hold for all models of an ensemble."""
    return _closed(_for_all_models(config, values), {*settings.given(config), *values})


def without(config: Config, keys: Collection[str]) -> Config:
    """With the defaults of those settings, which held only for another machine, run or data set."""
    return _for_all_models(config, {key: settings.DEFAULTS[key] for key in keys})


def planned(config: Config, facts: Facts) -> Config:
    """A setting that one rule has changed counts as given, so neither a later rule nor a later pass chooses it."""
    for rule in (_kept, _inherited, _revisions, _own_optimiser, _demonstration, _seeing, _measured):
        config = _with(config, rule(config, facts))
    # Pooling makes other features, which the weights would not fit.
    return _closed(config, {*settings.given(config), "data.pool"}) if facts.init else config


def implied(config: Config) -> Config:
    """With what follows from its other settings, whatever the recipe says."""
    given = settings.given(config)
    if config.task.per_frame and config.data.max_frames != "all":
        if config.data.max_frames and "data.max_frames" in given:
            raise JaxtdError(
                "data.max_frames is given, but task.per_frame uses all frames. To use fewer, set data.fps."
            )
        config = _with(config, {"data.max_frames": "all"})
    if config.model.is_from_hub:
        frozen = {"model.weights": None, "model.freeze": "all"}
        values = settings.flatten(config)
        for key in given & frozen.keys():
            if values[key] != frozen[key]:
                raise JaxtdError(f"{key} is {values[key]}, but {config.model.encoder} keeps its own weights. Unset it.")
        config = _with(config, frozen)
    return config


def left_to_the_data(config: Config) -> set[str]:
    return set(_ADAPTABLE) - settings.given(config) if config.data.adapt else set()


def _kept(config: Config, facts: Facts) -> Settings:
    return facts.kept


def _inherited(config: Config, facts: Facts) -> Settings:
    if not facts.init:
        return {}
    given = settings.given(config)
    if config.model.ensemble:  # Each of its models starts from the one that is most like it.
        return {key: settings.DEFAULTS[key] for key in TUNED if key not in given}
    earlier = facts.init.config
    theirs = settings.flatten(earlier)
    taken = {key: theirs[key] for key in _INHERITED}
    taken |= {key: facts.init.given.get(key, settings.DEFAULTS[key]) for key in _INHERITED_IF_GIVEN}
    taken |= {"model.weights": None, "data.range": config.data.range or earlier.data.range}
    if earlier.model.is_solved:  # To a network, only its encoder is of use.
        del taken["model.cell"]
    untuned = {key: settings.DEFAULTS[key] for key in TUNED if key not in settings.differing(config, earlier)}
    return untuned | {key: value for key, value in taken.items() if key not in given}


def _revisions(config: Config, facts: Facts) -> Settings:
    def pinned(values: Settings) -> Settings:
        revision = facts.revisions.get(str(values.get("model.encoder")))
        return {"model.encoder": revision} if revision else {}

    if not facts.revisions:
        return {}
    members = [{**own, **pinned(own)} for own in config.model.ensemble or ()]
    return {**pinned(settings.flatten(config)), "model.ensemble": members or None}


def _own_optimiser(config: Config, facts: Facts) -> Settings:
    return NO_ADDITIONS if custom.is_code(config.optim.name) else {}


def _demonstration(config: Config, facts: Facts) -> Settings:
    """It shrinks whatever is still at the reference model's value."""
    if not (shares := facts.demonstration_shares):
        return {}
    values = settings.flatten(config)
    given = settings.given(config)
    small = DEMONSTRATION | {"train.batch_size": math.ceil(DEMONSTRATION["train.batch_size"] / shares) * shares}
    if "train.epochs" in given or config.train.epochs not in (None, DEFAULT_EPOCHS):
        del small["train.steps"]
    return {key: small[key] for key in small.keys() - given if values[key] == settings.DEFAULTS[key]}


def _seeing(config: Config, facts: Facts) -> Settings:
    """What data.adapt leaves to the recordings and their labels."""
    left = left_to_the_data(config)
    if not facts.has_times and "task.per_frame" in left:
        return {"task.per_frame": False}
    if not (recordings := facts.recordings):
        return {}
    data = config.data
    fps = recordings.fps() if "data.fps" in left else data.fps
    frames = recordings.window(fps or 1, data.frames) if "data.frames" in left else data.frames
    suited: dict[str, object] = {"data.fps": fps, "data.frames": frames}
    if facts.shape:
        suited["data.size"] = rates.fitted_size(facts.shape, math.prod(data.shape))
    if data.tracks:
        suited["data.pool"] = recordings.pool(fps)
    if config.train.steps and left.issuperset(LENGTHS):
        seen = sum(recordings.seconds) * (fps or 0) * recordings.clips / len(recordings.seconds)
        suited["train.steps"] = max(config.train.steps, math.ceil(EPOCHS * seen / frames / config.train.batch_size))
    return {key: value for key, value in suited.items() if key in left}


def _measured(config: Config, facts: Facts) -> Settings:
    measured: dict[str, object] = {
        "data.channels": facts.channels,
        "data.per_animal": facts.per_animal,
        "data.range": config.data.range or facts.range,
        "data.signals": config.data.signals or facts.signals,
    }
    is_long = facts.window >= 2 * config.data.frames
    if is_long and not config.model.is_solved and "model.readout" not in settings.given(config):
        measured["model.readout"] = "max"  # The last state forgets a brief action, and the mean dilutes it.
    return {key: value for key, value in measured.items() if value is not None}


def _is_same_path(path: str, other: object) -> bool:
    return isinstance(other, str) and settings.absolute(path) == settings.absolute(other)


def _closed(config: Config, given: Collection[str]) -> Config:
    """Just those settings then count as given, even where they have the recipe's value."""
    values = {key: value for key, value in settings.flatten(config).items() if key not in given}
    return dataclasses.replace(config, preset=dataclasses.replace(config.preset, values=values))


def _for_all_models(config: Config, values: Settings) -> Config:
    """An ensemble's models then take those settings from the whole."""
    config = _with(config, values)
    dropped = {*values, *(LENGTHS if values.keys() & LENGTHS else ())}
    members = config.model.ensemble or ()
    if "model.ensemble" in values or not any(dropped & own.keys() for own in members):
        return config
    kept = [{key: value for key, value in own.items() if key not in dropped} for own in members]
    distinct = [own or {"train.seed": config.train.seed + number} for number, own in enumerate(kept)]
    return _with(config, {"model.ensemble": distinct})


def _with(config: Config, values: Settings) -> Config:
    """Either length of training takes the place of the other."""
    if not values:
        return config
    changes = settings.converted(values)
    cleared = dict.fromkeys(LENGTHS) if any(map(changes.get, LENGTHS)) else {}
    return settings.unflatten(settings.flatten(config) | cleared | changes, config.preset)
