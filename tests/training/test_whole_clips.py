"""With no setting given, the model sees all of a clip and all of a frame, as they are."""

import csv
import io
import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import jaxtd
from jaxtd.cli import main
from jaxtd.config.architecture import Timing
from jaxtd.config.loading import presets
from jaxtd.data import timing
from jaxtd.data.loader import FrameInputs, Loader
from jaxtd.runs.directory import Run
from tests.making import assembled, first_batch, grey_frames, levels_of, load, tiny, write_video


@pytest.mark.parametrize("preset", presets())
def test_no_preset_mirrors_crops_or_otherwise_changes_a_clip(preset):
    data = jaxtd.load_config(preset).data
    changes = (data.flip, data.zoom, data.shift, data.speed, data.brightness, data.contrast, data.augment)
    assert not any(changes) and data.resize == "stretch" and data.cover


@pytest.mark.parametrize("preset", [name for name in presets() if name not in ("events", "flow", "segment", "tracks")])
def test_a_training_batch_holds_every_second_of_ten_and_the_frames_edges(preset):
    frames = grey_frames(20 + 20 * (np.arange(100) // 10), (18, 32))
    frames[:, :, :2] = 255
    for number in range(2):
        write_video(f"set/{number}/a.mp4", frames + np.uint8(number) * (frames < 255))
    config = jaxtd.load_config(preset, {"data.size": 16, "data.val_share": 0, "data.path": "set"})
    loaded = load(config.data)
    batch = Loader(FrameInputs(loaded.cache), loaded.cache.sampler, 4).training(loaded.epoch, 0, range(1))[0]
    for clip in batch.inputs["frames"]:
        assert {round(level / 20) for level in levels_of(clip[:, :, 4:])} == set(range(1, 11))
        assert clip[:, :, 0].min() > 200


def flash(number, frames=60):
    """Odd clips have a bright moment somewhere."""
    levels = np.full(frames, 40 + number)
    levels[(7 * number) % (frames - 6) :][:6] += 150 * (number % 2)
    return grey_frames(levels, (16, 16))


@pytest.fixture(scope="module")
def flashes(tmp_path_factory):
    run = tmp_path_factory.mktemp("flashes") / "run"
    config = tiny({"data.fps": 10, "train.steps": 60, "optim.lr": 0.02, "data.val_share": 0.3})
    assert jaxtd.fit(config, run, [(flash(n), n % 2) for n in range(40)])["val"]["accuracy"] == 1
    return run


def test_an_action_counts_at_any_moment(flashes, capsys):
    predictor = jaxtd.Predictor(flashes, trust_code=True)
    for start in (0, 27, 54):
        clip = flash(0)
        clip[start : start + 6] += 150
        assert predictor.predict(clip).label == "1"
    assert predictor.predict(flash(0)).label == "0" and not capsys.readouterr().err


def test_a_far_longer_file_is_answered_from_all_of_it_alike_by_every_command(flashes, capsys):
    long = np.concatenate([flash(0), *[flash(n) for n in (1, 3, 5, 7, 9)], flash(0)[:25]])
    np.save("long.npy", long)
    predictor = jaxtd.Predictor(flashes, trust_code=True)
    said = predictor.predict(long).probabilities["1"]
    assert "--window" in capsys.readouterr().err
    starts = np.linspace(0, len(long) - 60, 7).round().astype(int)
    each = np.array([predictor.predict(long[start : start + 60]).probabilities["1"] for start in starts])
    assert said == pytest.approx(1 / (1 + np.exp(-np.log(each / (1 - each)).mean())), abs=1e-3)
    assert jaxtd.evaluate(flashes, [(long, 1)], trust_code=True).probabilities[0, 1] == pytest.approx(said, abs=1e-4)
    assert main(["predict", str(flashes), "long.npy", "--trust-code", "--json", "--devices.count", "1"]) == 0
    assert json.loads(capsys.readouterr().out)["probabilities"]["1"] == pytest.approx(said, abs=1e-4)
    windows = list(predictor.timeline(long))
    assert (windows[0].start, windows[-1].end) == (0, (len(long) - 1) / 10)


def test_a_run_on_short_clips_keeps_their_spacing_in_a_long_one(trained, capsys):
    write_video("long.mp4", grey_frames(np.arange(240)))
    predictor = jaxtd.Predictor(trained, trust_code=True)
    said = predictor.predict("long.mp4").probabilities["darker"]
    assert "lasts 24.0 s" in capsys.readouterr().err
    Path("l.csv").write_text("path,label\nlong.mp4,darker")
    assert jaxtd.evaluate(trained, "l.csv", trust_code=True).probabilities[0, 1] == pytest.approx(said, abs=1e-4)
    loaded = load(jaxtd.DataConfig(frames=4, size=16, val_share=0), [("long.mp4", 0), (grey_frames([1, 2]), 1)])
    assert loaded.cache.timing == Timing(window=48, longest=24, rate=10)


@pytest.mark.parametrize(("short", "long", "window"), [(38, 4, 40), (99, 1, 4)])
def test_the_window_holds_every_clip_but_a_stray(short, long, window):
    clips = [(grey_frames([n] * (32 if n < short else 320), (8, 8)), n % 2) for n in range(short + long)]
    assert load(jaxtd.DataConfig(size=8), clips).cache.sampler.window == window


def test_a_readout_that_was_asked_for_stays():
    data = [(flash(n), n % 2) for n in range(10)]
    chosen = (assembled(tiny({"data.fps": 10} | given), data).record for given in ({}, {"model.readout": "last"}))
    assert [record.config.model.readout for record in chosen] == ["max", "last"]


@pytest.mark.thorough
def test_a_long_window_is_computed_in_parts_with_the_same_results(monkeypatch):
    def first_step():
        parts = assembled(tiny({"data.fps": 10}), [(flash(n, 20), n % 2) for n in range(10)])
        predicted = parts.runner.predict(parts.trainer.state.weights, parts.dataset.epoch)
        metrics = parts.trainer.devices.fetch(parts.trainer.advance(parts.trainer.devices.split(first_batch(parts))))
        return parts.trainer.step.config.accumulate, [*predicted[:, 1], float(metrics.loss), float(metrics.grad_norm)]

    whole = first_step()
    monkeypatch.setattr(timing, "BUDGET", 45 * 16**2 / 224**2)
    in_parts = first_step()
    assert (whole[0], in_parts[0]) == (1, 4) and in_parts[1] == pytest.approx(whole[1], rel=1e-4)


@pytest.mark.parametrize("resize", ["letterbox", "crop"])
def test_pixels_that_are_not_square_get_their_shape(resize, capsys):
    disc = grey_frames([0, 0], (48, 48))
    disc[:, np.hypot(*np.ogrid[-1:1:48j, -2:2:48j]) < 0.6] = 255
    for name in "ab":
        write_video(
            f"set/{name}/1.mp4", disc, tune=lambda s: setattr(s.codec_context, "sample_aspect_ratio", Fraction(2))
        )
    loaded = load(jaxtd.DataConfig(path="set", size=48, resize=resize, val_share=0))
    cached = loaded.cache.frames(loaded.epoch[0].clip.media, loaded.epoch[0].info, np.arange(1))
    for frame in (jaxtd.read_clip("set/a/1.mp4")[0, ..., 0] > 127, cached[0, ..., 0] > 127):
        assert frame.any(0).sum() == pytest.approx(frame.any(1).sum(), abs=1)
    assert main(["inspect", "set", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sizes"] == {"96x48": 2}


def lamp(rate, number):
    """Four seconds, with the lamp on in the second."""
    return write_video(
        f"{rate}-{number}.mp4", grey_frames(np.repeat([number, 200, number, number], rate), (16, 16)), rate
    )


def test_recordings_of_any_rate_reach_a_model_at_one_speed(capsys):
    rows = [f"{lamp(rate, number)},on,1,2" for number, rate in enumerate([10, 30, 5, 10, 30])]
    Path("l.csv").write_text("\n".join(["path,label,start,end", *rows]))
    config = tiny({"task.per_frame": True, "data.frames": 8, "train.steps": 40, "optim.lr": 0.03, "data.path": "l.csv"})
    assert {example.info.kept for example in assembled(config, None).dataset.examples()} == {39, 40}
    jaxtd.fit(config, "run")
    assert Run("run").record().timing.fps == 10
    predictor = jaxtd.Predictor("run", trust_code=True)
    slow, fast = ([one.probabilities["on"] for one in predictor.predict(lamp(rate, 9))] for rate in (10, 60))
    assert fast == pytest.approx(np.repeat(slow, 6), abs=0.01)
    Path("fast.csv").write_text("path,label,start,end\n60-9.mp4,on,1.05,2")
    assert main(["eval", "run", "--data.path", "fast.csv", "--predictions", "p.csv", "--trust-code"]) == 0
    table = list(csv.DictReader(io.StringIO(Path("p.csv").read_text())))
    assert [int(row["frame"]) for row in table if row["on"] == "1.0"] == list(range(63, 120))
    assert [float(row["p(on)"]) for row in table] == pytest.approx(fast, abs=1e-4)

    write_video("quiet.mp4", grey_frames([3] * 40, (16, 16)))
    Path("broken.mp4").write_text("no video")
    capsys.readouterr()
    events = ["predict", "run", "--events", "--trust-code", "--devices.count", "1"]
    assert main([*events, "broken.mp4"]) == 2 and "No events" not in capsys.readouterr().err
    assert main([*events, "quiet.mp4", "10-9.mp4"]) == 0
    Path("found.csv").write_text(capsys.readouterr().out)
    assert Path("found.csv").read_text().splitlines()[1] == "quiet.mp4,,,,,,"
    scores = jaxtd.evaluate("run", "found.csv", trust_code=True)
    assert (scores.count, scores.event_f1) == (2, 1)
