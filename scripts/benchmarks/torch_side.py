"""The same network in PyTorch, its usual loaders, and the OpenCV loop."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from common import (
    GROUPS,
    LOADER_BATCH,
    SHAPES,
    Shape,
    Work,
    labelled_videos,
    narrow_loader,
    opencv_frames,
    own_loop_figures,
    serve,
    take_turns,
    time_start,
    time_steps,
)
from torch import nn
from torch.utils.data import DataLoader, Dataset, RandomSampler

CORES = len(os.sched_getaffinity(0))
torch.set_flush_denormal(True)  # as XLA does; tiny gradients would otherwise slow a step severalfold


def _vgg(width: float, batch_norm: bool) -> nn.Sequential:
    layers = []
    channels = 3
    for count, full in GROUPS:
        for _ in range(count):
            layers.append(nn.Conv2d(channels, channels := round(full * width), 3, padding=1, bias=not batch_norm))
            nn.init.kaiming_normal_(layers[-1].weight)  # the default's vanishing signal would run on denormals
            layers += [nn.BatchNorm2d(channels), nn.ReLU(inplace=True)] if batch_norm else [nn.ReLU(inplace=True)]
        layers.append(nn.MaxPool2d(2))
    return nn.Sequential(*layers)


def _differences(clips: torch.Tensor, layout: torch.memory_format) -> torch.Tensor:
    return (clips.float() / 127.5).diff(dim=1).flatten(0, 1).permute(0, 3, 1, 2).contiguous(memory_format=layout)


class Model(nn.Module):
    def __init__(self, shape: Shape, layout: torch.memory_format) -> None:
        super().__init__()
        self.encoder = _vgg(shape.width, False).to(memory_format=layout)
        self.layout = layout
        features = round(512 * shape.width) * (shape.size // 32) ** 2
        self.gru = nn.GRU(features, 6, batch_first=True)
        self.head = nn.Linear(6, 1)

    def forward(self, clips: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        images = (clips.flatten(0, 1).permute(0, 3, 1, 2).float() / 127.5 - 1).contiguous(memory_format=self.layout)
        features = self.encoder(images).permute(0, 2, 3, 1).reshape(*clips.shape[:2], -1)
        logits = self.head(self.gru(features)[0][:, -1])[:, 0]
        return nn.functional.binary_cross_entropy_with_logits(logits.float(), labels.float())


class Motion(nn.Module):
    def __init__(self, shape: Shape, layout: torch.memory_format) -> None:
        super().__init__()
        self.encoder = _vgg(shape.width, True).to(memory_format=layout)
        self.layout = layout
        self.gru = nn.GRU(round(512 * shape.width), 32, batch_first=True)
        self.head = nn.Linear(32, 1)
        self.drop = nn.Dropout(0.2)

    def forward(self, clips: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        features = self.encoder(_differences(clips, self.layout)).mean((2, 3)).unflatten(0, (len(clips), -1))
        logits = self.head(self.drop(self.gru(self.drop(features.float()))[0].mean(1).float()))[:, 0]
        return nn.functional.binary_cross_entropy_with_logits(logits.float(), labels.float())


def _model(shape: Shape, variant: str, device: str = "cpu") -> nn.Module:
    """`variant` may have the words contiguous, compiled and autocast."""
    torch.manual_seed(0)
    layout = torch.contiguous_format if "contiguous" in variant else torch.channels_last
    model = (Motion if shape.preset == "motion" else Model)(shape, layout).to(device)
    if "compiled" in variant:
        torch.compiler.reset()  # It compiles one function only a few times.
        model.encoder = torch.compile(model.encoder, dynamic=False)
    return model


def _trainer(model: nn.Module, autocast: bool = False) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    device = next(model.parameters()).device.type
    adam = torch.optim.AdamW if isinstance(model, Motion) else torch.optim.Adam
    optimiser = adam(model.parameters(), 1e-6, fused=True)
    half = torch.bfloat16 if device == "cpu" or torch.cuda.get_device_capability() >= (8, 0) else torch.float16
    scaler = torch.amp.GradScaler(device, enabled=half == torch.float16)

    def train(clips: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        optimiser.zero_grad()
        with torch.autocast(device, half, enabled=autocast):
            loss = model(clips, labels)
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        scaler.step(optimiser)
        scaler.update()
        return loss

    return train


def _work(shape: Shape, variant: str, device: str = "cpu") -> Work:
    model = _model(shape, variant, device)
    train = _trainer(model, "autocast" in variant)
    clips = torch.randint(256, (shape.clips, shape.frames, shape.size, shape.size, 3), dtype=torch.uint8, device=device)
    labels = torch.arange(shape.clips, device=device) % 2
    return Work(lambda: train(clips, labels).item(), lambda: [each.grad.numpy() for each in model.parameters()])


def step(shape: list[float], variant: str, device: str, seconds: float) -> dict[str, object]:
    """For the GPU check."""
    torch.backends.cudnn.benchmark = True
    return time_steps(_work(Shape(*shape), variant, device).step, seconds) | {"version": torch.__version__}


def turns() -> str:
    take_turns(lambda shape, variant: _work(SHAPES[shape], variant))
    return f"PyTorch {torch.__version__}"


def start() -> dict[str, object]:
    return {"name": f"PyTorch {torch.__version__}", **time_start(_work(SHAPES["reference"], "float32").step)}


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


def _rate(batches: Iterable[object], use: Callable[..., object], warm: int) -> float:
    """Batches a second, after the first `warm`, which were made ahead while nothing else ran."""
    for count, batch in enumerate(batches, 1):
        use(batch)
        if count == warm:
            started = time.perf_counter()
    return (count - warm) / (time.perf_counter() - started)


def _decoding(videos: str, steps: int, workers: int = CORES) -> DataLoader:
    size = SHAPES["narrow"].clips
    clips = Videos(videos)
    sampler = RandomSampler(clips, num_samples=steps * size)
    return DataLoader(clips, size, sampler=sampler, num_workers=workers, worker_init_fn=_one_opencv_thread)


def files(videos: str, steps: int) -> float:
    train = _trainer(_model(SHAPES["narrow"], "float32"))
    return SHAPES["narrow"].clips * _rate(_decoding(videos, steps + 2), lambda batch: train(*batch), 2)


def own_loop(videos: str, steps: int, rounds: int) -> dict[str, object]:
    train = _trainer(_model(SHAPES["narrow"], "float32"))
    fed = narrow_loader(videos)
    resident = [(torch.tensor(batch.inputs), torch.tensor(batch.targets)) for batch in fed]

    def epoch(batches: Iterable[Sequence[object]], then: Callable[[object], None] = lambda loss: None) -> float:
        started = time.perf_counter()
        for inputs, targets, *_ in batches:
            then(train(torch.as_tensor(inputs), torch.as_tensor(targets)))
        return time.perf_counter() - started

    return own_loop_figures(
        lambda watched, workers: epoch(watched.batches(_decoding(videos, steps, workers)), watched.step),
        lambda: epoch(fed),
        lambda: epoch(resident),
        sum(len(targets) for _, targets in resident),
        rounds,
    )


def prepare(videos: str, out: str, frames: int) -> float:
    """Seconds to do what `jaxtd prepare` does, with OpenCV on all cores."""
    _one_opencv_thread()
    paths = [path for path, _ in labelled_videos(videos)]
    started = time.perf_counter()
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
    frames = JpegFrames(clips)
    rates = []
    for workers in (CORES, 2 * CORES):
        sampler = RandomSampler(frames, num_samples=48 * LOADER_BATCH)
        batches = DataLoader(
            frames, LOADER_BATCH, sampler=sampler, num_workers=workers, worker_init_fn=_one_opencv_thread
        )
        rates.append(3 * LOADER_BATCH * _rate(batches, len, 4))
    return max(rates)


def watched(device: str) -> dict[str, object]:
    """`watch`'s verdicts on one loop, whose batches first come late and then at once."""
    import jaxtd

    weights = torch.eye(8192 if device == "cuda" else 1024, device=device)

    def batches(delay: float) -> Iterator[None]:
        for _ in range(30):
            yield time.sleep(delay)

    verdicts = {}
    for name, delay in (("starved", 0.1), ("fed", 0)):
        with jaxtd.watch() as watching:
            for _ in watching.batches(batches(delay)):
                watching.step((weights @ weights).sum())
        verdicts[name] = watching.summary["verdict"]
    return verdicts


if __name__ == "__main__":
    serve(globals())
