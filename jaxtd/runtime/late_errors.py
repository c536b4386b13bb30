"""Keeping a library from printing a traceback as it cleans up after a failure that has been reported already."""

import functools
import logging
import sys


@functools.cache
def ignore(function: str) -> None:
    """From now on, drop the errors that `function`, a qualified name, raises where nothing can catch them."""
    earlier = sys.unraisablehook

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        trace = unraisable.exc_traceback
        if not trace or trace.tb_frame.f_code.co_qualname != function:
            earlier(unraisable)

    sys.unraisablehook = hook


@functools.cache
def ignore_unretrieved(source: str) -> None:
    """From now on, asyncio does not log the failures that nobody waited for, if their message names `source`."""
    logging.getLogger("asyncio").addFilter(lambda record: not (record.exc_info and source in str(record.exc_info[1])))
