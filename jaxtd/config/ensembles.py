"""model.ensemble: one config that stands for several, whose models see the same frames and are averaged."""

import dataclasses
import itertools
import shlex
from collections.abc import Collection, Sequence

from jaxtd.config import custom, settings
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError

MOST_MEMBERS = 64
_OF_THE_WHOLE = {"model.ensemble": None, "model.temperature": 1.0, "task.decoding": None}
_FRAMES = (
    "frames",
    "fps",
    "min_fps",
    "cover",
    "max_frames",
    "rate",
    "adapt",
    "crop",
    "range",
    "tracks",
    "channels",
    "pool",
)
_SHARED = ("task.kind", "task.per_frame", "data.resize", "data.square_pixels", *(f"data.{name}" for name in _FRAMES))
_SEEING = ("size", "flow", "flip", "zoom", "shift", "speed", "brightness", "contrast")
_MAY_DIFFER = ("model.", "optim.", "train.", *(f"data.{name}" for name in _SEEING))  # how their names begin


def members(config: Config) -> list[Config]:
    """Empty for a single model."""
    changes = _changes(config)
    if config.model.ensemble and not 2 <= len(changes) <= MOST_MEMBERS:
        raise JaxtdError(f"model.ensemble needs from 2 to {MOST_MEMBERS} models, with ; between them.")
    found = [_chosen(settings.override(config, own | _OF_THE_WHOLE), list(own)) for own in changes]
    if shared := [key for own in changes for key in own if not key.startswith(_MAY_DIFFER) or key in _OF_THE_WHOLE]:
        raise JaxtdError(f"model.ensemble sets {shared[0]}, which its models must share. Give that for the whole.")
    if any(custom.used(member) != custom.used(config) for member in found):
        raise JaxtdError("model.ensemble's models must share their custom code. Give that for the whole.")
    return found


def without(config: Config, keys: Collection[str]) -> Config:
    """All its models then take those settings from the whole."""
    lengths = ("train.steps", "train.epochs")
    dropped, changes = {*keys, *(lengths if set(lengths) & set(keys) else ())}, _changes(config)
    if not any(dropped & own.keys() for own in changes):
        return config
    kept = [[f"{key}={value}" for key, value in own.items() if key not in dropped] for own in changes]
    texts = [shlex.join(own or [f"train.seed={config.train.seed + n}"]) for n, own in enumerate(kept)]
    return settings.override(config, {"model.ensemble": "; ".join(texts)})


def _changes(config: Config) -> list[dict[str, str]]:
    words = shlex.shlex(config.model.ensemble or "", posix=True, punctuation_chars=";")
    words.whitespace_split, words.commenters = True, ""
    try:
        each = [list(own) for is_gap, own in itertools.groupby(words, lambda word: word == ";") if not is_gap]
        return [dict(word.split("=", 1) for word in own) for own in each]
    except ValueError:
        raise JaxtdError("model.ensemble must be settings as KEY=VALUE, with ; between the models.") from None


def fit_together(one: Config, other: Config) -> bool:
    ours, theirs = settings.flatten(one), settings.flatten(other)
    return all(ours[key] == theirs[key] for key in _SHARED) and custom.used(one) == custom.used(other)


def joined(configs: Sequence[Config]) -> Config:
    """The first, standing for them all."""
    flats = [settings.flatten(config) for config in configs]
    keys = [key for key in flats[0] if key.startswith(_MAY_DIFFER) and len({flat[key] for flat in flats}) > 1]
    texts = [shlex.join(f"{key}={_text(flat[key])}" for key in keys or ["train.seed"]) for flat in flats]
    return settings.override(configs[0], {"model.ensemble": "; ".join(texts)}) if configs[1:] else configs[0]


def _text(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _chosen(config: Config, keys: Sequence[str]) -> Config:
    """So that data.adapt leaves those alone."""
    values = settings.flatten(Config()) if config.preset.values is None else config.preset.values
    kept = {key: value for key, value in values.items() if key not in keys}
    return dataclasses.replace(config, preset=dataclasses.replace(config.preset, values=kept))
