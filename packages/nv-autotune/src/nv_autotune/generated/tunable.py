"""What a kernel generator tells the tuner, and what it gets back."""

from __future__ import annotations

import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from nv_autotune.measuring.statistics import KernelStatistics
from nv_autotune.trial import Trial

Sizes: TypeAlias = tuple[int, ...]
Keywords: TypeAlias = dict[str, Any]


class KernelGenerationError(RuntimeError):
    """This combination gives no kernel that can run; the tuner goes on to the next."""


def sizes(given: Any, what: str, axes: int = 0) -> Sizes:
    """`given` as a tuple, filled up to `axes` with ones."""
    found = tuple(map(operator.index, given if isinstance(given, Iterable) else (given,)))
    if not 0 < len(found) <= (axes or 3) or min(found) < 1:
        raise ValueError(f"a {what} must be 1 to {axes or 3} positive integers, not {given!r}")
    return found + (1,) * (axes - len(found))


def listed(names: Collection[str]) -> Collection[str]:
    """One name, as in ``ignore = "work"``, stands for a list of it and not for its letters."""
    return [names] if isinstance(names, str) else names


@dataclass(frozen=True)
class KernelInfos:
    """What is known before a work load and a local size are chosen."""

    #: The elements to process, along each axis.
    work_size: Sizes
    max_local_size: Sizes = (1024, 1024, 64)
    max_invocations: int = 1024
    #: The fewest threads in a workgroup that are worth trying.
    min_invocations: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "work_size", sizes(self.work_size, "work size"))


@dataclass(frozen=True)
class Combination:
    """One candidate."""

    extra_parameters: Keywords
    work_size: Sizes
    #: The elements that one thread processes, along each axis.
    work_load: Sizes
    local_work_size: Sizes

    @property
    def global_work_size(self) -> Sizes:
        """The threads along each axis, in whole workgroups."""
        axes = zip(self.work_size, self.work_load, self.local_work_size, strict=True)
        return tuple(-(-size // (load * local)) * local for size, load, local in axes)

    @property
    def config(self) -> Keywords:
        launch = {"work_load": self.work_load, "local_work_size": self.local_work_size}
        return self.extra_parameters | launch


class TunableKernel(ABC):
    """A family of kernels. Any method may raise `KernelGenerationError` to skip what it is given.

    `extra_kwds` is the dict that `KernelAutotuner.autotune` was called with.
    """

    #: The names of scratch arguments, which are not compared.
    ignore: Collection[str] = ()
    #: The names of arguments that no kernel reads. They are marked, to show what is left unwritten.
    outputs: Collection[str] = ()

    def extra_parameters(self, extra_kwds: Keywords) -> Mapping[str, Iterable[Any]]:
        """The values of each parameter other than work load and local size."""
        return {}

    @abstractmethod
    def work_size(self, extra_parameters: Keywords, extra_kwds: Keywords) -> Any:
        """The elements to process: a number, or one for each of up to three axes."""

    def work_loads(
        self, infos: KernelInfos, extra_parameters: Keywords, extra_kwds: Keywords
    ) -> Iterable[int | Sizes]:
        """The elements for each thread that are worth trying. By default, one."""
        return [(1,) * len(infos.work_size)]

    def local_sizes(
        self, infos: KernelInfos, work_load: Sizes, extra_parameters: Keywords, extra_kwds: Keywords
    ) -> Iterable[int | Sizes]:
        """By default, powers of two that fit the device and the work, the first axis widest."""
        axes = [
            [1 << n for n in range(limit.bit_length()) if n == 0 or load << (n - 1) < size]
            for size, load, limit in zip(
                infos.work_size, work_load, infos.max_local_size, strict=False
            )
        ]
        fitting = [s for s in itertools.product(*axes) if math.prod(s) <= infos.max_invocations]
        fewest = min(infos.min_invocations, max(map(math.prod, fitting)))
        worthwhile = [s for s in fitting if math.prod(s) >= fewest]
        return [s for s in worthwhile if list(s) == sorted(s, reverse=True)] or worthwhile

    @abstractmethod
    def generate_source(self, combination: Combination, extra_kwds: Keywords) -> tuple[str, str]:
        """The kernel's name and its source."""

    @abstractmethod
    def generate_arguments(self, combination: Combination, extra_kwds: Keywords) -> Keywords:
        """The kernel's arguments by name, in the order that it takes them."""

    def build_options(self) -> Sequence[str] | Mapping[str, Any]:
        """What `KernelAutotuner.build_from_source` passes to the compiler."""
        return ()


@dataclass(frozen=True, kw_only=True)
class TunedKernel:
    """The winner, built and ready to launch."""

    kernel: Any
    kernel_name: str
    kernel_src: str
    combination: Combination
    args_list: tuple[Any, ...]
    #: The position of each argument by its name.
    args_mapping: dict[str, int]
    isolation_params: dict[str, Keywords]
    #: None after ``first_working``, which times nothing.
    statistics: KernelStatistics | None
    trials: list[Trial]

    @property
    def global_work_size(self) -> Sizes:
        return self.combination.global_work_size

    @property
    def local_work_size(self) -> Sizes:
        return self.combination.local_work_size
