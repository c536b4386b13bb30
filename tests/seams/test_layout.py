"""One file and one line are all that a tracker's layout takes."""

from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd.cli import main
from jaxtd.media.opening import media_of
from jaxtd.media.series import layouts
from jaxtd.media.timeline import all_rows
from jaxtd.selection import job
from tests.making import tiny
from tests.seams import mot

TITLE = "the MOTChallenge's boxes"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(layouts, "LAYOUTS", [layouts.Layout(TITLE, mot.read), *layouts.LAYOUTS])


def write(name, speed):
    rows = [(frame, track, 5 + speed * frame, 50 * track, 9, 9) for frame in range(1, 21) for track in (1, 2)]
    np.savetxt(name, rows, "%g", ",")


def test_it_is_read_and_is_in_the_help(capsys):
    write("gt.txt", speed=2)
    media = media_of("gt.txt")
    assert media.timeline().channels == ("box1.corner.x", "box1.corner.y", "box2.corner.x", "box2.corner.y")
    assert all_rows(media, media.timeline())[[0, 19]].tolist() == [[7, 50, 7, 100], [45, 50, 45, 100]]
    with pytest.raises(SystemExit):
        main(["train", "--help-all"])
    assert TITLE in capsys.readouterr().out


@pytest.mark.thorough
def test_it_is_in_the_search_and_the_methods():
    for speed in range(1, 5):
        write(f"{speed}-gt.txt", speed)
    Path("list.csv").write_text("path,label\n1-gt.txt,walk\n2-gt.txt,walk\n3-gt.txt,run\n4-gt.txt,run\n")
    given = {"data.path": "list.csv", "data.rate": 10}
    assert job.read(given).settings["data.tracks"]
    jaxtd.fit(
        tiny(given | {"data.tracks": True, "model.encoder": "none", "data.val_share": 0, "train.steps": 1}), "run"
    )
    assert "The tracks were read from the MOTChallenge" in Path("run/report.html").read_text("utf-8")
