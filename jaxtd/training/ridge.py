"""Kernel ridge regression on every fold at once. Time and memory grow linearly with the rows.

A row has its likeness to each of a bounded number of centres (Williams and Seeger, NeurIPS 2000). With as many centres
as rows, that is the exact solution.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

PENALTIES = 10 ** np.arange(-2.5, 2.1, 0.5)
_ROWS_AT_ONCE = 4096
_LEAST_EIGENVALUE = 1e-5  # Directions below it would only amplify float32's rounding.

Likeness = Float[np.ndarray, "rows centres"]
Targets = Float[np.ndarray, "rows names"]  # NaN is unknown


class Linear(NamedTuple):
    kernel: Float[np.ndarray, "*penalties centres names"]
    bias: Float[np.ndarray, "*penalties names"]
    usual: Float[np.ndarray, " names"]  # the mean of the targets that it learnt from

    def __call__(self, rows: Likeness) -> np.ndarray:
        return rows @ self.kernel.astype(np.float32) + self.bias[..., None, :].astype(np.float32)

    def at(self, penalty: int) -> "Linear":
        return Linear(self.kernel[penalty], self.bias[penalty], self.usual)

    def centred(self) -> "Linear":
        return self._replace(bias=self.bias - self.usual)


class _Sums(NamedTuple):
    """All that a solution needs of some rows. The sums of two sets of rows add."""

    size: float  # of the set
    rows: np.ndarray
    targets: np.ndarray
    products: np.ndarray
    with_targets: np.ndarray

    @classmethod
    def of(cls, rows: Likeness, targets: Targets, places: np.ndarray) -> "_Sums":
        def part(chosen: np.ndarray) -> "_Sums":
            x = rows[chosen].astype(np.float64)
            y = targets[chosen].astype(np.float64)
            return cls(len(x), x.sum(0), y.sum(0), x.T @ x, x.T @ y)

        total = part(places[:_ROWS_AT_ONCE])
        for start in range(_ROWS_AT_ONCE, len(places), _ROWS_AT_ONCE):
            total = _added([total, part(places[start : start + _ROWS_AT_ONCE])])
        return total


def solutions(
    rows: Likeness,
    targets: Targets,
    among_centres: Float[np.ndarray, "centres centres"],
    part_of: Int[np.ndarray, " rows"],
    uses: Sequence[Sequence[int]],
) -> list[Linear]:
    """One for each of `uses`, from the rows of those parts, under every penalty."""
    values, vectors = np.linalg.eigh(among_centres.astype(np.float64))
    is_kept = values > _LEAST_EIGENVALUE
    whitening = vectors[:, is_kept] / np.sqrt(values[is_kept])
    shape = (len(PENALTIES), rows.shape[1], targets.shape[1])
    linears = [Linear(np.zeros(shape), np.zeros(shape[::2]), np.zeros(shape[2])) for _ in uses]
    for columns in _known_alike(targets):
        own = targets[:, columns]
        is_known = np.isfinite(own[:, 0])
        parts = {part for use in uses for part in use}
        sums = {part: _Sums.of(rows, own, np.flatnonzero(is_known & (part_of == part))) for part in parts}
        for solution, use in zip(linears, uses):
            solved = _solved(_added([sums[part] for part in use]), whitening)
            solution.kernel[..., columns] = solved.kernel
            solution.bias[..., columns] = solved.bias
            solution.usual[columns] = solved.usual
    return linears


def _solved(sums: _Sums, whitening: np.ndarray) -> Linear:
    count = max(sums.size, 1)
    covariance = sums.products - np.outer(sums.rows, sums.rows / count)
    with_targets = sums.with_targets - np.outer(sums.rows, sums.targets / count)
    values, vectors = np.linalg.eigh(whitening.T @ covariance @ whitening)
    basis = whitening @ vectors
    kernels = basis @ ((basis.T @ with_targets) / (values.clip(0)[:, None] + PENALTIES[:, None, None]))
    return Linear(kernels, (sums.targets - sums.rows @ kernels) / count, sums.targets / count)


def _added(parts: Sequence[_Sums]) -> _Sums:
    return _Sums(*(sum(each[1:], each[0]) for each in zip(*parts)))


def _known_alike(targets: Targets) -> list[list[int]]:
    """The columns, in sets that are known in the same rows."""
    sets: dict[bytes, list[int]] = {}
    for column, values in enumerate(targets.T):
        sets.setdefault(np.packbits(np.isfinite(values)).tobytes(), []).append(column)
    return list(sets.values())
