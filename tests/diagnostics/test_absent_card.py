"""XLA's GPU compiler, without a card. These need the plan extra, and processes that have not started JAX."""

import importlib.metadata
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.making import ROOT, TINY, finish, start

HAS_PLUGIN = any(any(importlib.metadata.distributions(name=f"jax-cuda{build}-plugin")) for build in (12, 13))
needs_plugin = pytest.mark.skipif(not HAS_PLUGIN, reason="needs the plan extra")
AS_A_USER = {name: value for name, value in os.environ.items() if name not in ("XLA_FLAGS", "JAX_PLATFORMS")}
MIB = 2**20

COMPILE = """
import json, sys, jaxtd
from jaxtd.diagnostics import absent_card
from jaxtd.runtime import cards
estimator = absent_card.estimator_for(jaxtd.load_config("vgg_gru", json.loads(sys.argv[2])), cards.named(sys.argv[1]))
kernels = estimator.program.kernels
print(json.dumps({
    "convolutions": [kernel.writes[0].dtype for kernel in kernels if kernel.is_cudnn_convolution],
    "moved": sum(kernel.moved_bytes for kernel in kernels),
    "all_reduces": sum(kernel.kind.startswith("all-reduce") for kernel in kernels),
}))
"""


@needs_plugin
@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoder", "card", "count", "convolutions", "most_mib", "most_all_reduces"),
    [
        # Three for each layer, but no gradient for the frames. The bounds are 2% above those in docs/performance.md.
        ("vgg16", "v100", 8, ["f16"] * (3 * 13 - 1), 12_650, 3),
        ("vgg16", "h100", 1, ["bf16"] * (3 * 13 - 1), 11_100, 0),
        ("resnet18", "h100", 8, ["bf16"] * (3 * 20 - 1), 5_170, 36),
    ],
)
def test_convolutions_stay_in_cudnn_and_bytes_do_not_grow(
    videos, encoder, card, count, convolutions, most_mib, most_all_reduces
):
    settings = {"model.encoder": encoder, "devices.count": count, "train.batch_size": 16 * count}
    command = [sys.executable, "-c", COMPILE, card, json.dumps(settings | {"data.path": str(videos)})]
    found = json.loads(subprocess.check_output(command, env=AS_A_USER))
    assert found["convolutions"] == convolutions
    assert most_mib / 2 < found["moved"] / MIB <= most_mib and found["all_reduces"] <= most_all_reduces


@needs_plugin
@pytest.mark.slow
def test_doctor_sizes_a_job_for_cards_that_are_not_there():
    flags = ["--model.width", 1 / 8, "--model.freeze", 4, "--devices.count", 2, "--train.batch_size", 4096]
    out, said = finish(start("doctor", "--card", "T4", *flags, "--json", env=AS_A_USER))
    card, memory = json.loads(out)["card"], json.loads(out)["memory"]
    assert (card["name"], card["precision"]) == ("Tesla T4", "float16") and "demonstration" not in said
    assert memory["device_bytes"] == 15_360 * MIB and not memory["fits"]
    # Going forward, a card holds two of the first maps at once.
    assert 0.5 < memory["largest_batch"] / 2 * (2 * 3 * 224 * 224 * 8 * 2) / memory["device_bytes"] < 0.9


@needs_plugin
@pytest.mark.slow
def test_training_without_a_gpu_does_not_mention_the_plugin(videos):
    _, said = finish(start("train", "--config", TINY, "--data.path", videos, env=AS_A_USER))
    assert "cuda" not in said.lower() and "plugin" not in said


@pytest.mark.skipif(HAS_PLUGIN, reason="the plan extra is installed")
def test_without_the_extra_a_message_names_it():
    _, said = finish(start("doctor", "--config", ROOT / "configs/vgg_gru.py", "--card", "v100", env=AS_A_USER), 2)
    assert "pip install '.[plan]'" in said


LAUNCHES = """
import jaxtd
from jaxtd.diagnostics import absent_card
from jaxtd.runtime import cards
settings = {"data.path": "list.csv", "data.rate": 30, "data.fps": 30, "data.frames": 1024, "data.adapt": False}
estimator = absent_card.estimator_for(jaxtd.load_config("tracks", settings), cards.named("h100"))
print(sum(kernel.runs for kernel in estimator.program.kernels))
"""


@needs_plugin
@pytest.mark.slow
def test_a_long_window_takes_few_launches_for_each_frame():
    for number in range(4):
        np.save(f"{number}.npy", np.random.default_rng(number).normal(size=(1100, 6)))
    Path("list.csv").write_text("path,label,start,end\n" + "".join(f"{n}.npy,run,5,15\n" for n in range(4)))
    launches = int(subprocess.check_output([sys.executable, "-c", LAUNCHES], env=AS_A_USER))
    assert 2 < launches / (2 * 1024) < 12  # in both directions, with the gradient. A plain loop takes 25.
