"""A stand-in for NVML behind the real pynvml's names and errors. As a script, it runs jaxtd on eight V100s."""

import sys
import time
from types import SimpleNamespace

import pynvml

MIB = 1 << 20


def v100(index, load=lambda: 0, **changes):
    answers = {
        "Name": "Tesla V100-SXM2-16GB",
        "UUID": f"GPU-{index}abc-def",
        "UtilizationRates": lambda: SimpleNamespace(gpu=load()),
        "MemoryInfo": SimpleNamespace(used=15_882 * MIB, total=16_130 * MIB),
        "PowerUsage": 61_000,
        "EnforcedPowerLimit": 300_000,
        "Temperature": 41,
        "CurrentClocksThrottleReasons": 1,
        "CudaComputeCapability": (7, 0),
        "ComputeRunningProcesses": [SimpleNamespace(pid=4_000_000, usedGpuMemory=15_871 * MIB)],
    }
    return answers | changes


def install(cards, replace=setattr, driver="535.104.05"):
    """Each card maps the end of a function's name to its answer; one that is absent is not supported."""

    def answering(key):
        def answer(card, *more):
            if card.get("lost"):
                raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)
            if key == "MemoryInfo" and more and card.get(key) and "MemoryInfo_v2" in card:
                return answering("MemoryInfo_v2")(card)
            if card.get(key) is None:
                raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
            return card[key]() if callable(card[key]) else card[key]

        return answer

    for key in [*v100(0), "MaxMigDeviceCount", "MigDeviceHandleByIndex"]:
        replace(pynvml, f"nvmlDeviceGet{key}", answering(key))
    replace(pynvml, "nvmlInit", lambda: None)
    replace(pynvml, "nvmlShutdown", lambda: None)
    replace(pynvml, "nvmlSystemGetDriverVersion", lambda: driver)
    replace(pynvml, "nvmlDeviceGetCount", lambda: len(cards))
    replace(pynvml, "nvmlDeviceGetHandleByIndex", cards.__getitem__)


if __name__ == "__main__":
    from jaxtd.cli import main

    install([v100(n, lambda: 97 * (time.monotonic() % 2 < 0.15)) for n in range(8)])
    code = main()
    assert not {"jax", "numpy"} & sys.modules.keys()
    sys.exit(code)
