"""Settling what a run is before anything is compiled or written: its settings, its devices and its directory."""

import glob
import math
import os
from collections.abc import Callable
from dataclasses import dataclass

from jaxtd.annotations.clips import Clip
from jaxtd.annotations.formats.python_values import Pairs
from jaxtd.annotations.read import Data
from jaxtd.config import settings
from jaxtd.config.loading import UNTUNED, for_data, validate
from jaxtd.config.schema import DEFAULT_EPOCHS, Config
from jaxtd.errors import JaxtdError
from jaxtd.models import sequence
from jaxtd.runs.directory import Run
from jaxtd.runtime import startup
from jaxtd.runtime.devices import Devices
from jaxtd.runtime.terminal import say
from jaxtd.training import resume
from jaxtd.training.names import check_names

DEMONSTRATION = {"data.size": 32, "train.batch_size": 8, "train.steps": 160}
# What --init takes from its run, unless the caller set it.
_INHERITED = {
    "model": (
        "encoder",
        "width",
        "features",
        "differences",
        "focus",
        "centre",
        "standardise",
        "instance_norm",
        "cell",
        "hidden",
        "bidirectional",
        "readout",
    ),
    "data": ("size", "resize", "frames", "fps", "min_fps", "flow", "flow_grid", "tracks", "channels", "rate", "crop"),
}


@dataclass(frozen=True)
class Plan:
    config: Config  # final, but for an unset data.range
    pairs: Pairs | None  # a sequence of (clip, label) in place of data.path, or None
    devices: Devices
    demonstration: bool
    init: Run | None
    trust_code: bool
    choose: Callable[[list[Clip]], list[Clip]] = list  # the clips that it uses, of those listed
    is_part: bool = False  # of an ensemble, which has the thresholds and the pictures


def make_plan(
    config: Config,
    data: Data | None = None,
    init: str | os.PathLike[str] | None = None,
    trust_code: bool = False,
    devices: Devices | None = None,
) -> Plan:
    """`data` is a path, or a sequence of (clip, label). Without `devices`, JAX is started for the config's own."""
    config, pairs = validate(config), None if isinstance(data, str | os.PathLike) else data
    if data is not None:
        config = for_data(config, data if pairs is None else None)
    if init:
        other = Run(init).trusted_record(trust_code)
        if other.members or config.model.ensemble:
            raise JaxtdError(f"--init takes a single model. For one of an ensemble's, give {Run(init).member(0)}.")
        theirs = settings.flatten(other.config)
        keys = [f"{section}.{name}" for section, names in _INHERITED.items() for name in names]
        if other.first_format == 1:  # its defaults cut off parts of a clip, which a new run must not
            keys = [key for key in keys if (key, theirs[key]) not in settings.FORMAT_1_DEFAULTS.items()]
        ours = settings.flatten(config)
        config = settings.override(config, {key: value for key, value in UNTUNED.items() if ours[key] == theirs[key]})
        config = settings.suggest(config, {key: theirs[key] for key in keys} | {"model.weights": None})
        config = settings.suggest(config, {"data.range": config.data.range or theirs["data.range"]})
    check_names(config)
    sequence.named(config.model.cell)  # Custom code fails here, if it cannot be found.
    devices = devices or Devices(startup.start(config.devices))
    shares, demonstration = devices.count * config.train.accumulate, False
    if config.data.path is None and pairs is None and devices.on_cpu and not init:
        config, demonstration = _demonstrate(config, shares)
    batch_size = config.train.batch_size
    if batch_size % shares:
        microbatches = f" and train.accumulate {config.train.accumulate}" if config.train.accumulate > 1 else ""
        raise JaxtdError(
            f"train.batch_size {batch_size} does not divide among {devices}{microbatches}. "
            f"Use a multiple of {shares}, such as {math.ceil(batch_size / shares) * shares}."
        )
    config = settings.anchor(validate(config))
    return Plan(config, pairs, devices, demonstration, Run(init) if init else None, trust_code)


def _demonstrate(config: Config, shares: int) -> tuple[Config, bool]:
    """Shrink whatever is still at the reference model's value and what the caller did not set."""
    flat, given = settings.flatten(config), settings.chosen(config)
    small = DEMONSTRATION | {"train.batch_size": math.ceil(DEMONSTRATION["train.batch_size"] / shares) * shares}
    small = {
        key: value for key, value in small.items() if key not in given and flat[key] == settings.FIELDS[key].default
    }
    if "train.epochs" in given or config.train.epochs not in (None, DEFAULT_EPOCHS):
        small.pop("train.steps", None)
    if small:
        flags = " ".join(f"--{key} {value}" for key, value in small.items())
        say(f"No data and no accelerator, so this is a demonstration on generated clips, with {flags}.")
    return settings.override(config, small), bool(small)


def suggested_run(plan: Plan) -> Run:
    """The directory for a run that was given none: its own, or its earlier one if its data or the defaults changed."""
    name, init = plan.config.preset.name, [str(plan.init.path)] if plan.init else []
    run = Run(f"runs/{name}-{settings.short_hash(plan.config, *init)}")
    others = [] if run.exists() else [Run(path) for path in sorted(run.path.parent.glob(f"{glob.escape(name)}-*"))]
    same = [other for other in others if resume.is_continued_by(other, plan.config, plan.init)]
    # The run that kept the most of format 1's defaults is the likeliest to be meant.
    return max(same, key=lambda other: len(resume.earlier_defaults(other, plan.config)), default=run)
