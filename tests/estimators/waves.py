"""Sensors' readings whose class is a wave's frequency, and the settings that learn it at once."""

import numpy as np

QUICK = {"data.rate": 30, "devices.count": 1}
SOLVED = QUICK | {"model.cell": "ridge", "data.frames": 48}


def wave(kind, length, seed):
    rng = np.random.default_rng(seed)
    phases = np.arange(length)[:, None] * (0.2 + 0.7 * kind) + rng.uniform(0, 6, 2)
    return (np.sin(phases) + rng.normal(0, 0.05, (length, 2))).astype(np.float32)


def clips(kinds, seed=0):
    return [wave(kind, 36 + number % 9, seed + number) for number, kind in enumerate(kinds)]


def recordings(kinds, count, seed=0):
    """Each has 40 frames of each of `kinds` in turn."""
    return [np.concatenate([wave(k, 40, seed + 9 * n + place) for place, k in enumerate(kinds)]) for n in range(count)]
