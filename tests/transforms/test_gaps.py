"""What the model gets where a file has no reading."""

import numpy as np
import pandas as pd
import pytest

from jaxtd.media.opening import media_of
from tests.transforms.animals import tracks_of

NAMES = ["nose.x", "nose.y", "tail.x", "tail.y"]
WALK = pd.DataFrame([5, 400, 9, 430] + np.arange(5000)[:, None] * [2, -0.0625, 2, 0.5], columns=NAMES)


def readings(table, every=1, **data):
    table.to_csv("a.csv", index_label="frame")
    media = media_of("a.csv")
    timeline = media.timeline()
    tracks = tracks_of(timeline.channels, rate=15, **data)
    wanted = timeline.select(np.arange(0, len(timeline.keys), every))
    return np.concatenate([tracks.readings(block.frames[tracks.name]) for block in tracks.kept_blocks(media, wanted)])


def without(frames):
    return WALK.drop(index=frames).reindex(WALK.index)


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("has_rows", [False, True])
def test_short_gaps_are_interpolated_and_long_ones_are_not(every, has_rows):
    unknown = [0, 1, *range(60, 66)]
    table = without([*unknown, 3, 5, 6, *range(30, 35), *range(4094, 4098)])
    found = readings(table if has_rows else table.dropna(), every)
    np.testing.assert_allclose(found, without(unknown)[::every])


def test_the_frames_between_those_that_were_tracked_are_interpolated():
    np.testing.assert_allclose(readings(WALK[6:107:10])[6:], WALK[6:107])


def test_a_run_on_distances_gets_empty_rows_as_they_are():
    table = without([3])[:9]
    np.testing.assert_allclose(readings(table, signals="distances"), table)
    np.testing.assert_allclose(readings(table.dropna(), signals="distances"), WALK[:9])


@pytest.mark.parametrize("mark", [-999, -9999])
def test_a_sensors_mark_for_no_reading_is_missing_unless_its_readings_are_as_low(mark):
    table = pd.DataFrame({"pressure": [mark, 1013, 1009, mark, 1011], "raw": [40, -7000, mark, 3000, 8]})
    np.testing.assert_allclose(readings(table), table.replace({"pressure": {mark: np.nan}}))
    np.testing.assert_allclose(readings(table, signals="distances"), table)


def test_a_gap_is_not_interpolated_from_such_a_mark():
    table = pd.DataFrame({"light": [7, -999, 9], "heat": [20, 21, 23]}, [0, 1, 3])
    np.testing.assert_allclose(readings(table), [[7, 20], [np.nan, 21], [np.nan, 22], [9, 23]])
