"""`KernelAutotuner`: building, checking and timing one generated kernel on some back end."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import shutil
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from nv_autotune.backends.host import HostBackend
from nv_autotune.backends.protocol import Backend
from nv_autotune.backends.tolerance import Tolerance
from nv_autotune.errors import warn
from nv_autotune.generated.candidates import recreate
from nv_autotune.generated.tournament import Tournament
from nv_autotune.generated.tunable import (
    KernelInfos,
    Keywords,
    Sizes,
    TunableKernel,
    TunedKernel,
    listed,
)
from nv_autotune.measuring.arrays import arrays_in
from nv_autotune.measuring.bench import Bench, Stage
from nv_autotune.measuring.statistics import KernelStatistics, sample
from nv_autotune.settings import cache_folder
from nv_autotune.store.folder import Store
from nv_autotune.store.spelling import digest

#: A kernel, its times, and whether it was stopped early as a clear loser.
Benched: TypeAlias = tuple[Any, KernelStatistics, bool]


class KernelAutotuner(ABC):
    """Tunes a `TunableKernel`. A subclass supplies the back end, and tunes in one thread at a time.

    Args:
        name: What logs and the store call it.
        nruns: The runs of each candidate in the first round.
        max_candidates: How many leaders go on from there, to be halved while their runs double.
        verbose: Prints each candidate's time.
        verify, rtol, atol, flush: As for `autotune`.
        version: Change it to drop stored results after a change that the sources do not show.
        backend: What times the kernels and names the device. By default, the host.
    """

    #: When set, the winner's source is written to a file in `cache_dir`.
    DUMP_LAST_TUNED_KERNEL = False
    #: When set, the store holds each candidate's source, not only its hash.
    STORE_FULL_KERNEL_SOURCES = False
    #: The entry of a stored record that holds a finished tuning's whole result.
    FULL_RESULTS_KEY = "__FULL_RESULTS__"
    #: How the name of a dumped source file ends.
    SOURCE_SUFFIX = ".txt"

    def __init__(
        self,
        name: str,
        tunable_kernel: TunableKernel,
        *,
        nruns: int = 4,
        max_candidates: int = 4,
        verbose: bool = False,
        verify: bool = True,
        rtol: float | None = None,
        atol: float | None = None,
        flush: bool = False,
        version: Any = None,
        backend: Backend | None = None,
        **kwds: Any,
    ) -> None:
        super().__init__(**kwds)
        if nruns < 1 or max_candidates < 1:
            raise ValueError("nruns and max_candidates must be at least 1")
        self.name, self.tunable_kernel = name, tunable_kernel
        self.nruns, self.max_candidates = nruns, max_candidates
        self.verbose, self.version = verbose, version
        self.backend = backend or HostBackend()
        self._settings = Tolerance(rtol, atol) if verify else None, flush
        self._temporary = False
        self._bench: Bench | None = None
        self._stage: Stage | None = None

    def autotune(
        self,
        extra_kwds: Keywords,
        first_working: bool = False,
        force_verbose: bool = False,
        force_debug: bool = False,
    ) -> TunedKernel:
        """Finds the fastest kernel for `extra_kwds`, and leaves its arguments as they were.

        With `first_working`, the store is not used, and the first kernel that builds and passes
        the checks is returned without being run. `force_debug` dumps each source that is built.
        """
        tournament = Tournament(self, extra_kwds, force_verbose, force_debug)
        self._bench = Bench(self.backend, *self._settings)
        try:
            tuned = tournament.first_working() if first_working else tournament.fastest()
        finally:
            self._bench = None
        if self.DUMP_LAST_TUNED_KERNEL:
            sizes = tuned.global_work_size, tuned.local_work_size
            path = self._dump(
                "", tuned.kernel_name, tuned.kernel_src, tuned.isolation_params, *sizes
            )
            self._log(force_verbose, f"the winner's source is in {path}")
        return tuned

    def bench_one_from_source(
        self,
        tkernel: TunableKernel,
        kernel_name: str,
        kernel_src: str,
        args_list: Sequence[Any],
        args_mapping: Mapping[str, int],
        isolation_params: Mapping[str, Keywords],
        global_work_size: Sizes,
        local_work_size: Sizes,
        target_nruns: int,
        old_stats: KernelStatistics | None,
        best_stats: KernelStatistics | None,
        force_verbose: bool,
        force_debug: bool,
    ) -> Benched:
        """Builds, checks and times one kernel; returns ``(kernel, statistics, pruned)``."""
        sizes, flags = (global_work_size, local_work_size), (force_verbose, force_debug)
        if force_debug:
            tag = f"-{digest(kernel_src, str(sizes))[:8]}"
            path = self._dump(tag, kernel_name, kernel_src, isolation_params, *sizes)
            self._log(True, f"building {path}")
        kernel = self._prepared(tkernel, kernel_name, kernel_src, args_list, *sizes, *flags)
        with self._staged(args_list, args_mapping) as (bench, stage):
            # Its first run may compile or fill caches: it is checked, but its time is not kept.
            with stage.marked():
                self.bench_one_from_binary(kernel, *sizes, 1, None, None, *flags)
            with bench.judging(f"the first that ran, with local size {local_work_size}", stage):
                stage.begin()
                return self.bench_one_from_binary(
                    kernel, *sizes, target_nruns, old_stats, best_stats, *flags
                )

    def measure(
        self,
        launch: Callable[[], object],
        target_nruns: int,
        old_stats: KernelStatistics | None,
        best_stats: KernelStatistics | None,
    ) -> tuple[KernelStatistics, bool]:
        """The loop for `bench_one_from_binary`, which restores the arguments before each run."""
        stage = self._stage or Stage(Bench(self.backend, *self._settings), {})
        return sample(lambda: stage.time(launch), target_nruns, old_stats, best_stats)

    def run_isolated(self, dumped_source: str | os.PathLike[str]) -> KernelStatistics:
        """Builds and times a dumped source on its own, on zeroed arrays like those it had."""
        path = Path(dumped_source)
        about = json.loads(path.with_suffix(".json").read_bytes())
        described = about["isolation_params"]
        return self.bench_one_from_source(
            self.tunable_kernel,
            about["kernel_name"],
            path.read_text("utf-8-sig"),
            [recreate(name, one, self._zeros) for name, one in described.items()],
            {name: position for position, name in enumerate(described)},
            described,
            tuple(about["global_work_size"]),
            tuple(about["local_work_size"]),
            *(self.nruns, None, None, False, False),
        )[1]

    def cache_dir(self) -> Path:
        """The folder that holds `cache_file` and dumped sources."""
        return _temporary_folder() if self._temporary else cache_folder()

    def cache_file(self) -> Path:
        """The file that holds the results."""
        return Store(self.cache_dir()).file

    def use_system_cache(self) -> None:
        """Keeps results in the user's cache folder, as at the start."""
        self._temporary = False

    def use_tmp_cache(self) -> None:
        """Keeps results in a temporary folder, which goes when the process ends."""
        self._temporary = True

    @abstractmethod
    def autotuner_config_key(self) -> Any:
        """The part of the store's key that describes the back end and its settings."""

    @abstractmethod
    def build_from_source(
        self,
        kernel_name: str,
        kernel_src: str,
        build_options: Any,
        force_verbose: bool,
        force_debug: bool,
    ) -> tuple[Any, Any]:
        """Returns ``(program, kernel)``."""

    @abstractmethod
    def bench_one_from_binary(
        self,
        kernel: Any,
        global_work_size: Sizes,
        local_work_size: Sizes,
        target_nruns: int,
        old_stats: KernelStatistics | None,
        best_stats: KernelStatistics | None,
        force_verbose: bool,
        force_debug: bool,
    ) -> Benched:
        """Runs `kernel` on the arguments that `check_kernel_args` last saw for it; see `measure`.

        It stops at `target_nruns` samples, `old_stats` counted in, or when clearly behind
        `best_stats`, and returns ``(kernel, statistics, pruned)``.
        """

    @abstractmethod
    def check_kernel(
        self, tkernel: TunableKernel, kernel: Any, global_work_size: Sizes, local_work_size: Sizes
    ) -> None:
        """Raises if the device cannot run `kernel` in these sizes."""

    @abstractmethod
    def check_kernel_args(self, kernel: Any, args_list: Sequence[Any]) -> None:
        """Raises if `kernel` cannot take these arguments, and otherwise binds them to it."""

    @abstractmethod
    def collect_kernel_infos(
        self, tkernel: TunableKernel, extra_parameters: Keywords, extra_kwds: Keywords
    ) -> KernelInfos:
        """The work size and the device's limits."""

    def _zeros(self, shape: Sizes, dtype: np.dtype) -> Any:
        return np.zeros(shape, dtype)

    def _prepared(
        self,
        tkernel: TunableKernel,
        name: str,
        source: str,
        args_list: Sequence[Any],
        global_work_size: Sizes,
        local_work_size: Sizes,
        *flags: bool,
    ) -> Any:
        _, kernel = self.build_from_source(name, source, tkernel.build_options(), *flags)
        self.check_kernel(tkernel, kernel, global_work_size, local_work_size)
        self.check_kernel_args(kernel, args_list)
        return kernel

    @contextlib.contextmanager
    def _staged(
        self, args_list: Sequence[Any], args_mapping: Mapping[str, int]
    ) -> Iterator[tuple[Bench, Stage]]:
        names = {position: name for name, position in args_mapping.items()}
        arrays = arrays_in({names.get(i, f"argument {i}"): a for i, a in enumerate(args_list)})
        bench = self._bench or Bench(self.backend, *self._settings)
        ignore, outputs = listed(self.tunable_kernel.ignore), listed(self.tunable_kernel.outputs)
        with bench.stage(arrays, ignore, outputs=outputs) as self._stage:
            try:
                yield bench, self._stage
            finally:
                # Forced, since a subclass need not run its kernels through `measure`.
                stage, self._stage = self._stage, None
                stage.reset(force=True)

    def _dump(
        self, tag: str, name: str, source: str, described: Mapping[str, Keywords], *sizes: Sizes
    ) -> Path:
        stem = "".join(c if c.isalnum() or c in "-_" else "_" for c in self.name) + tag
        path = self.cache_dir() / "autotune-kernels" / (stem + self.SOURCE_SUFFIX)
        about: Keywords = {"kernel_name": name, "isolation_params": described}
        about |= dict(zip(("global_work_size", "local_work_size"), sizes, strict=True))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(source, "utf-8")
            path.with_suffix(".json").write_text(json.dumps(about, indent=2))
        except OSError as error:
            warn(f"cannot write the source of {self.name!r} to {path}: {error.strerror}")
        return path

    def _log(self, forced: bool, message: str) -> None:
        if forced or self.verbose:
            print(f"{self.name}: {message}", file=sys.stderr)


@functools.cache
def _temporary_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="nv-autotune-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
