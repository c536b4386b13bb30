import numpy as np
import pytest
from PIL import Image

import jaxtd
from jaxtd import JaxtdError
from jaxtd.inference.grad_cam import GradCam
from jaxtd.models import focus
from tests.inference.untrained import untrained
from tests.making import pairs, tiny

FOCUS = {"model.differences": "frames", "model.focus": 16}


def moving_at(rows, columns, shape=(96, 128)):
    """A difference: grain, and stronger change at that place."""
    picture = np.random.default_rng(0).normal(0, 0.02, (*shape, 3)).astype(np.float32)
    picture[rows, columns] = np.sign(picture[rows, columns]) * (1 + np.abs(picture[rows, columns]))
    return picture


@pytest.mark.parametrize(
    ("rows", "columns", "expected"),
    [
        (slice(42, 54), slice(88, 104), (1 / 3, 7 / 12, 1 / 3)),  # no closer than a third
        (slice(0, 12), slice(112, 128), (0, 2 / 3, 1 / 3)),  # and never past an edge
        (slice(24, 72), slice(48, 64), (0.21, 0.15, 2 / 12**0.5)),  # four deviations of an even spread over half
        (slice(0), slice(0), (0, 0, 1)),
    ],
)
def test_the_crop_is_pillows_of_the_place_that_moves(rows, columns, expected):
    picture = moving_at(rows, columns)
    top, left, size = (float(share[0, 0]) for share in focus.window(picture[None, None]))
    assert (top, left, size) == pytest.approx(expected, abs=0.02)
    box = np.array([left, top, left + size, top + size]).clip(0, 1) * [128, 96, 128, 96]
    for side in (20, 64):
        resized = Image.fromarray(picture[..., 1]).resize((side, side), Image.Resampling.BILINEAR, tuple(box))
        np.testing.assert_allclose(focus.cropped(picture[None, None], side)[0, 0, ..., 1], resized, atol=1e-3)


def test_heat_is_drawn_where_the_crop_was_taken():
    predictor = untrained(FOCUS | {"data.size": 64, "task.kind": "regress"}, ("x",))
    clip = np.full((3, 64, 64, 3), 128, np.uint8)
    clip[1:, 4:12, 48:56] = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3))
    model = GradCam(predictor._record, predictor._network.weights)
    shares = np.abs(model._shares(model._weights, {"frames": clip[None]}, *np.ones((2, 3), bool)))
    assert shares[:, :16, 16:].sum() > 0.99 * shares.sum() > 0  # the top right quarter


@pytest.mark.thorough
def test_cached_features_belong_to_their_focus():
    frozen, clips = FOCUS | {"model.freeze": "all", "data.fps": 10, "train.steps": 1}, pairs(8, frames=4)
    for number, (frames, _) in enumerate(clips):
        np.save(f"{number}.npy", frames)
    with open("list.csv", "w") as rows:
        rows.write("path,label\n" + "".join(f"{n}.npy,{label}\n" for n, (_, label) in enumerate(clips)))
    chosen = frozen | {"data.path": "list.csv", "data.val_path": "list.csv", "model.features": "average"}
    jaxtd.fit(tiny(chosen | {"model.focus": None}), "whole")
    summary = jaxtd.fit(tiny(chosen), "run")
    assert jaxtd.evaluate("run", "list.csv", trust_code=True).loss == pytest.approx(summary["val"]["loss"], rel=1e-5)


def test_a_focus_that_cannot_work_is_named():
    with pytest.raises(JaxtdError, match=r"model\.focus.*model\.differences"):
        jaxtd.load_config("finetune", {"model.focus": 112})
    with pytest.raises(JaxtdError, match=r"model\.focus is 16, but vgg16 needs at least 32"):
        jaxtd.fit(tiny(FOCUS | {"model.encoder": "vgg16", "data.size": 64}), "run", pairs(frames=4))
