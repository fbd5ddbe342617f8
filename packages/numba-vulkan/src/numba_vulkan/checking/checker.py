"""Runs a device's launches with the memory that their checks need, and raises what they find."""

from __future__ import annotations

import dataclasses
import math
import threading
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

import nv_runtime
from numba_vulkan.arrays.storage import observers
from numba_vulkan.base import errors
from numba_vulkan.checking.reports import Origins, Subject, Values, report
from numba_vulkan.checking.shadows import Shadows
from numba_vulkan.checking.streams import CheckedRecording, CheckedStream
from numba_vulkan.device.mailboxes import Mailbox
from nv_compiler import ledger
from nv_runtime.queues.grids import dispatches

if TYPE_CHECKING:
    from numba_vulkan.kernels.compiled import CompiledKernel
    from numba_vulkan.launch.dispatcher import VulkanDispatcher

#: The pages of one dispatch. On a GPU they must serve all the blocks that it holds at once.
_BYTES_ON_CPU, _BYTES_ON_GPU = 32 << 20, 512 << 20
_FIRST_GROUP = tuple(f"nv.first_group.{axis}" for axis in "xyz")
#: What is passed for memory that is no allocation of ours: it has no bounds, and counts as written.
_UNKNOWN = (0, 2**64 - 1, 0)


class Checker:
    def __init__(self, device: nv_runtime.Device) -> None:
        self._device = device
        #: Launches take turns, since each uses the same pages and may update any shadow.
        self.lock = threading.RLock()
        self.kernels: weakref.WeakKeyDictionary[nv_runtime.Pipeline, Subject] = (
            weakref.WeakKeyDictionary()
        )
        self.shadows = Shadows(device)
        self._streams: weakref.WeakValueDictionary[int, CheckedStream] = (
            weakref.WeakValueDictionary()
        )
        self._status: Mailbox | None = None
        self._pages: nv_runtime.Buffer | None = None
        #: So many bytes at the start of the pages are known to be zero.
        self._clean = 0
        observers.append(self.shadows)

    def close(self) -> None:
        if self.shadows in observers:
            observers.remove(self.shadows)
        self._status = self._pages = None

    def stream(self, stream: nv_runtime.Stream) -> nv_runtime.Stream:
        """The same object each time, since streams are told apart by their identity."""
        checked = self._streams.setdefault(id(stream), CheckedStream(self, stream))
        return cast(nv_runtime.Stream, checked)

    def recording(self) -> nv_runtime.Recording:
        return CheckedRecording(self._device)

    def admit(
        self,
        pipeline: nv_runtime.Pipeline,
        dispatcher: VulkanDispatcher,
        kernel: CompiledKernel,
        shared: int,
    ) -> dict[str, int]:
        """Get to know a kernel. Gives stand-ins for the fields that `run` fills in."""
        is_generated = dispatcher._definition.file == "<ufunc loop>" or not dispatcher.advised
        self.kernels[pipeline] = Subject(
            kernel=dataclasses.replace(kernel, captured={}),
            names=() if is_generated else tuple(dispatcher._pysig.parameters),
            shared=kernel.specialization.dynamic_shared or shared,
            has_warps=dispatcher.dialect.warps_in_step,
        )
        sources = (field.source for field in kernel.shader.fields)
        own = (x for x in sources if isinstance(x, str) and x.startswith(ledger.PREFIX))
        return dict.fromkeys((*own, *_FIRST_GROUP), 0)

    def run(
        self,
        stream: nv_runtime.Stream,
        pipeline: nv_runtime.Pipeline,
        subject: Subject,
        groups: Sequence[int],
        block: bytes,
    ) -> None:
        """Launch and wait. The findings are the first group's, with those that stopped first."""
        if 0 in groups:
            return
        shader, layout = subject.kernel.shader, subject.ledger
        fields, packing = shader.layout()
        values: Values = {f.source: x for f, x in zip(fields, packing.unpack(block), strict=True)}
        self._status = self._status or Mailbox(self._device)
        values["nv.status"] = self._status.address
        origins = self._pass_regions(stream, layout, values)

        page_bytes = layout.page_bytes(subject.shared)
        largest = self._largest(groups, page_bytes)
        flags = self._device.allocate(4 * (1 + math.prod(largest)))
        pages = self._reserve(math.prod(largest) * page_bytes)
        values |= {ledger.PAGES: pages.address, ledger.PAGE_BYTES: page_bytes}
        values[ledger.FLAGS] = flags.address

        origin = [values.get(name, 0) for name in _FIRST_GROUP]
        earliest: tuple[tuple[int, ...], list[int], bytes] | None = None
        ran_out = False
        for first, counts in dispatches(groups, largest):
            start = [at + step for at, step in zip(origin, first, strict=True)]
            values.update(zip(_FIRST_GROUP, start, strict=True))
            if (used := math.prod(counts) * page_bytes) > self._clean:
                stream.fill(pages, 0, 0, used)
            clean, self._clean = max(self._clean, used), 0
            stream.fill(flags)
            stream.launch(pipeline, counts, shader.pack(values))
            raised = np.empty(1 + math.prod(counts), np.uint32)
            stream.download(flags, raised)
            ran_out |= bool(raised[0])
            if not raised[1:].any():
                self._clean = 0 if layout.keeps_state else clean
                continue
            number = int(raised[1:].argmax())
            place = np.unravel_index(number, counts, order="F")
            group = [at + int(step) for at, step in zip(start, place, strict=True)]
            rank = -int(raised[1 + number]), *group[::-1]
            if earliest is None or rank < earliest[0]:
                stream.download(pages, page := np.empty(page_bytes, np.uint8), number * page_bytes)
                earliest = rank, group, page.tobytes()

        # After a loop that the driver cut short, the findings would be of the driver's making.
        if error := self._status.take_error(asynchronous=False):
            raise error
        if earliest:
            report(subject, values, origins, tuple(earliest[1]), layout.findings(earliest[2]))
        if ran_out:
            errors.warn(
                f"kernel '{subject.kernel.name}' passes more barriers or warp operations than the "
                "checker can count on this device. Races after the last that it counted go unseen.",
                RuntimeWarning,
            )

    def _pass_regions(
        self, stream: nv_runtime.Stream, layout: ledger.Ledger, values: Values
    ) -> Origins:
        origins: Origins = {}
        if layout.writes_anywhere:
            self.shadows.forget_all()
        for source in layout.regions:
            parts = _UNKNOWN
            if region := self.shadows.find(values.get(source, 0)):
                shadow, origins[source] = region.shadow(stream), region.origin
                parts = region.start, region.nbytes, shadow.address if shadow else 0
            names = (ledger.region_field(part, source) for part in ledger.REGION)
            values.update(zip(names, parts, strict=True))
        return origins

    def _largest(self, groups: Sequence[int], page_bytes: int) -> list[int]:
        """The extents of the largest dispatch."""
        features = self._device.features
        room = max(1, (_BYTES_ON_CPU if features.is_cpu else _BYTES_ON_GPU) // page_bytes)
        extents = []
        for count in groups:
            extents.append(min(count, room))
            room //= extents[-1]
        return extents

    def _reserve(self, nbytes: int) -> nv_runtime.Buffer:
        if self._pages is None or self._pages.nbytes < nbytes:
            self._pages, self._clean = None, 0
            self._pages = self._device.allocate(nbytes)
        return self._pages
