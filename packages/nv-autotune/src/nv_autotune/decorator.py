"""`autotune`: choose among the launches that a generator yields, once for each key."""

from __future__ import annotations

import dataclasses
import functools
import threading
import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeAlias

from nv_autotune.arguments import Parameters, default_key
from nv_autotune.backends.host import HostBackend
from nv_autotune.backends.protocol import Backend
from nv_autotune.backends.registry import OWNERS, BackendOption, likely_backend, on_queue, resolve
from nv_autotune.backends.tolerance import Tolerance
from nv_autotune.errors import nothing_ran, warn
from nv_autotune.measuring.arrays import Snapshot, Watch, arrays_in
from nv_autotune.measuring.bench import Bench, Stage, failed_trial
from nv_autotune.measuring.statistics import sample
from nv_autotune.progress import Progress
from nv_autotune.store.fingerprint import (
    Fingerprint,
    closure_text,
    fingerprint,
    lasting_name,
    reached_arrays,
    reached_queues,
)
from nv_autotune.store.folder import open_store
from nv_autotune.store.records import Record
from nv_autotune.store.spelling import Unspellable, digest, jsonable, spell
from nv_autotune.trial import Trial

Launch: TypeAlias = Callable[[], Any]
Candidates: TypeAlias = Iterable[tuple[Hashable, Launch]]
#: A back end's class and one of its devices.
Place: TypeAlias = tuple[type[Backend], Hashable]


def autotune(
    function: Callable[..., Candidates] | None = None,
    *,
    key: Callable[..., Hashable] | None = None,
    repeat: int = 3,
    ignore: Any = (),
    restore: Any = (),
    version: Any = None,
    verify: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    flush: bool = False,
    backend: BackendOption | None = None,
    name: str | None = None,
) -> Any:
    """Turns a generator of ``(name, launch)`` into a function that runs the fastest launch.

    The first call for a key runs each candidate once untimed and `repeat` times timed, always
    from the same contents of the arrays, and leaves them as one run of the winner would. The
    first candidate that runs is the reference: one whose results differ from it, or that raises,
    is dropped with a warning. Later calls, in later processes too, run the winner alone.

    Args:
        key: Takes the arguments and returns what the choice depends on; it must be hashable and
            the same in every process. By default, the shapes and types of the arrays.
        repeat: The timed runs of each candidate. The lowest median wins.
        ignore: Scratch arrays, which are not compared: positions, arrays, or names such as
            ``"work"`` and ``"self.work"``.
        restore: Arrays that candidates write but that are not arguments, or a function of the
            arguments that returns them.
        version: Change it to drop stored choices after a change that the code does not show.
        verify: Whether to compare results.
        rtol, atol: How far results may differ; see `Tolerance`.
        flush: Whether to flush the device's cache before each timed run.
        backend: What times the launches: a name, a `Backend` class or an instance. By default,
            the library of the first device array, or else the one that the code uses.
        name: What messages and the store call it. By default, the generator's name.
    """
    if isinstance(repeat, bool) or not isinstance(repeat, int) or repeat < 1:
        raise ValueError(f"repeat must be a whole number of at least 1, not {repeat!r}")
    if key is not None and not callable(key):
        raise TypeError(f"key must be a function of the arguments, not {key!r}")
    settings = Settings(
        key or default_key,
        repeat,
        tuple(ignore) if isinstance(ignore, list | tuple | set | frozenset) else (ignore,),
        restore,
        version,
        Tolerance(rtol, atol) if verify else None,
        flush,
        None if backend is None else resolve(backend),
        name,
    )
    if function is None:
        return functools.partial(Tuned, settings=settings)
    return Tuned(function, settings)


@dataclasses.dataclass(frozen=True)
class Settings:
    key: Callable[..., Hashable]
    repeat: int
    ignore: tuple[Any, ...]
    restore: Any
    version: Any
    tolerance: Tolerance | None
    flush: bool
    backend: type[Backend] | Backend | None
    name: str | None


