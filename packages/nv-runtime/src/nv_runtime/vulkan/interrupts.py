"""Keeps Ctrl-C from being lost.

Python raises `KeyboardInterrupt` in whatever code runs next, and if that is a finalizer, it prints
the exception and goes on. A loop that drops a buffer on each turn spends much of its time in one.
"""

from __future__ import annotations

import _thread
import functools
import sys


@functools.cache
def keep_interrupts() -> None:
    """From now on, an interrupt that a finalizer swallowed is raised again."""
    earlier = sys.unraisablehook

    def hook(swallowed: sys.UnraisableHookArgs) -> None:
        if swallowed.exc_type is KeyboardInterrupt and not sys.is_finalizing():
            # From this thread, it would be raised inside the hook, and swallowed once more.
            _thread.start_new_thread(_thread.interrupt_main, ())
        else:
            earlier(swallowed)

    sys.unraisablehook = hook
