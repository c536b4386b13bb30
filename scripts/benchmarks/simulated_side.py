"""A fast card, simulated: a step that takes 20 ms and no core, and a checkpoint as large as the reference model's.

A CPU's own step is so slow that it hides every pause of the loop.
"""

import tempfile
import time

import flax.linen as nn
import jax
import numpy as np
from common import serve

import jaxtd
from jaxtd.runtime import startup
from jaxtd.training import loop

SECONDS = 0.02
BYTES = 182_000_000
_began: list[float] = []


def _work(features: np.ndarray) -> np.ndarray:
    _began.append(time.perf_counter())
    time.sleep(SECONDS)
    return features


class Card(nn.Module):
    @nn.compact
    def __call__(self, frames: jax.Array) -> jax.Array:
        ballast = self.param("ballast", nn.initializers.ones, (BYTES // 4,))
        features = frames[:, ::56, ::56].reshape(len(frames), -1) * ballast[0]
        return jax.pure_callback(_work, features, features, vmap_method="expand_dims")


def calls_per_second(videos: str, steps: int, pauses: bool) -> float:
    """Training and validation calls alike, from the 20th to the loop's last."""
    settings = {"data.path": videos, "train.steps": steps, "model.encoder": Card, "model.freeze": "all"}
    never = {} if pauses else {"train.eval_every": steps, "train.checkpoint_every": steps}
    train = loop.train
    calls = list[float]()

    def noting(*arguments: object) -> int:
        caught = train(*arguments)
        calls.extend(_began[20:])  # the final scores and the report call the model too
        return caught

    loop.train = noting
    with tempfile.TemporaryDirectory() as folder:
        jaxtd.fit(jaxtd.load_config("vgg_gru", settings | {"model.cache_features": False} | never), folder)
    return (len(calls) - 1) / (calls[-1] - calls[0])


if __name__ == "__main__":
    startup.own_process()  # as the command line does
    serve(globals())
