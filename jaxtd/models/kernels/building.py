"""Compiling the C++ in cpp/ on first use, for this processor and this JAX, and registering it with XLA."""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path
from typing import NamedTuple

import filelock
import jax
import jaxlib
from numpy._core._multiarray_umath import __cpu_features__ as features

from jaxtd.errors import JaxtdError
from jaxtd.runs import fileio
from jaxtd.runtime import host, terminal

SOURCES = Path(__file__).with_name("cpp")
FUNCTIONS = (
    "winograd",
    "winograd_backward",
    "direct",
    "direct_backward",
    "pool",
    "pool_backward",
    "moments",
    "pack",
    "frozen",
)
FLAGS = ("-std=c++17", "-O2", "-ffp-contract=fast", "-fPIC", "-fvisibility=hidden", "-pthread", "-DNDEBUG")
INSTALL = "Install g++ or clang++ (`apt install g++`, or `xcode-select --install`), or name one in CXX"


class InstructionSet(NamedTuple):
    flags: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # what NumPy must have found in the processor
    precision: str = "float32"  # int16, if it multiplies pairs of those faster than floats


_AVX512 = ("-march=skylake-avx512", "-mprefer-vector-width=512")
# The fastest comes first.
INSTRUCTION_SETS = {
    "avx512_vnni": InstructionSet((*_AVX512, "-mavx512vnni"), ("AVX512_SKX", "AVX512VNNI"), "int16"),
    "avx512": InstructionSet(_AVX512, ("AVX512_SKX",)),
    "avx2": InstructionSet(("-march=haswell",), ("AVX2", "FMA3"), "int16"),
    "neon": InstructionSet(needs=("ASIMD",)),
    "generic": InstructionSet(),
}


class Library(NamedTuple):
    instructions: str
    code: ctypes.CDLL
    narrow: bool = False  # layers that gain by it multiply in 16-bit integers

    @property
    def lanes(self) -> int:
        """The floats in a vector."""
        return int(self.code.lanes())

    def target(self, function: str) -> str:
        return f"jaxtd_{self.instructions}_{function}"


class Unavailable(Exception):
    """The message says why XLA's convolution runs, and what would change that."""


def library(narrow: bool = False) -> Library | None:
    """The native kernels, or None where XLA's convolution is to run."""
    chosen = _chosen(os.environ.get("JAXTD_KERNELS", ""))
    return chosen._replace(narrow=narrow) if isinstance(chosen, Library) else None


def precision() -> str:
    """That of the fastest products."""
    kernels = library()
    return INSTRUCTION_SETS[kernels.instructions].precision if kernels else "float32"


def usable() -> list[str]:
    return [name for name, instructions in INSTRUCTION_SETS.items() if all(map(features.get, instructions.needs))]


def describe() -> str:
    """Which convolution the CPU runs, for `doctor`."""
    chosen = _chosen(os.environ.get("JAXTD_KERNELS", ""))
    return f"native, {chosen.instructions}" if isinstance(chosen, Library) else f"XLA's, since {chosen}"


@functools.cache
def _chosen(choice: str) -> Library | str:
    choice = choice.strip().lower()
    if choice == "xla":
        return "JAXTD_KERNELS asks for it."
    if choice and choice not in usable():
        raise JaxtdError(f"JAXTD_KERNELS is {choice}, but this processor takes {', '.join(usable())} or xla. Unset it.")
    try:
        return load(choice or usable()[0])
    except Unavailable as reason:
        terminal.warn(f"Convolutions on the CPU are slow, since {reason}")
        return str(reason)


def load(instructions: str) -> Library:
    """From the cache, which machines of different kinds may share; or compiled, and kept there if it is writable."""
    path = host.cache_home() / "kernels" / f"{instructions}-{_fingerprint(instructions)}.so"
    with contextlib.ExitStack() as held:
        if not (opened := _open(path)):
            # The lock only saves work: the file appears whole or not at all.
            with contextlib.suppress(OSError, NotImplementedError):
                path.parent.mkdir(parents=True, exist_ok=True)
                held.enter_context(filelock.FileLock(path.with_suffix(".lock"), timeout=120))
            opened = _open(path)
        if not opened:
            try:
                built = build(instructions, Path(held.enter_context(tempfile.TemporaryDirectory(prefix="jaxtd-"))))
                with contextlib.suppress(JaxtdError, OSError):  # a name of its own, in case the lock was not had
                    fileio.write_whole(own := path.with_suffix(f".{uuid.uuid4().hex}"), built.read_bytes())
                    own.replace(path)
                opened = _open(path) or ctypes.CDLL(str(built))
            except (OSError, ValueError) as error:  # the latter from a CXX with a stray quote
                raise Unavailable(f"the native ones could not be built ({error}). {INSTALL}.") from error
    loaded = Library(instructions, opened)
    for function in FUNCTIONS:
        jax.ffi.register_ffi_target(loaded.target(function), jax.ffi.pycapsule(opened[function]), platform="cpu")
    return loaded


def build(instructions: str, folder: Path) -> Path:
    """Compile the sources side by side, and link them in `folder`."""
    compiler = shlex.split(os.environ.get("CXX", "")) or list(filter(shutil.which, ("c++", "g++", "clang++")))[:1]
    if not compiler:
        raise Unavailable(f"there is no C++ compiler to build the native ones. {INSTALL}.")
    command = [*compiler, *FLAGS, *INSTRUCTION_SETS[instructions].flags]
    objects = {str(source): str(folder / f"{source.stem}.o") for source in sorted(SOURCES.glob("*.cc"))}
    _run([[*command, "-isystem", jax.ffi.include_dir(), "-c", source, "-o", to] for source, to in objects.items()])
    _run([[*command, "-shared", *objects.values(), "-o", str(folder / "kernels.so")]])
    return folder / "kernels.so"


def _run(commands: list[list[str]]) -> None:
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) for command in commands]
    outputs = [process.communicate()[0].decode(errors="replace").splitlines() for process in running]
    for command, process, lines in zip(commands, running, outputs):
        if process.returncode:
            first = next((line for line in lines if "error" in line), f"exit status {process.returncode}")
            raise Unavailable(f"{command[0]} failed to build the native ones ({first}). {INSTALL}.")


def _open(path: Path) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(str(path))
    except OSError:
        return None


def _fingerprint(instructions: str) -> str:
    system = platform.system(), platform.machine(), platform.libc_ver()
    settings = jaxlib.__version__, system, os.environ.get("CXX", ""), FLAGS, INSTRUCTION_SETS[instructions]
    sources = [path.read_bytes() for path in sorted([*SOURCES.glob("*.cc"), *SOURCES.glob("*.h")])]
    return hashlib.sha256(repr((settings, sources)).encode()).hexdigest()[:24]
