"""Fit a Keras model on a `Loader` under `watch`, and then with a delay in each place. It prints what came of that.

A delay moves the clock forward by an hour and takes no time, so the machine's load cannot outweigh it.
"""

import json
import time
from types import SimpleNamespace

import keras
import numpy as np

import jaxtd
from jaxtd.profiling import clock

delays = []
clock.time = SimpleNamespace(perf_counter=lambda: time.perf_counter() + 3600 * len(delays))


def delay(*_, **__):
    watched._clock.wait()  # so that no step is still counted as under way
    delays.append(None)


class Clips(keras.utils.PyDataset):
    def __init__(self, slow):
        super().__init__()
        self.slow = slow

    def __len__(self):
        return 6

    def __getitem__(self, number):
        if self.slow:
            # TensorFlow fetches ahead on another thread, which may get here before the loop has come to wait.
            while watched._clock.current not in ("input", "startup"):
                time.sleep(0.001)
            delay()
        return np.zeros((4, 2, 8, 8, 3), np.uint8), np.zeros(4, np.int64), np.ones(4, np.float32)


layers = [keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(2, "softmax")]
model = keras.Sequential([keras.Input((2, 8, 8, 3)), *layers])
model.compile("sgd", "sparse_categorical_crossentropy")
random = np.random.default_rng(0)
clips = [(random.integers(0, 256, (2, 8, 8, 3), np.uint8), number % 2) for number in range(12)]
loader = jaxtd.Loader(clips, {"data.size": 8, "data.frames": 2, "train.batch_size": 4})
hooks = dict(vars(keras.callbacks.CallbackList))
with jaxtd.watch() as watched:
    callbacks = [watched.keras_callback()]
    fitted = model.fit(loader, validation_data=loader.val, epochs=3, shuffle=False, callbacks=callbacks, verbose=0)
found = {
    "updates": int(model.optimizer.iterations.numpy()),
    "steps": watched.summary["steps"],
    "validations": len(fitted.history["val_loss"]),
    "is_restored": hooks == dict(vars(keras.callbacks.CallbackList)) and "evaluate" not in vars(model),
    "bounds": {},
}
train_function = model.train_function


def slow_step(*arguments):
    result = train_function(*arguments)
    logs = result[0] if isinstance(result, tuple) else result
    keras.ops.convert_to_numpy(logs["loss"])  # A step that has blocked counts as work.
    delay()
    return result


for place in ("input", "other", "evaluate", "compute"):
    hook = {"other": "on_train_batch_end", "evaluate": "on_test_batch_end"}.get(place)
    others = [keras.callbacks.LambdaCallback(**{hook: delay})] if hook else []
    if place == "compute":
        model.train_function = slow_step
    with jaxtd.watch() as watched:
        callbacks = [watched.keras_callback(), *others]
        model.fit(Clips(place == "input"), validation_data=Clips(False), epochs=2, callbacks=callbacks, verbose=0)
    found["bounds"][place] = watched.summary["verdict"]["bound"]
print(json.dumps(found))
