"""Keeping an NVIDIA card's clocks up while a device is open, as a CUDA program does.

With only Vulkan clients the driver lets an idle card drop to a fraction of its speed, and takes
hundreds of milliseconds of load to bring it back. It does not while any CUDA context exists.
"""

from __future__ import annotations

import ctypes
import sys
import threading

from nv_runtime.settings import switch


def _load_cuda() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


class ClockHold:
    """A reference to the primary CUDA context of the card with `uuid`, where CUDA knows it.

    Creating a context is slow, so a thread does it. No setting of the card is changed.
    """

    def __init__(self, uuid: bytes) -> None:
        self._held: tuple[ctypes.CDLL, ctypes.c_int] | None = None
        # Not a daemon: the process must not unload CUDA in the middle of this.
        self._thread = threading.Thread(
            target=self._retain, args=(uuid,), name="nv_runtime clocks", daemon=False
        )
        if switch("NV_RUNTIME_HOLD_CLOCKS", default=True):
            try:
                self._thread.start()
            except RuntimeError:  # The interpreter is exiting.
                return

    def _retain(self, uuid: bytes) -> None:
        try:
            cuda = _load_cuda()
        except OSError:
            return
        count, card, found = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
        if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.pointer(count)):
            return
        for ordinal in range(count.value):
            if cuda.cuDeviceGet(ctypes.pointer(card), ordinal) or cuda.cuDeviceGetUuid(found, card):
                continue
            if found.raw == uuid:
                if not cuda.cuDevicePrimaryCtxRetain(ctypes.pointer(ctypes.c_void_p()), card):
                    self._held = cuda, card
                return

    def release(self) -> None:
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()
        held, self._held = self._held, None
        if held:
            held[0].cuDevicePrimaryCtxRelease(held[1])
