"""Getting pretrained weights while other work goes on."""

import threading
from collections.abc import Iterable

from jaxtd.config.schema import HUB
from jaxtd.errors import JaxtdError
from jaxtd.models.pretrained.locating import locate
from jaxtd.transforms.hub import features as hub_features
from jaxtd.transforms.hub.locating import located


class Downloads:
    """Each runs on a daemon thread, since without a network the hub's client goes on trying for minutes."""

    def __init__(self) -> None:
        self._threads: dict[str, threading.Thread] = {}
        self._failures: dict[str, str] = {}

    def begin(self, sources: Iterable[str | None]) -> None:
        for source in filter(None, sources):
            if source not in self._threads:
                self._threads[source] = threading.Thread(target=self._fetch, args=(source,), daemon=True)
                self._threads[source].start()

    def failure(self, source: str | None, seconds: float) -> str | None:
        """Why the weights are not here after that long. One that has failed is not waited for again."""
        if not source:
            return None
        self.begin([source])
        self._threads[source].join(0 if self._failures else seconds)
        if self._threads[source].is_alive():
            self._failures.setdefault(source, f"{source} did not arrive from Hugging Face in time.")
        return self._failures.get(source)

    def _fetch(self, source: str) -> None:
        try:
            if source.startswith(HUB):
                hub_features.model_of(located(source)).load()
            else:
                locate(source)
        except JaxtdError as error:
            self._failures[source] = str(error)
