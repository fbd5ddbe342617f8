"""`tune`: search a space for its cheapest configuration."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

from nv_autotune.arguments import as_items
from nv_autotune.backends.host import HostBackend
from nv_autotune.backends.opencl import OpenCLBackend
from nv_autotune.backends.protocol import Backend
from nv_autotune.backends.registry import (
    OWNERS,
    BackendOption,
    backends_using,
    likely_backend,
    on_queue,
    resolve,
)
from nv_autotune.backends.tolerance import Tolerance
from nv_autotune.errors import warn
from nv_autotune.measuring.arrays import arrays_in
from nv_autotune.reading.fingerprint import fingerprint, lasting_name
from nv_autotune.search.bayesian import Bayesian
from nv_autotune.search.evaluation import Evaluator, Job
from nv_autotune.search.isolation import Isolated
from nv_autotune.search.priors import hints_from, trials_of
from nv_autotune.search.runners import Local, Pool, runner_for
from nv_autotune.search.session import Result, Search
from nv_autotune.search.space import Lattice, Space
from nv_autotune.search.strategies import Exhaustive, Random, Strategy
from nv_autotune.store.folder import open_store
from nv_autotune.store.records import Record
from nv_autotune.store.spelling import digest, spell
from nv_autotune.trial import Trial

STRATEGIES = ("bayesian", "random", "exhaustive")


def tune(
    objective: Callable[..., Any],
    space: Space | Mapping[str, Any],
    budget: int | None = None,
    seed: int | None = None,
    *,
    strategy: Literal["bayesian", "random", "exhaustive"] | None = None,
    prior: Result | Iterable[Result] | None = None,
    executor: Any = None,
    device: str | None = None,
    isolate: bool | Literal["fork", "spawn"] = False,
    timeout: float | None = None,
    name: str | None = None,
    key: Any = None,
    version: Any = None,
    repeat: int = 7,
    restore: Any = (),
    outputs: Any = (),
    reference: Mapping[str, Any] | None = None,
    verify: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    flush: bool = False,
    backend: BackendOption | Callable[[], Backend] | None = None,
) -> Result:
    """Finds the configuration for which ``objective(**config)`` is cheapest.

    The objective returns a cost, or raises to reject the configuration. Or it returns a launch,
    a function without parameters, which is then checked and timed on the device: clear losers
    are stopped early, and near-ties are timed again at the end, in turns.

    Args:
        budget: How many distinct configurations to try, failed ones too. By default, all.
        seed: Makes the strategy's choices repeatable.
        strategy: "bayesian", which learns as it goes and is the default if the budget does not
            cover the space; "random"; or "exhaustive", which goes in order.
        prior: Results of `tune` on other devices or problem sizes. They guide the "bayesian"
            strategy, and never stand in for a measurement. By default, a named search takes the
            others of its name from the store; ``()`` takes none.
        executor: A `concurrent.futures.Executor` or a Dask client to measure on. Each device
            takes one measurement at a time.
        device: Part of the name of the device to use, if the executor's workers differ.
        isolate: Measures in a child process, so that a candidate may crash. True forks if the
            objective uses no GPU library, and otherwise spawns.
        timeout: The seconds after which a candidate counts as hung. Implies `isolate`.
        name: Keeps each trial in the store under this name, so that running the search again,
            after an interrupt or with a larger budget, measures nothing twice.
        key: What else the costs of a named search depend on, such as the problem's size.
        version: Change it to drop stored trials after a change that the code does not show.
        repeat: The timed runs of each launch.
        restore: The arrays that candidates write, or a function that returns them in a worker.
            They are restored before each run, and compared with the reference's.
        outputs: Like `restore`, for the arrays that no candidate reads; see `autotune`.
        reference: The configuration whose results are right. By default, the first that runs.
        verify, rtol, atol, flush: As for `autotune`.
        backend: As for `autotune`, or a function that returns the back end of a worker.

    Raises:
        TuningError: No configuration could be used. The message lists the causes.
    """
    space = space if isinstance(space, Space) else Space(space)
    lattice = space._lattice
    if not callable(objective):
        raise TypeError(f"the objective must be a function, not {objective!r}")
    if not space.size:
        raise ValueError("the space is empty: no combination meets all constraints")
    for option, value in (("budget", budget), ("repeat", repeat)):
        if value is not None and operator.index(value) < 1:
            raise ValueError(f"{option} must be at least 1, not {value}")
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout must be a positive number of seconds, not {timeout}")
    budget = min(budget or space.size, space.size)
    strategy = strategy or ("bayesian" if budget < space.size else "exhaustive")
    if strategy not in STRATEGIES:
        raise ValueError(f"unknown strategy {strategy!r}: choose from {', '.join(STRATEGIES)}")
    first = None if reference is None else lattice.point(reference)
    if reference is not None and first is None:
        raise ValueError(f"the reference {reference} is not in the space")
    if name is not None and lattice.unstorable:
        raise ValueError(
            f"a named search must tell the values of {lattice.unstorable[0]!r} apart by their "
            "text: use strings, and look the objects up in the objective"
        )
    earlier = None if prior is None else trials_of(prior)
    if earlier and not any(lattice.place(trial.config) for trials in earlier for trial in trials):
        warn("no configuration in prior= has this space's parameters and values, so it is unused.")
    key_text = "" if key is None else spell(key)

    code = fingerprint(objective)
    if backend is None or isinstance(backend, str):
        backend = (
            resolve(backend) if backend else _found(objective, (restore, outputs), code.modules)
        )
    tolerance = Tolerance(rtol, atol) if verify else None
    job = Job(objective, space.parameters, backend, restore, outputs, tolerance, repeat, flush)
    rules = spell((version, tolerance, flush), strict=False)
    title = name or lasting_name(objective)
    store = open_store() if name else None
    runner = _runner(job, executor, device, isolate or timeout is not None, timeout, code.modules)
    # A worker that is left running would keep the interpreter from ending.
    with contextlib.closing(runner):
        record = Record("search", title, runner.device, key_text, digest(code.code, rules))
        record.note_checks(restore=len(as_items(restore)), outputs=len(as_items(outputs)))
        if earlier is None:
            others = store.searches(title) if store and strategy == "bayesian" else ()
            earlier = [other.trials for other in others if other.id != record.id]
        proposer = _strategy(strategy, lattice, seed, budget, earlier)
        with contextlib.closing(Search(job, proposer, runner, record, store)) as search:
            search.resume(digest(code.bytecode, rules), first)
            search.explore(budget, first)
            search.settle_near_ties()
    return search.result()


def _strategy(
    name: str, lattice: Lattice, seed: int | None, budget: int, earlier: list[Sequence[Trial]]
) -> Strategy:
    if name == "bayesian":
        return Bayesian(lattice, seed, budget, hints_from(earlier, lattice))
    return (Random if name == "random" else Exhaustive)(lattice, seed)


def _found(
    objective: Callable[..., Any], arrays: Iterable[Any], modules: set[str]
) -> Backend | Callable[[], Backend]:
    """The back end of the first device array that is given, or else of the objective's library."""
    for array in arrays_in({"": [given for given in arrays if not callable(given)]}).values():
        if (owner := OWNERS[type(array)]) and owner is not HostBackend:
            return on_queue(owner, owner.device_of(array), fingerprint(objective).queues)
    likely = likely_backend(modules)
    if likely is HostBackend and OpenCLBackend in backends_using(modules):
        return functools.partial(_on_its_queue, objective)  # Each worker has a queue of its own.
    return likely


