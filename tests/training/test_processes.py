"""Faults on real processes."""

import os
import random
import resource
import shutil
import signal
import socket
import time
from pathlib import Path

import psutil
import pytest

import jaxtd
from jaxtd.runs import checkpoints
from tests.making import ROOT, TINY, class_folders, finish, losses, start, summary_of, tiny, wait_for

STEPS = 200
LONG = {
    "train.steps": STEPS,
    "train.checkpoint_every": 20,
    "train.eval_every": 100,
    "model.dropout": 0.2,
    "optim.lr": 0.001,
}


def train(videos, *more, **options):
    flags = [word for key, value in LONG.items() for word in (f"--{key}", value)]
    return start("train", "--config", TINY, "--data.path", videos, "--workdir", "run", *flags, *more, **options)


def saved():
    return checkpoints.steps(Path("run/checkpoints"))


@pytest.fixture(scope="module")
def unbroken(videos, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken") / "run"
    jaxtd.fit(tiny(LONG), run, videos)
    return losses(run)


def test_killed_and_signalled_runs_resume_with_the_same_losses(videos, unbroken):
    for kind in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        before, process = max(saved(), default=0), train(videos, "--data.workers", kind % 3)
        wait_for(lambda before=before: max(saved(), default=0) > before, process)
        assert not psutil.Process(process.pid).children()
        process.send_signal(kind)
        _, said = finish(process, -kind if kind == signal.SIGKILL else 128 + kind)
        if kind != signal.SIGKILL:
            assert f"checkpoint of step {len(losses('run'))} " in said and "same command to resume" in said
            assert saved()[-1] == len(losses("run"))
    finish(train(videos))
    assert losses("run") == unbroken


@pytest.mark.thorough
def test_a_disk_that_takes_no_more_is_named_and_loses_nothing(videos, unbroken):
    jaxtd.fit(tiny(LONG | {"train.steps": 20}), "run", videos)
    process = train(videos)
    # Python ignores SIGXFSZ, so writes past the limit fail as on a full disk.
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (12_000, 12_000))
    _, said = finish(process, 2)
    assert "Cannot write to" in said
    jaxtd.fit(tiny(LONG), "run", videos)
    assert losses("run") == unbroken


def cluster(videos, *more):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    flags = ["--devices.coordinator", address, "--devices.processes", 2, "--devices.count", 4, *more]
    without_devices = os.environ | {"XLA_FLAGS": os.environ["XLA_FLAGS"].partition(" ")[2]}
    return [train(videos, *flags, "--devices.process_id", n, env=without_devices) for n in range(2)]


@pytest.mark.thorough
def test_two_processes_of_four_devices_equal_one_of_eight_and_resume(videos):
    whole = jaxtd.fit(tiny(LONG | {"train.steps": 12, "devices.count": 8}), "whole", videos)
    for steps in (6, 12):
        for process in cluster(videos, "--train.steps", steps):
            finish(process)
    assert losses("run") == pytest.approx(losses("whole"), rel=1e-4)
    summary = summary_of("run")
    assert not any("compiled again" in warning for warning in summary["warnings"])
    assert (summary["devices"], summary["val"]["count"]) == (8, whole["val"]["count"])
    assert summary["val"]["loss"] == pytest.approx(whole["val"]["loss"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1])
def test_a_dead_process_ends_the_other(videos, victim):
    processes = cluster(videos, "--train.steps", 10**6)
    try:
        wait_for(saved, processes[0])
        processes[victim].kill()
        _, said = processes[1 - victim].communicate(timeout=120)
    finally:
        for process in processes:
            process.kill()
    assert processes[1 - victim].returncode != 0
    assert "Another process of this job has died" in said or "another task died" in said
    assert checkpoints.load(Path("run/checkpoints").absolute()).progress.step >= 20


@pytest.mark.slow
def test_a_process_whose_disk_is_full_ends_the_other(videos):
    processes = cluster(videos, "--train.steps", 10**6)
    try:
        wait_for(saved, processes[0])
        resource.prlimit(processes[0].pid, resource.RLIMIT_FSIZE, (1, 1))
        said = [process.communicate(timeout=120)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert processes[0].returncode == 2 and "Cannot write to" in said[0]
    assert processes[1].returncode != 0


@pytest.mark.slow
def test_sigkill_at_20_seeded_moments(tmp_path):
    videos, rng = class_folders(tmp_path / "videos", 200), random.Random(0)
    jaxtd.fit(tiny(LONG | {"train.steps": 2000}), "unbroken", videos)
    flags = ["--data.cache", "cache", "--train.steps", 2000]

    def cached():
        return len(list(Path("cache").glob("*/??/*")))

    for kill in range(20):
        entries, logged, process = cached(), len(losses("run")), train(videos, *flags)
        if kill < 4:
            wait_for(lambda entries=entries: cached() > entries or cached() == 200, process)
        elif kill % 2:
            shutil.rmtree("run/checkpoints/partial", ignore_errors=True)
            wait_for(Path("run/checkpoints/partial").exists, process)
        else:
            wait_for(lambda logged=logged: len(losses("run")) > logged, process)
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        finish(process, -signal.SIGKILL)
    finish(train(videos, *flags))
    assert losses("run") == losses("unbroken")


@pytest.mark.slow
def test_the_first_command_learns():
    finish(
        start("train", "--config", ROOT / "configs/vgg_gru.py", "--workdir", "run", env=os.environ | {"XLA_FLAGS": ""})
    )
    assert summary_of("run")["val"]["accuracy"] >= 0.95 and summary_of("run")["val"]["count"] >= 200
