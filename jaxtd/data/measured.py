"""Which stretches of a recording were not measured. Training, scoring, prediction and streams all ask here."""

import functools
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxtd.annotations.metrics import runs
from jaxtd.data.sampling import ASSUMED_RATE
from jaxtd.media.faults import Fault
from jaxtd.runs.record import Absence

# A stretch is bridged if it lasts no longer than either. The frames count where the model sees few in a second.
BRIDGED_SECONDS = 1.0
BRIDGED_FRAMES = 2
# A key frame, and the one after it, differ a little even in frozen video. That many must repeat on both sides.
_REFRESHED_FRAMES = 2
_REPEATED_FRAMES = 3
# Readings are sparse if that many flickers in a row lie between gaps that are that many times as long.
_SPARSE_FLICKERS = 3
_SPARSE_RATIO = 4
_ROUNDING = 1e-3  # seconds
# A row's verdict is one of these, or the place of the class that stands for its fault.
MEASURED = -1
UNMEASURED = -2
Verdicts = Int[np.ndarray, " rows"]
Packed = tuple[tuple[int, int], ...]  # each fault, and how many frames in a row have it
# Something is read, and whether that is enough depends on what training had.
PARTIAL = (Fault.SPARSE, Fault.STUCK, Fault.MOST_MISSING, Fault.SOME_MISSING)
# A run that did not record what its training showed may have learnt from any of these.
_UNRECORDED = Absence(ordinary=tuple(kind.name for kind in (*PARTIAL, Fault.NO_ANIMAL, Fault.BLANK, Fault.FROZEN)))
_CAUSES = {
    Fault.NO_READING: "no keypoint or reading",
    Fault.SPARSE: "only a reading now and then",
    Fault.STUCK: "readings that never change",
    Fault.MOST_MISSING: "most keypoints or channels missing",
    Fault.SOME_MISSING: "a channel missing",
    Fault.NO_ANIMAL: "an animal that is never seen",
    Fault.BLACK: "black frames",
    Fault.BLANK: "blank frames",
    Fault.FROZEN: "frozen frames",
    Fault.GAP: "a gap in its clock",
}


class Faults(NamedTuple):
    """Of the frames that the model sees of one recording."""

    kinds: Int[np.ndarray, " rows"]
    seconds: Float[np.ndarray, " rows"]  # until the next of them
    bridged: float  # seconds

    @classmethod
    def along(
        cls, faults: Sequence[int] | np.ndarray, positions: np.ndarray, times: np.ndarray, is_whole: bool = True
    ) -> "Faults":
        """From the `faults` at each of `positions`, which may repeat, and the `times` of all frames."""
        distinct, firsts, places = np.unique(positions, return_index=True, return_inverse=True)
        kinds = _settled(np.asarray(faults, np.uint8)[firsts], is_whole)
        steps = np.diff(times)
        interval = float(np.median(steps)) if len(steps) else 0.0
        gaps = np.flatnonzero(steps - interval > _bridged(interval))
        # A gap has no frame of its own, so the last one before it stands for it.
        kinds[(distinct.searchsorted(gaps, "right") - 1).clip(0)] = Fault.GAP
        seconds = np.diff(times[positions], append=times[-1] + interval)
        spacing = np.diff(times[distinct])
        return cls(kinds[places], seconds, _bridged(float(np.median(spacing)) if len(spacing) else 0.0))

    @classmethod
    def of_clip(cls, faults: Sequence[int] | np.ndarray) -> "Faults":
        """One row, for a clip that gets one answer. It has a fault only if all its frames have one."""
        kinds = _settled(np.asarray(faults, np.uint8))
        mildest = kinds.max() if kinds.all() else Fault.NONE
        return cls(np.array([mildest], np.uint8), np.ones(1), BRIDGED_SECONDS)

    def lasting(self, kinds: Collection[Fault], share: float = 1.0) -> Bool[np.ndarray, " rows"]:
        """Where those faults last longer than that share of what is bridged, or leave nothing to bridge from."""
        is_faulty = _is_among(tuple(kinds))[self.kinds]
        if np.count_nonzero(is_faulty) in (0, len(is_faulty)):
            return is_faulty
        spans = runs(is_faulty)
        edges = np.append(0, self.seconds.cumsum())[spans]
        for first, after in spans[edges[:, 1] - edges[:, 0] <= share * self.bridged].tolist():
            is_faulty[first:after] = False
        return is_faulty

    def verdicts(self, absence: Absence | None, names: Sequence[str]) -> Verdicts:
        """For a run that predicts `names`, and whose training showed `absence`."""
        if not self.kinds.any():
            return np.full(len(self.kinds), MEASURED)
        absence = absence or _UNRECORDED
        is_absent = self.lasting([kind for kind in _CAUSES if kind.name not in absence.ordinary])
        verdicts = np.where(is_absent, UNMEASURED, MEASURED)
        for kind, name in absence.classes.items():
            verdicts[is_absent & (self.kinds == Fault[kind])] = names.index(name)
        return verdicts


def times_of(times: np.ndarray | None, length: int) -> np.ndarray:
    """Of a recording's frames, at an assumed rate if it has no `times`."""
    return np.arange(length) / ASSUMED_RATE if times is None else times


