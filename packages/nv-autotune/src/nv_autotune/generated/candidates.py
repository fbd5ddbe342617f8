"""Walks a tunable kernel's combinations, and describes their sources and arguments."""

from __future__ import annotations

import contextlib
import numbers
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nv_autotune.backends.registry import OWNERS
from nv_autotune.generated.tunable import (
    Combination,
    KernelGenerationError,
    KernelInfos,
    Keywords,
    Sizes,
    TunableKernel,
    sizes,
)
from nv_autotune.measuring.bench import failed_trial
from nv_autotune.search.space import Space
from nv_autotune.store.spelling import digest, spell
from nv_autotune.trial import Trial


@dataclass(frozen=True)
class Candidate:
    combination: Combination
    name: str
    source: str

    @property
    def id(self) -> str:
        launch = self.combination.config, self.combination.global_work_size
        return digest(spell(launch, strict=False), self.name, self.source)


def walk(
    tkernel: TunableKernel,
    extra_kwds: Keywords,
    collect_infos: Callable[[TunableKernel, Keywords, Keywords], KernelInfos],
    skipped: list[Trial],
) -> Iterator[Candidate]:
    """Every combination that has a source. Those that have none are added to `skipped`."""

    @contextlib.contextmanager
    def skipping(config: Keywords) -> Iterator[None]:
        try:
            yield
        except KernelGenerationError as error:
            skipped.append(failed_trial(config, error))

    for extra in Space(tkernel.extra_parameters(extra_kwds)):
        with skipping(extra):
            infos = collect_infos(tkernel, extra, extra_kwds)
            axes = len(infos.work_size)
            for given in tkernel.work_loads(infos, extra, extra_kwds):
                load = sizes(given, "work load", axes)
                with skipping(extra | {"work_load": load}):
                    for local in tkernel.local_sizes(infos, load, extra, extra_kwds):
                        local = sizes(local, "local size", axes)
                        combination = Combination(extra, infos.work_size, load, local)
                        with skipping(combination.config):
                            name, source = tkernel.generate_source(combination, extra_kwds)
                            yield Candidate(combination, name, source)


def describe(argument: Any) -> Keywords:
    """An argument as JSON: an array's shape and type, or a scalar's type and value."""
    if OWNERS[type(argument)]:
        shape = getattr(argument, "shape", None)
        if shape is None:
            return {"shape": [argument.size], "dtype": "uint8"}
        return {"shape": list(shape), "dtype": str(argument.dtype)}
    if isinstance(argument, numbers.Number | np.bool_):
        value = np.asarray(argument)
        return {"value": str(value.item()), "dtype": str(value.dtype)}
    return {"opaque": type(argument).__qualname__}


def recreate(name: str, description: Keywords, zeros: Callable[[Sizes, np.dtype], Any]) -> Any:
    """An argument like the one that `describe` saw. An array is filled with zeros."""
    if "opaque" in description:
        raise ValueError(f"the argument {name!r}, a {description['opaque']}, cannot be made again")
    dtype = np.dtype(description["dtype"])
    if "shape" in description:
        return zeros(tuple(description["shape"]), dtype)
    value = description["value"]
    return dtype.type(value == "True" if dtype.kind == "b" else value)
