"""Solved heads, against scikit-learn; and networks that train together, against each alone."""

import dataclasses

import jax
import numpy as np
import onnxruntime
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

import jaxtd
from jaxtd.data import dataset, folds
from jaxtd.profiling.clock import Clock
from jaxtd.runs import checkpoints
from jaxtd.runs.directory import Run
from jaxtd.runtime.devices import Devices
from jaxtd.selection.cross_validation import CrossValidator
from jaxtd.training import ridge
from jaxtd.transforms import decoding
from tests.making import moving, tiny, write_video

SENSORS = {"data.tracks": True, "model.encoder": "none", "data.rate": 10, "data.fps": 10, "data.frames": 32}
SENSORS |= {"devices.count": 1, "train.folds": 3}


def test_each_folds_ridge_equals_scikit_learns_and_ignores_unknown_targets():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 6))
    y = np.stack([np.sin(x[:, 0]), x[:, 1] * x[:, 2]], 1)
    y[::4, 1] = np.nan
    kernel = rbf_kernel(x, gamma=0.2)
    part_of = np.arange(40) % 3
    (solution,) = ridge.solutions(kernel, y, kernel, part_of, [[0, 1]])
    for column in range(2):
        used = (part_of < 2) & np.isfinite(y[:, column])
        # A large constant in the kernel leaves the intercept without a penalty.
        reference = KernelRidge(alpha=ridge.PENALTIES[2], kernel="precomputed")
        reference.fit(kernel[np.ix_(used, used)] + 1e6, y[used, column])
        expected = reference.predict(kernel[part_of == 2][:, used] + 1e6)
        np.testing.assert_allclose(solution.at(2)(kernel[part_of == 2])[:, column], expected, atol=1e-3)


def shaking(number, fast):
    """A sensor that swings quickly in the frames `fast`, and slowly in the others."""
    rng = np.random.default_rng(number)
    phase = np.where(fast, 2.0, 0.3).cumsum() + rng.uniform(0, 6)
    return (np.stack([np.sin(phase), np.cos(phase)], 1) + rng.normal(0, 0.1, (len(fast), 2))).astype(np.float32)


def recording(number):
    fast = (np.arange(64) + 5 * number) // 16 % 2 == 1
    return shaking(number, fast), np.where(fast, "fast", "slow").tolist()


KINDS = {
    "classify": ({}, lambda n: (shaking(n, np.full(20 + n % 9, n % 2)), "ab"[n % 2]), "accuracy"),
    "multilabel": (
        {"task.kind": "multilabel"},
        lambda n: (shaking(n, np.full(24, n % 2)) + 3 * (n % 3 == 0), ["a"] * (n % 2) + ["b"] * (n % 3 == 0)),
        "map",
    ),
    "regress": ({"task.kind": "regress"}, lambda n: (shaking(n, np.arange(32) < n), {"fast": n}), "mean_r2"),
    "frames": ({"task.per_frame": True}, recording, "frame_accuracy"),
}


@pytest.mark.parametrize("kind", [pytest.param(k, marks=[pytest.mark.thorough] * (k != "classify")) for k in KINDS])
def test_a_solved_head_learns_and_predicts_alike_in_every_way(kind, call):
    chosen, make, score = KINDS[kind]
    config = jaxtd.load_config("vgg_gru", SENSORS | chosen | {"model.cell": "ridge", "data.val_share": 0.25})
    summary = jaxtd.fit(config, "run", [make(n) for n in range(32)])
    assert summary["steps"] == 0 and summary["val"][score] > 0.9

    predictor = jaxtd.Predictor("run")
    clip = make(11)[0][:32]
    found = predictor.predict(clip)
    found = [list(vars(each).get("probabilities", vars(each).get("values")).values()) for each in np.ravel(found)]
    call("export", "run", "model.onnx")
    exported = onnxruntime.InferenceSession("model.onnx").run(None, predictor.inputs(clip))[0][0]
    np.testing.assert_allclose(exported, np.squeeze(found), atol=2e-3, rtol=1e-3)


