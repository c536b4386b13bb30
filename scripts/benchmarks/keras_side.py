"""The same network in Keras 3 on TensorFlow, with TimeDistributed and a PyDataset."""

import functools
import os
import time

import keras
import numpy as np
from common import (
    GROUPS,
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
)
from keras import layers

CORES = len(os.sched_getaffinity(0))
NAME = f"Keras {keras.__version__}"


def _vgg(shape: Shape, batch_norm: bool) -> keras.Sequential:
    encoder = keras.Sequential([keras.Input((shape.size, shape.size, 3)), layers.Rescaling(1 / 127.5, -1)])
    for count, full in GROUPS:
        for _ in range(count):
            options = {"use_bias": False} if batch_norm else {"activation": "relu"}
            encoder.add(
                layers.Conv2D(round(full * shape.width), 3, 1, "same", kernel_initializer="he_normal", **options)
            )
            if batch_norm:
                encoder.add(layers.BatchNormalization())
                encoder.add(layers.ReLU())
        encoder.add(layers.MaxPooling2D())
    encoder.add(layers.GlobalAveragePooling2D() if batch_norm else layers.Flatten())
    return encoder


def _model(shape: Shape) -> keras.Model:
    clips = keras.Input((shape.frames, shape.size, shape.size, 3))
    if shape.preset == "motion":
        features = layers.TimeDistributed(_vgg(shape, True))(clips[:, 1:] - clips[:, :-1])
        dropout = layers.Dropout(0.2, dtype="float32")  # It then drops the same values in either precision.
        states = layers.GRU(32, return_sequences=True)(dropout(features))
        state = dropout(layers.GlobalAveragePooling1D()(states))
        adam = keras.optimizers.AdamW
    else:
        state = layers.GRU(6)(layers.TimeDistributed(_vgg(shape, False))(clips))
        adam = keras.optimizers.Adam
    model = keras.Model(clips, layers.Dense(1, "sigmoid", dtype="float32")(state))
    model.compile(adam(1e-6, global_clipnorm=1.0), "binary_crossentropy")
    return model


def _work(shape: Shape, policy: str) -> Work:
    keras.config.set_dtype_policy(policy)
    keras.utils.set_random_seed(0)
    clips = np.random.randint(0, 256, (shape.clips, shape.frames, shape.size, shape.size, 3)).astype(np.float32)
    model = _model(shape)
    return Work(
        functools.partial(model.train_on_batch, clips, np.arange(shape.clips) % 2),
        lambda: [each.numpy() for each in model.optimizer.variables if each.name.endswith("momentum")],
    )


def turns() -> str:
    take_turns(lambda shape, policy: _work(SHAPES[shape], policy))
    return NAME


def start() -> dict[str, object]:
    return {"name": NAME, **time_start(_work(SHAPES["reference"], "float32").step)}


class Videos(keras.utils.PyDataset):
    def __init__(self, folder: str, steps: int, workers: int = CORES) -> None:
        super().__init__(workers=workers, max_queue_size=2)
        self.videos = labelled_videos(folder)
        self.steps = steps

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        shape = SHAPES["narrow"]
        chosen = [self.videos[n] for n in np.random.default_rng(number).choice(len(self.videos), shape.clips)]
        clips = [opencv_frames(path, shape.frames, shape.size) for path, _ in chosen]
        return np.stack(clips).astype(np.float32), np.array([label for _, label in chosen])


def files(videos: str, steps: int) -> float:
    """Clips a second. The first and last steps are left out: batches pile up during tracing, and drain at the end."""
    ends: list[float] = []
    timer = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: ends.append(time.perf_counter()))
    _model(SHAPES["narrow"]).fit(Videos(videos, steps + 12), callbacks=[timer], verbose=0)
    return SHAPES["narrow"].clips * steps / (ends[steps + 7] - ends[7])


def own_loop(videos: str, steps: int, rounds: int) -> dict[str, object]:
    model = _model(SHAPES["narrow"])
    fed = narrow_loader(videos)
    inputs, targets, weights = map(np.concatenate, zip(*fed))

    def epoch(*data: object, **options: object) -> float:
        times: list[float] = []
        timer = keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda epoch, logs: times.append(time.perf_counter()),
            on_epoch_end=lambda epoch, logs: times.append(time.perf_counter()),
        )
        model.fit(*data, **options, shuffle=False, callbacks=[timer], verbose=0)
        return times[1] - times[0]

    return own_loop_figures(
        lambda watched, workers: model.fit(
            Videos(videos, steps, workers), callbacks=[watched.keras_callback()], verbose=0
        ),
        lambda: epoch(fed),
        lambda: epoch(inputs, targets, sample_weight=weights, batch_size=SHAPES["narrow"].clips),
        len(inputs),
        rounds,
    )


if __name__ == "__main__":
    serve(globals())
