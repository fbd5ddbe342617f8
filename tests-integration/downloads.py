"""Lists what a piece of code downloads, by tracing."""

import contextlib

from numba_vulkan import tracing

#: The bytes of the largest scalar, a complex128.
SCALAR = 16


@contextlib.contextmanager
def beyond_scalars():
    """Gives a list that, after the block, holds the size of each download of more than a scalar."""
    seen, sizes = [], []
    with tracing.listening(seen.append):
        yield sizes
    assert any(activity.kind == "launch" for activity in seen), "nothing ran on the device"
    sizes += [a.nbytes for a in seen if a.kind == "download" and a.nbytes > SCALAR]
