"""The back-end protocol: identity, wait, time, and save, restore and compare arrays."""

from __future__ import annotations

import contextlib
import operator
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from nv_autotune.backends.markers import Mask, with_marker
from nv_autotune.backends.tolerance import Tolerance

#: Written to push earlier data out of a cache whose size is not known.
FLUSH_BYTES = 256 << 20


class CannotWait(TypeError):
    """An array does not say where its work runs, so it cannot be copied at a known moment."""


@dataclass(frozen=True)
class Identity:
    """A kind of device. Results are shared between equal identities, and between no others."""

    backend: str
    name: str
    driver: str
    #: Tells like devices of one machine apart, so that each can measure at the same time.
    unit: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.name} ({self.backend}, {self.driver})"


class Backend(ABC):
    """One device, as one library sees it.

    A subclass must not import its library before an instance or a device is asked for.
    """

    #: What ``backend=`` calls it.
    name: ClassVar[str]
    #: The modules whose use shows that code runs on this back end.
    libraries: ClassVar[tuple[str, ...]] = ()
    #: For each package that defines kernel objects, the attributes with their code and options.
    kernel_attributes: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    #: Packages of the library's own machinery, which is no part of a candidate's code even where
    #: they are not installed but run from a checkout.
    internals: ClassVar[tuple[str, ...]] = ()

    def __init__(self, device: Any = None) -> None:
        self.device: Any = self.current_device() if device is None else device

    @classmethod
    @abstractmethod
    def handles(cls, kind: type) -> bool:
        """Whether `kind` is one of the library's array classes."""

    @staticmethod
    def current_device() -> Hashable:
        """The device that the library uses now, in the form that the constructor takes."""
        return 0

    @classmethod
    def device_of(cls, array: Any) -> Hashable:
        """The device that holds `array`. Every tuned call asks, so it must be quick."""
        return cls.current_device()

    @classmethod
    def parts_of(cls, kernel: Any) -> list[Any]:
        """The functions, source texts and options of a kernel; nothing if it is not the library's.

        A stored choice is dropped when one of them changes.
        """
        parts = []
        for path in cls.kernel_attributes.get(type(kernel).__module__.partition(".")[0], ()):
            # PyOpenCL's programs take an unknown attribute for a kernel's name, and build.
            first = path.partition(".")[0]
            if hasattr(type(kernel), first) or first in getattr(kernel, "__dict__", ()):
                with contextlib.suppress(Exception):
                    parts.append(operator.attrgetter(path)(kernel))
        return parts

    @staticmethod
    def model_of(name: str) -> str:
        """The `Identity.name` of a device, without what its driver says there about itself."""
        return name

    @abstractmethod
    def identity(self) -> Identity:
        """The device's model and driver."""

    @abstractmethod
    def wait(self) -> None:
        """Returns when all work given to the device is done, and raises what went wrong in it."""

    def time(self, launch: Callable[[], object]) -> float:
        """Calls `launch` on the idle device, and returns the seconds until its work is done.

        This version uses the host's clock; a device that has timers overrides it.
        """
        start = time.perf_counter()
        launch()
        self.wait()
        return time.perf_counter() - start

    def is_recording(self) -> bool:
        """Whether launches are only noted for later, so that nothing can be waited for or timed."""
        return False

    def is_finding(self, error: Exception) -> bool:
        """Whether `error` is a bug that the user is looking for, and no reason to try another."""
        return False

    def is_simulating(self) -> bool:
        """Whether launches run in a simulator, so that their times say nothing of the device."""
        return False

    @staticmethod  # noqa: B027 (few back ends need it)
    def tidy(error: Exception) -> None:
        """May take the frames that only distract out of an error that ends a tuning."""

    def flush_cache(self) -> None:
        """Pushes the arguments out of the device's data cache."""
        raise NotImplementedError(f"the {self.name} back end cannot flush its device's cache")

    def writable(self, array: Any) -> bool:
        """Whether a candidate can change `array`. If not, it is neither saved nor compared."""
        return True

    def save(self, array: Any) -> Any:
        """A copy, best kept on the device. Raises `MemoryError` if there is no room for it."""
        return self.to_host(array)

    @abstractmethod
    def to_host(self, array: Any) -> np.ndarray:
        """A copy on the host of one of the library's arrays, or of what `save` returned."""

    @abstractmethod
    def restore(self, array: Any, saved: Any) -> None:
        """Writes what `save` or `to_host` returned back into `array`."""

    def compare(self, array: Any, saved: Any, tolerance: Tolerance) -> str | None:
        """Says how `array` differs from what `save` or `to_host` returned, or returns None."""
        expected = saved if isinstance(saved, np.ndarray) else self.to_host(saved)
        return tolerance.difference(self.to_host(array), expected)

    def mark(self, array: Any) -> None:
        """Fills an array with the 16 bits of `MARKER`, repeated."""
        self.restore(array, with_marker(self.to_host(array)))

    def marking_new_memory(self) -> contextlib.AbstractContextManager[None]:
        """Within it, the memory that this thread allocates starts out filled with `MARKER`."""
        return contextlib.nullcontext()

    def following(
        self, arrays: Sequence[Any]
    ) -> contextlib.AbstractContextManager[dict[int, Mask]]:
        """Follows the writes within it to those of `arrays` that are the library's.

        By its end, the dict holds what was left unwritten of each array that it could follow, by
        the array's id. Nothing that reads an array may see a marker in it.
        """
        return contextlib.nullcontext({})


def span_of(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> tuple[int, int]:
    """How many bytes of a strided array lie below its first element, and how many it spans."""
    if not all(shape):
        return 0, 0
    reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
    return -sum(reach for reach in reaches if reach < 0), sum(map(abs, reaches)) + itemsize


def derives_from(kind: type, package: str, *names: str) -> bool:
    """`issubclass`, for classes whose package must not be imported just to ask."""
    return any(
        base.__name__ in names and f"{base.__module__}.".startswith(f"{package}.")
        for base in kind.__mro__
    )