@pytest.mark.thorough
def test_statistics_of_flow_tell_directions_live_and_in_onnx(call):
    clips = [(moving(*[(3, 0), (-3, 0), (0, 3)][n % 3], seed=n), "rld"[n % 3]) for n in range(24)]
    chosen = {"data.flow": True, "data.fps": 10, "data.frames": 6, "data.size": (24, 32), "devices.count": 1}
    config = jaxtd.load_config("vgg_gru", chosen | {"model.encoder": "histograms", "model.cell": "ridge"})
    assert jaxtd.fit(config, "run", clips)["val"]["accuracy"] == 1

    predictor = jaxtd.Predictor("run")
    path = write_video("a.mp4", moving(-3, 0, seed=99))
    whole = predictor.predict(path)
    stream = predictor.stream()
    live = [stream.push(frame, number / 10) for number, frame in enumerate(jaxtd.read_clip(path))][-1]
    assert whole.label == "l" and live.probabilities == pytest.approx(whole.probabilities, abs=1e-3)
    call("export", "run", "model.onnx")
    exported = onnxruntime.InferenceSession("model.onnx").run(None, predictor.inputs(path))[0][0]
    np.testing.assert_allclose(exported, list(whole.probabilities.values()), atol=1e-3)


def cross_validated(config, data, count):
    loaded = dataset.load(config, data)
    drawn = folds.draw(loaded, config.train.folds)
    validator = CrossValidator(loaded, drawn, Devices(jax.devices()[:count]), Clock())
    return validator.cross_validate(loaded.cache.config), drawn, loaded


@pytest.mark.thorough
@pytest.mark.parametrize("encoder", ["none", "small"])
def test_folds_that_train_together_on_eight_devices_equal_each_alone_on_one(encoder, videos):
    chosen = {"model.encoder": encoder, "model.width": 1 / 16, "data.size": 8, "data.path": videos}
    config = tiny(chosen | {"data.val_share": 0, "train.folds": 2, "optim.name": "sgd"})
    together, drawn, loaded = cross_validated(config, None, 8)
    jaxtd.fit(dataclasses.replace(config, train=dataclasses.replace(config.train, leave_out=1)), "alone")
    for name, array in checkpoints.load(Run("alone").checkpoints).weights.items():
        np.testing.assert_allclose(together.models[1].weights[name], array, atol=1e-4, err_msg=name)
    predictor = jaxtd.Predictor("alone")
    unseen = [each.clip.media.name for each in drawn.within(1, loaded.splits["train"])]
    expected = [list(predictor.predict(path).probabilities.values()) for path in unseen]
    np.testing.assert_allclose(together.out_of_fold[drawn.fold_of == 1], expected, atol=1e-4)


def test_encoding_while_clips_are_decoded_gives_the_same_model_from_one_pass(videos, monkeypatch):
    solved = {"data.path": str(videos), "data.val_share": 0, "data.fps": 5, "model.cell": "ridge", "devices.count": 1}
    frozen = solved | {"model.freeze": "all", "model.features": "moments"}
    decoded, real = [], decoding.for_several

    def counted(media, timeline, wanted):
        if any(len(each.positions) > 1 for each in wanted):  # A single frame only shows the cache's size.
            decoded.append(media.name)
        return real(media, timeline, wanted)

    def predicted(cache, is_together):
        first, *stage = (tiny(frozen | {"data.cache": cache, "data.size": size}) for size in (8, 32, 48))
        data = dataset.load(first)
        validator = CrossValidator(data, folds.draw(data, 3), Devices(jax.devices()[:1]), Clock())
        decoded.clear()
        if is_together:
            validator.decode(stage)
        return [validator.cross_validate(config).out_of_fold for config in stage]

    monkeypatch.setattr(decoding, "for_several", counted)
    apart = predicted("apart", False)
    assert len(decoded) == 2 * len(set(decoded))
    np.testing.assert_array_equal(predicted("together", True), apart)
    assert len(decoded) == len(set(decoded)) > 0


def test_class_weights_multiply_a_solved_heads_odds():
    clips = [(shaking(number, np.zeros(24, bool)), "ab"[number % 4 == 0]) for number in range(24)]
    solved = SENSORS | {"model.cell": "ridge", "data.val_share": 0}
    plain, weighted = (
        cross_validated(tiny(solved | {"train.class_weights": weights}), clips, 1)[0].out_of_fold
        for weights in ("none", "1,3")
    )
    np.testing.assert_allclose(weighted[:, 1] / weighted[:, 0], 3 * plain[:, 1] / plain[:, 0], rtol=1e-3)
