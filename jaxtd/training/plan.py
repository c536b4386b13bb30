"""Settling what a run is before anything is compiled or written: its settings, its devices and its directory.

This finds out the facts. The rules that choose settings from them are in `config/planning.py`.
"""

import glob
import math
import os
from collections.abc import Callable
from dataclasses import dataclass

from jaxtd import tasks
from jaxtd.annotations.clips import Clip, digest
from jaxtd.annotations.formats.python_values import Pairs
from jaxtd.annotations.read import Data, list_clips
from jaxtd.config import custom, planning, settings
from jaxtd.config.loading import validate
from jaxtd.config.planning import Facts, Init
from jaxtd.config.schema import Config, Decoding
from jaxtd.errors import JaxtdError
from jaxtd.runs import corrections
from jaxtd.runs.directory import Run
from jaxtd.runtime import startup
from jaxtd.runtime.devices import Devices
from jaxtd.runtime.terminal import say, warn
from jaxtd.training import resume
from jaxtd.training.names import check_can_learn, check_names, pinned, warn_of_unused


@dataclass(frozen=True)
class Plan:
    config: Config  # as it was asked for; the data has yet to settle what is left open
    pairs: Pairs | None  # a sequence of (clip, label) in place of data.path, or None
    devices: Devices
    demonstration: bool
    init: Run | None
    trust_code: bool
    choose: Callable[[list[Clip]], list[Clip]] = list  # the clips that it uses, of those listed
    is_part: bool = False  # of an ensemble, which has the thresholds and the pictures
    decoding_of_whole: Decoding | None = None  # which a part checks against the labels


def make_plan(
    config: Config,
    data: Data | None = None,
    init: str | os.PathLike[str] | None = None,
    trust_code: bool = False,
    devices: Devices | None = None,
) -> Plan:
    """`data` is a path, or a sequence of (clip, label). Without `devices`, JAX is started for the config's own."""
    config = validate(config)
    warn_of_unused(config)
    pairs = None if isinstance(data, str | os.PathLike) else data
    if data is not None:
        config = planning.with_given(config, {"data.path": data if pairs is None else None})
    if init:
        config = planning.planned(config, Facts(init=_init_for(config, Run(init), trust_code)))
    check_names(config)
    check_can_learn(config)
    for code in (*custom.used(config).values(), *(config.train.metrics or {}).values()):
        custom.resolve(code)  # It fails here, before any work, if it cannot be found.
    for key, code in custom.used(config).items():
        if key.startswith("model.") and (reason := custom.why_lost(code)):
            warn(f"the run will open only in this Python session, since {key} cannot be stored: {reason}.")
    config = pinned(config)
    # Whoever brings devices has data of their own, or wants the config at its full size.
    is_without_data = config.data.path is None and pairs is None and not (init or devices)
    devices = devices or Devices(startup.start(config.devices))
    shares = devices.count * config.train.accumulate
    asked = config
    if is_without_data and devices.on_cpu:
        config = _demonstration(config, shares)
    batch_size = config.train.batch_size
    if batch_size % shares:
        microbatches = f" and train.accumulate {config.train.accumulate}" if config.train.accumulate > 1 else ""
        raise JaxtdError(
            f"train.batch_size {batch_size} does not divide among {devices}{microbatches}. "
            f"Use a multiple of {shares}, such as {math.ceil(batch_size / shares) * shares}."
        )
    return Plan(
        settings.anchor(validate(config)), pairs, devices, config != asked, Run(init) if init else None, trust_code
    )


def _init_for(config: Config, init: Run, trust_code: bool) -> Init:
    whole = init.trusted_record(trust_code)
    if config.model.ensemble and not whole.members:
        raise JaxtdError(f"{init.source} is a single model, but this config has model.ensemble. Drop --config.")
    if whole.members and not config.model.ensemble and init.member(0).exists():
        raise JaxtdError(f"This config is a single model. Drop --config, or give --init {init.member(0)}.")
    leading = whole.leading()[1]
    return Init(leading.config, leading.given)


def _demonstration(config: Config, shares: int) -> Config:
    small = planning.planned(config, Facts(demonstration_shares=shares))
    before = settings.flatten(config)
    after = settings.flatten(small)
    if flags := " ".join(f"--{key} {after[key]}" for key in planning.DEMONSTRATION if after[key] != before[key]):
        say(f"No data and no accelerator, so this is a demonstration on generated clips, with {flags}.")
    return small


def default_run(plan: Plan) -> Run:
    """The directory for a run that was given none: its own, or its earlier one if its data or the defaults changed."""
    name = plan.config.preset.name
    init = [str(plan.init.source)] if plan.init else []
    if plan.pairs is not None:  # No setting says which data that is.
        data = digest(list_clips(plan.config.data, plan.pairs, tasks.label_type(plan.config)).clips)
        return Run(f"runs/{name}-{settings.short_hash(plan.config, *init, data)}")
    run = Run(f"runs/{name}-{settings.short_hash(plan.config, *init)}")
    others = [] if run.exists() else [Run(path) for path in sorted(run.path.parent.glob(f"{glob.escape(name)}-*"))]
    firsts = [other for other in others if not corrections.copy_in(other.path)]
    same = [other for other in firsts if resume.is_continued_by(other, plan.config, plan.init)]
    # Where several fit, those that kept less of their own were given today's values by a flag.
    run = max(
        same, key=lambda other: other.exists() and len(resume.kept_settings(other.record(), plan.config)), default=run
    )
    return run.for_corrections(plan.config.data.corrections)
