"""Generated mice that walk, and now and then run, each by itself."""

import numpy as np
import pandas as pd

RATE = 10
BODY = {"nose": (20, 0), "ear": (10, 6), "tail": (-20, 0)}


def mouse(seed, frames=300):
    """Its keypoints as [time, keypoints, 3], and the first and last frames of its runs."""
    rng = np.random.default_rng(seed)
    edges = rng.integers(20, 45, frames).cumsum()
    runs = [(first, after - 1) for first, after in edges[: len(edges) // 2 * 2].reshape(-1, 2) if after < frames]
    speed = np.full(frames, 1.5)
    for first, last in runs:
        speed[first : last + 1] = 9
    heading = np.exp(1j * (rng.uniform(0, 7) + rng.normal(0.08, 0.08, frames).cumsum()))
    centre = rng.uniform(1200, 1500) + 1j * rng.uniform(1200, 1500) + (speed * heading).cumsum()
    places = centre[:, None] + heading[:, None] * np.array([complex(*each) for each in BODY.values()])
    points = np.stack([places.real, places.imag], -1) + rng.normal(0, 0.2, (*places.shape, 2))
    return np.concatenate([points, np.full((*places.shape, 1), 0.9)], -1), runs


def write_tracks(path, points_of):
    """As DeepLabCut writes several animals."""
    levels = [["net"], list(points_of), list(BODY), ["x", "y", "likelihood"]]
    columns = pd.MultiIndex.from_product(levels, names=["scorer", "individuals", "bodyparts", "coords"])
    values = np.stack(list(points_of.values()), 1)
    pd.DataFrame(values.reshape(len(values), -1).round(2), columns=columns).to_csv(path)
    return str(path)


def write_cage(path, animals=("a", "b"), seed=0, frames=300):
    """Returns each animal's runs."""
    mice = {animal: mouse([seed, number], frames) for number, animal in enumerate(animals)}
    write_tracks(path, {animal: points for animal, (points, _) in mice.items()})
    return {animal: runs for animal, (_, runs) in mice.items()}


def write_project(folder, count=6, frames=300):
    """Cages of two mice whose names differ between the files. Returns the list of who ran when."""
    lines = ["path,subject,label,start,end"]
    for number in range(count):
        runs_of = write_cage(folder / f"c{number}.csv", (f"m{number}", f"f{number}"), number, frames)
        for animal, runs in runs_of.items():
            lines += [f"c{number}.csv,{animal},run,{first / RATE},{(last + 1) / RATE}" for first, last in runs]
    (folder / "events.csv").write_text("\n".join(lines))
    return str(folder / "events.csv")
