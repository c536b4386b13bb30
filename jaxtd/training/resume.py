"""Whether a command continues the run that a directory holds. Files are known by content, so they may move."""

import dataclasses
import os
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

from jaxtd.annotations.tables.cells import plainest
from jaxtd.config import custom, ensembles, settings
from jaxtd.config.loading import load_config, presets
from jaxtd.config.planning import TUNED
from jaxtd.config.schema import Config
from jaxtd.data import adapting
from jaxtd.data.dataset import Dataset
from jaxtd.data.examples import Example
from jaxtd.data.splits import named_groups
from jaxtd.errors import JaxtdError, counted, some
from jaxtd.runs.directory import Run, SplitRow
from jaxtd.runs.record import Record


def check_settings(run: Run, config: Config, init: Run | None) -> None:
    if changed := _changed_settings(run, config, init):
        raise JaxtdError(
            f"{run.path} was made with other settings: {'; '.join(changed)}. Use its settings to resume, "
            "or another --workdir for a new run."
        )
    for key, reference in custom.used(config).items():
        file = custom.file_of(reference)
        copy = run.code_copy(key)
        name = reference.rpartition(":")[2]
        if not (file and file.exists() and copy.exists()):
            continue
        if not custom.are_same(copy.read_bytes(), file.read_bytes(), name):
            raise JaxtdError(
                f"{name} in {file} ({key}) has changed since {run.path} was made; the run's version is {copy}. "
                "Undo the change to resume, or use another --workdir, with --init to start from this run's weights."
            )


def is_continued_by(run: Run, config: Config, init: Run | None) -> bool:
    """Whether `run` has these settings, and the same data or data that is no longer where it was."""
    if run.has_search():
        return False
    try:
        if members := ensembles.members(config):
            return _is_same_ensemble(run, config, members, init)
        stored = run.record().config
        moved = settings.differing(stored, config).intersection(settings.PATHS) - {"data.corrections"}
        is_same_data = settings.is_gone(stored.data.path) or not moved
        return is_same_data and not _changed_settings(run, config, init)
    except JaxtdError:
        return False


def before_corrections(run: Run, config: Config, init: Run | None) -> Run | None:
    """The latest beside a new `run` that has its data and settings, but for the corrections."""
    if run.exists() or not (config.data.corrections and config.data.path):
        return None
    alike = (other for other in run.finished_neighbours() if is_continued_by(other, config, init))
    return next((other for other in alike if other.record().config.data.path == config.data.path), None)


def _is_same_ensemble(run: Run, config: Config, members: Sequence[Config], init: Run | None) -> bool:
    """Its own record is written last, and until then only some of its models have begun."""
    begun = [number for number in range(len(members) + 1) if run.member(number).exists()]
    if run.exists():
        record = run.record()
        if len(record.members) != len(members) or settings.differing(record.config, config).intersection(TUNED):
            return False
    return 0 < len(begun) <= len(members) and all(
        is_continued_by(run.member(number), member, init) for number, member in zip(begun, members)
    )


def kept_settings(record: Record, config: Config) -> dict[str, object]:
    """Where the run's plan wins over `config`: wherever the user has neither given a setting now, nor changed one."""
    if record.members:  # Each of an ensemble's models has its own plan.
        return {}
    now = settings.flatten(config)
    stored = settings.flatten(record.config)
    preset = presets().get(record.preset or "")
    first_command = {**(settings.flatten(load_config(preset)) if preset else {}), **record.given}
    users = settings.given(config) | {key for key, value in first_command.items() if now[key] != value}
    if users.intersection(settings.LENGTHS):
        users.update(settings.LENGTHS)
    if config.data.tracks and adapting.names_the_same(config.data.channels, record.config.data.channels):
        users.discard("data.channels")
    return {key: stored[key] for key in settings.PLANNED if key not in users and now[key] != stored[key]}


