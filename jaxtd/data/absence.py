"""What the labelled training data shows of frames that have a fault: that it is ordinary, a class, or unknown."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxtd.annotations.targets import one_hot
from jaxtd.data import examples, measured
from jaxtd.data.examples import Example
from jaxtd.data.measured import MEASURED, UNMEASURED
from jaxtd.errors import counted, some
from jaxtd.media.faults import Fault
from jaxtd.runs.record import Absence
from jaxtd.tasks.results import Original
from jaxtd.tasks.task import Task

COVERED = 0.75  # of a fault's labelled time, by the labels that stand for it
WITHIN = 0.5  # of such a label's own time. More than this lies in the fault
BLANK_SHARE = 0.2  # of the labelled time. With that much, a bare backdrop is part of what is filmed
COMMON_SHARE = 0.25  # of the recordings. A fault that so many have belongs to this kind of recording
_PART_OF_CLIP = 0.1  # of one that has one label. With that much of a fault, it counts among them
_PAUSE = 1 / 3  # of what is bridged. A pause that long shows that a still scene gives equal frames
_LEARNABLE = (Fault.NO_READING, Fault.NO_ANIMAL, Fault.BLACK, Fault.BLANK, Fault.FROZEN)


class Applied(NamedTuple):
    examples: list[Example]
    notes: list[str]  # on how much was not measured


def learn(training: Sequence[Example], task: Task) -> Absence:
    if not any(kind for example in training for kind, _ in example.info.faults):
        return Absence()
    faults = [example.faults() for example in training]
    targets = one_hot(examples.rows(training), len(task.names))
    is_known = np.isfinite(targets).any(1)
    present = targets[is_known][:, task.labels] > 0
    ordinary = []
    classes = {}
    for kind in _LEARNABLE:
        is_faulty = np.concatenate([each.lasting([kind]) for each in faults])[is_known]
        labels = labels_for(is_faulty, present)
        # Stillness and a lone animal are left to the model, even where a label stands for them.
        if kind == Fault.FROZEN:
            pauses = [each.lasting([kind, Fault.STILL], _PAUSE).any() for each in faults]
            is_ordinary = bool(labels or np.mean(pauses) >= COMMON_SHARE)
        elif kind == Fault.NO_ANIMAL:
            is_ordinary = bool(is_faulty.any() if task.takes.numbers else present[is_faulty].any())
        elif kind == Fault.NO_READING:
            is_ordinary = len(labels) > 1
        else:
            shares = np.concatenate([_shares(example, kind) for example in training])[is_known]
            elsewhere = shares[~present[:, labels].any(1)].sum()
            is_ordinary = len(labels) > 1 or elsewhere > BLANK_SHARE * len(shares)
        if is_ordinary:
            ordinary.append(kind.name)
        elif labels:
            classes[kind.name] = task.names[task.labels[labels[0]]]
    for kind in measured.PARTIAL:
        stretches = [_with_partial(example, each, kind) for example, each in zip(training, faults)]
        is_common = np.mean([each.any() for each in stretches]) >= COMMON_SHARE
        has_meaning = kind == Fault.SPARSE and Fault.NO_READING.name in (*ordinary, *classes)
        # A model that learnt to do without most channels can do without a few.
        is_milder = kind == Fault.SOME_MISSING and Fault.MOST_MISSING.name in ordinary
        if is_common or has_meaning or is_milder or labels_for(np.concatenate(stretches)[is_known], present):
            ordinary.append(kind.name)
    return Absence(tuple(ordinary), classes)


def _with_partial(example: Example, faults: measured.Faults, kind: Fault) -> np.ndarray:
    """Which of its rows would be unknown, if that fault were not ordinary."""
    if not example.frames:
        return _shares(example, kind) >= _PART_OF_CLIP
    # An animal that leaves the view is partly seen for a moment, which teaches nothing of long stretches.
    rest = faults._replace(kinds=np.where(faults.lasting([Fault.NO_READING]), Fault.NONE, faults.kinds))
    is_lasting = rest.lasting([*measured.PARTIAL, Fault.NO_READING])
    if kind == Fault.STUCK:  # Coarse sensors repeat at rest, so here too a pause shows what is ordinary.
        is_lasting |= faults.lasting([kind], _PAUSE)
    return is_lasting & (faults.kinds == kind)


def labels_for(is_faulty: np.ndarray, present: np.ndarray) -> list[int]:
    """Those that stand for the fault, if any do."""
    labels = np.flatnonzero(present[is_faulty].sum(0) > WITHIN * present.sum(0))
    is_covered = len(labels) and present[is_faulty][:, labels].any(1).mean() >= COVERED
    return labels.tolist() if is_covered else []


def _shares(example: Example, kind: Fault) -> np.ndarray:
    """How much of each of its rows has that fault, however briefly."""
    if example.frames:
        return measured.unpacked(example.info.faults) == kind
    return np.array([sum(count for own, count in example.info.faults if own == kind) / example.info.kept])


def applied(labelled: Sequence[Example], absence: Absence | None, task: Task) -> Applied:
    """The examples without targets where nothing was measured.

    A clip that has one label, and in which nothing was measured, is left out.
    """
    kept = []
    notes = []
    left_out = []
    for example in labelled:
        if not (example.frames or any(kind for kind, _ in example.info.faults)):
            kept.append(example)
            continue
        faults = example.faults()
        name = example.clip.media.name
        verdicts = faults.verdicts(absence, task.names)
        if not example.frames:
            example = example._replace(is_absent=measured.absent(measured.unpacked(example.info.faults), absence))
        if (verdicts == MEASURED).all():
            kept.append(example)
        elif example.frames:
            kept.append(_without_unmeasured(example, verdicts))
            words = measured.in_words(faults, verdicts, example.frames.times is not None)
            notes += [f"{name}: {words}"] if words else []
        elif verdicts[0] == UNMEASURED:
            left_out.append(f"{name} ({measured.causes(faults, verdicts)})")
        else:
            kept.append(example._replace(verdicts=verdicts))
    if notes:
        more = f" The same goes for parts of {counted(len(notes) - 1, 'other recording')}." if notes[1:] else ""
        notes = [f"{notes[0]}, so that time is neither learnt from nor scored.{more}"]
    if left_out:
        notes.append(f"left out {counted(len(left_out), 'clip')} in which nothing was measured: {some(left_out)}.")
    return Applied(kept, notes)


def _without_unmeasured(example: Example, verdicts: measured.Verdicts) -> Example:
    assert example.frames
    is_unknown = verdicts == UNMEASURED
    if original := example.original:
        last_seen = example.frames.numbers.searchsorted(original.frames.numbers, "right") - 1
        original = Original(original.frames, measured.with_unknown(original.targets, is_unknown[last_seen]))
    target = measured.with_unknown(example.target, is_unknown)
    return example._replace(target=target, original=original, verdicts=verdicts, labelled=example.target)
