"""How close a strategy comes to the optimum of fully measured spaces.

    python strategies.py FOLDER      # each *.csv: a column for each parameter, then the time
    python strategies.py --synthetic

A row with no time is a configuration that failed; a combination with no row is not in the space.
"""

from __future__ import annotations

import argparse
import csv
import math
import time
from pathlib import Path

import numpy as np
import synthetic

from nv_autotune import Space, tune

BUDGETS = (50, 100, 200)


def read(path: Path) -> synthetic.Measured:
    def value(text: str) -> int | str:
        return int(text) if text.lstrip("-").isdigit() else text

    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = filter(None, csv.reader(file))
    return header[:-1], {tuple(map(value, row[:-1])): float(row[-1] or "inf") for row in rows}


def percent_of_optimum(
    measured: synthetic.Measured, strategy: str | None, seeds: range, budget: int
) -> np.ndarray:
    """For each seed, the best speed so far after each evaluation."""
    names, costs = measured
    values = {name: sorted({row[i] for row in costs}) for i, name in enumerate(names)}
    space = Space(values, [lambda **config: tuple(config.values()) in costs])

    def objective(**config: object) -> float:
        if (cost := costs[tuple(config.values())]) == math.inf:
            raise RuntimeError("it failed on the device")
        return cost

    runs = [tune(objective, space, budget, seed, strategy=strategy).trials for seed in seeds]
    found = np.array([[trial.cost for trial in trials] for trials in runs])
    return 100 * min(costs.values()) / np.minimum.accumulate(found, axis=1)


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
    options = parser.parse_args()
    if options.synthetic:
        spaces = synthetic.spaces()
    elif not (spaces := {path.stem: read(path) for path in sorted(options.folder.glob("*.csv"))}):
        parser.error(f"{options.folder} holds no *.csv")

    seeds = range(options.first_seed, options.first_seed + options.seeds)
    marks = [budget for budget in BUDGETS if budget <= options.budget]
    print(f"Median percent of the optimum's speed after {' / '.join(map(str, marks))} evaluations")
    medians, start = [], time.process_time()
    for name, measured in spaces.items():
        percents = percent_of_optimum(measured, options.strategy, seeds, options.budget)
        medians.append(np.median(percents, axis=0)[np.array(marks) - 1])
        print(f"{name:24}", " / ".join(f"{median:5.1f}" for median in medians[-1]), flush=True)
    print(f"{'mean':24}", " / ".join(f"{mean:5.1f}" for mean in np.mean(medians, axis=0)))
    steps = len(spaces) * len(seeds) * options.budget
    print(f"{(time.process_time() - start) / steps * 1e3:.1f} ms of CPU for each evaluation")


if __name__ == "__main__":
    main()
