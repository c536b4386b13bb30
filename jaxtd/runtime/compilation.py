"""JAX's cache of compiled programs, and the memory that compiling leaves behind."""

import contextlib
import ctypes
import platform
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path


def enable_cache(folder: Path) -> None:
    """Unless the user has chosen a folder of their own."""
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    with contextlib.suppress(OSError):  # without a writable home, compile each time
        folder.mkdir(parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
        # A program that cannot be kept is compiled again. A full disk is reported where it loses something.
        warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
        _remove_damaged(folder)


def release_memory_afterwards() -> None:
    """glibc would hold on to what starting and compiling have freed, a fifth of a CPU step's peak."""
    import jax

    def trim(event: str, duration_secs: float, **_: str | int) -> None:
        if event == "/jax/core/compile/backend_compile_duration":
            ctypes.CDLL(None).malloc_trim(0)

    if platform.libc_ver()[0] == "glibc":
        jax.monitoring.register_event_duration_secs_listener(trim)


@contextlib.contextmanager
def reported_to(listener: Callable[..., None]) -> Iterator[None]:
    """Within this, `listener` gets JAX's events with their durations."""
    import jax

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        yield
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)


def disable_cache() -> None:
    """For a job of several processes. Only the first writes the cache, so on a resume it would load a program that
    the others compile, and they would wait for one another for ever: in Gloo's all-reduce, or in shared autotuning."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()  # JAX remembers whether it has used one


def _remove_damaged(folder: Path) -> None:
    """JAX writes an entry in place and never replaces it, so one that a full disk or a kill cut short would stay."""
    from jax._src import compilation_cache

    stamp = folder / "checked"
    since = stamp.stat().st_mtime if stamp.exists() else 0
    stamp.touch()
    for entry in folder.glob("*-cache"):
        try:
            if entry.stat().st_mtime >= since:
                compilation_cache.decompress_executable(entry.read_bytes())
        except Exception:  # zlib's or zstd's own
            entry.unlink(missing_ok=True)
