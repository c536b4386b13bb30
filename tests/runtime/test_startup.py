import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from jaxtd import DevicesConfig, JaxtdError
from jaxtd.config import settings
from jaxtd.runtime import startup, variables
from tests.making import ROOT


@pytest.mark.parametrize(
    ("before", "chosen", "after"),
    [
        ({}, {"visible": "2,0"}, {"CUDA_VISIBLE_DEVICES": "2,0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}),
        ({"CUDA_VISIBLE_DEVICES": "5,7"}, {"visible": "1"}, {"CUDA_VISIBLE_DEVICES": "7"}),
        ({"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b"}, {"visible": "GPU-b"}, {"CUDA_VISIBLE_DEVICES": "GPU-b"}),
        ({}, {"memory": "grow"}, {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "XLA_CLIENT_MEM_FRACTION": "1.0"}),
        (
            {},
            {"memory": 0.5, "allocator": "platform"},
            {"XLA_CLIENT_MEM_FRACTION": "0.5", "XLA_PYTHON_CLIENT_ALLOCATOR": "platform"},
        ),
        ({"XLA_PYTHON_CLIENT_MEM_FRACTION": ".3"}, {"memory": 0.5}, {}),
        ({}, {"count": 1}, {}),
        (
            {"XLA_FLAGS": "--xla_gpu_autotune_level=2"},
            {"deterministic": True},
            {"XLA_FLAGS": "--xla_gpu_autotune_level=2 --xla_gpu_exclude_nondeterministic_ops=true"},
        ),
    ],
)
def test_settings_become_variables_and_respect_what_is_set(monkeypatch, before, chosen, after):
    monkeypatch.setattr(os, "environ", before)
    assert variables.needed(DevicesConfig(**chosen)) == after


@pytest.mark.parametrize(
    ("before", "message"),
    [
        ({"CUDA_VISIBLE_DEVICES": "5"}, "allows 1 GPU"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "allows 0"),
        (dict.fromkeys(variables.FRACTIONS, ".5"), "both set"),
    ],
)
def test_conflicts_are_refused(monkeypatch, before, message):
    monkeypatch.setattr(os, "environ", before)
    with pytest.raises(JaxtdError, match=message):
        variables.needed(DevicesConfig(visible="1"))


@pytest.mark.parametrize(
    ("card", "capability", "precision"),
    [
        ("GTX 1060", "6.1", "float32"),
        ("V100", "7.0", "float16"),
        ("T4", "7.5", "float16"),
        ("GTX 1660", "7.5", "float32"),
        ("A100", "8.0", "bfloat16"),
    ],
)
def test_automatic_precision(card, capability, precision):
    device = SimpleNamespace(platform="gpu", device_kind=card, compute_capability=capability)
    assert startup.precision(settings.to_config({}), device) == precision
    assert startup.precision(settings.to_config({"model.freeze": "all"}), device) == precision.removeprefix("b")
    given = settings.to_config({"model.freeze": "all", "train.precision": "bfloat16"})
    assert startup.precision(given, device) == "bfloat16"


def test_running_out_of_memory_gets_advice():
    import jax.numpy as jnp

    with pytest.raises(JaxtdError, match=r"Out of memory.*--train\.accumulate"), startup.explaining_failures():
        jnp.zeros(2**46).block_until_ready()


def python(code, **variables):
    clean = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"} | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run([sys.executable, "-c", code], env=clean | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_several_cpu_devices_get_time_to_reach_an_all_reduce(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    assert "terminate_timeout_seconds=7200" in variables.needed(DevicesConfig(count=2))["XLA_FLAGS"]


def test_xla_knows_the_deterministic_flags():
    code = """
import os, jax.numpy as jnp, jaxtd
from jaxtd.runtime import startup
startup.start(jaxtd.DevicesConfig(deterministic=True))
print(jnp.ones(2).sum(), os.environ["XLA_FLAGS"])"""
    assert python(code).stdout == "2.0 --xla_gpu_exclude_nondeterministic_ops=true --xla_gpu_autotune_level=0\n"
    with pytest.raises(JaxtdError, match=r"too late for devices\.deterministic"):
        startup.start(DevicesConfig(deterministic=True))


def test_library_calls_leave_the_process_as_it_was(videos):
    code = f"""
import os, jax, jaxtd
jax.config.update("jax_disable_most_optimizations", True)
def state():
    return {{n: v for n, v in os.environ.items() if n.startswith(("XLA", "JAX", "CUDA"))}}, dict(jax.config.values)
before = state()
jaxtd.fit(jaxtd.load_config({str(ROOT / "tests/tiny.py")!r}, {{"train.steps": 3}}), "run", {str(videos)!r})
jaxtd.Predictor("run", trust_code=True)
jaxtd.evaluate("run", trust_code=True)
after = state()
assert after[0] == before[0] and {{name: after[1][name] for name in before[1]}} == before[1]"""
    python(code)


def test_the_compilation_cache_works_again_after_a_full_disk(tmp_path):
    code = """
import resource, sys, jax, numpy as np
from jaxtd.runtime import startup
startup.own_process()
startup.start()
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
jax.monitoring.register_event_listener(lambda event, **_: event.endswith("cache_hits") and print("hit"))
room = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (%s, room[1]))
jax.jit(jax.numpy.sin)(np.ones(3))
resource.setrlimit(resource.RLIMIT_FSIZE, room)
jax.clear_caches()
jax.jit(jax.numpy.sin)(np.ones(3))"""
    full, mended = (python(code % room, JAXTD_CACHE=str(tmp_path)) for room in (100, "room[0]"))
    assert (full.stdout, mended.stdout) == ("", "hit\n") and full.stderr == mended.stderr == ""


@pytest.mark.parametrize(
    ("options", "memory", "limit"),
    [
        ({}, None, 0.75),
        ({"memory_fraction_policy": "0.75+"}, None, 1),
        ({"memory_fraction_policy": "0.75+", "preallocate": False}, None, 0.75),
        ({"memory_fraction_policy": "0.75+"}, 0.5, 0.5),
        ({}, "grow", 1),
        ({"memory_fraction": 0.4}, "grow", 0.4),
    ],
)
def test_the_advice_on_memory_never_lowers_what_jax_may_use(monkeypatch, options, memory, limit):
    from jaxlib import xla_client

    monkeypatch.setattr(xla_client, "generate_pjrt_gpu_plugin_options", lambda: {"allocator": "default", **options})
    monkeypatch.setattr(startup._process, "applied", DevicesConfig(memory=memory))
    assert variables.memory_limit(DevicesConfig(memory=memory)) == limit
    with pytest.raises(JaxtdError) as raised, startup.explaining_failures():
        raise RuntimeError("RESOURCE_EXHAUSTED")
    assert ("--devices.memory 0.95" in str(raised.value)) == (limit < 0.95)
