"""`bouts` and `score` leave out the time that a person's list covers and its recordings lack."""

from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from jaxtd.media.video import Video
from tests.inference.untrained import noise
from tests.making import write_video


def write_sensor(name, missing=(), lost=()):
    """It lasts 40 s, with 10 readings a second."""
    rows = np.column_stack([np.arange(400) / 10, np.random.default_rng(0).normal(0, 1, (400, 2))])
    rows[list(missing), 1:] = np.nan
    np.savetxt(name, np.delete(rows, list(lost), 0), "%.3f", ",", header="time,ax,ay", comments="")


def write_list(name, *rows):
    Path(name).write_text("path,label,start,end\n" + "".join(f"{row}\n" for row in rows))


def figures(call, label):
    rows = call("bouts", "hand.csv", "--json")
    return {Path(row["path"]).stem: (row["seconds"], row["observed"]) for row in rows if row["label"] == label}


def test_bouts_counts_only_what_was_measured(call):
    write_sensor("dead.csv", missing=range(400))
    write_sensor("brief.csv", missing=range(130, 140))
    write_sensor("long.csv", missing=range(130, 330))
    write_sensor("gap.csv", lost=range(131, 330))
    write_list("hand.csv", "dead.csv,,,", *(f"{name}.csv,walk,12,35" for name in ("brief", "long", "gap")))
    assert figures(call, "walk") == {"dead": (None, 0), "brief": (23, 40), "long": (3, 20), "gap": (3, 20)}


def test_a_label_that_stands_for_absence_keeps_its_time(call):
    write_sensor("a.csv", missing=[*range(100, 300), *range(360, 380)])
    write_list("hand.csv", "a.csv,in_nest,9.5,30", "a.csv,walk,32,39")
    assert figures(call, "in_nest") == {"a": (20.5, 38)}
    assert figures(call, "walk") == {"a": (5, 38)}


def test_a_video_is_not_decoded_but_its_clock_counts(call):
    write_video("a.mp4", noise(60), times=np.append(np.arange(31), np.arange(80, 109)) / 10)
    write_list("hand.csv", "a.mp4,walk,2,9")
    with mock.patch.object(Video, "frames", side_effect=AssertionError):
        assert figures(call, "walk") == {"a": pytest.approx((2, 5.9))}


def test_score_compares_only_what_was_measured(call):
    write_sensor("a.csv", missing=range(130, 330))
    write_list("one.csv", "a.csv,walk,10,35")
    write_list("other.csv", "a.csv,walk,10,13", "a.csv,walk,33,35")
    (scores,) = call("score", "one.csv", "other.csv", "--json")
    assert (scores["frames"], scores["kappa"]) == (200, 1)
