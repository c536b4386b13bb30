"""The environment variables that carry `devices.*` to XLA and CUDA."""

import os

from jaxtd.config.schema import DevicesConfig
from jaxtd.errors import JaxtdError
from jaxtd.runtime.terminal import warn

FRACTIONS = ("XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION")
PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_HOST_DEVICES = "--xla_force_host_platform_device_count"
# Host devices that share a few cores reach an all-reduce minutes apart; XLA would abort after 40 s.
_PATIENT = {
    "--xla_cpu_collective_call_terminate_timeout_seconds": "7200",
    "--xla_cpu_collective_call_warn_stuck_timeout_seconds": "3600",
}
_FASTER = {
    "--xla_cpu_prefer_vector_width": "512",
    # The default starts all that it can at once, which takes more memory and pushes data out of the CPU's cache.
    "--xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
# Autotuning picks kernels by their timings, which differ from one start to the next.
_DETERMINISTIC = {"--xla_gpu_exclude_nondeterministic_ops": "true", "--xla_gpu_autotune_level": "0"}


def needed(config: DevicesConfig, tuned: bool = False) -> dict[str, str]:
    """What `config` needs, and if `tuned`, what makes a CPU faster. What the user or a scheduler has set stays."""
    if all(name in os.environ for name in FRACTIONS):
        raise JaxtdError(f"{' and '.join(FRACTIONS)} are both set, which makes JAX ignore the GPU. Unset one.")
    wanted = _xla_flags(config, tuned)
    if config.visible:
        wanted |= _visible(config.visible)

    def unless_set(setting: str, name: str, value: object, *rivals: str) -> None:
        held = [other for other in (name, *rivals) if other in os.environ]
        if not held:
            wanted[name] = str(value)
        elif os.environ[held[0]] != str(value):
            warn(f"{held[0]}={os.environ[held[0]]} is set, and wins over {setting}. Unset it to use the setting.")

    if config.memory == "grow":
        unless_set("devices.memory", PREALLOCATE, "false")
        unless_set("devices.memory", FRACTIONS[0], 1.0, FRACTIONS[1])  # or it would stop growing at 75%
    elif config.memory:
        unless_set("devices.memory", FRACTIONS[0], config.memory, FRACTIONS[1])
    if config.allocator:
        unless_set("devices.allocator", "XLA_PYTHON_CLIENT_ALLOCATOR", config.allocator)
    return wanted


def memory_limit(config: DevicesConfig) -> float:
    """The share of a card that JAX may come to use. A share that is given is a cap, and the default may be none."""
    from jaxlib import xla_client

    options = xla_client.generate_pjrt_gpu_plugin_options()  # what JAX makes of the variables
    if share := options.get("memory_fraction") or (1.0 if config.memory == "grow" else config.memory):
        return float(share)  # type: ignore[arg-type]
    # Only the default allocator's reserved pool grows.
    is_pool = (config.allocator or options["allocator"]) in ("default", "bfc") and options.get("preallocate", True)
    return 1.0 if is_pool and str(options.get("memory_fraction_policy")).endswith("+") else 0.75


def _xla_flags(config: DevicesConfig, tuned: bool) -> dict[str, str]:
    given = os.environ.get("XLA_FLAGS", "")
    held = {flag: value or "true" for flag, _, value in (word.partition("=") for word in given.split())}
    flags = dict(_FASTER) if tuned else {}
    if config.count and config.count > 1:
        flags[_HOST_DEVICES] = str(config.count)
    if _HOST_DEVICES in flags | held or "JAX_NUM_CPU_DEVICES" in os.environ or config.coordinator:
        flags |= _PATIENT
    if config.deterministic:
        flags |= _DETERMINISTIC
        for flag, value in _DETERMINISTIC.items():
            if held.get(flag, value) != value:
                warn(f"XLA_FLAGS has {flag}={held[flag]}, which wins over devices.deterministic. Remove it.")
    added = [f"{flag}={value}" for flag, value in flags.items() if flag not in held]
    return {"XLA_FLAGS": " ".join([given, *added]).strip()} if added else {}


def _visible(choice: str) -> dict[str, str]:
    chosen = [part.strip() for part in choice.split(",")]
    if not all(part.isdecimal() or part.startswith(("GPU-", "MIG-")) for part in chosen):
        raise JaxtdError(f"devices.visible is {choice!r}, but must be indices or UUIDs, as in 0,2 or GPU-5e1f...")
    granted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if granted is None:
        # Number the cards as nvidia-smi does; CUDA's own order is fastest first.
        order = os.environ.get("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        return {"CUDA_VISIBLE_DEVICES": ",".join(chosen), "CUDA_DEVICE_ORDER": order}
    allowed = [part.strip() for part in granted.split(",") if part.strip()]
    by_name = {str(place): card for place, card in enumerate(allowed)}
    by_name |= {card: card for card in allowed if not card.isdecimal()}
    if any(part not in by_name for part in chosen):
        raise JaxtdError(
            f"devices.visible is {choice}, but CUDA_VISIBLE_DEVICES={granted!r} allows {len(allowed)} GPU(s). "
            "Indices count within that list, from 0; or unset the variable."
        )
    return {"CUDA_VISIBLE_DEVICES": ",".join(by_name[part] for part in chosen)}
