"""Working on many clips at once, in threads and in the processes of a job."""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from jaxtd.errors import BadClip, with_retries
from jaxtd.media.timeline import Media
from jaxtd.runtime import host

T = TypeVar("T")


def in_turn(clips: Sequence[Media], process: int, processes: int) -> list[int]:
    """The order in which this process takes the clips: its own share, then each other's from the far end.

    So none waits for another, and with a shared cache two decode the same clip only where they meet.
    """
    by_name = sorted(range(len(clips)), key=lambda number: clips[number].name)  # a file's spans stay together
    others = (by_name[(process + n) % processes :: processes][::-1] for n in range(1, processes))
    return [*by_name[process::processes], *itertools.chain(*others)]


def in_parallel(
    work: Callable[[Media], T], clips: Sequence[Media], threads: int = 0, chunk: int = 1
) -> Generator[T | BadClip, None, None]:
    """In order, with a bounded number under way, so that memory stays flat and Ctrl-C is prompt."""

    def attempt(media: Media) -> T | BadClip:
        try:
            return with_retries(lambda: work(media))
        except BadClip as error:
            return type(error)(media.name, error.reason)  # a new one, free of the traceback's frames

    if threads == 1:  # Handing each clip to another thread would cost as much as a short one does.
        yield from map(attempt, clips)
        return
    threads = threads or host.cores()
    pool = ThreadPoolExecutor(threads)
    starts = iter(range(0, len(clips), chunk))
    pending: deque[Future[list[T | BadClip]]] = deque()
    try:
        while True:
            for start in itertools.islice(starts, 16 * threads - len(pending)):
                pending.append(pool.submit(lambda some: list(map(attempt, some)), clips[start : start + chunk]))
            if not pending:
                return
            yield from pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
