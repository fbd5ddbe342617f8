"""`autotune`: choose among the launches that a generator yields, once for each key."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

from nv_autotune.arguments import as_items, default_key
from nv_autotune.backends.registry import BackendOption, resolve
from nv_autotune.backends.tolerance import Tolerance
from nv_autotune.measuring.contest import Candidates
from nv_autotune.tuned import Settings, Tuned


def autotune(
    function: Callable[..., Candidates] | None = None,
    *,
    key: Callable[..., Hashable] | None = None,
    repeat: int = 3,
    ignore: Any = (),
    outputs: Any = (),
    restore: Any = (),
    version: Any = None,
    verify: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    flush: bool = False,
    backend: BackendOption | None = None,
    name: str | None = None,
    defaults: str | os.PathLike[str] | None = None,
    tune: bool = True,
) -> Any:
    """Turns a generator of ``(name, launch)`` into a function that runs the fastest launch.

    The first call for a key runs each candidate once untimed and `repeat` times timed, always
    from the same contents of the arrays, and leaves them as one run of the winner would. The
    first candidate that runs is the reference: one whose results differ from it, or that raises,
    is dropped with a warning. Later calls, in later processes too, run the winner alone.

    Args:
        key: Takes the arguments and returns what the choice depends on; it must be hashable and
            the same in every process. By default, the shapes and types of the arrays; see also
            `by_magnitude`.
        repeat: The timed runs of each candidate. The lowest median wins.
        ignore: Scratch arrays, which are not compared: positions, arrays, or names such as
            ``"work"`` and ``"self.work"``.
        outputs: Arrays that no candidate reads, given as for `ignore`. They hold a marker in the
            untimed run, which shows a candidate that leaves part of the answer unwritten.
        restore: Arrays that candidates write but that are not arguments, or a function of the
            arguments that returns them.
        version: Change it to drop stored choices after a change that the code does not show.
        verify: Whether to compare results.
        rtol, atol: How far results may differ; see `Tolerance`.
        flush: Whether to flush the device's cache before each timed run.
        backend: What times the launches: a name, a `Backend` class or an instance. By default,
            the library of the first device array, or else the one that the code uses.
        name: What messages and the store call it. By default, the generator's name.
        defaults: A file of tunings, written by ``python -m nv_autotune export --format store``.
            A choice in it for this model of device is used with no timing, whatever the driver.
        tune: False times nothing, as ``NV_AUTOTUNE=0`` does. It takes the choice for the same key
            from this model of device or else from another, or else the first candidate that runs.
    """
    if isinstance(repeat, bool) or not isinstance(repeat, int) or repeat < 1:
        raise ValueError(f"repeat must be a whole number of at least 1, not {repeat!r}")
    if key is not None and not callable(key):
        raise TypeError(f"key must be a function of the arguments, not {key!r}")
    settings = Settings(
        key or default_key,
        repeat,
        as_items(ignore),
        as_items(outputs),
        restore,
        version,
        Tolerance(rtol, atol) if verify else None,
        flush,
        None if backend is None else resolve(backend),
        name,
        None if defaults is None else Path(defaults).expanduser().absolute(),
        tune,
    )
    if function is None:
        return functools.partial(Tuned, settings=settings)
    return Tuned(function, settings)
