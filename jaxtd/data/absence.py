"""What the labelled training data shows of frames that have a fault: that it is ordinary, a class, or unknown."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.annotations.targets import one_hot
from jaxtd.data import examples, measured
from jaxtd.data.examples import Example
from jaxtd.data.measured import MEASURED, UNMEASURED, Faults
from jaxtd.errors import counted, some
from jaxtd.media.faults import Fault
from jaxtd.runs.record import Absence
from jaxtd.tasks.results import Original
from jaxtd.tasks.task import Task

COVERED = 0.75  # of a fault's labelled time, by the labels that stand for it
WITHIN = 0.5  # of such a label's own time. More than this lies in the fault
BLANK_SHARE = 0.2  # of the labelled time. With that much, a bare backdrop is part of what is filmed
STILL_SHARE = 0.25  # of the recordings. With that many, things stand still in this kind of video
_PAUSE = 1 / 3  # of what is bridged. A pause that long shows that a still scene gives equal frames
_LEARNABLE = (Fault.NO_READING, Fault.NO_ANIMAL, Fault.BLACK, Fault.BLANK, Fault.FROZEN)


class Measured(NamedTuple):
    examples: list[Example]
    notes: list[str]  # on how much was not measured


def learn(training: Sequence[Example], task: Task) -> Absence:
    faults = [example.faults for example in training if example.faults]
    if not any(each.kinds.any() for each in faults):
        return Absence()
    targets = one_hot(examples.rows(training), len(task.names))
    is_known = np.isfinite(targets).any(1)
    present = targets[:, task.labels] > 0
    ordinary = []
    classes = {}
    for kind in _LEARNABLE:
        is_faulty = np.concatenate([each.lasting([kind]) for each in faults]) & is_known
        labels = _labels_for(is_faulty, present)
        # The model can see a frozen picture or a lone animal, and it can tell several such labels apart.
        if len(labels) == 1 and kind not in (Fault.FROZEN, Fault.NO_ANIMAL):
            classes[kind.name] = task.names[task.labels[labels[0]]]
        elif labels or _is_ordinary(kind, faults, is_faulty[is_known], present[is_known], task):
            ordinary.append(kind.name)
    return Absence(tuple(ordinary), classes)


def _labels_for(is_faulty: np.ndarray, present: np.ndarray) -> list[int]:
    """Those that stand for the fault, if any do."""
    labels = np.flatnonzero(present[is_faulty].sum(0) > WITHIN * present.sum(0))
    is_covered = len(labels) and present[is_faulty][:, labels].any(1).mean() >= COVERED
    return labels.tolist() if is_covered else []


def _is_ordinary(kind: Fault, faults: Sequence[Faults], is_faulty: np.ndarray, present: np.ndarray, task: Task) -> bool:
    if kind == Fault.FROZEN:
        return bool(np.mean([each.lasting([kind], _PAUSE).any() for each in faults]) >= STILL_SHARE)
    if kind == Fault.NO_ANIMAL:  # Somebody has labelled what the others do without it.
        return bool(is_faulty.any() if task.takes.numbers else present[is_faulty].any())
    return kind != Fault.NO_READING and bool(is_faulty.sum() > BLANK_SHARE * len(is_faulty))


def applied(made: Sequence[Example], absence: Absence | None, task: Task) -> Measured:
    """The examples without targets where nothing was measured.

    A clip that has one label, and in which nothing was measured, is left out.
    """
    kept = []
    notes = []
    left_out = []
    for example in made:
        assert example.faults
        name = example.clip.media.name
        verdicts = example.faults.verdicts(absence, task.names)
        if not example.frames and any(kind for kind, _ in example.info.faults):
            example = example._replace(is_absent=measured.absent(measured.unpacked(example.info.faults), absence))
        if (verdicts == MEASURED).all():
            kept.append(example)
        elif example.frames:
            kept.append(_without_unmeasured(example, verdicts))
            words = measured.in_words(example.faults, verdicts, example.frames.times is not None)
            notes += [f"{name}: {words}"] if words else []
        elif verdicts[0] == UNMEASURED:
            left_out.append(f"{name} ({measured.causes(example.faults, verdicts)})")
        else:
            kept.append(example._replace(verdicts=verdicts))
    if notes:
        more = f" The same goes for parts of {counted(len(notes) - 1, 'other recording')}." if notes[1:] else ""
        notes = [f"{notes[0]}, so that time is neither learnt from nor scored.{more}"]
    if left_out:
        notes.append(f"left out {counted(len(left_out), 'clip')} in which nothing was measured: {some(left_out)}.")
    return Measured(kept, notes)


def _without_unmeasured(example: Example, verdicts: measured.Verdicts) -> Example:
    assert example.frames
    is_unknown = verdicts == UNMEASURED
    if original := example.original:
        last_seen = example.frames.numbers.searchsorted(original.frames.numbers, "right") - 1
        original = Original(original.frames, measured.with_unknown(original.targets, is_unknown[last_seen]))
    target = measured.with_unknown(example.target, is_unknown)
    return example._replace(target=target, original=original, verdicts=verdicts, labelled=example.target)