def _changed_settings(run: Run, config: Config, init: Run | None) -> list[str]:
    record = run.record()
    old = settings.identity(record.config)
    new = settings.identity(config) | kept_settings(record, config)
    if init:
        old["--init"] = record.init
        new["--init"] = str(init.source)
    for side, data in ((old, record.config.data), (new, config.data)):
        side["JPEG frames"] = data.cache_format == "jpeg" and data.cache != "off"  # lossy, so it changes batches
    changed = [key for key in old if _without_place(key, old[key]) != _without_place(key, new[key])]
    return [f"{key} was {old[key]}, and is now {new[key]}" for key in changed]


def _without_place(key: str, value: object) -> object:
    """Clips and code are compared by content instead, and first weights no longer matter."""
    if key in settings.PATHS:
        return None
    return os.path.basename(value) if isinstance(value, str) and os.path.isabs(value) else value


def split_rows(dataset: Dataset) -> list[SplitRow]:
    pattern = dataset.cache.data.group_pattern
    return [
        SplitRow(
            example.clip.media.name,
            example.stored_label(),
            split,
            example.info.digest,
            named_groups(example.clip, pattern),
        )
        for split, examples in dataset.splits.items()
        for example in examples
    ]


def in_stored_splits(run: Run, dataset: Dataset) -> Dataset:
    """The same clips in the run's own splits and order, whatever they are called now."""
    stored = run.split()
    if not stored:
        return dataset
    if dataset.task.names != run.record().classes and {row.label for row in stored} == {
        row.label for row in split_rows(dataset)
    }:
        raise JaxtdError(
            f"{run.path} predicts {some(run.record().classes)}, and the data now gives {some(dataset.task.names)}. "
            "Put the names and their order back to resume, or use another --workdir."
        )
    unplaced: dict[tuple[str, str], deque[Example]] = defaultdict(deque)
    for example in dataset.examples():
        unplaced[example.info.digest, example.stored_label()].append(example)
    splits: dict[str, list[Example]] = {name: [] for name in dataset.splits}
    for row in stored:
        if not (copies := unplaced[row.digest, row.label]):
            raise _other_data(run, stored, split_rows(dataset))
        splits[row.split].append(copies.popleft())
    if any(unplaced.values()):
        raise _other_data(run, stored, split_rows(dataset))
    _check_split(run, splits)
    return dataclasses.replace(dataset, splits=splits)


def _check_split(run: Run, splits: Mapping[str, Sequence[Example]]) -> None:
    """The stored split must still be one that the data allows."""
    held = [(name, example.clip) for name, examples in splits.items() for example in examples]
    if moved := [clip.media.name for name, clip in held if clip.split in ("val", "test") and clip.split != name]:
        raise JaxtdError(
            f"The data now puts {some(moved)} in another split than {run.path} did. Put that back to resume, or use "
            "another --workdir for a run on the new split."
        )
    drawn = defaultdict(set)
    for name, clip in held:
        # A split that the data gives may part a group. That is reported as a leak.
        if clip.group and clip.split not in ("val", "test"):
            drawn[plainest(clip.group)].add(name)
    if parted := [group for group, sides in drawn.items() if len(sides) > 1]:
        raise JaxtdError(
            f"The data now gives groups, and the split of {run.path} has {counted(len(parted), 'group')} on both sides "
            f"({some(parted)}), so its scores flatter. Train anew: delete it, or give another --workdir."
        )


def _other_data(run: Run, stored: Sequence[SplitRow], now: Sequence[SplitRow]) -> JaxtdError:
    names = {row.name for row in now}
    labels = {row.digest: row.label for row in now}
    known = {value for row in stored for value in (row.name, row.digest)}
    lost = [row.name for row in stored if row.digest not in labels]
    changes = {
        "gone or unusable": [name for name in lost if name not in names],
        "new": [row.name for row in now if row.name not in known and row.digest not in known],
        "changed": [name for name in lost if name in names],
        "relabelled": [row.name for row in stored if labels.get(row.digest, row.label) != row.label],
    }
    said = "; ".join(f"{kind}: {some(paths)}" for kind, paths in changes.items() if paths)
    return JaxtdError(
        f"The data has changed since {run.path} was made ({said or 'the number of copies of a clip'}). Put it back "
        "to resume, or use another --workdir, with --init to start from this run's weights."
    )
