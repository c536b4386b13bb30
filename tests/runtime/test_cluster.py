import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from jaxtd import DevicesConfig, JaxtdError
from jaxtd.runtime import cluster, compilation, host, startup
from tests.making import ROOT, TINY, wait_for
from tests.profiling import stand_in

EIGHT = {"CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7", "SLURM_GPUS_ON_NODE": "8"}


def cards_of_tasks(monkeypatch, tasks, variables, **settings):
    """On each of two nodes of eight cards."""
    stand_in.install([stand_in.v100(n) for n in range(8)], monkeypatch.setattr)
    step = {"SLURM_STEP_NODELIST": "node[0-1]", "SLURM_STEP_NUM_NODES": "2", "SLURM_NTASKS": str(2 * tasks)}
    for task in range(tasks):
        monkeypatch.setattr(os, "environ", step | {"SLURM_LOCALID": str(task)} | variables)
        yield cluster.cards_of_task(DevicesConfig(coordinator="slurm", **settings), host.gpus())


@pytest.mark.parametrize(
    ("variables", "settings", "expected"),
    [
        ({}, {}, [list(range(8))]),
        ({}, {}, [[n] for n in range(8)]),
        ({}, {}, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        (EIGHT, {}, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        (EIGHT | {"SLURM_GPUS_PER_TASK": "4"}, {}, [[0, 1, 2, 3], [4, 5, 6, 7]]),  # with --gpu-bind=none
        (EIGHT | {"SLURM_NTASKS": "6", "SLURM_GTIDS": "4,5"}, {}, [[0, 1, 2, 3], [4, 5, 6, 7]]),
        (EIGHT, {"visible": "2,5"}, [[0], [1]]),
        (EIGHT, {"count": 2}, [[0, 1], [2, 3], [4, 5]]),
        # Slurm has already given each task its own.
        ({"CUDA_VISIBLE_DEVICES": "3"}, {}, [[0], [0]]),
        ({"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_GPUS_PER_TASK": "v100:2"}, {}, [[0, 1], [0, 1]]),
        ({"CUDA_VISIBLE_DEVICES": "4,5,6,7", "SLURM_GPUS_ON_NODE": "8"}, {}, [[0, 1, 2, 3]] * 2),
        ({"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, {}, [None, None]),
    ],
)
def test_slurm_tasks_share_a_nodes_cards(monkeypatch, variables, settings, expected):
    assert list(cards_of_tasks(monkeypatch, len(expected), variables, **settings)) == expected


def test_tasks_that_cannot_share_equally_are_refused(monkeypatch):
    with pytest.raises(JaxtdError, match=r"3 Slurm tasks cannot share this node's 8 GPU.*ntasks-per-node"):
        list(cards_of_tasks(monkeypatch, 3, {}))


def test_gpu_processes_do_not_use_the_compilation_cache(monkeypatch):
    card, disabled = type("Card", (), {"platform": "gpu"}), []
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    monkeypatch.setattr(jax, "local_devices", lambda *_: [card])
    monkeypatch.setattr(compilation, "disable_cache", lambda: disabled.append(True))
    assert startup.start() == [card] and disabled
    monkeypatch.setattr(jax, "local_devices", lambda process=0: [card] * (1 + process))
    with pytest.raises(JaxtdError, match="from 1 to 2 devices"):
        startup.start()


@pytest.fixture
def launch():
    """Starts `code` as one process of a job on loopback, with its settings in `devices`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    running = []

    def launch(code, process, of):
        settings = {"devices.coordinator": address, "devices.processes": of, "devices.process_id": process}
        prelude = f"""
import pathlib, time, jax, jaxtd
from jaxtd.runtime import startup
settings = {settings!r}
devices = jaxtd.load_config("vgg_gru", settings).devices
"""
        variables = os.environ | {"PYTHONPATH": str(ROOT), "XLA_FLAGS": "--xla_backend_optimization_level=0"}
        command = [sys.executable, "-c", prelude + code]
        running.append(subprocess.Popen(command, env=variables, stderr=subprocess.PIPE, text=True))
        return running[-1]

    launch.port = int(address.split(":")[1])
    yield launch
    for process in running:
        process.kill()
        process.communicate()


def test_sigterm_ends_a_process_that_has_joined(launch):
    process = launch("startup.start(devices); pathlib.Path('joined').touch(); time.sleep(600)", 0, of=1)
    wait_for(Path("joined").exists, process)
    process.terminate()
    assert process.wait(60) == -signal.SIGTERM


def test_a_slurm_task_hands_its_cards_to_jax(launch):
    step = {"STEP_NODELIST": "127.0.0.1", "JOB_ID": 7, "NTASKS": 1, "STEP_NUM_NODES": 1, "PROCID": 0, "LOCALID": 0}
    variables = {f"SLURM_{name}": str(value) for name, value in step.items()}
    variables |= {"JAX_COORDINATOR_PORT": str(launch.port), "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{launch.port}"}
    code = f"""
import os
os.environ.update({variables!r})
startup.cluster.join(config := jaxtd.DevicesConfig(coordinator="slurm"), startup.cluster.cards_of_task(config, 3))
assert jax.config.values["jax_cuda_visible_devices"] == "0,1,2"
"""
    process = launch(code, 0, of=1)
    assert process.wait(60) == 0, process.communicate()[1]


def test_ctrl_c_ends_a_process_that_waits_for_the_others(launch):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", launch.port)) == 0

    process = launch("startup.start(devices)", 0, of=2)
    wait_for(is_listening, process)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == -signal.SIGINT


def test_fit_from_python_does_not_wait_for_the_others_after_a_failure(launch):
    other = launch("startup.start(devices); assert not jax.config.jax_enable_compilation_cache; time.sleep(600)", 0, 2)
    failing = launch(f"jaxtd.fit(jaxtd.load_config({str(TINY)!r}, settings), 'run', 'absent')", 1, of=2)
    assert "absent" in failing.communicate(timeout=120)[1] and failing.returncode == 2
    assert other.poll() is None