def packed(faults: Iterable[int]) -> Packed:
    return tuple((int(kind), len(list(alike))) for kind, alike in itertools.groupby(faults))


def unpacked(faults: Packed) -> np.ndarray:
    return np.frombuffer(bytearray().join(bytes([kind]) * count for kind, count in faults), np.uint8)


def absent(faults: Sequence[int] | np.ndarray, absence: Absence | None) -> Bool[np.ndarray, " frames"]:
    """Which frames of a clip show nothing that the run knows. Its one answer leaves out windows of only those."""
    absence = absence or _UNRECORDED
    unknown = [kind for kind in _CAUSES if kind.name not in (*absence.ordinary, *absence.classes)]
    return _is_among(tuple(unknown))[_settled(np.asarray(faults, np.uint8))]


def with_classes(predicted: Float[np.ndarray, "rows names"], verdicts: Verdicts) -> np.ndarray:
    """With certainty for a class wherever its fault is."""
    is_class = verdicts[:, None] == np.arange(predicted.shape[1])
    return np.where(verdicts[:, None] >= 0, is_class, predicted)


def with_unknown(rows: np.ndarray, is_unknown: np.ndarray) -> np.ndarray:
    return np.where(is_unknown[:, None], np.nan, rows)


def answers(predicted: Float[np.ndarray, "rows names"], verdicts: Verdicts) -> np.ndarray:
    """What is told of the model's predictions. NaN is unknown."""
    return with_unknown(with_classes(predicted, verdicts), verdicts == UNMEASURED)


def of_window(verdicts: Verdicts) -> Verdicts:
    """One verdict from those of its frames. An answer that reached into unknown time would claim to know it."""
    if (verdicts == UNMEASURED).any():
        return np.array([UNMEASURED])
    distinct, counts = np.unique(verdicts, return_counts=True)
    return distinct[[counts.argmax()]]


def causes(faults: Faults, verdicts: Verdicts) -> str:
    return ", ".join(_CAUSES[Fault(kind)] for kind in np.unique(faults.kinds[verdicts == UNMEASURED]))


def in_words(faults: Faults, verdicts: Verdicts, is_timed: bool) -> str:
    """How much of a recording is unknown, and why. It is empty if all was measured."""
    if not (verdicts == UNMEASURED).any():
        return ""
    unknown = faults.seconds[verdicts == UNMEASURED].sum()
    whole = faults.seconds.sum()
    amount = f"{unknown:,.1f} of its {whole:,.1f} s"
    if not is_timed:
        amount = f"{unknown * ASSUMED_RATE:,.0f} of its {whole * ASSUMED_RATE:,.0f} frames"
    return f"{amount} were not measured ({causes(faults, verdicts)})"


@functools.cache
def _is_among(kinds: tuple[Fault, ...]) -> Bool[np.ndarray, " faults"]:
    """For a short clip, looking its faults up here is many times as fast as `np.isin`."""
    return np.isin(list(Fault), kinds)


def _bridged(interval: float) -> float:
    return max(BRIDGED_SECONDS, BRIDGED_FRAMES * interval) + _ROUNDING


def _settled(faults: np.ndarray, is_whole: bool = True) -> np.ndarray:
    """With the faults that depend on the frames around them decided."""
    kinds = faults.copy()
    if len(faults) > 1 and not faults.any():  # nearly always
        return kinds
    if (faults == Fault.NONE).any():
        kinds[faults == Fault.NO_ANIMAL] = Fault.NONE
    is_frozen = faults == Fault.FROZEN
    is_steady = faults == Fault.STEADY
    is_unchanged = faults == Fault.UNCHANGED
    # The first frame has none to repeat.
    if is_whole and (is_unchanged | is_steady)[1:].all() and is_unchanged.sum() >= max(is_steady.sum(), 1):
        return np.full_like(faults, Fault.FROZEN)
    if len(faults) > 1 and (faults[1:] == Fault.STUCK).all():
        return np.full_like(faults, Fault.STUCK)
    kinds[is_unchanged] = Fault.STILL
    kinds[is_steady] = Fault.NONE
    repeats = runs(is_frozen)
    for (_, after), (first, _) in itertools.pairwise(repeats[repeats[:, 1] - repeats[:, 0] >= _REPEATED_FRAMES]):
        if is_steady[after:first].sum() <= _REFRESHED_FRAMES and (is_frozen | is_steady)[after:first].all():
            kinds[after:first] = Fault.FROZEN
    if (is_missing := faults == Fault.NO_READING).any():
        kinds[_is_sparse(is_missing)] = Fault.SPARSE
    return kinds


def _is_sparse(is_missing: Bool[np.ndarray, " frames"]) -> Bool[np.ndarray, " frames"]:
    """Where readings come only in flickers, each much shorter than the gaps on both sides of it."""
    gaps = runs(is_missing)
    lengths = gaps[:, 1] - gaps[:, 0]
    is_flicker = _SPARSE_RATIO * (gaps[1:, 0] - gaps[:-1, 1]) <= np.minimum(lengths[:-1], lengths[1:])
    is_among = np.zeros_like(is_missing)
    for first, after in runs(is_flicker).tolist():
        is_among[gaps[first, 0] : gaps[after, 1]] = after - first >= _SPARSE_FLICKERS
    return is_among & ~is_missing
