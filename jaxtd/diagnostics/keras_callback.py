"""Timing Keras's `fit`, which fetches the batches itself.

A callback's hooks cannot tell waiting from working. On TensorFlow and JAX, a batch is fetched inside the model's
`train_function`. On PyTorch it is fetched between two hooks, where other callbacks run too. And a hook at the end of
each batch would make Keras wait for the step. So while `fit` runs, that function and the hooks are wrapped.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import keras

from jaxtd.diagnostics import frameworks
from jaxtd.errors import JaxtdError
from jaxtd.profiling.clock import Clock

OLDEST = (3, 11)
_HOOKS = ("on_epoch_begin", "on_train_batch_begin", "on_train_batch_end", "on_epoch_end")
Function = Callable[..., object]


class Watching(keras.callbacks.Callback):
    def __init__(self, clock: Clock, sent: Callable[[object, int], None]) -> None:
        """`sent` is told of each step, with its logs and the number of its clips."""
        if tuple(map(int, keras.__version__.split(".")[:2])) < OLDEST:
            raise JaxtdError(
                f"keras_callback needs Keras {OLDEST[0]}.{OLDEST[1]} or later, and this is {keras.__version__}. "
                "Upgrade it, or run your program under `jaxtd monitor`."
            )
        super().__init__()
        self._clock = clock
        self._sent = sent
        self._wrapped = ExitStack()
        self._has_validated = False

    def on_train_begin(self, logs: object = None) -> None:
        self.close()  # A `fit` that failed has not called `on_train_end`.
        self._wrap(self.model, "train_function", functools.partial(self._step, self.model.steps_per_execution))
        self._wrap(self.model, "evaluate", self._validation)
        for hook in _HOOKS:
            self._wrap(keras.callbacks.CallbackList, hook, self._hook)

    def on_train_end(self, logs: object = None) -> None:
        self.close()
        self._clock.switch("other")

    def on_test_batch_begin(self, batch: int, logs: object = None) -> None:
        if batch and self._clock.current == "compile":
            self._clock.switch("evaluate")

    def close(self) -> None:
        self._wrapped.close()

    def _wrap(self, owner: object, name: str, around: Function) -> None:
        original = getattr(owner, name)
        is_inherited = name not in vars(owner)

        def wrapped(*arguments: object, **options: object) -> object:
            return around(original, *arguments, **options)

        def restore() -> None:
            if is_inherited:
                delattr(owner, name)
            elif getattr(owner, name) is wrapped:  # unless the model has been compiled again
                setattr(owner, name, original)

        setattr(owner, name, wrapped)
        self._wrapped.callback(restore)

    def _hook(
        self, hook: Function, callbacks: keras.callbacks.CallbackList, *arguments: object, **options: object
    ) -> None:
        is_ours = self in callbacks.callbacks
        if is_ours:
            self._clock.switch("other")
        hook(callbacks, *arguments, **options)
        if is_ours and keras.backend.backend() == "torch":  # There, `fit` goes on to fetch a batch.
            self._clock.switch("input")

    def _validation(self, evaluate: Function, *arguments: object, **options: object) -> object:
        # The very first batch is left out, as that of training is, since Keras builds and traces the model for it.
        self._clock.switch("evaluate" if self._has_validated else "compile")
        self._has_validated = True
        scores = evaluate(*arguments, **options)
        self._clock.sent(None, "evaluate")
        self._clock.switch("other")
        return scores

    def _step(self, steps_per_execution: int, train_function: Function, *arguments: Iterator[object]) -> object:
        """The last argument is an iterator, or on PyTorch a list of batches. On JAX, the state comes before it."""
        backend = keras.backend.backend()
        *state, source = arguments
        remaining = iter(source)
        # JAX's function takes several batches stacked into one, whose first axis is not their clips.
        is_stacked = backend == "jax" and steps_per_execution > 1
        self._clock.switch("input")
        batches = list(itertools.islice(remaining, 1 if is_stacked else steps_per_execution))
        self._clock.switch("other")
        if not batches:
            raise StopIteration
        result = train_function(*state, source if backend == "torch" else itertools.chain(batches, remaining))
        logs = result[0] if isinstance(result, tuple) else result  # JAX's state is donated to the next step.
        self._sent(logs, 0 if is_stacked else sum(map(frameworks.clips_in, batches)))
        return result
