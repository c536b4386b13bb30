"""A config seen as flat `section.field` settings: converting, comparing and storing them."""

import dataclasses
import glob
import hashlib
import itertools
import json
import numbers
import os
import re
import shlex
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Literal

from jaxtd.config import custom
from jaxtd.config.schema import SECTIONS, Config, Decoding, HashableDict, Members, Metrics, Preset
from jaxtd.errors import JaxtdError, did_you_mean

Settings = Mapping[str, object]  # by `section.field`
Box = tuple[int, int, int, int]
_ALL = {f"{name}.{f.name}": f for name, section in SECTIONS.items() for f in dataclasses.fields(section)}
DEFAULTS: Settings = {key: f.default for key, f in _ALL.items()}
FIELDS = {key: f for key, f in _ALL.items() if f.metadata}  # the settings
STORED = tuple(key for key in _ALL if key not in FIELDS)  # what nobody can give, and only a stored run may differ in
FREE = tuple(key for key, f in FIELDS.items() if f.metadata["free"])  # These may change when a run resumes.
OF_THE_MACHINE = tuple(key for key in FREE if not key.startswith("train."))
PATHS = tuple(key for key, f in FIELDS.items() if f.metadata["path"])
DEVICES = tuple(key for key in FIELDS if key.startswith("devices."))
LENGTHS = ("train.steps", "train.epochs")
# What a run settles when it begins. The others belong to the command: where things are, and how the machine is used.
PLANNED = (*(key for key in _ALL if key not in FREE + PATHS), *LENGTHS)
_KINDS: dict[object, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    type(None): "none",
    tuple[int, int]: "HEIGHTxWIDTH",
    Box: "X,Y,WIDTH,HEIGHT",
    tuple[float, ...]: "numbers",
    Decoding: 'JSON such as {"fall": [0.5, 3]}',
    Members: "settings as KEY=VALUE (with ; between the models)",
    Metrics: "functions as file.py:name (with , between them)",
    Callable[..., object]: "your own, as file.py:Name",
}


def flatten(config: Config) -> dict[str, object]:
    return {key: getattr(getattr(config, key.split(".")[0]), f.name) for key, f in _ALL.items()}


def unflatten(values: Settings, preset: Preset = Config.preset) -> Config:
    """From values of the right types. The other settings have their defaults."""
    sections = {name: SECTIONS[name](**fields) for name, fields in nested(values).items()}
    return Config(**sections, preset=preset)


def to_config(values: Settings, preset: Preset = Config.preset) -> Config:
    """The same from any values, such as the text of flags."""
    return unflatten(converted(values), preset)


def converted(values: Settings) -> dict[str, object]:
    return {key: value if key in STORED else convert(key, value) for key, value in values.items()}


def differing(one: Config, other: Config) -> set[str]:
    theirs = flatten(other)
    return {key for key, value in flatten(one).items() if value != theirs[key]}


def given(config: Config) -> set[str]:
    """The settings that outrank the preset's and the data's: flags, overrides, and fields changed in Python."""
    preset = DEFAULTS if config.preset.values is None else config.preset.values
    return {key for key, value in flatten(config).items() if key not in preset or preset[key] != value}


def stated(config: Config) -> dict[str, object]:
    """What a run stores as the user's. In a config of their own, that is every setting."""
    own = given(config) if config.preset.builtin else FIELDS
    return {key: value for key, value in flatten(config).items() if key in PLANNED and key in FIELDS and key in own}


def convert(key: str, value: object) -> object:
    """`value`, which may be a flag's text, as the type of setting `key`, checked against its limits."""
    _check_key(key)
    if key == "data.cache" and (value is None or str(value).strip().lower() in ("none", "off", "false")):
        return "off"
    if key in ("task.targets", "data.channels") and isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    # Text takes anything, so it is tried last.
    for option in sorted(_options(key), key=lambda option: option is str):
        try:
            typed = _as(option, value)
        except (TypeError, ValueError, KeyError, OverflowError):
            continue
        within = FIELDS[key].metadata["within"]
        for number in typed if isinstance(typed, tuple) else [typed]:
            if isinstance(number, int | float) and within and not within[0] <= number <= within[1]:
                raise JaxtdError(f"{key} is {number}, but must be from {within[0]:g} to {within[1]:,}.")
        return typed
    raise JaxtdError(f"{key} is {value!r}, but must be {describe(key)}.")


def check_is_new(config: Config) -> None:
    """A config that was made in Python may have changed a field that is no setting. It is refused, as a flag is."""
    values = flatten(config)
    for key in STORED:
        if values[key] != DEFAULTS[key]:
            _check_key(key)


def _check_key(key: str) -> None:
    if key in STORED:
        raise JaxtdError(f"There is no setting {key}, which only runs from earlier releases keep. Delete it.")
    if key not in FIELDS:
        raise JaxtdError(f"There is no setting {key}.{did_you_mean(key, FIELDS)}")


def describe(key: str) -> str:
    """What setting `key` accepts, in words."""
    words: list[str] = []
    for option in _options(key):
        if typing.get_origin(option) is Literal:
            words += typing.get_args(option)
        elif option in _KINDS:
            words.append(_KINDS[option])
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _options(key: str) -> tuple[object, ...]:
    kind = FIELDS[key].type
    return (kind,) if typing.get_origin(kind) is Literal else typing.get_args(kind) or (kind,)


