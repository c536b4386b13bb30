"""Which runs a sweep is. Every setting is checked here, before any of them starts."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxtd import tasks
from jaxtd.config import settings
from jaxtd.config.loading import load_config
from jaxtd.config.planning import Facts, planned
from jaxtd.config.schema import Config
from jaxtd.errors import JaxtdError
from jaxtd.runs.directory import Run
from jaxtd.runs.sweep import SweepFolder
from jaxtd.sweep import MEAN
from jaxtd.training import resume
from jaxtd.training.names import check_can_learn, check_names, pinned, warn_of_unused

MOST_RUNS = 10_000
_NOT_VARIED = {"train.seed": "--seeds N", "data.fold": "--data.folds K", "data.folds": "one --data.folds"}


class GridPoint(NamedTuple):
    recipe: str
    config: Config
    run: Run


def recipes(configs: Sequence[str], varied: Sequence[str], overrides: Mapping[str, str]) -> dict[str, Config]:
    """By name. Each of `varied` is KEY=A,B."""
    axes = _axes(varied, overrides)
    configs = list(dict.fromkeys(configs))
    _check_size(len(configs) * math.prod(map(len, axes.values())))
    stems = [Path(config).stem for config in configs]
    by_name = {}
    for config, stem in zip(configs, stems):
        name = stem if stems.count(stem) == 1 and stem != MEAN else config
        for values in itertools.product(*axes.values()):
            chosen = dict(zip(axes, values))
            words = [name, *(f"{key}={value}" for key, value in chosen.items())]
            by_name[" ".join(words)] = load_config(config, {**overrides, **chosen})
    for config_of_recipe in by_name.values():
        check_names(config_of_recipe)
        check_can_learn(config_of_recipe)
        warn_of_unused(config_of_recipe)
    titles = sorted({tasks.kind(config).metric.title for config in by_name.values()})
    if len(titles) > 1:
        raise JaxtdError(f"Some recipes are scored by {titles[0]}, and some by {titles[1]}. Sweep them apart.")
    if any(config.devices.coordinator for config in by_name.values()):
        raise JaxtdError("A sweep's runs each stay on one machine. Unset devices.coordinator, and use --part.")
    return {name: pinned(config) for name, config in by_name.items()}


def points(by_name: Mapping[str, Config], seeds: int, folder: SweepFolder) -> list[GridPoint]:
    """Seed by seed and fold by fold, so that runs that start together seldom need the same features."""
    if seeds < 1:
        raise JaxtdError(f"--seeds is {seeds}, but must be 1 or more.")
    _check_size(seeds * sum(len(_folds(config)) for config in by_name.values()))
    by_name = {name: _as_planned(name, config, folder) for name, config in by_name.items()}
    grid = []
    for seed, (name, config) in itertools.product(range(seeds), by_name.items()):
        train = dataclasses.replace(config.train, seed=config.train.seed + seed)
        for fold in _folds(config):
            own = dataclasses.replace(config, train=train, data=dataclasses.replace(config.data, fold=fold or 0))
            grid.append(((seed, fold or 0), GridPoint(name, own, folder.run(name, train.seed, fold))))
    return [point for _, point in sorted(grid, key=lambda pair: pair[0])]


def part_of(every: Sequence[GridPoint], part: str) -> Sequence[GridPoint]:
    index, _, count = part.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise JaxtdError(f"--part is {part!r}, but must be I/N, with I from 0 to N - 1, as in 0/8.")
    # Recipe by recipe, so that each part gets its share of the slow ones.
    own = {point.run.path for point in sorted(every, key=lambda point: point.run.path)[int(index) :: int(count)]}
    return [point for point in every if point.run.path in own]


def _as_planned(name: str, config: Config, folder: SweepFolder) -> Config:
    """More seeds or folds of a recipe follow the plan of its first run."""
    for run in folder.runs(name):
        with contextlib.suppress(JaxtdError):  # a damaged run fails by itself
            kept = resume.kept_settings(run.record(), config)
            kept.pop("data.range", None)  # Each fold measures that on its own training clips.
            if kept:
                return planned(config, Facts(kept=kept))
    return config


def _folds(config: Config) -> Sequence[int | None]:
    if not config.data.folds:
        return [None]
    return [config.data.fold] if "data.fold" in settings.given(config) else range(config.data.folds)


def _axes(varied: Sequence[str], overrides: Mapping[str, str]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for text in varied:
        key, _, listed = (part.strip() for part in text.partition("="))
        values = [value.strip() for value in listed.split(";" if ";" in listed else ",") if value.strip()]
        if not values:
            raise JaxtdError(f"--vary is {text!r}, but must be a setting and its values, as in optim.lr=1e-3,3e-4.")
        if key in _NOT_VARIED:
            raise JaxtdError(f"--vary cannot take {key}, since scores are pooled over it. Use {_NOT_VARIED[key]}.")
        if key in axes or key in overrides:
            raise JaxtdError(f"{key} is given twice. Put all its values in one --vary {key}=A,B.")
        distinct: dict[object, str] = {}
        for value in values:
            distinct.setdefault(settings.convert(key, value), value)
        axes[key] = list(distinct.values())
    return axes


def _check_size(runs: int) -> None:
    if runs > MOST_RUNS:
        raise JaxtdError(f"This sweep has {runs:,} runs or more, past the limit of {MOST_RUNS:,}. Vary less.")