def _on_its_queue(objective: Callable[..., Any]) -> Backend:
    return on_queue(HostBackend, None, fingerprint(objective).queues)


def _runner(
    job: Job,
    executor: Any,
    device: str | None,
    isolate: bool | str,
    timeout: float | None,
    modules: set[str],
) -> Local | Pool:
    if isolate not in (False, True, "fork", "spawn"):
        raise ValueError(f"isolate must be True, False, 'fork' or 'spawn', not {isolate!r}")
    if isolate and executor is not None:
        raise ValueError("isolate= and timeout= are for this machine: drop them, or executor=")
    if device is not None and executor is None:
        raise ValueError("device= chooses among an executor's workers; here, use backend=")
    # A forked child can run any closure, but no GPU driver survives the fork.
    on_host = not backends_using(modules) and getattr(job.backend, "name", None) == "host"
    method = "fork" if on_host and sys.platform == "linux" else "spawn"
    method = isolate if isinstance(isolate, str) else method
    shares_memory = isinstance(executor, ThreadPoolExecutor) or (
        executor is None and (not isolate or method == "fork")
    )
    if job.holds_arrays and not shares_memory:
        raise TypeError(
            "a worker has arrays of its own: give restore= a function that returns them"
        )
    if executor is not None:
        return runner_for(executor, job, device, method)
    return Local(Isolated(job, method, timeout) if isolate else Evaluator(job))
