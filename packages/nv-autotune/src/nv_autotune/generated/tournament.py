"""One call of `KernelAutotuner.autotune`: a first round for all, then halving the leaders."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from nv_autotune.errors import nothing_ran, warn
from nv_autotune.generated.candidates import Candidate, describe, walk
from nv_autotune.generated.tunable import KernelGenerationError, Keywords, TunedKernel, listed
from nv_autotune.measuring.bench import failed_trial
from nv_autotune.measuring.statistics import KernelStatistics, interleaved
from nv_autotune.progress import Progress
from nv_autotune.settings import may_tune
from nv_autotune.store.folder import open_store
from nv_autotune.store.records import Record, stored_config
from nv_autotune.store.spelling import digest, spell
from nv_autotune.trial import Status, Trial

if TYPE_CHECKING:
    from nv_autotune.generated.autotuner import KernelAutotuner


class Tournament:
    def __init__(
        self, tuner: KernelAutotuner, extra_kwds: Keywords, verbose: bool, debug: bool
    ) -> None:
        if not isinstance(extra_kwds, dict):
            raise TypeError(f"extra_kwds must be a dict, not {extra_kwds!r}")
        self._tuner, self._tkernel, self._kwds = tuner, tuner.tunable_kernel, extra_kwds
        self._flags = verbose, debug
        self._skipped: list[Trial] = []
        self._walk = walk(self._tkernel, extra_kwds, tuner.collect_kernel_infos, self._skipped)
        self._candidates: list[Candidate] = []
        #: These two go by a candidate's position. Only the leaders stay built.
        self._trials: dict[int, Trial] = {}
        self._built: dict[int, TunedKernel] = {}

    def first_working(self) -> TunedKernel:
        for candidate in self._walk:
            try:
                return self._build(candidate)
            except Exception as error:
                self._skipped.append(failed_trial(candidate.combination.config, error))
        raise self._nothing_ran()

    def fastest(self) -> TunedKernel:
        tuner = self._tuner
        self._candidates = list(self._walk)
        store, record = open_store(tuner.cache_dir()), self._record()
        stored = store.load(record) if store else None
        if stored:
            self._resume(stored)
            if tuned := self._stored_winner(stored):
                return tuned
        if not may_tune() or tuner.backend.is_simulating():
            self._walk = iter(self._candidates)
            return self.first_working()
        record.extra["sources"] = {
            digest(c.source): c.source if tuner.STORE_FULL_KERNEL_SOURCES else None
            for c in self._candidates
        }
        try:
            self._first_round()
            winner = self._halve(self._leaders())
            record.extra[tuner.FULL_RESULTS_KEY] = self._full_results(winner)
        finally:  # What an interrupt leaves is kept too, for the next call to go on from.
            record.trials = [self._trials[i] for i in sorted(self._trials)]
            if store and any(trial.ok for trial in record.trials):
                store.save(record)
        self._report()
        return self._result(winner)

    def _record(self) -> Record:
        tuner = self._tuner
        rules = tuner.version, tuner._settings, self._tkernel.build_options(), self._tkernel.ignore
        code = digest(spell(rules, strict=False), *(c.id for c in self._candidates))
        settings = tuner.autotuner_config_key(), tuner.nruns, tuner.max_candidates
        key, variant = spell(self._kwds, strict=False), digest(spell(settings, strict=False))
        record = Record("kernel", tuner.name, tuner.backend.identity(), key, code, variant)
        record.note_checks(outputs=len(listed(self._tkernel.outputs)))
        return record

    def _resume(self, stored: Record) -> None:
        """The code is the same, so the stored trials are those of the first candidates."""
        for i, (trial, candidate) in enumerate(zip(stored.trials, self._candidates, strict=False)):
            config = candidate.combination.config
            if trial.config != stored_config(config):
                break
            self._trials[i] = dataclasses.replace(trial, config=config)

    def _stored_winner(self, stored: Record) -> TunedKernel | None:
        full = stored.extra.get(self._tuner.FULL_RESULTS_KEY)
        wanted = full.get("candidate") if isinstance(full, dict) else None
        for i, trial in self._trials.items():
            if trial.ok and self._candidates[i].id == wanted and self._rebuild(i):
                self._tuner._log(self._flags[0], f"{trial.config} won an earlier tuning")
                return self._result(i)
        return None

    def _first_round(self) -> None:
        waiting = [i for i in range(len(self._candidates)) if i not in self._trials]
        reference = next((i for i, trial in self._trials.items() if trial.ok), None)
        if waiting and reference is not None:
            # A run without markers too, in case its results cannot be told from them.
            self._bench(reference, 1, None)
        with Progress(f"tuning {self._tuner.name}", len(waiting)) as progress:
            for i in waiting:
                leaders = self._leaders()
                # One that is clearly behind the fastest cannot win, however the leaders do.
                best = self._statistics(leaders[0]) if leaders else None
                try:
                    self._built[i], times, pruned = self._bench(i, self._tuner.nruns, best)
                    self._note(i, times, "pruned" if pruned else "ok")
                except Exception as error:
                    self._drop(i, error)
                self._built = {k: self._built[k] for k in self._leaders() if k in self._built}
                progress.advance()

    def _halve(self, leaders: list[int]) -> int:
        while leaders:
            leaders = [i for i in leaders if i in self._built or self._rebuild(i)]
            target = self._tuner.nruns
            while len(leaders) > 1:
                # Turn by turn, so that a drifting clock favours none.
                for turn in interleaved(len(leaders), target):
                    self._run_again(leaders[turn], 2 * target)
                ranked = self._ranked(leaders)
                leaders, target = ranked[: (len(ranked) + 1) // 2], 2 * target
            if leaders:
                return leaders[0]
            leaders = self._leaders()
        raise self._nothing_ran()

    def _run_again(self, i: int, target: int) -> None:
        tuner, built, old = self._tuner, self._built[i], self._statistics(i)
        if not self._trials[i].ok or old.nruns >= target:
            return
        sizes = built.global_work_size, built.local_work_size
        try:
            tuner.check_kernel_args(built.kernel, built.args_list)
            with tuner._staged(built.args_list, built.args_mapping):
                _, statistics, _ = tuner.bench_one_from_binary(
                    built.kernel, *sizes, old.nruns + 1, old, None, *self._flags
                )
            self._note(i, statistics, "retimed", quiet=statistics.nruns < target)
        except Exception as error:
            self._drop(i, error)

    def _leaders(self) -> list[int]:
        unpruned = [i for i, trial in self._trials.items() if trial.status != "pruned"]
        return (self._ranked(unpruned) or self._ranked(self._trials))[: self._tuner.max_candidates]

    def _ranked(self, positions: Iterable[int]) -> list[int]:
        usable = (i for i in positions if self._trials[i].ok)
        return sorted(usable, key=lambda i: self._trials[i].cost)

    def _unbuilt(self, candidate: Candidate) -> TunedKernel:
        arguments = self._tkernel.generate_arguments(candidate.combination, self._kwds)
        return TunedKernel(
            kernel=None,
            kernel_name=candidate.name,
            kernel_src=candidate.source,
            combination=candidate.combination,
            args_list=tuple(arguments.values()),
            args_mapping={name: position for position, name in enumerate(arguments)},
            isolation_params={name: describe(value) for name, value in arguments.items()},
            statistics=None,
            trials=self._skipped,
        )

    def _build(self, candidate: Candidate) -> TunedKernel:
        k = self._unbuilt(candidate)
        sizes = k.global_work_size, k.local_work_size
        kernel = self._tuner._prepared(
            self._tkernel, k.kernel_name, k.kernel_src, k.args_list, *sizes, *self._flags
        )
        return dataclasses.replace(k, kernel=kernel)

    def _rebuild(self, i: int) -> bool:
        try:
            self._built[i] = self._build(self._candidates[i])
        except Exception as error:
            self._drop(i, error)
        return i in self._built

    def _bench(
        self, i: int, nruns: int, best: KernelStatistics | None
    ) -> tuple[TunedKernel, KernelStatistics, bool]:
        with self._tuner.backend.marking_new_memory():  # Each may get a new array for its output.
            k = self._unbuilt(self._candidates[i])
        kernel, statistics, pruned = self._tuner.bench_one_from_source(
            self._tkernel,
            k.kernel_name,
            k.kernel_src,
            k.args_list,
            k.args_mapping,
            k.isolation_params,
            k.global_work_size,
            k.local_work_size,
            nruns,
            None,
            best,
            *self._flags,
        )
        return dataclasses.replace(k, kernel=kernel), statistics, pruned

    def _statistics(self, i: int) -> KernelStatistics:
        return KernelStatistics(self._trials[i].samples)

    def _note(self, i: int, times: KernelStatistics, status: Status, quiet: bool = False) -> None:
        config = self._candidates[i].combination.config
        self._trials[i] = Trial(config, times.median, status, None, times.samples)
        if not quiet:
            note = f"{config}: {times.median * 1e3:.4g} ms over {times.nruns} runs, {status}"
            self._tuner._log(self._flags[0], note)

    def _drop(self, i: int, error: Exception) -> None:
        if self._tuner.backend.is_finding(error):
            raise error
        trial = self._trials[i] = failed_trial(self._candidates[i].combination.config, error)
        self._tuner._log(self._flags[0], f"{trial.config}: {trial.error}")

    def _full_results(self, winner: int) -> dict[str, Any]:
        built = self._built[winner]
        return {
            "candidate": self._candidates[winner].id,
            "config": stored_config(built.combination.config),
            "kernel_name": built.kernel_name,
            "source": digest(built.kernel_src),
            "global_work_size": built.global_work_size,
            "isolation_params": built.isolation_params,
            "samples": self._trials[winner].samples,
        }

    def _result(self, winner: int) -> TunedKernel:
        built = self._built[winner]
        self._tuner.check_kernel_args(built.kernel, built.args_list)
        trials = [*self._trials.values(), *self._skipped]
        return dataclasses.replace(built, statistics=self._statistics(winner), trials=trials)

    def _report(self) -> None:
        declined = KernelGenerationError.__name__
        dropped = [t for t in self._trials.values() if t.error and not t.error.startswith(declined)]
        if dropped:
            warn(
                f"{len(dropped)} of {len(self._trials)} kernels of {self._tuner.name!r} failed or "
                f"gave other results, such as {dropped[0].config}: {dropped[0].error}"
            )

    def _nothing_ran(self) -> Exception:
        trials = [*self._trials.values(), *self._skipped]
        return nothing_ran(self._tuner.name, ((trial.config, trial.error) for trial in trials))
