"""The one home of pmap: mapping functions over the devices, and moving values to and from them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from jaxtd.errors import counted
from jaxtd.runtime.programs import Placement, Program

AXIS = "devices"


class Devices:
    def __init__(self, local: Sequence[jax.Device]) -> None:
        self.local = list(local)
        self.processes = jax.process_count()
        self.process = jax.process_index()
        self.count = len(self.local) * self.processes
        self.is_first = self.process == 0
        self.on_cpu = self.local[0].platform == "cpu"
        # Arrays placed in any other way make pmap compile a second time.
        self._sharding = NamedSharding(Mesh(np.array(self.local), (AXIS,)), PartitionSpec(AXIS))

    def __str__(self) -> str:
        devices = counted(self.count, f"{'CPU' if self.on_cpu else self.local[0].device_kind} device")
        return f"{devices} in {self.processes} processes" if self.processes > 1 else devices

    def map(self, function: Callable[..., PyTree], donate: tuple[int, ...] = (), local: bool = False) -> Program:
        """Over the devices of all processes, or with `local`, over this one's."""
        everyone = [d for process in range(self.processes) for d in jax.local_devices(process)[: len(self.local)]]
        devices = self.local if local or self.processes == 1 else everyone

        def mapped(flat: Callable[..., object], donated: tuple[int, ...]) -> jax.stages.Wrapped:
            return cast(jax.stages.Wrapped, jax.pmap(flat, AXIS, devices=devices, donate_argnums=donated))

        return Program(function, Placement(mapped, self.replicate, [(AXIS, len(devices))], tuple(devices)), donate)

    def share(self, batch_size: int) -> range:
        """The rows of each batch that this process loads."""
        each = batch_size // self.processes
        return range(self.process * each, (self.process + 1) * each)

    def split(self, batch: PyTree) -> PyTree:
        """This process's rows, spread over its devices. It returns once they have arrived."""
        stacked = jax.tree.map(lambda rows: rows.reshape(len(self.local), -1, *rows.shape[1:]), batch)
        return jax.block_until_ready(jax.device_put(stacked, self._sharding))

    def replicate(self, tree: PyTree) -> PyTree:
        """A copy on each device, in a buffer of its own: these are donated, and a CPU device adopts host memory."""

        def copies(value: np.ndarray) -> jax.Array:
            value = np.asarray(value)[None]
            shards = [jax.device_put(value.copy() if self.on_cpu else value, device) for device in self.local]
            return jax.make_array_from_single_device_arrays((len(shards), *value.shape[1:]), self._sharding, shards)

        return jax.tree.map(copies, tree)

    def fetch(self, tree: PyTree) -> PyTree:
        """A host copy of the first device's values. Indexing with [0] would be a computation on all of them."""
        return jax.tree.map(lambda shard: np.array(shard[0]), jax.device_get(_first_shards(tree)))

    def snapshot(self, tree: PyTree) -> Callable[[], PyTree]:
        """Queue a copy on the first device, which outlives the donation of `tree`. The result fetches it."""
        copied = _copy(_first_shards(tree))
        return lambda: jax.tree.map(lambda shard: shard[0, ...], jax.device_get(copied))

    def from_each_process(self, number: int) -> list[int]:
        return [number] if self.processes == 1 else multihost_utils.process_allgather(np.int32(number)).tolist()

    def barrier(self) -> None:
        """Wait for all processes."""
        if self.processes > 1:
            multihost_utils.sync_global_devices("jaxtd")


def without_transfers(is_compiled: bool) -> AbstractContextManager[object]:
    """Around a call that must copy nothing to or from the devices.

    The first call is let off, since compiling fetches any array that a user's module closes over.
    """
    return jax.transfer_guard("disallow") if is_compiled else nullcontext()


def _first_shards(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda array: array.addressable_shards[0].data, tree)


@jax.jit
def _copy(tree: PyTree) -> PyTree:
    return jax.tree.map(jnp.copy, tree)
