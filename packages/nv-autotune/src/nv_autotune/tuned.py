"""What `autotune` returns: a function that finds the choice for each call, or makes one."""

from __future__ import annotations

import dataclasses
import functools
import threading
import types
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, TypeAlias

from nv_autotune.arguments import Parameters
from nv_autotune.backends.host import HostBackend
from nv_autotune.backends.protocol import Backend
from nv_autotune.backends.registry import OWNERS, likely_backend, on_queue, parts_of
from nv_autotune.backends.tolerance import Tolerance
from nv_autotune.errors import nothing_ran, warn
from nv_autotune.measuring.arrays import arrays_in
from nv_autotune.measuring.bench import Bench
from nv_autotune.measuring.contest import Candidates, Contest, Launch, Outcome
from nv_autotune.reading.bindings import Bindings
from nv_autotune.reading.fingerprint import Fingerprint, closure_text, fingerprint, lasting_name
from nv_autotune.settings import may_tune
from nv_autotune.store.folder import open_store
from nv_autotune.store.records import Record
from nv_autotune.store.shipping import defaults_in, serving
from nv_autotune.store.spelling import Unspellable, digest, jsonable, spell
from nv_autotune.trial import candidate_text

#: A back end's class and one of its devices.
Place: TypeAlias = tuple[type[Backend], Hashable]
Origin: TypeAlias = Literal["timed", "store", "defaults", "first"]
#: A program may pass a new kernel object to every call.
_MOST_KERNELS = 256
#: What messages call the arrays of that option. No parameter can have this name.
_RESTORED = "restore="


@dataclasses.dataclass(frozen=True)
class Settings:
    key: Callable[..., Hashable]
    repeat: int
    ignore: tuple[Any, ...]
    outputs: tuple[Any, ...]
    restore: Any
    version: Any
    tolerance: Tolerance | None
    flush: bool
    backend: type[Backend] | Backend | None
    name: str | None
    defaults: Path | None
    tune: bool


@dataclasses.dataclass(frozen=True)
class _Code:
    """What is kept of the generator's fingerprint, which itself would keep arrays alive."""

    digest: str
    bytecode: str
    data: str
    variant: str
    modules: frozenset[str]


@dataclasses.dataclass(frozen=True)
class _Call:
    args: tuple
    kwargs: dict[str, Any]
    place: Place
    key: Hashable

    @property
    def values(self) -> tuple:
        return (*self.args, *self.kwargs.values())


