import jax
import numpy as np
import pytest

import jaxtd
from jaxtd import DataConfig, JaxtdError, tasks, transforms
from jaxtd.config.schema import Config
from jaxtd.data import dataset, sampling
from jaxtd.data.loader import FrameInputs, Loader
from jaxtd.runs.record import Record
from tests.making import assembled, pairs, tiny
from tests.training.test_step import assert_close, gradients

ALL = {f"data.{name}": 0.3 for name in ("zoom", "shift", "speed", "brightness", "contrast")}


def augmented(frame, flip=False, **settings):
    """Of 64 clips that hold `frame` twice."""
    frames, keys = np.tile(frame.astype(np.uint8), (64, 2, 1, 1, 1)), jax.random.split(jax.random.key(0), 64)
    found = np.asarray(
        jax.jit(transforms.of(Config(data=DataConfig(**settings))).popitem()[1].augment)(
            frames, np.full(64, flip), keys
        )
    )
    np.testing.assert_array_equal(found[:, 0], found[:, 1])
    return found[:, 0]


def assert_spans(values, low, high):
    margin = (high - low) / 8
    assert low - margin / 4 < values.min() < low + margin and high - margin < values.max() < high + margin / 4


def test_zoom_and_shift_span_their_ranges():
    frame = np.full((32, 48, 3), 128)
    frame[12:20, 20:28] = 228, 28, 128  # so that the mean, which fills what comes into view, is 128 too
    square = (augmented(frame, zoom=0.5, shift=0.25)[..., 0] - 128) / 100
    area = square.sum((1, 2))
    assert_spans(np.sqrt(area / 64), 1 / 1.5, 1.5)
    assert_spans(square.sum(2) @ np.arange(32) / area - 15.5, -8, 8)
    assert_spans(square.sum(1) @ np.arange(48) / area - 23.5, -12, 12)


def test_brightness_and_contrast_span_their_ranges():
    dark, light = augmented(np.array([[[60] * 3, [100] * 3]]), brightness=0.5, contrast=1)[:, 0, :, 0].T
    brightness = (dark + light) / 160
    assert_spans(brightness, 1 / 1.5, 1.5)
    assert_spans(np.log2((light - dark) / 40 / brightness), -1, 1)


def test_a_flip_reverses_flow_and_leaves_bytes():
    found = augmented(np.array([[[138, 100, 7], [128, 255, 9], [1, 3, 4]]]), flip=True, flow=True)
    assert found.dtype == np.uint8 and found[0].tolist() == [[[255, 3, 4], [128, 255, 9], [118, 100, 7]]]


@pytest.mark.parametrize(
    ("kept", "stride", "speed", "expected"),
    [(20, 1, 1, [5, 6, 7, 8, 9]), (20, 1, 2, [3, 5, 7, 9, 11]), (10, 1, 2, [1, 3, 5, 7, 9]), (15, 5, 2, [5, 7, 9])],
)
def test_speed_stays_within_frames_that_join(kept, stride, speed, expected):
    assert sampling.at_speed(np.arange(5, 10), kept, stride, 5, speed).tolist() == expected


def test_targets_of_frames_follow_a_change_of_speed():
    config = tiny({"task.kind": "regress", "task.per_frame": True, "data.speed": 1, "data.frames": 8})
    levels = np.arange(10, 22, dtype=np.uint8)
    data = dataset.load(
        config, [(np.tile((levels + n)[:, None, None, None], (16, 16, 3)), (levels + n).tolist()) for n in range(5)]
    )
    batch = Loader(FrameInputs(data.cache), data.cache.sampler, 32).training(data.epoch, 0, range(1))[0]
    seen = np.where(batch.mask, batch.inputs["frames"][:, :, 0, 0, 0], np.nan)
    np.testing.assert_array_equal(batch.target[..., 0], seen)
    assert {0, 1, 2} <= set(np.diff(seen).ravel()) and not batch.mask.all()
    share = Loader(FrameInputs(data.cache), data.cache.sampler, 32, range(16, 32)).training(data.epoch, 0, range(1))[0]
    np.testing.assert_array_equal(share.inputs["frames"], batch.inputs["frames"][16:])


@pytest.mark.thorough
def test_augmentation_does_not_depend_on_the_devices():
    assert_close(gradients(ALL | {"devices.count": 4, "train.accumulate": 2}), gradients(ALL))


def test_what_cached_features_leave_unused_is_named():
    warnings = assembled(tiny(ALL | {"model.freeze": "all"}), pairs()).dataset.warnings
    assert {warning.split()[0] for warning in warnings if "is not used" in warning} == ALL.keys() - {"data.speed"}


def test_label_smoothing_for_each_task():
    def losses(targets, outputs, **task):
        config = tiny({"train.label_smoothing": 0.3} | {f"task.{key}": value for key, value in task.items()})
        return np.asarray(tasks.of(Record(config, ("a", "b", "c"))).loss(targets).losses(outputs, targets))

    p, one_hot = np.tile(np.float32([0.5, 0.3, 0.2]), (3, 1)), np.eye(3, dtype=np.float32)
    expected = -((0.7 * one_hot + 0.1) * np.log(p)).sum(1)
    assert losses(np.arange(3), np.log(p)) == pytest.approx(expected, rel=1e-5)
    assert losses(one_hot[:, None], np.log(p)[:, None], per_frame=True) == pytest.approx(expected, rel=1e-5)
    soft = 0.7 * one_hot + 0.15
    expected = -(soft * np.log(p) + (1 - soft) * np.log(1 - p)).mean(1)
    assert losses(one_hot, np.log(p / (1 - p)), kind="multilabel") == pytest.approx(expected, rel=1e-5)
    with pytest.raises(JaxtdError, match="label_smoothing"):
        losses(one_hot, p, kind="regress")
    with pytest.raises(JaxtdError, match="label_smoothing"):
        jaxtd.load_config("flow", {"train.loss": "mine.py:loss"})
