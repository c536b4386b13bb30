"""What this process may use of the machine, within its affinity and its container's limits."""

import importlib.util
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([allowed, *(math.ceil(quota / period) for quota, period in quotas)])


def memory() -> int:
    """Bytes that can still be used."""
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    info = psutil.Process().memory_info()
    held = info.rss - getattr(info, "shared", 0)  # mapped files give way
    return min([psutil.virtual_memory().available, *(max(limit[0] - held, 0) for limit in limits)])


def has_cuda() -> bool:
    """Without starting JAX, which would take the cards."""
    plugins = (importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))
    return os.environ.get("JAX_PLATFORMS") != "cpu" and any(plugins)


def gpus() -> int:
    """The NVIDIA cards that CUDA would offer, without starting it."""
    import pynvml

    if "CUDA_VISIBLE_DEVICES" in os.environ:
        words = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
        return sum(word.strip().isdecimal() or word.strip().startswith(("GPU-", "MIG-")) for word in words)
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
        pynvml.nvmlShutdown()
    except pynvml.NVMLError:
        return 0
    return count


def cache_home() -> Path:
    import platformdirs  # the monitor runs without it

    return Path(os.environ.get("JAXTD_CACHE") or platformdirs.user_cache_dir("jaxtd")).expanduser().absolute()


def state_home() -> Path:
    """For the little that must outlive the cache."""
    import platformdirs

    return Path(platformdirs.user_state_dir("jaxtd"))


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's cgroup and each parent that sets a limit.

    Version 1 has a tree for each `controller`, with the process at another place in each. Version 2 has one, named "".
    """
    try:
        memberships = [line.split(":", 2) for line in MEMBERSHIP.read_text().splitlines()]
    except OSError:
        memberships = []
    own = Path(next((path for _, named, path in memberships if controller in named.split(",")), "").lstrip("/"))
    for group in (own, *own.parents):
        try:
            numbers = [int(word) for name in names for word in (CGROUP / controller / group / name).read_text().split()]
        except (OSError, ValueError):  # absent, or "max"
            continue
        if numbers and numbers[0] > 0:
            yield numbers