class Tuned:
    """What `autotune` returns.

    Attributes:
        choices: The winner's name for each key seen.
        origins: Where each of those came from: "timed" in this process, the "store", the file of
            "defaults", or the "first" candidate that ran while tuning was off.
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
        self.origins: dict[Hashable, Origin] = {}
        self.timings: dict[Hashable, float] = {}
        self.rejected: dict[Hashable, str] = {}
        self._function, self._settings = function, settings
        self._name = settings.name or lasting_name(function)
        self._parameters = Parameters(function)
        self._parameters.check("ignore", settings.ignore)
        self._parameters.check("outputs", settings.outputs)
        self._key = self._parameters.adapter(settings.key)
        #: What a call looks up. It holds only while the bindings do.
        self._winners: dict[Hashable, Hashable] = {}
        self._bindings = Bindings()
        self._code: _Code | None = None
        #: This process's tunings, by place, key and code.
        self._made: dict[Hashable, Record] = {}
        #: The kernels that came as arguments. Holding them keeps their ids from being used again.
        self._kernels: dict[int, Any] = {}
        self._kernel_types: set[type] = set()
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
        values = (*args, *kwargs.values()) if kwargs else args
        place = self._place(values)
        try:
            winner = self._winners[
                self._slot(place, key, values) if self._kernels else (place, key)
            ]
        except KeyError:
            pass
        except TypeError as error:
            raise TypeError(f"the key of {self._name!r} must be hashable, not {key!r}") from error
        else:
            if self._bindings.hold():
                for name, launch in candidates:
                    if name == winner:
                        return launch()
                candidates = self._function(*args, **kwargs)
        if not isinstance(candidates, Iterable):
            raise TypeError(f"{self._name!r} must yield (name, launch) for each candidate")
        try:
            with self._lock:
                launch = self._choose(_Call(args, kwargs, place, key), candidates)
            return launch()
        except Exception as error:
            place[0].tidy(error)
            raise
        finally:
            with self._lock:
                self._bindings.forget_state()

    def _slot(self, place: Place, key: Hashable, values: tuple) -> Hashable:
        return place, key, *[id(value) for value in values if type(value) in self._kernel_types]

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
    def _likely_backend(self) -> type[Backend]:
        with self._lock:
            return likely_backend(self._current_code().modules)

    def _current_code(self) -> _Code:
        """Reads the generator again if something that it reaches has been replaced."""
        old = self._code
        if old is not None and self._bindings.hold():
            return old
        self._winners = {}
        now = fingerprint(self._function)
        if old is None or self._bindings.code_has_changed():
            variant = digest(closure_text(self._function))
            self._code = _Code(now.code, now.bytecode, now.data, variant, frozenset(now.modules))
        else:  # A number that the program has changed meanwhile is no reason to tune again.
            self._code = dataclasses.replace(old, data=now.data)
        self._bindings.watch(now.references)
        return self._code

    def _choose(self, call: _Call, candidates: Candidates) -> Launch:
        """Settles the choice for a call, and returns what is left to do to carry it out."""
        code, contest = self._current_code(), self._contest(call, candidates)
        if contest.bench.backend.is_simulating():  # Nothing is settled, and errors are not caught.
            for _, launch in candidates:
                return launch
        if len(self._kernels) > _MOST_KERNELS:
            self._winners, self._kernels = {}, {}
        for value in call.values:
            if parts_of(value):
                self._kernels[id(value)] = value
                self._kernel_types.add(type(value))
        slot = self._slot(call.place, call.key, call.values)

        def settle(name: Hashable, origin: Origin) -> None:
            self.choices[call.key] = self._winners[slot] = name
            self.origins[call.key] = origin

        # Another thread may have just made the choice.
        if slot in self._winners and (found := contest.find(jsonable(self._winners[slot]))):
            return found[1]
        timing = self._settings.tune and may_tune()
        wanted, known = self._earlier(call, code, contest, timing)
        if timing and any(record.extra.get("data") != wanted.extra["data"] for record, _ in known):
            names = contest.names()
            known = [(r, origin) for r, origin in known if r.winner in names and names <= r.tried]
        if known and known[0][0].device == wanted.device:
            record, origin = known.pop(0)
            if found := contest.find(record.winner):
                settle(found[0], origin)
                return found[1]

        # A choice that was made on another device, or under another driver, may fail on this one.
        origins = {record.winner: origin for record, origin in reversed(known)}
        outcome = None
        if known or not timing:
            outcome = contest.first_that_runs([r.winner for r, _ in known], or_any=not timing)
        if outcome is not None:
            settle(outcome.name, origins.get(jsonable(outcome.name), "first"))
        elif timing and (outcome := self._tune(call, contest, wanted)):
            settle(outcome.name, "timed")
            self._bindings.forgive()
        returned = self._concluded(contest, outcome)
        return lambda: returned

    def _contest(self, call: _Call, candidates: Candidates) -> Contest:
        settings, args, kwargs = self._settings, call.args, call.kwargs
        restore = settings.restore
        if callable(restore):
            restore = self._parameters.adapter(restore)(*args, **kwargs)
        arrays = arrays_in(self._parameters.named(args, kwargs) | {_RESTORED: restore})
        backend = settings.backend
        if not isinstance(backend, Backend):
            named = () if backend is HostBackend else (self._function, args, kwargs)
            queues = Fingerprint(self._function, arguments=named).queues
            backend = on_queue(*self._place(tuple(arrays.values())), queues)

        unused = [candidates]

        def start() -> Candidates:
            if not isinstance(candidates, Iterator):
                return candidates
            return unused.pop() if unused else self._function(*args, **kwargs)

        bench = Bench(backend, settings.tolerance, settings.flush)
        return Contest(self._name, self._function, start, bench, arrays)

    def _earlier(
        self, call: _Call, code: _Code, contest: Contest, timing: bool
    ) -> tuple[Record, list[tuple[Record, Origin]]]:
        """The record that this call's tuning would make, and those that may serve, best first."""
        settings, store, backend = self._settings, open_store(), contest.bench.backend
        # Kernels may also arrive as arguments, or as attributes of `self`.
        passed = Fingerprint(self._function, arguments=call.values)
        rules = spell((settings.version, settings.tolerance, settings.ignore), strict=False)
        try:
            key = spell(call.key)
        except Unspellable as error:
            if store and timing:
                warn(f"the choice of {self._name!r} is not stored: in its key, {error}.")
            key = ""
        wanted = Record(
            "choice", self._name, backend.identity(), key, digest(code.digest, passed.code, rules)
        )
        wanted.variant, wanted.extra["data"] = code.variant, digest(code.data, passed.data)
        restored = sum(label.startswith(_RESTORED) for label in contest.arrays)
        wanted.note_checks(restore=restored, outputs=len(settings.outputs))
        if made := self._made.get((call.place, call.key, wanted.code)):
            return wanted, [(made, "timed")]
        if not key:
            return wanted, []
        shipped = defaults_in(settings.defaults) if settings.defaults else []
        if store and (own := store.load(wanted, digest(code.bytecode, passed.bytecode, rules))):
            kept = [own]
        else:
            kept = store.choices(self._name) if store and not timing else []
        found = serving(wanted, [*kept, *shipped], backend.model_of, any_device=not timing)
        return wanted, [(r, "store" if r in kept else "defaults") for r in found]

    def _tune(self, call: _Call, contest: Contest, record: Record) -> Outcome | None:
        def labels(items: tuple[Any, ...]) -> list[str]:
            named = self._parameters.arrays(items, call.args, call.kwargs)
            return [k for k, array in contest.arrays.items() if any(array is a for a in named)]

        settings = self._settings
        # An array that is passed twice may be an input as well.
        passed = Counter(
            map(id, arrays_in(self._parameters.named(call.args, call.kwargs)).values())
        )
        outputs = [k for k in labels(settings.outputs) if passed[id(contest.arrays[k])] < 2]
        outcome = contest.fastest(settings.repeat, labels(settings.ignore), outputs)
        self.timings = {name: trial.cost for name, trial in contest.trials.items() if trial.ok}
        if outcome is not None:
            record.trials = list(contest.trials.values())
            self._made[call.place, call.key, record.code] = record
            if record.key and (store := open_store()):
                store.save(record)
        return outcome

    def _concluded(self, contest: Contest, outcome: Outcome | None) -> Any:
        """Reports the candidates that were dropped, and returns what the chosen launch did."""
        if contest.trials:
            self.rejected = {k: str(t.error) for k, t in contest.trials.items() if not t.ok}
        if outcome is None:
            causes = ((k, t.error) for k, t in contest.trials.items())
            raise nothing_ran(self._name, causes) from contest.last_error
        for name, cause in self.rejected.items() if contest.trials else ():
            warn(f"{self._name!r} dropped its candidate {candidate_text(name)}: {cause}")
        return outcome.returned
