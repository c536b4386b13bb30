"""Checks of the machine that need no JAX: the system, the cards, the installed build and the variables."""

import importlib.metadata
import os
import platform
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import TypedDict

from jaxtd.profiling.nvml import NoDriver, Nvml
from jaxtd.runtime import host
from jaxtd.runtime.variables import FRACTIONS, PREALLOCATE

_VARIABLES = ("CUDA_", "XLA_", "JAX_", "NCCL_", "JAXTD_")


class Gpu(TypedDict):
    index: int
    name: str | None
    capability: float | None
    memory_total: int | None
    visible: bool


class Facts(TypedDict):
    system: str
    python: str
    cores: int
    memory_free: int
    disk_free: int
    cache: str
    cache_free: int
    shm_free: int | None
    packages: dict[str, str]
    variables: dict[str, str]
    driver: str | None
    cards: list[Gpu]
    devices: list[str]  # JAX's, filled in by whoever starts it
    convolution: str | None  # which one the CPU runs, where it is the device; filled in likewise
    problems: list[str]


def survey() -> Facts:
    cache = host.cache_home()
    driver, cards = _gpus()
    facts = Facts(
        system=platform.platform(),
        python=platform.python_version(),
        cores=host.cores(),
        memory_free=host.memory(),
        disk_free=shutil.disk_usage(".").free,
        cache=str(cache),
        cache_free=shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free,
        shm_free=shutil.disk_usage("/dev/shm").free if os.path.isdir("/dev/shm") else None,
        packages=_versions("jax", "jaxlib", "jax-cuda12-plugin", "jax-cuda13-plugin", "nvidia-cudnn-cu12", "libtpu"),
        variables={name: value for name, value in sorted(os.environ.items()) if name.startswith(_VARIABLES)},
        driver=driver,
        cards=cards,
        devices=[],
        convolution=None,
        problems=[],
    )
    facts["problems"] = [
        *_build_problems(facts),
        *_variable_problems(facts["variables"], cards),
        *_room_problems(facts),
    ]
    return facts


def _gpus() -> tuple[str | None, list[Gpu]]:
    """The driver's version, and its cards."""
    try:
        with closing(Nvml()) as nvml:
            visible = nvml.visible(os.environ.get("CUDA_VISIBLE_DEVICES"))
            return nvml.driver, [
                Gpu(
                    index=card.index,
                    name=card.name,
                    capability=nvml.capability(card.index),
                    memory_total=card.memory_total,
                    visible=card.index in visible,
                )
                for card in nvml.cards()
            ]
    except NoDriver:
        return None, []


def _versions(*names: str) -> dict[str, str]:
    versions = {}
    for name in names:
        try:
            versions[name] = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
    return versions


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".") if part.isdecimal())


def _build_problems(facts: Facts) -> list[str]:
    if not facts["cards"] or not facts["driver"]:
        return []
    if platform.system() == "Windows":
        return ["JAX has no CUDA on native Windows. Train under WSL2; `jaxtd monitor` works here."]
    packages = facts["packages"]
    driver = _numbers(facts["driver"])
    oldest = min((card["capability"] or 99 for card in facts["cards"] if card["visible"]), default=99)
    if driver < (525,):
        return [f"Driver {facts['driver']} is too old for JAX. Install 525 or later."]
    plugins = {name: version for name, version in packages.items() if name.startswith("jax-cuda")}
    can_use_13 = driver >= (580,) and oldest >= 7.5
    # The build that is installed stays where it can serve, as on Colab: a second one would clash with it.
    if can_use_13 and "jax-cuda12-plugin" not in plugins:
        extra = "cuda13"
    else:
        extra = "cuda12" if oldest < 7.5 else "cuda12-recent"
    install = f"In jaxtd's folder: pip install '.[{extra}]'"
    afresh = f"Make a new virtual environment, since CUDA 12 and 13 overwrite each other's files. {install}"
    if len(plugins) > 1:
        return [f"JAX's CUDA 12 and CUDA 13 plugins are both installed. {afresh}"]
    if "jax-cuda13-plugin" in plugins and not can_use_13:
        return [
            f"CUDA 13 needs driver 580 and compute capability 7.5, and this is {facts['driver']} and {oldest}. {afresh}"
        ]
    problems = [
        f"{name} {version} does not match jaxlib {packages.get('jaxlib')}. {install}"
        for name, version in plugins.items()
        if version != packages.get("jaxlib")
    ]
    if not plugins:
        problems.append(f"This JAX has no CUDA, so it runs on the CPU. {install}")
    if oldest < 7.5 and _numbers(packages.get("nvidia-cudnn-cu12", "0")) >= (9, 11):
        problems.append(
            f"cuDNN {packages['nvidia-cudnn-cu12']} no longer serves compute capability {oldest}. {install}"
        )
    return problems


def _variable_problems(variables: Mapping[str, str], cards: Sequence[Gpu]) -> list[str]:
    preallocate = variables.get(PREALLOCATE, "true")
    checks = [
        (
            all(name in variables for name in FRACTIONS),
            f"{' and '.join(FRACTIONS)} are both set, so JAX falls back to the CPU. Unset one.",
        ),
        (
            preallocate not in ("false", "False", "0", "true", "True", "1"),
            f"{PREALLOCATE}={preallocate} counts as true. To turn it off, use false.",
        ),
        (
            cards and not any(card["visible"] for card in cards),
            "CUDA_VISIBLE_DEVICES hides every GPU. Unset it, or name a card.",
        ),
        (
            cards and variables.get("JAX_PLATFORMS") == "cpu",
            "JAX_PLATFORMS=cpu keeps JAX off the GPUs. Unset it.",
        ),
        (
            variables.get("CUDA_LAUNCH_BLOCKING") == "1",
            "CUDA_LAUNCH_BLOCKING=1 makes the host wait for every kernel. Unset it.",
        ),
        (
            len({card["name"] for card in cards}) > 1 and "CUDA_DEVICE_ORDER" not in variables,
            "The cards differ, so CUDA may number them otherwise than nvidia-smi. Set CUDA_DEVICE_ORDER=PCI_BUS_ID.",
        ),
    ]
    return [message for applies, message in checks if applies]


def _room_problems(facts: Facts) -> list[str]:
    cards = sum(card["visible"] for card in facts["cards"])
    checks = [
        (
            cards > 1 and (facts["shm_free"] or 1 << 40) < 1 << 30,
            "/dev/shm is under 1 GiB, and NCCL uses it between cards. In Docker, add --shm-size 8g.",
        ),
        (
            facts["cache_free"] < 5 << 30,
            f"Under 5 GiB are free for the cache in {facts['cache']}. Set JAXTD_CACHE to a larger disk.",
        ),
        (
            facts["cores"] < cards,
            f"{facts['cores']} core(s) must drive {cards} GPUs. Ask for at least one a card.",
        ),
    ]
    return [message for applies, message in checks if applies]
