"""Predictors with random weights, for what needs no training."""

from unittest import mock

import jax
import numpy as np

import jaxtd
from jaxtd.inference import network
from jaxtd.runs.record import Record
from tests.making import tiny, with_any_body


def untrained(overrides=None, classes=("a", "b", "c"), **facts):
    record, rng = with_any_body(Record(tiny(overrides), classes, **facts)), np.random.default_rng(0)
    weights = {
        name: rng.uniform(0.5 if name.endswith("var") else -1, 1, shape.shape).astype(np.float32)
        for name, shape in network.weight_shapes(record).items()
    }
    with (
        mock.patch.object(network, "load", return_value=(record, weights)),
        mock.patch.object(network.startup, "start", return_value=jax.devices()[:2]),
    ):
        return jaxtd.Predictor("")


def noise(frames, shape=(20, 24, 3), seed=0):
    """Coarse, so that it outlasts the encoder's pooling."""
    coarse = np.random.default_rng(seed).integers(0, 256, (frames, shape[0] // 4, shape[1] // 4, shape[2]), np.uint8)
    return coarse.repeat(4, 1).repeat(4, 2)


def numbers(prediction):
    return list((getattr(prediction, "probabilities", None) or prediction.values).values())
