"""From annotations to targets, and from recordings to windows."""

import types

import jax
import numpy as np
import pytest

import jaxtd
from jaxtd import JaxtdError, tasks
from jaxtd.annotations.clips import Clip
from jaxtd.annotations.table import Annotation, Origin, Span, Value
from jaxtd.annotations.targets import FrameTimes
from jaxtd.data import dataset, examples
from jaxtd.data.cache.info import ClipInfo
from jaxtd.data.sampling import Sampler
from jaxtd.data.windows import blended, overlapping_starts
from jaxtd.media.timeline import Timeline
from jaxtd.tasks.multilabel import Multilabel
from tests.making import fading, tiny

CONFIG = jaxtd.Config(task=jaxtd.TaskConfig(per_frame=True), data=jaxtd.DataConfig(frames=10))
EVERY = FrameTimes(np.arange(12), np.arange(12) / 10)


@pytest.mark.parametrize(
    ("start", "end", "in_frames", "covered"),
    [
        (2, 4, True, [2, 3, 4]),
        (0.2, 0.5, False, [2, 3, 4]),
        (0.85, None, False, [9, 10, 11]),
        (0.39, 0.39, False, [4]),
        (0.41, 0.42, False, [4]),
        (1.15, 1.15, False, [11]),
        (0, 0, True, [0]),
        (9.0, 9.5, False, []),
    ],
)
def test_which_frames_a_span_covers(start, end, in_frames, covered):
    assert EVERY.numbers[EVERY.within(Span(start, end, in_frames))].tolist() == covered


def row(name, value, *span):
    return Annotation(None, (Value(name, value),), Origin(""), Span(*span))


def targets_of(kind, rows, fps=None, names=("a", "b")):
    """For two seconds of video at 30 frames a second."""
    config = jaxtd.Config(
        task=jaxtd.TaskConfig(kind=kind, per_frame=True), data=jaxtd.DataConfig(fps=fps, max_frames="all")
    )
    video = types.SimpleNamespace(timeline=lambda: Timeline(np.arange(60), np.arange(60) / 30))
    usable = [(Clip(video, "", annotations=tuple(rows)), None)]
    return examples.of(usable, tasks.kind(config)(config, names), Sampler(config.data))[0].target


@pytest.mark.parametrize(("fps", "every"), [(None, 1), (5, 6)])
def test_rows_with_rounded_times_land_on_their_own_frames(fps, every):
    rows = [row("a", n, round(n / 30, 2), round(n / 30, 2)) for n in range(60)]
    assert targets_of("regress", rows, fps)[:, 0].tolist() == list(range(0, 60, every))


def test_an_event_between_two_seen_frames_is_kept():
    assert np.flatnonzero(targets_of("multilabel", [row("a", 1, 13, 17, True)], fps=5)[:, 0]).tolist() == [2]


def test_a_frame_label_between_two_seen_frames_is_kept():
    rows = [row("a", value, frame, frame, True)._replace(is_frame_label=True) for frame, value in ((7, 0), (20, 1))]
    np.testing.assert_equal(targets_of("multilabel", rows, fps=5)[:5, 0], [np.nan, 0, np.nan, 1, np.nan])


def test_a_label_without_a_column_is_unknown():
    np.testing.assert_equal(targets_of("multilabel", [row("a", 0)])[0], [0, np.nan])


def test_clips_whose_labels_all_differ_can_be_split():
    rng = np.random.default_rng(0)
    data = [(fading(n, 2), [f"label {k}" for k in np.flatnonzero(rng.random(12) < 0.4)]) for n in range(60)]
    assert 9 <= len(dataset.load(tiny({"task.kind": "multilabel"}), data).splits["val"]) <= 15


def test_what_nothing_labels_is_background_absent_or_unknown():
    rows = [row("a", 1, 2, 2, True), row("", np.nan, 4, 4, True)]
    kinds = {"classify": ("background", "a"), "multilabel": ("a",), "regress": ("a",)}
    found = [targets_of(kind, rows, names=names)[:5:2, -1] for kind, names in kinds.items()]
    np.testing.assert_equal(found, [[0, 1, np.nan], [0, 1, np.nan], [np.nan, 1, np.nan]])


def test_seconds_need_timestamps():
    with pytest.raises(JaxtdError, match="Give start_frame"):
        FrameTimes(np.arange(5), None).within(Span(0.5, 1))


def test_an_unknown_target_has_no_loss_and_no_gradient():
    loss_function = Multilabel(CONFIG, ("a", "b")).loss(np.eye(2))
    loss, gradient = jax.value_and_grad(lambda o: loss_function.losses(o, np.array([[1, np.nan]]))[0])(
        np.zeros((1, 2), np.float32)
    )
    assert loss == pytest.approx(np.log(2)) and gradient.tolist() == [[-0.5, 0]]


def test_windows_reach_every_frame_and_dwell_on_rare_events():
    targets = np.zeros((4003, 1), np.float32)
    targets[2002:2006] = 1
    recording = examples.Example(
        None, ClipInfo(4003, 1, 4003, None, "", ()), targets, FrameTimes(np.arange(4003), None)
    )
    epoch = examples.for_training([recording], Multilabel(CONFIG, ("a",)))
    assert {start for window in epoch for start in window.starts} == set(range(3994))
    assert sum(window.usual_target(Sampler(CONFIG.data)).any() for window in epoch) == 10


@pytest.mark.parametrize("frames", [1, 9, 10, 11, 47])
def test_blending_gives_each_frame_one_answer_and_hides_the_windows_edges(frames):
    starts = overlapping_starts(frames, 10)
    exact = (np.arange(start, start + 10.0)[:, None] for start in starts)
    np.testing.assert_allclose(np.concatenate(list(blended(exact, frames, 10)))[:, 0], range(frames))
    disagreeing = (np.full((10, 1), n % 2) for n in range(len(starts)))
    assert np.abs(np.diff(np.concatenate(list(blended(disagreeing, frames, 10)))[:, 0])).max(initial=0) <= 0.5
