"""From a config file or preset to a checked `Config`."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path

from jaxtd.config import custom, ensembles, planning, settings
from jaxtd.config.schema import DISTANCES, READINGS, SIGNALS, Config, Preset
from jaxtd.errors import JaxtdError, did_you_mean


def presets() -> dict[str, Path]:
    here = Path(__file__).parent
    # A wheel carries a copy of the checkout's configs/.
    folder = here / "presets" if (here / "presets").is_dir() else here.parents[1] / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def load_config(config: str | os.PathLike[str], overrides: Mapping[str, object] | None = None) -> Config:
    """Read a preset, or a Python file whose `get_config()` returns a `Config`, and apply `overrides`.

    Example:
        load_config("vgg_gru", {"data.path": "videos", "optim.lr": 3e-4})
    """
    known = presets()
    path = Path(config).expanduser()
    if not path.is_file():
        if str(config) not in known:
            raise JaxtdError(
                f"There is no config file or preset {config}. The presets are {', '.join(known)}."
                + did_you_mean(path.stem, known, "--config ")
            )
        path = known[str(config)]
    get_config = getattr(custom.run_file(path), "get_config", None)
    try:
        loaded = get_config() if get_config else None
    except Exception as error:
        raise custom.failure_in(path, error) from error
    if not isinstance(loaded, Config):
        raise JaxtdError(f"{path} must define get_config(), returning a jaxtd.Config.")
    builtin = str(config) if path == known.get(str(config)) else loaded.preset.builtin
    values = loaded.preset.values  # A file that calls load_config has given what it overrides, as a flag would.
    settings.check_is_new(loaded)
    recipe = _typed(loaded)
    preset = Preset(path.stem, settings.flatten(recipe) if values is None else values, builtin)
    return validate(planning.with_given(dataclasses.replace(recipe, preset=preset), overrides or {}))


def _typed(config: Config) -> Config:
    """A config that was made in Python may hold a setting as text."""
    return settings.to_config(settings.flatten(config), config.preset)


def validate(config: Config) -> Config:
    """`config` with every setting of its proper type, or an error naming the first that is wrong."""
    if not isinstance(config, Config):
        raise JaxtdError(f"Expected a jaxtd.Config, not {config!r}. Make one with jaxtd.load_config.")
    config = planning.implied(_typed(config))
    for key, name in custom.used(config).items():
        if ":" not in name:
            raise JaxtdError(f"{key} is {name!r}, but must be your own function, as file.py:name.")
    try:
        re.compile(config.data.group_pattern or "")
    except re.error as error:
        raise JaxtdError(f"data.group_pattern is not a regular expression: {error}.") from error
    for broken, message in _rules(config):
        if broken:
            raise JaxtdError(message)
    for member in ensembles.members(config):
        validate(member)
    return config


def profiled_steps(config: Config) -> range:
    match = re.fullmatch(r"(\d+):(\d+)", config.train.profile or "")
    return range(int(match[1]), int(match[2]) + 1) if match else range(0)


def _rules(config: Config) -> list[tuple[object, str]]:
    data = config.data
    model = config.model
    train = config.train
    devices = config.devices
    will_have_fixed_rate = config.has_fixed_rate or data.adapt
    explicit_cluster = devices.coordinator not in (None, "slurm")
    return [
        (train.steps and train.epochs, "train.steps and train.epochs are both set. Keep one."),
        (
            data.fold >= (data.folds or 1),
            f"data.fold is {data.fold}. Set data.folds above it: folds count from 0.",
        ),
        (
            data.range is not None and not (len(data.range) == 2 and -1e38 < data.range[0] < data.range[1] < 1e38),
            "data.range must be two numbers, the lower first, as in 0,4095.",
        ),
        (
            data.folds and data.test_path,
            "data.folds and data.test_path both choose the test clips. Keep one.",
        ),
        (
            isinstance(data.max_frames, int) and data.max_frames < data.frames,
            f"data.max_frames ({data.max_frames}) is below data.frames ({data.frames}). Raise it.",
        ),
        (
            model.differences != "none" and data.frames < 2,
            "model.differences needs data.frames of 2 or more.",
        ),
        (
            data.flow and (data.frames < 2 or not config.has_fixed_rate),
            "data.flow needs frames at a fixed rate. Set data.fps, as in 10, and data.frames of 2 or more.",
        ),
        (
            data.flow and model.encodes_differences,
            "data.flow and model.differences frames both stand for the change between frames. Keep one.",
        ),
        (
            data.flow_grid and (data.flow or model.encodes_differences or data.augment),
            "data.flow_grid goes beside plain frames, so not with data.flow, model.differences frames or data.augment.",
        ),
        (
            data.flow_grid and (data.resize == "crop" or not will_have_fixed_rate),
            "data.flow_grid needs whole frames at a fixed rate. Set data.fps, and do not resize by crop.",
        ),
        (
            data.tracks and (data.flow or data.flow_grid or data.crop or model.encodes_differences or model.weights),
            "Tracks are no pictures, so data.flow, data.flow_grid, data.crop, model.weights and model.differences "
            "frames do not apply. Unset them.",
        ),
        (
            data.tracks and not (model.encoder == "none" or custom.is_code(model.encoder)),
            f"model.encoder is {model.encoder}, which takes pictures. For tracks, use --model.encoder none.",
        ),
        (
            model.is_from_hub and (data.flow or data.augment or model.encodes_differences),
            f"{model.encoder} takes plain frames, so not data.flow, data.augment or model.differences frames.",
        ),
        (
            model.temperature != 1 and config.task.kind == "regress",
            "model.temperature calibrates probabilities, and numbers have none. Set it to 1.",
        ),
        (model.ensemble and devices.coordinator, "model.ensemble trains on one machine. Unset devices.coordinator."),
        (
            model.is_solved and not (model.cache_features and will_have_fixed_rate),
            "model.cell ridge needs frames at a fixed rate, and their features cached. Set data.fps, as in 10.",
        ),
        (
            model.is_solved and (train.loss or data.augment or devices.coordinator),
            "model.cell ridge is solved in one process, without train.loss or data.augment.",
        ),
        (
            config.task.kind == "regress" and train.class_weights != "none",
            "train.class_weights is set, but numbers have no classes. Set it to none.",
        ),
        (
            data.pool > 1 and not (data.tracks and (data.fps or data.adapt)),
            "data.pool pools the readings of tracks between two frames, so it needs data.tracks and data.fps.",
        ),
        (
            data.signals not in (DISTANCES, READINGS)
            and {*map(str.strip, (data.signals or "").split(","))} - {*SIGNALS, ""},
            f"data.signals is {data.signals}. Give some of {','.join(SIGNALS)}, or {DISTANCES} or {READINGS} alone.",
        ),
        (data.tracks and data.frames < 2, "Tracks need data.frames of 2 or more, to show what moves."),
        (
            model.focus and not (data.flow or model.encodes_differences),
            "model.focus crops to where things move. Set model.differences to frames, or use data.flow.",
        ),
        (
            data.flow and (data.brightness or data.contrast),
            "data.brightness and data.contrast do not apply to data.flow. Set them to 0.",
        ),
        (
            train.label_smoothing and train.loss,
            "train.label_smoothing does not reach your own train.loss. Set it to 0, and smooth the labels there.",
        ),
        (
            custom.is_code(model.encoder) and (model.weights or model.freeze not in ("none", "all", 0)),
            "model.weights and freezing by block need a built-in encoder. For your own, use --init and "
            "--model.freeze all.",
        ),
        (
            train.profile and not (profiled_steps(config) and profiled_steps(config).start),
            f"train.profile is {train.profile!r}, but must be FIRST:LAST, counting steps from 1, as in 10:15.",
        ),
        (
            explicit_cluster and not re.fullmatch(r".+:\d+", devices.coordinator or ""),
            f"devices.coordinator is {devices.coordinator!r}, but must be HOST:PORT or slurm.",
        ),
        (
            explicit_cluster and (devices.process_id is None or devices.process_id >= (devices.processes or 0)),
            "devices.coordinator needs devices.processes, and a devices.process_id below it.",
        ),
        (
            not explicit_cluster and (devices.processes or devices.process_id is not None),
            "devices.processes and devices.process_id need --devices.coordinator HOST:PORT.",
        ),
    ]
