"""Bouts and scores of labels whose subjects are the animals of the tracks."""

from pathlib import Path

import numpy as np

from jaxtd.cli import main
from tests.cages import RATE, mouse, write_cage, write_tracks
from tests.making import write_video

PREDICTED = "path,subject,label,score,start_frame,end_frame,start,end"


def write(name, header, *rows):
    Path(name).write_text("\n".join([header, *rows]))
    return name


def labels(*rows):
    return write("labels.csv", "path,subject,label,start,end", *rows)


def bouts(call, path):
    rows = call("bouts", path, "--data.rate", RATE, "--json")
    return {(Path(row["path"]).stem, row["subject"]): (row["seconds"], row["observed"]) for row in rows}


def test_an_animal_is_not_observed_while_it_alone_is_out_of_view(call):
    hidden = mouse(1)[0]
    hidden[100:200] = np.nan
    write_tracks("1.csv", {"a": mouse(0)[0], "b": hidden})
    found = bouts(call, labels("1.csv,a,run,8,12", "1.csv,b,run,8,12"))
    assert found == {("1", "a"): (4, 30), ("1", "b"): (2, 20)}


def test_an_animal_that_is_not_in_the_cage_gets_no_zeros(call):
    write_cage(Path("1.csv"), "abc")
    write_cage(Path("2.csv"), "ab")
    found = bouts(call, labels(*(f"1.csv,{animal},run,1,2" for animal in "abc"), "2.csv,a,run,1,3"))
    assert found == {**{("1", animal): (1, 30) for animal in "abc"}, ("2", "a"): (2, 30), ("2", "b"): (0, 30)}
    rows = [f"gone.csv,{animal},run,0.9,10,19,1,2" for animal in "abc"]
    said = write("said.csv", PREDICTED, *rows, "lost.csv,a,run,0.9,10,19,1,2", "lost.csv,b,,,,,,")
    assert [subject for path, subject in bouts(call, said) if path == "lost"] == ["a", "b"]


def test_predictions_are_scored_only_for_the_animals_that_were_watched(call):
    write_cage(Path("1.csv"))
    said = write("said.csv", PREDICTED, "1.csv,a,run,0.9,10,19,1,2", "1.csv,b,run,0.9,50,59,5,6")
    (scores,) = call("score", labels("1.csv,a,run,1,2"), said, "--data.rate", RATE, "--json")
    assert (scores["kappa"], scores["frames"]) == (1, 300)
    (scores,) = call("score", labels("1.csv,a,run,1,2", "1.csv,b,,,"), said, "--data.rate", RATE, "--json")
    assert (scores["confusion"], scores["frames"]) == ([[580, 10], [0, 10]], 600)


def test_labels_of_a_video_are_scored_as_those_of_its_tracks(call):
    write_video("1.mp4", np.zeros((30, 16, 16, 3), np.uint8), fps=RATE)
    write_cage(tracks := Path("1DLC_resnet50_miceJan5shuffle1_5.csv"), frames=30)
    said = write("said.csv", PREDICTED, f"{tracks},a,run,0.9,10,19,1,2", f"{tracks},b,run,0.9,0,9,0,1")
    (scores,) = call("score", labels("1.mp4,a,run,1,2"), said, "--json")
    assert (scores["kappa"], scores["frames"]) == (1, 30)


def test_a_label_of_the_whole_cage_is_scored_for_each_animal(call):
    write_cage(Path("1.csv"))
    truth = labels("1.csv,a,run,1,2", "1.csv,b,run,1,2", "1.csv,,huddle,5,6")
    rows = [f"1.csv,{animal},{event}" for animal in "ab" for event in ("run,0.9,10,19,1,2", "huddle,0.9,50,59,5,6")]
    (scores,) = call("score", truth, write("said.csv", PREDICTED, *rows), "--data.rate", RATE, "--json")
    assert (scores["kappa"], scores["frames"]) == (1, 600)


def test_bouts_say_nothing_of_groups(capsys):
    rows = [f"{cage}.mp4,{animal},run,1,2" for cage in "12" for animal in "ab"]
    assert main(["bouts", labels(*rows)]) == 0
    assert "group" not in capsys.readouterr().err
