"""A whole layout of tracks, as a contributor would add it: the boxes of the MOTChallenge, as their top left corners."""

import numpy as np

from jaxtd.media.series.record import Keypoint, Recorded, Track, Values


def read(file):
    """Rows of frame, track, left, top, width and height."""
    if not file.path.endswith("gt.txt"):
        return None
    rows = np.loadtxt(file.path, delimiter=",")
    corner = [Keypoint("corner", x=2, y=3)]
    tracks = [Track(f"box{track:g}", corner, np.flatnonzero(rows[:, 1] == track)) for track in np.unique(rows[:, 1])]
    return Recorded(Values([rows]), rows[:, 0].astype(int) - 1, tracks)
