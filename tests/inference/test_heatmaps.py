import base64
import io
import json
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import jaxtd
from jaxtd.cli import main
from jaxtd.config.architecture import Layout
from jaxtd.config.layers import Conv, GlobalPool
from jaxtd.inference.grad_cam import GradCam
from jaxtd.runs import checkpoints
from jaxtd.runs.directory import Run
from tests.inference.untrained import noise, untrained
from tests.making import grey_frames, pairs, tiny


def patched(number):
    """Noise, with a red or a blue square somewhere in one frame."""
    rng = np.random.default_rng(number)
    frames, inside = rng.integers(60, 160, (4, 32, 32, 3), np.uint8), np.zeros((4, 32, 32), bool)
    top, left = rng.integers(0, 25, 2)
    inside[rng.integers(4), top : top + 8, left : left + 8] = True
    frames[inside] = (30, 30, 230) if number % 2 else (230, 30, 30)
    return frames, inside


def explainer(predictor):
    return GradCam(predictor._record, predictor._network.weights)


@pytest.fixture(scope="module")
def patch_run(whole_report, tmp_path_factory):
    model = {"model.encoder": "small", "model.width": 0.25, "model.features": "average", "model.hidden": 8}
    data = {"data.size": 32, "data.val_share": 0.2, "train.steps": 200, "train.eval_every": 200}
    run = tmp_path_factory.mktemp("patches") / "run"
    # One label in twenty is wrong, so that the report has mistakes.
    clips = [(patched(n)[0], (n + (n % 21 == 0)) % 2) for n in range(200)]
    # Without a class for no patch, a model can tell blue from the rest, and a red patch would decide nothing.
    blank = [(np.random.default_rng(n).integers(60, 160, (4, 32, 32, 3), np.uint8), 2) for n in range(200, 300)]
    jaxtd.fit(tiny(model | data), run, clips + blank)
    return run


@pytest.mark.thorough
def test_the_peak_lies_on_the_deciding_patch_and_its_frame_weighs_most(patch_run):
    model, on_patch, heaviest = explainer(jaxtd.Predictor(patch_run)), 0, 0
    for frames, inside in map(patched, range(1000, 1040)):
        heat = model.heat({"frames": frames})
        on_patch += inside.flat[np.argmax([heat.over(n, (32, 32)) for n in range(4)])]
        heaviest += inside[heat.weights.argmax()].any()
    assert on_patch >= 36 and heaviest >= 36


def test_predict_draws_each_clip_though_names_are_alike(patch_run, capsys):
    names, model = ["a/x.npy", "b/x.npy", "a_x.npy"], explainer(jaxtd.Predictor(patch_run))
    for number, name in enumerate(names):
        Path(name).parent.mkdir(exist_ok=True)
        np.save(name, patched(1000 + number)[0])
    assert main(["predict", str(patch_run), *names, "--heatmap", "maps", "--json", "--devices.count", "1"]) == 0
    for number, line in enumerate(map(json.loads, capsys.readouterr().out.splitlines())):
        lower = np.asarray(Image.open(line["heatmap"]), int)[224:448]
        row, column = np.unravel_index((lower[..., 0] - lower[..., 2]).argmax(), lower.shape[:2])
        heat = np.asarray(model.heat({"frames": patched(1000 + number)[0]}).over(column // 228, (224, 224)))
        assert heat[row, column % 228] > 100
    assert len(list(Path("maps").iterdir())) == 3


def test_the_report_shows_the_heat_of_its_mistakes(patch_run):
    worst = Run(patch_run).mistakes()[0]
    picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(worst.jpeg))), int)
    assert (picture[112:224, :, 0] - picture[112:224, :, 2]).max() > 100
    assert worst.jpeg in (patch_run / "report.html").read_text()


def test_a_failed_heat_map_does_not_lose_the_run(whole_report, monkeypatch, capsys):
    def fail(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr(GradCam, "heat", fail)
    jaxtd.fit(tiny(), "run", pairs(40, classes=3))
    assert capsys.readouterr().err.count("without heat maps") == 1
    assert Run("run").summary() and all(mistake.jpeg for mistake in Run("run").mistakes())


def test_the_heat_is_the_gradient_times_the_last_fine_map():
    """Against finite differences, in an imported network that pools its own maps."""
    layout = Layout(frame=(Conv(1, (1, 1)), GlobalPool("max")))
    predictor = untrained({"model.encoder": "imported", "task.kind": "regress"}, ("x",), layout=layout)
    clip = np.full((3, 16, 16, 3), 128, np.uint8)
    clip[1, 5, 9], clip[1, 12, 2] = (130, 128, 128), (126, 128, 128)
    model = explainer(predictor)
    plain, raised = (abs(predictor.predict(frames).values["x"]) for frames in (np.full_like(clip, 128), clip))
    shares = np.array(model._shares(model._weights, {"frames": clip[None]}, *np.ones((2, 3), bool)))
    assert shares[1, [5, 12], [9, 2]].sum() == pytest.approx(raised - plain, rel=0.05) != 0
    shares[1, [5, 12], [9, 2]] = 0
    assert shares.shape == (3, 16, 16) and np.abs(shares).max() < 1e-7


def test_windows_frames_and_events_get_pictures(capsys):
    np.save("long.npy", noise(10))
    for name, settings in {"clips": {}, "frames": {"task.per_frame": True, "model.differences": "frames"}}.items():
        network = untrained(settings | {"task.kind": "multilabel"}, learnt={"a": (0, 1)})._network
        Run(name).write_record(network.record)
        weights = jax.device_get(network.weights)
        checkpoints.save(Run(name).checkpoints, checkpoints.Checkpoint(checkpoints.Progress(), weights, {}))

    def drawn(*words):
        assert main(["predict", *words, "--trust-code", "--heatmap", "maps", "--json", "--devices.count", "2"]) == 0
        paths = [Path(json.loads(line)["heatmap"]) for line in capsys.readouterr().out.splitlines()]
        assert all(path.exists() for path in paths)
        return [path.stem.removeprefix("long.npy@") for path in paths]

    assert drawn("clips", "long.npy", "--window", "6") == ["000000-000005", "000003-000008", "000004-000009"]
    assert drawn("frames", "long.npy") == ["000000-000003"] * 4 + ["000004-000007"] * 4 + ["000008-000009"] * 2
    assert "000000-000009" in drawn("frames", "long.npy", "--events")
    assert main(["embed", "frames", "long.npy", "--trust-code", "--devices.count", "2"]) == 0
    assert np.load("features.npz")["frames"].tolist() == list(range(10))


def test_a_frames_weight_follows_what_it_adds_to_the_answer():
    """Flat frames have no place to point at, and a linear head's answer is the mean of theirs."""
    linear = {"model.cell": "none", "model.readout": "mean", "model.features": "average"}
    predictor = untrained(linear, ("a", "b"))
    clip = grey_frames([60, 60, 200, 60], (16, 16))
    label = predictor.predict(clip).label
    dark, bright = (predictor.predict(clip[[n] * 4]).probabilities[label] for n in (0, 2))
    expected = [0, 0, 1, 0] if bright > dark else [1 / 3, 1 / 3, 0, 1 / 3]
    assert explainer(predictor).heat({"frames": clip}).weights == pytest.approx(expected, abs=1e-3)
