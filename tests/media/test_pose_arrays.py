import numpy as np
import pytest

from jaxtd.media import keypoints
from jaxtd.media.opening import media_of


@pytest.mark.parametrize("shape", [(6, 4, 2), (6, 4, 3), (6, 2, 4, 2), (6, 2, 4, 3), (6, 1, 4, 3)])
def test_arrays_of_poses_are_keypoints(shape):
    poses = np.random.default_rng(0).uniform(0, 400, shape).astype(np.float32)
    media = media_of(poses)
    points = keypoints.of(media.timeline().channels)
    rows = np.stack(list(media.frames(media.timeline())))
    for axis, places in enumerate([points.x, points.y, points.z][: shape[-1]]):
        np.testing.assert_array_equal(rows[:, places], poses[..., axis].reshape(6, -1))
    assert points.has_depth == (shape[-1] == 3)
    assert points.animals == (("0",) * 4 + ("1",) * 4 if shape[1] == 2 else ("",) * 4)


def test_a_confidence_beside_pixels_is_no_depth():
    poses = np.random.default_rng(0).uniform(0, [400, 400, 1], (6, 2, 3))
    assert media_of(poses).timeline().channels[:4] == ("0.x", "0.y", "0.likelihood", "1.x")


def test_a_sensors_axes_are_no_keypoint():
    assert keypoints.of(["acc.x", "acc.y", "acc.z"]) is None


@pytest.mark.parametrize(
    ("lowest", "parts"), [([0, 0, 0.7], "x y likelihood"), ([0, 0, 0], "x y z"), ([0, 0, -1, 0], "x y z likelihood")]
)
def test_places_that_are_shares_of_the_picture(lowest, parts):
    poses = np.random.default_rng(0).uniform(lowest, 1, (20, 5, len(lowest)))
    assert media_of(poses).timeline().channels[: len(lowest)] == tuple(f"0.{part}" for part in parts.split())