def _as(kind: object, value: object) -> object:
    word = value.strip().lower() if isinstance(value, str) else None
    if kind is type(None) and (value is None or word == "none"):
        return None
    if kind is bool:
        return value if isinstance(value, bool) else {"true": True, "false": False}[word or ""]
    if isinstance(value, bool):
        raise TypeError
    if kind is int:
        return _whole(value)
    if kind is float and isinstance(value, str | numbers.Real):
        return float(value)
    if kind is str and isinstance(value, str | os.PathLike | int) and word != "":
        return str(value)
    origin = typing.get_origin(kind)
    if origin is Literal and word in typing.get_args(kind):
        return word
    if kind == tuple[int, int]:
        height, width = map(_whole, re.split("[x×,]", word) if word else _items(value))
        return height if height == width else (height, width)  # one spelling, so that it names one run
    if kind == Box:
        x, y, width, height = map(_whole, re.split(r"[,;\s]+", word.strip("()[]")) if word else _items(value))
        if min(width, height) < 1:
            raise ValueError
        return x, y, width, height
    if kind == Decoding:
        rules = _mapping(json.loads(value) if isinstance(value, str) else value)
        return HashableDict({name: _numbers(rule) for name, rule in rules.items()})
    if kind == Members:
        members = _members_in(value) if isinstance(value, str) else list(map(_mapping, _items(value)))
        if not members:
            raise ValueError
        return tuple(HashableDict({key: convert(key, each) for key, each in own.items()}) for own in members)
    if kind == Metrics and value is not None and word != "none":
        return _metrics_in(value)
    if origin is tuple:
        return _numbers(value.split(",") if isinstance(value, str) else value)
    if origin is Callable:
        return _reference(value)
    raise TypeError


def _whole(value: object) -> int:
    if isinstance(value, bool) or not (isinstance(value, str | numbers.Real) and float(value).is_integer()):
        raise TypeError
    return int(float(value))


def _items(value: object) -> list[object]:
    if isinstance(value, str):
        raise TypeError
    return list(typing.cast(Iterable[object], value))  # Anything else raises TypeError.


def _numbers(value: object) -> tuple[float, ...]:
    return tuple(float(typing.cast(float, item)) for item in _items(value))


def _mapping(value: object) -> Settings:
    if not isinstance(value, Mapping):
        raise TypeError
    return value


def _reference(code: object) -> str:
    if isinstance(code, str) and custom.is_code(code):
        return code
    if callable(code) or callable(getattr(code, "init", None)):  # An optax optimiser is a pair of functions.
        return custom.name_of(typing.cast(custom.UsersCode, code))
    raise TypeError


def _metrics_in(value: object) -> Metrics | None:
    """They come by name, or as one function or several, which give their own names."""
    if not isinstance(value, Mapping):
        listed = _items(value.split(",") if isinstance(value, str) else [value] if callable(value) else value)
        value = {_metric_name(each): each for each in listed}
        if len(value) < len(listed):
            raise JaxtdError('train.metrics has two functions of one name. Give them as {"name": function, ...}.')
    if "loss" in value:
        raise JaxtdError("train.metrics names a function loss, but val_loss is the run's own. Rename it.")
    return Metrics({str(name): custom.anchor(_reference(each)) for name, each in value.items()}) or None


def _metric_name(metric: object) -> str:
    if isinstance(metric, str):
        return metric.rpartition(":")[2].strip()
    return getattr(getattr(metric, "func", metric), "__name__", type(metric).__name__).strip("<>")


def _members_in(text: str) -> list[Settings]:
    """Words are quoted as in a shell."""
    words = shlex.shlex(text, posix=True, punctuation_chars=";")
    words.whitespace_split = True
    words.commenters = ""
    groups = itertools.groupby(words, lambda word: word == ";")
    return [dict(word.split("=", 1) for word in own) for is_gap, own in groups if not is_gap]


def absolute(path: str) -> str:
    """A data path that means the same from any working directory."""
    return path if path.startswith("tfds:") else os.path.abspath(os.path.expanduser(path))


def is_gone(path: str | None) -> bool:
    """Whether a data path names nothing, as after a move."""
    return not (path is None or path.startswith("tfds:") or os.path.exists(path) or glob.glob(path))


def anchor(config: Config) -> Config:
    """`config` with every path made absolute, as a run stores it."""
    values = flatten(config)
    places = {key: absolute(str(values[key])) for key in PATHS if values[key]}
    places |= {key: custom.anchor(name) for key, name in custom.used(config).items()}
    if config.data.cache not in ("auto", "off"):
        places["data.cache"] = absolute(config.data.cache)
    if config.model.weights and os.path.exists(absolute(config.model.weights)):
        places["model.weights"] = absolute(config.model.weights)
    return unflatten(values | places, config.preset)


def to_json(config: Config) -> dict[str, dict[str, object]]:
    return nested(flatten(config))


def from_json(stored: Mapping[str, Mapping[str, object]]) -> Config:
    return to_config(flat(stored))


def flat(sections: Mapping[str, Mapping[str, object]]) -> dict[str, object]:
    return {f"{section}.{name}": value for section, fields in sections.items() for name, value in fields.items()}


def nested(values: Mapping[str, object]) -> dict[str, dict[str, object]]:
    sections: dict[str, dict[str, object]] = {}
    for key, value in values.items():
        section, _, name = key.partition(".")
        sections.setdefault(section, {})[name] = value
    return sections


def identity(config: Config) -> dict[str, object]:
    """The settings that make a run what it is; the others may change when it resumes."""
    return {key: value for key, value in flatten(config).items() if key not in FREE}


def short_hash(config: Config, *more: str) -> str:
    return hashlib.sha256(json.dumps([identity(config), *more], sort_keys=True).encode()).hexdigest()[:8]
