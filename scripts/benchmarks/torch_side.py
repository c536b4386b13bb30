"""The same network in PyTorch, its usual loaders, and the OpenCV loop."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import GROUPS, LOADER_BATCH, SHAPES, Shape, labelled_videos, opencv_frames, serve, time_steps
from torch import nn
from torch.utils.data import DataLoader, Dataset, RandomSampler

CORES = len(os.sched_getaffinity(0))
torch.set_flush_denormal(True)  # as XLA does; tiny gradients would otherwise slow a step severalfold


class Model(nn.Module):
    def __init__(self, shape: Shape, layout: torch.memory_format) -> None:
        super().__init__()
        layers, channels = [], 3
        for count, full in GROUPS:
            for _ in range(count):
                layers += [
                    nn.Conv2d(channels, channels := round(full * shape.width), 3, padding=1),
                    nn.ReLU(inplace=True),
                ]
                nn.init.kaiming_normal_(layers[-2].weight)  # the default's vanishing signal would run on denormals
            layers.append(nn.MaxPool2d(2))
        self.encoder, self.layout = nn.Sequential(*layers).to(memory_format=layout), layout
        self.gru, self.head = nn.GRU(channels * (shape.size // 32) ** 2, 6, batch_first=True), nn.Linear(6, 1)

    def forward(self, clips: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        images = (clips.flatten(0, 1).permute(0, 3, 1, 2).float() / 127.5 - 1).contiguous(memory_format=self.layout)
        features = self.encoder(images).permute(0, 2, 3, 1).reshape(*clips.shape[:2], -1)
        logits = self.head(self.gru(features)[0][:, -1])[:, 0]
        return nn.functional.binary_cross_entropy_with_logits(logits.float(), labels.float())


def _trainer(shape: Shape, variant: str, device: str = "cpu") -> Any:
    model = Model(shape, torch.contiguous_format if variant == "contiguous" else torch.channels_last).to(device)
    if variant == "compiled":
        model.encoder.compile()
    optimiser = torch.optim.Adam(model.parameters(), 1e-6, fused=True)
    half = torch.bfloat16 if device == "cpu" or torch.cuda.get_device_capability() >= (8, 0) else torch.float16
    scaler = torch.amp.GradScaler(device, enabled=half == torch.float16)

    def train(clips: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        optimiser.zero_grad()
        with torch.autocast(device, half, enabled=device == "cuda"):
            loss = model(clips, labels)
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        scaler.step(optimiser)
        scaler.update()
        return loss

    return train


def step(shape: str | list[Any], variant: str, device: str = "cpu") -> dict[str, Any]:
    chosen = SHAPES[shape] if isinstance(shape, str) else Shape(*shape)
    torch.backends.cudnn.benchmark = True
    train = _trainer(chosen, variant, device)
    clips = torch.randint(
        256, (chosen.clips, chosen.frames, chosen.size, chosen.size, 3), dtype=torch.uint8, device=device
    )
    labels = torch.arange(chosen.clips, device=device) % 2
    return time_steps(lambda: train(clips, labels).item()) | {"version": torch.__version__}


def loss(saved: str) -> float:
    """From the weights and the batch that jaxtd saved."""
    stored = {name: torch.from_numpy(array) for name, array in np.load(saved).items()}
    model = Model(SHAPES["narrow"], torch.channels_last)
    names = sorted(name.removesuffix("/kernel") for name in stored if "encoder" in name and name.endswith("kernel"))

    def gates(array: torch.Tensor) -> torch.Tensor:  # from update, reset, candidate to PyTorch's order
        update, reset, candidate = array.chunk(3, -1)
        return torch.cat([reset, update, candidate], -1).t()

    with torch.no_grad():
        for layer, name in zip([m for m in model.encoder if isinstance(m, nn.Conv2d)], names, strict=True):
            layer.weight.copy_(stored[f"{name}/kernel"].permute(3, 2, 0, 1))
            layer.bias.copy_(stored[f"{name}/bias"])
        model.gru.weight_ih_l0.copy_(gates(stored["params/forward/inputs/kernel"]))
        model.gru.bias_ih_l0.copy_(gates(stored["params/forward/inputs/bias"]))
        model.gru.weight_hh_l0.copy_(gates(stored["params/forward/cell/kernel"]))
        model.gru.bias_hh_l0.copy_(torch.cat([torch.zeros(12), stored["params/forward/cell/bias"]]))
        model.head.weight.copy_(stored["params/head/kernel"].t())
        model.head.bias.copy_(stored["params/head/bias"])
        return model(stored["clips"], stored["labels"]).item()


class Videos(Dataset):
    def __init__(self, folder: str) -> None:
        self.videos = labelled_videos(folder)

    def __len__(self) -> int:
        return len(self.videos)

    def __getitem__(self, number: int) -> tuple[np.ndarray, int]:
        path, label = self.videos[number]
        return opencv_frames(path, SHAPES["narrow"].frames, SHAPES["narrow"].size), label


def _one_opencv_thread(_: int = 0) -> None:
    import cv2

    cv2.setNumThreads(1)


def _rate(batches: Any, use: Any, warm: int) -> float:
    """Batches a second, after the first `warm`, which were made ahead while nothing else ran."""
    for count, batch in enumerate(batches, 1):
        use(batch)
        if count == warm:
            started = time.perf_counter()
    return (count - warm) / (time.perf_counter() - started)


def files(videos: str, steps: int) -> float:
    shape, clips = SHAPES["narrow"], Videos(videos)
    train, sampler = _trainer(shape, "channels_last"), RandomSampler(clips, num_samples=(steps + 2) * shape.clips)
    loader = DataLoader(clips, shape.clips, sampler=sampler, num_workers=CORES, worker_init_fn=_one_opencv_thread)
    return shape.clips * _rate(loader, lambda batch: train(*batch), 2)


def prepare(videos: str, out: str, frames: int) -> float:
    """Seconds to do what `jaxtd prepare` does, with OpenCV on all cores."""
    _one_opencv_thread()
    paths, started = [path for path, _ in labelled_videos(videos)], time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda n: np.save(f"{out}/{n}.npy", opencv_frames(paths[n], frames, 256)), range(len(paths))))
    return time.perf_counter() - started


class JpegFrames(Dataset):
    def __init__(self, clips: list[list[str]]) -> None:
        self.clips = clips

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, number: int) -> np.ndarray:
        import cv2

        top, left = np.random.randint(33, size=2)
        chosen = sorted(np.random.choice(len(self.clips[number]), 3, replace=False))
        frames = [cv2.imread(self.clips[number][n], cv2.IMREAD_COLOR_RGB) for n in chosen]
        return np.stack([frame[top : top + 224, left : left + 224] for frame in frames])


def loader(prepared: str) -> float:
    """Frames a second from JPEG frames, as uint8, with the best number of workers."""
    import cv2

    clips = []
    for path in Path(prepared).glob("*.npy"):
        clips.append([f"{path}.{n}.jpg" for n in range(len(np.load(path)))])
        for name, frame in zip(clips[-1], np.load(path)):
            cv2.imwrite(name, frame, [cv2.IMWRITE_JPEG_QUALITY, 90])
    frames, rates = JpegFrames(clips), []
    for workers in (CORES, 2 * CORES):
        sampler = RandomSampler(frames, num_samples=48 * LOADER_BATCH)
        batches = DataLoader(
            frames, LOADER_BATCH, sampler=sampler, num_workers=workers, worker_init_fn=_one_opencv_thread
        )
        rates.append(3 * LOADER_BATCH * _rate(batches, len, 4))
    return max(rates)


if __name__ == "__main__":
    serve(globals())
