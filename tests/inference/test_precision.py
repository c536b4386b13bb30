"""Which runs multiply in 16-bit integers on a CPU, and that nothing mixes their features with float32's."""

import dataclasses

import jax
import numpy as np
import pytest

from jaxtd.data import dataset
from jaxtd.inference import network
from jaxtd.models.kernels import building
from jaxtd.runs.directory import Run
from jaxtd.runs.record import Member, Record
from jaxtd.training import initialize
from jaxtd.training.feature_cache import FeatureCache
from jaxtd.training.plan import make_plan
from tests.inference.untrained import noise, numbers, untrained
from tests.making import FIXTURES, tiny

RESNET = {"model.encoder": "resnet18", "model.width": 1 / 8, "model.freeze": "all", "data.size": 32}


@pytest.fixture(autouse=True)
def fast_integers(monkeypatch):
    """Every build can multiply integers, though only some gain by it."""
    name = building.library().instructions
    monkeypatch.setitem(building.INSTRUCTION_SETS, name, building.INSTRUCTION_SETS[name]._replace(precision="int16"))


def precision(record):
    return network.whole_model(record, jax.devices()[0]).dtype


def test_only_a_new_frozen_encoder_that_leaves_the_choice_open_is_narrow(monkeypatch):
    new = Record(tiny(RESNET), ("a", "b"))
    assert precision(new) == precision(Record.from_json(new.to_json())) == np.int16
    assert network.whole_model(new).dtype == np.float32  # as it is exported
    assert precision(new.with_config(tiny(RESNET | {"train.precision": "float32"}))) == np.float32
    for freeze in ("none", 2):
        assert precision(new.with_config(tiny(RESNET | {"model.freeze": freeze}))) == np.float32
    monkeypatch.setenv("JAXTD_KERNELS", "xla")
    assert precision(new) == np.float32


@pytest.mark.parametrize("folder", ["format1/run", "searches2/ensemble"])
def test_a_run_of_an_earlier_release_keeps_float32_even_when_it_is_written_again(folder):
    stored = Record.from_json(Run(FIXTURES / folder).record().to_json())
    assert {precision(each.with_config(tiny(RESNET))).name for each in stored.of_members() or [stored]} == {"float32"}


def test_an_ensemble_packs_a_shared_encoder_once_and_uses_it():
    config = tiny(RESNET | {"model.ensemble": "train.seed=1; train.seed=2"})
    record = Record(config, ("a", "b"))
    record = dataclasses.replace(record, members=(Member(record.preprocessing, record.layout, {}, 0),) * 2)
    model = network.whole_model(record, jax.devices()[0]).clone(fused=True)
    packed = jax.eval_shape(model.packed, model.shapes())
    assert packed and all(name.startswith("member0/packed/encoder/") for name in packed)
    encode = jax.jit(lambda weights, *inputs: model.run(weights, *inputs, method="encode"))
    program = encode.lower(model.shapes() | packed, *model.members[0].blank(1, 2)).as_text()
    assert all(f"tensor<{array.size}xf32>" in program for array in packed.values())


@pytest.mark.thorough
def test_the_cache_keeps_the_features_of_each_precision_apart():
    def cached(precision):
        chosen = RESNET | {"train.precision": precision, "data.cache": "cache", "devices.count": 1}
        plan = make_plan(tiny(chosen), [(noise(4, (32, 32, 3), n), n % 2) for n in range(8)])
        clips = dataset.load(plan.config, plan.pairs)
        record, first = initialize.first_checkpoint(plan, clips)
        example = clips.splits["train"][0]
        features = FeatureCache(record, first.weights, clips.cache, [example], plan.devices)
        out = {name: np.zeros((1, *frame.shape), np.float32) for name, frame in features.frame.items()}
        features.fill(out, example, np.arange(1), (0.5, 0.5))
        return out["features"]

    narrow = cached("auto")
    exact = cached("float32")
    assert 0 < np.linalg.norm(narrow - exact) < 1e-2 * np.linalg.norm(exact)


@pytest.mark.thorough
def test_kernels_packed_for_one_size_serve_clips_of_any_size():
    predictor = untrained(RESNET | {"model.features": "moments"})
    for shape in ((20, 24, 3), (96, 64, 3)):
        clip = noise(4, shape)
        stream = predictor.stream()
        streamed = [stream.push(frame) for frame in clip][-1]
        np.testing.assert_allclose(numbers(streamed), numbers(predictor.predict(clip)), atol=1e-3)
        assert np.isfinite(predictor.embed(clip)).all()
