"""Tracks as seen from one animal."""

import numpy as np
import pytest

from jaxtd.errors import BadClip
from jaxtd.media import focal
from jaxtd.media.series import Series
from jaxtd.media.spans import Excerpt

nan = np.nan


def channels(*points):
    return [f"{point}.{part}" for point in points for part in ("x", "y", "likelihood")]


def test_the_other_is_the_nearest_of_each_frame_and_landmarks_stay():
    view = focal.View("", channels("a.nose", "b.nose", "c.nose", "d.nose", "single.feeder"), "b")
    xs = np.array([[1, 5, 7, 20, 6], [4, 5, 9, 3, 6], [4, 5, 9, 3, 6], [4, nan, 9, 3, 6]])
    rows = np.stack([xs, np.ones_like(xs), np.ones_like(xs)], -1)
    rows[2, 0, 2] = 0.01  # The tracker has lost the nearest.
    assert view.channels == tuple(channels("subject.nose", "other.nose", "single.feeder"))
    expected = [[5, 7, 6], [5, 4, 6], [5, 3, 6], [nan, nan, 6]]
    np.testing.assert_array_equal(view.of(rows.reshape(4, -1))[:, ::3], expected)


def test_a_lone_animal_has_nobody_around_it():
    view = focal.View("", channels("nose"), "")
    np.testing.assert_array_equal(view.of(np.array([[3, 4, 1]])), [[3, 4, 1, nan, nan, nan]])


def test_sensors_have_no_animals_and_a_wrong_name_is_refused():
    assert focal.animals_in([f"{place}.acc.{axis}" for place in ("wrist", "hip") for axis in "xyz"]) == ()
    with pytest.raises(BadClip, match="no animal c; its animals are a"):
        focal.View("", channels("a.nose", "b.nose"), "c")


def test_any_subject_comes_back_from_a_clips_name():
    clip = Excerpt(focal.Focal(Series("a.csv"), "mouse #1, 5%23"), 1, 2)
    assert focal.split_name(clip.name) == ("a.csv#t=1,2", "mouse #1, 5%23")
