"""Runs of one model share their compiled programs."""

import jax
import numpy as np
import pytest

import jaxtd
from jaxtd.runtime import compilation
from jaxtd.runtime.programs import Program
from tests.making import fading, losses, tiny

FROZEN = {"model.encoder": "small", "model.width": 1 / 16, "model.freeze": "all", "model.hidden": 7, "data.folds": 8}


def data(per_frame):
    """Of unequal lengths, and in a number that the folds do not share out evenly."""
    clips = [fading(n, 12 + n % 7 * 3, (16, 16)) for n in range(27)]
    return [(c, ["ab"[k // 4 % 2] for k in range(len(c))] if per_frame else n % 2) for n, c in enumerate(clips)]


@pytest.mark.parametrize("per_frame", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_only_the_first_of_eight_folds_compiles_whatever_their_seeds_and_rates(per_frame):
    compiled = []

    def count(event, duration_secs, **about):
        if event.endswith("backend_compile_duration"):
            compiled[-1].append(about["fun_name"])

    with compilation.reported_to(count):
        for fold in range(8):
            compiled.append([])
            own = {"data.fold": fold, "train.seed": fold, "optim.lr": 0.01 * (1 + fold), "task.per_frame": per_frame}
            jaxtd.fit(tiny(FROZEN | own), f"fold{fold}", data(per_frame))
    assert compiled[0] and compiled[1:] == [[]] * 7


def test_a_shared_program_takes_each_runs_own_values():
    for name, rate in (("first", 0.1), ("slow", 1e-9), ("again", 0.1)):
        jaxtd.fit(tiny({"optim.lr": rate, "data.val_share": 0}), name, data(False))
    assert losses("first") == losses("again") and losses("first")[0] == losses("slow")[0]
    assert np.abs(np.subtract(losses("first"), losses("slow"))).max() > 1e-2


def test_a_function_may_close_over_a_random_key():
    for key in map(jax.random.key, range(2)):

        def noisy(values, key=key):
            return values + jax.random.normal(key, (3,))

        np.testing.assert_allclose(Program(noisy)(np.ones(3, np.float32)), noisy(1), atol=1e-6)
