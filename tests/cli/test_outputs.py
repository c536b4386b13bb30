"""What `predict` and `review` write for a night's recordings."""

import csv
import shutil
from pathlib import Path
from unittest import mock

import av
import numpy as np
import pytest

import jaxtd
from jaxtd.cli import main
from jaxtd.inference import timelines, windows
from jaxtd.reports import overlay
from jaxtd.runs.directory import Run
from tests.annotations import tools
from tests.making import FIXTURES, grey_frames, tiny, write_video

LEVELS = {"background": 120, "bright": 220, "dark": 20}
SWAPPED = 10, 15  # the frames of a wrong label in the first recording


def states(seed):
    order = np.random.default_rng(seed).permutation(["bright", "dark"] * 2)
    return [state for label in order for state in [label] * 6 + ["background"] * 4]


def record(path, seed, **options):
    return write_video(path, grey_frames([LEVELS[state] + seed for state in states(seed)], (16, 16)), **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("lights"), [["path", "label", "start_frame", "end_frame", "split"]]
    for seed in range(8):
        name = record(folder / f"{seed}.mp4", seed).name
        rows += [[name, states(seed)[at], at, at + 5, "val" if seed < 3 else "train"] for at in range(0, 40, 10)]
    rows.append(["1.mp4", "NA", 36, 39, "val"])
    rows[2][1] = "dark" if rows[2][1] == "bright" else "bright"
    chosen = {"task.per_frame": True, "data.frames": 8, "train.steps": 80, "optim.lr": 0.03}
    jaxtd.fit(tiny(chosen), folder / "run", tools.write_rows(folder / "list.csv", rows))
    return folder / "run"


@pytest.fixture
def predict(run, call):
    return lambda *flags, code=0: call("predict", run, *flags, "--trust-code", code=code)


def test_a_stopped_night_goes_on_where_it_was_and_never_leaves_half_a_file(predict, monkeypatch):
    for seed in range(4):
        record(f"night/{seed}.mp4", 10 + seed)
    Path("night/1.mp4").write_bytes(b"cut short")
    predict("night/2.mp4", "--events", "--out", "events.csv")
    earlier = Path("events.csv").read_text()
    real = timelines.by_frame
    seen = []

    def by_frame(network, recording):
        seen.append(Path(recording.media.name).stem)
        if seen == ["0", "2", "3"]:
            raise KeyboardInterrupt
        return real(network, recording)

    monkeypatch.setattr(timelines, "by_frame", by_frame)
    predict("night", "--events", "--out", "events.csv", code=130)
    assert Path("events.csv").read_text() == earlier and len(list(Path().iterdir())) == 2
    record("night/0.mp4", 20)
    assert "night/1.mp4" in predict("night", "--events", "--out", "events.csv", code=2)
    assert seen[3:] == ["0", "3"]
    rows = [row for row in csv.DictReader(Path("events.csv").read_text().splitlines())]
    assert [row["label"] for row in rows] == [label for seed in (20, 12, 13) for label in states(seed)[::10]]


@pytest.mark.parametrize("out", ["events.boris", "events.eaf", "events.json"])
def test_a_tools_file_has_the_predicted_frames_and_corrections_are_never_written_over(predict, out):
    record("new.mp4", 9, times=[0.1 * n + 0.3 * (n > 17) for n in range(40)])
    predict("new.mp4", "--events", "--out", "events.csv")
    predict("new.mp4", "--events", "--out", out)
    found = tools.frames_of(out)[0]
    assert found == tools.frames_of("events.csv")[0] and sum(map(len, found["new.mp4"].values())) == 4
    for path in (out, "events.csv"):
        Path(path).write_text(Path(path).read_text().replace("dark", "dim"))
        assert "would be lost" in predict("new.mp4", "--events", "--out", path, code=2)


def test_videos_replace_only_earlier_ones_and_are_made_again_for_another_question(predict):
    for seed in range(2):
        record(f"night/{seed}.mp4", seed)
    original = record("originals/1.mp4", 5).read_bytes()
    assert "would be lost" in predict("night", "--video", "originals", code=2)
    assert Path("originals/1.mp4").read_bytes() == original

    def made():
        predict("night", "--video", "night/seen")
        return {path.name: path.stat().st_mtime_ns for path in Path("night/seen").iterdir()}

    first = made()
    assert made() == first and len(first) == 2
    shutil.copy("night/seen/0.mp4", "night/seen/1.mp4")
    made()
    assert Path("night/seen/0.mp4").read_bytes() != Path("night/seen/1.mp4").read_bytes()


def test_the_overlay_keeps_each_frame_and_its_time_and_shows_its_label(predict):
    times = [0.1 * n + 0.3 * (n > 17) for n in range(40)]
    record("new.mp4", 9, times=times)
    predict("new.mp4", "--video", "seen.mp4")
    with av.open("seen.mp4") as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        frames = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
    assert [time for time, _ in frames] == pytest.approx(times, abs=1e-3)
    assert [image[-320:].mean() for _, image in frames] == pytest.approx([LEVELS[s] + 9 for s in states(9)], abs=4)
    colours = {"bright": (0, 0x72, 0xB2), "dark": (0xE6, 0x9F, 0)}
    for at in range(2, 40, 10):  # just right of the mark for the present
        np.testing.assert_allclose(frames[at][1][30, 165], colours[states(9)[at]], atol=40)
    assert "would be lost" in predict("new.mp4", "--video", "new.mp4", code=2)


def test_review_finds_the_wrong_label_and_what_the_model_has_not_seen(run, call):
    shutil.copytree(run, "run")
    record("new/plain.mp4", 9)
    write_video("new/dim.mp4", grey_frames([120] * 20 + list(range(50, 90, 2)), (16, 16)))
    before = {path: path.read_bytes() for path in run.parent.glob("*.*")}
    rows = call("review", "run", "new", "--top", 3, "--trust-code", "--json")
    wrong, unsure = rows[0], next(row for row in rows if row["kind"] == "unsure")
    assert (wrong["kind"], Path(wrong["path"]).name, wrong["start_frame"], wrong["end_frame"]) == (
        "suspect",
        "0.mp4",
        *SWAPPED,
    )
    assert wrong["predicted"] == states(0)[SWAPPED[0]] != wrong["label"]
    assert Path(unsure["path"]).name == "dim.mp4" and unsure["end_frame"] > 20
    assert Path("run/review.html").read_text().count("<video") == len(rows)
    assert before == {path: path.read_bytes() for path in run.parent.glob("*.*")}


def test_the_report_compares_totals_and_ends_with_methods(run, call):
    figures = [each for each in Run(run).figures() if each.kind == "totals"]
    predicted = call("bouts", run, "--json")
    assert [row["observed"] for row in predicted[::2]] == [4, 3.6, 4]
    assert "predict --events" in call("bouts", run / "predictions.csv", code=2)
    for figure, key in zip(figures, ("seconds", "count", "latency"), strict=True):
        for label, points in figure.series.items():
            expected = [row[key] for row in predicted if row["label"] == label and row[key] is not None]
            assert [y for _, y in points] == pytest.approx(expected)
    assert [x for x, _ in figures[1].series["bright"]][1:] == [2, 2]
    page = (run / "report.html").read_text()
    assert "Can the model replace the coder?" in page and f"jaxtd {jaxtd.__version__}, on Python" in page


def test_unmeasured_time_is_passed_on_and_named_again_when_the_answers_are_recalled(run, capsys):
    record("night/0.mp4", 9)
    write_video("night/1.mp4", grey_frames([120, 220] * 5 + [0] * 30, (16, 16)))
    for _ in range(2):
        assert main(["predict", str(run), "night", "--events", "--out", "events.csv", "--trust-code"]) == 0
        said = capsys.readouterr().err
        assert "night/1.mp4: 3.0 of its 4.0 s were not measured" in said
        assert Path("events.csv").read_text().splitlines()[-1] == "night/1.mp4,NA,,10,39,1.0,4.0"
    assert "done before" in said


def test_events_carry_a_sheets_columns_and_read_back_with_it(predict, call):
    record("a.mp4", 9)
    record("b.mp4", 3)
    tools.write_text("sheet.csv", "path,start,end,animal,treatment\na.mp4,1,3,17,drug\nb.mp4,0,4,18,saline\n")
    predict("sheet.csv", "--events", "--out", "events.csv")
    events = list(csv.DictReader(Path("events.csv").read_text().splitlines()))
    carried = {(Path(row["path"]).name, row["session_start"], row["treatment"]) for row in events}
    assert carried == {("a.mp4", "1", "drug"), ("b.mp4", "0", "saline")}
    rows = call("bouts", "events.csv", "--recordings", "sheet.csv", "--json")
    assert [(row["animal"], row["observed"]) for row in rows[::2]] == [("17", 2), ("18", 4)]
    assert call("bouts", "events.csv", "--json") == rows
    tools.write_text("labels.csv", "path,label,start,end\na.mp4,dark,1,2\n")
    assert "session" not in predict("labels.csv", "--events")


def test_each_frame_has_the_same_answer_in_the_table_in_json_and_in_python(run, predict):
    record("=a,b.mp4", 9)
    record("c.mp4", 3)
    tools.write_text("sheet.csv", 'path,time,treatment\n"=a,b.mp4",noon,"drug, low"\nc.mp4,dusk,\n')
    lines = predict("sheet.csv", "--out", "frames.csv", "--json")
    rows = list(csv.DictReader(Path("frames.csv").read_text().splitlines()))
    predictor = jaxtd.Predictor(run, trust_code=True)
    expected = predictor.predict("=a,b.mp4") + predictor.predict("c.mp4")
    for row, line, one in zip(rows, lines, expected, strict=True):
        assert (int(row["frame"]), row["label"]) == (line["frame"], line["label"]) == (one.frame, one.label)
        assert float(row["time"]) == line["time"] == pytest.approx(one.time)
        assert float(row["p(dark)"]) == pytest.approx(line["probabilities"]["dark"], rel=1e-5)
        assert line["probabilities"] == pytest.approx(one.probabilities, abs=1e-5)
    assert {(row["sheet_time"], row["treatment"]) for row in rows} == {("noon", "drug, low"), ("dusk", "")}
    assert Path(rows[0]["path"]).name.endswith("=a,b.mp4") and lines[0]["treatment"] == "drug, low"


@pytest.mark.thorough
def test_a_video_shows_the_nearest_window_and_shares_one_pass_with_the_table(call):
    record("a.mp4", 9)
    with (
        mock.patch.object(windows, "outputs", wraps=windows.outputs) as passes,
        mock.patch.object(overlay, "write", wraps=overlay.write) as write,
    ):
        lines = call("predict", FIXTURES / "tasks1/multilabel", "a.mp4", "--window", 4, "--video", "b.mp4", "--json")
    assert passes.call_count == 1
    said = write.call_args.args[3]
    middles = np.array([(line["start_frame"] + line["end_frame"]) / 2 for line in lines])
    distances = np.abs(np.arange(40)[:, None] - middles)
    shown = said.frames.searchsorted(np.arange(40), "right") - 1
    assert len(lines) > 1 and (distances[np.arange(40), shown] == distances.min(1)).all()
    assert [np.compress(row, said.labels).tolist() for row in said.lanes[0].present] == [
        line["labels"] for line in lines
    ]
