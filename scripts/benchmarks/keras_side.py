"""The same network in Keras 3 on TensorFlow, with TimeDistributed and a PyDataset."""

import os
import time
from typing import Any

import keras
import numpy as np
from common import GROUPS, SHAPES, Shape, labelled_videos, opencv_frames, serve, time_steps
from keras import layers


def _model(shape: Shape) -> keras.Model:
    encoder = keras.Sequential([keras.Input((shape.size, shape.size, 3)), layers.Rescaling(1 / 127.5, -1)])
    for count, full in GROUPS:
        for _ in range(count):
            encoder.add(
                layers.Conv2D(
                    round(full * shape.width), 3, padding="same", activation="relu", kernel_initializer="he_normal"
                )
            )
        encoder.add(layers.MaxPooling2D())
    encoder.add(layers.Flatten())
    clips = keras.Input((shape.frames, shape.size, shape.size, 3))
    model = keras.Model(clips, layers.Dense(1, "sigmoid")(layers.GRU(6)(layers.TimeDistributed(encoder)(clips))))
    model.compile(keras.optimizers.Adam(1e-6, global_clipnorm=1.0), "binary_crossentropy")
    return model


def step(shape: str) -> dict[str, Any]:
    chosen = SHAPES[shape]
    model = _model(chosen)
    clips = np.random.randint(0, 256, (chosen.clips, *model.input_shape[1:])).astype(np.float32)
    labels = np.arange(chosen.clips) % 2
    return time_steps(lambda: model.train_on_batch(clips, labels)) | {"version": keras.__version__}


class Videos(keras.utils.PyDataset):
    def __init__(self, folder: str, steps: int) -> None:
        super().__init__(workers=len(os.sched_getaffinity(0)), max_queue_size=2)
        self.videos, self.steps = labelled_videos(folder), steps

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


if __name__ == "__main__":
    serve(globals())
