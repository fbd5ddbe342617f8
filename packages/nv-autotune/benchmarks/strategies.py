"""How close a strategy comes to the optimum of fully measured spaces.

    python strategies.py FOLDER      # each *.csv: a column for each parameter, then the time
    python strategies.py --synthetic

A row with no time is a configuration that failed; a combination with no row is not in the space.
Tables whose names start with the same word are one kernel on different devices.
"""

from __future__ import annotations

import argparse
import csv
import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import synthetic

from nv_autotune import Space, Trial, tune

BUDGETS = (20, 50, 100, 200)


def read(path: Path) -> synthetic.Measured:
    def value(text: str) -> int | str:
        return int(text) if text.lstrip("-").isdigit() else text

    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = filter(None, csv.reader(file))
    return header[:-1], {tuple(map(value, row[:-1])): float(row[-1] or "inf") for row in rows}


class Table:
    """A measured space, as something to tune."""

    def __init__(self, measured: synthetic.Measured) -> None:
        names, self._costs = measured
        values = {name: sorted({row[i] for row in self._costs}) for i, name in enumerate(names)}
        self._space = Space(values, [lambda **config: tuple(config.values()) in self._costs])
        self._optimum = min(self._costs.values())

    def _objective(self, **config: object) -> float:
        if (cost := self._costs[tuple(config.values())]) == math.inf:
            raise RuntimeError("it failed on the device")
        return cost

    def tune(self, budget: int, seed: int, **options: Any) -> list[Trial]:
        return tune(self._objective, self._space, budget, seed, **options).trials

    def percents(self, trials: list[Trial]) -> np.ndarray:
        """The best speed so far after each evaluation, as a percentage of the optimum's."""
        return 100 * self._optimum / np.minimum.accumulate([trial.cost for trial in trials])


def shuffled(trials: list[Trial], seed: int) -> list[Trial]:
    others = np.random.default_rng(seed).permutation(len(trials))
    return [replace(trials[i], config=t.config) for i, t in zip(others, trials, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("folder", nargs="?", type=Path)
    source.add_argument("--synthetic", action="store_true")
    parser.add_argument("--strategy")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--budget", type=int, default=100, choices=BUDGETS)
    parser.add_argument("--priors", action="store_true", help="then go on with priors")
    options = parser.parse_args()
    if options.synthetic:
        spaces = synthetic.spaces()
    elif not (spaces := {path.stem: read(path) for path in sorted(options.folder.glob("*.csv"))}):
        parser.error(f"{options.folder} holds no *.csv")
    tables = {name: Table(measured) for name, measured in spaces.items()}
    seeds = range(options.first_seed, options.first_seed + options.seeds)

    def report(title: str, budget: int, priors: Callable[[str, int], Any]) -> dict[Any, Any]:
        marks = np.array([mark for mark in BUDGETS if mark <= budget])
        print(f"{title}: median percent of the optimum's speed after {marks} evaluations")
        runs, medians, start = {}, [], time.process_time()
        for name, table in tables.items():
            for seed in seeds:
                prior = priors(name, seed)
                runs[name, seed] = table.tune(budget, seed, strategy=options.strategy, prior=prior)
            percents = [table.percents(runs[name, seed])[marks - 1] for seed in seeds]
            medians.append(np.median(percents, axis=0))
            print(f"{name:24}", " / ".join(f"{median:5.1f}" for median in medians[-1]), flush=True)
        print(f"{'mean':24}", " / ".join(f"{mean:5.1f}" for mean in np.mean(medians, axis=0)))
        print(f"{(time.process_time() - start) / len(runs) / budget * 1e3:.1f} ms of CPU a step")
        return runs

    def siblings(name: str, seed: int) -> list[list[Trial]]:
        kernel = name.partition("_")[0]
        return [runs[k, seed] for k in tables if k != name and k.partition("_")[0] == kernel]

    runs = report("No prior", options.budget, lambda name, seed: ())
    if options.priors:
        report("With the other devices' trials", 20, siblings)
        report("With those shuffled", 50, lambda k, s: [shuffled(t, s) for t in siblings(k, s)])


if __name__ == "__main__":
    main()