class Tuned:
    """What `autotune` returns.

    Attributes:
        choices: The winner's name for each key seen.
        timings: The median seconds of each candidate that passed, in the last tuning.
        rejected: Why each other candidate of the last tuning was dropped.
    """

    def __init__(self, function: Callable[..., Candidates], settings: Settings) -> None:
        is_kernel = hasattr(type(function), "__getitem__")  # It is launched as kernel[grid](...).
        if is_kernel or not callable(function):
            raise TypeError(
                "autotune decorates a generator that yields (name, launch) for each way to launch "
                f"a kernel, not {function!r}. To fork inside a kernel, see nv_autotune.forks."
            )
        functools.update_wrapper(self, function, updated=())
        self.choices: dict[Hashable, Hashable] = {}
        self.timings: dict[Hashable, float] = {}
        self.rejected: dict[Hashable, str] = {}
        self._function, self._settings = function, settings
        self._name = settings.name or lasting_name(function)
        self._parameters = Parameters(function)
        self._parameters.check(settings.ignore)
        self._key = self._parameters.adapter(settings.key)
        self._winners: dict[tuple[Place, Hashable], Hashable] = {}
        self._lock = threading.RLock()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__  # type: ignore[attr-defined]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        candidates = self._function(*args, **kwargs)
        if kwargs or len(args) != self._parameters.complete:
            args, kwargs = self._parameters.completed(args, kwargs)
        key = self._key(*args, **kwargs)
        place = self._place((*args, *kwargs.values()) if kwargs else args)
        try:
            winner = self._winners[place, key]
        except KeyError:
            pass
        except TypeError as error:
            raise TypeError(f"the key of {self._name!r} must be hashable, not {key!r}") from error
        else:
            # Each launch is called while the generator waits at its yield, here and in tuning,
            # so that a lambda sees the loop variables that it was made with.
            for name, launch in candidates:
                if name == winner:
                    return launch()
            candidates = self._function(*args, **kwargs)
        return self._first_call(candidates, place, key, args, kwargs)

    def _place(self, values: tuple) -> Place:
        backend = self._settings.backend
        if backend is not None and not isinstance(backend, type):
            return type(backend), backend.device
        for value in values:
            owner = OWNERS[type(value)]
            if owner is not None and owner is not HostBackend and backend in (None, owner):
                return owner, owner.device_of(value)
        backend = backend or self._likely_backend
        return backend, backend.current_device()

    @functools.cached_property
    def _fingerprint(self) -> Fingerprint:
        return fingerprint(self._function)

    @functools.cached_property
    def _likely_backend(self) -> type[Backend]:
        return likely_backend(self._fingerprint.modules)

    def _first_call(
        self, candidates: Candidates, place: Place, key: Hashable, args: tuple, kwargs: dict
    ) -> Any:
        """Runs the stored choice, or one that another thread has just made, or else tunes."""
        if not isinstance(candidates, Iterable):
            raise TypeError(f"{self._name!r} must yield (name, launch) for each candidate")
        settings = self._settings
        arrays = arrays_in(self._parameters.named(args, kwargs) | self._restored(args, kwargs))
        backend = self._backend(arrays, args, kwargs)
        with self._lock:
            record = self._record(backend, key, args, kwargs)
            known = self._known((place, key), record)
            named = (pair for pair in self._checked(candidates) if jsonable(pair[0]) in known)
            if not known or (found := next(named, None)) is None:
                ignored = self._parameters.arrays(settings.ignore, args, kwargs)
                ignore = [k for k, array in arrays.items() if any(array is a for a in ignored)]
                candidates = self._function(*args, **kwargs) if known else candidates
                winner, returned, trials = self._tune(candidates, backend, arrays, ignore)
                self.choices[key] = self._winners[place, key] = winner
                if record and (store := open_store()):
                    store.save(dataclasses.replace(record, trials=trials))
                for name, cause in self.rejected.items():
                    warn(f"{self._name!r} dropped its candidate {name!r}: {cause}")
                return returned
            self.choices[key] = self._winners[place, key] = found[0]
        return found[1]()

    def _backend(self, arrays: dict[str, Any], args: tuple, kwargs: dict) -> Backend:
        chosen = self._settings.backend
        if isinstance(chosen, Backend):
            return chosen
        queues = () if chosen is HostBackend else reached_queues(self._function, args, kwargs)
        return on_queue(*self._place(tuple(arrays.values())), queues)

    def _known(self, slot: tuple[Place, Hashable], record: Record | None) -> list[Any]:
        """The name of an earlier winner as the store has it, or nothing."""
        if slot in self._winners:
            return [jsonable(self._winners[slot])]
        store = open_store()
        stored = store.load(record) if store and record else None
        return [stored.best.config.get("candidate")] if stored and stored.best else []

    def _restored(self, args: tuple, kwargs: dict) -> dict[str, Any]:
        restore = self._settings.restore
        if callable(restore):
            restore = self._parameters.adapter(restore)(*args, **kwargs)
        return {"restore": restore}

    def _record(self, backend: Backend, key: Hashable, args: tuple, kwargs: dict) -> Record | None:
        """What the store would know this call's choice by, if it can be stored."""
        if open_store() is None:
            return None
        try:
            text = spell(key)
        except Unspellable as error:
            warn(f"the choice of {self._name!r} is not stored: in its key, {error}.")
            return None
        settings = self._settings
        # Kernels may also arrive as arguments, or as attributes of `self`.
        passed = fingerprint(None, *args, *kwargs.values(), attributes_of=self._function).code
        rules = spell((settings.version, settings.tolerance, settings.ignore), strict=False)
        code = digest(self._fingerprint.code, passed, rules)
        variant = digest(closure_text(self._function))
        return Record("choice", self._name, backend.identity(), text, code, variant)

    def _checked(self, candidates: Candidates) -> Iterator[tuple[Hashable, Launch]]:
        seen = set()
        for item in candidates:
            if not (isinstance(item, tuple | list) and len(item) == 2 and callable(item[1])):
                raise TypeError(
                    f"{self._name!r} must yield (name, launch), where launch is a function "
                    f"without parameters, but yielded {item!r}"
                )
            if jsonable(item[0]) in seen:
                raise ValueError(f"{self._name!r} yields two candidates named {item[0]!r}")
            seen.add(jsonable(item[0]))
            yield item[0], item[1]

    def _tune(
        self, candidates: Candidates, backend: Backend, arrays: dict[str, Any], ignore: list[str]
    ) -> tuple[Hashable, Any, list[Trial]]:
        """Returns the winner's name, what its launch returned, and every trial."""
        bench = Bench(backend, self._settings.tolerance, self._settings.flush)
        trials: dict[Hashable, Trial] = {}
        leader: tuple[Hashable, Any, Snapshot] | None = None
        last_error = None
        watch = Watch(reached_arrays(self._function), arrays.values(), backend)
        with Progress(f"tuning {self._name}") as progress:
            for name, launch in self._checked(candidates):
                # What the generator has made for this launch, such as a zeroed accumulator.
                own = watch.others(reached_arrays(launch, self._function))
                with bench.stage(arrays, ignore, own) as stage:
                    try:
                        trials[name] = trial = self._measure(bench, stage, name, launch, watch)
                    except Exception as error:
                        trials[name], last_error = failed_trial({"candidate": name}, error), error
                    else:
                        if leader is None or trial.cost < trials[leader[0]].cost:
                            leader = None  # Frees the old copies before the new are made.
                            leader = name, stage.returned, stage.outcome()
                del stage, own
                progress.advance(str(name))
        self.timings = {name: trial.cost for name, trial in trials.items() if trial.ok}
        self.rejected = {name: str(trial.error) for name, trial in trials.items() if not trial.ok}
        if leader is None:
            raise nothing_ran(self._name, self.rejected.items()) from last_error
        winner, returned, outcome = leader
        outcome.restore()
        for array in watch.piled_up:
            warn(
                f"tuning {self._name!r} changed an array, {spell(array, strict=False)}, in each of "
                "its runs, and did not restore it since it is no argument. Name it in restore=."
            )
        return winner, returned, list(trials.values())

    def _measure(
        self, bench: Bench, stage: Stage, name: Hashable, launch: Launch, watch: Watch
    ) -> Trial:
        stage.run(launch)
        bench.check(stage)
        with watch.repeating():
            times, _ = sample(lambda: stage.time(launch), self._settings.repeat)
        bench.check(stage)  # This run's results are the ones that the caller gets, if it wins.
        bench.adopt(repr(name), stage)
        return Trial({"candidate": name}, times.median, samples=times.samples)
