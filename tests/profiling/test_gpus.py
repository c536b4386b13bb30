import json
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pynvml
import pytest
from rich.console import Console

from jaxtd.cli import main
from jaxtd.diagnostics import machine, monitor_view
from jaxtd.profiling.gpu_sampler import GpuSampler
from jaxtd.profiling.history import History
from jaxtd.profiling.nvml import Nvml
from tests.profiling import stand_in
from tests.profiling.stand_in import v100


@pytest.fixture
def install(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return lambda cards, **more: stand_in.install(cards, monkeypatch.setattr, **more)


def sampled(count=200, between=lambda number: None):
    nvml, history = Nvml(), History()
    for number in range(count):
        between(number)
        history.add(number / 10, nvml.cards())
    return history


def screen(history):
    console = Console(width=80, record=True)
    console.print(monitor_view.draw(history, 80))
    return console.export_text()


@pytest.mark.parametrize(
    ("load", "pattern"),
    [
        (lambda card, sample: 100 * (sample % 37 == 0), "held"),
        (lambda card, sample: 100 * (sample % 20 < 9), "swing"),
        (lambda card, sample: 98 * (card == 0), "one card"),
        (lambda card, sample: 95 + sample % 5, "steady"),
        (lambda card, sample: 40, "partial"),
    ],
)
def test_patterns_on_eight_v100s(install, load, pattern):
    now = [0]
    install([v100(n, lambda n=n: load(n, now[0])) for n in range(8)])
    history = sampled(between=lambda number: now.__setitem__(0, number))
    assert history.pattern()[0] == pattern
    assert screen(history).count("15,882 / 16,130") == 8 and len(screen(history).splitlines()) <= 23
    assert pattern != "swing" or "every 2.0 s" in history.pattern()[1]


def test_a_wddm_card_shows_its_load_without_process_memory(install):
    process = SimpleNamespace(pid=os.getpid(), usedGpuMemory=None)
    install(
        [
            v100(
                0,
                lambda: 95,
                Name=b"GeForce GTX 1060",
                ComputeRunningProcesses=[process],
                PowerUsage=None,
                CurrentClocksThrottleReasons=0x24,
            )
        ]
    )
    history = sampled()
    assert history.pattern()[0] == "steady"
    assert all(text in screen(history) for text in ("GTX 1060", "95%", f"{os.getpid()} (n/a)", "power cap, heat"))


def test_mig_has_no_utilisation(install):
    install([v100(0), v100(1, UtilizationRates=None, MaxMigDeviceCount=1, MigDeviceHandleByIndex={"UUID": "MIG-77"})])
    assert Nvml().visible("MIG-77") == [1]
    history = History()
    history.add(0, Nvml().cards([1]))
    assert history.pattern()[0] == "unknown" and history.to_json()["cards"][0]["utilisation"] is None


def test_a_card_lost_mid_run(install):
    cards = [v100(n, lambda: 99) for n in range(2)]
    install(cards)
    history = sampled(between=lambda number: cards[1].update(lost=number > 100))
    assert history.pattern()[1].startswith("GPU 1 stopped answering")
    assert history.of_cards[1].mean == 99 and "lost" in screen(history)


def test_history_is_bounded_and_keeps_its_mean(install):
    loads = iter([0, 100] * 5000)
    install([v100(0, lambda: next(loads))])
    (card,) = sampled(10_000).to_json()["cards"]
    assert len(card["samples"]) <= 600 and card["utilisation"] == 50


@pytest.mark.parametrize(
    ("variable", "ordinals", "indices"),
    [("1", [0], [1]), ("3,2", [0, 1], [3, 2]), ("GPU-2abc", [0], [2]), ("", [], []), ("1,9,2", [0], [1])],
)
def test_training_samples_the_cards_it_uses(install, monkeypatch, variable, ordinals, indices):
    install([v100(n) for n in range(4)])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", variable)
    alarms = {}
    sampler = GpuSampler(alarms.setdefault)
    sampler.choose(ordinals, "JAX")
    sampler.start()
    sampler.close()
    assert list(sampler.history.of_cards) == Nvml().visible(variable) == indices and not alarms


def test_an_unused_gpu_and_a_shared_one_are_warned_of(install):
    install(
        [
            v100(
                0,
                ComputeRunningProcesses=[SimpleNamespace(pid=pid, usedGpuMemory=9) for pid in (os.getpid(), 4_000_000)],
            )
        ]
    )
    alarms = {}
    for ordinals in ([], [0]):
        sampler = GpuSampler(alarms.setdefault)
        sampler.choose(ordinals, "JAX")
        sampler.start()
        sampler.close()
    assert "running on the CPU" in alarms["cpu"] and "(pid 4000000)" in alarms["shared"]


@pytest.mark.parametrize(
    ("packages", "driver", "expected"),
    [
        ({}, "590.1", "no CUDA.*cuda12"),
        ({"jax-cuda13-plugin": "1"}, "590.1", "CUDA 13 needs"),
        ({"jax-cuda12-plugin": "1", "nvidia-cudnn-cu12": "9.12.0"}, "535.1", "cuDNN 9.12"),
        ({"jax-cuda12-plugin": "2"}, "535.1", "does not match jaxlib"),
        ({"jax-cuda12-plugin": "1"}, "470.1", "too old"),
    ],
)
def test_doctor_checks_the_build_against_a_v100(install, monkeypatch, packages, driver, expected):
    install([v100(0)], driver=driver)
    monkeypatch.setattr(machine, "_versions", lambda *_: {"jaxlib": "1"} | packages)
    assert re.search(expected, machine.survey()["problems"][0])


@pytest.mark.parametrize(
    ("packages", "expected"),
    [
        ({"jax-cuda12-plugin": "0.7", "nvidia-cudnn-cu12": "9.12.0"}, r"does not match.*\[cuda12-recent\]"),  # Colab
        ({"jax-cuda12-plugin": "1", "jax-cuda13-plugin": "1"}, "both installed. Make a new virtual environment"),
        ({}, r"no CUDA.*\[cuda13\]"),
    ],
)
def test_doctor_advises_no_second_build_and_no_older_cudnn_for_a_t4(install, monkeypatch, packages, expected):
    install([v100(0, CudaComputeCapability=(7, 5))], driver="580.1")
    monkeypatch.setattr(machine, "_versions", lambda *_: {"jaxlib": "1"} | packages)
    assert re.search(expected, machine.survey()["problems"][0])


def test_monitor_passes_the_exit_code_on_without_importing_jax():
    child = [sys.executable, "-c", "import sys, time; print('mine'); time.sleep(0.3); sys.exit(7)"]
    done = subprocess.run(
        [sys.executable, stand_in.__file__, "monitor", "--json", "--", *child], capture_output=True, text=True
    )
    assert done.returncode == 7 and "mine" in done.stderr and "15.5 GiB of 15.8 GiB reserved" in done.stderr
    assert {len(json.loads(line)["gpus"]) for line in done.stdout.splitlines()} == {8}


def test_no_driver_gets_one_line(monkeypatch, capsys):
    def absent():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", absent)
    assert main(["monitor"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "No NVIDIA driver" in line
    assert main(["monitor", "--", sys.executable, "-c", "raise SystemExit(3)"]) == 3


@pytest.mark.parametrize(("second", "used"), [(SimpleNamespace(used=0, total=100), 0), (None, 3)])
def test_the_drivers_own_reserve_does_not_count_as_used(monkeypatch, second, used):
    card = stand_in.v100(0, MemoryInfo=SimpleNamespace(used=3, total=100), MemoryInfo_v2=second)
    stand_in.install([card], monkeypatch.setattr)
    assert Nvml().cards()[0].memory_used == used
